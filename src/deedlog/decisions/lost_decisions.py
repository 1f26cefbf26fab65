"""What becomes of an approval when a rollback has lost, or may have lost, a later decision about it."""

from datetime import datetime
from typing import Literal

from deedlog.decisions.call import AskApproval, Call, Note, Perform, approval_request
from deedlog.decisions.subject import subject_of
from deedlog.events.bodies import ApprovalDenied, ApprovalExpired
from deedlog.projections.effect import Approval, EffectState

# "denied": the call is known to have been denied. "unknown": it was approved, and nobody can say that it still is.
LostDecision = Literal["denied", "unknown"] | None


def review(
    move: AskApproval | Perform, state: EffectState | None, call: Call, now: datetime, lost: LostDecision
) -> AskApproval | Perform | Note:
    """The move to make in place of `move`."""
    approval = state.approval if state and state.digest == call.digest else None
    request = approval_request(state, call, now)
    if lost == "denied":
        if state and approval and approval.status in ("waiting", "granted"):
            return Note([denial(state, approval)])
        # The request was lost too. It is made again, so that there is something to deny.
        return Note(move.bodies if isinstance(move, AskApproval) else [*move.bodies, request])
    if lost == "unknown" and state and approval and not state.doubts:
        return AskApproval([ApprovalExpired(**subject_of(state), approval_id=approval.id), request])
    return move


def denial(state: EffectState, approval: Approval, original: ApprovalDenied | None = None) -> ApprovalDenied:
    """A witness keeps no names, so who made the denial is known only where the `original` could be read."""
    by, reason = (original.by, original.reason) if original else ("witness", None)
    return ApprovalDenied(**subject_of(state), approval_id=approval.id, by=by, reason=reason)
