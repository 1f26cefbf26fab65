"""An effect as a function tool."""

import inspect
from typing import Any

from agents import FunctionTool, UserError
from agents.function_schema import FuncSchema, function_schema
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from deedlog.adapters.effect_tools import ToolParameters
from deedlog.adapters.openai_agents import runner
from deedlog.adapters.openai_agents.run_scope import RunScope
from deedlog.adapters.openai_agents.tool_guard import ToolGuard
from deedlog.adapters.protection import Protection, ToolCall
from deedlog.adapters.tool_caller import ToolCaller
from deedlog.effects.declaration import Effect
from deedlog.events.errors import EffectForbidden, InvalidInput
from deedlog.memory.runtime import runtime_of


def effect_tool(effect: Effect, *, description: str | None = None) -> FunctionTool:
    """A tool that calls the effect. Its run needs a `DeedlogSession`, or an agent from `protect`, for its memory.

    The tool's name, description and schema come from the effect. Arguments are validated against its signature,
    `Field(...)` included, and reach it as JSON values: a model as a dict, a Decimal or a date as a string. One that the
    signature lacks, at any depth, makes the call unusable. What could not be passed on the same way every time is
    refused: `**kwargs`, sets, SecretStr, excluded fields, and a `default_factory` other than list or dict.
    """
    if not isinstance(effect, Effect):
        raise InvalidInput("effect_tool takes a function declared with @deedlog.effect.")
    parameters = ToolParameters(effect)
    schema, guard = _schema(parameters, description), _EffectGuard(parameters)
    runner.install()
    tool = FunctionTool(
        name=effect.name,
        description=schema.description or "",
        params_json_schema=schema.params_json_schema,
        on_invoke_tool=guard.invoke,
        strict_json_schema=schema.strict_json_schema,
        needs_approval=guard.needs_approval,
    )
    return set_function_tool_failure_error_function(tool, None)


class _EffectGuard(ToolGuard):
    """The guard of a declared effect, which belongs to no memory until a run calls it."""

    def __init__(self, parameters: ToolParameters) -> None:
        super().__init__(name := parameters.effect.name, name, name)
        self._parameters = parameters

    def protection(self, scope: RunScope) -> Protection:
        if scope.mem is None:
            raise EffectForbidden(
                f"{self.name} is an effect, and this run has no memory to record it in. Nothing was performed; "
                "give the Runner a DeedlogSession, or run protect(agent, mem, {})."
            )
        return Protection(scope.mem, {}, effects=[self._parameters])

    async def perform(self, scope: RunScope, context: ToolContext[Any], call: ToolCall, text: str) -> str:
        if (run := scope.run) is None:
            protection = self.protection(scope)
            return (await scope.call(lambda: protection.call(call))).text
        caller = ToolCaller(runtime_of(run).reader, self._parameters, run.effects, [run.id, call.id])
        return (await scope.call(lambda: caller.answer(call.arguments, lambda _: run))).text


def _schema(parameters: ToolParameters, description: str | None) -> FuncSchema:
    def stand_in() -> None: ...

    stand_in.__annotations__, stand_in.__doc__ = parameters.hints, parameters.effect.__doc__
    stand_in.__signature__ = inspect.Signature(parameters.shown)  # type: ignore[attr-defined]
    options: dict[str, Any] = {"name_override": parameters.effect.name, "description_override": description}
    try:
        try:
            # A strict schema needs a type for every field, and has no room for an open dict.
            is_typed = len(parameters.hints) == len(parameters.shown)
            return function_schema(stand_in, strict_json_schema=is_typed, **options)
        except UserError:
            return function_schema(stand_in, strict_json_schema=False, **options)
    except Exception as error:
        raise parameters.without_schema(error) from error
