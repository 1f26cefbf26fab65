"""OpenClaw's SQLite file, whose rows hold the same lines as its session files. A row's number stands for a line's."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby

import apsw

from deedlog.importers.formats import openclaw
from deedlog.importers.records import MAX_RECORD_CHARS, parse_line
from deedlog.importers.sources import Source
from deedlog.importers.transcript import Branched, Place, Remark

MAGIC = b"SQLite format 3\0"

# A view of that name could run any query, for ever.
_HAS_TABLE = "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = 'transcript_events'"
_ROWS = """
SELECT CAST(session_id AS TEXT), CAST(event_json AS TEXT) FROM transcript_events ORDER BY session_id, seq
"""


def read(source: Source) -> Iterator[Branched | Remark]:
    with ExitStack() as stack:
        if (path := source.path and str(source.path)) is None:
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/copy.sqlite"
            with open(path, "wb") as copy:
                shutil.copyfileobj(source.stream, copy)
        try:
            database = stack.enter_context(closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)))
            database.set_busy_timeout(5000)
            database.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_RECORD_CHARS)
            if database.execute(_HAS_TABLE).get:
                for id, rows in groupby(enumerate(database.execute(_ROWS), 1), lambda row: row[1][0]):
                    yield from openclaw.read((parse_line(number, row[1] or "") for number, row in rows), id)
            elif source.is_named:
                yield Remark(Place(), "is a SQLite database without OpenClaw's table transcript_events")
        except apsw.Error as error:
            yield Remark(Place(), f"cannot be read as a SQLite database ({error})")
