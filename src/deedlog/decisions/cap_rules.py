"""The rules for a call that would pass a cap: it is refused, or a person is asked."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions.call_rules import AskApproval, Call, Perform, Refuse, approval_for, approval_request, ask_again
from deedlog.events.effect_events import ApprovalRequested
from deedlog.events.effect_terms import Cap
from deedlog.events.errors import CapReached
from deedlog.events.guards import Guard
from deedlog.projections.effect_state import EffectState


class Excess(Struct, frozen=True):
    """A cap that a call would pass. `retry_after` is how long until there may be room, if there ever can be."""

    cap: Cap
    spent: Decimal
    amount: Decimal
    retry_after: timedelta | None


def review(
    move: AskApproval | Perform, state: EffectState | None, call: Call, now: datetime, excesses: Sequence[Excess]
) -> AskApproval | Perform | Refuse:
    """The move to make in place of `move`, given the caps that the call would pass."""
    for excess in excesses:
        # An approver may yet edit the amount down to what fits.
        may_shrink = isinstance(move, AskApproval) and excess.cap.of in call.rule.editable
        if excess.cap.then == "refuse" and not may_shrink:
            return Refuse(_reached(call, excess), Guard.CAP_UPHELD)
    if not (asking := [each for each in excesses if each.cap.then == "ask"]):
        return move
    lifts = tuple(f"{each.cap.name}: {label(each.cap)}" for each in asking)
    why: dict[str, Any] = {"cause": " ".join(map(_in_words, asking)), "lifts": lifts}
    if isinstance(move, AskApproval):
        bodies = (replace(each, **why) if isinstance(each, ApprovalRequested) else each for each in move.bodies)
        return AskApproval(list(bodies))
    request = replace(approval_request(state, call, now), **why)
    granted = approval_for(state, call)
    if state is None or granted is None:
        return AskApproval([*move.bodies, request])
    # Whoever approved it before a cap was reached did not know that they were lifting it.
    return move if set(lifts) <= set(granted.lifts) else ask_again(state, granted, request)


def label(cap: Cap) -> str:
    """A cap in words, such as "10000 cents for each user within 1 day"."""
    span = "" if cap.within is None else f" within {str(cap.within).removesuffix(', 0:00:00')}"
    return f"{cap.limit} {cap.of or 'calls'} for {'the' if cap.per == 'tenant' else 'each'} {cap.per}{span}"


def _in_words(excess: Excess) -> str:
    # These words reach the user who asked, and what others have spent is not theirs to know.
    used = f": {excess.spent} used, and {excess.amount} more asked for" * (excess.cap.per == "user")
    return f"It would pass the cap of {label(excess.cap)}{used}."


def _reached(call: Call, excess: Excess) -> CapReached:
    key = call.subject["key"]
    return CapReached(
        f"{call.subject['tool']} under the key {key!r} was refused. {_in_words(excess)} Nothing was performed.",
        key=key,
        cap=label(excess.cap),
        retry_after=excess.retry_after,
    )
