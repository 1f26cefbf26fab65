"""Calling an effect for a model, in any framework: what the model is told, and when the run waits instead.

The model hears only of outcomes that are certain; anything else is raised, as one of `WAITS`. A call that did nothing
proves little, because an earlier call under the same key may have acted. So the key's state is read before each
refusal.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import refusals
from deedlog.effects.caller import Outcome
from deedlog.effects.declaration import BoundCall, Declaration, EffectSpec
from deedlog.events import errors, values
from deedlog.memory.run_handle import Run, call_in
from deedlog.projections.effect_state import PENDING, EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader

# Trying again in other words must never look like the way out, so these stop the run, and no model sees them.
WAITS = (
    errors.ApprovalRequired,
    errors.OutcomeUnknown,
    errors.EffectsPaused,
    errors.ProviderUnavailable,
    errors.StoreError,
    errors.LeaseHeld,
)
FINAL = "This is final. Do not call it again, with other arguments or through another tool. Tell the user."
UNUSABLE = "Not performed, because the arguments cannot be used."
LOST_SECRET = (
    "Not performed: an argument holds a mask in place of a secret, since secrets are not stored. "
    "Ask the user for the secret, then make the same call with it."
)
_STATUS_NOTES = {"pending": "It is accepted, but not yet complete.", "undone": "It has since been undone."}


class ToolRefusal(Exception):
    """A call that was not made. The message is written for the model."""


class ToolAnswer(Struct, frozen=True):
    """A call's result, and a `note` for the model if the result alone would mislead it."""

    outcome: Outcome
    note: str | None = None

    @property
    def result(self) -> Any:
        return self.outcome.result

    @property
    def text(self) -> str:
        result = self.result if isinstance(self.result, str) else json.dumps(self.result, ensure_ascii=False)
        return result if self.note is None else f"{result}\n\n{self.note}"


class Tool(Protocol):
    """An effect as a model's call reaches it: a declared one, or an existing tool under a rule."""

    @property
    def declared(self) -> Declaration: ...

    @property
    def spec(self) -> EffectSpec: ...

    @property
    def defaults(self) -> dict[str, Any]: ...

    def bind(self, given: object) -> BoundCall:
        """Raises InvalidInput for arguments that cannot be used."""

    def key_of(self, arguments: dict[str, Any]) -> str:
        """The key, also for arguments that `bind` refuses. Raises InvalidInput if it cannot be made."""

    def is_whole(self, arguments: dict[str, Any]) -> bool:
        """Whether no argument is missing."""


class ToolCaller:
    """Calls an effect for a model.

    `earlier` returns the effects that this same call may have started before it was interrupted. `origin` is the same
    whenever the framework runs this one call of the model's again, and differs for any other. It never decides whether
    an effect happens, only whether the model is told that a result is an old one. `call_id` is for traces.
    """

    def __init__(
        self,
        reader: Reader,
        tool: Tool,
        earlier: Callable[[], Iterable[EffectState]],
        origin: object,
        call_id: str | None = None,
    ) -> None:
        self._reader, self._tool, self._earlier, self._call_id = reader, tool, earlier, call_id
        self.origin = reader.log.identity.value_digest(["origin", origin])[:16]

    def answer(self, given: object, run_for: Callable[[BoundCall], Run]) -> ToolAnswer:
        """Make the call. Raises ToolRefusal, or an error that must not reach the model."""
        try:
            bound = replace(self._tool.bind(given), origin=self.origin)
        except errors.InvalidInput as problem:
            return self._without_calling(given if isinstance(given, dict) else {}, problem)
        try:
            tool, run = self._tool, run_for(bound)
            return self._with_note(call_in(run, tool.declared, bound, tool.spec, self._call_id), run.id)
        except errors.Denied as denial:
            raise _denied(denial.reason) from denial
        except errors.KeyConflict as conflict:
            state = self.certain_state(bound.key)
            if state is None or state.status in PENDING:
                raise
            what = "has already been performed" if state.status in ("succeeded", "pending") else f"is {state.status}"
            other = "before" if state.status == "undone" else "with other arguments"
            raise ToolRefusal(f"Refused: this was asked for {other}, and that {what}. {FINAL}") from conflict
        except errors.WrongUser as error:
            if not hasattr(error, "key"):
                raise  # The program has mixed its users up, which is nothing for a model to explain.
            raise ToolRefusal(f"Refused: this is not this user's to ask for. {FINAL}") from error
        except errors.InvalidInput as problem:
            return self._without_calling(bound.arguments, problem)
        except errors.CapReached as reached:
            raise ToolRefusal(f"Not performed: it would pass the limit of {reached.cap}. {FINAL}") from reached
        except errors.EffectReversed as error:
            raise ToolRefusal(f"This was accepted earlier, and has since failed or been reversed. {FINAL}") from error
        except errors.NotPerformed as failure:
            raise ToolRefusal(f"Not performed, for certain: {failure}") from failure

    def certain_state(self, key: str) -> EffectState | None:
        """The state of the effect under `key`. Raises OutcomeUnknown if it may or may not have been performed."""
        state = streams.effect(self._reader, key).read()[0]
        if state and state.is_in_doubt:
            raise errors.OutcomeUnknown(
                f"{key!r} may or may not have happened, and this call cannot take it up again. "
                "Run `deedlog reconcile --repair`, or record the outcome with `deedlog settle`.",
                key=key,
            )
        return state

    def _with_note(self, outcome: Outcome, run: str | None = None) -> ToolAnswer:
        notes = []
        if outcome.is_replayed:
            state = streams.effect(self._reader, outcome.key).require()[0]
            # Where a rollback has lost the attempt, the run that asked is all there is to go by.
            is_own = any(each.origin == self.origin for each in state.attempts) if state.attempts else state.run == run
            if not is_own:
                notes.append("This had already been done earlier, and was not done again. The result is from then.")
            elif outcome.result is None:  # As when a person has settled it. A bare null would read as a failure.
                notes.append("It was performed, and no result was recorded.")
        if outcome.edits:
            edits = json.dumps(outcome.edits, ensure_ascii=False)
            notes.append(f"The approver changed the arguments, and it was performed with {edits}. Tell the user.")
        notes += filter(None, [_STATUS_NOTES.get(outcome.status)])
        return ToolAnswer(outcome, f"Note: {' '.join(notes)}" if notes else None)

    def _without_calling(self, given: dict[str, Any], problem: errors.InvalidInput) -> ToolAnswer:
        """Answer a call that cannot be made now. A process that still had its secret may have made it earlier."""
        arguments = self._tool.defaults | given
        try:
            values.check(given, "arguments")
            is_masked = values.holds_mask(given)
        except errors.InvalidInput:
            is_masked, given = False, {}
        exact = self._state_under_key(arguments)
        # A key function may have hashed the secret, and then the mask gives another key.
        others = self._earlier() if is_masked and not exact else ()
        alike = (
            [exact] if exact else [self.certain_state(each.key) or each for each in others if self._fits(each, given)]
        )
        for state in alike if is_masked else ():
            if (approval := state.approval) and state.standing_of(approval, self._reader.now()) == "waiting":
                raise refusals.approval_required(approval)
        is_whole = bool(given) and self._tool.is_whole(arguments)
        if exact and exact.status == "succeeded" and is_whole and self._fits(exact, given):
            return self._with_note(Outcome(result=exact.result, key=exact.key, is_replayed=True, edits=exact.edits))
        if any(state.is_performed for state in alike):
            raise ToolRefusal(f"A call like this one has already been performed, and it was not repeated. {FINAL}")
        if is_masked and alike and (last := alike[-1]).status == "denied":
            raise _denied(last.approval.reason if last.approval else None)
        raise ToolRefusal(LOST_SECRET if is_masked else f"{UNUSABLE} {problem}")

    def _state_under_key(self, arguments: dict[str, Any]) -> EffectState | None:
        try:
            key = self._tool.key_of(arguments)
        except errors.InvalidInput:
            return None
        return self.certain_state(key)

    def _fits(self, state: EffectState, arguments: dict[str, Any]) -> bool:
        known = (state.arguments or {}) | (state.approval.original if state.approval else {})
        return state.tool == self._tool.declared.name and all(
            values.holds_mask(value) or values.canonical(value) == values.canonical(known.get(name))
            for name, value in arguments.items()
        )


def _denied(reason: str | None) -> ToolRefusal:
    return ToolRefusal(f"Denied by a person{f' ({reason})' if reason else ''}, so it was not performed. {FINAL}")
