"""The rules for effects and approvals whose events a rollback may have lost.

An effect that may have happened in the lost part is held, so that it cannot happen twice. A denial that was lost is
recorded again, and an approval that may have been revoked since is asked for again.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from deedlog.decisions import refusals
from deedlog.decisions.call_rules import (
    Append,
    AskApproval,
    Call,
    Circumstances,
    Perform,
    Refuse,
    Wait,
    approval_for,
    approval_request,
    ask_again,
    fields_for,
)
from deedlog.decisions.outcome_rules import fields_of
from deedlog.events.bodies import Body
from deedlog.events.effect_events import ApprovalDenied, EffectReleased, EffectWithheld
from deedlog.events.errors import AlreadyDecided, EffectHeld
from deedlog.events.guards import Guard
from deedlog.events.ports import Liveness
from deedlog.projections.effect_state import Approval, EffectState

_KNOWN_TO_HAVE_STARTED = "It is known to have started in a part of the log that was lost."
# "denied": the call is known to have been denied. "unknown": it was approved, and nobody can say that it still is.
LostDecision = Literal["denied", "unknown"] | None


class PossiblyLostAttempt(Struct, frozen=True, kw_only=True):
    """The reason to think that an effect may have been attempted in a lost part of the log.

    Nothing that was lost began before `lost_after`. `caller` is set if an attempt under this very key is known to be
    lost, and says whether its caller still lives.
    """

    rollback_seq: int
    noticed_at: datetime
    lost_after: datetime | None
    caller: Liveness | None


class HoldEffect(Struct, frozen=True):
    """A move: record these events, so that an operator can find the held effect, and raise the error."""

    bodies: list[Body]
    error: EffectHeld


def decide_hold(
    state: EffectState | None, call: Call, circumstances: Circumstances, possibly_lost: PossiblyLostAttempt | None
) -> HoldEffect | Wait | Refuse | None:
    """How to hold an effect, or None to go ahead. A provider with a lookup has just been asked, and has no receipt."""
    if possibly_lost is None or (state is not None and state.released_seq > possibly_lost.rollback_seq):
        return None
    provider, key = call.provider, call.subject["key"]
    if provider.key_lifetime is not None and possibly_lost.lost_after is not None:
        age = circumstances.now - possibly_lost.lost_after
        if timedelta(0) <= age < provider.key_lifetime - provider.settle:
            return None
    # As with any attempt in doubt, an empty lookup proves nothing while its caller may still act.
    is_caller_gone = possibly_lost.caller in (None, "gone")
    if circumstances.lookup and not circumstances.lookup.error and provider.proves_absence and is_caller_gone:
        if max(circumstances.lookup.asked_at - possibly_lost.noticed_at, timedelta(0)) >= provider.settle:
            return None
        remaining = max(provider.settle - max(circumstances.now - possibly_lost.noticed_at, timedelta(0)), timedelta(0))
        if not remaining or remaining < circumstances.time_left:
            return Wait(remaining)
        message = (
            f"The store was rolled back just now, and a request for {key!r} could still be on its way to "
            f"{provider.name}. Nothing was performed; call again in {remaining.total_seconds():.1f} s."
        )
        return Refuse(EffectHeld(message, key=key, retry_after=remaining), Guard.EFFECT_HELD)
    cause = (
        _KNOWN_TO_HAVE_STARTED
        if possibly_lost.caller
        else f"Part of the log was lost, and neither a witness nor {provider.name} can say that it did not happen then."
    )
    is_noted = state is not None and state.is_held
    noted: list[Body] = [] if is_noted else [EffectWithheld(**fields_for(state, call), reason=cause)]
    return HoldEffect(noted, refusals.held(key, cause))


def hold_for_lost_attempt(state: EffectState, rollback_seq: int) -> list[Body]:
    """Hold an effect whose attempt was lost, unless its outcome is known or in doubt, or someone went ahead."""
    gone_ahead = max(state.released_seq, state.attempts[-1].seq if state.attempts else 0) > rollback_seq
    if state.is_performed or state.doubts or state.is_held or gone_ahead:
        return []
    return [EffectWithheld(**fields_of(state), reason=_KNOWN_TO_HAVE_STARTED)]


def decide_release(state: EffectState, by: str, reason: str) -> list[Body]:
    if state.is_performed:
        raise AlreadyDecided(f"{state.key!r} has been performed, so there is nothing to release. Nothing was written.")
    if state.released_seq == state.seqs[-1]:
        return []
    return [EffectReleased(**fields_of(state), by=by, reason=reason)]


def review_approval(
    move: AskApproval | Perform, state: EffectState | None, call: Call, now: datetime, lost: LostDecision
) -> AskApproval | Perform | Append:
    """The move to make in place of `move`, given what a rollback may have lost of its approval."""
    approval = approval_for(state, call)
    request = approval_request(state, call, now)
    if lost == "denied":
        if state and approval and approval.is_open:
            return Append([repeated_denial(state, approval)])
        # The request was lost too. It is made again, so that there is something to deny.
        return Append(move.bodies if isinstance(move, AskApproval) else [*move.bodies, request])
    if lost == "unknown" and state and approval and not state.doubts:
        return ask_again(state, approval, request)
    return move


def repeated_denial(state: EffectState, approval: Approval, original: ApprovalDenied | None = None) -> ApprovalDenied:
    """A lost denial, to record again. A witness keeps no names, so only the `original` can say who made it."""
    by, reason = (original.by, original.reason) if original else ("witness", None)
    return ApprovalDenied(**fields_of(state), approval_id=approval.id, by=by, reason=reason)
