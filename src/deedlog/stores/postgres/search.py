"""The SearchIndex port on PostgreSQL: its transactions. The queries are in `search_session`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from deedlog.events.errors import DeedlogError, ViewDamaged
from deedlog.stores import forking
from deedlog.stores.postgres import failures, schema
from deedlog.stores.postgres.address import Address
from deedlog.stores.postgres.search_session import Session
from deedlog.stores.postgres.server import Server

_LOCK_SEARCH = int.from_bytes(b"find")

# GIN is read only by bitmap scans, which the log's connections switch off.
_PLANNING = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = on; SET LOCAL jit = off"
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_PLANNING}"
_BEGIN_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_PLANNING}; SET LOCAL synchronous_commit = off;
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '90s'"""


class PostgresSearch:
    def __init__(self, server: Server, tenant_id: int) -> None:
        self._server = server
        self._id = tenant_id
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._one_writer = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._server.transaction(_BEGIN_READING, _translate) as connection:
            yield Session(connection, self._id)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        begin = f"{_BEGIN_WRITING}; SELECT pg_advisory_xact_lock({_LOCK_SEARCH}, {self._id})"
        # One thread waits at the server, so that the rest do not use up the connections that appends need.
        with self._one_writer, self._server.transaction(begin, _translate, writes=True) as connection:
            yield Session(connection, self._id)

    def exists(self) -> bool:
        with self.reading() as session:
            return session.has_tables()

    def reset(self) -> None:
        with self._server.transaction("BEGIN ISOLATION LEVEL READ COMMITTED", _translate, writes=True) as connection:
            schema.make_views(connection)
        with self.writing() as session:
            session.clear()

    def rewrite(self) -> list[str]:
        """Dead rows go with the VACUUM FULL that erasure runs over the whole schema, as its owner."""
        with self._server.transaction("BEGIN", _translate, writes=True) as connection:
            # Our commits do not wait for the disk. This one does, and so takes the removals before it along.
            connection.execute("SET LOCAL synchronous_commit = on", prepare=False)
            connection.execute("UPDATE deedlog_views.search_state SET state = state WHERE tenant = %s", (self._id,))
        return []

    def describe(self) -> str:
        with self.reading() as session:
            return f"PostgreSQL text search, {'with' if session.pgvector_schema else 'without'} pgvector"

    def close(self) -> None:
        """The connections are the log's."""


def _translate(address: Address, error: psycopg.Error) -> DeedlogError:
    found = failures.of_views(address, error)
    # Our own statements break no constraint, unless the tables disagree with each other.
    if isinstance(found, ViewDamaged) or isinstance(error, psycopg.IntegrityError | psycopg.DataError):
        words = address.words_of(error)
        return ViewDamaged(f"The search index in {address} is damaged ({words}). Run `deedlog index --rebuild`.")
    return found
