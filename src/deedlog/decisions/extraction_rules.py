"""The rules for applying what a model has read in a message to the facts of that message's user.

A message may be read long after it was said, so it never overrules anything that came after it.
"""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import fact_rules
from deedlog.decisions.fact_rules import FactDecision
from deedlog.events.fact_events import FactRetired, FactStated
from deedlog.projections.fact_state import FactState, comparable_text


class FactChange(Struct, frozen=True, kw_only=True):
    """An addition, a replacement of the facts in `retires`, or with no `text` their retraction.

    The first of `sources` is the message that was read.
    """

    text: str | None
    kind: str
    retires: list[int]
    sources: list[int]


def is_later(fact_state: FactState, fact: int, said_at: datetime, message: int) -> bool:
    """Whether a fact was last stated after a message was said. The order in the log settles a tie."""
    known = fact_state.known[fact]
    moment, event, _ = known.starts[-1]
    return (moment, event if known.is_direct else max(known.sources)) > (said_at, message)


def decide(
    fact_state: FactState,
    changes: Sequence[FactChange],
    *,
    user: str | None,
    conversation: str,
    said_at: datetime,
    now: datetime,
) -> list[FactDecision]:
    """A decision for each change that still applies. They are to be appended as one batch, in this order."""
    decisions, retired = [], set[int]()
    for change in sorted(_merged(changes), key=lambda each: (each.text is None, not each.retires)):
        if any(is_later(fact_state, seq, said_at, change.sources[0]) for seq in change.retires):
            continue
        retires = [seq for seq in change.retires if seq not in retired]
        retired.update(retires)
        if change.text is None:
            ends = [
                FactRetired(user=user, fact=seq, at=said_at, retracted=True, sources=change.sources) for seq in retires
            ]
            decisions.append(FactDecision([*ends]))
        elif not _ended_since(fact_state, comparable_text(change.text), said_at):
            # A replacement keeps the topic, so that the program's next fact on that topic retires it in turn.
            topic = next(filter(None, (fact_state.known[seq].body.topic for seq in retires)), None)
            new = FactStated(
                user=user,
                text=change.text,
                topic=topic,
                kind=change.kind,
                sources=change.sources,
                conversation=conversation,
                since=said_at,
                replaces=retires,
            )
            decisions.append(fact_rules.state(fact_state, new, now, is_keyed=False))
    return decisions


def _merged(changes: Sequence[FactChange]) -> list[FactChange]:
    """One change for each wording, since each is decided without sight of the others."""
    merged: dict[str | int, FactChange] = {}
    for place, change in enumerate(changes):
        first = merged.get(name := place if change.text is None else comparable_text(change.text), change)
        merged[name] = replace(first, retires=list(dict.fromkeys(first.retires + change.retires)))
    return list(merged.values())


def _ended_since(fact_state: FactState, wording: str, said_at: datetime) -> bool:
    """Whether the same words were corrected or retracted after the message, which must not bring them back."""
    return any(end[0] > said_at for seq in fact_state.by_wording.get(wording, ()) for end in fact_state.known[seq].ends)
