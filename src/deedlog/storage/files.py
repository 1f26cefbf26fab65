"""Files and folders: making them private, writing them durably, and locking them."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from deedlog.events.errors import StoreUnavailable


def state_folder() -> Path | None:
    """`deedlog` under XDG_STATE_HOME, or else under ~/.local/state. None if the user has no home. It may not exist."""
    # Never a relative path: the working directory may have come with the log.
    for state in (os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")):
        if os.path.isabs(state):
            return Path(state, "deedlog")
    return None


def make_folder(folder: Path) -> None:
    """Make a folder and its missing parents, for their owner alone, so that they survive a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut."""
    with suppress(PermissionError):  # A parent may let us create entries but not list them.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def synced_file(path: Path, how: str = "wb", mode: int = 0o600) -> Iterator[BinaryIO]:
    """Open a file for writing, as `open` would with `how`. What is written is on disk when the block ends."""
    with open(path, how, opener=lambda name, flags: os.open(name, flags, mode)) as file:
        yield cast(BinaryIO, file)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def atomic_file(path: Path, temporary: Path | None = None, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Write a file under a temporary name and then rename it. A crash leaves the old file or the whole new one."""
    temporary = temporary or path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        with synced_file(temporary, mode=mode) as file:
            yield file
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()
    sync_folder(path.parent)


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock on an open file or folder, unless someone else holds one."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked_folder(folder: Path, wait_s: float, refusal: str) -> Iterator[None]:
    """Hold a folder's lock. Raises StoreUnavailable with `refusal` if another process keeps it for `wait_s`."""
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + wait_s
    try:
        while not try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise StoreUnavailable(refusal)
            time.sleep(0.005)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child that was forked meanwhile shares the descriptor.
        os.close(descriptor)
