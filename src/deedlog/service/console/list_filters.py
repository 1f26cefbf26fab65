"""What every list of the console shares: the filters in its address, and paging both ways."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_choices
from deedlog.projections.listing import Listing
from deedlog.replay import paging
from deedlog.replay.list_queries import Query
from deedlog.replay.paging import Page, Period
from deedlog.service.console.renderer import here, with_query
from deedlog.service.routes import Request

T = TypeVar("T")
ROWS = 50
_NAMES = ("q", "user", "status", "type", "tool", "approver", "conversation", "since", "until")


class Listed(Struct, Generic[T], frozen=True):
    """One page of a list, in the order shown, with the addresses of the pages before and after it."""

    items: list[T]
    total: int | None
    previous: str | None
    next: str | None


def of_user(user: str | None) -> dict[str, list[str]]:
    """The lookup that keeps a list to one user's items, or without a user to everyone's."""
    return {"user": [user]} if user else {}


class ListFilter:
    """The filters that a list's address gives. Dates are whole days in UTC, and `until` includes its day."""

    def __init__(self, request: Request) -> None:
        self._request, self._caller = request, request.caller
        self.given = {name: text for name in _NAMES if (text := request.query_params.get(name, "").strip())}
        self.user = request.caller.as_user(self.given.get("user"))
        self.since, self.until = self._day("since", 0), self._day("until", 1)

    def statuses(self, choices: Sequence[str]) -> list[str]:
        return check_choices(self.given.get("status"), "status", tuple(choices))

    def query(self, listing: Listing[Any], statuses: Sequence[str]) -> Query:
        names = self.given | {"user": self.user or ""}
        lookups = {lookup: [names[lookup]] for lookup in listing.lookups if names.get(lookup)}
        return Query(statuses, lookups, Period(self.since, self.until))

    def page_of(self, listing: Listing[T], statuses: Sequence[str] | None = None, **how: Any) -> Listed[T]:
        """A page of a built-in list, with its total."""
        query = self.query(listing, self.statuses(listing.statuses) if statuses is None else statuses)
        return self.page(lambda **where: self._caller.runtime.lists.page(listing, query, True, **where), **how)

    def page_among(self, name: str, found: Sequence[tuple[int, T]], **how: Any) -> Listed[T]:
        """A page of items that are at hand, each with the sequence number that they are sorted by."""
        seqs = [seq for seq, _ in found]

        def walk(past: int | None, backward: bool, _: int) -> Iterator[tuple[int, T]]:
            if backward:
                return reversed(found[: len(found) if past is None else bisect_left(seqs, past)])
            return iter(found[bisect_right(seqs, past or 0) :])

        def fetch(**where: Any) -> Page[T]:
            return replace(paging.page(self._caller.runtime.reader, [name], walk, **where), total=len(found))

        return self.page(fetch, **how)

    def page(
        self, fetch: Callable[..., Page[T]], *, limit: int = ROWS, newest_first: bool = True, prefix: str = ""
    ) -> Listed[T]:
        """The page that the address's cursor names. `prefix` tells the cursors of two lists on one page apart."""
        after, before = (self._request.query_params.get(prefix + each) or None for each in ("after", "before"))
        found = fetch(limit=limit, after=after, before=before, from_end=newest_first and not after)
        if not found.items and (after or before):
            # All that lay beyond the cursor has left the list, and the rest of the list has not.
            found = fetch(limit=limit, from_end=after is not None)

        def address(side: str, cursor: str | None) -> str | None:
            changes = dict.fromkeys((f"{prefix}after", f"{prefix}before", "done")) | {prefix + side: cursor}
            return cursor and with_query(here(self._request), **changes)

        older, newer = address("before", found.previous), address("after", found.next)
        if newest_first:
            return Listed(found.items[::-1], found.total, newer, older)
        return Listed(found.items, found.total, older, newer)

    def _day(self, name: str, later: int) -> datetime | None:
        if (text := self.given.get(name)) is None:
            return None
        try:
            return datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(days=later)
        except (ValueError, OverflowError):
            raise InvalidInput(f"{text!r:.40} is not a date like 2026-03-01.") from None
