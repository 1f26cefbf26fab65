"""The handle on a conversation, `deedlog.Conversation`. It checks its arguments and delegates to `conversations`."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import reduce
from typing import Any, TypeVar, Unpack

from deedlog.conversations import context_builder, forks, message_pages, reply_writer
from deedlog.conversations.context_builder import Context, TokenCounter
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.conversations.token_estimate import estimate_tokens
from deedlog.events import bodies, conversation_events, message_input, values
from deedlog.events.clock import check_span
from deedlog.events.codec import Event
from deedlog.events.limits import MAX_SEQ, check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.message_input import AnyMessage, Item, NewMessage, Place
from deedlog.events.messages import Message
from deedlog.memory.runtime import Runtime
from deedlog.projections import conversation_state
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay import subscriptions
from deedlog.replay.lineage import Lineage
from deedlog.replay.paging import Page, Paging, Period
from deedlog.storage.writer import Appended

T = TypeVar("T")


class Conversation:
    """A conversation: what was said, in order. It exists from its first event, and belongs to that event's user.

    A conversation that began without a user is shared, and each of its messages carries its writer's user.
    """

    def __init__(self, runtime: Runtime, name: str, user: str | None) -> None:
        self.id, self._runtime, self._asking_as = name, runtime, user
        self._chat_writer = runtime.conversation(name, user)

    def __repr__(self) -> str:
        return f"<conversation {self.id!r}>"

    def append(
        self,
        message: AnyMessage | Item,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store one message, as given. It is on disk when this returns.

        A retry under the same `key` returns the first result. Keys are per conversation, and one that comes with other
        content raises KeyConflict. `time` is when the message was said, if not now, and is local if it has no zone. It
        counts as content, and never decides the order. With `expected_version`, VersionConflict is raised unless
        `version()` is that number.

        Of an `anthropic` Message, the fields beside `role` and `content`, such as `usage`, become the metadata, unless
        you give your own or write through the HTTP client or a streamed reply. A LangChain or Gemini object is stored
        as its `model_dump(mode="json")`, Gemini's without the empty fields. LangChain's `messages_to_dict` and `dumpd`
        are read too.
        """
        return self._chat_writer.add((message_input.checked(message, time, "message"),), key, expected_version)

    def extend(
        self,
        messages: Iterable[AnyMessage | Item],
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store all of the messages, or none. The result's `seq` is that of the last."""
        if taken := message_input.all_checked(messages, time):
            return self._chat_writer.add(taken, key, expected_version)
        return Appended(self._runtime.reader.head().seq, self.version(), 0)

    def describe(self, metadata: dict[str, Any]) -> None:
        """Keep facts about the conversation as a whole, such as a title. They replace the earlier ones."""
        message_input.check_object(metadata, "metadata")
        self._chat_writer.write_unless(
            lambda: values.canonical(self.metadata()) == values.canonical(self._runtime.masked(metadata)),
            lambda names: conversation_events.ConversationDescribed(**names, metadata=metadata),
        )

    def close(self) -> None:
        """Mark the conversation as finished. A later message opens it again."""
        self._chat_writer.write_unless(
            lambda: isinstance(
                self._newest(conversation_events.MessageAdded, conversation_events.ConversationClosed),
                conversation_events.ConversationClosed,
            ),
            lambda names: conversation_events.ConversationClosed(**names),
        )

    def messages(self, *, last: int | None = None) -> list[Message]:
        """The messages, oldest first, as they were given but with secrets masked. `last` limits them to the newest."""
        limit = MAX_SEQ if last is None else check_count(last, "last")
        return self._read(lambda lineage: lineage.newest_messages(limit), is_whole=last is None)

    def page(
        self,
        *,
        role: str | Iterable[str] | None = None,
        kind: str | Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[message_pages.StoredMessage]:
        """Up to `limit` messages from the start, `after` or `before` a cursor, or `from_end`.

        Whatever a message's shape, its `role` counts as "system", "developer", "user" or "assistant", or as "tool" if
        it holds only results. `kind` is "text", "tool_call" or "tool_result". A filter that few messages pass reads on
        until the page is full. A cursor from another query, tenant or history raises InvalidCursor.
        """
        period = Period(since, until)
        return self._read(lambda lineage: message_pages.page(lineage, role, kind, period, **where), is_whole=False)

    def metadata(self) -> dict[str, Any]:
        """What `describe` was last given."""
        described = self._newest(conversation_events.ConversationDescribed)
        return described.metadata if isinstance(described, conversation_events.ConversationDescribed) else {}

    def tool_calls(self) -> list[conversation_state.ObservedCall]:
        """The calls that appear in the messages, each paired with its result."""
        return self._read(lambda lineage: conversation_state.observed_calls(lineage.oldest_first()))

    def timeline(self) -> list[Event]:
        """The conversation's own events, in order."""
        return self._read(lambda lineage: list(lineage.oldest_first()))

    def state(self) -> conversation_state.ConversationState | None:
        """The conversation's user, status and number of messages."""
        return self._chat_writer.read(lambda lineage: reduce(conversation_state.evolve, lineage.own_events(), None))

    def version(self) -> int:
        """The number of the conversation's own events, to give as `expected_version`."""
        return self._runtime.reader.version(self._chat_writer.lineage.stream)

    def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        """A conversation that shares this one's history up to and including the event `at`, or all of it.

        With `at=0` it shares nothing. Forking writes one small event, and doing it again changes nothing. Reading a
        fork takes one more read for each ancestor that it reaches.
        """
        made = Conversation(self._runtime, id, self._asking_as)
        forks.fork(self._chat_writer, made.id, at)
        return made

    def tree(self) -> list[forks.Branch]:
        """Every conversation that has the same root as this one, depth first."""
        return self._chat_writer.read(lambda lineage: forks.tree(lineage, self._runtime.views, self._asking_as))

    def compare(self, other: str) -> forks.Comparison:
        """What this conversation (left) and another (right) hold after the last message that they share."""
        return forks.compare(
            self._chat_writer.snapshot(), self._runtime.conversation(other, self._asking_as).snapshot()
        )

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = reply_writer.FLUSH_EVERY,
        abandon_after: timedelta = reply_writer.ABANDON_AFTER,
    ) -> reply_writer.ReplyWriter:
        """Start a reply that is saved as it arrives, or resume one. Its role is "assistant" by default.

        Raises ReplyClosed if the reply is completed or cancelled. An earlier writer gets that error too, once its reply
        has been cancelled or resumed by another. Readers see only the chunks that have been saved.
        """
        spans = check_span(flush_every, "flush_every"), check_span(abandon_after, "abandon_after")
        return reply_writer.ReplyWriter(
            self._chat_writer, check_name(id, "reply's id"), check_optional_name(role, "role"), *spans
        )

    def follow(self, id: str, *, after: int = 0) -> subscriptions.ReplyFeed:
        """The reply's chunks after the number `after`, live, until it ends.

        The feed's `state` then says how it ended.
        """
        name, seen = check_name(id, "reply's id"), check_count(after, "after")
        return subscriptions.ReplyFeed(self._runtime.reader, self.id, name, seen, self._chat_writer.check_reply)

    def reply(self, id: str) -> ReplyState | None:
        """A streamed reply's status and its text so far."""
        reader = self._chat_writer.readable().reader
        state = subscriptions.read_reply_with_text(
            reader, subscriptions.reply_stream(reader, self.id, check_name(id, "reply's id"))
        )[0]
        return state and self._chat_writer.check_reply(state)

    def cancel_reply(self, id: str, reason: str | None = None) -> None:
        """End a streamed reply without adding a message."""
        reply_writer.cancel_reply(
            self._chat_writer, check_name(id, "reply's id"), check_optional_note(reason, "reason")
        )

    def context(
        self, budget: int, *, count_tokens: TokenCounter = estimate_tokens, record: bool = True, key: str | None = None
    ) -> Context:
        """What to send to the model, within `budget` tokens. It is recorded, unless the memory is read-only.

        A retry under the same `key` gives the messages that were recorded then, or raises KeyConflict if the budget
        differs. System messages come first, unless they were said among the chosen turns. Then come pins, summaries and
        the turns. The work grows with the budget, the oldest chosen turn and the number of system messages, pins and
        summaries, but not with the conversation.

        `count_tokens` is a function of one message. The default counts four bytes of JSON as a token, and media by the
        providers' published rules. An image is 1.2 tokens for each 32-pixel square in OpenAI's shapes (up to 3,000, or
        308 at "low" detail and 12,000 at "original"), 1,120 in Gemini's, and otherwise one for each 28-pixel square (up
        to 4,784). A second of audio is 32 (10 for OpenAI), a second of video 102, and a PDF's page 3,000 (560 for
        Gemini).

        A link or a file's id is never fetched, and counts as one minute or one page. A file that cannot be measured
        counts as a second for each 16 KB of audio or 250 KB of video, or a page for each 100 KB. An image of either
        kind is 1,600 tokens.
        """
        runtime, user = self._runtime, self._chat_writer.user
        writer = runtime.writer if record and runtime.may_write else None
        index = runtime.views if runtime.reader.is_live and runtime.store.views_access == "write" else None
        check_count(budget, "budget")
        return self._read(
            lambda lineage: context_builder.build(lineage, index, writer, user, budget, count_tokens, key)
        )

    def contexts(self) -> list[Event]:
        """The records of the contexts that were built, oldest first."""
        reader = self._chat_writer.snapshot().reader
        records = reader.stream(reader.stream_id("context", self.id))
        return [event for event in records if isinstance(event.body, conversation_events.ContextSupplied)]

    def supplied(self, seq: int) -> Context:
        """Exactly what the context recorded at `seq` held, checked against its hash."""
        return self._read(lambda lineage: context_builder.reproduce(lineage, check_count(seq, "seq")))

    def pin(self, seq: int, *, place: Place = "start") -> None:
        """Keep a message in every context: after the system messages, or just before the newest turn."""
        message_input.check_place(place)
        self._chat_writer.set_pin(seq, place)

    def unpin(self, seq: int) -> None:
        """Take back a pin."""
        self._chat_writer.set_pin(seq, None)

    def correct(self, message: AnyMessage, *, key: str | None = None) -> Appended:
        """Append a message that sets something right, pinned at the end of every context."""
        return self.append(NewMessage(message_input.check_message(message, "message"), pin="end"), key=key)

    def summarize(
        self,
        summary: str | AnyMessage,
        *,
        last: int,
        first: int | None = None,
        key: str | None = None,
        read_at: int | None = None,
    ) -> Appended:
        """Let a summary stand in contexts for the messages `first` (or the very first) to `last`. They are kept.

        Text becomes a system message in the shape of the message `last`, or a user's message for Gemini and Converse.
        Give a whole message to choose for yourself. A newer summary replaces any whose range lies within its own.

        Raises Erased if one of the messages was erased after it may have been read. To be exact, note `mem.head` before
        you read them, and give it as `read_at`. The default is this handle's first read, or its first since such a
        refusal. If the handle has read only pages or nothing, the memory's first read of the conversation and the time
        of `last` count too.
        """
        read_at = None if read_at is None else check_count(read_at, "read_at")
        checked = message_input.check_message({"content": summary} if isinstance(summary, str) else summary, "summary")
        given = summary if isinstance(summary, str) else checked
        return self._chat_writer.summarize(given, first, last, key, read_at)

    def _read(self, query: Callable[[Lineage], T], *, is_whole: bool = True) -> T:
        """For reads that hand out messages from which a summary could be written."""
        if self._runtime.may_write:
            self._chat_writer.note_read(is_whole=is_whole)
        return self._chat_writer.read(query)

    def _newest(self, *kinds: type[bodies.Body]) -> bodies.Body | None:
        """The newest of the conversation's own events that is of one of these types."""
        lineage = self._chat_writer.snapshot()
        own = lineage.reader.stream_newest_first(lineage.stream, 4)
        return next((event.body for event in own if isinstance(event.body, kinds)), None)


def conversation_writer_of(conversation: Conversation) -> ConversationWriter:
    """The writer behind a handle, for code that has to act as that same handle."""
    return conversation._chat_writer  # noqa: SLF001
