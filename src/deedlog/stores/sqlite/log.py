"""The Log port on SQLite."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

from deedlog.events.clock import MicrosecondClock, to_us
from deedlog.events.envelope import Batch, Entry, Head, Outcome
from deedlog.events.guards import GuardCount, stored_count
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import PAGE_BYTES, PAGE_EVENTS, BodyChanges
from deedlog.stores.bell import Bell
from deedlog.stores.group_commit import GroupCommit
from deedlog.stores.sqlite import files, health, schema
from deedlog.stores.sqlite.appender import Appender, read_head
from deedlog.stores.sqlite.compacting import compact
from deedlog.stores.sqlite.database import Database
from deedlog.stores.sqlite.turnstile import Turnstile

_POLL_S = 0.02

_SELECT = f"SELECT {schema.COLUMNS} FROM events WHERE"
_COUNT_GUARD = """INSERT INTO guards VALUES (?, 1, ?, ?) ON CONFLICT DO UPDATE
    SET count = count + 1, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us"""
_ADOPT_GUARD = """INSERT INTO guards VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET count = excluded.count, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us
    WHERE excluded.count > count"""


class SqliteLog:
    def __init__(
        self,
        database: Database,
        path: Path | None,
        turnstile: Turnstile,
        tenant: str,
        clock: MicrosecondClock,
    ) -> None:
        self.tenant = tenant
        self.identity = database.reader().use(schema.read_identity, path, tenant)
        self._database = database
        self._path = path
        self._turnstile = turnstile
        self._clock = clock
        self._appender = Appender(database.writer, turnstile, self.identity.first_link, clock)
        self._group = GroupCommit(self._appender.commit)
        self._bell = Bell()

    def append(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        outcomes = self._group.submit(batches)
        self._bell.ring(self._appender.head.seq)
        return outcomes

    def amend(self, batch: Batch, bodies: BodyChanges) -> Outcome:
        return self._appender.amend(batch, bodies)

    def begin_epoch(self, batch: Batch, epoch: int) -> Outcome:
        return self._appender.amend(batch, {}, epoch)

    def adopt(self, entries: Sequence[Entry], bodies: BodyChanges | None = None) -> bool:
        return self._appender.adopt(entries, bodies or {})

    def confirm(self) -> None:
        """A commit is synced before it can be read."""

    def compact(self) -> None:
        if self._path is not None:
            files.remove_unfinished_restores(self._path)
            compact(self._database.writer, self._path)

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
        return self._entries(f"{_SELECT} seq > ? AND seq <= ? ORDER BY seq {order} LIMIT ?", after, upto, limit)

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
            f"{_SELECT} stream = ? AND version > ? AND version <= ? AND +seq <= ? ORDER BY version {order} LIMIT ?",
            *(stream, after_version, upto_version, upto, limit),
        )

    def find_key(self, stream: bytes, key_digest: bytes) -> Entry | None:
        return next(iter(self._entries(f"{_SELECT} stream = ? AND key_digest = ?", stream, key_digest)), None)

    def first_recorded_after(self, time_us: int) -> int | None:
        found = self._rows("SELECT seq FROM events WHERE time_us > ? ORDER BY seq LIMIT 1", time_us)
        return next((seq for (seq,) in found), None)

    def wait(self, after: int, timeout_s: float) -> None:
        # Other processes cannot ring our bell, so their appends are found by polling.
        self._bell.wait(after, min(timeout_s, _POLL_S))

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
        return self._database.reader().use(health.check)

    def describe(self) -> dict[str, Any]:
        return self._database.reader().use(health.describe, self._path)

    def hurry(self) -> None:
        """There is no server to wait for."""

    def close(self) -> None:
        self._database.close()
        self._turnstile.close()

    def _rows(self, query: str, *parameters: Any) -> list[Any]:
        return list(self._database.reader().use(lambda connection: connection.execute(query, parameters).fetchall()))

    def _entries(self, query: str, *parameters: Any) -> list[Entry]:
        return self._database.reader().use(_read_page, query, parameters)


def _read_page(connection: apsw.Connection, query: str, parameters: tuple[Any, ...]) -> list[Entry]:
    entries, size = [], 0
    row: Any
    with closing(connection.execute(query, parameters)) as rows:
        for row in rows:
            entries.append(Entry(*row))
            size += len(row[-1]) if type(row[-1]) is bytes else 0
            if size > PAGE_BYTES:
                break
    return entries
