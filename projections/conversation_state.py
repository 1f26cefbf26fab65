"""The conversation view: a summary row for each conversation, and indexes of forks, pins, replies and threads.

Messages themselves are in no view. They are read straight from their stream.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import messages
from deedlog.events.codec import Event
from deedlog.events.conversation_events import (
    ConversationBody,
    ConversationClosed,
    ConversationForked,
    ConversationRewound,
    MessageAdded,
    MessagePinned,
    NoteAdded,
    ReplyBody,
    ReplyEnded,
    ReplyProgressed,
    SummaryAdded,
    owner_of,
)
from deedlog.events.framework_events import GraphCheckpointed
from deedlog.events.message_types import CALLS, RESULTS
from deedlog.events.messages import has_instructions
from deedlog.projections.projection import Projection, Table, scope


class ContextMark(Struct, frozen=True, gc=False):
    """Something that a context needs from far back: a system message, a pin or a summary.

    The event `seq` says so of the messages `first` to `last`. Marks are indexed, so a context need not search for them.
    """

    conversation: str
    kind: str  # "system", "summary", a pin at the "start" or "end", or "unpinned"
    seq: int
    first: int
    last: int


def mark_of(event: Event) -> ContextMark | None:
    body = event.body
    if type(body) is MessageAdded:
        kind = body.pin or ("system" if has_instructions(body.message) else None)
        return ContextMark(body.conversation, kind, event.seq, event.seq, event.seq) if kind else None
    if type(body) is MessagePinned:
        return ContextMark(body.conversation, body.place or "unpinned", event.seq, body.target, body.target)
    if type(body) is SummaryAdded:
        return ContextMark(body.conversation, "summary", event.seq, body.first, body.last)
    return None


def _evolve_mark(_: ContextMark | None, event: Event) -> ContextMark:
    if (mark := mark_of(event)) is None:
        raise TypeError(f"{event.type} marks nothing")
    return mark


def _mark_keys(event: Event) -> tuple[str, ...]:
    return (str(event.seq),) if mark_of(event) else ()


MARKS = Table("marks", ContextMark, _mark_keys, _evolve_mark, lambda mark: scope(mark.conversation), is_index=True)


class ObservedCall(Struct, frozen=True):
    """A tool call that appears in a conversation's messages. Observing a call never leads to performing it."""

    conversation: str
    seq: int
    id: str
    tool: str
    arguments: Any
    result_seq: int | None = None
    status: str = "observed"


class ObservedCalls(Struct, frozen=True):
    """How many tool calls and results one conversation's messages hold."""

    conversation: str
    calls: int = 0
    results: int = 0


def observed_calls(events: Iterable[Event]) -> list[ObservedCall]:
    """Pair each call with its result. Ids repeat in real traffic, so a result answers the nearest open call."""
    found: list[ObservedCall] = []
    unanswered: dict[str, list[int]] = {}
    for event in events:
        if not isinstance(body := event.body, MessageAdded):
            continue
        for part in messages.parts(body.message):
            if part.kind in CALLS:
                unanswered.setdefault(part.key, []).append(len(found))
                found.append(ObservedCall(body.conversation, event.seq, part.id, part.name, part.arguments))
            elif part.kind in RESULTS and (waiting := unanswered.get(part.key)):
                # Parallel calls that share an id are answered in their own order.
                nearest = [i for i in waiting if found[i].seq == found[waiting[-1]].seq]
                index = next((i for i in nearest if found[i].id == part.id), nearest[0])
                waiting.remove(index)
                found[index] = replace(found[index], result_seq=event.seq)
    return found


def _call_keys(event: Event) -> tuple[str, ...]:
    body = event.body
    return (body.conversation,) if isinstance(body, MessageAdded) and messages.uses_tools(body.message) else ()


def _evolve_calls(state: ObservedCalls | None, event: Event) -> ObservedCalls:
    if not isinstance(body := event.body, MessageAdded):
        raise TypeError(f"{event.type} holds no tool call")
    state = state or ObservedCalls(body.conversation)
    return ObservedCalls(
        body.conversation,
        state.calls + len(messages.calls(body.message)),
        state.results + len(messages.answered_ids(body.message)),
    )


OBSERVED = Table("observed", ObservedCalls, _call_keys, _evolve_calls, lambda _: "observed")


class ReplyState(Struct, frozen=True, kw_only=True):
    """How a streamed reply stands. `text` is filled in only when one reply is read by itself."""

    conversation: str
    id: str
    user: str | None
    status: str  # "streaming", "completed", "cancelled" or "abandoned"
    chunks: int
    last_seq: int
    alive_until: datetime | None = None
    message_seq: int | None = None
    reason: str | None = None
    text: str | None = None

    def by_the_clock(self, now: datetime) -> "ReplyState":
        """The reply as of `now`. A writer that dies records nothing, so a long silence marks it abandoned."""
        is_silent = self.alive_until is not None and now >= self.alive_until
        return replace(self, status="abandoned") if is_silent else self


def state_after(event: Event) -> ReplyState:
    """A reply's state, which its newest event alone decides."""
    if not isinstance(body := event.body, ReplyBody):
        raise TypeError(f"{event.type} does not belong to a reply")
    state = ReplyState(
        conversation=body.conversation,
        id=body.reply,
        user=body.user,
        status="streaming",
        chunks=body.chunks,
        last_seq=event.seq,
    )
    if isinstance(body, ReplyEnded):
        # The message is written just before the end, in the same batch.
        message_seq = event.seq - 1 if body.status == "completed" else None
        return replace(state, status=body.status, reason=body.reason, message_seq=message_seq)
    return replace(state, alive_until=body.alive_until) if isinstance(body, ReplyProgressed) else state


def _reply_keys(event: Event) -> tuple[str, ...]:
    return (event.body.address,) if isinstance(event.body, ReplyBody) else ()


REPLIES = Table(
    "replies", ReplyState, _reply_keys, lambda _, event: state_after(event), lambda state: state.status, about=ReplyBody
)


class ConversationState(Struct, frozen=True, gc=False):
    """A conversation's owner, status and size.

    A fork counts only its own `messages`. It shares `parent`'s history up to the event `forked_at`.
    """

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


class GraphThread(Struct, frozen=True):
    """A LangGraph thread that has a checkpoint, and its user."""

    id: str
    user: str | None


def _thread_keys(event: Event) -> tuple[str, ...]:
    return (event.body.conversation,) if isinstance(event.body, GraphCheckpointed) else ()


def _evolve_thread(state: GraphThread | None, event: Event) -> GraphThread:
    return state if state and state.user else GraphThread(_thread_keys(event)[0], event.body.user)


# The colon keeps the name free for a user's view.
THREADS = Table(
    "graph:threads", GraphThread, _thread_keys, _evolve_thread, lambda _: "", is_index=True, about=GraphCheckpointed
)
CONVERSATION_VIEW = Projection("conversation", 3, (CONVERSATIONS, FORKS, MARKS, REPLIES, THREADS))
