"""Recording what people decide about an effect: an approval, how an attempt ended, a receipt, or a release."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import approval_rules, manual_rules, rollback_rules
from deedlog.decisions.approval_rules import Vote
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.errors import InvalidInput
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import Receipt
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.replay.streams import StreamState
from deedlog.storage.writer import Transaction, Writer


def decide_approval(reader: Reader, writer: Writer, approval_id: str, vote: Vote) -> Approval:
    """Approve, deny or revoke, and give the approval as it then is."""
    folded, notes = streams.effect(reader, streams.key_of_approval(reader, approval_id)), []
    if values.holds_mask(writer.masker.mask(vote.arguments)[0]):
        # The log would have its mask, and the effect would run with that.
        vote = replace(vote, arguments=_without_secrets(writer, _approval_in(folded.require()[0], approval_id), vote))

    def decide(state: EffectState) -> list[Body]:
        ruling = approval_rules.decide(state, _approval_in(state, approval_id), vote, reader.now())
        notes.append(ruling.note)
        return ruling.bodies

    _record(writer, folded, decide)
    return replace(_approval_in(folded.require()[0], approval_id), note=notes[-1])


def add_receipt(reader: Reader, writer: Writer, receipt: Receipt, by: str) -> EffectState:
    """Record a receipt, or its new status, that was reported from outside."""
    _record(
        writer, folded := streams.effect(reader, receipt.key), lambda s: manual_rules.decide_receipt(s, receipt, by)
    )
    return folded.require()[0]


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


def _approval_in(state: EffectState, approval_id: str) -> Approval:
    return next(approval for approval in state.approvals if approval.id == approval_id)


def _without_secrets(writer: Writer, approval: Approval, vote: Vote) -> dict[str, Any]:
    """The wanted arguments, less the masked ones that were sent back as they were shown."""
    changed = {
        name: value
        for name, value in vote.arguments.items()
        if not (values.holds_mask(value) and value == approval.arguments.get(name))
    }
    if values.holds_mask(writer.masker.mask(changed)[0]):
        raise InvalidInput("An edit cannot hold a secret, since secrets are not stored. Nothing was written.")
    return changed
