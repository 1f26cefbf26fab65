"""The ViewStore port on SQLite."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from deedlog.events.ports import LogPosition, Row
from deedlog.storage.derived_rows import first_rows, key_range, page_clause, stored_row
from deedlog.storage.sqlite import database
from deedlog.storage.sqlite.derived_database import DerivedDatabase

_SCHEMA = """
    CREATE TABLE views (
        id INTEGER PRIMARY KEY,
        slot TEXT NOT NULL UNIQUE,
        seq INTEGER NOT NULL,
        link BLOB NOT NULL,
        erasures INTEGER NOT NULL);
    CREATE TABLE rows (
        view INTEGER NOT NULL,
        tab TEXT NOT NULL,
        key BLOB NOT NULL,
        first_seq INTEGER NOT NULL,
        status TEXT NOT NULL,
        state BLOB NOT NULL,
        UNIQUE (view, tab, key));
    CREATE INDEX rows_in_order ON rows (view, tab, first_seq, key);
    CREATE INDEX rows_by_status ON rows (view, tab, status, first_seq, key)"""

_VIEW = "view = (SELECT id FROM views WHERE slot = ?)"
_SELECT = f"SELECT tab, key, first_seq, status, state FROM rows WHERE {_VIEW}"
_PUT_CHECKPOINT = """INSERT INTO views (slot, seq, link, erasures) VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET seq = excluded.seq, link = excluded.link, erasures = excluded.erasures RETURNING id"""
_PUT_ROW = """INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET status = excluded.status, state = excluded.state"""


class SqliteViews:
    """One tenant's views, in their own file. Without a path, in a temporary file that is deleted on closing."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        translate = partial(database.views_error, path or "the temporary folder")
        self._database = DerivedDatabase(path, _SCHEMA, "PRAGMA cache_size = -16000", translate)

    @contextmanager
    def reading(self) -> Iterator["_Session"]:
        with self._database.reader().transaction("BEGIN") as connection:
            yield _Session(connection)

    @contextmanager
    def writing(self) -> Iterator["_Session"]:
        with self._database.writer.transaction("BEGIN IMMEDIATE") as connection:
            yield _Session(connection)

    def reset(self) -> None:
        self._database.reset()

    def compact(self) -> None:
        self._database.scrub()

    def close(self) -> None:
        self._database.close()


class _Session:
    """Reads and writes the views' rows inside one transaction."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._execute: Any = connection.execute
        self._execute_many = connection.executemany

    def checkpoints(self) -> dict[str, LogPosition]:
        query = "SELECT slot, CAST(seq AS INTEGER), link, erasures FROM views"
        return {slot: LogPosition(*position) for slot, *position in self._execute(query)}

    def get(self, slot: str, table: str, keys: Sequence[str]) -> list[Row]:
        wanted = [(slot, table, key.encode()) for key in keys]
        return [stored_row(*found) for found in self._execute_many(f"{_SELECT} AND tab = ? AND key = ?", wanted)]

    def page(
        self, slot: str, table: str, statuses: Sequence[str], after: tuple[int, str], limit: int, backward: bool = False
    ) -> list[Row]:
        rest = page_clause("(?, ?)", "?", backward)
        position = (after[0], after[1].encode(), limit)
        if not statuses:
            return [
                stored_row(*found) for found in self._execute(f"{_SELECT} AND tab = ? {rest}", (slot, table, *position))
            ]
        query = f"{_SELECT} AND tab = ? AND status = ? {rest}"
        pages = (self._execute(query, (slot, table, status, *position)) for status in set(statuses))
        return first_rows(((stored_row(*found) for found in page) for page in pages), limit, backward)

    def starting_with(self, slot: str, table: str, prefix: str, limit: int) -> list[Row]:
        query = f"{_SELECT} AND tab = ? AND key >= ? AND key < ? ORDER BY key LIMIT +?"
        return [stored_row(*found) for found in self._execute(query, (slot, table, *key_range(prefix), limit))]

    def count(self, slot: str, table: str) -> dict[str, int]:
        query = f"SELECT status, count(*) FROM rows WHERE {_VIEW} AND tab = ? GROUP BY status"
        return dict(self._execute(query, (slot, table)).fetchall())

    def scan(self, slot: str) -> Iterator[Row]:
        with closing(self._execute(f"{_SELECT} ORDER BY tab, key", (slot,))) as rows:
            for found in rows:
                yield stored_row(*found)

    def put(self, slot: str, rows: Sequence[Row], checkpoint: LogPosition) -> None:
        view = self._execute(_PUT_CHECKPOINT, (slot, checkpoint.seq, checkpoint.link, checkpoint.erasures)).get
        self._execute_many(_PUT_ROW, [(view, r.table, r.key.encode(), r.first_seq, r.status, r.state) for r in rows])

    def remove(self, slot: str, table: str, keys: Sequence[str]) -> None:
        wanted = [(slot, table, key.encode()) for key in keys]
        self._execute_many(f"DELETE FROM rows WHERE {_VIEW} AND tab = ? AND key = ?", wanted)

    def drop(self, slot: str) -> None:
        self._execute(f"DELETE FROM rows WHERE {_VIEW}; DELETE FROM views WHERE slot = ?", (slot, slot))

    def rename(self, slot: str, to: str) -> None:
        self.drop(to)
        self._execute("UPDATE views SET slot = ? WHERE slot = ?", (to, slot))
