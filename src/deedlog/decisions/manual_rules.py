"""The rules for what people report: how an attempt ended that no provider can settle, or a receipt's new status.

A rule gives the events to append, and none if the decision is already recorded.
"""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import outcome_rules, rollback_rules
from deedlog.decisions.outcome_rules import REMOTE, Callers, fields_of
from deedlog.events.bodies import Body
from deedlog.events.effect_events import EffectSettled, ReceiptFound
from deedlog.events.errors import AlreadyDecided, EffectInProgress, NotFound
from deedlog.events.provider import Receipt
from deedlog.projections.effect_state import Attempt, EffectState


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
    elif state.is_performed or not state.doubts:
        is_cleared = checked is not None and checked.was_ruled_out and checked.status != "succeeded"
        if (state.is_performed if performed else state.status == "failed") and result in (None, state.result):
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


def decide_receipt(state: EffectState, receipt: Receipt, by: str) -> list[Body]:
    """Record a receipt that was reported from outside, as by a provider's webhook."""
    if not (state.is_performed or state.attempts or state.is_held):
        raise AlreadyDecided(
            f"{state.key!r} has never been attempted, so it can have no receipt. Nothing was written; "
            "if the provider has one all the same, run `deedlog reconcile --repair`."
        )
    noted = outcome_rules.note_receipts(state, fields_of(state), outcome_rules.news_among(state, [receipt]))
    return [replace(each, by=by) if isinstance(each, ReceiptFound) else each for each in noted]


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
