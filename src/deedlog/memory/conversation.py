from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import reduce
from itertools import islice
from typing import Any, Unpack

from deedlog.conversations import context, forks, pages, streaming, summaries
from deedlog.conversations.context import Context, TokenCounter
from deedlog.conversations.scribe import Scribe
from deedlog.conversations.token_estimate import estimate_tokens
from deedlog.events import bodies, items, values
from deedlog.events.clock import check_span
from deedlog.events.event import Event
from deedlog.events.items import Item, NewMessage, Place
from deedlog.events.limits import check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.messages import Message
from deedlog.events.sdk_messages import AnyMessage
from deedlog.memory.parts import Parts
from deedlog.projections import conversation, observed
from deedlog.projections.reply import ReplyState
from deedlog.replay import replies
from deedlog.replay.lineage import Lineage
from deedlog.replay.paging import Page, Paging, Period
from deedlog.writer.writer import Appended, retrying


class Conversation:
    """What was said. It exists from its first event, and belongs to that event's user, if it has one."""

    def __init__(self, parts: Parts, name: str, user: str | None) -> None:
        self.id = check_name(name, "conversation's id")
        self._parts = parts
        self._asking_as = check_optional_name(user, "user")
        self._scribe = Scribe(Lineage(parts.reader, name), lambda: parts.writer, user)
        self._reading = summaries.Reading()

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

        A retry under the same `key` returns the first result. `time` is when it was said, if not now.
        """
        return self._scribe.add((items.checked(message, time, "message"),), key, expected_version)

    def extend(
        self,
        messages: Iterable[AnyMessage | Item],
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store all of the messages, or none. The result's `seq` is that of the last."""
        if taken := items.all_checked(messages, time):
            return self._scribe.add(taken, key, expected_version)
        return Appended(self._parts.reader.head().seq, self.version(), 0)

    def describe(self, metadata: dict[str, Any]) -> None:
        """Keep facts about the conversation as a whole, such as a title. They replace the earlier ones."""
        items.check_object(metadata, "metadata")
        self._scribe.write_unless(
            lambda: values.canonical(self.metadata()) == values.canonical(self._parts.masked(metadata)),
            lambda names: bodies.ConversationDescribed(**names, metadata=metadata),
        )

    def close(self) -> None:
        """Mark the conversation as finished. A later message opens it again."""
        self._scribe.write_unless(
            lambda: isinstance(self._newest(bodies.MessageAdded, bodies.ConversationClosed), bodies.ConversationClosed),
            lambda names: bodies.ConversationClosed(**names),
        )

    def messages(self, *, last: int | None = None) -> list[Message]:
        """Oldest first, exactly as they were given."""
        if last is None:
            return [event.body.message for event in self._events() if isinstance(event.body, bodies.MessageAdded)]
        events = self._read().newest_first(last := check_count(last, "last"))
        return list(islice((e.body.message for e in events if isinstance(e.body, bodies.MessageAdded)), last))[::-1]

    def page(
        self,
        *,
        role: str | Iterable[str] | None = None,
        kind: str | Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[pages.StoredMessage]:
        """Up to `limit` messages from the start, `after` or `before` a cursor, or `from_end`."""
        return pages.page(self._read(), role, kind, Period(since, until), **where)

    def metadata(self) -> dict[str, Any]:
        """What `describe` was last given."""
        described = self._newest(bodies.ConversationDescribed)
        return described.metadata if isinstance(described, bodies.ConversationDescribed) else {}

    def tool_calls(self) -> list[observed.ObservedCall]:
        """The calls that appear in the messages, each paired with its result."""
        return observed.observed_calls(self._events())

    def timeline(self) -> list[Event]:
        """Its own events, in order."""
        return list(self._events())

    def state(self) -> conversation.ConversationState | None:
        """Its user, status and number of messages."""
        return reduce(conversation.evolve, self._scribe.readable().own_events(), None)

    def version(self) -> int:
        """The number of its own events, to give as `expected_version`."""
        return self._parts.reader.version(self._scribe.lineage.stream)

    def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        """A conversation that shares this one's history up to and including the event `at`, or all of it."""
        made = Conversation(self._parts, id, self._asking_as)
        forks.fork(self._scribe, made.id, at)
        return made

    def tree(self) -> list[forks.Branch]:
        """Every conversation that shares its root, depth first."""
        return forks.tree(self._scribe.readable(), self._parts.views, self._asking_as)

    def compare(self, other: str) -> forks.Comparison:
        """What this conversation (left) and another (right) hold after the last message that they share."""
        return forks.compare(
            self._scribe.readable(), Conversation(self._parts, other, self._asking_as)._scribe.readable()
        )

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = streaming.FLUSH_EVERY,
        abandon_after: timedelta = streaming.ABANDON_AFTER,
    ) -> streaming.ReplyWriter:
        """Start a reply that is saved as it arrives, or resume one. Its role is "assistant" by default."""
        spans = check_span(flush_every, "flush_every"), check_span(abandon_after, "abandon_after")
        return streaming.ReplyWriter(
            self._scribe, check_name(id, "reply's id"), check_optional_name(role, "role"), *spans
        )

    def follow(self, id: str, *, after: int = 0) -> replies.Follower:
        """The reply's chunks after the number `after`, live, until it ends."""
        name, seen = check_name(id, "reply's id"), check_count(after, "after")
        return replies.Follower(self._parts.reader, self.id, name, seen, self._scribe.check_reply)

    def reply(self, id: str) -> ReplyState | None:
        """A streamed reply's status and its text so far."""
        reader = self._scribe.readable().reader
        state = replies.with_text(reader, replies.stream_of(reader, self.id, check_name(id, "reply's id")))[0]
        return state and self._scribe.check_reply(state)

    def cancel_reply(self, id: str, reason: str | None = None) -> None:
        """End a streamed reply without adding a message."""
        streaming.cancel(self._scribe, check_name(id, "reply's id"), check_optional_note(reason, "reason"))

    def context(
        self, budget: int, *, count_tokens: TokenCounter = estimate_tokens, record: bool = True, key: str | None = None
    ) -> Context:
        """What to send to the model, within `budget` tokens. It is recorded, unless the memory is read-only.

        A retry under the same `key` gives the messages that were recorded then.
        """
        parts, lineage, user = self._parts, self._read(), self._scribe.user()
        writer = parts.writer if record and parts.may_write else None
        index = parts.views if parts.reader.is_live and parts.store.views_access == "write" else None
        return context.build(lineage, index, writer, user, check_count(budget, "budget"), count_tokens, key)

    def contexts(self) -> list[Event]:
        """The records of what was supplied, oldest first."""
        reader = self._scribe.readable().reader
        records = reader.stream(reader.stream_id("context", self.id))
        return [event for event in records if isinstance(event.body, bodies.ContextSupplied)]

    def supplied(self, seq: int) -> Context:
        """Exactly what the context recorded at `seq` held, checked against its hash."""
        return context.reproduce(self._read(), check_count(seq, "seq"))

    def pin(self, seq: int, *, place: Place = "start") -> None:
        """Keep a message in every context: after the system messages, or just before the newest turn."""
        items.check_place(place)
        self._set_pin(seq, place)

    def unpin(self, seq: int) -> None:
        """Take back a pin."""
        self._set_pin(seq, None)

    def correct(self, message: AnyMessage, *, key: str | None = None) -> Appended:
        """Append a message that sets something right, pinned at the end of every context."""
        return self.append(NewMessage(items.check_message(message, "message"), pin="end"), key=key)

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

        Raises Erased if one of them was erased after it may have been read. `read_at` is `mem.head` from before you
        read them; by default it is that of this handle's first read.
        """
        read_at = None if read_at is None else check_count(read_at, "read_at")
        checked = items.check_message({"content": summary} if isinstance(summary, str) else summary, "summary")
        given = summary if isinstance(summary, str) else checked
        return retrying(lambda: summaries.add(self._scribe, given, first, last, key, self._reading, read_at))

    def _set_pin(self, seq: int, place: str | None, key: str | None = None) -> None:
        retrying(lambda: summaries.pin(self._scribe, seq, place, key))

    def _events(self) -> Iterator[Event]:
        return self._read().oldest_first()

    def _read(self) -> Lineage:
        """For reads that hand out messages, from which a summary could be written."""
        if self._parts.may_write:
            self._reading.begin(self._parts.reader)
        return self._scribe.readable()

    def _newest(self, *kinds: type[bodies.Body]) -> bodies.Body | None:
        """Among its own events."""
        own = self._parts.reader.stream_newest_first(self._scribe.readable().stream, 4)
        return next((event.body for event in own if isinstance(event.body, kinds)), None)
