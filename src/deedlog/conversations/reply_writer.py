"""Saving a long reply as it arrives. `remote_reply_writer` does so for a client of the service."""

import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from msgspec import Struct

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.conversation_events import MessageAdded, ReplyChunk, ReplyEnded, ReplyStarted
from deedlog.events.errors import (
    DeedlogError,
    Erased,
    InvalidInput,
    LimitExceeded,
    NotFound,
    ReplyClosed,
    VersionConflict,
)
from deedlog.events.limits import MAX_VALUE_BYTES, MIB, check_optional_note
from deedlog.events.message_input import AnyMessage, check_message
from deedlog.events.values import describe
from deedlog.replay import subscriptions
from deedlog.storage.masking.masker import TAIL_CHARS, StreamMasker
from deedlog.storage.secret_filter import refusal
from deedlog.storage.writer import Appended, Transaction

FLUSH_EVERY = timedelta(milliseconds=100)
ABANDON_AFTER = timedelta(minutes=2)

MOST_TEXT_BYTES = MAX_VALUE_BYTES - 4096  # The message around the text needs room too.


class ReplyPosition(Struct, frozen=True):
    """All that a `ReplyWriter` keeps in memory. `held` is text that may be the start of a secret, or half an emoji."""

    version: int
    chunks: int
    size: int
    held: str
    role: str
    abandon_after_s: float


class ReplyWriter:
    """Saves a reply as its tokens arrive. As a context manager it finishes the reply, or abandons it on an error.

    Tokens gather in memory, and a thread saves them as one chunk every `flush_every`. Every write expects the version
    that this writer last wrote, so a writer that was cancelled or replaced finds out at its next one.
    """

    def __init__(
        self,
        chat_writer: ConversationWriter,
        reply: str,
        role: str | None,
        flush_every: timedelta,
        abandon_after: timedelta,
    ) -> None:
        self.id = reply
        self._chat_writer, self._reader, self._writer = chat_writer, chat_writer.lineage.reader, chat_writer.writer()
        self._role, self._flush_every_s, self._abandon_after = role, flush_every.total_seconds(), abandon_after
        self._stream = subscriptions.reply_stream(self._reader, chat_writer.lineage.name, reply)
        self._masker, self._saved_tail = StreamMasker(self._writer.masker), ""
        self._saved: list[str] = []  # As it was written. The tail is as it was saved, masked.
        self._unsaved: list[str] = []
        self._chunks = self._version = self._size = 0
        self._closed: DeedlogError | None = None
        self._has_ended = False
        self._timer: threading.Timer | None = None
        # `write` takes only the first, so tokens never wait for the disk.
        self._buffer_lock, self._saving = threading.Lock(), threading.RLock()
        self._writer.transact(self._open)

    @property
    def text(self) -> str:
        """Everything written so far, an earlier writer's included."""
        with self._buffer_lock:
            return subscriptions.rejoined_text("".join((*self._saved, *self._unsaved)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            with suppress(DeedlogError):
                self._end("abandoned", describe(error))
        elif not self._has_ended:
            self.finish()

    def write(self, text: str) -> None:
        """Add text, without waiting for the disk. If an earlier save failed, that error is raised here."""
        if not isinstance(text, str):
            raise InvalidInput(f"A reply is written as text, not {type(text).__name__}. Nothing was written.")
        size = len(values.encode(text)) - 2
        with self._buffer_lock:
            if self._closed:
                raise self._closed
            if self._size + size > MOST_TEXT_BYTES:
                raise too_long()
            self._size += size
            self._unsaved.append(text)
            if self._timer is None:
                self._timer = threading.Timer(min(self._flush_every_s, threading.TIMEOUT_MAX), self._flush_on_time)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> int:
        """Save what has been written now. Returns the number of chunks."""
        self._save([])
        return self._chunks

    def finish(self, message: AnyMessage | None = None) -> Appended:
        """End as one message of the conversation: the text, or `message` if it has more, such as tool calls."""
        with self._saving:
            whole = check_message({"role": self._role, "content": self.text} if message is None else message, "message")
            added = MessageAdded(**self._chat_writer.fields(), message=whole)
            ended = self._end("completed", None, added)
        entry = self._reader.envelope(ended.seq - 1)
        return Appended(ended.seq - 1, entry.version if entry else 0, 1, ended.masked)

    def cancel(self, reason: str | None = None) -> None:
        """End without a message. The text stays readable."""
        self._end("cancelled", check_optional_note(reason, "reason"))

    def _position(self) -> ReplyPosition:
        """Where this writer is, for one in another process to go on from."""
        seconds = self._abandon_after.total_seconds()
        return ReplyPosition(self._version, self._chunks, self._size, "", str(self._role), seconds)

    def _open(self, transaction: Transaction) -> None:
        state, version = subscriptions.read_reply_with_text(self._reader, self._stream)
        transaction.expect({self._stream: version})
        if state is not None and self._chat_writer.check_reply(state).status in ("completed", "cancelled"):
            raise closed(self.id, state.status)
        first = next((event.body for event in self._reader.stream(self._stream, first_page=1)), None)
        role = self._role = self._role or (first.role if isinstance(first, ReplyStarted) else "assistant")
        self._chunks, self._saved = (state.chunks, [state.text or ""]) if state else (0, [])
        self._saved_tail = "".join(self._saved)[-TAIL_CHARS:]
        self._size = len(values.encode("".join(self._saved)))
        started = ReplyStarted(
            **self._names(self._chunks), role=role, alive_until=later(self._reader.now(), self._abandon_after)
        )
        self._version = transaction.append([started]).version

    def _end(self, status: str, reason: str | None, *before: Body) -> Appended:
        with self._saving:
            ended = self._save(list(before), (status, reason))
            self._closed, self._has_ended = closed(self.id, status), True
            return ended

    def _flush_on_time(self) -> None:
        with suppress(DeedlogError):  # It is kept, and raised by the next call.
            self._save([])

    def _save(self, more: list[Body], ending: tuple[str, str | None] | None = None) -> Appended:
        with self._saving:
            written, taken = self._unsaved_text(holds_back=ending is None)
            # What may be the start of a secret waits for what follows it.
            text, length, kinds = self._masker.feed(self._saved_tail, written, ending is not None)
            chunks = self._chunks + bool(text)
            try:
                if kinds and self._writer.masker.secrets.action == "refuse":
                    raise refusal(kinds)
                until = later(self._reader.now(), self._abandon_after)
                bodies: list[Body] = (
                    [ReplyChunk(**self._names(chunks), alive_until=until, text=text, masked=tuple(kinds))]
                    if text
                    else []
                )
                if ending:
                    bodies += (*more, ReplyEnded(**self._names(chunks), status=ending[0], reason=ending[1]))
                if not bodies:
                    return Appended(0, self._version, 0)
                appended = self._writer.append(bodies, expected={self._stream: self._version})
            except VersionConflict:
                self._closed = self._why_closed()
                raise self._closed from None
            except DeedlogError as error:
                self._closed = error  # What is saved is no longer certain. Opening it again finds out.
                raise
            with self._buffer_lock:
                rest = subscriptions.rejoined_text("".join(self._unsaved[:taken]))[length:]
                self._unsaved[:taken] = [rest]
                self._saved.append(written[:length])
            self._saved_tail = (self._saved_tail + text)[-TAIL_CHARS:]
            self._chunks, self._version = chunks, appended.version
            return appended

    def _why_closed(self) -> DeedlogError:
        try:
            state = subscriptions.read_reply(self._reader, self._stream)[0]
        except Erased as error:
            return error
        return closed(self.id, state.status if state else "streaming")

    def _unsaved_text(self, *, holds_back: bool) -> tuple[str, int]:
        """The text to save, and how many pieces it came from."""
        with self._buffer_lock:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
            if self._closed:
                raise self._closed
            text = subscriptions.rejoined_text("".join(self._unsaved))
            # The first half of an emoji waits for its second, so that every chunk is valid text.
            is_cut = holds_back and "\ud800" <= text[-1:] <= "\udbff"
            return text[:-1] if is_cut else text, len(self._unsaved)

    def _names(self, chunks: int) -> dict[str, Any]:
        return {
            "conversation": self._chat_writer.lineage.name,
            "reply": self.id,
            "user": self._chat_writer.user(),
            "chunks": chunks,
        }


def cancel_reply(chat_writer: ConversationWriter, reply: str, reason: str | None) -> None:
    """Cancel a reply, from any process. Its writer finds out when it next saves."""
    reader, name = chat_writer.lineage.reader, chat_writer.lineage.name
    stream = subscriptions.reply_stream(reader, name, reply)

    def cancel(transaction: Transaction) -> None:
        state, version = subscriptions.read_reply(reader, stream)
        transaction.expect({stream: version})
        if state is None:
            raise NotFound(f"There is no reply {reply!r} in {name!r}. Nothing was written.")
        if chat_writer.check_reply(state).status == "completed":
            raise closed(reply, state.status)
        if state.status != "cancelled":
            ended = ReplyEnded(
                conversation=name,
                reply=reply,
                user=chat_writer.user(),
                author=chat_writer.author if reason else None,
                chunks=state.chunks,
                status="cancelled",
                reason=reason,
            )
            transaction.append([ended])

    chat_writer.writer().transact(cancel)


def closed(reply: str, status: str) -> ReplyClosed:
    what = "has been resumed by another writer" if status == "streaming" else f"is {status}"
    return ReplyClosed(f"The reply {reply!r} {what}. Nothing more was written to it.", status=status)


def too_long() -> LimitExceeded:
    return LimitExceeded(f"A reply may hold {MAX_VALUE_BYTES // MIB} MiB. This text was not added to it.")
