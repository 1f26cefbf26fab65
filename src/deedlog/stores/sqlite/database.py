"""Connections to one SQLite file, shared between threads and safe across `fork`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType

import apsw

from deedlog.events.errors import DeedlogError, StoreError
from deedlog.stores import forking

LOCK_TIMEOUT_S = 60.0
_READERS = 4

Connect = Callable[[], apsw.Connection]
Translate = Callable[[Exception], DeedlogError]


class Patience:
    """A busy handler. SQLite's own sleeps up to 100 ms at a time, and so keeps missing its turn."""

    def __init__(self) -> None:
        self.waits = True
        self._deadline = 0.0

    def __call__(self, tries: int) -> bool:
        if tries == 0:
            self._deadline = time.monotonic() + LOCK_TIMEOUT_S
        if not self.waits or time.monotonic() > self._deadline:
            return False
        time.sleep(0.00005 if tries < 50 else 0.001)
        return True


class Slot:
    """A connection that opens when first needed and serves one thread at a time."""

    def __init__(self, connect: Connect, translate: Translate, *, reopens: bool) -> None:
        self.lock = threading.RLock()
        self.patience = Patience()
        self.users = 0
        self._connect = connect
        self._translate = translate
        self._reopens = reopens
        self._connection: apsw.Connection | None = None
        self._closed = False
        forking.close_before_fork(self)

    def __enter__(self) -> apsw.Connection:
        self.lock.acquire()
        self.users += 1
        try:
            return self._connection or self._open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.users -= 1
        self.lock.release()
        # A text column with bytes that are not UTF-8 is damage like any other.
        if error is not None and isinstance(error, apsw.Error | UnicodeDecodeError):
            raise self._translate(error) from error

    def _open(self) -> apsw.Connection:
        if self._closed:
            raise StoreError("This memory is closed. Nothing was written; open the store again.")
        self._connection = connection = self._connect()
        connection.set_busy_handler(self.patience)
        return connection

    def disconnect(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close(force=True)
                self._connection = None

    def release_for_fork(self) -> None:
        if self._reopens:
            self.disconnect()

    def close(self) -> None:
        self._closed = True
        self.disconnect()


class Database:
    """One writer and a few readers.

    A database without a file has one connection for both. At a fork it is lost if it is `disposable`,
    and otherwise the child gets a copy.
    """

    def __init__(self, connect: Connect, translate: Translate, *, has_file: bool, disposable: bool = False) -> None:
        self.writer = Slot(connect, translate, reopens=has_file or disposable)
        self._readers = [Slot(connect, translate, reopens=True) for _ in range(_READERS * has_file)]

    def reader(self) -> Slot:
        for slot in self._readers:
            if not slot.users:
                return slot
        return self._readers[-1] if self._readers else self.writer

    def disconnect(self) -> None:
        for slot in (*self._readers, self.writer):
            slot.disconnect()

    def close(self) -> None:
        for slot in (*self._readers, self.writer):
            slot.close()


def connect(name: str, pragmas: str, flags: int = apsw.SQLITE_OPEN_READWRITE) -> apsw.Connection:
    connection = apsw.Connection(name, flags)
    try:
        connection.set_busy_handler(Patience())
        connection.execute(pragmas).fetchall()
    except BaseException:
        connection.close(force=True)
        raise
    return connection


@contextmanager
def transaction(connection: apsw.Connection, begin: str = "BEGIN IMMEDIATE") -> Iterator[None]:
    try:
        connection.execute(begin)
        yield
        connection.execute("COMMIT")
    finally:
        # After some errors SQLite has already rolled back.
        if connection.in_transaction:
            connection.execute("ROLLBACK")
