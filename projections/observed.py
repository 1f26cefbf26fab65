"""Tool calls that appear in messages. They were observed; nothing here can lead to performing one."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import messages
from deedlog.events.bodies import MessageAdded
from deedlog.events.event import Event
from deedlog.events.message_types import CALLS, RESULTS
from deedlog.projections.projection import Table


class ObservedCall(Struct, frozen=True):
    conversation: str
    seq: int
    id: str
    tool: str
    arguments: Any
    result_seq: int | None = None
    status: str = "observed"


class ObservedCalls(Struct, frozen=True):
    """The tally for one conversation."""

    conversation: str
    calls: int = 0
    results: int = 0


def observed_calls(events: Iterable[Event]) -> list[ObservedCall]:
    """Call ids repeat in real traffic, so a result answers the nearest open call with its id."""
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


def _keys(event: Event) -> tuple[str, ...]:
    body = event.body
    return (body.conversation,) if isinstance(body, MessageAdded) and messages.uses_tools(body.message) else ()


def _evolve(state: ObservedCalls | None, event: Event) -> ObservedCalls:
    if not isinstance(body := event.body, MessageAdded):
        raise TypeError(f"{event.type} holds no tool call")
    state = state or ObservedCalls(body.conversation)
    return ObservedCalls(
        body.conversation,
        state.calls + len(messages.calls(body.message)),
        state.results + len(messages.answered_ids(body.message)),
    )


OBSERVED = Table("observed", ObservedCalls, _keys, _evolve, lambda _: "observed")
