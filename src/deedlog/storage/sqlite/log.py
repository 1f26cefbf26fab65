"""The event log on SQLite: appending and reading."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

import apsw
from msgspec.structs import astuple

from deedlog.events.clock import MicrosecondClock, to_us
from deedlog.events.envelope import (
    FIRST_EPOCH,
    FORMAT_VERSION,
    Batch,
    Committed,
    Conflict,
    Duplicate,
    Entry,
    Head,
    Outcome,
    follows,
    link_for,
)
from deedlog.events.guards import GuardCount, stored_count
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import PAGE_BYTES, PAGE_EVENTS, BodyChanges, BodyRow
from deedlog.storage.group_commit import CommitNotifier, GroupCommit
from deedlog.storage.sqlite import maintenance, schema, tenant_files
from deedlog.storage.sqlite.database import Database, LazyConnection
from deedlog.storage.sqlite.leftovers import has_leftovers
from deedlog.storage.sqlite.locks import FairWriteLock
from deedlog.storage.sqlite.schema import COLUMNS

T = TypeVar("T")

_REMEMBERED_STREAMS = 10_000
_MOST_ROWS_IN_ONE_STATEMENT = 64
# Checking for a waiting process costs two system calls, so it is done once in this many commits.
_COMMITS_PER_TURN = 8

_HEAD = "SELECT seq, epoch, link FROM events ORDER BY seq DESC LIMIT 1"
_VERSION = "SELECT coalesce(max(version), 0) FROM events WHERE stream = ?"
_KEY = "SELECT seq FROM events WHERE stream = ? AND key_digest = ?"

_POLL_S = 0.02

# Limits are written `+?`, because SQLite compiles a statement anew whenever a bare `LIMIT ?` is bound.
_SELECT = f"SELECT {COLUMNS} FROM events WHERE"
_BODIES = """SELECT version, body_digest, iif(type = ? AND schema = ?, body, NULL) FROM events
    WHERE stream = ? AND version > 0 AND version <= ? AND +seq <= ? ORDER BY version DESC LIMIT +?"""
_COUNT_GUARD = """INSERT INTO guards VALUES (?, 1, ?, ?) ON CONFLICT DO UPDATE
    SET count = count + 1, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us"""
_ADOPT_GUARD = """INSERT INTO guards VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET count = excluded.count, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us
    WHERE excluded.count > count"""


class SqliteLog:
    """The Log port for one tenant's SQLite file, or for a database in memory."""

    def __init__(
        self, database: Database, path: Path | None, write_lock: FairWriteLock, tenant: str, clock: MicrosecondClock
    ) -> None:
        self.tenant = tenant
        self.identity = database.reader().use(schema.read_identity, path, tenant)
        self._database = database
        self._path = path
        self._write_lock = write_lock
        self._clock = clock
        self._appender = Appender(database.writer, write_lock, self.identity.first_link, clock)
        self._group = GroupCommit(self._appender.commit)
        self._notifier = CommitNotifier()

    def prepare_for_writing(self) -> None:
        """Migrate a file that is in an earlier format. It is one transaction, so a kill leaves nothing half done."""
        if self._database.reader().use(schema.is_outdated):
            self._appender.write(schema.migrate)
        self._appender.names_format = self._database.reader().use(schema.has_writer_column)

    def append(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        outcomes = self._group.submit(batches)
        self._notifier.notify(self._appender.head.seq)
        return outcomes

    def amend(self, batch: Batch, bodies: BodyChanges) -> Outcome:
        return self._appender.amend(batch, bodies)

    def begin_epoch(self, batch: Batch, epoch: int) -> Outcome:
        return self._appender.amend(batch, {}, epoch)

    def adopt(self, entries: Sequence[Entry], bodies: BodyChanges | None = None) -> bool:
        return self._appender.adopt(entries, bodies or {})

    def confirm(self) -> None:
        """A commit is synced before it can be read."""

    def compact(self, *, shrinks: bool = False) -> None:
        if self._path is not None:
            tenant_files.remove_unfinished_restores(self._path)
            if shrinks:
                maintenance.compact(self._database.writer, self._path)
            maintenance.scrub(self._database.writer, self._path, lambda: has_leftovers(self._database.reader()))

    def beyond_reach(self) -> list[str]:
        return ["Blocks that the file system has freed, and its snapshots."]

    def head(self) -> Head:
        return self._database.reader().use(read_head, self.identity.first_link)

    def head_at_once(self) -> Head | None:
        return self._database.reader().use_at_once(read_head, self.identity.first_link)

    def now_us(self) -> int:
        return self._clock()

    def read(
        self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS, *, newest_first: bool = False
    ) -> list[Entry]:
        order = "DESC" if newest_first else "ASC"
        return self._entries(f"{_SELECT} seq > ? AND seq <= ? ORDER BY seq {order} LIMIT +?", after, upto, limit)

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
        order = "DESC" if newest_first else "ASC"
        return self._entries(
            f"{_SELECT} stream = ? AND version > ? AND version <= ? AND +seq <= ? ORDER BY version {order} LIMIT +?",
            *(stream, after_version, upto_version, upto, limit),
        )

    def read_bodies(
        self, stream: bytes, type_name: str, schema: int, *, upto_version: int, upto: int, limit: int
    ) -> list[BodyRow]:
        return self._database.reader().use(_read_page, _BODIES, (type_name, schema, stream, upto_version, upto, limit))

    def find_key(self, stream: bytes, key_digest: bytes) -> Entry | None:
        return next(iter(self._entries(f"{_SELECT} stream = ? AND key_digest = ?", stream, key_digest)), None)

    def first_recorded_after(self, time_us: int) -> int | None:
        found = self._rows("SELECT seq FROM events WHERE time_us > ? ORDER BY seq LIMIT 1", time_us)
        return next((seq for (seq,) in found), None)

    def wait(self, after: int, timeout_s: float) -> None:
        # Other processes cannot notify this one, so their appends are found by polling.
        self._notifier.wait(after, min(timeout_s, _POLL_S))

    def count_guard(self, guard: str, seq: int) -> None:
        self._appender.write(
            lambda connection: connection.execute(_COUNT_GUARD, (str(guard), seq, self._clock())), is_history=False
        )

    def guard_counts(self) -> list[GuardCount]:
        return [stored_count(*row) for row in self._rows("SELECT * FROM guards")]

    def adopt_guard_counts(self, counts: Sequence[GuardCount]) -> None:
        rows = [(each.guard, each.count, each.last_seq, to_us(each.last_time)) for each in counts]
        self._appender.write(lambda connection: connection.executemany(_ADOPT_GUARD, rows))

    def check(self) -> list[str]:
        return self._database.reader().use(maintenance.check_database)

    def describe(self) -> dict[str, Any]:
        return self._database.reader().use(maintenance.describe_database, self._path)

    def shorten_reconnect(self) -> None:
        """There is no server to wait for."""

    def close(self) -> None:
        self._database.close()
        self._write_lock.close()

    def _rows(self, query: str, *parameters: Any) -> list[Any]:
        return list(self._database.reader().use(lambda connection: connection.execute(query, parameters).fetchall()))

    def _entries(self, query: str, *parameters: Any) -> list[Entry]:
        return list(starmap(Entry, self._database.reader().use(_read_page, query, parameters)))


class Appender:
    """Writes batches, giving each event its sequence number, stream version and chain link.

    The head and the streams' versions are cached between commits. That is safe because every insert names the link that
    it follows, and fails if the log now ends in another link.
    """

    def __init__(
        self, writer: LazyConnection, write_lock: FairWriteLock, first_link: bytes, clock: MicrosecondClock
    ) -> None:
        self.head = Head(0, FIRST_EPOCH, first_link)
        self.names_format = False  # A file that has been migrated takes only events that name their writer's format.
        self._writer = writer
        self._write_lock = write_lock
        self._first_link = first_link
        self._clock = clock
        self._versions: dict[bytes, int] = {}
        self._commits_left = 0
        self._is_head_sure = False

    def commit(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        return self._writer.use(self._commit, batches)

    def amend(self, batch: Batch, bodies: BodyChanges, epoch: int = FIRST_EPOCH) -> Outcome:
        def change(connection: apsw.Connection) -> Outcome:
            if isinstance(outcome := self._insert_all(connection, [batch], epoch)[0], Committed):
                _change_bodies(connection, bodies)
            return outcome

        with self._writer.lock:
            try:
                return self.write(change)
            finally:
                self._versions.clear()

    def adopt(self, entries: Sequence[Entry], bodies: BodyChanges) -> bool:
        def insert(connection: apsw.Connection) -> bool:
            head = read_head(connection, self._first_link)
            if entries[0].seq != head.seq + 1 or not follows(head.link, entries[0]):
                return False
            connection.executemany(_insert(1, self.names_format), map(astuple, entries))
            _change_bodies(connection, bodies)
            return True

        return self.write(insert)

    def write(self, work: Callable[[apsw.Connection], T], *, is_history: bool = True) -> T:
        """Run `work` in a write transaction.

        A log that was opened for reading refuses only changes to history, because a backup must still be counted.
        """

        def run(connection: apsw.Connection) -> T:
            if is_history or not connection.pragma("query_only"):
                return self._write_transaction(connection, work)
            try:
                connection.pragma("query_only", False)
                return self._write_transaction(connection, work)
            finally:
                connection.pragma("query_only", True)

        return self._writer.use(run)

    def _commit(self, connection: apsw.Connection, batches: Sequence[Batch]) -> Sequence[Outcome]:
        try:
            if committed := self._try_one_statement(connection, batches):
                return committed
            self._writer.locks.unlock()  # A process that is already waiting must get the lock first.
            outcomes = self._write_transaction(connection, lambda _: self._insert_all(connection, batches))
            self._is_head_sure = self.head.seq > 0
            return outcomes
        except BaseException:
            self._versions.clear()
            self._is_head_sure = False
            raise

    def _write_transaction(self, connection: apsw.Connection, work: Callable[[apsw.Connection], T]) -> T:
        """Run `work` in a transaction, after the other processes that are waiting to write."""

        def begin() -> None:
            self._writer.lock_for_writing()
            connection.execute("BEGIN IMMEDIATE")

        if not self._writer.locks.has_own_wal():
            raise self._writer.locks.lost_wal()
        self._writer.busy_handler.waits = True
        try:
            self._write_lock.take_in_turn(begin)
            result = work(connection)
            connection.execute("COMMIT")
            self._check_wal()
            return result
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
            self._writer.locks.unlock()

    def _check_wal(self) -> None:
        """A commit counts only if it went to the WAL that the next process to open the log will read."""
        if not self._writer.locks.has_own_wal():
            raise self._writer.locks.lost_wal(has_written=True)

    def _try_one_statement(self, connection: apsw.Connection, batches: Sequence[Batch]) -> list[Committed] | None:
        """The fast path. For anything unusual it writes nothing and returns None, and a transaction follows.

        One statement also means giving up the GIL only once, which matters when many threads want it.
        """
        versions, rows = self._versions, 0
        for batch in batches:
            if (rows := rows + len(batch.drafts)) > _MOST_ROWS_IN_ONE_STATEMENT:
                return None
        if not self._is_head_sure or len(versions) > _REMEMBERED_STREAMS:
            return None
        if not self._commits_left:
            if not self._write_lock.has_no_waiter():
                return None
            self._commits_left = _COMMITS_PER_TURN
        if not self._writer.locks.try_lock_for_writing():
            return None
        self._commits_left -= 1
        self._is_head_sure = False
        previous, now = self.head.link, self._clock()
        fields: list[Any] = []
        outcomes = []
        for batch in batches:
            # These versions are valid as long as the cached head is, which the insert checks.
            for stream, expected in batch.expected.items() if batch.expected else ():
                if versions.get(stream) != expected and self._version(connection, stream) != expected:
                    versions.clear()
                    return None
            outcomes.append(self._chain_batch(connection, batch, now, fields))
        fields.append(previous)
        self._writer.busy_handler.waits = False
        try:
            connection.execute(_insert(rows, self.names_format, if_unmoved=True), fields)
        except (apsw.ConstraintError, apsw.BusyError):
            versions.clear()
            return None
        self._check_wal()
        self._is_head_sure = True
        return outcomes

    def _insert_all(self, connection: apsw.Connection, batches: Sequence[Batch], epoch: int = 0) -> list[Outcome]:
        head = read_head(connection, self._first_link)
        if head != self.head or len(self._versions) > _REMEMBERED_STREAMS:
            self._versions.clear()
        self.head, self._commits_left, now = head, 0, self._clock()
        fields: list[Any] = []
        new_keys: dict[tuple[bytes, bytes], int] = {}
        outcomes: list[Outcome] = []
        for batch in batches:
            if refusal := self._refusal(connection, batch, new_keys):
                outcomes.append(refusal)
                continue
            if epoch > head.epoch:
                self.head = Head(head.seq, epoch, head.link)
            if batch.key_digest is not None:
                new_keys[batch.drafts[0].stream, batch.key_digest] = self.head.seq + 1
            outcomes.append(self._chain_batch(connection, batch, now, fields))
        whole = len(fields) - len(fields) % (step := 12 * _MOST_ROWS_IN_ONE_STATEMENT)
        many, one = _insert(_MOST_ROWS_IN_ONE_STATEMENT, self.names_format), _insert(1, self.names_format)
        connection.executemany(many, (fields[start : start + step] for start in range(0, whole, step)))
        connection.executemany(one, (fields[start : start + 12] for start in range(whole, len(fields), 12)))
        return outcomes

    def _chain_batch(self, connection: apsw.Connection, batch: Batch, now: int, fields: list[Any]) -> Committed:
        """Add the batch's rows, with their chain links, to `fields`, and move the cached head past them."""
        head, versions = self.head, self._versions
        seq, epoch, link, key, version = head.seq, head.epoch, head.link, batch.key_digest, 0
        last_seq = seq + len(batch.drafts)
        for draft in batch.drafts:
            stream, seq = draft.stream, seq + 1
            versions[stream] = version = (versions.get(stream) or self._version(connection, stream)) + 1
            digest = draft.body_digest
            envelope = (seq, epoch, seq == last_seq, stream, version, draft.type, draft.schema, now, key, digest)
            link = link_for(link, *envelope)
            fields += envelope
            fields += (link, draft.body)
            key = None
        self.head = Head(seq, epoch, link)
        return Committed(seq, version)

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
        if (version := self._versions.get(stream)) is None:
            version = self._versions[stream] = int(connection.execute(_VERSION, (stream,)).get)
        return version


@cache
def _insert(rows: int, names_format: bool, *, if_unmoved: bool = False) -> str:
    """An INSERT of so many events. With `if_unmoved`, it fails unless the last parameter is the preceding event's link.

    Otherwise the first new link becomes NULL, which the table refuses.
    """
    places = [f"?{number}" for number in range(1, rows * 12 + 1)]
    if if_unmoved:
        places[10] = f"(SELECT ?11 FROM events WHERE seq = ?1 - 1 AND link = ?{rows * 12 + 1})"
    column, value = (f", {schema.WRITER_COLUMN}", f", {FORMAT_VERSION}") if names_format else ("", "")
    tuples = (f"({', '.join(places[start : start + 12])}{value})" for start in range(0, len(places), 12))
    return f"INSERT INTO events ({COLUMNS}{column}) VALUES {', '.join(tuples)}"


def read_head(connection: apsw.Connection, first_link: bytes) -> Head:
    row = connection.execute(_HEAD).get
    return Head(*row) if row else Head(0, FIRST_EPOCH, first_link)


def _change_bodies(connection: apsw.Connection, bodies: BodyChanges) -> None:
    if bodies:
        connection.execute("INSERT INTO amending VALUES (1)")
        connection.executemany("UPDATE events SET body = ?2 WHERE seq = ?1", bodies.items())
        connection.execute("DELETE FROM amending")


def _read_page(connection: apsw.Connection, query: str, parameters: tuple[Any, ...]) -> list[Any]:
    """The query's rows, until their last columns, which are bodies, have passed PAGE_BYTES."""
    page, size = [], 0
    with closing(connection.execute(query, parameters)) as rows:
        for row in rows:
            page.append(row)
            if type(body := row[-1]) is bytes and (size := size + len(body)) > PAGE_BYTES:
                break
    return page
