"""The file of the OpenAI Agents SDK's `SQLiteSession`. A row's id stands for a line's number."""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import apsw

from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.transcripts.records import parse_line
from deedlog.transcripts.scratch import Spool
from deedlog.transcripts.transcript import Listed, Place, Remark, time_of

# The tables' names can be chosen, so they are known by their columns. A view could run any query, for ever.
_TABLES = """
SELECT s.name FROM sqlite_schema AS s, pragma_table_info(s.name) AS c
WHERE s.type = 'table' AND c.name IN ('id', 'session_id', 'message_data', 'created_at')
GROUP BY s.name HAVING count(*) = 4 ORDER BY s.name
"""
_ROWS = """
SELECT CAST(CAST(session_id AS TEXT) AS BLOB), CAST(id AS INTEGER), CAST(CAST(message_data AS TEXT) AS BLOB),
    CAST(created_at AS BLOB)
FROM "{table}" ORDER BY session_id, id
"""


def tables(database: apsw.Connection) -> list[str]:
    return [name for (name,) in database.execute(_TABLES)]


def read(database: apsw.Connection) -> Iterator[Listed | Remark]:
    for table in tables(database):
        rows = database.execute(_ROWS.format(table=table.replace('"', '""')))
        for session, run in groupby(rows, lambda row: row[0]):
            with closing(Spool()) as messages, closing(Spool()) as times:
                first = None
                for _, number, data, created_at in run:
                    record = parse_line(number, _text(data))
                    if problem := record.problem or _problem_of(record.value):
                        yield Remark(Place(number), problem)
                        continue
                    first = first or Place(number)
                    messages.add(record.value)
                    times.add(time_of(_text(created_at)))
                if first:
                    yield Listed(place=first, id=_text(session), messages=messages, times=times, is_certain=True)


def _problem_of(value: object) -> str | None:
    try:
        values.check(value, "item")
    except InvalidInput as error:
        return str(error)
    return None if isinstance(value, dict) else "is not an object, as every item of a session is"


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="surrogateescape")
