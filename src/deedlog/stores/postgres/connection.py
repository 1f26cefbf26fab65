"""One connection to the server. It prefers a primary, and it notices a commit that no standby has confirmed.

With synchronous replication a commit is first made locally, and then waits for a standby. If that wait is cancelled,
PostgreSQL reports a success and only adds a warning, though a failover would lose the commit. Here it is an error.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg import errors as pg

# A role or a database may be set to hide warnings, and behind a pooler a setting lasts for one transaction.
# So a write that is acknowledged either runs in `Connection.transaction` or selects this.
SHOW_WARNINGS = "set_config('client_min_messages', 'warning', true)"


class UnconfirmedCommit(psycopg.OperationalError):
    """A transaction is committed on this server, and its wait for a synchronous standby was cancelled."""


class Connection(psycopg.Connection[Any]):
    """A psycopg connection that raises UnconfirmedCommit, and knows whether it began as read-only."""

    made_at: float
    is_read_only: bool
    holds_log_write = False  # The log has joined the transaction that is open.
    _cancelled_waits: list[str]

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
        connection._cancelled_waits = cancelled = []

        def note(notice: pg.Diagnostic) -> None:
            # The warning has no code of its own, and its words are in the server's language.
            if notice.severity_nonlocalized == "WARNING" and notice.source_function == "SyncRepWaitForLSN":
                cancelled.append(notice.message_primary or "")

        connection.add_notice_handler(note)
        try:
            connection.is_read_only = connection.execute("SHOW transaction_read_only").fetchone() == ("on",)
        except BaseException:
            connection.close()
            raise
        connection.made_at = time.monotonic()
        return connection

    def wait(self, *args: Any, **options: Any) -> Any:
        """Every exchange with the server ends here, so no commit can get past."""
        result = super().wait(*args, **options)
        if self._cancelled_waits:
            raise UnconfirmedCommit(self._cancelled_waits.pop())
        return result

    @contextmanager
    def transaction(self, *args: Any, **options: Any) -> Iterator[psycopg.Transaction]:
        with super().transaction(*args, **options) as transaction:
            self.execute("SET LOCAL client_min_messages = warning", prepare=False)
            yield transaction
