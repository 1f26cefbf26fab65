"""What a model is told of an effect. It hears only of outcomes that are certain; anything else stops the run."""

import json
from typing import Any

from deedlog.decisions import refusals
from deedlog.effects.effect import Effect
from deedlog.events import values
from deedlog.events.errors import Denied, InvalidInput, KeyConflict, NotPerformed, OutcomeUnknown, SecretRefused
from deedlog.memory.run import Run
from deedlog.projections.effect import PENDING, EffectState
from deedlog.replay import streams

_FINAL = "This is final. Do not call it again, with other arguments or through another tool. Tell the user."
LOST_SECRET = (
    "Not performed: an argument holds a mask in place of a secret, since secrets are not stored. "
    "Ask the user for the secret, then make the same call with it."
)


def answer(run: Run, effect: Effect, arguments: dict[str, Any]) -> str:
    try:
        effect._bind((), arguments)
    except InvalidInput as error:
        return unusable(str(error))
    try:
        return _text(run.call(effect, **arguments))
    except Denied as denial:
        return _denied(denial.reason)
    except KeyConflict as conflict:
        state = streams.effect(run._parts.reader, conflict.key).read()[0]
        if state is None or state.status in PENDING:
            raise
        return f"Refused: this has already been asked for with other arguments, and is {state.status}. {_FINAL}"
    except SecretRefused as refusal:
        return unusable(str(refusal))
    except NotPerformed as failure:
        return f"Not performed, for certain: {failure}"


def answer_masked(run: Run, effect: Effect, arguments: dict[str, Any]) -> str:
    """The call cannot be made. But it may have been, by a process that still had the secret."""
    try:
        key = effect._fill(effect._key, _defaults(effect) | arguments, "key")
    except InvalidInput:
        key = None
    exact = streams.effect(run._parts.reader, key).read()[0] if key else None
    # A key function may have hashed the secret, and then the mask gives another key.
    alike = [exact] if exact else [each for each in run.effects() if _is_alike(each, effect, arguments)]
    for state in alike:
        if state.doubts or state.is_held:
            raise OutcomeUnknown(
                f"{state.key!r} may or may not have happened, and its secret argument was not stored, so it cannot be "
                "called again. Run `deedlog reconcile --repair`, or record the outcome with `deedlog settle`.",
                key=state.key,
            )
        if (approval := state.approval) and state.standing_of(approval, run._parts.reader.now()) == "waiting":
            raise refusals.approval_required(approval)
    for state in reversed(alike):
        if state.status == "denied":
            return _denied(state.approval.reason if state.approval else None)
        if state.status == "succeeded" and exact and _is_alike(state, effect, arguments):
            return _text(state.result)
        if state.status == "succeeded":
            return f"A call like this one has already been performed, and it was not repeated. {_FINAL}"
    return LOST_SECRET


def unusable(problem: str) -> str:
    return f"Not performed, because the arguments cannot be used. {problem}"


def _is_alike(state: EffectState, effect: Effect, arguments: dict[str, Any]) -> bool:
    known = state.arguments or {}
    return state.tool == effect.name and all(
        values.holds_mask(value) or values.canonical(value) == values.canonical(known.get(name))
        for name, value in arguments.items()
    )


def _defaults(effect: Effect) -> dict[str, Any]:
    return {name: p.default for name, p in effect.signature.parameters.items() if p.default is not p.empty}


def _denied(reason: str | None) -> str:
    return f"Denied by a person{f' ({reason})' if reason else ''}, so it was not performed. {_FINAL}"


def _text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
