"""Connections to one SQLite file, shared between threads and safe across `fork`, and SQLite's errors in plain words."""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import apsw

from deedlog.events import errors
from deedlog.events.errors import DeedlogError, StoreError, StoreUnavailable
from deedlog.storage import fork_safety
from deedlog.storage.sqlite.locks import DatabaseLocks, close_unused_descriptors

LOCK_TIMEOUT_S = 60.0
_READERS = 4
_WAIT_FOR_CHECKPOINT_S = 0.25
_TRIES_WITHOUT_LOCKS = 20
# A text column with bytes that are not UTF-8 is damage like any other.
_ERRORS = (apsw.Error, UnicodeDecodeError)

T = TypeVar("T")
FileState = Callable[[], object]
Connect = Callable[[], apsw.Connection]
Translate = Callable[[Exception], DeedlogError]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
_GROWING = (apsw.SQLITE_IOERR_WRITE, apsw.SQLITE_IOERR_SHMSIZE, apsw.SQLITE_IOERR_SHMOPEN)
_SYNCING = (apsw.SQLITE_IOERR_FSYNC, apsw.SQLITE_IOERR_DIR_FSYNC)


class Database:
    """One writing connection and a few reading connections to a database.

    A database without a file has one connection for both. At a fork such a database is lost if it is `disposable`, and
    otherwise the child gets a copy.
    """

    def __init__(
        self,
        connect: Connect,
        translate: Translate,
        *,
        path: Path | None,
        disposable: bool = False,
        file_state: FileState | None = None,
    ) -> None:
        # A reader with `file_state` takes no locks at all.
        lock_path = None if file_state or path is None else os.path.realpath(path)
        self.writer = LazyConnection(connect, translate, reopens=path is not None or disposable, lock_path=lock_path)
        self._readers = [
            LazyConnection(
                connect, translate, reopens=True, file_state=file_state, lock_path=lock_path, only_reads=True
            )
            for _ in range(_READERS if path else 0)
        ]

    def reader(self) -> "LazyConnection":
        for connection in self._readers:
            if not connection.is_busy:
                return connection
        return self._readers[-1] if self._readers else self.writer

    def disconnect(self) -> None:
        for connection in (*self._readers, self.writer):
            connection.disconnect()

    def close(self) -> None:
        for connection in (*self._readers, self.writer):
            connection.close()


class BusyHandler:
    """Waits for a locked database in short sleeps. SQLite's own handler sleeps up to 100 ms, and misses its turn."""

    def __init__(self) -> None:
        self.waits = True
        self.timeout_s: float | None = None
        self._deadline = 0.0

    def __call__(self, tries: int) -> bool:
        if tries == 0:
            self._deadline = time.monotonic() + (self.timeout_s or LOCK_TIMEOUT_S)
        if not self.waits or time.monotonic() > self._deadline:
            return False
        time.sleep(0.00005 if tries < 50 else 0.001)
        return True


class LazyConnection:
    """A connection that opens when first needed and serves one thread at a time.

    With `lock_path`, the database's real path, it also holds the locks of `DatabaseLocks`. A reader that can take no
    locks gives `file_state` instead: a function whose result changes whenever the files do.
    """

    def __init__(
        self,
        connect: Connect,
        translate: Translate,
        *,
        reopens: bool,
        file_state: FileState | None = None,
        lock_path: str | None = None,
        only_reads: bool = False,
    ) -> None:
        self.locks = DatabaseLocks(lock_path)
        self.lock = threading.RLock()
        self.busy_handler = BusyHandler()
        self.is_busy = False  # Only a hint, for choosing an idle reader.
        self._connect = connect
        self._translate = translate
        self._reopens = reopens
        self._only_reads = only_reads
        self._file_state = file_state
        self._last_file_state: object = None
        self._connection: apsw.Connection | None = None
        self._transaction: object = None
        self._closed = False
        fork_safety.close_before_fork(self)

    def use(self, work: Callable[..., T], *arguments: object) -> T:
        """Call `work(connection, *arguments)` and translate SQLite's errors.

        This is not a context manager, because Ctrl-C can leave one that is written in Python half exited.
        """
        with self.lock:
            try:
                self.is_busy = True
                if self._file_state is not None:
                    return self._use_without_locks(work, arguments)
                connection = self._ready()
                if self._only_reads and not self.locks.try_lock_for_reading():
                    self._wait_for_checkpoint()
                return work(connection, *arguments)
            except _ERRORS as error:
                raise self._translate(error) from error
            finally:
                self.is_busy = False
                self.locks.unlock()

    def write(self, work: Callable[..., T], *arguments: object) -> T:
        """Like `use`, as the database's only writer."""

        def locked(connection: apsw.Connection) -> T:
            self.lock_for_writing()
            return work(connection, *arguments)

        return self.use(locked)

    def lock_for_writing(self) -> None:
        """Take the write lock until the end of the enclosing `use` or transaction."""
        self._wait_until(self.locks.try_lock_for_writing)

    def use_at_once(self, work: Callable[..., T], *arguments: object) -> T | None:
        """Like `use`, but return None on an error, or if the call would have to connect or to wait."""
        try:
            if not self.lock.acquire(blocking=False) or self._connection is None or self._file_state is not None:
                return None
            try:
                self.busy_handler.waits = False
                return self.use(work, *arguments)
            finally:
                self.busy_handler.waits = True
        except DeedlogError:
            return None
        finally:
            with suppress(RuntimeError):  # Another thread has it. A flag of our own could be cut off by Ctrl-C.
                self.lock.release()

    @contextmanager
    def transaction(self, begin: str) -> Iterator[apsw.Connection]:
        with self.lock:
            connection, mine = None, object()
            try:
                self.is_busy, connection, self._transaction = True, self._ready(), mine
                if not self._only_reads:
                    self.lock_for_writing()
                elif not self.locks.try_lock_for_reading():
                    self._wait_for_checkpoint()
                connection.execute(begin)
                yield connection
                connection.execute("COMMIT")
            except _ERRORS as error:
                raise self._translate(error) from error
            finally:
                self.is_busy = False
                # After an interrupt this may run much later, when the connection has gone on to other work.
                if self._transaction is mine and connection is self._connection:
                    with suppress(DeedlogError):
                        self._ready()
                    self.locks.unlock()

    def _ready(self) -> apsw.Connection:
        connection = self._connection
        if connection is None:
            if self._closed:
                raise StoreError("This memory is closed. Nothing was written; open the store again.")
            self._connection = connection = self._open()
            connection.set_busy_handler(self.busy_handler)
        elif connection.in_transaction:
            # What is written inside a transaction that nobody will commit would be acknowledged and lost.
            connection.execute("ROLLBACK")
        return connection

    def _open(self) -> apsw.Connection:
        connection = None
        try:
            self._wait_until(self.locks.try_enter)
            connection = self._connect()
            if self.locks.path is not None:
                connection.pragma("schema_version")  # The first read opens the WAL.
                self._wait_until(self.locks.try_enter)
                self.locks.note_connected()
        except BaseException:
            self._close(connection)
            raise
        return connection

    def _wait_until(self, try_lock: Callable[[], bool]) -> None:
        tries = 0
        while not try_lock():
            if not self.busy_handler(tries):
                raise apsw.BusyError("database is locked")
            tries += 1

    def _wait_for_checkpoint(self) -> None:
        """Wait briefly, since a stopped writer must not stop readers. SQLite's own locks still cover the read."""
        deadline = time.monotonic() + _WAIT_FOR_CHECKPOINT_S
        self._wait_until(lambda: self.locks.try_lock_for_reading() or time.monotonic() >= deadline)

    def _close(self, connection: apsw.Connection | None) -> None:
        if connection is not None and self.locks.has_foreign_wal():
            # Closing would write our pages into someone else's database, and delete their WAL.
            with suppress(apsw.ConnectionClosedError):
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self.locks.leave()
        if connection is not None:
            connection.close(force=True)
        close_unused_descriptors()

    def _use_without_locks(self, work: Callable[..., T], arguments: tuple[object, ...]) -> T:
        """Repeat `work` until the files stay unchanged while it reads them."""
        for _ in range(_TRIES_WITHOUT_LOCKS):
            if self._file_state and (now := self._file_state()) != self._last_file_state:
                self.disconnect()
                self._last_file_state = now
            try:
                result = work(self._ready(), *arguments)
            except _ERRORS:
                if self._file_state and self._file_state() == self._last_file_state:
                    raise
            else:
                if self._file_state and self._file_state() == self._last_file_state:
                    return result
        raise StoreUnavailable("The store keeps changing while it is read without locks. Read it as its owner.")

    def disconnect(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._close(self._connection)
                self._connection = None

    def release_for_fork(self) -> None:
        if self._reopens:
            self.disconnect()

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def __del__(self) -> None:
        if not sys.is_finalizing():  # Then a frozen thread could hold a lock for ever.
            self.disconnect()


def connect(name: str, pragmas: str, flags: int = apsw.SQLITE_OPEN_READWRITE) -> apsw.Connection:
    connection = apsw.Connection(name, flags)
    try:
        connection.set_busy_handler(BusyHandler())
        connection.execute(pragmas).fetchall()
    except BaseException:
        connection.close(force=True)
        raise
    return connection


def log_error(path: object, error: Exception) -> errors.DeedlogError:
    """The deedlog error for an error of SQLite or of the system in the log at `path`."""
    code = getattr(error, "extendedresult", None)
    number = getattr(error, "errno", None)
    if isinstance(error, apsw.FullError) or number in _NO_ROOM:
        return errors.StoreFull(f"The disk that holds {path} is full. Nothing was written; free some space.")
    if code in _GROWING:
        return errors.StoreFull(
            f"{path} could not grow: its disk or quota is full, or the disk is failing. Nothing was written."
        )
    if code in _SYNCING:
        return errors.CommitUnknown(
            f"The disk failed while syncing {path}. The write may or may not have been kept; "
            "retry it under the same key."
        )
    if isinstance(error, apsw.ReadOnlyError) or number in _NOT_ALLOWED:
        return read_only_error(path)
    if isinstance(error, apsw.BusyError | apsw.LockedError):
        return errors.StoreUnavailable(
            f"Another process has kept {path} locked for {LOCK_TIMEOUT_S:.0f} s. Nothing was written; "
            "look for a stopped process or an open transaction."
        )
    if isinstance(error, apsw.NotADBError):
        return not_a_store(path)
    if isinstance(error, apsw.CorruptError | apsw.SQLError | UnicodeDecodeError):
        return errors.CorruptLog(f"{path} is damaged ({error}). Nothing was written; restore it from a copy.")
    if isinstance(error, apsw.CantOpenError):
        return errors.StoreUnavailable(f"{path} cannot be opened. Check that it is there, and its permissions.")
    return errors.StoreError(f"{path} cannot be used ({error}). Nothing was written.")


def views_error(path: object, error: Exception) -> errors.DeedlogError:
    """Like `log_error`, for a file that can be rebuilt from the log."""
    if isinstance(error, apsw.CorruptError | apsw.NotADBError | apsw.SQLError | UnicodeDecodeError):
        return errors.ViewDamaged(f"The views in {path} are damaged ({error}). Run `deedlog rebuild`.")
    if isinstance(error, apsw.CantOpenError):
        return errors.ReadOnly(f"{path} cannot be opened. Mend its permissions, or remove it: it holds only views.")
    return log_error(path, error)


def read_only_error(path: object) -> errors.ReadOnly:
    return errors.ReadOnly(
        f"{path} is read-only for this user. Nothing was written; mend its permissions, or open it with read_only=True."
    )


def not_a_store(path: object) -> errors.NotAStore:
    return errors.NotAStore(f"{path} is not a deedlog log, or its start is destroyed. It was left as it is.")
