"""Gives drafts their place in the log.

The head and the streams' versions are remembered between commits. That is safe because every insert
names the link that it follows, and fails if the log now ends in another one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apsw
from msgspec.structs import astuple

from deedlog.events import chain
from deedlog.events.clock import MicrosecondClock
from deedlog.events.envelope import FIRST_EPOCH, Batch, Committed, Conflict, Duplicate, Entry, Head, Outcome
from deedlog.stores.sqlite.database import Slot
from deedlog.stores.sqlite.schema import COLUMNS
from deedlog.stores.sqlite.turnstile import Turnstile

_REMEMBERED_STREAMS = 10_000

_INSERT = f"INSERT INTO events ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
# The link becomes NULL, which the table refuses, unless the log still ends where we think it does.
_INSERT_IF_UNMOVED = f"""INSERT INTO events ({COLUMNS}) VALUES (?1, ?2, 1, ?3, ?4, ?5, ?6, ?7, ?8, ?9,
    (SELECT ?10 FROM events WHERE seq = ?1 - 1 AND link = ?12), ?11)"""
_HEAD = "SELECT seq, epoch, link FROM events ORDER BY seq DESC LIMIT 1"
_VERSION = "SELECT coalesce(max(version), 0) FROM events WHERE stream = ?"
_KEY = "SELECT seq FROM events WHERE stream = ? AND key_digest = ?"


def read_head(connection: apsw.Connection, first_link: bytes) -> Head:
    row = connection.execute(_HEAD).get
    return Head(*row) if row else Head(0, FIRST_EPOCH, first_link)


class Appender:
    def __init__(self, slot: Slot, turnstile: Turnstile, first_link: bytes, clock: MicrosecondClock) -> None:
        self.head = Head(0, FIRST_EPOCH, first_link)
        self._slot = slot
        self._turnstile = turnstile
        self._first_link = first_link
        self._clock = clock
        self._versions: dict[bytes, int] = {}

    def commit(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        with self._slot as connection:
            try:
                if len(batches) == 1 and (committed := self._try_one_statement(connection, batches[0])):
                    return (committed,)
                with self.locked():
                    return self._insert_all(connection, batches)
            except BaseException:
                self._versions.clear()
                raise

    def adopt(self, entries: Sequence[Entry]) -> bool:
        with self.locked() as connection:
            head = read_head(connection, self._first_link)
            if entries[0].seq != head.seq + 1 or not chain.follows(head.link, entries[0]):
                return False
            connection.executemany(_INSERT, map(astuple, entries))
        return True

    @contextmanager
    def locked(self) -> Iterator[apsw.Connection]:
        """A write transaction, begun in turn with other processes."""
        with self._slot as connection:
            try:
                with self._turnstile.held():
                    connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def _try_one_statement(self, connection: apsw.Connection, batch: Batch) -> Committed | None:
        """The common case. Whatever is unusual fails here unwritten, and is sorted out under the lock."""
        draft = batch.drafts[0]
        stream = draft.stream
        version = self._versions.get(stream)
        if version is None or len(batch.drafts) > 1 or batch.expected or not self._turnstile.is_clear():
            return None
        head, now, key = self.head, self._clock(), batch.key_digest
        seq, version = head.seq + 1, version + 1
        link = chain.link(
            head.link,
            seq,
            head.epoch,
            True,
            stream,
            version,
            draft.type,
            draft.schema,
            now,
            key,
            draft.body_digest,
        )
        self._slot.patience.waits = False
        try:
            connection.execute(
                _INSERT_IF_UNMOVED,
                (seq, head.epoch, stream, version, draft.type, draft.schema, now, key,
                 draft.body_digest, link, draft.body, head.link),
            )  # fmt: skip
        except (apsw.ConstraintError, apsw.BusyError):
            return None
        finally:
            self._slot.patience.waits = True
        self.head, self._versions[stream] = Head(seq, head.epoch, link), version
        return Committed(seq, version)

    def _insert_all(self, connection: apsw.Connection, batches: Sequence[Batch]) -> list[Outcome]:
        head = read_head(connection, self._first_link)
        if head != self.head or len(self._versions) > _REMEMBERED_STREAMS:
            self._versions.clear()
        seq, epoch, link, now = head.seq, head.epoch, head.link, self._clock()
        rows: list[tuple[Any, ...]] = []
        new_keys: dict[tuple[bytes, bytes], int] = {}
        outcomes: list[Outcome] = []
        for batch in batches:
            if refusal := self._refusal(connection, batch, new_keys):
                outcomes.append(refusal)
                continue
            key, last_seq, version = batch.key_digest, seq + len(batch.drafts), 0
            if key is not None:
                new_keys[batch.drafts[0].stream, key] = seq + 1
            for draft in batch.drafts:
                stream, seq = draft.stream, seq + 1
                self._versions[stream] = version = self._version(connection, stream) + 1
                envelope = (seq, epoch, seq == last_seq, stream, version, draft.type, draft.schema, now, key)
                link = chain.link(link, *envelope, draft.body_digest)
                rows.append((*envelope, draft.body_digest, link, draft.body))
                key = None
            outcomes.append(Committed(seq, version))
        connection.executemany(_INSERT, rows)
        self.head = Head(seq, epoch, link)
        return outcomes

    def _refusal(
        self, connection: apsw.Connection, batch: Batch, new_keys: dict[tuple[bytes, bytes], int]
    ) -> Duplicate | Conflict | None:
        if batch.key_digest is not None:
            key = (batch.drafts[0].stream, batch.key_digest)
            if first := new_keys.get(key) or connection.execute(_KEY, key).get:
                return Duplicate(first)
        if batch.expected:
            for stream, expected in batch.expected.items():
                if (actual := self._version(connection, stream)) != expected:
                    return Conflict(expected, actual)
        return None

    def _version(self, connection: apsw.Connection, stream: bytes) -> int:
        version: int | None = self._versions.get(stream)
        return int(connection.execute(_VERSION, (stream,)).get) if version is None else version
