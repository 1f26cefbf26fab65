"""Saving a long reply as it arrives.

Tokens gather in memory, and a thread saves them as one chunk every `flush_every`. Every write expects the
version that this writer last wrote, so a writer that was cancelled or replaced finds out at its next one.
"""

import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from deedlog.conversations.scribe import Scribe
from deedlog.events import values
from deedlog.events.bodies import Body, MessageAdded, ReplyChunk, ReplyEnded, ReplyStarted
from deedlog.events.clock import later
from deedlog.events.errors import (
    DeedlogError,
    Erased,
    InvalidInput,
    LimitExceeded,
    NotFound,
    ReplyClosed,
    VersionConflict,
)
from deedlog.events.items import check_message
from deedlog.events.limits import MAX_VALUE_BYTES, MIB, check_optional_note
from deedlog.events.salvage import describe
from deedlog.events.sdk_messages import AnyMessage
from deedlog.masking.streams import TAIL_CHARS, StreamMasker
from deedlog.replay import replies
from deedlog.writer.screening import refusal
from deedlog.writer.writer import Appended, retrying

FLUSH_EVERY = timedelta(milliseconds=100)
ABANDON_AFTER = timedelta(minutes=2)

MOST_TEXT_BYTES = MAX_VALUE_BYTES - 4096  # The message around the text needs room too.


class ReplyWriter:
    """As a context manager it finishes the reply, or after an exception leaves it abandoned."""

    def __init__(
        self, scribe: Scribe, reply: str, role: str | None, flush_every: timedelta, abandon_after: timedelta
    ) -> None:
        self.id = reply
        self._scribe, self._reader, self._writer = scribe, scribe.lineage.reader, scribe.writer()
        self._role, self._flush_every_s, self._abandon_after = role, flush_every.total_seconds(), abandon_after
        self._stream = replies.stream_of(self._reader, scribe.lineage.name, reply)
        self._masker, self._saved_tail = StreamMasker(self._writer.masker), ""
        self._saved: list[str] = []  # As it was written. The tail is as it was saved, masked.
        self._unsaved: list[str] = []
        self._chunks = self._version = self._size = 0
        self._closed: DeedlogError | None = None
        self._has_ended = False
        self._timer: threading.Timer | None = None
        # `write` takes only the first, so tokens never wait for the disk.
        self._buffer_lock, self._saving = threading.Lock(), threading.RLock()
        retrying(self._open)

    @property
    def text(self) -> str:
        """Everything written so far, an earlier writer's included."""
        with self._buffer_lock:
            return replies.rejoined("".join((*self._saved, *self._unsaved)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            with suppress(DeedlogError):
                self._end("abandoned", describe(error))
        elif not self._has_ended:
            self.finish()

    def write(self, text: str) -> None:
        """Returns at once. If an earlier save failed, that error is raised here."""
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
            added = MessageAdded(**self._scribe.names(), message=whole)
            ended = self._end("completed", None, added)
        entry = self._reader.envelope(ended.seq - 1)
        return Appended(ended.seq - 1, entry.version if entry else 0, 1, ended.masked)

    def cancel(self, reason: str | None = None) -> None:
        """End without a message. The text stays readable."""
        self._end("cancelled", check_optional_note(reason, "reason"))

    def _open(self) -> None:
        state, version = replies.with_text(self._reader, self._stream)
        if state is not None and self._scribe.check_reply(state).status in ("completed", "cancelled"):
            raise closed(self.id, state.status)
        first = next((event.body for event in self._reader.stream(self._stream, first_page=1)), None)
        role = self._role = self._role or (first.role if isinstance(first, ReplyStarted) else "assistant")
        self._chunks, self._saved = (state.chunks, [state.text or ""]) if state else (0, [])
        self._saved_tail = "".join(self._saved)[-TAIL_CHARS:]
        self._size = len(values.encode("".join(self._saved)))
        started = ReplyStarted(
            **self._names(self._chunks), role=role, alive_until=later(self._reader.now(), self._abandon_after)
        )
        self._version = self._writer.append([started], expected={self._stream: version}).version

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
            written, taken = self._peek(holds_back=ending is None)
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
                rest = replies.rejoined("".join(self._unsaved[:taken]))[length:]
                self._unsaved[:taken] = [rest]
                self._saved.append(written[:length])
            self._saved_tail = (self._saved_tail + text)[-TAIL_CHARS:]
            self._chunks, self._version = chunks, appended.version
            return appended

    def _why_closed(self) -> DeedlogError:
        try:
            state = replies.standing(self._reader, self._stream)[0]
        except Erased as error:
            return error
        return closed(self.id, state.status if state else "streaming")

    def _peek(self, *, holds_back: bool) -> tuple[str, int]:
        """The text to save, and how many pieces it came from."""
        with self._buffer_lock:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
            if self._closed:
                raise self._closed
            text = replies.rejoined("".join(self._unsaved))
            # The first half of an emoji waits for its second, so that every chunk is valid text.
            is_cut = holds_back and "\ud800" <= text[-1:] <= "\udbff"
            return text[:-1] if is_cut else text, len(self._unsaved)

    def _names(self, chunks: int) -> dict[str, Any]:
        return {
            "conversation": self._scribe.lineage.name,
            "reply": self.id,
            "user": self._scribe.user(),
            "chunks": chunks,
        }


def cancel(scribe: Scribe, reply: str, reason: str | None) -> None:
    """From any process. The writer finds out when it next saves."""
    reader, name = scribe.lineage.reader, scribe.lineage.name
    stream = replies.stream_of(reader, name, reply)

    def once() -> None:
        state, version = replies.standing(reader, stream)
        if state is None:
            raise NotFound(f"There is no reply {reply!r} in {name!r}. Nothing was written.")
        if scribe.check_reply(state).status == "completed":
            raise closed(reply, state.status)
        if state.status != "cancelled":
            ended = ReplyEnded(
                conversation=name,
                reply=reply,
                user=scribe.user(),
                author=scribe.author if reason else None,
                chunks=state.chunks,
                status="cancelled",
                reason=reason,
            )
            scribe.writer().append([ended], expected={stream: version})

    retrying(once)


def closed(reply: str, status: str) -> ReplyClosed:
    what = "has been resumed by another writer" if status == "streaming" else f"is {status}"
    return ReplyClosed(f"The reply {reply!r} {what}. Nothing more was written to it.", status=status)


def too_long() -> LimitExceeded:
    return LimitExceeded(f"A reply may hold {MAX_VALUE_BYTES // MIB} MiB. This text was not added to it.")
