"""Reading only those parts of the log that the index of events points to.

What the index has not reached is read in full, and so is everything if the index cannot be used. So the log stays
readable whatever has happened to the views.
"""

from collections.abc import Iterator
from contextlib import suppress

from deedlog.events.clock import from_us
from deedlog.events.codec import Event
from deedlog.events.errors import DeedlogError, ReadOnly, StoreError
from deedlog.events.ports import PAGE_EVENTS
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.replay import event_index
from deedlog.replay.event_index import Terms
from deedlog.replay.index_rows import span_from, span_of
from deedlog.replay.paging import Period
from deedlog.replay.reader import Reader
from deedlog.replay.stored_views import Views

# Reading this many events is quicker than a write to the views.
_MOST_LAG = 256


class EventQueries:
    """Finds events through the index in `views`. Without views, it reads the log from end to end."""

    def __init__(self, views: Views | None) -> None:
        self._views = views

    def candidates(self, reader: Reader, terms: Terms, period: Period, span: range, first_page: int) -> Iterator[Event]:
        """The events of a span that have the terms and are in the period, in the span's order, among some others."""
        is_filtered = bool(terms) or not period.is_open
        for part in self._spans(terms, period, span, may_catch_up=True) if is_filtered else [span]:
            if part.step < 0:
                yield from reader.events_newest_first(part.stop, part.start, first_page)
                continue
            after, limit = part.start - 1, min(first_page, PAGE_EVENTS)
            while after < part.stop - 1 and (page := reader.page(after, part.stop - 1, limit)):
                yield from page
                after, limit = page[-1].seq, min(limit * 4, PAGE_EVENTS)

    def first_recorded_after(self, reader: Reader, time_us: int) -> int | None:
        """As the log's method of this name, which has to scan."""
        log, later = reader.bare, Period(from_us(time_us), None)
        for part in self._spans((), later, range(1, log.head().seq + 1), may_catch_up=False):
            if len(part) > PAGE_EVENTS:
                return log.first_recorded_after(time_us)
            while part and (entries := log.read(part[0] - 1, part[-1])):
                if seq := next((entry.seq for entry in entries if entry.time_us > time_us), None):
                    return seq
                part = span_from(part, entries[-1].seq + 1)
        return None

    def _spans(self, terms: Terms, period: Period, span: range, *, may_catch_up: bool) -> Iterator[range]:
        while span and (views := self._views) and len(span) > _MOST_LAG:
            low, high = sorted((span[0], span[-1]))
            try:
                with views.store.reading() as session:
                    at = session.checkpoints().get(EXECUTION_VIEW.slot)
                    end = min(at.seq, high) if at else 0
                    if at is None or span[0] > end:
                        parts = [span_of(max(low, end + 1), high, span.step < 0)]
                        reach = parts[0][-1]
                    else:
                        indexed = span_of(low, end, span.step < 0)
                        parts, reach = event_index.next_spans(session, EXECUTION_VIEW.slot, terms, period, indexed)
            except (StoreError, ReadOnly):
                break
            is_sound = at is None or views.reader.has_link(at.seq, at.link)
            if may_catch_up and (high - end > _MOST_LAG or not is_sound):
                may_catch_up = False
                with suppress(DeedlogError):  # If the log is to blame, reading it will say so.
                    views.read(EXECUTION_VIEW, lambda _: None, upto=high)
            elif is_sound:
                yield from parts
                span = span_from(span, reach + span.step)
            else:
                break
        if span:
            yield span
