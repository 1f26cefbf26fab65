"""The rules for deciding an approval: who may, how many must, and what they may edit."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from deedlog.decisions.outcome_rules import fields_of
from deedlog.events import effect_events, values
from deedlog.events.bodies import Body
from deedlog.events.effect_terms import as_amount, is_among, person_id
from deedlog.events.errors import AlreadyDecided, ApproverRefused, InvalidInput
from deedlog.projections.effect_state import UNUSED, Approval, EffectState

Action = Literal["approve", "deny", "revoke"]

_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


class Vote(Struct, frozen=True, kw_only=True):
    """One person's answer to a request for approval. `arguments` are the values that they want it to run with."""

    action: Action
    by: str
    reason: str | None = None
    arguments: dict[str, Any] = {}
    is_inline: bool = False


class Ruling(Struct, frozen=True):
    """The events that record a vote. If the vote changes nothing, `note` says why."""

    bodies: list[Body]
    note: str | None = None


def decide(state: EffectState, approval: Approval, vote: Vote, now: datetime) -> Ruling:
    if vote.action == "revoke":
        return _revoke(state, approval, vote)
    if (standing := state.standing_of(approval, now)) in ("expired", "withdrawn"):
        what = "has expired" if standing == "expired" else "was withdrawn"
        raise AlreadyDecided(f"Approval {approval.id} {what}. Nothing was written; the run has to ask again.")
    if vote.action == "approve":
        _check_approver(approval, vote.by)
    edits = _edits(approval, vote.arguments)
    if approval.status == ("granted" if vote.action == "approve" else "denied") and not edits:
        return _unchanged(state, approval, vote, f"It was already {approval.status} by {approval.by}.")
    if approval.status != "waiting":
        raise AlreadyDecided(
            f"Approval {approval.id} was already {approval.status} by {approval.by!r}"
            f"{', with other arguments' if edits else ''}. Nothing was written."
        )
    if state.is_performed:
        raise AlreadyDecided(
            f"{state.provider} has already performed {state.key!r}, so a decision would mean nothing. "
            "Nothing was written; run `deedlog reconcile`."
        )
    if vote.action == "deny":
        return Ruling([_event(effect_events.ApprovalDenied, state, approval, vote)])
    _check_has_seen_edits(approval, vote)
    return _approve(state, approval, vote, edits)


def withdraw(state: EffectState, reason: str | None) -> list[Body]:
    """Withdraw an effect's approval, if it has one that could still let it run."""
    approval = state.approval
    if approval is None or not approval.is_open or state.status not in UNUSED:
        return []
    return [effect_events.ApprovalWithdrawn(**fields_of(state), approval_id=approval.id, reason=reason)]


def _approve(state: EffectState, approval: Approval, vote: Vote, edits: dict[str, Any]) -> Ruling:
    others = () if edits else approval.approved_by
    if is_among(vote.by, others):
        more = approval.rule.approvers - len(others)
        return _unchanged(state, approval, vote, f"{vote.by} has already approved it. It needs {more} more.")
    is_last = len(others) + 1 >= approval.rule.approvers
    given = _event(effect_events.ApprovalGranted if is_last else effect_events.ApprovalEndorsed, state, approval, vote)
    edited = effect_events.ApprovalEdited(**fields_of(state), approval_id=approval.id, by=vote.by, edits=edits)
    return Ruling([edited, given] if edits else [given])


def _revoke(state: EffectState, approval: Approval, vote: Vote) -> Ruling:
    if approval.status == "denied":
        return _unchanged(state, approval, vote, f"It was already denied by {approval.by}.")
    if approval is not state.approval or state.status not in UNUSED:
        raise AlreadyDecided(
            f"Approval {approval.id} can no longer be revoked: {state.key!r} is {state.status}. Nothing was written."
        )
    return Ruling([_event(effect_events.ApprovalDenied, state, approval, vote)])


def _unchanged(state: EffectState, approval: Approval, vote: Vote, why: str) -> Ruling:
    """Keep who else agreed and why. A vote that was merely sent again adds nothing."""
    own = (each for each in approval.decisions if person_id(each.by) == person_id(vote.by) and each.action != "edit")
    is_resent = any(
        vote.reason in (None, each.reason) and (each.action == "approve") == (vote.action == "approve") for each in own
    )
    if is_resent:
        return Ruling([], f"{why} Nothing has changed.")
    repeated = _event(effect_events.ApprovalRepeated, state, approval, vote, action=vote.action)
    return Ruling([repeated], f"{why} Nothing has changed, and this answer is kept beside that one.")


def _event(
    kind: type[effect_events.ApprovalDecided], state: EffectState, approval: Approval, vote: Vote, **more: Any
) -> Body:
    return kind(
        **fields_of(state), approval_id=approval.id, by=vote.by, reason=vote.reason, is_inline=vote.is_inline, **more
    )


def _check_approver(approval: Approval, by: str) -> None:
    rule = approval.rule
    if is_among(by, rule.excluded):
        raise ApproverRefused(
            f"{by!r} asked for {approval.id}, so someone else has to approve it. Nothing was written."
        )
    if rule.allowed is not None and not is_among(by, rule.allowed):
        raise ApproverRefused(
            f"{by!r} may not approve {approval.id}. Nothing was written; those who may are {', '.join(rule.allowed)}."
        )


def _check_has_seen_edits(approval: Approval, vote: Vote) -> None:
    """An id does not say which arguments its approver read. So they repeat any edit but a lowered amount."""
    asked = approval.arguments | approval.original
    edits = [each for each in approval.decisions if each.edits]
    for name in (name for name in approval.arguments if name not in vote.arguments):
        if not (of_name := [each for each in edits if name in each.edits]):
            continue
        earlier = [_amount(each) for each in (asked[name], *(each.edits[name] for each in of_name))]
        is_lowered = None not in earlier and earlier[-1] == min(each for each in earlier if each is not None)
        if not is_lowered and person_id(editor := of_name[-1].by) != person_id(vote.by):
            raise InvalidInput(
                f"{editor!r} has changed {name!r} in {approval.id}. Nothing was written; look at it again, "
                "and approve with that value among `arguments`."
            )


def _amount(value: object) -> Decimal | None:
    try:
        return as_amount(value, "An amount")
    except InvalidInput:
        return None


def _edits(approval: Approval, wanted: dict[str, Any]) -> dict[str, Any]:
    """The wanted values that differ from the approval's. Raises InvalidInput for one that may not be set so."""
    current, editable = approval.arguments, approval.rule.editable
    edits = {
        name: value
        for name, value in wanted.items()
        if name not in current or values.canonical(value) != values.canonical(current[name])
    }
    for name, value in edits.items():
        if name not in editable or name not in current:
            may = f"only {', '.join(editable)} can be" if editable else "none of its arguments can be"
            raise InvalidInput(f"{name!r:.80} cannot be edited in {approval.id}: {may}. Nothing was written.")
        asked = (current | approval.original)[name]
        edits[name] = value = _as_kind_of(asked, value, name)
        if _amount(asked) is not None and _amount(value) is None:
            raise InvalidInput(f"{name!r} must stay a number of zero or more. Nothing was written.")
    return edits


def _as_kind_of(asked: Any, value: Any, name: str) -> Any:
    """The value, if it is of the type that was asked for. The function would take "3000" or 30.5 for its cents."""
    if type(asked) is float and type(value) is int:
        return float(value)
    value = values.normalised(value) if type(asked) is int else value
    if asked is not None and type(value) is not type(asked):
        raise InvalidInput(f"{name!r} must stay {_KINDS[type(asked)]}. Nothing was written.")
    return value
