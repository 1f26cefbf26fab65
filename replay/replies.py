"""Reading a streamed reply, whole or as it arrives."""

from collections.abc import Callable
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.bodies import Removed, ReplyChunk, reply_address
from deedlog.events.errors import Erased, InvalidInput, NotFound
from deedlog.events.event import Event
from deedlog.events.ports import PAGE_EVENTS
from deedlog.projections.reply import ReplyState, state_after
from deedlog.replay.reader import Reader
from deedlog.replay.subscription import Feed


class Chunk(Struct, frozen=True):
    number: int
    text: str


def stream_of(reader: Reader, conversation: str, reply: str) -> bytes:
    return reader.stream_id("reply", reply_address(conversation, reply))


def standing(reader: Reader, stream: bytes) -> tuple[ReplyState | None, int]:
    """How the reply stands, without its text, and its stream's version."""
    for event in reader.stream_newest_first(stream, 1):
        return by_the_clock(reader, state_after(_whole(event))), event.version
    return None, 0


def with_text(reader: Reader, stream: bytes) -> tuple[ReplyState | None, int]:
    state, version = standing(reader, stream)
    bodies = (_whole(event).body for event in reader.stream(stream, upto_version=version))
    text = rejoined("".join(body.text for body in bodies if isinstance(body, ReplyChunk)))
    return state and replace(state, text=text), version


def by_the_clock(reader: Reader, state: ReplyState) -> ReplyState:
    return state.by_the_clock(reader.now()) if reader.is_live and state.alive_until else state


def rejoined(text: str) -> str:
    """An emoji that arrived in two halves is one character again."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


class Follower(Feed[Chunk]):
    """The chunks after the one last seen, each once, until the reply ends. `state` then says how."""

    def __init__(
        self, reader: Reader, conversation: str, reply: str, after: int, check: Callable[[ReplyState], object]
    ) -> None:
        super().__init__(reader)
        self.state: ReplyState | None = None
        self._name = reply
        self._check = check
        self._stream = stream_of(reader, conversation, reply)
        self._after = after
        self._version = after  # No chunk is at a lower version than its number.

    def _refill(self) -> None:
        head = self._reader.head().seq
        self.state, version = standing(self._reader, self._stream)
        if self.state is None:
            raise NotFound(f"There is no reply {self._name!r} in that conversation.")
        self._check(self.state)
        if self._after > self.state.chunks:
            raise InvalidInput(f"The reply {self._name!r} has {self.state.chunks} chunks, not {self._after}.")
        if self._version >= version:
            self._wait_past(head) if self.state.status == "streaming" else self.stop()
            return
        for event in islice(self._reader.stream(self._stream, self._version), PAGE_EVENTS):
            if isinstance(body := _whole(event).body, ReplyChunk) and body.chunks > self._after:
                self._ready.append(Chunk(body.chunks, body.text))
            self._version = event.version


def _whole(event: Event) -> Event:
    if isinstance(event.body, Removed):
        raise Erased("That reply has been erased. Nothing was read or written.")
    return event
