"""The ViewStore port on PostgreSQL."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from deedlog.events.ports import LogPosition, Row
from deedlog.storage import fork_safety
from deedlog.storage.derived_rows import first_rows, key_range, page_clause, stored_row
from deedlog.storage.postgres import maintenance, schema
from deedlog.storage.postgres.connection import Connection, views_error
from deedlog.storage.postgres.dead_rows import PostgresDeadRows
from deedlog.storage.postgres.pool import Pool

_SCAN_ROWS = 1000

# Tables that have just been filled have no statistics, and would be scanned whole for every page.
_PLANNING = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_PLANNING}"
# A follower that stalls is cut off before the others give up waiting for it.
BEGIN_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_PLANNING}; SET LOCAL synchronous_commit = off;
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '90s'"""
BEGIN_RESETTING = "BEGIN ISOLATION LEVEL READ COMMITTED"
# Without statistics every index looks as good as another. So each query asks for the order of the one that it needs.
_BY_ORDER = "SET LOCAL enable_sort = off"

_VIEW = "view = (SELECT id FROM deedlog_views.views WHERE tenant = %s AND slot = %s)"
_SELECT = f"SELECT tab, key, first_seq, status, state FROM deedlog_views.rows WHERE {_VIEW}"
# A range and not `=`, with which any index would give the order.
_OF_KEY = "AND tab = %s AND key >= wanted AND key <= wanted ORDER BY key LIMIT 1"
_FOR_EACH = "SELECT found.* FROM unnest(%b::{}[]) AS wanted, LATERAL ({}) AS found"
_PUT = """WITH moved AS (
        INSERT INTO deedlog_views.views (tenant, slot, seq, link, erasures) VALUES (%s, %s, %s, %s, %s)
        ON CONFLICT (tenant, slot) DO UPDATE
        SET seq = excluded.seq, link = excluded.link, erasures = excluded.erasures RETURNING id)
    INSERT INTO deedlog_views.rows
    SELECT id, r.* FROM moved, unnest(%s::text[], %b::bytea[], %s::bigint[], %s::text[], %b::bytea[]) AS r
    ON CONFLICT (view, tab, key) DO UPDATE SET status = excluded.status, state = excluded.state"""


class PostgresViews:
    """One tenant's views, in the schema `deedlog_views`."""

    def __init__(self, pool: Pool, tenant_id: int) -> None:
        self._pool = pool
        self._id = tenant_id
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._one_writer = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator["_Session"]:
        with self._pool.transaction(f"{BEGIN_READING}; {_BY_ORDER}", views_error) as connection:
            yield _Session(connection, self._id)

    @contextmanager
    def writing(self) -> Iterator["_Session"]:
        begin = f"{BEGIN_WRITING}; {_BY_ORDER}; SELECT pg_advisory_xact_lock({schema.LOCK_VIEWS}, {self._id})"
        # One thread waits at the server, so that the rest do not use up the connections that appends need.
        with (
            self._one_writer,
            self._pool.transaction(begin, views_error, writes=True) as connection,
            self._pool.sharing(connection),
        ):
            yield _Session(connection, self._id)

    def reset(self) -> None:
        with self._pool.transaction(BEGIN_RESETTING, views_error, writes=True) as connection:
            schema.make_views(connection)
        with self.writing() as session:
            for slot in session.checkpoints():
                session.drop(slot)

    def compact(self) -> None:
        maintenance.stop_sampling(self._pool)
        PostgresDeadRows(self._pool, self._id).note("deedlog_views")
        maintenance.rewrite_catalog(self._pool)

    def close(self) -> None:
        """Nothing to do: the log owns the pool."""


class _Session:
    """Reads and writes the views' rows inside one transaction."""

    def __init__(self, connection: Connection, tenant_id: int) -> None:
        self._connection = connection
        self._id = tenant_id

    def checkpoints(self) -> dict[str, LogPosition]:
        found = self._execute("SELECT slot, seq, link, erasures FROM deedlog_views.views WHERE tenant = %s")
        return {slot: LogPosition(*position) for slot, *position in found}

    def get(self, slot: str, table: str, keys: Sequence[str]) -> list[Row]:
        query = _FOR_EACH.format("bytea", f"{_SELECT} {_OF_KEY}")
        return self._rows(query, slot, table, each=[key.encode() for key in keys]) if keys else []

    def page(
        self, slot: str, table: str, statuses: Sequence[str], after: tuple[int, str], limit: int, backward: bool = False
    ) -> list[Row]:
        position = (after[0], after[1].encode(), limit)
        if not statuses:
            rest = page_clause("(%s::bigint, %s)", "%s", backward)
            return self._rows(f"{_SELECT} AND tab = %s {rest}", slot, table, *position)
        # With `status = wanted`, the index that ignores statuses would give this order too.
        past, within, order = ("<", ">=", "DESC") if backward else (">", "<=", "ASC")
        query = f"""{_SELECT} AND tab = %s AND (status, first_seq, key) {past} (wanted, %s::bigint, %s)
            AND status {within} wanted ORDER BY status {order}, first_seq {order}, key {order} LIMIT %s"""
        found = self._rows(_FOR_EACH.format("text", query), slot, table, *position, each=list(set(statuses)))
        return first_rows([found], limit, backward)

    def starting_with(self, slot: str, table: str, prefix: str, limit: int) -> list[Row]:
        query = f"{_SELECT} AND tab = %s AND key >= %s AND key < %s ORDER BY key LIMIT %s"
        return self._rows(query, slot, table, *key_range(prefix), limit)

    def count(self, slot: str, table: str) -> dict[str, int]:
        query = f"SELECT status, count(*) FROM deedlog_views.rows WHERE {_VIEW} AND tab = %s GROUP BY status"
        return dict(self._execute(query, slot, table).fetchall())

    def scan(self, slot: str) -> Iterator[Row]:
        query, after = f"{_SELECT} AND (tab, key) > (%s, %s) ORDER BY tab, key LIMIT {_SCAN_ROWS}", ("", b"")
        while rows := self._rows(query, slot, *after):
            yield from rows
            after = (rows[-1].table, rows[-1].key.encode())

    def put(self, slot: str, rows: Sequence[Row], checkpoint: LogPosition) -> None:
        columns = (
            [row.table for row in rows],
            [row.key.encode() for row in rows],
            [row.first_seq for row in rows],
            [row.status for row in rows],
            [row.state for row in rows],
        )
        self._execute(_PUT, slot, checkpoint.seq, checkpoint.link, checkpoint.erasures, *columns)

    def remove(self, slot: str, table: str, keys: Sequence[str]) -> None:
        found = _FOR_EACH.format("bytea", f"SELECT ctid AS place FROM deedlog_views.rows WHERE {_VIEW} {_OF_KEY}")
        query = f"DELETE FROM deedlog_views.rows WHERE ctid = ANY(ARRAY({found}))"
        self._execute(query, slot, table, each=[key.encode() for key in keys])

    def drop(self, slot: str) -> None:
        self._execute(f"DELETE FROM deedlog_views.rows WHERE {_VIEW}", slot)
        self._execute("DELETE FROM deedlog_views.views WHERE tenant = %s AND slot = %s", slot)

    def rename(self, slot: str, to: str) -> None:
        self.drop(to)
        query = "UPDATE deedlog_views.views SET slot = %s WHERE tenant = %s AND slot = %s"
        self._connection.execute(query, (to, self._id, slot))

    def _execute(self, query: str, *parameters: object, each: list[Any] | None = None) -> Any:
        """The tenant is the first parameter, or follows the values of a `_FOR_EACH`."""
        first = (self._id,) if each is None else (each, self._id)
        # Never prepared: a plan that suited a table while it was empty would be kept as it grows.
        return self._connection.execute(query, (*first, *parameters), binary=True, prepare=False)

    def _rows(self, query: str, *parameters: object, each: list[Any] | None = None) -> list[Row]:
        return [stored_row(*found) for found in self._execute(query, *parameters, each=each).fetchall()]
