"""What changed in the views between two offsets."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from deedlog.events.errors import InvalidInput
from deedlog.events.ports import ViewStore
from deedlog.events.reading import only_reading
from deedlog.projections.projection import Projection
from deedlog.replay.reader import Reader
from deedlog.replay.views import Views


class Change(Struct, frozen=True):
    """One row of a view. `before` is None if the row is new."""

    view: str
    table: str
    key: str
    before: Any
    after: Any


def changes(start: Reader, end: Reader, projections: Sequence[Projection], scratch: ViewStore) -> list[Change]:
    if start.upto > end.upto:
        raise InvalidInput(f"Offset {start.upto} is after {end.upto}. Give the earlier one first.")
    tables = [(projection, table) for projection in projections for table in projection.tables if not table.is_index]
    touched: list[dict[str, None]] = [{} for _ in tables]
    with only_reading("a view"):
        for event in end.events(after=start.upto):
            for keys, (_, table) in zip(touched, tables, strict=True):
                keys.update(dict.fromkeys(table.keys(event)))

    def rows_at(reader: Reader) -> list[dict[str, Any]]:
        views = Views(reader, scratch, projections)
        views.catch_up(projections)
        return [views.get(*pair, list(keys)) for pair, keys in zip(tables, touched, strict=True)]

    found = []
    for (projection, table), keys, before, after in zip(tables, touched, rows_at(start), rows_at(end), strict=True):
        for key in keys:
            old, new = before.get(key), after[key]
            if old != new:
                old = None if old is None else table.shown(old)
                found.append(Change(projection.name, table.name, key, old, table.shown(new)))
    return found
