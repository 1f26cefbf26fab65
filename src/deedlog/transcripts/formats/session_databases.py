"""The reader of sessions in SQLite files: OpenClaw's, and the OpenAI Agents SDK's `SQLiteSession`.

OpenClaw's rows hold the same lines as its session files. In diagnostics, a row's number or id stands for a line number.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby

import apsw

from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MAX_VALUE_BYTES, MIB
from deedlog.transcripts.formats import openclaw
from deedlog.transcripts.input_files import InputStream, UnpackBudget, zstd
from deedlog.transcripts.json_records import MAX_RECORD_CHARS, JsonRecord, parse_line
from deedlog.transcripts.scratch import Spool
from deedlog.transcripts.session_merger import SessionLine
from deedlog.transcripts.transcript import Diagnostic, ListTranscript, Position, Transcript, time_of

# The tables' names can be chosen, so they are known by their columns. A view could run any query, for ever.
_AGENTS_TABLES = """
SELECT s.name FROM sqlite_schema AS s, pragma_table_info(s.name) AS c
WHERE s.type = 'table' AND c.name IN ('id', 'session_id', 'message_data', 'created_at')
GROUP BY s.name HAVING count(*) = 4 ORDER BY s.name
"""
_AGENTS_ROWS = """
SELECT CAST(CAST(session_id AS TEXT) AS BLOB), CAST(id AS INTEGER), CAST(CAST(message_data AS TEXT) AS BLOB),
    CAST(created_at AS BLOB)
FROM "{table}" ORDER BY session_id, id
"""

MAGIC = b"SQLite format 3\0"

# Only a table, because a view of that name could run any query, for ever.
_OPENCLAW_COLUMNS = """
SELECT c.name FROM sqlite_schema AS s, pragma_table_info(s.name) AS c
WHERE s.type = 'table' AND s.name = 'transcript_events'
"""
_OPENCLAW_ROWS = """
SELECT CAST(session_id AS TEXT), CAST(CAST(event_json AS TEXT) AS BLOB), CAST({packed} AS BLOB)
FROM transcript_events ORDER BY session_id, seq
"""


def read(source: InputStream) -> Iterator[Transcript | SessionLine | Diagnostic]:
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
            if "event_json" in (columns := {name for (name,) in database.execute(_OPENCLAW_COLUMNS)}):
                yield from _openclaw_sessions(database, "event_zstd" if "event_zstd" in columns else "NULL")
            elif _agents_tables(database):
                yield from _agents_sessions(database)
            elif source.is_named:
                problem = "is a SQLite database without the sessions of OpenClaw or the OpenAI Agents SDK"
                yield Diagnostic(Position(), problem)
        except apsw.Error as error:
            yield Diagnostic(Position(), f"cannot be read to its end as a SQLite database ({error})", "unfinished")


def _openclaw_sessions(database: apsw.Connection, packed_column: str) -> Iterator[SessionLine | Diagnostic]:
    budget, rows = UnpackBudget(), enumerate(database.execute(_OPENCLAW_ROWS.format(packed=packed_column)), 1)
    for id, run in groupby(rows, lambda row: row[1][0]):
        records = (_openclaw_record(number, plain, packed, budget) for number, (_, plain, packed) in run)
        yield from openclaw.read(records, id)


def _openclaw_record(number: int, plain: bytes | None, packed: bytes | None, budget: UnpackBudget) -> JsonRecord:
    if not plain and packed:
        try:
            plain = (unpacker := zstd.ZstdDecompressor()).decompress(packed, MAX_VALUE_BYTES)
        except zstd.ZstdError as error:
            return JsonRecord(number, problem=f"is damaged ({error})")
        budget.packed += len(packed)
        budget.spend(len(plain))
        if not unpacker.eof:
            return JsonRecord(number, problem=f"is cut off, or unpacks to more than {MAX_VALUE_BYTES // MIB} MiB")
    return parse_line(number, (plain or b"").decode(errors="surrogateescape"))


def _agents_tables(database: apsw.Connection) -> list[str]:
    return [name for (name,) in database.execute(_AGENTS_TABLES)]


def _agents_sessions(database: apsw.Connection) -> Iterator[ListTranscript | Diagnostic]:
    for table in _agents_tables(database):
        rows = database.execute(_AGENTS_ROWS.format(table=table.replace('"', '""')))
        for session, run in groupby(rows, lambda row: row[0]):
            with closing(Spool()) as messages, closing(Spool()) as times:
                first = None
                for _, number, data, created_at in run:
                    record = parse_line(number, _text(data))
                    if problem := record.problem or _problem_of(record.value):
                        yield Diagnostic(Position(number), problem)
                        continue
                    first = first or Position(number)
                    messages.add(record.value)
                    times.add(time_of(_text(created_at)))
                if first:
                    yield ListTranscript(
                        position=first, id=_text(session), messages=messages, times=times, is_certain=True
                    )


def _problem_of(value: object) -> str | None:
    try:
        values.check(value, "item")
    except InvalidInput as error:
        return str(error)
    return None if isinstance(value, dict) else "is not an object, as every item of a session is"


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="surrogateescape")
