"""The rules for what people decide: approvals, and outcomes that no provider can settle.

A rule gives the events to append, and none if the decision is already recorded.
"""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import rollback_rules
from deedlog.decisions.outcome_rules import REMOTE, Callers, fields_of
from deedlog.events.bodies import Body
from deedlog.events.effect_events import ApprovalDenied, ApprovalGranted, EffectSettled
from deedlog.events.errors import AlreadyDecided, EffectInProgress, NotFound
from deedlog.projections.effect_state import UNUSED, Approval, Attempt, EffectState


def decide_approval(
    state: EffectState, approval: Approval, *, grant: bool, by: str, reason: str | None, now: datetime
) -> list[Body]:
    if state.standing_of(approval, now) == "expired":
        raise AlreadyDecided(f"Approval {approval.id} has expired. Nothing was written; the run has to ask again.")
    if approval.status == ("granted" if grant else "denied"):
        return []
    if approval.status != "waiting":
        raise AlreadyDecided(
            f"Approval {approval.id} was already {approval.status} by {approval.by!r}. Nothing was written."
        )
    if state.status == "succeeded":
        raise AlreadyDecided(
            f"{state.provider} has already performed {state.key!r}, so a decision would mean nothing. "
            "Nothing was written; run `deedlog reconcile`."
        )
    decision = ApprovalGranted if grant else ApprovalDenied
    return [decision(**fields_of(state), approval_id=approval.id, by=by, reason=reason)]


def decide_revocation(state: EffectState, approval: Approval, *, by: str, reason: str | None) -> list[Body]:
    if approval.status == "denied":
        return []
    if approval is not state.approval or state.status not in UNUSED:
        raise AlreadyDecided(
            f"Approval {approval.id} can no longer be revoked: {state.key!r} is {state.status}. Nothing was written."
        )
    return [ApprovalDenied(**fields_of(state), approval_id=approval.id, by=by, reason=reason)]


def decide_settlement(
    state: EffectState,
    callers: Callers,
    now: datetime,
    *,
    performed: bool,
    attempt: int | None,
    by: str,
    reason: str,
    result: Any,
) -> list[Body]:
    decision = EffectSettled(**fields_of(state), performed=performed, by=by, reason=reason, result=result)
    checked = _checked_attempt(state, attempt, performed=performed)
    if performed and checked and checked.was_ruled_out and checked.status != "succeeded":
        # Whatever has been concluded or tried since, it has happened.
        return [replace(decision, attempt=checked.number)]
    if state.status == "held":
        return [decision] if performed else rollback_rules.decide_release(state, by, reason)
    if checked in state.repeats and checked in state.doubts:
        decision = replace(decision, attempt=attempt)
    elif state.status == "succeeded" or not state.doubts:
        is_cleared = checked is not None and checked.was_ruled_out and checked.status != "succeeded"
        if state.status == ("succeeded" if performed else "failed") and result in (None, state.result):
            return []
        if is_cleared or (performed and checked and checked.was_ruled_out):
            return []
        advice = " If an attempt did perform it after all, name that with attempt= (--attempt)." * performed
        raise AlreadyDecided(
            f"The outcome of {state.key!r} is not in doubt: it is {state.status}. Nothing was written.{advice}"
        )
    elif attempt not in (None, state.attempts[-1].number):
        raise _tried_again(state)  # A decision on an earlier attempt, sent again, must not clear this one.
    if not performed and "alive" in callers.values():
        raise EffectInProgress(
            f"The caller of {state.key!r} is still in its call and could yet perform it. "
            "Nothing was written; stop that process first.",
            key=state.key,
        )
    # A remote caller holds no lock, so its lease is all that says that it is still at work.
    remote = [each for each in state.doubts if each.status == "started" and (each.presence or "").startswith(REMOTE)]
    if not performed and now < (until := max((each.lease_until for each in remote), default=now)):
        raise EffectInProgress(
            f"The caller of {state.key!r} has its go-ahead and could yet perform it. Nothing was written; "
            f"make sure that it has stopped, and settle it in {(until - now).total_seconds():.0f} s.",
            key=state.key,
            retry_after=until - now,
        )
    return [decision]


def _checked_attempt(state: EffectState, number: int | None, *, performed: bool) -> Attempt | None:
    """The attempt that a person names. They have to name one if their decision could be about either of two."""
    if number is not None:
        if not 0 < number <= len(state.attempts):
            raise NotFound(f"{state.key!r} has had no attempt {number}. Nothing was written.")
        return state.attempts[number - 1]
    is_news = performed or state.doubts
    if is_news and any(each.was_ruled_out and each.status != "failed" for each in state.attempts[:-1]):
        raise _tried_again(state)
    return None


def _tried_again(state: EffectState) -> AlreadyDecided:
    latest = state.attempts[-1].number
    return AlreadyDecided(
        f"{state.key!r} has been tried again, and its newest attempt is number {latest}. Nothing was written; "
        f"name the attempt that you checked, from attempt=1 to attempt={latest} (--attempt)."
    )
