"""Saving a conversation's record, and making its messages agree with the saved history in the same commit."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from msgspec import Struct
from pydantic_ai.conversation_store import ConversationConflict

from deedlog.adapters.pydantic_ai import saved_history, stored_messages
from deedlog.adapters.pydantic_ai.saved_history import Save
from deedlog.conversations.conversation_writer import ConversationFields, ConversationWriter
from deedlog.conversations.forks import root_of
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationBody, ConversationForked, MessageAdded
from deedlog.events.errors import InvalidInput
from deedlog.events.framework_events import HistoryEntry, HistoryEntryAdded, HistoryPaused, HistorySaved, TypeAt
from deedlog.events.messages import Message
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import Transaction

Dumped = tuple[Any, list[TypeAt]]


class NewEntry(Struct, frozen=True):
    """An entry to save, with its message as JSON and the types that this loses."""

    id: str
    parent: str | None
    message: Message
    types: list[TypeAt]


class HistoryWriter:
    """One save of one conversation, within a transaction. `previous` is its newest save."""

    def __init__(self, conversation: ConversationWriter, transaction: Transaction, previous: Save | None) -> None:
        self._lineage = Lineage(conversation.lineage.reader, conversation.lineage.name)
        self._reader, self._transaction, self._previous = self._lineage.reader, transaction, previous
        self._version = transaction.version(self._lineage.stream)
        self._names: ConversationFields = conversation.fields()
        if self._names["shared"]:
            raise InvalidInput(
                f"The conversation {self._lineage.name!r} was recorded without a user, so forgetting this one would "
                "not reach it. Nothing was written; give the run a `user_id`, or save it without a scope."
            )

    def save(
        self,
        record: Dumped | None,
        paused: Dumped | None,
        head: str | None,
        new: Sequence[NewEntry],
        forked_from: str | None,
    ) -> None:
        """Without a `record`, the conversation is deleted. `forked_from` is set only when a fork begins."""
        base, key = new[0].parent if new else head, None
        if base is not None and saved_history.conversation_of(self._reader, base) is None:
            raise ConversationConflict(self._lineage.name)
        if forked_from is not None:
            bodies, kept = [self._fork(forked_from, base)], list[Event]()
        else:
            unsaved, missing = self._since(base)
            kept = [] if missing else self._recorded_among(unsaved, new)
            bodies, key = stored_messages.rewind(self._lineage, self._names, unsaved[len(kept) :])
            bodies += (stored_messages.added(self._names, self._message(each), {}, each.seq) for each in missing)
        versions = [each.version for each in kept]
        for each in new[len(kept) :]:
            bodies.append(stored_messages.added(self._names, each.message, {}))
            versions.append(self._version + len(bodies))
        if paused:
            bodies.append(HistoryPaused(**self._names, requests=paused[0], types=paused[1]))
        erasures = self._transaction.erasures
        is_counted = self._previous and self._previous.body.erasures == erasures
        saved = HistorySaved(
            **self._names,
            record=record and record[0],
            types=record[1] if record else [],
            head=head,
            entries=[HistoryEntry(e.id, e.parent, at, e.types) for e, at in zip(new, versions, strict=True)],
            paused=self._version + len(bodies) if paused else None,
            erasures=erasures,
            erased=self._previous.body.erased if self._previous and is_counted else count_erased(self._lineage),
        )
        name, user = self._lineage.name, self._names["user"]
        index = (HistoryEntryAdded(entry=each.id, conversation=name, user=user) for each in new)
        self._transaction.append([*bodies, saved, *index], key=key)

    def _since(self, base: str | None) -> tuple[list[Event], list[Event]]:
        """The conversation's messages that are not in the history up to `base`, and those of it that it lacks."""
        shown = (each for each in self._lineage.newest_first(16) if stored_messages.about(each) is not None)
        if (previous := self._previous) and previous.body.head == base:
            return list(takewhile(lambda each: each.seq > previous.history_seq, shown))[::-1], []
        line = [each.event for each in saved_history.chain(self._reader, base) if each.event]
        places, unsaved = {each.seq: at for at, each in enumerate(line)}, list[Event]()
        for event in shown:
            original = isinstance(event.body, MessageAdded) and event.body.repeats
            if (place := places.get(original or event.seq)) is not None:
                return unsaved[::-1], line[:place][::-1]
            unsaved.append(event)
        return unsaved[::-1], line[::-1]

    def _recorded_among(self, unsaved: list[Event], new: Sequence[NewEntry]) -> list[Event]:
        """The first of the new messages, as far as the capability has recorded exactly those already."""

        def is_same(pair: tuple[Event, NewEntry]) -> bool:
            event, entry = pair
            is_own = event.stream == self._lineage.stream and not getattr(event.body, "repeats", None)
            return is_own and values.encode(self._message(event)) == values.encode(entry.message)

        return [event for event, _ in takewhile(is_same, zip(unsaved, new, strict=False))]

    def _fork(self, source: str, base: str | None) -> Body:
        """When a message was first stored, the history up to it was the conversation's. So the fork begins there."""
        if self._version:
            raise ConversationConflict(self._lineage.name, message=f"The id {self._lineage.name!r} has been used.")
        root = root_of(Lineage(self._reader, source))
        point = next((each.event for each in saved_history.chain(self._reader, base) if each.event), None)
        parent = point.body.conversation if point and isinstance(point.body, ConversationBody) else root
        at, version = (point.seq, point.version) if point else (0, 0)
        return ConversationForked(**self._names, parent=parent, root=root, at=at, at_version=version)

    def _message(self, event: Event) -> Message:
        return stored_messages.message_of(self._lineage, event)


def count_erased(lineage: Lineage) -> int:
    return sum(1 for _ in lineage.erased())
