"""The rules that say whether a call of an effect may go ahead.

`decide` gives one move at a time. The caller makes that move, reads the log again, and asks again.
"""

from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from deedlog.decisions import outcome_rules, refusals
from deedlog.decisions.outcome_rules import Callers, EffectFields, LookupAnswer, fields_of
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.effect_events import ApprovalExpired, ApprovalRequested, ApprovalWithdrawn, EffectRequested
from deedlog.events.effect_terms import ApprovalTerms, Money
from deedlog.events.errors import DeedlogError, NotFound
from deedlog.events.guards import Guard
from deedlog.events.provider import Provider, differing_arguments
from deedlog.projections.effect_state import Approval, Attempt, EffectState

POLL = timedelta(milliseconds=20)
TOOL_CHANGED = "The tool has changed since this was asked for."
_MAY_BE_LOST = "It may have happened in a part of the log that was lost."


class Call(Struct, frozen=True, kw_only=True):
    """A call of an effect. `digest` covers its provider, name, key and arguments, and an approval is bound to it.

    `undo` names the effect that compensates this one, and `undoes` is the key of the effect that this call compensates.
    """

    subject: EffectFields
    provider: Provider
    arguments: dict[str, Any]
    digest: str
    needs_approval: bool
    approval_lifetime: timedelta | None
    rule: ApprovalTerms = ApprovalTerms()
    money: Money | None = None
    undo: str | None = None
    undoes: str | None = None
    awaits_pending: bool = False  # An effect that is still pending counts as unresolved.


class Circumstances(Struct, frozen=True, kw_only=True):
    """What a decision needs besides the log: the time, which callers live, a lookup and the time left to wait."""

    now: datetime
    callers: Callers = {}
    lookup: LookupAnswer | None = None
    time_left: timedelta = timedelta(0)


class AskProvider(Struct, frozen=True):
    """A move: look the key up at the provider."""


class Wait(Struct, frozen=True):
    """A move: sleep, and decide again."""

    span: timedelta


class Append(Struct, frozen=True):
    """A move: record something that has already happened. Even a run that may do nothing new may do this."""

    bodies: list[Body]
    guard: Guard | None = None


class AskApproval(Struct, frozen=True):
    """A move: commit these events, and raise ApprovalRequired."""

    bodies: list[Body]


class Perform(Struct, frozen=True):
    """A move: commit these events along with the start of an attempt, and only then call the function."""

    bodies: list[Body]


class Answer(Struct, frozen=True):
    """A move: return the effect's result. `is_replayed` says that this call did not perform it."""

    result: Any
    is_replayed: bool = True


class Refuse(Struct, frozen=True):
    """A move: raise the error, and count the guard that fired."""

    error: DeedlogError
    guard: Guard | None = None


Move = AskProvider | Wait | Append | AskApproval | Perform | Answer | Refuse


def decide(state: EffectState | None, call: Call, circumstances: Circumstances) -> Move:
    """The next move for a call, given its effect's state, which is None for a new key."""
    if state is None:
        return _proceed(state, call, circumstances)
    if _is_another_users(state, call):
        return Refuse(refusals.other_user(state.key), Guard.WIDER_USE_REFUSED)
    if corrected := _corrected_attempt(state, call):
        return Refuse(refusals.corrected(state, corrected))
    if state.is_performed:
        return _already_performed(state, call)
    for approval in state.approvals:
        if approval.status == "denied" and approval.digest == call.digest:
            denial = Refuse(refusals.denied(approval), Guard.DENIAL_UPHELD)
            return _unless_performed(state, call, circumstances, denial) if state.is_held else denial
    current = state.approval
    if current and current.has_lapsed(circumstances.now) and not state.doubts:
        return Append([ApprovalExpired(**fields_of(state), approval_id=current.id)])
    if current and current.is_open and _tool_has_changed(current, call) and not state.doubts:
        return Append([ApprovalWithdrawn(**fields_of(state), approval_id=current.id, reason=TOOL_CHANGED)])
    if state.digest != call.digest and not _is_open_again(state):
        return Refuse(refusals.other_arguments(state, call.subject, call.arguments), Guard.WIDER_USE_REFUSED)
    if state.doubts:
        return _resolve_doubt(state, call, circumstances)
    if current and current.status == "waiting":
        return _unless_performed(state, call, circumstances, Refuse(refusals.approval_required(current)))
    return _proceed(state, call, circumstances)


def decide_resolution(state: EffectState | None, call: Call, circumstances: Circumstances) -> Move:
    """The next move for a call that is only to find out how an effect ended, and must not attempt it."""
    if state is None:
        return Refuse(NotFound(f"There is no effect {call.subject['key']!r}. Nothing was written."))
    if _is_another_users(state, call):
        return Refuse(refusals.other_user(state.key), Guard.WIDER_USE_REFUSED)
    if state.status == "pending" and call.awaits_pending:
        if call.provider.lookup is not None and circumstances.lookup is None:
            return AskProvider()
        news = outcome_rules.news_among(state, circumstances.lookup.receipts if circumstances.lookup else ())
        noted = outcome_rules.note_receipts(state, fields_of(state), news)
        return Append(noted) if noted else Refuse(refusals.still_pending(state))
    if not state.is_in_doubt:
        return Answer(state.result)
    if not state.doubts:
        return _unless_performed(state, call, circumstances, Refuse(refusals.held(state.key, _MAY_BE_LOST)))
    return _resolve_doubt(state, call, circumstances, may_attempt=False)


def _tool_has_changed(approval: Approval, call: Call) -> bool:
    """The same arguments may mean something else to a tool that is described otherwise."""
    return approval.rule.tool_digest not in (None, call.rule.tool_digest)


def _is_open_again(state: EffectState) -> bool:
    """Whether the key may be used with other arguments, because its request has certainly come to nothing."""
    is_closed = state.approval is not None and not state.approval.is_open
    return not state.doubts and not state.is_performed and (is_closed or state.status == "failed")


def _is_another_users(state: EffectState, call: Call) -> bool:
    """A key changes hands only along with its arguments, so nobody gets another's approval or result."""
    if None in (state.user, call.subject["user"]) or state.user == call.subject["user"]:
        return False
    return state.digest == call.digest or state.is_performed


def _corrected_attempt(state: EffectState, call: Call) -> Attempt | None:
    """This call's own failed attempt, if the key has gone on with corrected arguments since.

    A program that is run again from the top has to hear the same of it, to get to its correction. Any other run
    must not hear that nothing happened, since the key may have been paid.
    """
    if state.digest == call.digest or state.status == "failed":
        return None
    own = [each for each in state.attempts if each.digest == call.digest]
    has_heard = any(each.run == call.subject["run"] for each in own)
    return own[-1] if has_heard and all(each.status == "failed" for each in own) and not state.repeats else None


def _unless_performed(state: EffectState, call: Call, circumstances: Circumstances, refusal: Refuse) -> Move:
    """Refuse, unless the provider shows that the effect was approved and performed in a lost part of the log."""
    if call.provider.lookup is not None and circumstances.lookup is None:
        return AskProvider()
    if circumstances.lookup and circumstances.lookup.receipts:
        return Append(
            outcome_rules.note_receipts(state, fields_of(state), circumstances.lookup.receipts), Guard.EFFECT_FOUND
        )
    if state.is_held:
        return Refuse(refusals.held(state.key, _MAY_BE_LOST), Guard.EFFECT_HELD)
    return refusal


def _already_performed(state: EffectState, call: Call) -> Move:
    if state.digest not in (None, call.digest):
        return Refuse(refusals.other_arguments(state, call.subject, call.arguments), Guard.WIDER_USE_REFUSED)
    if not any(attempt.status == "succeeded" for attempt in state.attempts):
        for receipt in state.receipts:
            arguments = call.arguments | edits_for(state, call)
            if state.provider != call.provider.name or differing_arguments(arguments, receipt.arguments):
                return Refuse(refusals.other_receipt(state, receipt), Guard.WIDER_USE_REFUSED)
    if state.digest is None:
        # The provider knew of it before the log did. Say what it was for, under its record.
        refiled = state.receipts if state.record != call.subject["record"] else ()
        return Append([_request(state, call), *outcome_rules.note_receipts(state, call.subject, refiled)])
    if state.status == "reversed":
        return Refuse(refusals.reversed_later(state))
    if state.status == "undone" and call.subject["run"] != state.performed_by:
        return Refuse(refusals.undone(state), Guard.WIDER_USE_REFUSED)
    return Answer(state.result)


def _proceed(state: EffectState | None, call: Call, circumstances: Circumstances) -> Move:
    """The log knows of no attempt. The provider is asked first, since the log may have been put back from a copy."""
    if call.provider.lookup is not None:
        if circumstances.lookup is None:
            return AskProvider()
        if circumstances.lookup.error:
            return Refuse(refusals.provider_down(call.subject["key"], circumstances.lookup.error))
        if circumstances.lookup.receipts:
            subject = call.subject if state is None else fields_of(state)
            return Append(
                outcome_rules.note_receipts(state, subject, circumstances.lookup.receipts), Guard.EFFECT_FOUND
            )
    is_new = state is None or state.digest != call.digest
    opening = [*outcome_rules.link_record(state, call.subject), _request(state, call)] if is_new else []
    is_granted = not is_new and state is not None and state.approval is not None and state.approval.status == "granted"
    if is_granted or not _needs_approval(state, call):
        return Perform(opening)
    return AskApproval([*opening, approval_request(state, call, circumstances.now)])


def approval_request(state: EffectState | None, call: Call, now: datetime) -> ApprovalRequested:
    lifetime = call.approval_lifetime
    # Asking again, with other code or other arguments, is no way round the rule that was recorded.
    rule = call.rule.at_least(state.approvals[-1].rule) if state and state.approvals else call.rule
    subject, earlier = fields_for(state, call), approval_for(state, call)
    return ApprovalRequested(
        **subject,
        by_run=None if subject["run"] == call.subject["run"] else call.subject["run"],
        arguments=call.arguments | edits_for(state, call),
        original=earlier.original if earlier and earlier.original else None,
        digest=call.digest,
        expires_at=None if lifetime is None else later(now, lifetime),
        rule=rule,
    )


def ask_again(state: EffectState, granted: Approval, request: ApprovalRequested) -> AskApproval:
    """Replace an approval that was granted, but no longer suffices."""
    return AskApproval([ApprovalExpired(**fields_of(state), approval_id=granted.id), request])


def fields_for(state: EffectState | None, call: Call) -> EffectFields:
    """The names for a call's events. A request keeps its first names, whichever run goes on with it."""
    return fields_of(state) if state is not None and state.digest == call.digest else call.subject


def approval_for(state: EffectState | None, call: Call) -> Approval | None:
    """The approval that was asked for this call, and not for other arguments under its key."""
    return state.approval if state is not None and state.digest == call.digest else None


def edits_for(state: EffectState | None, call: Call) -> dict[str, Any]:
    """The arguments that approvers have changed for this call."""
    return state.edits if state is not None and state.digest == call.digest else {}


def _needs_approval(state: EffectState | None, call: Call) -> bool:
    """Once a person has been asked about a key, neither new code nor a smaller amount gets round them.

    If they said yes and the provider said no, corrected arguments go by the rule's condition again.
    """
    if call.needs_approval or state is None or not state.needs_approval:
        return call.needs_approval
    is_correction = state.status == "failed" and state.digest != call.digest
    was_denied = any(each.status == "denied" for each in state.approvals)
    return not (is_correction and state.approval and state.approval.rule.is_conditional and not was_denied)


def _request(state: EffectState | None, call: Call) -> EffectRequested:
    return EffectRequested(
        **call.subject,
        arguments=call.arguments,
        digest=call.digest,
        needs_approval=_needs_approval(state, call),
        money=call.money,
        undo=call.undo,
        undoes=call.undoes,
    )


def _resolve_doubt(state: EffectState, call: Call, circumstances: Circumstances, *, may_attempt: bool = True) -> Move:
    """An earlier attempt may have performed the effect. Another is made only if it cannot do so twice."""
    if gone := outcome_rules.note_gone_callers(state, circumstances.callers):
        return Append(gone)
    leased = [each for each in state.doubts if each.status == "started" and circumstances.now < each.lease_until]
    if leased and circumstances.time_left:
        return Wait(min(POLL, circumstances.time_left))
    provider, lookup = call.provider, circumstances.lookup
    if provider.lookup is not None:
        if lookup is None:
            return AskProvider()
        if lookup.receipts:
            return Append(outcome_rules.note_receipts(state, fields_of(state), lookup.receipts), Guard.EFFECT_FOUND)
        if cleared := outcome_rules.note_nothing_happened(state, provider, lookup):
            return Append(cleared)
    if leased or "alive" in circumstances.callers.values():
        return Refuse(refusals.in_progress(state), Guard.BLIND_RETRY_REFUSED)
    if may_attempt and outcome_rules.key_is_honoured(state, provider, circumstances.now):
        return Perform([])
    remaining = outcome_rules.time_to_settle(state, provider, circumstances.now)
    error = lookup.error if lookup else None
    if remaining is not None and error is None and remaining < circumstances.time_left:
        return Wait(remaining)
    return Refuse(refusals.outcome_unknown(state, provider, remaining, error), Guard.BLIND_RETRY_REFUSED)
