"""Backing up live logs.

Events never change, so reading up to a head needs no lock and no long transaction. Only bodies can go
meanwhile, and then the backup reads on to the event that accounts for them, or starts over.
"""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from deedlog.backups import manifest, parts
from deedlog.backups.artifact import Artifact
from deedlog.backups.manifest import Contents, Manifest, Point
from deedlog.events.clock import from_us
from deedlog.events.envelope import FORMAT_VERSION, Entry, Head
from deedlog.events.errors import BackupDamaged, InvalidInput, StoreError, StoreUnavailable
from deedlog.events.ports import Log
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Progress, Reader
from deedlog.stores.sqlite.files import make_folder, sync_folder

_NEW_MANIFEST = f"{manifest.FILE}.new"
_TRIES = 5


class BackedUp(Struct, frozen=True, kw_only=True):
    """`added` counts the events that this run wrote. `purged` bodies are in archives, and not in the backup."""

    tenant: str
    kind: str  # "full" or "incremental"
    added: int
    head: int
    link: str
    time: datetime
    bytes: int
    purged: int


def make(
    folder: Path,
    source: str,
    logs: Iterable[Callable[[], AbstractContextManager[Log]]],
    *,
    full: bool,
    restore_point: str | None,
    progress: Progress | None,
) -> list[BackedUp]:
    """Until the new manifest is verified and renamed, the folder is the backup that it was."""
    from importlib.metadata import version  # Slow to import.

    with _writing_to(folder):
        earlier, starts = _earlier(folder), dict[str, int]()
        tenants = dict(earlier)
        versions = {"deedlog": version("deedlog"), "format": str(FORMAT_VERSION)}
        for open_log in logs:
            with open_log() as log:
                backed_up = _back_up(folder, log, earlier.get(log.tenant), full, restore_point, progress)
                tenants[log.tenant], starts[log.tenant] = backed_up
                facts = log.describe()
                versions[facts["engine"]] = facts[facts["engine"]]
        with open(os.open(folder / _NEW_MANIFEST, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600), "wb") as file:
            file.write(Manifest(source, versions, tenants).encode())
            file.flush()
            os.fsync(file.fileno())
        sync_folder(folder)
        written = manifest.read(folder, _NEW_MANIFEST)
        results = [_verified(Artifact(folder, name, written.tenants[name]), starts[name], progress) for name in starts]
        os.replace(folder / _NEW_MANIFEST, folder / manifest.FILE)
        sync_folder(folder)
        return results


def _back_up(
    folder: Path, log: Log, earlier: Contents | None, full: bool, restore_point: str | None, progress: Progress | None
) -> tuple[Contents, int]:
    reader, ledger = Reader(log), Ledger(log)
    points = earlier.points if earlier else []
    if points and not reader.has_link(points[-1].head, bytes.fromhex(points[-1].link)):
        raise InvalidInput(
            f"{folder} holds events of {log.tenant!r} that this store does not: it is of another store, or this one "
            "has been rolled back. It was left as it is; back up to a new folder."
        )
    for _ in range(_TRIES):
        time, head, rewritten_at = from_us(log.now_us()), log.head(), ledger.read().custody.rewritten_at
        # After an erasure the older files are replaced, so that the erased content leaves this backup too.
        kept = earlier.parts if earlier and not full and rewritten_at <= points[-1].head else []
        start = reader.head_at(kept[-1].last if kept else 0)
        new = (
            [parts.write(folder, start.seq + 1, _pages(log, ledger, start, head.seq, progress))]
            if head.seq > start.seq
            else []
        )
        if ledger.read().custody.rewritten_at <= head.seq:
            end = reader.head_at(new[-1].last) if new else head
            point = Point(time, end.seq, end.epoch, end.link.hex(), restore_point)
            # A run that found nothing new takes the place of the last, so an idle store's manifest stays small.
            older = [each for each in points if each.head < end.seq or each.restore_point is not None]
            return Contents(log.identity.secret.hex(), [*kept, *new], [*older, point], log.guard_counts()), start.seq
    raise StoreUnavailable("Erasures keep changing the store while it is backed up. Try again when they are done.")


def _pages(log: Log, ledger: Ledger, start: Head, end: int, progress: Progress | None) -> Iterator[list[Entry]]:
    while start.seq < end:
        for page in carrying.whole_batches(carrying.pages(log, start.seq, end), start, end):
            yield page
            start = Head(page[-1].seq, page[-1].epoch, page[-1].link)
            if progress:
                progress(start.seq, end)
        if ledger.read().custody.changed_at > end:
            end = log.head().seq


def _verified(artifact: Artifact, start: int, progress: Progress | None) -> BackedUp:
    try:
        found, newest = artifact.verify(progress), artifact.newest
    except BackupDamaged as error:
        advice = "Make a full one with --full." if start else "Run `deedlog verify` on the store, and check the disk."
        raise BackupDamaged(f"{error} This backup does not count. {advice}") from error
    return BackedUp(
        tenant=artifact.tenant,
        kind="incremental" if start else "full",
        added=newest.head - start,
        head=newest.head,
        link=newest.link,
        time=newest.time,
        bytes=sum(part.bytes for part in artifact.contents.parts),
        purged=len(found.absent - found.custody.erased),
    )


def _earlier(folder: Path) -> dict[str, Contents]:
    if not (folder / manifest.FILE).exists():
        return {}
    try:
        return manifest.read(folder).tenants
    except BackupDamaged as error:
        # What it held cannot be known, so it may be the only copy of something.
        raise BackupDamaged(f"{error} The folder was left as it is; back up to a new one.") from error


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    """One backup at a time. Afterwards the folder holds just the files that its manifest names."""
    if folder.exists() and not folder.is_dir():
        raise InvalidInput(f"{folder} is a file, and a backup is a folder. It was left as it is.")
    try:
        make_folder(folder)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                yield
            finally:
                with suppress(OSError, StoreError):
                    _remove_unnamed(folder)
        finally:
            os.close(descriptor)
    except BlockingIOError:
        raise StoreUnavailable(f"Another backup is being written to {folder}. Nothing was written.") from None
    except OSError as error:
        raise StoreError(
            f"The backup could not be written to {folder} ({error}). Any earlier one still holds."
        ) from error


def _remove_unnamed(folder: Path) -> None:
    tenants = manifest.read(folder).tenants if (folder / manifest.FILE).exists() else {}
    named = {part.file for contents in tenants.values() for part in contents.parts}
    for path in folder.iterdir():
        if path.name == _NEW_MANIFEST or (manifest.PART_NAME.fullmatch(path.name) and path.name not in named):
            path.unlink()
