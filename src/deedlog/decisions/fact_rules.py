"""The rules for stating and retracting a user's facts: which events to append, and which older facts they retire."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.fact_events import FactBody, FactConfirmed, FactRetired, FactStated
from deedlog.projections.fact_state import FactState, comparable_text

# A repeat is worth an event only if a fact imported later could be dated between the two.
_CONFIRM_AFTER = timedelta(days=1)


class FactDecision(Struct, frozen=True):
    """The events to append for a statement. `repeats` is the known fact that says the same, if there is one."""

    bodies: list[FactBody]
    repeats: int | None = None


def state(fact_state: FactState, new: FactStated, now: datetime, *, is_keyed: bool) -> FactDecision:
    """Decides whether a statement is a new fact, a confirmation of a known one, or nothing to write.

    A keyed repeat is always written, or its retry could come after a correction and undo that.
    """
    for seq in new.replaces:
        _require(fact_state, seq)
    start = new.since or fact_state.present(now)
    alike = [
        seq
        for seq in fact_state.by_wording.get(comparable_text(new.text), ())
        if fact_state.known[seq].body.kind == new.kind
    ]
    same = _repeated(fact_state, alike, new, start, now)
    # The same words under a topic take the place of those under none.
    untitled = [
        seq for seq in alike if fact_state.known[seq].body.topic is None and _is_current(fact_state, seq, start, now)
    ]
    named = [seq for seq in dict.fromkeys(new.replaces + untitled * (same is None)) if seq != same]
    ends = {seq: max(start, fact_state.known[seq].starts[-1][0]) for seq in named}
    if same is None:
        if new.expires is not None and new.expires <= start:
            raise InvalidInput(
                "A fact must expire after the time from which it holds, which is now unless `since` gives another. "
                "Nothing was written."
            )
        if (old := fact_state.latest(new.topic, start)) and _is_current(fact_state, old, start, now):
            ends.setdefault(old, start)
        later = fact_state.following(new.topic, max([start, *ends.values()]))
        first: FactBody = replace(new, replaces=named, until=later[0][0] if later else None)
    else:
        ends = {seq: at for seq, at in ends.items() if fact_state.fact(seq, now, at).status != "retired"}
        if not (is_keyed or ends or _adds_to(fact_state, same, new, start)):
            return FactDecision([], same)
        first = FactConfirmed(
            user=new.user,
            fact=same,
            importance=new.importance,
            sources=new.sources,
            conversation=new.conversation,
            # Hearing an old source again is no news that the fact holds today.
            renews=bool(ends) or _is_new_information(fact_state, same, new),
            since=new.since,
            expires=new.expires,
            replaces=list(ends),
        )
    return FactDecision([first, *(FactRetired(user=new.user, fact=seq, at=at) for seq, at in ends.items())], same)


def retract(fact_state: FactState, seq: int, now: datetime) -> list[FactBody]:
    """The event that withdraws a fact, or none if the fact is retired already."""
    _require(fact_state, seq)
    known = fact_state.known[seq]
    if fact_state.fact(seq, now).status == "retired":
        return []
    at = max(fact_state.present(now), known.starts[-1][0])
    return [FactRetired(user=known.body.user, fact=seq, at=at, retracted=True)]


def _require(fact_state: FactState, seq: int) -> None:
    if seq not in fact_state.known:
        raise NotFound(f"Event {seq} is not a fact of this user. Nothing was written.")


def _is_current(fact_state: FactState, seq: int, start: datetime, now: datetime) -> bool:
    return fact_state.fact(seq, now, None if start == fact_state.present(now) else start).status == "current"


def _repeated(fact_state: FactState, alike: list[int], new: FactStated, start: datetime, now: datetime) -> int | None:
    for seq in reversed(alike):
        known = fact_state.known[seq]
        if new.topic is not None and comparable_text(new.topic) != comparable_text(known.body.topic or ""):
            continue
        is_earlier = start < known.starts[0][0] and fact_state.fact(seq, now).status == "current"
        if (
            is_earlier
            or _is_current(fact_state, seq, start, now)
            or not (new.replaces or _is_new_information(fact_state, seq, new))
        ):
            return seq
    return None


def _is_new_information(fact_state: FactState, seq: int, new: FactStated) -> bool:
    """False for what is only imported or extracted a second time."""
    known = fact_state.known[seq]
    if new.sources:
        return not set(new.sources) <= set(known.sources)
    return new.since is None or new.since != known.starts[0][0]


def _adds_to(fact_state: FactState, seq: int, new: FactStated, start: datetime) -> bool:
    known = fact_state.known[seq]
    if new.importance not in (None, known.importance) or new.expires not in (None, known.expires):
        return True
    if not new.sources and not known.is_direct:
        return True  # The fact no longer rests on its sources alone, and must stay if an import drops those.
    is_fresh = any(timedelta(0) <= start - mark[0] < _CONFIRM_AFTER for mark in known.starts)
    return _is_new_information(fact_state, seq, new) and (bool(new.sources) or not is_fresh)
