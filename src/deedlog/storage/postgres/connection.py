"""One connection to PostgreSQL, the server's address, and the driver's errors in plain words."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

import psycopg
from psycopg import ProgrammingError
from psycopg import errors as pg
from psycopg.conninfo import conninfo_to_dict

from deedlog.events import errors
from deedlog.events.errors import InvalidInput

# A dead peer is noticed within about half a minute. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "deedlog",
}
_ADVICE = "Write it as postgresql://user:password@host:port/database, with any @ : / ? # % in a part percent-encoded."

# A role or a database may be set to hide warnings, and behind a pooler a setting lasts for one transaction.
# So a write that is acknowledged either runs in `Connection.transaction` or selects this.
SHOW_WARNINGS = "set_config('client_min_messages', 'warning', true)"

_MISSING = (pg.UndefinedTable, pg.UndefinedColumn, pg.UndefinedFunction, pg.InvalidSchemaName)
_DAMAGED = (pg.DataCorrupted, pg.IndexCorrupted)


class Connection(psycopg.Connection[Any]):
    """A psycopg connection that prefers a primary, and raises for a commit that no standby has confirmed.

    With synchronous replication a commit is first made locally, and then waits for a standby. If that wait is
    cancelled, PostgreSQL reports success and only adds a warning, though a failover would lose the commit. This class
    raises UnconfirmedCommit instead.
    """

    made_at: float
    is_read_only: bool
    has_log_write = False  # The log has joined the transaction that is open.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._cancelled_waits = cancelled = list[str]()

        def note(notice: pg.Diagnostic) -> None:
            # The warning has no code of its own, and its text is in the server's language.
            if notice.severity_nonlocalized == "WARNING" and notice.source_function == "SyncRepWaitForLSN":
                cancelled.append(notice.message_primary or "")

        self.add_notice_handler(note)

    @cached_property
    def append_cursor(self) -> psycopg.Cursor[Any]:
        """A cursor that is kept for single appends. Repeating its query spares psycopg setting up the adapters."""
        return self.cursor(binary=True)

    @classmethod
    def connect(cls, *args: Any, **options: Any) -> Self:
        """libpq takes the first host that answers. Unless the user chose otherwise, a standby is the last resort."""
        first = cls._connect(*args, **options)
        if first.is_read_only and first.info.get_parameters().get("target_session_attrs", "any") == "any":
            with suppress(psycopg.OperationalError):
                primary = cls._connect(*args, **options | {"target_session_attrs": "read-write"})
                first.close()
                return primary
        return first

    @classmethod
    def _connect(cls, *args: Any, **options: Any) -> Self:
        connection = super().connect(*args, **options)
        try:
            connection.is_read_only = connection.execute("SHOW transaction_read_only").fetchone() == ("on",)
        except BaseException:
            connection.close()
            raise
        connection.made_at = time.monotonic()
        return connection

    def raise_if_unconfirmed(self) -> None:
        """Call it after anything that may have committed. The three methods below and `Pool.run` do."""
        if self._cancelled_waits:
            raise UnconfirmedCommit(self._cancelled_waits.pop())

    def execute(self, *args: Any, **options: Any) -> psycopg.Cursor[Any]:
        cursor = super().execute(*args, **options)
        self.raise_if_unconfirmed()
        return cursor

    def commit(self) -> None:
        super().commit()
        self.raise_if_unconfirmed()

    @contextmanager
    def transaction(self, *args: Any, **options: Any) -> Iterator[psycopg.Transaction]:
        with super().transaction(*args, **options) as transaction:
            self.execute("SET LOCAL client_min_messages = warning", prepare=False)
            yield transaction
        self.raise_if_unconfirmed()


class UnconfirmedCommit(psycopg.OperationalError):
    """A transaction is committed on this server, and its wait for a synchronous standby was cancelled."""


class Address:
    """A server's parsed URL. `parameters` are for connecting, and `label` is safe to print."""

    def __init__(self, url: str) -> None:
        # libpq would take the tail of such a password for the host or database, and print it.
        authority, rest = [*re.split("[/?]", url.partition("://")[2], maxsplit=1), ""][:2]
        if authority.count("@") > 1 or "@" in rest:
            raise InvalidInput(f"The store's URL has an @ out of place. {_ADVICE}")
        try:
            given = conninfo_to_dict(url)
        except (ProgrammingError, UnicodeError):
            raise InvalidInput(f"The store's URL is malformed, or has an unknown option. {_ADVICE}") from None
        if not all(port.isdecimal() for port in str(given.get("port", "")).split(",") if port):
            raise InvalidInput(f"The port in the store's URL is not a number. {_ADVICE}")
        self.parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        self._secrets = [
            str(s) for s in (given.get("password"), given.get("sslpassword"), os.getenv("PGPASSWORD")) if s
        ]
        user = f"{given['user']}@" if "user" in given else ""
        port = f":{given['port']}" if "port" in given else ""
        self.label = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def __repr__(self) -> str:
        return self.label

    def message_of(self, error: BaseException) -> str:
        """The first line of a driver's error, without any password."""
        message = str(error)
        for secret in self._secrets:
            if secret not in self.label:  # Hiding a password that equals the user would give it away.
                message = message.replace(secret, "***")
        return " ".join(message.partition("\n")[0].split()).removeprefix("connection failed: ")


def log_error(address: Address, error: psycopg.Error) -> errors.DeedlogError:
    """The deedlog error for a driver's error in the log's tables."""
    if isinstance(error, UnconfirmedCommit):
        return commit_in_doubt(address, error)
    message = address.message_of(error)
    if isinstance(error, pg.InsufficientPrivilege | pg.ReadOnlySqlTransaction):
        return errors.ReadOnly(
            f"{address} does not allow this ({message}). Nothing was written; use a role that may, on the primary."
        )
    if isinstance(error, pg.DiskFull):
        return errors.StoreFull(f"The disk of {address} is full. Nothing was written; free some space.")
    if isinstance(error, pg.LockNotAvailable | pg.QueryCanceled):
        return errors.StoreUnavailable(
            f"{address} gave up waiting ({message}). Nothing was written; look for an open transaction."
        )
    if isinstance(error, pg.NoDataFound):
        return errors.StoreNotFound(f"The tenant in {address} has been replaced. Nothing was written; open it again.")
    if isinstance(error, (*_MISSING, *_DAMAGED, psycopg.IntegrityError)):
        return errors.CorruptLog(f"{address} is damaged ({message}). Nothing was written; run `deedlog verify`.")
    return errors.StoreError(f"{address} cannot be used ({message}). Nothing was written.")


def views_error(address: Address, error: psycopg.Error) -> errors.DeedlogError:
    """Like `log_error`, for tables that can be rebuilt from the log."""
    if isinstance(error, (*_MISSING, *_DAMAGED)):
        return errors.ViewDamaged(
            f"The views in {address} are damaged ({address.message_of(error)}). Run `deedlog rebuild`."
        )
    return log_error(address, error)


def commit_in_doubt(address: Address, error: BaseException | None) -> errors.CommitUnknown:
    """The error for a write whose outcome is unknown, or that no standby has confirmed."""
    message = address.message_of(error) if error else "no answer"
    if isinstance(error, UnconfirmedCommit):
        return errors.CommitUnknown(
            f"{address} has the write, but stopped waiting for a standby to confirm it ({message}). "
            "A failover would lose it; retry it under the same key."
        )
    return errors.CommitUnknown(
        f"The connection to {address} was lost during a write, and its outcome could not be learned ({message}). "
        "It may or may not have been written; retry it under the same key."
    )


def unreachable(address: Address, error: BaseException | None) -> errors.StoreUnavailable:
    if error is None:
        return errors.StoreUnavailable(f"Every connection to {address} stayed busy. Nothing was written; try again.")
    message = address.message_of(error)
    return errors.StoreUnavailable(
        f"Cannot connect to {address} ({message}). Nothing was written; check the URL and the server."
    )
