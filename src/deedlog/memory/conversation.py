from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import reduce
from itertools import islice
from typing import Any

from deedlog.events import codec, values
from deedlog.events.bodies import Body, ConversationClosed, ConversationDescribed, MessageAdded, Removed
from deedlog.events.clock import in_utc
from deedlog.events.envelope import Batch
from deedlog.events.errors import InvalidInput, VersionConflict, WrongUser
from deedlog.events.event import Event
from deedlog.events.limits import MAX_BATCH_EVENTS, check_count, check_name, check_optional_name
from deedlog.events.messages import Message
from deedlog.memory.parts import Parts
from deedlog.projections import conversation, observed
from deedlog.writer.writer import Appended, check_batch_length, retrying


class Conversation:
    """What was said. It exists from its first event, and belongs to that event's user, if it has one."""

    def __init__(self, parts: Parts, name: str, user: str | None) -> None:
        self.id = check_name(name, "conversation's id")
        self._parts = parts
        self._stream = parts.reader.stream_id("conversation", name)
        self._user = check_optional_name(user, "user")
        self._has_begun = False

    def __repr__(self) -> str:
        return f"<conversation {self.id!r}>"

    def append(
        self,
        message: Message,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store one message, as given. It is on disk when this returns.

        A retry under the same `key` returns the first result. `time` is when it was said, if not now.
        """
        return self._add((checked(message, "message"),), key, time, expected_version)

    def extend(
        self,
        messages: Iterable[Message],
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store all of the messages, or none. The result's `seq` is that of the last."""
        if taken := _all_checked(messages):
            return self._add(taken, key, time, expected_version)
        return Appended(self._parts.reader.head().seq, self.version(), 0)

    def describe(self, metadata: dict[str, Any]) -> None:
        """Keep facts about the conversation as a whole, such as a title. They replace the earlier ones."""
        checked(metadata, "metadata")
        self._write_unless(
            lambda: values.canonical(self.metadata()) == values.canonical(metadata),
            lambda: ConversationDescribed(conversation=self.id, user=self._user, metadata=metadata),
        )

    def close(self) -> None:
        """Mark the conversation as finished. A later message opens it again."""
        self._write_unless(self._is_closed, lambda: ConversationClosed(conversation=self.id, user=self._user))

    def messages(self, *, last: int | None = None) -> list[Message]:
        """Oldest first, exactly as they were given."""
        if last is None:
            return [event.body.message for event in self._events() if isinstance(event.body, MessageAdded)]
        last = check_count(last, "last")
        newest = (e.body.message for e in self._newest_first(last) if isinstance(e.body, MessageAdded))
        return list(islice(newest, last))[::-1]

    def metadata(self) -> dict[str, Any]:
        described = (e.body.metadata for e in self._newest_first(16) if isinstance(e.body, ConversationDescribed))
        return next(described, {})

    def tool_calls(self) -> list[observed.ObservedCall]:
        """The calls that appear in the messages, each paired with its result."""
        return observed.observed_calls(self._events())

    def timeline(self) -> list[Event]:
        return list(self._events())

    def state(self) -> conversation.ConversationState | None:
        return reduce(conversation.evolve, self._events(), None)

    def version(self) -> int:
        """The number of its events, to give as `expected_version`."""
        return self._parts.reader.version(self._stream)

    def _owner(self) -> str | None:
        """The user that new events carry. Once the first event is known, this cannot change."""
        if not self._has_begun:
            events = self._parts.reader.stream(self._stream, first_page=1)
            if first := next((event for event in events if not isinstance(event.body, Removed)), None):
                if first.body.user is not None and self._user not in (None, first.body.user):
                    raise WrongUser(
                        f"The conversation {self.id!r} belongs to another user. Nothing was read or written."
                    )
                self._user, self._has_begun = self._user or first.body.user, True
        return self._user

    def _add(
        self,
        messages: Sequence[Message],
        key: str | None,
        time: datetime | None,
        expected_version: int | None,
    ) -> Appended:
        writer = self._parts.writer
        if not self._has_begun:
            self._owner()
            if not self._has_begun and expected_version is None:
                # Two users may be starting it at once. The loser has to look at who won.
                try:
                    return writer.commit(self._stage(messages, key, time, 0), key)
                except VersionConflict:
                    self._owner()
        return writer.commit(self._stage(messages, key, time, expected_version), key)

    def _stage(
        self,
        messages: Sequence[Message],
        key: str | None,
        time: datetime | None,
        expected_version: int | None,
    ) -> Batch:
        said_at = None if time is None else in_utc(time)
        added = [MessageAdded(conversation=self.id, user=self._user, message=m, time=said_at) for m in messages]
        expected = (
            None if expected_version is None else {self._stream: check_count(expected_version, "expected_version")}
        )
        return self._parts.writer.prepare(added, key, expected, self._stream)

    def _write_unless(self, is_so: Callable[[], bool], body: Callable[[], Body]) -> None:
        writer = self._parts.writer

        def once() -> None:
            version = self.version()
            self._owner()
            if not is_so():
                writer.append([body()], expected={self._stream: version})

        retrying(once)

    def _is_closed(self) -> bool:
        marks = (e.body for e in self._newest_first(1) if isinstance(e.body, MessageAdded | ConversationClosed))
        return isinstance(next(marks, None), ConversationClosed)

    def _events(self) -> Iterator[Event]:
        return self._whole(self._parts.reader.stream(self._stream))

    def _newest_first(self, expecting: int) -> Iterator[Event]:
        return self._whole(self._parts.reader.stream_newest_first(self._stream, expecting))

    def _whole(self, events: Iterator[Event]) -> Iterator[Event]:
        if self._user is not None:
            self._owner()
        for event in events:
            if type(event.body) is Removed:
                raise codec.damaged(event.seq)  # A conversation is never silently shorter.
            yield event


def checked(message: Message, what: str) -> Message:
    if not isinstance(message, dict):
        raise InvalidInput(f"{what} must be a dict, not {type(message).__name__}. Nothing was written.")
    values.check(message, what)
    return message


def _all_checked(messages: Iterable[Message]) -> list[Message]:
    if isinstance(messages, dict | str) or not isinstance(messages, Iterable):
        raise InvalidInput("extend takes a list of messages. Nothing was written; use append for one.")
    taken = list(islice(messages, MAX_BATCH_EVENTS + 1))
    check_batch_length(len(taken))
    return [checked(message, f"messages[{index}]") for index, message in enumerate(taken)]
