"""The event log on PostgreSQL: appending and reading."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import astuple

from deedlog.events import envelope
from deedlog.events.clock import MicrosecondClock, to_us
from deedlog.events.envelope import ID_BYTES, Batch, Committed, Conflict, Duplicate, Entry, Head, Identity, Outcome
from deedlog.events.errors import CommitUnknown, CorruptLog, DeedlogError
from deedlog.events.guards import GuardCount, stored_count
from deedlog.events.limits import MAX_BATCH_BYTES, MAX_SEQ
from deedlog.events.ports import PAGE_BYTES, PAGE_EVENTS, BodyChanges, BodyRow
from deedlog.storage.group_commit import GroupCommit
from deedlog.storage.postgres import dead_rows, maintenance, staging, timeline
from deedlog.storage.postgres.connection import SHOW_WARNINGS, Connection, UnconfirmedCommit
from deedlog.storage.postgres.listener import Listener
from deedlog.storage.postgres.pool import Pool

# A writer names its format for the length of the transaction, which log_2.sql checks. It takes no round trip this way.
_TENANT = f"CASE WHEN set_config('deedlog.format', '{envelope.FORMAT_VERSION}', true) <> '' THEN %s::integer END"
_APPEND = f"SELECT *, {SHOW_WARNINGS} FROM deedlog.append({_TENANT}, %s::bigint, %b, %s::bigint)"
_CHANGE_BODIES = "SELECT 1 FROM deedlog.change_bodies(%s::integer, %s::bigint, %s::bigint[], %b::bytea[])"
_APPEND_ONE = f"""SELECT *, {SHOW_WARNINGS}
    FROM deedlog.append_one({_TENANT}, %s::bigint, %b, %s, %s::integer, %b, %b, %b, %s::bigint)"""
_LAST_OF_BATCH = "SELECT seq, version FROM deedlog.events WHERE tenant = %s AND seq = %s AND body_digest = %s"
_MUST_CONFIRM = """SELECT seq, current_setting('synchronous_standby_names') <> ''
        AND current_setting('transaction_read_only') = 'off'
        AND has_function_privilege('deedlog.append(integer, bigint, bytea, bigint)', 'EXECUTE')
    FROM deedlog.heads WHERE tenant = %s"""
_APPEND_NOTHING = f"SELECT count(*), {SHOW_WARNINGS} FROM deedlog.append(%s::integer, NULL, '')"
_COUNT_GUARD = f"""SELECT {SHOW_WARNINGS},
        CASE WHEN current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END
    FROM deedlog.count_guard(%s::integer, %s, %s::bigint, %s::bigint)"""

_pack_batch = struct.Struct(">II16s16s").pack
_pack_expectation = struct.Struct(">16sq").pack
_pack_draft = struct.Struct(">16sIII").pack

# "+ 0" keeps the planner on the stream's own index.
_IN_STREAM = "tenant + 0 = %s AND stream = %s AND version > %s::bigint AND version <= %s::bigint AND seq + 0 <= %s"
_COLUMNS = ", ".join(Entry.__struct_fields__)
_COPY_TYPES = ("int4", "int8", "int8", "bool", "bytea", "int8", "text", "int4", "int8", *["bytea"] * 4)
_HEAD = "SELECT seq, epoch, link FROM deedlog.heads WHERE tenant = %s"
_ADOPT_GUARD = """INSERT INTO deedlog.guards AS g VALUES (%s, %s, %s, %s, %s) ON CONFLICT (tenant, guard) DO UPDATE
    SET count = excluded.count, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us
    WHERE excluded.count > g.count"""


class PostgresLog:
    """The Log port for one tenant in a PostgreSQL database."""

    def __init__(
        self, pool: Pool, tenant: str, tenant_id: int, identity: Identity, clock: MicrosecondClock | None
    ) -> None:
        self.tenant = tenant
        self.identity = identity
        self._pool = pool
        self._id = tenant_id
        self._clock = clock
        self._listener = Listener(pool, tenant_id)
        self._appender = Appender(pool, tenant_id, clock, self._listener.announce)
        self._group = GroupCommit(self._appender.commit)

    def append(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        return self._group.submit(batches)

    def amend(self, batch: Batch, bodies: BodyChanges) -> Outcome:
        return self._appender.amend(batch, bodies)

    def begin_epoch(self, batch: Batch, epoch: int) -> Outcome:
        return self._appender.amend(batch, {}, epoch)

    def confirm(self) -> None:
        self._appender.confirm()

    def compact(self, *, shrinks: bool = False) -> None:
        self._pool.run(lambda connection: staging.drop_unfinished(connection, self.tenant))
        dead_rows.PostgresDeadRows(self._pool, self._id).note("deedlog", waits=shrinks)

    def beyond_reach(self) -> list[str]:
        return [
            "PostgreSQL's own WAL and its archives, its replicas until they catch up, and blocks that it has freed.",
            *maintenance.samples_beyond_reach(self._pool),
        ]

    def adopt(self, entries: Sequence[Entry], bodies: BodyChanges | None = None) -> bool:
        def copy_in(connection: Connection) -> bool:
            with connection.transaction():
                connection.execute("SET LOCAL synchronous_commit = on; SET LOCAL lock_timeout = '60s'", prepare=False)
                head = self._as_head(connection.execute(f"{_HEAD} FOR NO KEY UPDATE", (self._id,)).fetchall())
                if entries[0].seq != head.seq + 1 or not envelope.follows(head.link, entries[0]):
                    return False
                statement = f"COPY deedlog.events (tenant, {_COLUMNS}) FROM STDIN (FORMAT binary)"
                with connection.cursor().copy(statement) as copy:
                    copy.set_types(_COPY_TYPES)
                    for entry in entries:
                        copy.write_row((self._id, *astuple(entry)))
                last = entries[-1]
                update = f"UPDATE deedlog.heads SET seq = %s, epoch = %s, link = %s WHERE tenant = (SELECT {_TENANT})"
                connection.execute(update, (last.seq, last.epoch, last.link, self._id))
                self._appender.change_bodies(connection, entries[0].seq, bodies or {})
            return True

        return self._pool.run(copy_in, writes=True)

    def head(self) -> Head:
        return self._as_head(self._pool.rows(_HEAD, self._id))

    def head_at_once(self) -> Head | None:
        """Always None, because reading the head takes a round trip."""
        return None

    def now_us(self) -> int:
        return self._clock() if self._clock else int(self._pool.rows("SELECT deedlog.now_us()")[0][0])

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
        return self._entries(
            _page(_IN_STREAM, "version", newest_first), stream, after_version, upto_version, upto, limit
        )

    def read_bodies(
        self, stream: bytes, type_name: str, schema: int, *, upto_version: int, upto: int, limit: int
    ) -> list[BodyRow]:
        columns = "version, body_digest, CASE WHEN type = %s AND schema = %s THEN body END"
        query = _page(_IN_STREAM, "version", True, columns)
        return self._pool.rows(query, type_name, schema, self._id, stream, 0, upto_version, upto, limit, self._id)

    def find_key(self, stream: bytes, key_digest: bytes) -> Entry | None:
        query = f"""SELECT {_COLUMNS} FROM deedlog.events
            WHERE tenant + 0 = %s AND stream || '' = %s AND key_digest = %s AND deedlog.require_tenant(%s::integer)"""
        if entry := next(iter(self._entries(query, stream, key_digest)), None):
            self._appender.confirm(entry.seq)  # The caller is about to acknowledge a retry.
        return entry

    def first_recorded_after(self, time_us: int) -> int | None:
        query = "SELECT seq FROM deedlog.events WHERE tenant = %s AND time_us > %s ORDER BY seq LIMIT 1"
        return next((seq for (seq,) in self._pool.rows(query, self._id, time_us)), None)

    def wait(self, after: int, timeout_s: float) -> None:
        self._listener.wait(after, timeout_s)

    def count_guard(self, guard: str, seq: int) -> None:
        self._appender.count_guard(str(guard), seq)

    def guard_counts(self) -> list[GuardCount]:
        query = "SELECT guard, count, last_seq, last_time_us FROM deedlog.guards WHERE tenant = %s"
        rows = self._pool.rows(query, self._id)
        return [stored_count(*row) for row in rows if not row[0].startswith((timeline.PREFIX, dead_rows.PREFIX))]

    def adopt_guard_counts(self, counts: Sequence[GuardCount]) -> None:
        rows = [(self._id, each.guard, each.count, each.last_seq, to_us(each.last_time)) for each in counts]
        self._pool.run(lambda connection: connection.cursor().executemany(_ADOPT_GUARD, rows))
        self._appender.confirm()  # A copy of a log ends here, even one that found every event present.

    def check(self) -> list[str]:
        return maintenance.check_database(self._pool, self._id)

    def describe(self) -> dict[str, Any]:
        return maintenance.describe_database(self._pool)

    def shorten_reconnect(self) -> None:
        self._pool.reconnect_s = min(self._pool.reconnect_s, 1.0)

    def close(self) -> None:
        self._listener.close()
        self._pool.close()

    def _entries(self, query: str, *parameters: object) -> list[Entry]:
        return [Entry(*row) for row in self._pool.rows(query, self._id, *parameters, self._id)]

    def _as_head(self, rows: list[Any]) -> Head:
        if not rows:
            self._pool.rows("SELECT deedlog.require_tenant(%s::integer)", self._id)
            raise CorruptLog(f"The head of {self.tenant!r} is gone from {self._pool.address}. Restore it from a copy.")
        return Head(*rows[0])


class Appender:
    """Appends batches in one round trip, and sends them again if the answer is lost.

    Every batch has a key: the caller's, or else the start of its first body's digest, which the salt makes unique. So a
    batch can be sent again at any time. Whichever copy arrives second, even the first one after a long delay, finds the
    key taken.

    An append locks its tenant's head whatever its outcome. That lock is a write, so its commit waits for a synchronous
    standby, which then has every earlier commit too. So a key that is found taken is as safe as a new event.
    """

    def __init__(
        self, pool: Pool, tenant_id: int, clock: MicrosecondClock | None, on_commit: Callable[[int, bool], None]
    ) -> None:
        self._pool = pool
        self._tenant_id = tenant_id
        self._clock = clock
        self._on_commit = on_commit
        self._confirmed_seq = 0

    def commit(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        if len(batches) == 1 or sum(len(d.body) for batch in batches for d in batch.drafts) <= MAX_BATCH_BYTES:
            return self._send(batches)
        # The server takes no message past 1 GB, so a group of very large batches goes one by one.
        outcomes: list[Outcome] = []
        try:
            for batch in batches:
                outcomes += self._send([batch])
        except DeedlogError as error:
            if outcomes:
                message = f"Only some of a group of appends were written; retry under the same key. {error}"
                raise CommitUnknown(message) from error
            raise
        return outcomes

    def amend(self, batch: Batch, bodies: BodyChanges, epoch: int | None = None) -> Outcome:
        time_us = self._clock() if self._clock else None

        def send(connection: Connection) -> Outcome:
            with connection.transaction():
                (outcome,), _ = self._append(connection, [batch], time_us, epoch, is_resent=True)
                if isinstance(outcome, Committed):
                    self.change_bodies(connection, outcome.seq - len(batch.drafts) + 1, bodies)
            return outcome

        return self._pool.run_or_join(send, writes=True)

    def change_bodies(self, connection: Connection, first_seq: int, bodies: BodyChanges) -> None:
        """The events from `first_seq` on must account for every removal."""
        if bodies:
            connection.execute(_CHANGE_BODIES, (self._tenant_id, first_seq, list(bodies), list(bodies.values())))

    def confirm(self, seq: int = MAX_SEQ) -> None:
        """Waits until a synchronous standby has the events up to `seq`, if there is one and this role may append.

        A commit whose wait was cut short can be read at once, so finding an event does not prove that a standby has it.
        """
        if seq > self._confirmed_seq:
            for head, must_confirm in self._pool.rows(_MUST_CONFIRM, self._tenant_id):
                if must_confirm:
                    self._pool.run_or_join(lambda c: c.execute(_APPEND_NOTHING, (self._tenant_id,)), writes=True)
                self._confirmed_seq = head

    def count_guard(self, guard: str, seq: int) -> None:
        """Add one to a guard's count. If the wait for a standby is cancelled, wait again instead of raising.

        A repeated decision writes only this count, and is acknowledged even if counting fails.
        """
        step: Callable[[], object] = partial(
            self._pool.rows, _COUNT_GUARD, self._tenant_id, guard, seq, self._clock() if self._clock else None
        )
        while True:
            try:
                step()
                return
            except CommitUnknown as error:
                if not isinstance(error.__cause__, UnconfirmedCommit):
                    raise
                step = self.confirm

    def _send(self, batches: Sequence[Batch]) -> list[Outcome]:
        time_us, tries = self._clock() if self._clock else None, 0

        def send(connection: Connection) -> tuple[list[Outcome], bool]:
            nonlocal tries
            tries += 1
            is_plain = len(batches) == 1 == len(batches[0].drafts) and len(batches[0].expected or ()) <= 1
            if is_plain and (answer := self._append_one(connection, batches[0], time_us)):
                return answer
            return self._append(connection, batches, time_us, None, is_resent=tries > 1)

        outcomes, is_watched = self._pool.run(send, writes=True)
        if seq := max((each.seq for each in outcomes if isinstance(each, Committed)), default=0):
            self._on_commit(seq, is_watched)
        return outcomes

    def _append(
        self, connection: Connection, batches: Sequence[Batch], time_us: int | None, epoch: int | None, is_resent: bool
    ) -> tuple[list[Outcome], bool]:
        data = b"".join(part for batch in batches for part in _pack(batch))
        rows = connection.execute(_APPEND, (self._tenant_id, time_us, data, epoch), binary=True).fetchall()
        outcomes: list[Outcome] = []
        for batch, (kind, a, b, *_) in zip(batches, rows, strict=True):
            if kind == "duplicate":
                outcomes.append((is_resent and self._own_commit(connection, batch, a)) or Duplicate(a))
            else:
                outcomes.append(Committed(a, b) if kind == "committed" else Conflict(a, b))
        return outcomes, rows[0][3]

    def _append_one(
        self, connection: Connection, batch: Batch, time_us: int | None
    ) -> tuple[list[Outcome], bool] | None:
        """The fast path for one event. None, with nothing written, if its key is taken or a version differs."""
        draft, (other, version_of_other) = batch.drafts[0], next(iter((batch.expected or {}).items()), (b"", 0))
        event = (draft.stream, draft.type, draft.schema, _key(batch), draft.body)
        parameters = (self._tenant_id, time_us, *event, other, version_of_other)
        seq, version, is_watched, _ = connection.append_cursor.execute(_APPEND_ONE, parameters).fetchall()[0]
        connection.raise_if_unconfirmed()
        return None if seq is None else ([Committed(seq, version)], is_watched)

    def _own_commit(self, connection: Connection, batch: Batch, first_seq: int) -> Committed | None:
        """The batch's outcome, if the event that has its key is an earlier send of this very batch."""
        last = (self._tenant_id, first_seq + len(batch.drafts) - 1, batch.drafts[-1].body_digest)
        row = connection.execute(_LAST_OF_BATCH, last).fetchone()
        return Committed(*row) if row else None


def _key(batch: Batch) -> bytes:
    return batch.key_digest or batch.drafts[0].body_digest[:ID_BYTES]


def _pack(batch: Batch) -> Iterator[bytes]:
    """A batch in the byte layout that `deedlog.append` in log_1.sql reads."""
    first, expected = batch.drafts[0], batch.expected or {}
    yield _pack_batch(len(expected), len(batch.drafts), _key(batch), first.stream)
    for stream, version in expected.items():
        yield _pack_expectation(stream, version)
    for draft in batch.drafts:
        name = draft.type.encode()
        yield _pack_draft(draft.stream, draft.schema, len(name), len(draft.body)) + name
        yield draft.body


def _page(condition: str, column: str, newest_first: bool, columns: str = _COLUMNS) -> str:
    """The query for one page of events. The server knows sizes without fetching bodies, so it cuts the page."""
    order = f"ORDER BY {column} {'DESC' if newest_first else 'ASC'}"
    return f"""SELECT {columns} FROM (
        SELECT *, sum(octet_length(body)) OVER ({order} ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
        FROM (SELECT * FROM deedlog.events WHERE {condition} {order} LIMIT %s) AS page
    ) AS sized WHERE bytes_before > {PAGE_BYTES} IS NOT TRUE AND deedlog.require_tenant(%s::integer) {order}"""
