"""Saving a reply whose writer is in another process, and may reach another server with each piece.

All that a `ReplyWriter` keeps in memory travels in a sealed position: the version that it last wrote, the size
so far, and the end of the text that is held back because it may be the start of a secret or half an emoji.
"""

from datetime import timedelta
from typing import Any

from msgspec import Struct

from deedlog.conversations.scribe import Scribe
from deedlog.conversations.streaming import MOST_TEXT_BYTES, ReplyWriter, closed, too_long
from deedlog.events import values
from deedlog.events.bodies import Body, MessageAdded, ReplyChunk, ReplyEnded
from deedlog.events.clock import later
from deedlog.events.errors import DeedlogError, InvalidCursor, VersionConflict
from deedlog.events.items import check_object
from deedlog.events.messages import Message
from deedlog.masking.streams import TAIL_CHARS, StreamMasker
from deedlog.replay import replies, tickets
from deedlog.writer.screening import refusal
from deedlog.writer.writer import Appended


class Dictated(Struct, frozen=True):
    """Give `position` with the next piece. `text` is what was saved before, and is there only on starting."""

    position: str
    chunks: int
    text: str | None = None


class _Position(Struct, frozen=True):
    version: int
    chunks: int
    size: int
    held: str
    role: str
    abandon_after_s: float


class Dictation:
    def __init__(self, scribe: Scribe, reply: str) -> None:
        self._scribe, self._reply = scribe, reply
        self._reader, self._writer = scribe.lineage.reader, scribe.writer()
        self._stream = replies.stream_of(self._reader, scribe.lineage.name, reply)

    def start(self, role: str | None, abandon_after: timedelta) -> Dictated:
        """Or resume, which fences the earlier writer off."""
        opened = ReplyWriter(self._scribe, self._reply, role, timedelta(0), abandon_after)
        at = _Position(
            opened._version, opened._chunks, opened._size, "", str(opened._role), abandon_after.total_seconds()
        )
        return Dictated(self._sealed(at), at.chunks, opened.text)

    def write(self, position: str, text: str) -> Dictated:
        at, chunk = self._cut(position, text, is_last=False)
        self._commit(at, chunk, len(chunk))
        return Dictated(self._sealed(at), at.chunks)

    def finish(self, position: str, text: str, message: Message | None) -> Appended:
        at, chunk = self._cut(position, text, is_last=True)
        if message is None:
            saved = (event.body for event in self._reader.stream(self._stream, upto_version=at.version - len(chunk)))
            whole = "".join(body.text for body in (*saved, *chunk) if isinstance(body, ReplyChunk))
            message = {"role": at.role, "content": replies.rejoined(whole)}
        added = MessageAdded(**self._scribe.names(), message=check_object(message, "message"))
        self._commit(at, [*chunk, added, ReplyEnded(**self._names(at.chunks), status="completed")], len(chunk))
        state = replies.standing(self._reader, self._stream)[0]
        if state is None or state.message_seq is None or (entry := self._reader.envelope(state.message_seq)) is None:
            raise self._why_closed()
        return Appended(entry.seq, entry.version)

    def _cut(self, position: str, text: str, *, is_last: bool) -> tuple[_Position, list[Body]]:
        """The position after this piece, and the chunk to save, if any."""
        if (fields := tickets.unseal(self._reader, self._purpose, position)) is None:
            raise InvalidCursor("That is not a position in this reply. Nothing was written; resume the reply.")
        at = _Position(*fields)
        if (size := at.size + len(values.encode(text)) - 2) > MOST_TEXT_BYTES:
            raise too_long()
        unsaved = replies.rejoined(at.held + text)
        whole = unsaved[:-1] if not is_last and "\ud800" <= unsaved[-1:] <= "\udbff" else unsaved
        piece, length, kinds = StreamMasker(self._writer.masker).feed(self._tail(at.version), whole, is_last)
        if kinds and self._writer.masker.secrets.action == "refuse":
            raise refusal(kinds)
        count = bool(piece)
        after = _Position(at.version + count, at.chunks + count, size, unsaved[length:], at.role, at.abandon_after_s)
        until = later(self._reader.now(), timedelta(seconds=at.abandon_after_s))
        chunk = ReplyChunk(**self._names(after.chunks), alive_until=until, text=piece, masked=tuple(kinds))
        return after, [chunk] if piece else []

    def _commit(self, after: _Position, bodies: list[Body], chunks: int) -> None:
        """A retry finds its own events right after its position, where nobody else can have put such ones."""
        version, own = after.version - chunks, [body for body in bodies if not isinstance(body, MessageAdded)]
        try:
            if bodies:
                self._writer.append(bodies, expected={self._stream: version})
        except VersionConflict:
            there = self._reader.stream(self._stream, version, len(own), version + len(own))
            if [_gist(event.body) for event in there] != [_gist(body) for body in own]:
                raise self._why_closed() from None

    def _tail(self, version: int) -> str:
        tail = ""
        for event in self._reader.stream_newest_first(self._stream, 16, version):
            if len(tail := (event.body.text if isinstance(event.body, ReplyChunk) else "") + tail) >= TAIL_CHARS:
                break
        return tail

    def _why_closed(self) -> DeedlogError:
        state = replies.standing(self._reader, self._stream)[0]
        return closed(self._reply, state.status if state and state.status != "abandoned" else "streaming")

    def _names(self, chunks: int) -> dict[str, Any]:
        name = self._scribe.lineage.name
        return {
            "conversation": name,
            "reply": self._reply,
            "user": self._scribe.user(),
            "author": self._scribe.author,
            "chunks": chunks,
        }

    @property
    def _purpose(self) -> list[Any]:
        return ["reply", self._stream.hex(), self._reader.head().epoch]

    def _sealed(self, at: _Position) -> str:
        fields = [at.version, at.chunks, at.size, at.held, at.role, at.abandon_after_s]
        return tickets.seal(self._reader, self._purpose, fields)


def _gist(body: Body) -> object:
    return type(body), getattr(body, "text", None), getattr(body, "status", None)
