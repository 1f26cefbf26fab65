"""Pydantic AI's messages in a conversation, as both the capability and the store write them."""

from collections.abc import Sequence
from typing import Any

from deedlog.conversations.conversation_writer import ConversationFields
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationRewound, MessageAdded, StateMessageAdded
from deedlog.events.messages import Message
from deedlog.events.ports import PAGE_EVENTS
from deedlog.events.ranges import Ranges
from deedlog.replay import lineage as lineages
from deedlog.replay.lineage import Lineage

_OURS = "pydantic_ai"  # In a message's metadata. The application's own messages lack it, and are left alone.


def about(event: Event) -> dict[str, Any] | None:
    """What the adapter has noted of a message. None if the event is not one of its messages."""
    found = (event.body.metadata or {}).get(_OURS) if isinstance(event.body, MessageAdded) else None
    return found if isinstance(found, dict) else None


def message_of(lineage: Lineage, event: Event) -> Message:
    """A message with its secrets."""
    return lineage.reader.unseal(event.body).message if isinstance(event.body, MessageAdded) else {}


def added(
    names: ConversationFields, message: Message, noted: dict[str, Any], repeats: int | None = None
) -> StateMessageAdded:
    # A response that is stored twice has been paid for once, and `mem.usage` knows that by its id.
    reply = {"id": f"{message.get('run_id')} {message.get('timestamp')}"} if "usage" in message else {}
    return StateMessageAdded(**names, message=message, metadata={_OURS: noted} | reply, repeats=repeats)


def rewind(lineage: Lineage, names: ConversationFields, events: Sequence[Event]) -> tuple[list[Body], str | None]:
    """The event that takes these messages out of the history, if there are any, and the key of the batch it begins."""
    if not events:
        return [], None
    gone = Ranges.of(sorted(each.seq for each in events))
    own = (each for each in lineage.newest_first(PAGE_EVENTS) if each.stream == lineage.stream)
    kept = sum(isinstance(each.body, MessageAdded) and each.seq not in gone for each in own)
    number = len(list(lineages.read_rewinds(lineage.reader, lineage.stream))) + 1
    return [ConversationRewound(**names, abandons=list(gone.pairs), messages=kept)], lineages.rewind_key(number)
