"""Changing a backup's folder. Until a new manifest is verified and renamed, the folder is the backup that it was."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deedlog.backups import manifest
from deedlog.backups.artifact import Artifact, Findings
from deedlog.backups.manifest import Manifest
from deedlog.events.errors import StoreError, StoreUnavailable
from deedlog.replay.reader import Progress
from deedlog.stores.sqlite.files import sync_folder, try_lock

_NEW_MANIFEST = f"{manifest.FILE}.new"


@contextmanager
def locked(folder: Path, wait_s: float) -> Iterator[None]:
    """For one writer at a time. Afterwards the folder holds just the parts that its manifest names."""
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + wait_s
    try:
        while not try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise StoreUnavailable(f"Another backup or an erasure is writing to {folder}. Nothing was written.")
            time.sleep(0.05)
        try:
            yield
        finally:
            with suppress(OSError, StoreError):
                remove_unnamed(folder)
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child forked meanwhile shares the descriptor.
    finally:
        os.close(descriptor)


def publish(folder: Path, new: Manifest, changed: Iterable[str], progress: Progress | None) -> dict[str, Findings]:
    """Reads the `changed` tenants back from the files, and only then makes `new` the manifest."""
    with open(os.open(folder / _NEW_MANIFEST, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600), "wb") as file:
        file.write(new.encode())
        file.flush()
        os.fsync(file.fileno())
    _give_to_owner(folder)
    sync_folder(folder)
    written = manifest.read(folder, _NEW_MANIFEST).tenants
    found = {name: Artifact(folder, name, written[name]).verify(progress) for name in changed}
    os.replace(folder / _NEW_MANIFEST, folder / manifest.FILE)
    sync_folder(folder)
    return found


def remove_unnamed(folder: Path) -> None:
    tenants = manifest.read(folder).tenants if (folder / manifest.FILE).exists() else {}
    named = {part.file for contents in tenants.values() for part in contents.parts}
    if unnamed := [path for path in _own_files(folder) if path.name not in named]:
        for path in unnamed:
            path.unlink()
        sync_folder(folder)


def _own_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name == _NEW_MANIFEST or manifest.PART_NAME.fullmatch(path.name)]


def _give_to_owner(folder: Path) -> None:
    """Files are private, so any that root's erasure left in another user's backup would lock that user out."""
    if os.geteuid() == 0 and (earlier := folder / manifest.FILE).exists() and (owner := earlier.stat()).st_uid:
        for path in _own_files(folder):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
