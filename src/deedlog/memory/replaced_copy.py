"""Keeping the log that a restore replaces: as a backup of its own, or as it is if it cannot be read."""

import os
import shutil
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import Struct

from deedlog.backups import catalog, making
from deedlog.events.clock import from_us
from deedlog.events.errors import BackupDamaged, CorruptLog, NotAStore, StoreError
from deedlog.events.ports import Log
from deedlog.events.state_folder import state_folder
from deedlog.replay.reader import Progress
from deedlog.stores.sqlite.files import make_folder, sync_folder
from deedlog.stores.store import Staging, Store


class ReplacedCopy(Struct, frozen=True):
    """Unless it `is_backup`, the folder holds the damaged log's files or rows."""

    folder: Path
    is_backup: bool


def save(old: Store | None, staging: Staging, backup: Path | None, progress: Progress | None) -> ReplacedCopy:
    """`old` is None if it cannot be opened, and `backup` is the folder that is being restored."""
    new = staging.store
    folder = _new_folder(backup, staging.address, new.log)
    try:
        if old is not None:
            with suppress(CorruptLog, NotAStore, BackupDamaged):
                catalog.add(old.log, None, folder)  # In case the restore is killed, and the old log stays.
                making.make(folder, [lambda: nullcontext(old)], full=True, restore_point=None, progress=progress)
                return ReplacedCopy(folder, is_backup=True)
        staging.keep_aside(folder)
        sync_folder(folder)
    except (OSError, StoreError) as error:
        discard(ReplacedCopy(folder, is_backup=False), old)
        raise StoreError(
            f"The log to be replaced could not be saved in {folder}, and was left as it is. {error}"
        ) from error
    return ReplacedCopy(folder, is_backup=False)


def discard(copy: ReplacedCopy, old: Store | None) -> None:
    """For when the old log has certainly stayed."""
    shutil.rmtree(copy.folder, ignore_errors=True)
    with suppress(OSError):
        copy.folder.parent.rmdir()
    with suppress(StoreError):
        if old is not None:
            catalog.mark(old.log, [copy.folder], is_removed=True)


def _new_folder(backup: Path | None, store: str, log: Log) -> Path:
    """Beside the backup, or else in the first of the store's folder and the state folder that can be written."""
    state = state_folder()
    parents = [Path(f"{backup}-replaced")] if backup else []
    parents += [Path(store, "replaced")] if os.path.isabs(store) else []
    parents += [state / "replaced"] if state else []
    name = f"{from_us(log.now_us()):%Y%m%dT%H%M%SZ}-{log.tenant}-{os.urandom(2).hex()}"
    for parent in parents:
        with suppress(OSError):
            make_folder(parent / name)
            return parent.resolve() / name
    tried = ", ".join(map(str, parents)) or "any folder"
    raise StoreError(f"The log to be replaced cannot be saved in {tried}, so it was left as it is. Make one writable.")
