"""What a model is told of an effect. It hears only of outcomes that are certain; anything else is raised.

That one call did nothing says little: an earlier one under its key may have. So the key is read before each refusal.
"""

from collections.abc import Callable, Iterable
from typing import Any

from deedlog.adapters.parameters import Parameters
from deedlog.decisions import refusals
from deedlog.effects.declaration import BoundCall, declaration_of
from deedlog.events import values
from deedlog.events.errors import Denied, InvalidInput, KeyConflict, NotPerformed, OutcomeUnknown, WrongUser
from deedlog.memory.handles import Run
from deedlog.projections.effect_state import PENDING, EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader

FINAL = "This is final. Do not call it again, with other arguments or through another tool. Tell the user."
LOST_SECRET = (
    "Not performed: an argument holds a mask in place of a secret, since secrets are not stored. "
    "Ask the user for the secret, then make the same call with it."
)


class Refusal(Exception):
    """Its words are for the model."""


class Answers:
    """`earlier` gives the effects that this very call may have started before it was interrupted."""

    def __init__(self, reader: Reader, parameters: Parameters, earlier: Callable[[], Iterable[EffectState]]) -> None:
        self._reader, self._parameters, self._effect, self._earlier = reader, parameters, parameters.effect, earlier

    def result(self, given: object, run_for: Callable[[BoundCall], Run]) -> Any:
        """Makes the call, unless it cannot be made. Raises Refusal, or an error that no model may hear of."""
        arguments = given if isinstance(given, dict) else {}
        try:
            arguments = self._parameters.arguments(given)
            bound = declaration_of(self._effect).bind((), arguments)
        except InvalidInput as problem:
            return self._without_calling(arguments, problem)
        try:
            return run_for(bound).call(self._effect, **arguments)
        except Denied as denial:
            raise _denied(denial.reason) from denial
        except KeyConflict as conflict:
            state = self.certain(bound.key)
            if state is None or state.status in PENDING:
                raise
            what = "has already been performed" if state.status == "succeeded" else f"is {state.status}"
            raise Refusal(f"Refused: this was asked for with other arguments, and that {what}. {FINAL}") from conflict
        except WrongUser:
            raise
        except InvalidInput as problem:
            return self._without_calling(arguments, problem)
        except NotPerformed as failure:
            raise Refusal(f"Not performed, for certain: {failure}") from failure

    def certain(self, key: str) -> EffectState | None:
        """The key's state. Raises OutcomeUnknown if it may or may not have been performed."""
        state = streams.effect(self._reader, key).read()[0]
        if state and state.status != "succeeded" and (state.doubts or state.is_held):
            raise OutcomeUnknown(
                f"{key!r} may or may not have happened, and this call cannot take it up again. "
                "Run `deedlog reconcile --repair`, or record the outcome with `deedlog settle`.",
                key=key,
            )
        return state

    def _without_calling(self, given: dict[str, Any], problem: InvalidInput) -> Any:
        """The call cannot be made. But it may have been, as by a process that still had its secret."""
        shown = self._parameters.shown
        arguments = {each.name: each.default for each in shown if each.default is not each.empty} | given
        try:
            values.check(given, "arguments")
            is_masked = values.holds_mask(given)
        except InvalidInput:
            is_masked, given = False, {}
        exact = self._under_key(arguments)
        # A key function may have hashed the secret, and then the mask gives another key.
        others = self._earlier() if is_masked and not exact else ()
        alike = [exact] if exact else [self.certain(each.key) or each for each in others if self._fits(each, given)]
        for state in alike if is_masked else ():
            if (approval := state.approval) and state.standing_of(approval, self._reader.now()) == "waiting":
                raise refusals.approval_required(approval)
        is_whole = bool(given) and all(each.name in arguments for each in shown)
        if exact and exact.status == "succeeded" and is_whole and self._fits(exact, given):
            return exact.result
        if any(state.status == "succeeded" for state in alike):
            raise Refusal(f"A call like this one has already been performed, and it was not repeated. {FINAL}")
        if is_masked and alike and (last := alike[-1]).status == "denied":
            raise _denied(last.approval.reason if last.approval else None)
        raise Refusal(LOST_SECRET if is_masked else f"Not performed, because the arguments cannot be used. {problem}")

    def _under_key(self, arguments: dict[str, Any]) -> EffectState | None:
        try:
            key = (declared := declaration_of(self._effect)).fill(declared.key_template, arguments, "key")
        except InvalidInput:
            return None
        return self.certain(key)

    def _fits(self, state: EffectState, arguments: dict[str, Any]) -> bool:
        known = state.arguments or {}
        return state.tool == self._effect.name and all(
            values.holds_mask(value) or values.canonical(value) == values.canonical(known.get(name))
            for name, value in arguments.items()
        )


def _denied(reason: str | None) -> Refusal:
    return Refusal(f"Denied by a person{f' ({reason})' if reason else ''}, so it was not performed. {FINAL}")
