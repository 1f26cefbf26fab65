"""Filtering events by type, and by the conversation, run, record, effect or user that they are about."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import TypedDict, Unpack

from deedlog.events.codec import BODY_TYPES, Event
from deedlog.events.effect_events import EffectBody
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MAX_SEQ, check_choices, check_count, check_name
from deedlog.projections.listing import term_of
from deedlog.replay import paging, streams
from deedlog.replay.event_queries import EventQueries
from deedlog.replay.index_rows import span_of
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Reader

_FIRST_PAGE = 256


class Filters(TypedDict, total=False):
    """The keyword arguments of an `EventFilter`."""

    types: str | Iterable[str] | None
    conversation: str | None
    run: str | None
    record: str | None
    key: str | None
    user: str | None


class EventFilter:
    """A test for events, which can also read those that pass it.

    Every condition that is given must be met. A type may be a pattern, such as "approval.*".
    """

    def __init__(self, **filters: Unpack[Filters]) -> None:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise InvalidInput(f"{min(unknown)!r} is not a filter. Use: {', '.join(Filters.__annotations__)}.")
        types = filters.pop("types", None)
        self._names = {field: check_name(name, field) for field, name in filters.items() if name is not None}
        self._types = matching_types(check_choices(types, "type"))

    def __call__(self, event: Event) -> bool:
        if self._types and event.type not in self._types:
            return False
        if "key" in self._names and not isinstance(event.body, EffectBody):
            return False
        return all(getattr(event.body, field, None) == name for field, name in self._names.items())

    def read(self, reader: Reader, queries: EventQueries, after: int, last: int | None) -> Iterator[Event]:
        """The matching events after `after`, oldest first. With `last`, only the newest so many."""
        after, always = check_count(after, "after"), Period(None, None)
        if last is None:
            return self._walk(reader, queries, always, after, MAX_SEQ, False, _FIRST_PAGE)
        newest = self._walk(reader, queries, always, after, MAX_SEQ, True, _FIRST_PAGE)
        return reversed(list(islice(newest, check_count(last, "last"))))

    def page(self, reader: Reader, queries: EventQueries, period: Period, where: Paging) -> Page[Event]:
        def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Event]]:
            after, upto = (0, MAX_SEQ if past is None else past - 1) if backward else (past or 0, MAX_SEQ)
            return ((each.seq, each) for each in self._walk(reader, queries, period, after, upto, backward, wanted))

        return paging.page(reader, ["events", sorted(self._types), self._names, period.query], walk, **where)

    def _walk(
        self, reader: Reader, queries: EventQueries, period: Period, after: int, upto: int, backward: bool, wanted: int
    ) -> Iterator[Event]:
        head = reader.head().seq
        span = span_of(after + 1, min(upto, head), backward)
        if (own := self._own_events(reader.at(head))) is not None:
            events: Iterable[Event] = (event for event in own[:: span.step] if event.seq in span)
        else:
            filters = {**{field: [name] for field, name in self._names.items()}, "type": sorted(self._types)}
            terms = [[term_of(field, name) for name in names] for field, names in filters.items() if names]
            events = queries.candidates(reader, terms, period, span, wanted)
        yield from (event for event in events if self(event) and period.holds(event.time_us))

    def _own_events(self, reader: Reader) -> list[Event] | None:
        """A run or a record points to all of its events, so they need no index."""
        if "key" in self._names:
            return list(reader.stream(reader.stream_id("effect", self._names["key"])))
        if "record" in self._names:
            return streams.record_timeline(reader, self._names["record"])
        if "run" in self._names:
            return streams.run_timeline(reader, self._names["run"])
        return None


def matching_types(patterns: Iterable[str]) -> set[str]:
    types = set()
    for pattern in patterns:
        found = {name for name in BODY_TYPES if fnmatchcase(name, pattern) or name.startswith(f"{pattern}.")}
        if not found:
            raise InvalidInput(
                f"No event type matches {pattern!r:.80}. The types are: {', '.join(sorted(BODY_TYPES))}."
            )
        types |= found
    return types
