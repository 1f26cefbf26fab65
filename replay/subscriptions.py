"""Following the log, or one streamed reply, as it grows."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from threading import Lock
from typing import Generic, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ReplyChunk, reply_address
from deedlog.events.errors import Erased, InvalidInput, NotFound
from deedlog.events.ports import PAGE_EVENTS
from deedlog.projections.conversation_state import ReplyState, state_after
from deedlog.replay.paging import not_in_history
from deedlog.replay.reader import Reader

T = TypeVar("T")

_STOP_CHECK_S = 0.25


class Feed(Generic[T]):
    """The base of iterators that wait for what is not written yet.

    A feed reads only when asked, a page at a time, so a slow consumer delays nobody.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._ready: deque[T] = deque()
        self._fetching = Lock()
        self.is_stopped = False

    def stop(self) -> None:
        """Ends the iteration. Any thread may call this."""
        self.is_stopped = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while (item := self.take()) is None:
            if self.is_stopped:
                raise StopIteration
            self.fetch()
        return item

    def take(self) -> T | None:
        return self._ready.popleft() if self._ready and not self.is_stopped else None

    def fetch(self) -> None:
        with self._fetching:  # A fetch that a cancelled task began may still be running.
            if not self._ready:
                self._refill()

    def _refill(self) -> None:
        raise NotImplementedError

    def _wait_past(self, seq: int) -> None:
        if self._reader.is_live:
            self._reader.log.wait(seq, _STOP_CHECK_S)
        else:
            self.stop()


class Subscription(Feed[Event]):
    """A feed of every wanted event after an offset, once and in order."""

    def __init__(self, reader: Reader, after: int, wanted: Callable[[Event], bool], epoch: int | None = None) -> None:
        super().__init__(reader)
        self._after = after
        self._wanted = wanted
        self._epoch = epoch
        self._link: bytes | None = None

    def _refill(self) -> None:
        page = self._reader.page(self._after)
        if self._epoch is not None and self._after:
            # After the page is read, so that the page is of the history that was checked.
            last = self._reader.envelope(self._after)
            if last is None or last.epoch != self._epoch or self._link not in (None, last.link):
                raise not_in_history(self._reader, "The subscriber has seen", self._after, self._epoch)
        if page:
            self._after, self._epoch, self._link = page[-1].seq, page[-1].epoch, page[-1].link
            self._ready.extend(filter(self._wanted, page))
        else:
            self._wait_past(self._after)


class Chunk(Struct, frozen=True):
    """One piece of a streamed reply's text. Numbers start at 1."""

    number: int
    text: str


class ReplyFeed(Feed[Chunk]):
    """A feed of a reply's chunks after the one last seen, each once, until the reply ends. `state` then says how."""

    def __init__(
        self, reader: Reader, conversation: str, reply: str, after: int, check: Callable[[ReplyState], object]
    ) -> None:
        super().__init__(reader)
        self.state: ReplyState | None = None
        self._name = reply
        self._check = check
        self._stream = reply_stream(reader, conversation, reply)
        self._after = after
        self._version = after  # No chunk is at a lower version than its number.

    def _refill(self) -> None:
        head = self._reader.head().seq
        self.state, version = read_reply(self._reader, self._stream)
        if self.state is None:
            raise NotFound(f"There is no reply {self._name!r} in that conversation.")
        self._check(self.state)
        if self._after > self.state.chunks:
            raise InvalidInput(f"The reply {self._name!r} has {self.state.chunks} chunks, not {self._after}.")
        if self._version >= version:
            self._wait_past(head) if self.state.status == "streaming" else self.stop()
            return
        for event in islice(self._reader.stream(self._stream, self._version), PAGE_EVENTS):
            if isinstance(body := _require_body(event).body, ReplyChunk) and body.chunks > self._after:
                self._ready.append(Chunk(body.chunks, body.text))
            self._version = event.version


def reply_stream(reader: Reader, conversation: str, reply: str) -> bytes:
    return reader.stream_id("reply", reply_address(conversation, reply))


def read_reply(reader: Reader, stream: bytes) -> tuple[ReplyState | None, int]:
    """A reply's state without its text, and the version of its stream."""
    for event in reader.stream_newest_first(stream, 1):
        return reply_by_the_clock(reader, state_after(_require_body(event))), event.version
    return None, 0


def read_reply_with_text(reader: Reader, stream: bytes) -> tuple[ReplyState | None, int]:
    state, version = read_reply(reader, stream)
    bodies = (_require_body(event).body for event in reader.stream(stream, upto_version=version))
    text = rejoined_text("".join(body.text for body in bodies if isinstance(body, ReplyChunk)))
    return state and replace(state, text=text), version


def reply_by_the_clock(reader: Reader, state: ReplyState) -> ReplyState:
    """The state, given the time now: a reply whose writer has been silent for too long counts as abandoned."""
    return state.by_the_clock(reader.now()) if reader.is_live and state.alive_until else state


def rejoined_text(text: str) -> str:
    """Joins surrogate pairs, so that an emoji that arrived in two chunks is one character again."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _require_body(event: Event) -> Event:
    if isinstance(event.body, Removed):
        raise Erased("That reply has been erased. Nothing was read or written.")
    return event
