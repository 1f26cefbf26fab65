"""The Log port on PostgreSQL."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import astuple

from deedlog.events import chain
from deedlog.events.clock import MicrosecondClock, to_us
from deedlog.events.envelope import Batch, Entry, Head, Outcome
from deedlog.events.errors import CorruptLog
from deedlog.events.guards import GuardCount, stored_count
from deedlog.events.identity import Identity
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import PAGE_BYTES, PAGE_EVENTS, BodyChanges
from deedlog.stores.group_commit import GroupCommit
from deedlog.stores.postgres import compacting, health, staging, statistics, timeline
from deedlog.stores.postgres.appender import Appender
from deedlog.stores.postgres.listener import Listener
from deedlog.stores.postgres.server import Connection, Server

_COLUMNS = ", ".join(Entry.__struct_fields__)
_COPY_TYPES = ("int4", "int8", "int8", "bool", "bytea", "int8", "text", "int4", "int8", *["bytea"] * 4)
_HEAD = "SELECT seq, epoch, link FROM deedlog.heads WHERE tenant = %s"
_ADOPT_GUARD = """INSERT INTO deedlog.guards AS g VALUES (%s, %s, %s, %s, %s) ON CONFLICT (tenant, guard) DO UPDATE
    SET count = excluded.count, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us
    WHERE excluded.count > g.count"""


def _page(condition: str, column: str, newest_first: bool) -> str:
    """Sizes are known without fetching bodies, so the page is cut on the server."""
    order = f"ORDER BY {column} {'DESC' if newest_first else 'ASC'}"
    return f"""SELECT {_COLUMNS} FROM (
        SELECT *, sum(octet_length(body)) OVER ({order} ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
        FROM (SELECT * FROM deedlog.events WHERE {condition} {order} LIMIT %s) AS page
    ) AS sized WHERE bytes_before > {PAGE_BYTES} IS NOT TRUE AND deedlog.require_tenant(%s::integer) {order}"""


class PostgresLog:
    def __init__(
        self, server: Server, tenant: str, tenant_id: int, identity: Identity, clock: MicrosecondClock | None
    ) -> None:
        self.tenant = tenant
        self.identity = identity
        self._server = server
        self._id = tenant_id
        self._clock = clock
        self._listener = Listener(server, tenant_id)
        self._appender = Appender(server, tenant_id, clock, self._listener.announce)
        self._group = GroupCommit(self._appender.commit)

    def append(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        return self._group.submit(batches)

    def amend(self, batch: Batch, bodies: BodyChanges) -> Outcome:
        return self._appender.amend(batch, bodies)

    def begin_epoch(self, batch: Batch, epoch: int) -> Outcome:
        return self._appender.amend(batch, {}, epoch)

    def confirm(self) -> None:
        self._appender.confirm()

    def compact(self) -> None:
        self._server.run(lambda connection: staging.drop_unfinished(connection, self.tenant))
        compacting.rewrite(self._server, "deedlog", "events")

    def beyond_reach(self) -> list[str]:
        return [
            "PostgreSQL's own WAL and its archives, its replicas until they catch up, and blocks that it has freed.",
            *statistics.beyond_reach(self._server),
        ]

    def adopt(self, entries: Sequence[Entry], bodies: BodyChanges | None = None) -> bool:
        def copy_in(connection: Connection) -> bool:
            with connection.transaction():
                connection.execute("SET LOCAL synchronous_commit = on; SET LOCAL lock_timeout = '60s'", prepare=False)
                head = self._as_head(connection.execute(f"{_HEAD} FOR NO KEY UPDATE", (self._id,)).fetchall())
                if entries[0].seq != head.seq + 1 or not chain.follows(head.link, entries[0]):
                    return False
                statement = f"COPY deedlog.events (tenant, {_COLUMNS}) FROM STDIN (FORMAT binary)"
                with connection.cursor().copy(statement) as copy:
                    copy.set_types(_COPY_TYPES)
                    for entry in entries:
                        copy.write_row((self._id, *astuple(entry)))
                last = entries[-1]
                update = "UPDATE deedlog.heads SET seq = %s, epoch = %s, link = %s WHERE tenant = %s"
                connection.execute(update, (last.seq, last.epoch, last.link, self._id))
                self._appender.change_bodies(connection, entries[0].seq, bodies or {})
            return True

        return self._server.run(copy_in, writes=True)

    def head(self) -> Head:
        return self._as_head(self._server.rows(_HEAD, self._id))

    def head_at_once(self) -> Head | None:
        """It always takes a round trip."""
        return None

    def now_us(self) -> int:
        return self._clock() if self._clock else int(self._server.rows("SELECT deedlog.now_us()")[0][0])

    def read(
        self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS, *, newest_first: bool = False
    ) -> list[Entry]:
        return self._entries(
            _page("tenant = %s AND seq > %s::bigint AND seq <= %s::bigint", "seq", newest_first), after, upto, limit
        )

    def read_stream(
        self,
        stream: bytes,
        *,
        after_version: int = 0,
        upto_version: int = MAX_SEQ,
        upto: int = MAX_SEQ,
        limit: int = PAGE_EVENTS,
        newest_first: bool = False,
    ) -> list[Entry]:
        # "+ 0" keeps the planner on the stream's own index.
        condition = (
            "tenant + 0 = %s AND stream = %s AND version > %s::bigint AND version <= %s::bigint AND seq + 0 <= %s"
        )
        return self._entries(
            _page(condition, "version", newest_first), stream, after_version, upto_version, upto, limit
        )

    def find_key(self, stream: bytes, key_digest: bytes) -> Entry | None:
        query = f"""SELECT {_COLUMNS} FROM deedlog.events
            WHERE tenant + 0 = %s AND stream || '' = %s AND key_digest = %s AND deedlog.require_tenant(%s::integer)"""
        if entry := next(iter(self._entries(query, stream, key_digest)), None):
            self._appender.confirm(entry.seq)  # The caller is about to acknowledge a retry.
        return entry

    def first_recorded_after(self, time_us: int) -> int | None:
        query = "SELECT seq FROM deedlog.events WHERE tenant = %s AND time_us > %s ORDER BY seq LIMIT 1"
        return next((seq for (seq,) in self._server.rows(query, self._id, time_us)), None)

    def wait(self, after: int, timeout_s: float) -> None:
        self._listener.wait(after, timeout_s)

    def count_guard(self, guard: str, seq: int) -> None:
        self._appender.count_guard(str(guard), seq)

    def guard_counts(self) -> list[GuardCount]:
        query = "SELECT guard, count, last_seq, last_time_us FROM deedlog.guards WHERE tenant = %s"
        rows = self._server.rows(query, self._id)
        return [stored_count(*row) for row in rows if not row[0].startswith(timeline.PREFIX)]

    def adopt_guard_counts(self, counts: Sequence[GuardCount]) -> None:
        rows = [(self._id, each.guard, each.count, each.last_seq, to_us(each.last_time)) for each in counts]
        self._server.run(lambda connection: connection.cursor().executemany(_ADOPT_GUARD, rows))
        self._appender.confirm()  # A copy ends with this, also one that found every event there already.

    def check(self) -> list[str]:
        return health.check(self._server, self._id)

    def describe(self) -> dict[str, Any]:
        return health.describe(self._server)

    def hurry(self) -> None:
        self._server.reconnect_s = min(self._server.reconnect_s, 1.0)

    def close(self) -> None:
        self._listener.close()
        self._server.close()

    def _entries(self, query: str, *parameters: object) -> list[Entry]:
        return [Entry(*row) for row in self._server.rows(query, self._id, *parameters, self._id)]

    def _as_head(self, rows: list[Any]) -> Head:
        if not rows:
            self._server.rows("SELECT deedlog.require_tenant(%s::integer)", self._id)
            raise CorruptLog(f"The head of {self.tenant!r} is gone from {self._server.address}.")
        return Head(*rows[0])
