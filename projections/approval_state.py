"""The state of one request for approval, folded from the events that its effect's stream has about it."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import effect_events
from deedlog.events.codec import Event
from deedlog.events.effect_terms import ApprovalTerms, Money, is_among
from deedlog.events.values import canonical

STATUSES = ("waiting", "granted", "denied", "expired", "withdrawn")


class Decision(Struct, frozen=True, kw_only=True):
    """One person's answer: "approve", "deny", "revoke", or "edit", which an approval follows.

    `changed` is False if the matter was decided that way already.
    """

    action: str
    by: str
    reason: str | None
    seq: int
    time: datetime
    changed: bool = True
    edits: dict[str, Any] = {}


class Approval(Struct, frozen=True, kw_only=True):
    """One request for people to approve an effect with exactly these arguments, and what they decided.

    `arguments` include the `edits`, and `original` has the values that those replaced. `approved_by` names those who
    have approved the arguments as they now are, and `by` whoever made the request granted or denied. `note` is set only
    on the result of a decision that changed nothing, and says why.
    """

    id: str
    key: str
    tool: str | None
    arguments: dict[str, Any]
    digest: str
    run: str | None
    record: str | None
    status: str = "waiting"  # One of STATUSES.
    seq: int
    requested_at: datetime
    expires_at: datetime | None
    by: str | None = None
    reason: str | None = None
    decided_seq: int | None = None
    user: str | None = None
    conversation: str | None = None
    rule: ApprovalTerms = ApprovalTerms()
    cause: str | None = None
    lifts: tuple[str, ...] = ()
    money: Money | None = None
    original: dict[str, Any] = {}
    approved_by: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    note: str | None = None

    @property
    def is_open(self) -> bool:
        """Whether it could still let its effect run: it has not been denied, withdrawn or recorded as expired."""
        return self.status in ("waiting", "granted")

    @property
    def edits(self) -> dict[str, Any]:
        return {name: self.arguments[name] for name in self.original}

    @property
    def amount(self) -> Decimal | None:
        """The amount in whole units of `money.currency`, if the effect declares money."""
        return self.money.amount_of(self.arguments) if self.money else None

    def has_lapsed(self, now: datetime) -> bool:
        """Whether its lifetime has ended, although that may not be recorded yet."""
        return self.is_open and self.expires_at is not None and now >= self.expires_at


def approval_id(event: Event) -> str:
    """The id of a request. Its sequence number finds it, and its digest keeps it from fitting another history."""
    return f"ap-{event.seq}-{event.body_digest[:5].hex()}"


def begin(body: effect_events.ApprovalRequested, event: Event, money: Money | None) -> Approval:
    return Approval(
        id=approval_id(event),
        key=body.key,
        tool=body.tool,
        arguments=body.arguments,
        digest=body.digest,
        run=body.by_run or body.run,
        record=body.record,
        seq=event.seq,
        requested_at=event.time,
        expires_at=body.expires_at,
        user=body.user,
        conversation=body.conversation,
        rule=body.rule,
        cause=body.cause,
        lifts=body.lifts,
        original=body.original or {},
        money=money,
    )


def evolve(approval: Approval, event: Event) -> Approval:
    match body := event.body:
        case effect_events.ApprovalExpired():
            return replace(approval, status="expired")
        case effect_events.ApprovalWithdrawn():
            return replace(approval, status="withdrawn", reason=body.reason)
        case effect_events.ApprovalRepeated():
            return _with_decision(approval, body, event, action=body.action, changed=False)
        case effect_events.ApprovalEdited():
            return _with_decision(_edited(approval, body.edits), body, event, action="edit", edits=body.edits)
        case effect_events.ApprovalDenied():
            action = "revoke" if approval.status == "granted" else "deny"
            return _decided(_with_decision(approval, body, event, action=action), "denied")
        case effect_events.ApprovalDecided():
            approval = _with_decision(approval, body, event, action="approve")
            if not is_among(body.by, approval.approved_by):
                approval = replace(approval, approved_by=(*approval.approved_by, body.by))
            return _decided(approval, "granted") if len(approval.approved_by) >= approval.rule.approvers else approval
    return approval


def _with_decision(approval: Approval, body: effect_events.ApprovalDecided, event: Event, **fields: Any) -> Approval:
    decision = Decision(by=body.by, reason=body.reason, seq=event.seq, time=event.time, **fields)
    return replace(approval, decisions=(*approval.decisions, decision))


def _decided(approval: Approval, status: str) -> Approval:
    last = approval.decisions[-1]
    return replace(approval, status=status, by=last.by, reason=last.reason, decided_seq=last.seq)


def _edited(approval: Approval, edits: dict[str, Any]) -> Approval:
    asked, arguments = approval.arguments | approval.original, approval.arguments | edits
    original = {name: value for name, value in asked.items() if canonical(value) != canonical(arguments[name])}
    return replace(approval, arguments=arguments, original=original, approved_by=())
