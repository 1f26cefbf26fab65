"""The state of one effect, folded from its events: its request, approvals, attempts and receipts."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import effect_events
from deedlog.events.codec import Event
from deedlog.events.provider import Receipt
from deedlog.projections.projection import Table

PENDING = ("requested", "awaiting_approval", "approved", "held", "started", "unknown")
IN_DOUBT = ("started", "unknown")
# While an effect is in one of these, its approval has not been spent.
UNUSED = ("awaiting_approval", "approved", "held", "failed")


class Approval(Struct, frozen=True, kw_only=True):
    """One request for a person to approve an effect with exactly these arguments, and their decision."""

    id: str
    key: str
    tool: str | None
    arguments: dict[str, Any]
    digest: str
    run: str | None
    record: str | None
    status: str = "waiting"  # or "granted", "denied", "expired"
    seq: int
    requested_at: datetime
    expires_at: datetime | None
    by: str | None = None
    reason: str | None = None
    decided_seq: int | None = None

    @property
    def is_open(self) -> bool:
        """Whether it could still let its effect run: it has been neither denied nor recorded as expired."""
        return self.status in ("waiting", "granted")

    def has_lapsed(self, now: datetime) -> bool:
        """Whether its lifetime has ended, although that may not be recorded yet."""
        return self.is_open and self.expires_at is not None and now >= self.expires_at


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at performing an effect. `presence` names the lock that its caller held."""

    number: int
    seq: int
    status: str = "started"  # or "succeeded", "failed", "unknown", "settled"
    started_at: datetime
    lease_until: datetime
    presence: str | None
    ended_at: datetime | None = None
    error: str | None = None
    was_ruled_out: bool = False  # It was once taken to have done nothing, whatever its status is now.


class EffectState(Struct, frozen=True, kw_only=True):
    """All that the log knows of the effect with one key. `seqs` are its events."""

    key: str
    provider: str
    tool: str | None = None
    record: str | None = None
    run: str | None = None
    conversation: str | None = None
    user: str | None = None
    status: str = "requested"  # or one of PENDING, "succeeded", "failed", "denied", "expired"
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

    @property
    def approval(self) -> Approval | None:
        """The approval that covers the current request, if one was asked for."""
        return self.approvals[-1] if self.approvals and self.approvals[-1].digest == self.digest else None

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

    def standing_of(self, approval: Approval, now: datetime) -> str:
        """An approval's status by the clock. An expiry is recorded only when a call runs into it."""
        is_unused = approval is self.approval and self.status in UNUSED
        return "expired" if is_unused and approval.has_lapsed(now) else approval.status


def approval_id(event: Event) -> str:
    """The id of a request. Its sequence number finds it, and its digest keeps it from fitting another history."""
    return f"ap-{event.seq}-{event.body_digest[:5].hex()}"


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
    return replace(state, status=_status(state), seqs=(*state.seqs, event.seq))


def _apply(state: EffectState, body: effect_events.EffectBody, event: Event) -> EffectState:
    match body:
        case effect_events.EffectRequested():
            return replace(
                state,
                arguments=body.arguments,
                digest=body.digest,
                needs_approval=body.needs_approval,
                requested_seq=event.seq,
            )
        case effect_events.ApprovalRequested():
            approvals = (*state.approvals, _approval(body, event))
            return replace(state, needs_approval=True, approvals=approvals, is_held=False)
        case effect_events.ApprovalDecided():
            status = "granted" if isinstance(body, effect_events.ApprovalGranted) else "denied"
            return _amend_approval(
                state, body.approval_id, status=status, by=body.by, reason=body.reason, decided_seq=event.seq
            )
        case effect_events.ApprovalExpired():
            return _amend_approval(state, body.approval_id, status="expired")
        case effect_events.AttemptStarted():
            attempt = Attempt(
                number=body.attempt,
                seq=event.seq,
                started_at=event.time,
                lease_until=body.lease_until,
                presence=body.presence,
            )
            return replace(state, attempts=(*state.attempts, attempt), is_held=False)
        case effect_events.AttemptSucceeded():
            return _performed(_end_attempt(state, body.attempt, "succeeded", None, event), body.result, event)
        case effect_events.AttemptFailed():
            return _end_attempt(state, body.attempt, "failed", body.error, event)
        case effect_events.AttemptUnknown():
            return _end_attempt(state, body.attempt, "unknown", body.error, event)
        case effect_events.ReceiptFound():
            others = tuple(receipt for receipt in state.receipts if receipt.id != body.id)
            receipt = Receipt(body.key, body.id, body.arguments, body.result, body.record)
            return _performed(replace(_without_doubt(state), receipts=(*others, receipt)), body.result, event)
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


def _approval(body: effect_events.ApprovalRequested, event: Event) -> Approval:
    return Approval(
        id=approval_id(event),
        key=body.key,
        tool=body.tool,
        arguments=body.arguments,
        digest=body.digest,
        run=body.run,
        record=body.record,
        seq=event.seq,
        requested_at=event.time,
        expires_at=body.expires_at,
    )


def _amend_approval(state: EffectState, wanted: str, **changes: Any) -> EffectState:
    approvals = tuple(replace(each, **changes) if each.id == wanted else each for each in state.approvals)
    return replace(state, approvals=approvals)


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
    if state.performed_seq is not None:
        return "succeeded"
    if doubts := state.doubts:
        return doubts[-1].status
    if state.is_held:
        return "held"
    if (approval := state.approval) is None:
        return "failed" if state.attempts else "requested"
    if approval.status == "granted":
        return "failed" if state.attempts and state.attempts[-1].seq > approval.seq else "approved"
    return "awaiting_approval" if approval.status == "waiting" else approval.status


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.key,) if isinstance(event.body, effect_events.EffectBody) else ()


EFFECTS = Table("effects", EffectState, _keys, evolve, lambda state: state.status, about=effect_events.EffectBody)
