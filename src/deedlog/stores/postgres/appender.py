"""Appending in one round trip, and settling a commit whose answer was lost.

Every batch has a key: the caller's, or else the start of its first body's digest, which the salt makes
unique. So a batch can be sent again at any time. Whichever copy arrives second, even the first one
after a long delay, finds the key taken.

An append locks its tenant's head whatever its outcome. That lock is a write, so its commit waits for a synchronous
standby, which then has every earlier commit too. So a key that is found taken is as safe as a new event.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from deedlog.events.clock import MicrosecondClock
from deedlog.events.envelope import Batch, Committed, Conflict, Duplicate, Outcome
from deedlog.events.errors import CommitUnknown, DeedlogError
from deedlog.events.identity import ID_BYTES
from deedlog.events.limits import MAX_BATCH_BYTES, MAX_SEQ
from deedlog.events.ports import BodyChanges
from deedlog.stores.postgres.connection import SHOW_WARNINGS, UnconfirmedCommit
from deedlog.stores.postgres.server import Connection, Server
from deedlog.stores.postgres.statement import Statement

_APPEND = f"SELECT *, {SHOW_WARNINGS} FROM deedlog.append(%s::integer, %s::bigint, %b, %s::bigint)"
_CHANGE_BODIES = "SELECT 1 FROM deedlog.change_bodies(%s::integer, %s::bigint, %s::bigint[], %b::bytea[])"
_APPEND_ONE = f"SELECT *, {SHOW_WARNINGS} FROM deedlog.append_one($1, $2, $3, $4, $5, $6, $7, $8, $9)".encode()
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


class Appender:
    def __init__(
        self, server: Server, tenant_id: int, clock: MicrosecondClock | None, on_commit: Callable[[int, bool], None]
    ) -> None:
        self._server = server
        self._tenant_id = tenant_id
        self._clock = clock
        self._on_commit = on_commit
        self._confirmed_seq = 0
        self._one = Statement(b"deedlog_append_one", _APPEND_ONE, prepares=not server.behind_pooler)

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
                words = f"Only some of a group of appends were written; retry under the same key. {error}"
                raise CommitUnknown(words) from error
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

        return self._server.join(send, writes=True)

    def change_bodies(self, connection: Connection, first_seq: int, bodies: BodyChanges) -> None:
        """The events from `first_seq` on must account for every removal."""
        if bodies:
            connection.execute(_CHANGE_BODIES, (self._tenant_id, first_seq, list(bodies), list(bodies.values())))

    def confirm(self, seq: int = MAX_SEQ) -> None:
        """Waits until a synchronous standby has the events up to `seq`, if there is one and this role may append.

        A commit whose wait was cut short can be read at once, so finding an event does not prove that a standby has it.
        """
        if seq > self._confirmed_seq:
            for head, must_confirm in self._server.rows(_MUST_CONFIRM, self._tenant_id):
                if must_confirm:
                    self._server.join(lambda c: c.execute(_APPEND_NOTHING, (self._tenant_id,)), writes=True)
                self._confirmed_seq = head

    def count_guard(self, guard: str, seq: int) -> None:
        """A repeated decision writes only this count, and is acknowledged even if counting fails.

        So a cancelled wait for a standby is taken up again.
        """
        step: Callable[[], object] = partial(
            self._server.rows, _COUNT_GUARD, self._tenant_id, guard, seq, self._clock() if self._clock else None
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

        outcomes, is_watched = self._server.run(send, writes=True)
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
        draft, (other, version_of_other) = batch.drafts[0], next(iter((batch.expected or {}).items()), (b"", 0))
        fields = (
            self._tenant_id.to_bytes(4),
            None if time_us is None else time_us.to_bytes(8, signed=True),
            draft.stream,
            draft.type.encode(),
            draft.schema.to_bytes(4),
            _key(batch),
            draft.body,
            other,
            version_of_other.to_bytes(8),
        )
        seq, version, watched, _ = self._one.first_row(connection, fields)
        if seq is None or version is None:
            return None
        return [Committed(int.from_bytes(seq), int.from_bytes(version))], watched == b"\1"

    def _own_commit(self, connection: Connection, batch: Batch, first_seq: int) -> Committed | None:
        last = (self._tenant_id, first_seq + len(batch.drafts) - 1, batch.drafts[-1].body_digest)
        row = connection.execute(_LAST_OF_BATCH, last).fetchone()
        return Committed(*row) if row else None


def _key(batch: Batch) -> bytes:
    return batch.key_digest or batch.drafts[0].body_digest[:ID_BYTES]


def _pack(batch: Batch) -> Iterator[bytes]:
    first, expected = batch.drafts[0], batch.expected or {}
    yield _pack_batch(len(expected), len(batch.drafts), _key(batch), first.stream)
    for stream, version in expected.items():
        yield _pack_expectation(stream, version)
    for draft in batch.drafts:
        name = draft.type.encode()
        yield _pack_draft(draft.stream, draft.schema, len(name), len(draft.body)) + name
        yield draft.body
