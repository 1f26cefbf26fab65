"""What was said. The stored view holds a summary; messages are read straight from their stream."""

from datetime import datetime

from msgspec import Struct

from deedlog.events.bodies import ConversationBody, ConversationClosed, MessageAdded
from deedlog.events.event import Event
from deedlog.projections.projection import Projection, Table


class ConversationState(Struct, frozen=True, gc=False):
    id: str
    user: str | None
    status: str  # "open" or "closed"
    messages: int
    first_seq: int
    last_seq: int
    started_at: datetime


def evolve(state: ConversationState | None, event: Event) -> ConversationState:
    body = event.body
    if state is None:
        if not isinstance(body, ConversationBody):
            raise TypeError(f"A conversation cannot start with {event.type}")
        said_at = body.time if isinstance(body, MessageAdded) else None
        state = ConversationState(body.conversation, body.user, "open", 0, event.seq, 0, said_at or event.time)
    status, messages = state.status, state.messages
    if isinstance(body, MessageAdded):
        status, messages = "open", messages + 1
    elif isinstance(body, ConversationClosed):
        status = "closed"
    return ConversationState(state.id, state.user, status, messages, state.first_seq, event.seq, state.started_at)


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.conversation,) if isinstance(event.body, ConversationBody) else ()


CONVERSATIONS = Table("conversations", ConversationState, _keys, evolve, lambda state: state.status)
CONVERSATION_VIEW = Projection("conversation", 1, (CONVERSATIONS,))
