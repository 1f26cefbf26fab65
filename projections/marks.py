"""What a context needs from far back: system messages, pins and summaries. Indexed, so it need not search."""

from msgspec import Struct

from deedlog.events.bodies import MessageAdded, MessagePinned, SummaryAdded
from deedlog.events.event import Event
from deedlog.events.messages import holds_instructions
from deedlog.projections.projection import Table, scope


class Mark(Struct, frozen=True, gc=False):
    """The event `seq` says something about the messages `first` to `last`."""

    conversation: str
    kind: str  # "system", "summary", a pin at the "start" or "end", or "unpinned"
    seq: int
    first: int
    last: int


def mark_of(event: Event) -> Mark | None:
    body = event.body
    if type(body) is MessageAdded:
        kind = body.pin or ("system" if holds_instructions(body.message) else None)
        return Mark(body.conversation, kind, event.seq, event.seq, event.seq) if kind else None
    if type(body) is MessagePinned:
        return Mark(body.conversation, body.place or "unpinned", event.seq, body.target, body.target)
    if type(body) is SummaryAdded:
        return Mark(body.conversation, "summary", event.seq, body.first, body.last)
    return None


def _evolve(_: Mark | None, event: Event) -> Mark:
    if (mark := mark_of(event)) is None:
        raise TypeError(f"{event.type} marks nothing")
    return mark


def _keys(event: Event) -> tuple[str, ...]:
    return (str(event.seq),) if mark_of(event) else ()


MARKS = Table("marks", Mark, _keys, _evolve, lambda mark: scope(mark.conversation), is_index=True)
