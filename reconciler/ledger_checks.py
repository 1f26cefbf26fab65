"""Where the conversation and execution ledgers claim more than the business ledger shows."""

from collections.abc import Iterator

from msgspec.structs import replace

from deedlog.projections.conversation import CONVERSATION_VIEW, CONVERSATIONS
from deedlog.projections.effect import EFFECTS, EffectState
from deedlog.projections.execution import EXECUTION_VIEW
from deedlog.projections.run import RUNS, RunState
from deedlog.reconciler.effect_audit import EffectAudit
from deedlog.reconciler.findings import Finding, Kind
from deedlog.replay.views import Views


def check(truth: Views, audit: EffectAudit) -> Iterator[Finding]:
    pending_by_record: dict[str, list[str]] = {}
    for key, (state, _) in audit.pending.items():
        if state.record is not None:
            pending_by_record.setdefault(state.record, []).append(key)
    explained: set[str] = set()
    reported: set[tuple[str, str]] = set()
    for run in truth.states(EXECUTION_VIEW, RUNS) if audit.absent or audit.pending else ():
        if run.status == "completed":
            for key in filter(audit.absent.__contains__, run.effects):
                # After a denial, a key may go on under a later run.
                effect = truth.get(EXECUTION_VIEW, EFFECTS, [key]).get(key)
                if effect is not None and effect.requested_seq < run.last_seq:
                    explained.add(key)
                    yield _completed_without(run, audit.absent[key])
        if audit.pending and run.conversation is not None and run.effects:
            conversation = truth.get(CONVERSATION_VIEW, CONVERSATIONS, [run.conversation]).get(run.conversation)
            if conversation is None or conversation.status != "closed":
                continue
            for effect in truth.get(EXECUTION_VIEW, EFFECTS, run.effects).values():
                for key in pending_by_record.get(effect.record or "", [effect.key]):
                    if key not in audit.pending:
                        continue
                    state, still_pending = audit.pending[key]
                    # What was asked for after the close belongs to a later conversation.
                    if state.requested_seq < conversation.last_seq and (conversation.id, key) not in reported:
                        reported.add((conversation.id, key))
                        yield _closed_while_pending(conversation.id, conversation.last_seq, state, still_pending)
    for key, finding in audit.absent.items():
        if key not in explained and finding.kind == Kind.EFFECT_MISSING:
            yield finding


def _completed_without(run: RunState, absence: Finding) -> Finding:
    return replace(
        absence,
        kind=Kind.COMPLETED_WITHOUT_EFFECT,
        subject=run.id,
        message=f"The run {run.id!r} is completed. {absence.message}",
        events=tuple(sorted((*absence.events, run.ended_seq or run.last_seq))),
    )


def _closed_while_pending(conversation: str, closed_seq: int, state: EffectState, still_pending: bool) -> Finding:
    what = f"its record {state.record!r}" if state.record else "its work"
    return Finding(
        kind=Kind.CLOSED_WHILE_PENDING,
        subject=conversation,
        message=f"The conversation {conversation!r} is closed while {what} waits on {state.key!r}.",
        events=tuple(sorted((*state.seqs, closed_seq))),
        receipts=state.receipts,
        repaired=not still_pending,
    )
