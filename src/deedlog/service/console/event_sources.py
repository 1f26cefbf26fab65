"""The streams that a page's events come from, merged in the log's order from any point, in either direction.

A stream is read only once the merge has reached it, so a page costs about as much as it shows.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import dropwhile, takewhile

from msgspec import Struct

from deedlog.events import codec
from deedlog.events.codec import Event
from deedlog.events.errors import Erased, NotFound
from deedlog.events.limits import MAX_SEQ
from deedlog.projections.built_in_listings import REPLY_LIST
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay import subscriptions
from deedlog.replay.lineage import Lineage
from deedlog.replay.list_queries import Query
from deedlog.replay.reader import Reader
from deedlog.service.request_context import RequestContext

_PAGE = 32


class Source(Struct, frozen=True):
    """The events of one stream from `first` to `last`."""

    stream: bytes
    first: int = 1
    last: int = MAX_SEQ

    def walk(self, reader: Reader, edge: int, backward: bool) -> Iterator[Event]:
        """From the event `edge`, or the nearest beyond it."""
        first, last = (self.first, min(self.last, edge)) if backward else (max(self.first, edge), self.last)
        if first == last:
            entry = reader.entry(first)
            yield from [codec.decode(entry)] if entry and entry.stream == self.stream else []
        elif backward:
            events = reader.at(min(last, reader.upto)).stream_newest_first(self.stream, _PAGE)
            yield from takewhile(lambda event: event.seq >= first, events)
        elif first <= reader.upto:
            events = reader.stream(self.stream, reader.at(first - 1).version(self.stream), _PAGE)
            yield from takewhile(lambda event: event.seq <= last, dropwhile(lambda event: event.seq < first, events))


def merged(reader: Reader, sources: Iterable[Source], edge: int, *, backward: bool) -> Iterator[Event]:
    """`reader` has to be at an offset, so that all the streams end at one point."""
    sign = -1 if backward else 1
    waiting: list[tuple[int, int, Event | None, Iterator[Event]]] = [
        (
            sign * (min(each.last, edge) if backward else max(each.first, edge)),
            i,
            None,
            each.walk(reader, edge, backward),
        )
        for i, each in enumerate(sources)
        if (each.first <= edge if backward else each.last >= edge)
    ]
    heapq.heapify(waiting)
    while waiting:
        _, i, event, rest = heapq.heappop(waiting)
        if event is not None:
            yield event
        if (event := next(rest, None)) is not None:
            heapq.heappush(waiting, (sign * event.seq, i, event, rest))


class ConversationEvents:
    """What was said in a conversation that the caller may read: its history, and the replies that never joined it."""

    def __init__(self, caller: RequestContext, reader: Reader, name: str) -> None:
        self.name, self.lineage, self._reader = name, Lineage(reader, name), reader
        check_readable(caller, name)
        self.segments = list(self.lineage.segments())
        self.sources = [Source(each.stream, self._start(caller, each.name), each.upto_seq) for each in self.segments]
        unfinished = Query(["streaming", "cancelled", "abandoned"], {"conversation": [name]})
        for _, reply in caller.runtime.lists.walk(REPLY_LIST, unfinished):
            self.sources.append(Source(self._reply_stream(reply.id), reply.last_seq, reply.last_seq))

    def reply(self, id: str) -> ReplyState | None:
        """With its text. One whose writer has been silent for too long is abandoned."""
        state = subscriptions.read_reply_with_text(self._reader, self._reply_stream(id))[0]
        return state and state.by_the_clock(self._reader.now())

    def _reply_stream(self, id: str) -> bytes:
        return subscriptions.reply_stream(self._reader, self.name, id)

    def _start(self, caller: RequestContext, name: str) -> int:
        """Erased events before the first that is left may have been another user's, under the same name."""
        first = Lineage(self._reader, name).first_own_event() if caller.user is not None else None
        return first.seq if first else 1


def check_readable(caller: RequestContext, conversation: str) -> None:
    """Like `caller.conversation`, but one that was erased says so, to whoever may know that."""
    try:
        caller.conversation(conversation, "read")
    except NotFound:
        reader = caller.runtime.reader
        if caller.user is None and reader.version(reader.stream_id("conversation", conversation)):
            raise Erased(f"The conversation {conversation!r:.200} has been erased.") from None
        raise
