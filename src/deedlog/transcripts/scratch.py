"""Temporary storage for an import. It moves from memory to a nameless temporary file as it grows."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from typing import Any

import apsw

from deedlog.events.limits import MIB


class Spool:
    """An append-only list of values, read back in order or by the offset that `add` returned."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(4 * MIB)  # noqa: SIM115
        self._end = 0
        self._is_at_end = True

    @property
    def size(self) -> int:
        return self._end

    def add(self, value: object) -> int:
        if not self._is_at_end:
            self._file.seek(0, os.SEEK_END)
        # Safe to unpickle, because nothing else can reach the file.
        offset, self._is_at_end = self._end, True
        self._end += self._file.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        return offset

    def get(self, offset: int) -> Any:
        self._is_at_end = False
        self._file.seek(offset)
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[Any]:
        offset = 0
        while offset < self._end:
            value, offset = self.get(offset), self._file.tell()
            yield value

    def close(self) -> None:
        self._file.close()


def database(schema: str) -> apsw.Connection:
    """A temporary SQLite database. Its one transaction is never committed, so it writes only when its cache is full."""
    connection = apsw.Connection("")
    connection.execute(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN; {schema}").fetchall()
    return connection
