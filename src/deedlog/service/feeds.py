"""Server-sent events. A feed keeps no state but its place, and reads its next page only once the last is sent.

So a slow reader holds one page and no lock, and any server can resume any feed.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from itertools import islice
from typing import Protocol

from litestar.response import Stream
from msgspec import Struct

from deedlog.events import values
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ReplyChunk
from deedlog.events.errors import DeedlogError, InvalidCursor, NotFound
from deedlog.events.limits import MIB
from deedlog.replay import subscriptions
from deedlog.replay.paging import not_in_history
from deedlog.replay.reader import Reader
from deedlog.service.problems import RateLimited, problem_of
from deedlog.service.request_context import RequestContext
from deedlog.service.responses import logged

_PAGE_EVENTS = 200
_LOOK_S = 1.0  # A reply can be abandoned, and a token expire, without anything being written.
_KEEP_ALIVE_S = 10.0
_PIECE_BYTES = MIB // 16


class Poll(Struct):
    """What one read of a feed's source gave. `wait_past` is the log's head, if there was nothing more to read."""

    data: bytes
    wait_past: int | None = None
    has_ended: bool = False


class Source(Protocol):
    """Where a feed's events come from."""

    def poll(self) -> Poll: ...


def _frame(kind: str | None, place: str | None, value: object) -> bytes:
    # JSON has no raw line ends, so stored text cannot begin a field of its own.
    head = (f"event: {kind}\n" if kind else "") + (f"id: {place}\n" if place else "")
    return b"%bdata: %b\n\n" % (head.encode(), values.encode(value))


def _event_id(event: Event) -> str:
    return f"{event.epoch}-{event.seq}-{event.link[:8].hex()}"


def _checked(reader: Reader, place: str) -> tuple[int, bytes, int]:
    """The sequence number, stream and version of the event that an id names, if this history holds it."""
    epoch, seq, link = (*place.split("-", 2), "", "")[:3]
    if not all(part.isascii() and part.isdecimal() and len(part) < 19 for part in (epoch, seq)):
        raise InvalidCursor("That Last-Event-ID is not from this feed. Start again.")
    entry = reader.envelope(int(seq))
    if entry is None or entry.epoch != int(epoch) or entry.link[:8].hex() != link:
        raise not_in_history(reader, "The Last-Event-ID names", int(seq), int(epoch))
    return entry.seq, entry.stream, entry.version


class EventSource:
    """The source of a feed of the log's events."""

    def __init__(self, caller: RequestContext, wanted: Callable[[Event], bool], after: int, place: str | None) -> None:
        self._reader, self._wanted, self._after, self._place = caller.runtime.reader, wanted, after, place
        self._is_bound = caller.user is not None

    def poll(self) -> Poll:
        if self._place:
            self._after = _checked(self._reader, self._place)[0]
        if not (page := self._reader.page(self._after, limit=_PAGE_EVENTS)):
            return Poll(b"", self._after)
        if self._place:
            _checked(self._reader, self._place)  # So the page is of the history that was checked.
        self._place, chosen = _event_id(page[-1]), [event for event in page if self._wanted(event)]
        # The id of an event that was passed over would tell a user's token how far the log has got.
        passed = b"" if self._is_bound or (chosen and chosen[-1] is page[-1]) else f"id: {self._place}\n\n".encode()
        return Poll(b"".join(_frame(None, _event_id(event), logged(event)) for event in chosen) + passed)


class ChunkSource:
    """The source of a feed of one reply's chunks."""

    def __init__(
        self,
        caller: RequestContext,
        conversation: str,
        reply: str,
        after: int,
        place: str | None,
        check: Callable[[], object],
    ) -> None:
        self._reader, self._after, self._place, self._check = caller.runtime.reader, after, place, check
        self._stream = subscriptions.reply_stream(self._reader, conversation, reply)

    def poll(self) -> Poll:
        head, seen = self._reader.head().seq, self._after  # No chunk is at a lower version than its number.
        self._check()
        if self._place:
            _, stream, seen = _checked(self._reader, self._place)
            if stream != self._stream:
                raise InvalidCursor("That Last-Event-ID is not from this reply. Start again.")
        state, version = subscriptions.read_reply(self._reader, self._stream)
        if state is None:
            raise NotFound("There is no such reply.")
        if not self._place and self._after > state.chunks:
            raise InvalidCursor(f"The reply has {state.chunks} chunks, not {self._after}.")
        if seen >= version:
            has_ended = state.status != "streaming"
            return Poll(_frame("end", None, state) if has_ended else b"", head, has_ended)
        frames = []
        for event in islice(self._reader.stream(self._stream, seen, _PAGE_EVENTS), _PAGE_EVENTS):
            if isinstance(body := event.body, ReplyChunk) and body.chunks > self._after:
                frames.append(_frame(None, _event_id(event), subscriptions.Chunk(body.chunks, body.text)))
            self._place = _event_id(event)
        self._check()  # They may have been written after a guest was removed.
        return Poll(b"".join(frames))


def stream(caller: RequestContext, source: Source) -> Stream:
    """The response for a feed. Call this on a thread: it reads the first page, so a bad request gets its status."""
    if caller.tenant.feeds[caller.digest] >= (most := caller.tenant.settings.most_feeds_per_token):
        raise _too_many(most)
    headers = {"x-accel-buffering": "no"}
    return Stream(_follow(caller, source, [source.poll()]), media_type="text/event-stream", headers=headers)


def _too_many(most: int) -> RateLimited:
    return RateLimited(f"A token may hold {most} streams open. Close one first.", retry_after=timedelta(seconds=1))


async def _follow(caller: RequestContext, source: Source, first: list[Poll]) -> AsyncIterator[bytes]:
    tenant, sent_at, poll = caller.tenant, time.monotonic(), first.pop()

    def look_again() -> Poll:
        caller.renew()
        found = source.poll()
        if found.data:
            caller.renew()  # It may have been written after a revocation.
        return found

    # RequestMiddleware counts it off again. Litestar does not close this generator when a reader is dropped.
    tenant.feeds[caller.digest] += 1
    caller.has_feed = True
    try:
        if tenant.feeds[caller.digest] > tenant.settings.most_feeds_per_token:
            raise _too_many(tenant.settings.most_feeds_per_token)
        yield b"retry: 1000\n\n"
        while not tenant.closing.is_set():
            if poll.data or time.monotonic() - sent_at > _KEEP_ALIVE_S:
                data, sent_at = poll.data or b":\n\n", time.monotonic()
                for start in range(0, len(data), _PIECE_BYTES):
                    yield data[start : start + _PIECE_BYTES]
            if poll.has_ended:
                return
            if poll.wait_past is not None:
                await tenant.watcher.wait_past(poll.wait_past, _LOOK_S)
            poll = await asyncio.to_thread(look_again)
    except DeedlogError as error:
        yield _frame("problem", None, problem_of(error))
