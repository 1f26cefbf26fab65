"""Recording what people decide about an effect: an approval, how an attempt ended, or a release from a hold."""

from collections.abc import Callable
from typing import Any, Literal

from deedlog.decisions import manual_rules, rollback_rules
from deedlog.events.bodies import Body
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.replay.streams import StreamState
from deedlog.storage.writer import Transaction, Writer

Action = Literal["approve", "deny", "revoke"]


def decide_approval(
    reader: Reader, writer: Writer, approval_id: str, action: Action, by: str, reason: str | None
) -> Approval:
    """Approve, deny or revoke, and give the approval as it then is."""
    folded = streams.effect(reader, streams.key_of_approval(reader, approval_id))

    def approval_in(state: EffectState) -> Approval:
        return next(approval for approval in state.approvals if approval.id == approval_id)

    def decide(state: EffectState) -> list[Body]:
        if action == "revoke":
            return manual_rules.decide_revocation(state, approval_in(state), by=by, reason=reason)
        return manual_rules.decide_approval(
            state, approval_in(state), grant=action == "approve", by=by, reason=reason, now=reader.now()
        )

    _record(writer, folded, decide)
    return approval_in(folded.require()[0])


def settle(reader: Reader, writer: Writer, locks: LivenessLock, key: str, **outcome: Any) -> EffectState:
    """Record how an attempt in doubt ended. `outcome` is the keyword arguments of `decide_settlement`."""

    def decide(state: EffectState) -> list[Body]:
        return manual_rules.decide_settlement(state, streams.caller_liveness(locks, state), reader.now(), **outcome)

    before = _record(writer, folded := streams.effect(reader, key), decide)
    streams.remove_ended_locks(locks, before, after := folded.require()[0])
    return after


def release(reader: Reader, writer: Writer, key: str, by: str, reason: str) -> None:
    """Let one held effect go ahead."""
    _record(writer, streams.effect(reader, key), lambda state: rollback_rules.decide_release(state, by, reason))


def _record(
    writer: Writer, folded: StreamState[EffectState], decide: Callable[[EffectState], list[Body]]
) -> EffectState:
    """Gives the state that was decided on."""

    def record(transaction: Transaction) -> EffectState:
        if bodies := decide(state := transaction.require(folded)):
            transaction.append(bodies)
        else:
            writer.count(Guard.DUPLICATE_ABSORBED, state.seqs[-1])
        return state

    return writer.transact(record)
