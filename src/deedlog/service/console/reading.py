"""The pages for reading a conversation: its messages from first to last, and its forks side by side."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from msgspec import Struct

from deedlog.events import values
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded, ReplyBody, SummaryAdded
from deedlog.events.limits import MIB
from deedlog.events.messages import answered_ids
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay.reader import Reader
from deedlog.service import formatting
from deedlog.service.console.event_sources import ConversationEvents, merged
from deedlog.service.console.list_filters import ROWS, ListFilter
from deedlog.service.console.message_parts import MessageReader, ShownMessage
from deedlog.service.console.renderer import Html, page, render
from deedlog.service.routes import Flag, Name, OptionalCount, Request, Text

_BEFORE_A_HIT = 10
_MOST_PAGE_BYTES = 4 * MIB  # No message is ever cut. A page of large ones ends early.
_CALLS_REMEMBERED = 100
_MOST_COMPARED = 100


class Entry(Struct, frozen=True):
    """One event in the reading view: a message or summary, a reply that was not finished, or else a marker."""

    event: Event
    time: datetime
    message: ShownMessage | None = None
    reply: ReplyState | None = None
    is_taken_back: bool = False


def entries_of(said: ConversationEvents, reader: Reader, events: list[Event]) -> list[Entry]:
    """For events that are oldest first. Those of runs and effects pass through as markers."""
    messages, abandoned = MessageReader(), said.lineage.at(reader.upto).abandoned()
    has_results = any(isinstance(each.body, MessageAdded) and answered_ids(each.body.message) for each in events)
    before = merged(reader, said.sources, events[0].seq - 1, backward=True) if has_results else iter(())
    for event in reversed(list(islice(before, _CALLS_REMEMBERED))):
        if isinstance(event.body, MessageAdded):
            messages.note_calls(event.body.message)
    return [
        Entry(
            each,
            formatting.time_of(each),
            messages.read(each.body.message) if isinstance(each.body, MessageAdded | SummaryAdded) else None,
            said.reply(each.body.reply) if isinstance(each.body, ReplyBody) else None,
            each.seq in abandoned,
        )
        for each in events
    ]


@page("/conversations/{conversation:str}/messages")
def read(
    request: Request,
    conversation: Name,
    after: OptionalCount = None,
    before: OptionalCount = None,
    around: OptionalCount = None,
    from_end: Flag = False,
) -> Html:
    caller = request.caller
    reader = caller.runtime.reader.at(caller.mem.head)
    said = ConversationEvents(caller, reader, conversation)

    def walk(edge: int, backward: bool) -> Iterator[Event]:
        return merged(reader, said.sources, edge, backward=backward)

    if around is not None:
        events = _take(walk(around - 1, True), _BEFORE_A_HIT)[::-1] + _take(walk(around, False), ROWS - _BEFORE_A_HIT)
    elif before is not None or from_end:
        events = _take(walk(reader.upto if before is None else before - 1, True), ROWS)[::-1]
    else:
        events = _take(walk((after or 0) + 1, False), ROWS)
    events = events or _take(walk(reader.upto, True), ROWS)[::-1]
    return render(
        request,
        "reading",
        name=conversation,
        owner=said.lineage.owner(),
        entries=entries_of(said, reader, events),
        around=around,
        has_earlier=next(walk(events[0].seq - 1, True), None) is not None,
        has_later=next(walk(events[-1].seq + 1, False), None) is not None,
    )


@page("/conversations/{conversation:str}/tree")
def fork_tree(request: Request, conversation: Name, beside: Text = None) -> Html:
    caller, comparison = request.caller, None
    tree = [each for each in caller.conversation(conversation, "own").tree() if caller.sees(each.conversation.user)]
    if beside:
        comparison = caller.mem.conversation(conversation).compare(caller.conversation(beside, "read").id)
    return render(
        request,
        "tree",
        name=conversation,
        # A branch has no number that follows the tree's order, so its place in the tree is its cursor.
        branches=ListFilter(request).page_among("tree", list(enumerate(tree, 1)), limit=500, newest_first=False),
        beside=beside,
        comparison=comparison,
        most=_MOST_COMPARED,
        shown=MessageReader().read,
    )


def _take(events: Iterator[Event], most: int) -> list[Event]:
    taken, size = [], 0
    for event in islice(events, most):
        taken.append(event)
        if (size := size + len(values.encode(event.body))) > _MOST_PAGE_BYTES:
            break
    return taken
