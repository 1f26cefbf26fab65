"""What was said. The stored view holds summaries and indexes; messages are read straight from their stream."""

from datetime import datetime

from msgspec import Struct

from deedlog.events.bodies import (
    ConversationBody,
    ConversationClosed,
    ConversationForked,
    ConversationRewound,
    MessageAdded,
    NoteAdded,
    owner_of,
)
from deedlog.events.event import Event
from deedlog.projections.marks import MARKS
from deedlog.projections.projection import Projection, Table, scope
from deedlog.projections.reply import REPLIES


class ConversationState(Struct, frozen=True, gc=False):
    """A fork counts only its own `messages`. It shares `parent`'s history up to the event `forked_at`."""

    id: str
    user: str | None
    status: str  # "open" or "closed"
    messages: int
    first_seq: int
    last_seq: int
    started_at: datetime
    parent: str | None = None
    forked_at: int | None = None


def evolve(state: ConversationState | None, event: Event) -> ConversationState:
    body = event.body
    state = state or _begin(event)
    status, messages = state.status, state.messages
    if isinstance(body, MessageAdded):
        status, messages = "open", messages + 1
    elif isinstance(body, ConversationRewound):
        messages = min(messages, body.messages)
    elif isinstance(body, ConversationClosed):
        status = "closed"
    return ConversationState(
        state.id, state.user, status, messages, state.first_seq, event.seq,
        state.started_at, state.parent, state.forked_at,
    )  # fmt: skip


def _begin(event: Event) -> ConversationState:
    if not isinstance(body := event.body, ConversationBody):
        raise TypeError(f"A conversation cannot start with {event.type}")
    said_at = body.time if isinstance(body, MessageAdded | NoteAdded) else None
    origin = (body.parent, body.at) if isinstance(body, ConversationForked) else (None, None)
    return ConversationState(body.conversation, owner_of(body), "open", 0, event.seq, 0, said_at or event.time, *origin)


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.conversation,) if isinstance(event.body, ConversationBody) else ()


def _fork_keys(event: Event) -> tuple[str, ...]:
    return (event.body.conversation,) if type(event.body) is ConversationForked else ()


def _fork(_: ConversationForked | None, event: Event) -> ConversationForked:
    if not isinstance(event.body, ConversationForked):
        raise TypeError(f"{event.type} is no fork")
    return event.body


CONVERSATIONS = Table("conversations", ConversationState, _keys, evolve, lambda state: state.status)
FORKS = Table(
    "forks",
    ConversationForked,
    _fork_keys,
    _fork,
    lambda fork: scope(fork.root),
    is_index=True,
    about=ConversationForked,
)
CONVERSATION_VIEW = Projection("conversation", 2, (CONVERSATIONS, FORKS, MARKS, REPLIES))
