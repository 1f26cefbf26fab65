"""File locks that protect a SQLite database from other code in the process, and share it fairly between processes.

SQLite uses POSIX locks, and a process loses all of those on a file when it closes any descriptor of that file. One
SELECT through another SQLite library does that, and so does copying the folder. The next connection to close then takes
itself for the last one and deletes the live WAL, or two processes write at once.

Open-file-description locks belong to one descriptor, and conflict with POSIX locks even within a process.
`DatabaseLocks` repeats SQLite's locks with them: while a connection is open, and during each read and each write.
"""

import fcntl
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deedlog.events.errors import CommitUnknown, StoreError, StoreUnavailable
from deedlog.storage import fork_safety
from deedlog.storage.files import try_lock
from deedlog.storage.sqlite.inodes import device_and_inode

# A first byte and a length, from https://sqlite.org/walformat.html and https://sqlite.org/fileformat.html.
_DATABASE_IN_USE = (0x40000002, 510)
# These are in the WAL index, the file that ends in "-shm". _WRITING is not SQLite's own write lock:
# SQLite must stay free to take that one.
_READING, _INDEX_IN_USE, _WRITING = (123, 1), (128, 1), (130, 1)
_WAL_MODE, _WAL_MODE_OFFSET = b"\2", 18

FileId = tuple[int, int]
_open: dict[FileId | None, "_Descriptors"] = {}
_registry = threading.RLock()

_LONGEST_WAIT_S = 2.0  # For a FairWriteLock. After that, the writer goes ahead without it.
_POLL_S = 0.0005


class DatabaseLocks:
    """One connection's locks. Without a path it locks nothing. One thread at a time may use it.

    The path has its links resolved, since SQLite puts the WAL beside the real file.
    """

    def __init__(self, path: str | None) -> None:
        self.path = path
        self._wal = f"{self.path}-wal"
        self._encoded_wal = os.fsencode(self._wal)
        self._wal_id: FileId | None = None
        self._shared: _Descriptors | None = None
        self._index: int | None = None
        self._held: bytes | None = None  # The request that undoes the lock for reading or writing.

    def try_enter(self) -> bool:
        """Mark the database as in use, before connecting and again after. False while it is locked exclusively."""
        if self.path is None:
            return True
        with _registry:
            if self._shared is not None and _open.get(file_id(self.path)) is not self._shared:
                self.leave()  # A restore has replaced the file.
            if (shared := self._shared) is None:
                try:
                    shared = _open.get(file_id(self.path)) or _Descriptors(self.path)
                except OSError:
                    return True  # Connecting either makes the file, or fails and says why.
                self._shared = _open[file_id(shared.database)] = shared
                shared.users += 1
            if shared.wal not in (None, file_id(self._wal)):
                raise self.lost_wal()
            # SQLite needs the whole database to itself in any other mode, and to undo a cut-off change of mode.
            if os.pread(shared.database, 1, _WAL_MODE_OFFSET) != _WAL_MODE or file_id(f"{self.path}-journal"):
                return True
            return _try(shared.database, _request(fcntl.F_RDLCK, _DATABASE_IN_USE))

    def note_connected(self) -> None:
        """Lock the WAL index, after the first read. Any earlier, SQLite would trust an index left by a crash."""
        with _registry:
            self._wal_id = file_id(self._wal)
            if (shared := self._shared) is not None and self._wal_id is not None:
                shared.wal = self._wal_id
                with suppress(OSError):
                    self._index = shared.take_index()
                _try(self._index, _request(fcntl.F_RDLCK, _INDEX_IN_USE))

    def try_lock_for_reading(self) -> bool:
        """Keep checkpoints from overwriting the pages that are being read. False during a checkpoint."""
        self._held = _END_READING
        return _try(self._index, _BEGIN_READING)

    def try_lock_for_writing(self) -> bool:
        self._held = _END_WRITING
        return _try(self._index, _BEGIN_WRITING)

    def unlock(self) -> None:
        """Release the lock for reading or writing."""
        if self._held is not None:
            _try(self._index, self._held)
            self._held = None

    def has_own_wal(self) -> bool:
        """Whether the WAL that the connection writes to is still the one that others find beside the database."""
        own = self._wal_id
        return own is None or (device_and_inode(self._encoded_wal) or file_id(self._wal)) == own

    def has_foreign_wal(self) -> bool:
        """Whether another WAL has taken the name of the connection's own."""
        return self._wal_id is not None and file_id(self._wal) not in (None, self._wal_id)

    def lost_wal(self, *, has_written: bool = False) -> StoreError:
        error, outcome = (
            (CommitUnknown, "This write may not be kept") if has_written else (StoreUnavailable, "Nothing was written")
        )
        return error(
            f"The file {self._wal} was deleted, moved or replaced while the store was open. {outcome}; "
            "close the store, open it again, and retry under the same key."
        )

    def leave(self) -> None:
        """Release all locks before closing: SQLite folds the WAL into the database only if nobody else uses it."""
        with _registry:
            shared, index, self._shared, self._index, self._wal_id = self._shared, self._index, None, None, None
            if shared is None:
                return
            if index is not None:
                _try(index, _UNLOCK_ALL)
                shared.spare.append(index)
            shared.users -= 1
            if not shared.users:
                shared.wal = None
                _try(shared.database, _UNLOCK_ALL)


class FairWriteLock:
    """A lock file that makes processes take turns at SQLite's write lock.

    SQLite's lock has no queue: the process that has just released it tends to get it again, and others starve. So a
    writer holds this file's lock while it waits for SQLite's, and every writer must get this one first. Safety never
    depends on it, so a stopped process can delay the others only briefly.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._descriptor: int | None = None
        fork_safety.reset_after_fork(self)

    def has_no_waiter(self) -> bool:
        clear = self._try_to_enter()
        self._leave()
        return clear

    def take_in_turn(self, take_write_lock: Callable[[], object]) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_S
        try:
            while not self._try_to_enter() and time.monotonic() < deadline:
                time.sleep(_POLL_S)
            take_write_lock()
        finally:
            self._leave()

    def _try_to_enter(self) -> bool:
        if self._path is None:
            return True
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
            return try_lock(self._descriptor)
        except OSError:
            self.close()
        return True

    def _leave(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)

    # A child that kept the descriptor would share its parent's place in the queue.
    reset_in_child = close

    __del__ = close


def file_id(file: str | int) -> FileId | None:
    """A file's device and inode, which tell it from another that has taken its name. None if it is missing."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _request(kind: int, place: tuple[int, int]) -> bytes:
    """A `struct flock`."""
    if sys.platform == "darwin":
        return struct.pack("qqihh", *place, 0, kind, os.SEEK_SET)
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, *place, 0)


_BEGIN_READING, _END_READING = _request(fcntl.F_RDLCK, _READING), _request(fcntl.F_UNLCK, _READING)
_BEGIN_WRITING, _END_WRITING = _request(fcntl.F_WRLCK, _WRITING), _request(fcntl.F_UNLCK, _WRITING)
_UNLOCK_ALL = _request(fcntl.F_UNLCK, (0, 0))


def _try(descriptor: int | None, request: bytes) -> bool:
    """False if another descriptor holds a lock that conflicts."""
    if descriptor is None:
        return True
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    except (BlockingIOError, PermissionError):
        return False
    except (OSError, AttributeError):
        pass  # This system has no such locks. SQLite's own remain, and the log checks its WAL after each commit.
    return True


class _Descriptors:
    """The descriptors that this process's connections to one database share. `spare` are of its WAL index."""

    def __init__(self, path: str) -> None:
        self.path, self.database = path, os.open(path, os.O_RDWR)
        self.spare: list[int] = []
        self.wal: FileId | None = None
        self.users = 0

    def take_index(self) -> int:
        while self.spare:
            if file_id(descriptor := self.spare.pop()) == file_id(f"{self.path}-shm"):
                return descriptor
            os.close(descriptor)
        return os.open(f"{self.path}-shm", os.O_RDWR)

    def close(self) -> None:
        for descriptor in (self.database, *self.spare):
            os.close(descriptor)


def close_unused_descriptors() -> None:
    """Close those of databases whose WAL is gone. Closing any other could drop another library's locks."""
    with _registry:
        for identity, shared in list(_open.items()):
            is_idle = not shared.users and (file_id(shared.path) != identity or not file_id(f"{shared.path}-wal"))
            if is_idle:
                _open.pop(identity).close()


def _reset_in_child() -> None:
    """A child that kept a descriptor would share its parent's locks."""
    global _registry
    _registry = threading.RLock()
    while _open:
        _open.popitem()[1].close()


os.register_at_fork(after_in_child=_reset_in_child)
