"""Folding a stretch of the topic into a tenant's stored views.

The events come from the topic. The store says which history is the true one and what has been erased, and it holds
each view's checkpoint, which commits with the rows. So an event that is delivered twice is folded once.
"""

from msgspec.structs import replace

from deedlog.events import codec, envelope
from deedlog.events.codec import Event
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import CorruptLog, ReadOnly
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import PAGE_EVENTS
from deedlog.memory.runtime import Runtime
from deedlog.replay.reader import Reader
from deedlog.replay.views import Views


class Behind(Exception):
    """A view needs earlier events than these. It is new, or an erasure or a restore has dropped it."""


def fold(runtime: Runtime, entries: list[Entry], end: Head) -> int:
    """Brings the views to `end`, which is where the entries end. Gives how many of them some view needed."""
    if runtime.store.views_access != "write":
        raise ReadOnly(f"The views in {runtime.store.label} may not be written by this user. Nothing was written.")
    if not runtime.reader.has_link(end.seq, end.link):
        raise CorruptLog(
            f"Event {end.seq:,} on the topic is not in the store: the two hold different histories. It was not folded."
        )
    stretch = _Stretch(runtime, entries, end)
    Views(stretch, runtime.store.views, runtime.projections).catch_up(runtime.projections)
    return stretch.served


def damaged(seq: int) -> CorruptLog:
    return CorruptLog(f"Event {seq:,} on the topic is missing, or not as it was written. It was not folded.")


class _Stretch(Reader):
    def __init__(self, runtime: Runtime, entries: list[Entry], end: Head) -> None:
        super().__init__(runtime.store.log)
        self.served = 0
        self._retention_index, self._entries, self._end = runtime.retention_index, entries, end

    def head(self) -> Head:
        return self._end

    def page(self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS) -> list[Event]:
        if after < self._end.seq - len(self._entries):
            raise Behind
        wanted = self._entries[len(self._entries) - (self._end.seq - after) :]
        # The topic holds an erased body until the broker has compacted.
        erased, link, events = self._retention_index.read().retention.erased, self.head_at(after).link, []
        for seq, entry in enumerate(wanted, after + 1):
            if entry.seq != seq or not envelope.follows(link, entry):
                raise damaged(seq)
            if seq not in erased and not codec.body_is_intact(entry):
                raise damaged(seq)
            events.append(codec.decode(replace(entry, body=None) if seq in erased else entry))
            link = entry.link
        self.served = max(self.served, len(events))
        return events
