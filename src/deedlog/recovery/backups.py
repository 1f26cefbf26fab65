"""Backing up a live store to a folder, and remembering which folders have backups.

Events never change, so reading up to a head needs no lock and no long transaction. Only bodies can be removed
meanwhile. The backup then reads on to the event that accounts for them, and takes erased ones out of its parts.

A kill at any moment leaves a whole backup. New parts are written beside the old ones, and until the new manifest has
been verified and renamed into place, the folder is the backup that it was.

Each folder is registered, so that an erasure can reach it. The registration is a mark among the guards' counts, as a
relay's position is. So a backup adds no event to the log, and the marks go along into backups and copies. A witness has
the folders too, because a rollback takes the marks back with it.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec import Struct

from deedlog.events.clock import check_span, from_us
from deedlog.events.envelope import FORMAT_VERSION, Entry, Head
from deedlog.events.errors import (
    BackupDamaged,
    InvalidInput,
    ReadOnly,
    StoreError,
    StoreNotFound,
    StoreUnavailable,
    WitnessUnavailable,
)
from deedlog.events.guards import BACKUP_MARK
from deedlog.events.limits import MAX_SEQ, check_optional_note
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges
from deedlog.recovery import backup_format
from deedlog.recovery.backup_format import (
    BackupContents,
    BackupPart,
    BackupVerification,
    Manifest,
    RestorePoint,
    TenantBackup,
    TenantManifest,
)
from deedlog.recovery.witness import DefaultWitness, Witness
from deedlog.recovery.witness_locations import checked_witness
from deedlog.replay.entries import entry_pages, whole_batches
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.storage import encryption, locations
from deedlog.storage.files import locked_folder, make_folder, sync_folder, synced_file
from deedlog.storage.locations import Location
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Secrets
from deedlog.storage.store import Store

_NEW_MANIFEST = f"{backup_format.MANIFEST_FILE}.new"

_MARK = re.compile(f"{BACKUP_MARK}((?:[0-9a-f]{{2}})+)")
_MADE, _REMOVED = 0, -1

_WAIT_FOR_OTHERS_S = 60.0
_TRIES = 5

Folder = str | os.PathLike[str]


class BackedUp(Struct, frozen=True, kw_only=True):
    """The result of backing up one tenant.

    `added` counts the events that this run wrote. `purged` counts the bodies that are in archives, not in the backup.
    """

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


def backup(
    store: Location,
    destination: Folder,
    tenant: str | None = None,
    *,
    full: bool = False,
    restore_point: str | None = None,
    progress: Progress | None = None,
) -> list[BackedUp]:
    """Back up one tenant of a live store, or all, to a folder. It returns only once the files are verified.

    A folder that holds an earlier backup gets just the new events, and new copies of the parts that an erasure touched.
    It is written whole with `full`, after `unarchive`, and when DEEDLOG_KEY has changed. `restore_point` is any text
    that names the matching state of your own database. A backup of either kind of store can be restored to either.
    """
    if not (names := locations.tenants(store) if tenant is None else [tenant]):
        raise StoreNotFound("There is no store to back up. Nothing was written.")
    with closing(locations.open_store(store, names[0], "read")) as first:
        label = first.label
    folder, point = backup_folder(destination, label), check_optional_note(restore_point, "restore point")
    sources = [partial(_open_source, store, name, folder) for name in names]
    return write_backup(folder, sources, full=full, restore_point=point, progress=progress)


def verify_backup(
    source: Folder, *, max_age: timedelta | None = None, progress: Progress | None = None
) -> BackupVerification:
    """Check every file, link and body of a backup, and with `max_age` that it is recent. It needs no store."""
    return backup_format.check_backup(
        backup_folder(source), None if max_age is None else check_span(max_age, "max_age"), progress
    )


def backup_folder(given: Folder, store: str | None = None) -> Path:
    """The folder that a user means by a path to a backup or to its manifest. The store's own folder is refused."""
    folder = locations.as_path(given, "A backup is a folder")
    if folder.name == backup_format.MANIFEST_FILE and folder.is_file():
        return folder.parent
    if store is not None and folder.resolve() == Path(store).resolve():
        raise InvalidInput("A backup and a store each need a folder of their own. Nothing was written.")
    return folder


@contextmanager
def registered_source(store: Store, witness: Witness | None, folder: Path) -> Iterator[Store]:
    """Registers the backup before the store is read, so that no erasure can come between and miss the folder."""
    told = register_backup(store.log, witness, folder)
    yield store
    # A failure may have passed. It does not stop the backup, which a store on a failing disk needs most.
    if "store" not in told and not told | register_backup(store.log, witness, folder):
        logging.getLogger("deedlog").warning(
            "Neither the store nor a witness could be told of the backup in %s, so erasures will not reach it.", folder
        )


@contextmanager
def _open_source(location: Location, tenant: str, folder: Path) -> Iterator[Store]:
    with ExitStack() as stack:
        store = stack.enter_context(closing(locations.open_store(location, tenant, "read")))
        witness = stack.enter_context(checked_witness(location, store))
        yield stack.enter_context(registered_source(store, witness, folder))


def write_backup(
    folder: Path,
    sources: Iterable[Callable[[], AbstractContextManager[Store]]],
    *,
    full: bool,
    restore_point: str | None,
    progress: Progress | None,
) -> list[BackedUp]:
    """Writes, verifies and publishes a backup. Each source opens one tenant of the same store."""
    from importlib.metadata import version  # Slow to import.

    with _writing_to(folder):
        earlier, starts = _earlier_tenants(folder), dict[str, int]()
        tenants, key, has_keys = dict(earlier), encryption.environment_key(), dict[str, bool]()
        versions = {"deedlog": version("deedlog"), "format": str(FORMAT_VERSION)}
        for open_source in sources:
            with open_source() as store:
                log, (label, *aliases) = store.log, store.names()
                backed_up = _back_up_tenant(folder, log, earlier.get(log.tenant), full, restore_point, progress)
                tenants[log.tenant], starts[log.tenant] = backed_up
                has_keys[log.tenant] = bool(store.keys.read())
                facts = log.describe()
                versions[facts["engine"]] = facts[facts["engine"]]
        try:
            found = publish_manifest(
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
        return [_summary(name, tenants[name], starts[name], found[name], has_keys[name]) for name in starts]


def _back_up_tenant(
    folder: Path,
    log: Log,
    earlier: TenantManifest | None,
    full: bool,
    restore_point: str | None,
    progress: Progress | None,
) -> tuple[TenantManifest, int]:
    """Returns the tenant's new manifest entry, and the last event of the earlier backup if any part of that is kept."""
    reader, retention_index = Reader(log), RetentionIndex(log)
    points = earlier.points if earlier else []
    if points and not reader.has_link(points[-1].head, bytes.fromhex(points[-1].link)):
        raise InvalidInput(
            f"{folder} holds events of {log.tenant!r} that this store does not: it is of another store, or this one "
            "has been rolled back. It was left as it is; back up to a new folder."
        )
    # An erasure that the store has lost in a rollback still holds for the backup.
    gone = earlier.erased_later() if earlier else Ranges()
    key = encryption.environment_key()
    # When the key changes, every part is rewritten, so that none is left under the old key or unencrypted.
    full = full or any(part.key != (key and key.id) for part in (earlier.parts if earlier else ()))
    kept, clean_at = (earlier.parts, points[-1].head) if earlier and not full else ([], 0)
    parts: list[BackupPart] = kept
    for _ in range(_TRIES):
        time, head = from_us(log.now_us()), log.head()
        if retention_index.read().retention.returned_at > clean_at:
            kept = parts = []  # They lack bodies that are in the log again.
        # What has been erased since the parts were read leaves this backup too.
        erased = reader.erased_after(clean_at) if parts else Ranges()
        if parts and erased.between(parts[-1].first, parts[-1].last):
            parts = parts[:-1]  # It is written again together with the new events.
        parts = backup_format.without_bodies(folder, parts, erased - gone)
        pages = _pages(log, retention_index, reader.head_at(parts[-1].last if parts else 0), head.seq, progress)
        new = list(backup_format.write_parts(folder, pages, without=gone, key=key))
        parts, clean_at = [*parts, *new], head.seq
        if retention_index.read().retention.rewritten_at <= head.seq:
            end = reader.head_at(parts[-1].last) if parts else head
            point = RestorePoint(time, end.seq, end.epoch, end.link.hex(), Masker(Secrets()).mask(restore_point)[0])
            # A run that found nothing new takes the place of the last, so an idle store's manifest stays small.
            older = [each for each in points if each.head < end.seq or each.restore_point is not None]
            done = {
                each.id
                for each in retention_index.read().retention.erasures.values()
                if (each.completed_seq or MAX_SEQ) <= end.seq
            }
            later = [each for each in (earlier.erasures if earlier else ()) if each.id not in done]
            contents = TenantManifest(log.identity.secret.hex(), parts, [*older, point], log.guard_counts(), later)
            return contents, 0 if set(kept).isdisjoint(parts) else kept[-1].last
    raise StoreUnavailable("Erasures keep changing the store while it is backed up. Try again when they are done.")


def _pages(
    log: Log, retention_index: RetentionIndex, start: Head, end: int, progress: Progress | None
) -> Iterator[list[Entry]]:
    while start.seq < end:
        for page in whole_batches(entry_pages(log, start.seq, end), start, end):
            yield page
            start = Head(page[-1].seq, page[-1].epoch, page[-1].link)
            if progress:
                progress(start.seq, end)
        if retention_index.read().retention.changed_at > end:
            end = log.head().seq


def _summary(tenant: str, contents: TenantManifest, start: int, found: BackupContents, has_keys: bool) -> BackedUp:
    newest = contents.points[-1]
    return BackedUp(
        tenant=tenant,
        kind="incremental" if start else "full",
        added=newest.head - start,
        head=newest.head,
        link=newest.link,
        time=newest.time,
        bytes=sum(part.bytes for part in contents.parts),
        purged=len(found.absent - found.retention.erased),
        is_encrypted=encryption.environment_key() is not None,
        needs_stored_key=has_keys,
    )


def _earlier_tenants(folder: Path) -> dict[str, TenantManifest]:
    if not (folder / backup_format.MANIFEST_FILE).exists():
        return {}
    try:
        return backup_format.read_manifest(folder).tenants
    except BackupDamaged as error:
        # What it held cannot be known, so it may be the only copy of something.
        raise BackupDamaged(f"{error} The folder was left as it is; back up to a new one.") from error


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise InvalidInput(f"{folder} is a file, and a backup is a folder. It was left as it is.")
    try:
        make_folder(folder)
        with locked_backup(folder, wait_s=_WAIT_FOR_OTHERS_S):
            yield
    except OSError as error:
        raise StoreError(
            f"The backup could not be written to {folder} ({error}). Any earlier one still holds."
        ) from error


@contextmanager
def locked_backup(folder: Path, wait_s: float) -> Iterator[None]:
    """Locks a backup's folder for one writer. Afterwards the folder has only the parts that its manifest names."""
    with locked_folder(folder, wait_s, f"Another backup or an erasure is writing to {folder}. Nothing was written."):
        try:
            yield
        finally:
            with suppress(OSError, StoreError):
                remove_unlisted_parts(folder)


def publish_manifest(
    folder: Path, new: Manifest, changed: Iterable[str], progress: Progress | None
) -> dict[str, BackupContents]:
    """Reads the `changed` tenants back from the files, and only then makes `new` the manifest."""
    with synced_file(folder / _NEW_MANIFEST) as file:
        file.write(new.encode())
    _give_to_owner(folder)
    sync_folder(folder)
    written = backup_format.read_manifest(folder, _NEW_MANIFEST).tenants
    found = {name: TenantBackup(folder, name, written[name]).verify(progress) for name in changed}
    os.replace(folder / _NEW_MANIFEST, folder / backup_format.MANIFEST_FILE)
    sync_folder(folder)
    return found


def remove_unlisted_parts(folder: Path, manifest: Manifest | None = None) -> None:
    """Deletes the parts that were replaced, and whatever a killed backup or erasure has left."""
    if manifest is None and (folder / backup_format.MANIFEST_FILE).exists():
        manifest = backup_format.read_manifest(folder)
    tenants = manifest.tenants if manifest else {}
    named = {part.file for contents in tenants.values() for part in contents.parts}
    if unnamed := [path for path in _own_files(folder) if path.name not in named]:
        for path in unnamed:
            path.unlink()
        sync_folder(folder)


def _own_files(folder: Path) -> list[Path]:
    return [
        path for path in folder.iterdir() if path.name == _NEW_MANIFEST or backup_format.PART_NAME.fullmatch(path.name)
    ]


def _give_to_owner(folder: Path) -> None:
    """Files are private, so one that root's erasure left in another user's backup would lock that user out."""
    if (
        os.geteuid() == 0
        and (earlier := folder / backup_format.MANIFEST_FILE).exists()
        and (owner := earlier.stat()).st_uid
    ):
        for path in _own_files(folder):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def register_backup(log: Log, witness: Witness | None, folder: Path) -> set[str]:
    """Records a backup's folder in the "store" and the "witness", and says which of them took it.

    Neither may, as for an auditor who has no home folder.
    """
    told = set()
    with suppress(ReadOnly, StoreError):
        mark_backups(log, [folder])
        told.add("store")
    if witness is not None:
        with suppress(WitnessUnavailable):
            witness.note_backup(os.path.realpath(folder))
            if not (isinstance(witness, DefaultWitness) and witness.problem):
                told.add("witness")
    return told


def mark_backups(log: Log, folders: Iterable[Path], *, is_removed: bool = False) -> None:
    """Records in the store that these folders have backups, or that they no longer do."""
    for folder in folders:
        log.count_guard(BACKUP_MARK + os.fsencode(os.path.realpath(folder)).hex(), _REMOVED if is_removed else _MADE)


def known_backups(log: Log | None, witnesses: Iterable[Witness | None]) -> list[Path]:
    """Every backup folder that the store or one of the witnesses has recorded."""
    marks = (_MARK.fullmatch(each.guard) for each in (log.guard_counts() if log else ()) if each.last_seq == _MADE)
    found = {os.fsdecode(bytes.fromhex(mark[1])) for mark in marks if mark}
    for witness in filter(None, witnesses):
        found.update(witness.backups())
    return sorted(map(Path, found))
