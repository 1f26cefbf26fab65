"""The errors with which a call of an effect is refused, each with its advice."""

from datetime import timedelta
from typing import Any

from deedlog.decisions.outcome_rules import EffectFields
from deedlog.events import errors, values
from deedlog.events.provider import NO_PROVIDER, Provider, Receipt
from deedlog.projections.effect_state import Approval, Attempt, EffectState
from deedlog.projections.switch_state import Pause


def approval_required(approval: Approval) -> errors.ApprovalRequired:
    so_far = f" ({len(approval.approved_by)} of {approval.rule.approvers} given)" * (approval.rule.approvers > 1)
    cause = f"{approval.cause} " if approval.cause else ""
    return errors.ApprovalRequired(
        f"{approval.tool} under the key {approval.key!r} waits for approval {approval.id}{so_far}. {cause}"
        "Nothing was performed; call it again once someone has decided.",
        approval_id=approval.id,
        key=approval.key,
        tool=approval.tool,
        arguments=values.snapshot(approval.arguments, "arguments"),
    )


def denied(approval: Approval) -> errors.Denied:
    reason = f" ({approval.reason!r})" if approval.reason else ""
    return errors.Denied(
        f"{approval.by!r} denied {approval.tool} under the key {approval.key!r}{reason}. "
        "Nothing was performed; other arguments would open a new approval.",
        approval_id=approval.id,
        key=approval.key,
        by=approval.by,
        reason=approval.reason,
    )


def held(key: str, cause: str) -> errors.EffectHeld:
    return errors.EffectHeld(
        f"{key!r} is held. {cause} This call performed nothing; check with the provider, and then run "
        "`deedlog release`, or `deedlog settle --performed`.",
        key=key,
    )


def other_arguments(state: EffectState, subject: EffectFields, arguments: dict[str, Any]) -> errors.KeyConflict:
    if (state.tool, state.provider) != (subject["tool"], subject["provider"]):
        what = f"{state.tool} at {state.provider}"
    else:
        # Names only: errors end up in logs, and values may be private.
        known = state.arguments or {}
        names = [
            name
            for name in known | arguments
            if name not in known
            or name not in arguments
            or values.canonical(known[name]) != values.canonical(arguments[name])
        ]
        what = f"other arguments ({', '.join(names)})"
    return errors.KeyConflict(
        f"The key {state.key!r} is bound to {what}. Nothing was performed; another effect needs another key.",
        key=state.key,
        seq=state.seqs[0],
    )


def other_user(key: str) -> errors.WrongUser:
    return errors.WrongUser(
        f"The key {key!r} belongs to another user's effect. Nothing was performed; "
        "if each user is to have their own, put the user into the key.",
        key=key,
    )


def corrected(state: EffectState, attempt: Attempt) -> errors.NotPerformed:
    cause = (attempt.error or "It was ruled out").removeprefix(f"{errors.NotPerformed.__name__}: ")
    return errors.NotPerformed(f"{cause} ({state.key!r} has since gone on with other arguments.)", key=state.key)


def reversed_later(state: EffectState) -> errors.EffectReversed:
    receipt = state.receipts[-1]
    return errors.EffectReversed(
        f"{state.provider} took {state.key!r} on, and its receipt {receipt.id!r} is now {receipt.status}. "
        "It was not performed again; another try needs another key.",
        key=state.key,
    )


def undone(state: EffectState) -> errors.KeyConflict:
    return errors.KeyConflict(
        f"{state.key!r} was performed by another run, and then undone. Nothing was performed; "
        "to do it again, use another key.",
        key=state.key,
        seq=state.seqs[0],
    )


def other_compensation(effect: EffectState, key: str) -> errors.KeyConflict:
    return errors.KeyConflict(
        f"{effect.key!r} cannot be undone under the key {key!r}, which has been used for something else. "
        f"Nothing was performed; give {effect.undo} a key that differs for each effect that it undoes.",
        key=key,
        seq=effect.seqs[0],
    )


def paused(subject: EffectFields, pause: Pause) -> errors.EffectsPaused:
    reason = f" ({pause.reason!r})" if pause.reason else ""
    return errors.EffectsPaused(
        f"{pause.by!r} has paused {pause.subject}{reason}. Nothing was performed; call again after `deedlog resume`.",
        key=subject["key"],
        tool=subject["tool"],
        provider=subject["provider"],
    )


def not_retried(state: EffectState, cause: Exception) -> errors.OutcomeUnknown:
    """What stops a new attempt says nothing about an earlier one, so the caller must not hear that none happened."""
    return errors.OutcomeUnknown(
        f"{state.key!r} may or may not have happened, and cannot be tried again now ({type(cause).__name__}).",
        key=state.key,
    )


def still_pending(state: EffectState) -> errors.OutcomeUnknown:
    return errors.OutcomeUnknown(
        f"{state.provider} has yet to finish {state.key!r}, and it may still fail, so it was not undone. "
        "Undo the run again later, or record how it ended with `deedlog receipt`.",
        key=state.key,
    )


def rests_on_undone(state: EffectState) -> errors.KeyConflict:
    return errors.KeyConflict(
        f"This run went on from {state.key!r}, which the run {state.performed_by!r} performed and is taking back. "
        "Nothing was performed; undo or cancel this run too.",
        key=state.key,
        seq=state.seqs[0],
    )


def behind_unknown(other: EffectState) -> errors.OutcomeUnknown:
    return errors.OutcomeUnknown(
        f"An earlier call of {other.tool} in this conversation, {other.key!r}, may or may not have happened, so no "
        "other is made. Check with the provider, and record the answer with `deedlog settle`.",
        key=other.key,
    )


def other_receipt(state: EffectState, receipt: Receipt) -> errors.KeyConflict:
    return errors.KeyConflict(
        f"{state.provider} has already done something else under the key {state.key!r} (receipt {receipt.id!r}). "
        "Nothing more was performed; run `deedlog reconcile`.",
        key=state.key,
        seq=state.seqs[0],
    )


def provider_down(key: str, cause: Exception) -> errors.ProviderUnavailable:
    error = errors.ProviderUnavailable(
        f"{cause} Without it {key!r} might be done twice, so nothing was performed. Call again later."
    )
    error.__cause__ = cause.__cause__
    return error


def in_progress(state: EffectState) -> errors.EffectInProgress:
    return errors.EffectInProgress(
        f"Another caller started {state.key!r} and has not reported back. It was not performed again; "
        "call again later for its result.",
        key=state.key,
        retry_after=timedelta(seconds=1),
    )


def outcome_unknown(
    state: EffectState, provider: Provider, remaining: timedelta | None, cause: Exception | None
) -> errors.OutcomeUnknown:
    settle = "check with the provider and record the answer with `deedlog settle`"
    if cause:
        advice = f"{cause} Call again later, or {settle}."
    elif remaining is not None:
        advice = f"{provider.name} has no receipt yet. That is final in {remaining.total_seconds():.1f} s; call then."
    elif provider.name == NO_PROVIDER.name and provider.lookup is None:
        advice = "Find out whether it did, and record the answer with `deedlog settle`."
    elif provider.lookup is None:
        advice = f"{provider.name} has no lookup, so {settle}."
    elif not provider.proves_absence:
        advice = f"{provider.name} has no receipt, but may still complete it. Call again later, or {settle}."
    else:
        advice = f"Its caller may only be stalled. Once you know that it has stopped, {settle}."
    return errors.OutcomeUnknown(
        f"{state.key!r} may or may not have happened, so it was not tried again. {advice}",
        key=state.key,
        retry_after=remaining,
    )
