"""OpenClaw's SQLite file, whose rows hold the same lines as its session files. A row's number stands for a line's."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby

import apsw

from deedlog.events.limits import MAX_VALUE_BYTES, MIB
from deedlog.transcripts.formats import agents_database, openclaw
from deedlog.transcripts.records import MAX_RECORD_CHARS, Record, parse_line
from deedlog.transcripts.sessions import Line
from deedlog.transcripts.sources import Budget, Source, zstd
from deedlog.transcripts.transcript import Place, Remark, Transcript

MAGIC = b"SQLite format 3\0"

# Only a table, because a view of that name could run any query, for ever.
_COLUMNS = """
SELECT c.name FROM sqlite_schema AS s, pragma_table_info(s.name) AS c
WHERE s.type = 'table' AND s.name = 'transcript_events'
"""
_ROWS = """
SELECT CAST(session_id AS TEXT), CAST(CAST(event_json AS TEXT) AS BLOB), CAST({packed} AS BLOB)
FROM transcript_events ORDER BY session_id, seq
"""


def read(source: Source) -> Iterator[Transcript | Line | Remark]:
    with ExitStack() as stack:
        if source.path is None:
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/copy.sqlite"
            with open(path, "wb") as copy:
                shutil.copyfileobj(source.stream, copy)
        else:
            path = str(source.path)  # In place, since its newest rows may be in the WAL beside it.
        try:
            database = stack.enter_context(closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)))
            database.set_busy_timeout(5000)
            database.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_RECORD_CHARS)
            if "event_json" in (columns := {name for (name,) in database.execute(_COLUMNS)}):
                yield from _sessions(database, "event_zstd" if "event_zstd" in columns else "NULL")
            elif agents_database.tables(database):
                yield from agents_database.read(database)
            elif source.is_named:
                yield Remark(Place(), "is a SQLite database without the sessions of OpenClaw or the OpenAI Agents SDK")
        except apsw.Error as error:
            yield Remark(Place(), f"cannot be read to its end as a SQLite database ({error})", "unfinished")


def _sessions(database: apsw.Connection, packed_column: str) -> Iterator[Line | Remark]:
    budget, rows = Budget(), enumerate(database.execute(_ROWS.format(packed=packed_column)), 1)
    for id, run in groupby(rows, lambda row: row[1][0]):
        yield from openclaw.read((_record(number, plain, packed, budget) for number, (_, plain, packed) in run), id)


def _record(number: int, plain: bytes | None, packed: bytes | None, budget: Budget) -> Record:
    if not plain and packed:
        try:
            plain = (unpacker := zstd.ZstdDecompressor()).decompress(packed, MAX_VALUE_BYTES)
        except zstd.ZstdError as error:
            return Record(number, problem=f"is damaged ({error})")
        budget.packed += len(packed)
        budget.spend(len(plain))
        if not unpacker.eof:
            return Record(number, problem=f"is cut off, or unpacks to more than {MAX_VALUE_BYTES // MIB} MiB")
    return parse_line(number, (plain or b"").decode(errors="surrogateescape"))
