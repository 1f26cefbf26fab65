"""The state of one effect, folded from its events: its request, approvals, attempts and receipts."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import effect_events
from deedlog.events.codec import Event
from deedlog.events.effect_terms import Money
from deedlog.events.provider import Receipt
from deedlog.projections import approval_state
from deedlog.projections.approval_state import Approval as Approval
from deedlog.projections.approval_state import approval_id as approval_id
from deedlog.projections.projection import Table

# The effect has not happened, as far as anyone knows, and still may. The status "pending" is the provider's, and later.
PENDING = ("requested", "awaiting_approval", "approved", "held", "started", "unknown")
# The provider has acted on the key, whatever has become of that since. The key is never attempted again.
PERFORMED = ("pending", "succeeded", "reversed", "undone")
STATUSES = (*PENDING, *PERFORMED, "failed", "denied", "expired", "withdrawn")
UNFINISHED = (*PENDING, "pending")
IN_DOUBT = ("started", "unknown")
# While an effect is in one of these, its approval has not been spent.
UNUSED = ("awaiting_approval", "approved", "held", "failed")


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at performing an effect. `presence` names the lock that its caller held, and `digest` the request."""

    number: int
    seq: int
    status: str = "started"  # or "succeeded", "failed", "unknown", "settled"
    started_at: datetime
    lease_until: datetime
    presence: str | None
    ended_at: datetime | None = None
    error: str | None = None
    digest: str | None = None
    run: str | None = None
    origin: str | None = None
    edits: dict[str, Any] = {}
    was_ruled_out: bool = False  # It was once taken to have done nothing, whatever its status is now.


class EffectState(Struct, frozen=True, kw_only=True):
    """All that the log knows of the effect with one key. `seqs` are its events.

    `arguments` are those that it runs with, with any approver's edits. `digest` is that of the call that asked.
    """

    key: str
    provider: str
    tool: str | None = None
    record: str | None = None
    run: str | None = None
    conversation: str | None = None
    user: str | None = None
    status: str = "requested"  # One of STATUSES.
    arguments: dict[str, Any] | None = None
    digest: str | None = None
    needs_approval: bool = False
    requested_seq: int = 0
    approvals: tuple[Approval, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    result: Any = None
    performed_seq: int | None = None
    performed_at: datetime | None = None
    is_held: bool = False
    released_seq: int = 0
    seqs: tuple[int, ...] = ()
    updated_at: datetime | None = None
    money: Money | None = None
    undo: str | None = None  # The name of the effect that compensates this one.
    undoes: str | None = None
    undone_by: str | None = None
    is_pending: bool = False  # What its function said. A receipt counts for more.

    @property
    def is_performed(self) -> bool:
        """Whether the provider has acted on the key, even if that is still pending or has been reversed or undone."""
        return self.performed_seq is not None

    @property
    def is_in_doubt(self) -> bool:
        """Whether nobody can say yet if it has happened: an attempt is running or unknown, or a rollback holds it."""
        return not self.is_performed and (self.is_held or bool(self.doubts))

    @property
    def amount(self) -> Decimal | None:
        """The amount in whole units of `money.currency`, if the effect declares money."""
        return self.money.amount_of(self.arguments) if self.money else None

    @property
    def edits(self) -> dict[str, Any]:
        """The arguments that approvers have changed, with their new values."""
        return self.approval.edits if self.approval else {}

    @property
    def performed_by(self) -> str | None:
        """The run that made the newest attempt, or else the one that asked."""
        return self.attempts[-1].run if self.attempts else self.run

    @property
    def approval(self) -> Approval | None:
        """The approval that covers the current request, if one was asked for."""
        newest = self.approvals[-1] if self.approvals else None
        return newest if newest and newest.digest == self.digest and newest.seq > self.requested_seq else None

    @property
    def doubts(self) -> tuple[Attempt, ...]:
        """The attempts that may have had an effect, or may still have one."""
        return tuple(attempt for attempt in self.attempts if attempt.status in IN_DOUBT)

    @property
    def repeats(self) -> tuple[Attempt, ...]:
        """The attempts that may have performed the effect again, because one that did was wrongly ruled out."""
        mistaken = (each.number for each in self.attempts if each.was_ruled_out and each.status == "succeeded")
        first = next(mistaken, len(self.attempts))
        return tuple(each for each in self.attempts[first:] if each.status == "succeeded" or not each.was_ruled_out)

    @property
    def retries(self) -> int:
        return max(len(self.attempts) - 1, 0)

    def is_performed_as(self, attempt: int) -> bool:
        """Whether it is performed with that attempt's arguments. Once one has failed, a rival may correct them."""
        tried = ((each.digest, each.edits) for each in self.attempts if each.number == attempt)
        return self.is_performed and (self.digest, self.edits) in tried

    def standing_of(self, approval: Approval, now: datetime) -> str:
        """An approval's status by the clock. An expiry is recorded only when a call runs into it."""
        is_unused = approval is self.approval and self.status in UNUSED
        return "expired" if is_unused and approval.has_lapsed(now) else approval.status


def evolve(state: EffectState | None, event: Event) -> EffectState:
    if not isinstance(body := event.body, effect_events.EffectBody):
        raise TypeError(f"{event.type} does not belong to an effect")
    state = state or EffectState(key=body.key, provider=body.provider)
    if state.digest is None or isinstance(body, effect_events.EffectRequested):
        state = replace(
            state,
            provider=body.provider,
            tool=body.tool,
            record=body.record,
            run=body.run,
            conversation=body.conversation,
            user=body.user,
        )
    state = _apply(state, body, event)
    return replace(state, status=_status(state), seqs=(*state.seqs, event.seq), updated_at=event.time)


def _apply(state: EffectState, body: effect_events.EffectBody, event: Event) -> EffectState:
    match body:
        case effect_events.EffectRequested():
            return replace(
                state,
                arguments=body.arguments,
                digest=body.digest,
                needs_approval=body.needs_approval,
                requested_seq=event.seq,
                money=body.money,
                undo=body.undo,
                undoes=body.undoes,
            )
        case effect_events.ApprovalRequested():
            approvals = (*state.approvals, approval_state.begin(body, event, state.money))
            return replace(state, arguments=body.arguments, needs_approval=True, approvals=approvals, is_held=False)
        case effect_events.ApprovalDecided() | effect_events.ApprovalExpired() | effect_events.ApprovalWithdrawn():
            approvals = tuple(
                approval_state.evolve(each, event) if each.id == body.approval_id else each for each in state.approvals
            )
            state = replace(state, approvals=approvals)
            return replace(state, arguments=state.approval.arguments) if state.approval else state
        case effect_events.AttemptStarted():
            attempt = Attempt(
                number=body.attempt,
                seq=event.seq,
                started_at=event.time,
                lease_until=body.lease_until,
                presence=body.presence,
                digest=state.digest,
                run=body.by_run or body.run,
                origin=body.origin,
                edits=state.edits,
            )
            return replace(state, attempts=(*state.attempts, attempt), is_held=False)
        case effect_events.AttemptSucceeded():
            state = replace(_end_attempt(state, body.attempt, "succeeded", None, event), is_pending=body.is_pending)
            return _performed(state, body.result, event)
        case effect_events.AttemptFailed():
            return _end_attempt(state, body.attempt, "failed", body.error, event)
        case effect_events.AttemptUnknown():
            return _end_attempt(state, body.attempt, "unknown", body.error, event)
        case effect_events.ReceiptFound():
            others = tuple(receipt for receipt in state.receipts if receipt.id != body.id)
            receipt = Receipt(body.key, body.id, body.arguments, body.result, body.record, status=body.status)
            return _performed(replace(_without_doubt(state), receipts=(*others, receipt)), body.result, event)
        case effect_events.EffectUndone():
            return replace(state, undone_by=body.by_key)
        case effect_events.EffectWithheld():
            return replace(state, is_held=True)
        case effect_events.EffectReleased():
            return replace(state, is_held=False, released_seq=event.seq)
        case effect_events.EffectSettled():
            if body.attempt is None:
                state = _without_doubt(state, is_ruled_out=not body.performed)
            else:
                state = _end_attempt(state, body.attempt, "succeeded" if body.performed else "failed", None, event)
            return _performed(state, body.result, event) if body.performed else state
    return state


def _end_attempt(state: EffectState, number: int, status: str, error: str | None, event: Event) -> EffectState:
    attempts = tuple(
        replace(
            each,
            status=status,
            error=error,
            ended_at=event.time,
            was_ruled_out=each.was_ruled_out or status == "failed",
        )
        if each.number == number
        else each
        for each in state.attempts
    )
    return replace(state, attempts=attempts)


def _without_doubt(state: EffectState, *, is_ruled_out: bool = False) -> EffectState:
    attempts = tuple(
        replace(each, status="settled", was_ruled_out=is_ruled_out) if each.status in IN_DOUBT else each
        for each in state.attempts
    )
    return replace(state, attempts=attempts)


def _performed(state: EffectState, result: Any, event: Event) -> EffectState:
    """The first result stands, so that every caller gets the same answer."""
    if state.performed_seq is not None:
        return state
    return replace(state, result=result, performed_seq=event.seq, performed_at=event.time)


def _status(state: EffectState) -> str:
    if state.is_performed:
        return _status_once_performed(state)
    if doubts := state.doubts:
        return doubts[-1].status
    if state.is_held:
        return "held"
    if (approval := state.approval) is None:
        return "failed" if state.attempts and state.attempts[-1].seq > state.requested_seq else "requested"
    if approval.status == "granted":
        return "failed" if state.attempts and state.attempts[-1].seq > approval.seq else "approved"
    return "awaiting_approval" if approval.status == "waiting" else approval.status


def _status_once_performed(state: EffectState) -> str:
    if state.undone_by is not None:
        return "undone"
    standing = [receipt for receipt in state.receipts if not receipt.is_void]
    if state.receipts and not standing:
        return "reversed"
    is_pending = all(receipt.status == "pending" for receipt in standing) if standing else state.is_pending
    return "pending" if is_pending else "succeeded"


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.key,) if isinstance(event.body, effect_events.EffectBody) else ()


EFFECTS = Table("effects", EffectState, _keys, evolve, lambda state: state.status, about=effect_events.EffectBody)
