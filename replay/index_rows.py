"""Reading the rows of an index. They are stored like any other rows of a view, in tables whose names hold a colon.

A store can walk the rows of some statuses in the order of their `first_seq`. So an index row has what it is looked up
by as its status, and the position that it points to as its `first_seq`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from deedlog.events.errors import ViewDamaged
from deedlog.events.ports import Row, ViewReader

T = TypeVar("T")

MOST_ROWS = 500  # In one read.


class Source(Struct, frozen=True):
    """The rows of one table that have any of the statuses, or all its rows, from the position `lowest` on."""

    table: str
    statuses: Sequence[str] = ()
    lowest: int = 0


def decoded(decode: Callable[[bytes], T], row: Row) -> T:
    try:
        return decode(row.state)
    except ValueError as error:
        raise damaged(row.table) from error


def damaged(table: str) -> ViewDamaged:
    return ViewDamaged(f"A stored row of {table} is damaged. Run `deedlog rebuild`.")


def rows_between(session: ViewReader, slot: str, source: Source, last: int, first_page: int = 64) -> Iterator[Row]:
    """Every row of a source up to the position `last`, in order."""
    after, limit = (source.lowest, ""), first_page
    while True:
        rows = session.page(slot, source.table, source.statuses, after, limit)
        yield from (row for row in rows if row.first_seq <= last)
        if len(rows) < limit or rows[-1].first_seq > last:
            return
        after, limit = (rows[-1].first_seq, rows[-1].key), min(limit * 4, MOST_ROWS)


def sparsest(
    session: ViewReader, slot: str, filters: Sequence[Sequence[Source]], span: range, limit: int
) -> tuple[list[Row], int]:
    """Reads about `limit` rows for each filter, from the start of `span`, and keeps those that reach furthest.

    A filter passes the rows of any of its sources. What passes all filters is among the rows of each, so walking in
    such steps costs no more than the rarest filter has rows. Gives the rows, and the last position that they cover.
    """
    best: tuple[list[Row], int] | None = None
    for sources in filters:
        found = _rows_from(session, slot, sources, span, limit)
        if best is None or (found[1] - best[1]) * span.step > 0:
            best = found
        if best[1] == span[-1]:
            break
    return best or ([], span[-1])


def _rows_from(
    session: ViewReader, slot: str, sources: Sequence[Source], span: range, limit: int
) -> tuple[list[Row], int]:
    backward, rows, reach = span.step < 0, list[Row](), span[-1]
    for source in sources:
        if source.lowest > max(span[0], reach):
            continue
        start = span[0] + 1 if backward else max(span[0], source.lowest)
        # Each status has at most one row at a position, so a full page covers one position at least.
        most = limit + len(source.statuses) + 1
        page = session.page(slot, source.table, source.statuses, (start, ""), most, backward)
        if len(page) == most and (end := page[-1].first_seq) >= source.lowest:
            reach = max(reach, end + 1) if backward else min(reach, end - 1)
        rows += (row for row in page if row.first_seq >= source.lowest)
    covered = range(span[0], reach + span.step, span.step)
    return sorted((row for row in rows if row.first_seq in covered), key=lambda r: r.first_seq * span.step), reach


def span_of(first: int, last: int, backward: bool) -> range:
    """The positions from `first` to `last`, in the order of a walk."""
    return range(last, first - 1, -1) if backward else range(first, last + 1)


def span_from(span: range, position: int | None) -> range:
    """What is left of a span from a position on. Nothing is left after None."""
    return range(span.stop if position is None else position, span.stop, span.step)
