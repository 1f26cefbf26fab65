"""Forks of a conversation: making one, listing the tree of them, and comparing two branches."""

from msgspec import Struct

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.conversations.message_pages import StoredMessage, stored_messages
from deedlog.events.conversation_events import (
    ConversationBody,
    ConversationForked,
    ConversationRewound,
    MessageAdded,
    MessagePinned,
    NoteAdded,
    SummaryAdded,
)
from deedlog.events.errors import KeyConflict, NotFound, VersionConflict
from deedlog.events.guards import Guard
from deedlog.events.limits import check_count
from deedlog.projections.conversation_state import CONVERSATION_VIEW, CONVERSATIONS, FORKS, ConversationState
from deedlog.projections.projection import scope
from deedlog.replay.lineage import Lineage
from deedlog.replay.stored_views import Views

_HISTORY = (MessageAdded, NoteAdded, MessagePinned, SummaryAdded, ConversationRewound)


class Branch(Struct, frozen=True):
    """One conversation in a tree of forks. The root has `depth` 0."""

    depth: int
    conversation: ConversationState


class Comparison(Struct, frozen=True):
    """The last message that two conversations share, if any, and what each has after it."""

    shared: StoredMessage | None
    left: list[StoredMessage]
    right: list[StoredMessage]


def fork(chat_writer: ConversationWriter, name: str, at: int | None) -> None:
    """Starts the conversation `name` from the event `at`, or from the end. It appends one small event."""
    lineage, writer, user = chat_writer.lineage, chat_writer.writer(), chat_writer.user()
    root = root_of(lineage)
    if at is None:
        point = next((e for e in lineage.newest_first(4) if isinstance(e.body, _HISTORY)), None)
    elif check_count(at, "at") == 0:
        point = None
    elif (point := lineage.place(at)) is None or point.is_erased:
        raise NotFound(f"Event {at} is not in the history of {lineage.name!r}. Nothing was written.")
    parent = point.body.conversation if point and isinstance(point.body, ConversationBody) else root
    seq, version = (point.seq, point.version) if point else (0, 0)
    body = ConversationForked(
        conversation=name,
        user=user,
        parent=parent,
        root=root,
        at=seq,
        at_version=version,
        all_of=lineage.name if at is None else None,
    )
    try:
        writer.append([body], expected={writer.stream_of(body): 0})
    except VersionConflict:
        first = Lineage(lineage.reader, name).first_own_event()
        made = first.body if first and isinstance(first.body, ConversationForked) and name != lineage.name else None
        # A retry without `at` may find that the conversation has gone on since.
        is_retry = made and ((made.root, made.at) == (root, seq) or (at is None and made.all_of == lineage.name))
        if first is None or not is_retry:
            cause = "exists, and is not that fork" if first else "has been forgotten, and a fork needs an unused name"
            raise KeyConflict(
                f"The conversation {name!r} {cause}. Nothing was written; give it another name.",
                key=name,
                seq=first.seq if first else 0,
            ) from None
        writer.count(Guard.DUPLICATE_ABSORBED, first.seq)


def root_of(lineage: Lineage) -> str:
    """The name of the conversation that this one was first forked from, or its own. Raises if it does not exist."""
    if (first := lineage.first_own_event()) is None:
        raise NotFound(f"There is no conversation {lineage.name!r}. Nothing was written.")
    return first.body.root if isinstance(first.body, ConversationForked) else lineage.name


def tree(lineage: Lineage, views: Views, user: str | None) -> list[Branch]:
    """The forks with the same root, without other users'. Flat and depth first, so that no depth is too great."""
    root = root_of(lineage)
    made = list(views.states(CONVERSATION_VIEW, FORKS, [scope(root)]))
    states = views.get(CONVERSATION_VIEW, CONVERSATIONS, [root, *(each.conversation for each in made)])
    children: dict[str, list[str]] = {}
    for each in sorted(made, key=lambda each: each.at):
        children.setdefault(each.parent, []).append(each.conversation)
    branches, waiting = [], [(0, root)]
    while waiting:
        depth, name = waiting.pop()
        if name in states and (user is None or states[name].user in (None, user)):
            branches.append(Branch(depth, states[name]))
        waiting += ((depth + 1, child) for child in reversed(children.get(name, ())))
    return branches


def compare(left: Lineage, right: Lineage) -> Comparison:
    """Walks both histories back until they meet, so what they share is never read."""
    for lineage in (left, right):
        root_of(lineage)
    lefts, rights = (stored_messages(lineage.newest_first(64)) for lineage in (left, right))
    one, other = next(lefts, None), next(rights, None)
    only_left, only_right = [], []
    while True:
        if one and (other is None or one.seq > other.seq):
            only_left.append(one)
            one = next(lefts, None)
        elif other and (one is None or other.seq > one.seq):
            only_right.append(other)
            other = next(rights, None)
        else:
            return Comparison(one, only_left[::-1], only_right[::-1])
