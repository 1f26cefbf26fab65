"""Connections to the server: pooled, renewed after a restart or a failover, and never shared with a forked child."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import psycopg
from psycopg import errors as pg
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from deedlog.events.errors import DeedlogError, StoreError
from deedlog.storage import fork_safety
from deedlog.storage.postgres.connection import Address, Connection, commit_in_doubt, log_error, unreachable

T = TypeVar("T")
Translate = Callable[[Address, psycopg.Error], DeedlogError]

RECONNECT_S = 15.0
_MOST_CONNECTIONS = 8
_RETRY_S = 0.25  # Between tries to reach the server.
_READ_ONLY_LIFETIME_S = 1.0  # How long reads may stay on a standby before the lost primary is looked for again.

# The pools that a forked child inherited. Letting one be collected would close it for the parent too.
_inherited: list[object] = []


class Pool:
    """One store's connections. It retries work after a lost connection, and translates the driver's errors."""

    def __init__(self, address: Address, *, behind_pooler: bool) -> None:
        self.address = address
        self.behind_pooler = behind_pooler
        self.reconnect_s = RECONNECT_S
        self._status = _ConnectStatus()
        self._pool: ConnectionPool[Any] | None = None
        self._closed = False
        self._lock = threading.Lock()
        self._shared = threading.local()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        _inherited.append(self._pool)
        self._pool, self._lock, self._shared = None, threading.Lock(), threading.local()

    def run(self, work: Callable[[Connection], T], *, writes: bool = False, once: bool = False) -> T:
        """Call `work` with a connection, and again whenever the connection is lost, unless `once` is set.

        So `work` must be safe to repeat. Work that `writes` must lock a row even if it finds nothing left to do: a
        commit that changed nothing does not wait for a synchronous standby, and what the work found may not have
        reached one.
        """
        try:
            return self._run(work, writes, once)
        except KeyboardInterrupt:
            # The interrupt may have come between taking a connection and returning it, and the pool would
            # count that connection as taken for good.
            pool, self._pool = self._pool, None
            if pool is not None:
                pool.close(timeout=0)
            raise

    def _run(self, work: Callable[[Connection], T], writes: bool, once: bool) -> T:
        deadline, was_sent, refusal = None, False, None
        while True:
            pool, connection = self._take(deadline, was_sent and writes, refusal)
            try:
                result = work(connection)
                connection.raise_if_unconfirmed()  # The work may have committed through a cursor of its own.
                return result
            except psycopg.Error as error:
                deadline = deadline or time.monotonic() + self.reconnect_s
                was_sent |= connection.closed
                refusal = None if connection.closed else error
                if connection.closed and not once:
                    self._status.error = error
                elif not isinstance(error, pg.SerializationFailure | pg.DeadlockDetected) and not (
                    self._should_seek_primary(pool, connection, error, deadline)
                ):
                    translate = commit_in_doubt if was_sent and writes else log_error
                    raise translate(self.address, error) from error
            except BaseException:
                connection.close()  # An interrupt may have left it in the middle of a statement.
                raise
            finally:
                pool.putconn(connection)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self.run_or_join(lambda connection: connection.execute(query, parameters, binary=True).fetchall())

    def run_or_join(self, work: Callable[[Connection], T], *, writes: bool = False) -> T:
        """Like `run`, but inside the transaction that this thread is `sharing`, if there is one."""
        connection = getattr(self._shared, "connection", None)
        # After an interrupt, the sharing may have outlived its transaction.
        if connection is not None and connection.info.transaction_status == TransactionStatus.INTRANS:
            connection.has_log_write |= writes
            return work(connection)
        return self.run(work, writes=writes)

    @contextmanager
    def sharing(self, connection: Connection) -> Iterator[None]:
        """Make this thread's `rows` and `run_or_join` use the connection's open transaction.

        A thread that held a lock and needed a second connection could wait for ever behind those that wait for the
        lock.
        """
        self._shared.connection = connection
        try:
            yield
        finally:
            self._shared.connection = None

    @contextmanager
    def transaction(self, begin: str, translate: Translate, *, writes: bool = False) -> Iterator[Connection]:
        """A transaction that starts with the SQL in `begin`. Only its start is retried: a later loss is an error."""
        deadline, refusal = None, None
        while True:
            pool, connection = self._take(deadline, False, refusal, translate)
            has_begun = is_committing = connection.has_log_write = False
            try:
                _begin(connection, begin, writes)
                has_begun = True
                yield connection
                is_committing = True
                connection.commit()
                return
            except psycopg.Error as error:
                deadline = deadline or time.monotonic() + self.reconnect_s
                refusal = None if connection.closed else error
                if not connection.closed:
                    if has_begun or not self._should_seek_primary(pool, connection, error, deadline):
                        raise translate(self.address, error) from error
                elif is_committing and connection.has_log_write:
                    raise commit_in_doubt(self.address, error) from error
                elif has_begun:
                    raise unreachable(self.address, error) from error
                else:
                    self._status.error = error
            finally:
                with suppress(psycopg.Error):
                    connection.rollback()
                pool.putconn(connection)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._pool is not None:
                self._pool.close(timeout=1)

    def _take(
        self, deadline: float | None, is_in_doubt: bool, refusal: psycopg.Error | None, translate: Translate = log_error
    ) -> tuple[ConnectionPool[Any], Connection]:
        """A connection. If none comes in time, the server's `refusal` of the last try may be the cause to report."""
        deadline = deadline or time.monotonic() + self.reconnect_s
        while time.monotonic() < deadline and not self._closed:
            # In short waits, each of which makes the pool try to connect again.
            with suppress(PoolTimeout, PoolClosed):
                pool = self._pool or self._open_pool()
                connection = _wait_for_connection(pool)
                if not (connection.is_read_only and self._is_outdated(connection)):
                    return pool, connection
                pool.drain()
                pool.putconn(connection)
        if self._closed and not is_in_doubt:
            raise StoreError("This memory is closed. Nothing was written; open the store again.")
        if refusal and not is_in_doubt and self._status.error is None:
            raise translate(self.address, refusal) from refusal
        raise (commit_in_doubt if is_in_doubt else unreachable)(self.address, self._status.error)

    def _is_outdated(self, read_only: Connection) -> bool:
        """A store that has had a primary reads from a standby only while there is none, since a standby may lag."""
        primary_at = self._status.primary_at
        return primary_at is not None and read_only.made_at < max(primary_at, time.monotonic() - _READ_ONLY_LIFETIME_S)

    def _should_seek_primary(
        self, pool: ConnectionPool[Any], connection: Connection, error: psycopg.Error, deadline: float
    ) -> bool:
        """Whether to try again after `error`. If a read-only session caused it, the pool's sessions are replaced.

        A store that has had a primary waits for the next. One that was opened read-only tries one new session.
        """
        if not isinstance(error, pg.ReadOnlySqlTransaction):
            return False
        if connection.made_at > deadline - self.reconnect_s:  # It is newer than the first failure.
            if self._status.primary_at is None or time.monotonic() + 4 * _RETRY_S > deadline:
                return False
            time.sleep(_RETRY_S)
        pool.drain()
        return True

    def _open_pool(self) -> ConnectionPool[Any]:
        status = self._status

        class ReportingConnection(Connection):
            """Records why connecting failed, since psycopg's pool connects in the background and hides the reason."""

            @classmethod
            def connect(cls, *args: Any, **kwargs: Any) -> Self:
                try:
                    connection = super().connect(*args, **kwargs)
                except psycopg.Error as error:
                    status.error = error
                    raise
                status.error = None
                if not connection.is_read_only:
                    status.primary_at = connection.made_at
                return connection

        # A pooler gives each transaction another session, so nothing may be left in one.
        options = {"autocommit": True, "prepare_threshold": None if self.behind_pooler else 1}
        with self._lock:
            if self._closed:
                raise PoolClosed
            self._pool = self._pool or ConnectionPool(
                connection_class=ReportingConnection,
                kwargs=self.address.parameters | options,
                configure=None if self.behind_pooler else _configure,
                min_size=1,
                max_size=_MOST_CONNECTIONS,
                max_idle=60,
                reconnect_timeout=0,
                num_workers=1,
                name="deedlog",
                open=True,
            )
            weakref.finalize(self, _close_pool, self._pool, os.getpid())
            return self._pool


class SingleConnection(Pool):
    """Stands in for a pool while the interpreter exits, when a pool's threads cannot be started. It never retries."""

    def __init__(self, address: Address) -> None:
        super().__init__(address, behind_pooler=True)
        self._connection = connect(address)

    def run(self, work: Callable[[Connection], T], *, writes: bool = False, once: bool = False) -> T:
        try:
            return work(self._connection)
        except psycopg.Error as error:
            raise log_error(self.address, error) from error

    def close(self) -> None:
        self._connection.close()


def connect(address: Address) -> Connection:
    """A connection outside the pool. It tries once, so that a wrong URL or a server that is down shows at once."""
    try:
        connection = Connection.connect(**address.parameters, autocommit=True, prepare_threshold=None)
    except psycopg.Error as error:
        refusal = unreachable(address, error)
    else:
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return connection
    raise refusal  # Out here, because the driver's error holds the password.


def is_behind_pooler(connection: Connection) -> bool:
    """Whether a pooler such as PgBouncer is in between. A pooler reports a made-up process id on connecting."""
    return connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,)


class _ConnectStatus:
    """The result of the latest tries to connect. A separate object, so psycopg's pool does not keep `Pool` alive."""

    error: BaseException | None = None
    primary_at: float | None = None  # When it last got a session that may write.


def _wait_for_connection(pool: ConnectionPool[Any]) -> Connection:
    try:
        connection: Connection = pool.getconn(timeout=_RETRY_S)
    except RuntimeError as error:
        # Ctrl-C can strike `Condition.wait` while it does not hold its lock, and releasing that then hides it.
        if isinstance(error.__context__, KeyboardInterrupt | SystemExit):
            raise error.__context__ from None
        raise
    return connection


def _begin(connection: Connection, begin: str, writes: bool) -> None:
    """A read-only session is refused here, where the transaction can still be tried on another."""
    answers = connection.execute(f"{begin}; SHOW transaction_read_only" if writes else begin, prepare=False)
    while answers.nextset():
        pass
    if writes and answers.fetchone() == ("on",):
        raise pg.ReadOnlySqlTransaction("the session is read-only")


def _close_pool(pool: ConnectionPool[Any], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(RuntimeError):  # Garbage may be collected on one of the pool's own threads.
            pool.close(timeout=0.5)


def _configure(connection: Connection) -> None:
    # The head row orders writers. A stricter level would only turn their waiting into retries.
    connection.execute("SET default_transaction_isolation = 'read committed'")
    # A prepared plan that suited the log while it was small would be kept as it grows.
    connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off")
