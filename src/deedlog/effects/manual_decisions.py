"""Recording what people decide."""

from typing import Any, Literal

from deedlog.decisions import manual_rules, rollback_rules
from deedlog.events.bodies import Body
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer, retrying

Action = Literal["approve", "deny", "revoke"]


def decide_approval(
    reader: Reader, writer: Writer, approval_id: str, action: Action, by: str, reason: str | None
) -> Approval:
    folded = streams.effect(reader, streams.key_of_approval(reader, approval_id))

    def approval_in(state: EffectState) -> Approval:
        return next(approval for approval in state.approvals if approval.id == approval_id)

    def once() -> None:
        state, version = folded.require()
        approval = approval_in(state)
        if action == "revoke":
            verdict = manual_rules.decide_revocation(state, approval, by=by, reason=reason)
        else:
            verdict = manual_rules.decide_approval(
                state, approval, grant=action == "approve", by=by, reason=reason, now=reader.now()
            )
        _record(writer, verdict, state, {folded.stream: version})

    retrying(once)
    return approval_in(folded.require()[0])


def settle(reader: Reader, writer: Writer, presence: LivenessLock, key: str, **verdict: Any) -> EffectState:
    folded = streams.effect(reader, key)

    def once() -> EffectState:
        state, version = folded.require()
        settled = manual_rules.decide_settlement(
            state, streams.caller_liveness(presence, state), reader.now(), **verdict
        )
        _record(writer, settled, state, {folded.stream: version})
        return state

    before, after = retrying(once), folded.require()[0]
    streams.remove_ended_locks(presence, before, after)
    return after


def release(reader: Reader, writer: Writer, key: str, by: str, reason: str) -> None:
    folded = streams.effect(reader, key)

    def once() -> None:
        state, version = folded.require()
        _record(writer, rollback_rules.decide_release(state, by, reason), state, {folded.stream: version})

    retrying(once)


def _record(writer: Writer, verdict: list[Body], state: EffectState, expected: dict[bytes, int]) -> None:
    if verdict:
        writer.append(verdict, expected=expected)
    else:
        writer.count(Guard.DUPLICATE_ABSORBED, state.seqs[-1])
        writer.confirm()
