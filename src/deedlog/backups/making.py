"""Backing up live logs.

Events never change, so reading up to a head needs no lock and no long transaction. Only bodies can go
meanwhile, and then the backup reads on to the event that accounts for them, or starts over.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from deedlog.backups import manifest, parts
from deedlog.backups.artifact import Findings
from deedlog.backups.folder import locked, publish
from deedlog.backups.manifest import Contents, Manifest, Point
from deedlog.encryption import keys
from deedlog.events.clock import from_us
from deedlog.events.envelope import FORMAT_VERSION, Entry, Head
from deedlog.events.errors import BackupDamaged, InvalidInput, StoreError, StoreUnavailable
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Progress, Reader
from deedlog.stores.sqlite.files import make_folder
from deedlog.stores.store import Store

_WAIT_FOR_OTHERS_S = 60.0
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
    is_encrypted: bool = False
    needs_stored_key: bool = False  # The store keeps a key for sealed secrets, which is in no backup.


def make(
    folder: Path,
    sources: Iterable[Callable[[], AbstractContextManager[Store]]],
    *,
    full: bool,
    restore_point: str | None,
    progress: Progress | None,
) -> list[BackedUp]:
    """Each source opens one tenant of the same store."""
    from importlib.metadata import version  # Slow to import.

    with _writing_to(folder):
        earlier, starts = _earlier(folder), dict[str, int]()
        tenants, key, has_keys = dict(earlier), keys.given(), dict[str, bool]()
        versions = {"deedlog": version("deedlog"), "format": str(FORMAT_VERSION)}
        for open_source in sources:
            with open_source() as store:
                log, (label, *aliases) = store.log, store.names()
                backed_up = _back_up(folder, log, earlier.get(log.tenant), full, restore_point, progress)
                tenants[log.tenant], starts[log.tenant] = backed_up
                has_keys[log.tenant] = bool(store.keys.read())
                facts = log.describe()
                versions[facts["engine"]] = facts[facts["engine"]]
        try:
            found = publish(
                folder, Manifest(label, versions, tenants, aliases, key.id if key else None), starts, progress
            )
        except BackupDamaged as error:
            is_incremental = any(starts.values())
            advice = (
                "Make a full one with --full."
                if is_incremental
                else "Run `deedlog verify` on the store, and check the disk."
            )
            raise BackupDamaged(f"{error} This backup does not count. {advice}") from error
        return [_result(name, tenants[name], starts[name], found[name], has_keys[name]) for name in starts]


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
    # An erasure that the store has lost in a rollback still holds for the backup.
    gone = earlier.erased_later() if earlier else Ranges()
    key = keys.given()
    # With a key or a new one, nothing is left that the earlier key, or none, would open.
    full = full or any(part.key != (key and key.id) for part in (earlier.parts if earlier else ()))
    for _ in range(_TRIES):
        time, head, rewritten_at = from_us(log.now_us()), log.head(), ledger.read().custody.rewritten_at
        # After an erasure the older files are replaced, so that the erased content leaves this backup too.
        kept = earlier.parts if earlier and not full and rewritten_at <= points[-1].head else []
        start = reader.head_at(kept[-1].last if kept else 0)
        pages = _pages(log, ledger, start, head.seq, progress)
        new = [parts.write(folder, start.seq + 1, pages, without=gone, key=key)] if head.seq > start.seq else []
        if ledger.read().custody.rewritten_at <= head.seq:
            end = reader.head_at(new[-1].last) if new else head
            point = Point(time, end.seq, end.epoch, end.link.hex(), restore_point)
            # A run that found nothing new takes the place of the last, so an idle store's manifest stays small.
            older = [each for each in points if each.head < end.seq or each.restore_point is not None]
            done = {
                each.id
                for each in ledger.read().custody.erasures.values()
                if (each.completed_seq or MAX_SEQ) <= end.seq
            }
            later = [each for each in (earlier.erasures if earlier else ()) if kept or each.id not in done]
            return Contents(
                log.identity.secret.hex(), [*kept, *new], [*older, point], log.guard_counts(), later
            ), start.seq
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


def _result(tenant: str, contents: Contents, start: int, found: Findings, has_keys: bool) -> BackedUp:
    newest = contents.points[-1]
    return BackedUp(
        tenant=tenant,
        kind="incremental" if start else "full",
        added=newest.head - start,
        head=newest.head,
        link=newest.link,
        time=newest.time,
        bytes=sum(part.bytes for part in contents.parts),
        purged=len(found.absent - found.custody.erased),
        is_encrypted=keys.given() is not None,
        needs_stored_key=has_keys,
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
    if folder.exists() and not folder.is_dir():
        raise InvalidInput(f"{folder} is a file, and a backup is a folder. It was left as it is.")
    try:
        make_folder(folder)
        with locked(folder, wait_s=_WAIT_FOR_OTHERS_S):
            yield
    except OSError as error:
        raise StoreError(
            f"The backup could not be written to {folder} ({error}). Any earlier one still holds."
        ) from error
