"""What the stores' views have in common."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

from deedlog.events.errors import ViewDamaged
from deedlog.events.ports import Row


def stored_row(table: Any, key: Any, first_seq: Any, status: Any, state: Any) -> Row:
    if (type(table), type(key), type(first_seq), type(status), type(state)) == (str, bytes, int, str, bytes):
        with suppress(UnicodeDecodeError):
            return Row(table, key.decode(), first_seq, status, state)
    raise ViewDamaged("A row of a stored view is damaged. Run `deedlog rebuild`.")


def page_clause(position: str, limit: str, backward: bool) -> str:
    past, order = ("<", "DESC") if backward else (">", "ASC")
    return f"AND (first_seq, key) {past} {position} ORDER BY first_seq {order}, key {order} LIMIT {limit}"


def first_rows(pages: Iterable[Iterable[Row]], limit: int, backward: bool) -> list[Row]:
    """Merges a page of each status. Each is one walk of an index, so a rare status needs no scan."""
    return sorted(chain.from_iterable(pages), key=lambda row: (row.first_seq, row.key.encode()), reverse=backward)[
        :limit
    ]
