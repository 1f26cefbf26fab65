"""Saving a long reply that a client of the service sends in pieces."""

from datetime import timedelta
from typing import Any

from msgspec import Struct

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.conversations.reply_writer import MOST_TEXT_BYTES, ReplyPosition, ReplyWriter, closed, too_long
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.conversation_events import MessageAdded, ReplyChunk, ReplyEnded
from deedlog.events.errors import (
    DeedlogError,
    InvalidCursor,
    VersionConflict,
)
from deedlog.events.message_input import check_object
from deedlog.events.messages import Message
from deedlog.replay import paging, subscriptions
from deedlog.storage.masking.masker import TAIL_CHARS, StreamMasker
from deedlog.storage.secret_filter import refusal
from deedlog.storage.writer import Appended


class Dictated(Struct, frozen=True):
    """How far a reply has been saved.

    Give `position` with the next piece. `text` is what was saved before, and is there only on starting.
    """

    position: str
    chunks: int
    text: str | None = None


class RemoteReplyWriter:
    """Saves a reply for a client of the service, which may reach another server with each piece.

    It keeps nothing between requests. Its position travels with the client, signed so that it cannot be changed.
    """

    def __init__(self, chat_writer: ConversationWriter, reply: str) -> None:
        self._chat_writer, self._reply = chat_writer, reply
        self._reader, self._writer = chat_writer.lineage.reader, chat_writer.writer()
        self._stream = subscriptions.reply_stream(self._reader, chat_writer.lineage.name, reply)

    def start(self, role: str | None, abandon_after: timedelta) -> Dictated:
        """Start a reply, or resume one. An earlier writer can then add no more."""
        opened = ReplyWriter(self._chat_writer, self._reply, role, timedelta(0), abandon_after)
        at = opened._position()  # noqa: SLF001  # Users hold a ReplyWriter, so this cannot be one of its public names.
        return Dictated(self._signed(at), at.chunks, opened.text)

    def write(self, position: str, text: str) -> Dictated:
        at, chunk = self._next_chunk(position, text, is_last=False)
        self._commit(at, chunk, len(chunk))
        return Dictated(self._signed(at), at.chunks)

    def finish(self, position: str, text: str, message: Message | None) -> Appended:
        at, chunk = self._next_chunk(position, text, is_last=True)
        if message is None:
            saved = (event.body for event in self._reader.stream(self._stream, upto_version=at.version - len(chunk)))
            whole = "".join(body.text for body in (*saved, *chunk) if isinstance(body, ReplyChunk))
            message = {"role": at.role, "content": subscriptions.rejoined_text(whole)}
        added = MessageAdded(**self._chat_writer.fields(), message=check_object(message, "message"))
        self._commit(at, [*chunk, added, ReplyEnded(**self._names(at.chunks), status="completed")], len(chunk))
        state = subscriptions.read_reply(self._reader, self._stream)[0]
        if state is None or state.message_seq is None or (entry := self._reader.envelope(state.message_seq)) is None:
            raise self._why_closed()
        return Appended(entry.seq, entry.version)

    def _next_chunk(self, position: str, text: str, *, is_last: bool) -> tuple[ReplyPosition, list[Body]]:
        """The position after this piece, and the chunk to save, if any."""
        if (fields := paging.read_signed_state(self._reader, self._purpose, position)) is None:
            raise InvalidCursor("The position is not one in this reply. Nothing was written; resume the reply.")
        at = ReplyPosition(*fields)
        if (size := at.size + len(values.encode(text)) - 2) > MOST_TEXT_BYTES:
            raise too_long()
        unsaved = subscriptions.rejoined_text(at.held + text)
        whole = unsaved[:-1] if not is_last and "\ud800" <= unsaved[-1:] <= "\udbff" else unsaved
        piece, length, kinds = StreamMasker(self._writer.masker).feed(self._tail(at.version), whole, is_last)
        if kinds and self._writer.masker.secrets.action == "refuse":
            raise refusal(kinds)
        count = bool(piece)
        after = ReplyPosition(
            at.version + count, at.chunks + count, size, unsaved[length:], at.role, at.abandon_after_s
        )
        until = later(self._reader.now(), timedelta(seconds=at.abandon_after_s))
        chunk = ReplyChunk(**self._names(after.chunks), alive_until=until, text=piece, masked=tuple(kinds))
        return after, [chunk] if piece else []

    def _commit(self, after: ReplyPosition, bodies: list[Body], chunks: int) -> None:
        """A retry finds its own events right after its position, where nobody else can have put such ones."""
        version, own = after.version - chunks, [body for body in bodies if not isinstance(body, MessageAdded)]
        try:
            if bodies:
                self._writer.append(bodies, expected={self._stream: version})
        except VersionConflict:
            there = self._reader.stream(self._stream, version, len(own), version + len(own))
            if [_comparable(event.body) for event in there] != [_comparable(body) for body in own]:
                raise self._why_closed() from None

    def _tail(self, version: int) -> str:
        tail = ""
        for event in self._reader.stream_newest_first(self._stream, 16, version):
            if len(tail := (event.body.text if isinstance(event.body, ReplyChunk) else "") + tail) >= TAIL_CHARS:
                break
        return tail

    def _why_closed(self) -> DeedlogError:
        state = subscriptions.read_reply(self._reader, self._stream)[0]
        return closed(self._reply, state.status if state and state.status != "abandoned" else "streaming")

    def _names(self, chunks: int) -> dict[str, Any]:
        name = self._chat_writer.lineage.name
        return {
            "conversation": name,
            "reply": self._reply,
            "user": self._chat_writer.user(),
            "author": self._chat_writer.author,
            "chunks": chunks,
        }

    @property
    def _purpose(self) -> list[Any]:
        return ["reply", self._stream.hex(), self._reader.head().epoch]

    def _signed(self, at: ReplyPosition) -> str:
        fields = [at.version, at.chunks, at.size, at.held, at.role, at.abandon_after_s]
        return paging.sign_state(self._reader, self._purpose, fields)


def _comparable(body: Body) -> object:
    return type(body), getattr(body, "text", None), getattr(body, "status", None)
