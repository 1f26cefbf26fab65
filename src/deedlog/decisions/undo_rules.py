"""The rules for undoing a run: which of its effects is next, and when it is done."""

from collections.abc import Mapping

from msgspec import Struct

from deedlog.decisions.outcome_rules import fields_of
from deedlog.events.bodies import Body
from deedlog.events.effect_events import EffectUndone
from deedlog.events.run_events import RunEnded, RunUndoing
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import RunState


class UndoReport(Struct, frozen=True):
    """What undoing a run came to, by key: the effects that were `undone`, newest first, and those that name no undo
    and so are `kept`.
    """

    undone: list[str]
    kept: list[str]


class UndoStep(Struct, frozen=True, kw_only=True):
    """What an undo does next: find out how the effect `in_doubt` ended, or `compensate` one. At the end, `report`."""

    in_doubt: EffectState | None = None
    compensate: EffectState | None = None
    report: UndoReport | None = None


def next_step(run: RunState, effects: Mapping[str, EffectState]) -> tuple[list[Body], UndoStep]:
    """The events to append first, and the step. `effects` are the run's own, by key, compensations included."""
    # An attempt that was ruled out can turn up after the undo has ended.
    begun: list[Body] = [RunUndoing(run=run.id, user=run.user, reason=run.reason)] if run.status == "undone" else []
    # What another run performed, and this one only reused, is not this run's to take back.
    own = [
        each for key, each in effects.items() if each.performed_by == run.id and key not in run.compensations.values()
    ]
    # Even one that names no undo: a charge must not be taken back while its parcel may be on the way.
    # And what is pending may yet fail, and would then have been paid back for nothing.
    if doubt := next((each for each in own if each.is_in_doubt or (each.undo and each.status == "pending")), None):
        return begun, UndoStep(in_doubt=doubt)
    done = sorted((each for each in own if each.is_performed and each.status != "reversed"), key=_order, reverse=True)
    noted: list[Body] = []
    used = {each.undone_by for each in done}
    for effect in (each for each in done if each.undo and not each.undone_by):
        undo = effects.get(run.compensations.get(effect.key, ""))
        if undo is None or undo.key in used or not _compensates(undo, effect):
            return [*begun, *noted], UndoStep(compensate=effect)
        noted.append(EffectUndone(**fields_of(effect), by_key=undo.key))
        used.add(undo.key)
    if run.status != "undone":
        noted.append(RunEnded(run=run.id, user=run.user, status="undone", reason=run.reason))
    report = UndoReport([each.key for each in done if each.undo], [each.key for each in done if not each.undo])
    return noted, UndoStep(report=report)


def _compensates(undo: EffectState, effect: EffectState) -> bool:
    """An undo whose key is too coarse finds the result of another, and must not pass for this one's."""
    is_its_own = undo.undoes == effect.key or (undo.undoes is None and _order(undo) > _order(effect))
    return is_its_own and undo.status in ("succeeded", "pending")


def _order(effect: EffectState) -> int:
    """An outcome can be recorded long after its attempt, so the attempt gives the order."""
    return effect.attempts[-1].seq if effect.attempts else effect.performed_seq or 0
