"""Stopping a run's work: withdrawing an approval, cancelling the run, and the log's side of undoing it.

Each is told to the witness afterwards, so that a rollback does not set the work going again.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress

from deedlog.decisions import approval_rules, run_rules, undo_rules
from deedlog.decisions.undo_rules import UndoStep
from deedlog.effects.run_writer import RunSnapshot, RunWriter
from deedlog.events.bodies import Body
from deedlog.events.effect_events import ApprovalWithdrawn
from deedlog.events.errors import EffectHeld, Erased, NotFound, StoreError
from deedlog.events.run_events import RunEnded, RunUndoing
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import UNDO_BEGUN, RunState
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.replay import streams
from deedlog.storage.writer import Transaction


def withdraw(run_writer: RunWriter, detector: RollbackDetector, key: str, reason: str | None) -> bool:
    """Withdraw the approval of one of the run's effects. False if it has none that could still be used."""

    def record(transaction: Transaction, snapshot: RunSnapshot) -> list[Body]:
        if snapshot.state is None or key not in snapshot.state.effects:
            raise NotFound(f"The run {run_writer.name!r} has not asked for {key!r:.200}. Nothing was written.")
        if bodies := approval_rules.withdraw(transaction.require(streams.effect(run_writer.reader, key)), reason):
            transaction.append(bodies)
        return bodies

    if bodies := run_writer.transact(record):
        _tell_witness(run_writer, detector, bodies)
    return bool(bodies)


def cancel(run_writer: RunWriter, detector: RollbackDetector, reason: str | None) -> None:
    """End the run as cancelled, and in the same commit withdraw the approvals that it asked for and has not used."""

    def record(transaction: Transaction, snapshot: RunSnapshot) -> list[Body]:
        if snapshot.state is not None and snapshot.state.status == "cancelled":
            return []
        if snapshot.refusal:
            raise snapshot.refusal
        withdrawals = _withdrawals(run_writer, transaction, snapshot.state, reason or "Its run was cancelled.")
        ended = RunEnded(run=run_writer.name, user=snapshot.user, status="cancelled", reason=reason)
        transaction.append([*snapshot.opening, *withdrawals, ended])
        return withdrawals

    _tell_witness(run_writer, detector, run_writer.transact(record), "cancelled")


def next_undo_step(run_writer: RunWriter, detector: RollbackDetector, reason: str | None) -> UndoStep:
    """Begin the run's undo if it has not begun, record what has been compensated since, and say what is next."""

    def begin(transaction: Transaction, snapshot: RunSnapshot) -> list[Body]:
        if (run := snapshot.state) is None:
            raise NotFound(f"There is no run {run_writer.name!r}. Nothing was written.")
        if run.lease is not None or (run_writer.token is not None and run.ended_seq is None):
            run_rules.check_lease(run, run_writer.token, run_writer.reader.now())
        if run.status in UNDO_BEGUN:
            return []
        if detector.has_lost_attempts_of(run.id, known=run.effects):
            raise EffectHeld(
                f"The run {run.id!r} made calls in a part of the log that was lost, so not all that it did is known. "
                "Nothing was written. Run its program again, which finds them, and then undo it.",
                key=f"run {run.id}",
            )
        withdrawals = _withdrawals(run_writer, transaction, run, reason or "Its run is being undone.")
        transaction.append([RunUndoing(run=run.id, user=run.user, reason=reason), *withdrawals])
        return withdrawals

    def step(transaction: Transaction) -> UndoStep:
        run = transaction.require(run_writer.folded)
        bodies, found = undo_rules.next_step(run, _effects_of(run_writer, transaction, run))
        if bodies:
            transaction.append(bodies)
        return found

    withdrawals = run_writer.transact(begin)
    if run_writer.folded.require()[0].lease is None:
        run_writer.token = None  # The run had ended, and its lease with it.
    _tell_witness(run_writer, detector, withdrawals, "undoing")
    return run_writer.writer.transact(step)


def _effects_of(run_writer: RunWriter, transaction: Transaction, run: RunState) -> dict[str, EffectState]:
    return {key: transaction.require(streams.effect(run_writer.reader, key)) for key in run.effects}


def _withdrawals(run_writer: RunWriter, transaction: Transaction, run: RunState | None, reason: str) -> list[Body]:
    bodies: list[Body] = []
    for key in run.effects if run else ():
        with suppress(Erased):
            state = transaction.require(streams.effect(run_writer.reader, key))
            # An approval that another run asked for is still that run's to use.
            if state.approval and state.approval.run == run_writer.name:
                bodies += approval_rules.withdraw(state, reason)
    return bodies


def _tell_witness(
    run_writer: RunWriter, detector: RollbackDetector, bodies: Iterable[Body], run_status: str | None = None
) -> None:
    stops = [("withdrawn", each.approval_id.encode()) for each in bodies if isinstance(each, ApprovalWithdrawn)]
    stops += [(run_status, run_writer.folded.stream)] if run_status else []
    try:
        detector.note_stops(run_writer.writer, stops)
    except StoreError as error:
        # The stop is in the log, which is what its caller asked for.
        logging.getLogger("deedlog").warning(
            "The witness was not told that the run %r stopped. %s", run_writer.name, error
        )
