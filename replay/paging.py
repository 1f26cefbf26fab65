"""Pages of anything that is ordered by a sequence number that never changes.

New items only ever come after the old ones, so a walk in either direction meets each item once.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import islice
from typing import Generic, TypedDict, TypeVar

from msgspec import Struct

from deedlog.events.clock import in_utc
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MAX_PAGE_ITEMS, check_count
from deedlog.replay.cursors import Cursors
from deedlog.replay.reader import Reader

T = TypeVar("T")

# Given a sequence number to start past (None: from the very end), a direction (True: newest first)
# and how many are wanted, it yields the items with their sequence numbers.
Walk = Callable[[int | None, bool, int], Iterable[tuple[int, T]]]


class Page(Struct, Generic[T], frozen=True):
    """`items` are oldest first. Give `next` as `after=`, or `previous` as `before=`; None is the end.

    `resume` is like `next`, but is there at the end too, for asking later what has been added.
    """

    items: list[T]
    next: str | None
    previous: str | None
    resume: str | None


class Paging(TypedDict, total=False):
    limit: int
    after: str | None
    before: str | None
    from_end: bool


class Period:
    """From `since`, up to but not including `until`."""

    def __init__(self, since: datetime | None, until: datetime | None) -> None:
        self._since, self._until = (None if moment is None else in_utc(moment) for moment in (since, until))
        self.query = [str(self._since), str(self._until)]

    def __contains__(self, time: datetime) -> bool:
        return (self._since is None or self._since <= time) and (self._until is None or time < self._until)


def page(
    reader: Reader,
    query: object,
    walk: Walk[T],
    *,
    limit: int = 50,
    after: str | None = None,
    before: str | None = None,
    from_end: bool = False,
) -> Page[T]:
    if not 0 < check_count(limit, "limit") <= MAX_PAGE_ITEMS:
        raise InvalidInput(f"A page holds 1 to {MAX_PAGE_ITEMS:,} items, not {limit}.")
    if after is not None and (before is not None or from_end):
        raise InvalidInput("A page goes forward from `after`, or back from `before` or the end, not both.")
    cursors, backward = Cursors(reader, query), from_end or before is not None
    cursor = before if backward else after
    found = list(islice(walk(None if cursor is None else cursors.seq_of(cursor), backward, limit + 1), limit + 1))
    has_more, found = len(found) > limit, found[:limit][:: -1 if backward else 1]
    if not found:
        return Page([], None, None, after)
    has_older, has_newer = (has_more, cursor is not None) if backward else (cursor is not None, has_more)
    last = cursors.make(found[-1][0])
    return Page(
        [item for _, item in found], last if has_newer else None, cursors.make(found[0][0]) if has_older else None, last
    )
