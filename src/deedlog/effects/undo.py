"""The program's side of undoing a run: finding each compensation's code, and calling it.

The log says what is next (`run_stops.next_undo_step`), so the same loop serves a run in this process and one behind the
service, and goes on from wherever an earlier process died.
"""

import gc
import inspect
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import refusals
from deedlog.decisions.undo_rules import UndoReport, UndoStep
from deedlog.effects.declaration import DECLARED, DECLARING, BoundCall, Declaration, Effect, declaration_of, effect
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.provider import Provider
from deedlog.projections.effect_state import EffectState


def undo(
    next_step: Callable[[], UndoStep], call: Callable[[Declaration, BoundCall], object], known: Iterable[Declaration]
) -> UndoReport:
    """Compensate until nothing is left. `known` are looked at first, newest last, and then all that is declared."""
    preferred = {(each.provider.name, each.name): each for each in known}
    last: tuple[str, str] | None = None
    while True:
        step = next_step()
        if doubt := step.in_doubt:
            declared = preferred.get((doubt.provider, doubt.tool or "")) or _declared(doubt) or _without_lookup(doubt)
            call(declared, BoundCall(doubt.key, doubt.record, {}, needs_approval=False, only_resolves=True))
        elif original := step.compensate:
            if last and last[0] == original.key:
                raise refusals.other_compensation(original, last[1])
            compensation = _compensation_of(original, preferred.get((original.provider, original.tool or "")))
            bound = replace(compensation.bind((), _arguments_for(compensation, original)), undoes=original.key)
            call(compensation, bound)
            last = (original.key, bound.key)
        else:
            return step.report or UndoReport([], [])


def declarations_of(effects: Iterable[Effect]) -> list[Declaration]:
    if not all(isinstance(each, Effect) for each in effects):
        raise InvalidInput("run.undo takes functions declared with @deedlog.effect, or nothing.")
    return [declaration_of(each) for each in effects]


def _compensation_of(original: EffectState, preferred: Declaration | None) -> Declaration:
    declared = preferred or _declared(original)
    if declared is None or declared.undo is None or declared.undo.name != original.undo:
        raise NotFound(
            f"{original.key!r} is undone by {original.undo}, but this process has no effect {original.tool} that names "
            "it. Import the module that declares them, and call run.undo() again."
        )
    return declaration_of(declared.undo)


def _arguments_for(compensation: Declaration, original: EffectState) -> dict[str, Any]:
    """Those of the original's arguments that the compensation names, and the original's result if it names `result`."""
    parameters, arguments = compensation.signature.parameters, original.arguments or {}
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    offered = {"result": original.result} | arguments
    return {name: value for name, value in offered.items() if name in parameters or (takes_all and name in arguments)}


def _declared(state: EffectState) -> Declaration | None:
    """The declaration of that name. Two may stand for different accounts, so neither is guessed at."""
    if len(found := _declared_alike(state)) > 1:
        found = []
        gc.collect()  # Effects that were declared inside a function linger until then.
        found = _declared_alike(state)
    if len({_identity(declaration_of(each.undo) if each.undo else None) for each in found}) > 1:
        raise InvalidInput(
            f"This process declares {len(found)} effects named {state.tool} at {state.provider}. "
            f"Nothing more was undone; say which is meant, as in run.undo({state.tool})."
        )
    return found[0] if found else None


def _declared_alike(state: EffectState) -> list[Declaration]:
    with DECLARING:
        return [each for each in DECLARED if (each.provider.name, each.name) == (state.provider, state.tool)]


def _identity(declared: Declaration | None) -> object:
    """Equal for the same code over the same objects, as when a factory is called twice with one client."""
    function = declared and declared.function
    if not inspect.isfunction(function):
        return id(function)
    closure = inspect.getclosurevars(function).nonlocals.values()
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return function.__code__, tuple(map(id, (*closure, *defaults)))


def _without_lookup(state: EffectState) -> Declaration:
    """A stand-in for an effect that this process does not declare. It is never performed."""
    declare = effect(Provider(state.provider), key="-", name=state.tool or "unnamed", wait=timedelta(0))
    DECLARED.discard(stand_in := declaration_of(declare(lambda: None)))
    return stand_in
