"""An effect as a model's tool, in any framework: its parameters, and what the model is told about a call.

The model's arguments are passed on whole, or the call is refused. The model hears only of outcomes that are certain;
anything else is raised. A call that did nothing proves little, because an earlier call under the same key may have
acted. So the key's state is read before each refusal.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError, create_model
from pydantic.fields import FieldInfo

from deedlog.decisions import refusals
from deedlog.effects.declaration import BoundCall, Effect, _is_json, declaration_of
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


class ToolParameters:
    """An effect's parameters as a model sees them. Raises InvalidInput for an effect that cannot be a tool."""

    def __init__(self, effect: Effect) -> None:
        self.effect = effect
        # Any other default is an object such as a client, and no argument.
        self.shown = [
            each
            for each in declaration_of(effect).signature.parameters.values()
            if each.default is each.empty or isinstance(each.default, FieldInfo) or _is_json(each.default)
        ]
        if any(each.kind is each.VAR_KEYWORD for each in self.shown):
            raise InvalidInput(f"{effect.name} takes **kwargs, which a tool's schema cannot show. Name its parameters.")
        try:
            self.hints = self._hints()
            fields: dict[str, Any] = {
                each.name: (self.hints.get(each.name, Any), ... if each.default is each.empty else each.default)
                for each in self.shown
            }
            self.model: type[BaseModel] = create_model(effect.name, **fields)
        except Exception as error:
            raise self.without_schema(error) from error
        if problem := next(self._problems(), None):
            raise InvalidInput(f"{effect.name} cannot be a tool: {problem}.")

    def without_schema(self, error: Exception) -> InvalidInput:
        return InvalidInput(f"No JSON schema can be made from the parameters of {self.effect.name}: {error}")

    def arguments(self, given: object) -> dict[str, Any]:
        """Validate a model's arguments, and return them as JSON values with the defaults. Raises InvalidInput."""
        values.check(given, "arguments")
        try:
            # Of a field with an alias, LangChain shows the name and the Agents SDK the alias.
            parsed = self.model.model_validate_json(values.encode(given), extra="forbid", by_name=True)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors())
            raise InvalidInput("; ".join(problems)) from None
        left_out = self.model.model_fields.keys() - parsed.model_fields_set
        # Defaults inside an argument stay out, since one could differ when the call is made again.
        dumped = parsed.model_dump(mode="json", exclude_unset=True)
        return dumped | parsed.model_dump(mode="json", include=left_out, warnings=False)

    def _hints(self) -> dict[str, Any]:
        """The types of the shown parameters only, since a client's type may be imported just for type checkers."""

        def stand_in() -> None: ...

        stand_in.__annotations__ = {p.name: p.annotation for p in self.shown if p.annotation is not p.empty}
        names = getattr(inspect.unwrap(declaration_of(self.effect).function), "__globals__", {})
        return get_type_hints(stand_in, names, include_extras=True)

    def _problems(self) -> Iterator[str]:
        for each in self.shown:
            if (field := self.model.model_fields.get(each.name)) is None:
                yield f"a schema cannot have the name {each.name!r}. Rename it"
            elif field.default_factory not in (None, list, dict):
                yield f"the default of {each.name!r} could differ when the call is made again. Give a fixed one"
        for part in _parts_of(self.model.__pydantic_core_schema__):
            if hasattr(part.get("cls"), "get_secret_value"):
                yield "arguments reach it as JSON values, and a secret type has none. Use str"
            elif part.get("type") in ("set", "frozenset"):
                yield "the order of a set could differ when the call is made again. Use a list"
            elif part.get("serialization_exclude") is True:
                yield "a field with exclude=True would not reach it"


def _parts_of(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = [part for name, part in schema.items() if name != "default" or schema.get("type") != "default"]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _parts_of(part)


class ToolRefusal(Exception):
    """A call that was not made. The message is written for the model."""


class ToolCaller:
    """Calls an effect for a model.

    `earlier` returns the effects that this same call may have started before it was interrupted.
    """

    def __init__(
        self, reader: Reader, parameters: ToolParameters, earlier: Callable[[], Iterable[EffectState]]
    ) -> None:
        self._reader, self._parameters, self._effect, self._earlier = reader, parameters, parameters.effect, earlier

    def result(self, given: object, run_for: Callable[[BoundCall], Run]) -> Any:
        """Make the call and return its result. Raises ToolRefusal, or an error that must not reach the model."""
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
            state = self.certain_state(bound.key)
            if state is None or state.status in PENDING:
                raise
            what = "has already been performed" if state.is_performed else f"is {state.status}"
            raise ToolRefusal(
                f"Refused: this was asked for with other arguments, and that {what}. {FINAL}"
            ) from conflict
        except WrongUser:
            raise
        except InvalidInput as problem:
            return self._without_calling(arguments, problem)
        except NotPerformed as failure:
            raise ToolRefusal(f"Not performed, for certain: {failure}") from failure

    def certain_state(self, key: str) -> EffectState | None:
        """The state of the effect under `key`. Raises OutcomeUnknown if it may or may not have been performed."""
        state = streams.effect(self._reader, key).read()[0]
        if state and state.is_in_doubt:
            raise OutcomeUnknown(
                f"{key!r} may or may not have happened, and this call cannot take it up again. "
                "Run `deedlog reconcile --repair`, or record the outcome with `deedlog settle`.",
                key=key,
            )
        return state

    def _without_calling(self, given: dict[str, Any], problem: InvalidInput) -> Any:
        """Answer a call that cannot be made now. A process that still had its secret may have made it earlier."""
        shown = self._parameters.shown
        arguments = {each.name: each.default for each in shown if each.default is not each.empty} | given
        try:
            values.check(given, "arguments")
            is_masked = values.holds_mask(given)
        except InvalidInput:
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
        is_whole = bool(given) and all(each.name in arguments for each in shown)
        if exact and exact.status == "succeeded" and is_whole and self._fits(exact, given):
            return exact.result
        if any(state.is_performed for state in alike):
            raise ToolRefusal(f"A call like this one has already been performed, and it was not repeated. {FINAL}")
        if is_masked and alike and (last := alike[-1]).status == "denied":
            raise _denied(last.approval.reason if last.approval else None)
        raise ToolRefusal(
            LOST_SECRET if is_masked else f"Not performed, because the arguments cannot be used. {problem}"
        )

    def _state_under_key(self, arguments: dict[str, Any]) -> EffectState | None:
        try:
            key = (declared := declaration_of(self._effect)).fill(declared.key_template, arguments, "key")
        except InvalidInput:
            return None
        return self.certain_state(key)

    def _fits(self, state: EffectState, arguments: dict[str, Any]) -> bool:
        known = state.arguments or {}
        return state.tool == self._effect.name and all(
            values.holds_mask(value) or values.canonical(value) == values.canonical(known.get(name))
            for name, value in arguments.items()
        )


def _denied(reason: str | None) -> ToolRefusal:
    return ToolRefusal(f"Denied by a person{f' ({reason})' if reason else ''}, so it was not performed. {FINAL}")
