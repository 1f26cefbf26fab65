"""An effect as a function tool."""

import inspect
from typing import Any

from agents import FunctionTool, UserError
from agents.function_schema import FuncSchema, function_schema
from agents.tool_context import ToolContext

from deedlog.adapters.effect_tools import ToolParameters
from deedlog.adapters.openai_agents import run_driver
from deedlog.adapters.tool_caller import ToolCaller, ToolRefusal
from deedlog.effects.declaration import Effect
from deedlog.events import values
from deedlog.events.errors import EffectForbidden, InvalidInput
from deedlog.memory.handles import Run
from deedlog.memory.runtime import runtime_of


def effect_tool(effect: Effect, *, description: str | None = None) -> FunctionTool:
    """A tool for agents that are run by `DeedlogSession.run`. Only deedlog's approval lets it act."""
    if not isinstance(effect, Effect):
        raise InvalidInput("effect_tool takes a function declared with @deedlog.effect.")
    parameters = ToolParameters(effect)
    schema = _schema(parameters, description)

    async def invoke(context: ToolContext[Any], given: str) -> str:
        if (running := run_driver.current_segment.get()) is None:
            raise EffectForbidden(
                f"{effect.name} is an effect, and Runner.run cannot keep it from happening twice. "
                "Nothing was performed; use `await session.run(agent, input, run_id=...)`."
            )
        return await running.call(lambda run: _answer(run, parameters, given, context.tool_call_id))

    return FunctionTool(
        name=effect.name,
        description=schema.description or "",
        params_json_schema=schema.params_json_schema,
        on_invoke_tool=invoke,
        strict_json_schema=schema.strict_json_schema,
        needs_approval=run_driver.always_pause,
    )


def _answer(run: Run, parameters: ToolParameters, text: str, call_id: str) -> str:
    try:
        given = values.decode(text.encode(errors="replace") or b"{}")
    except (ValueError, RecursionError):
        return "Not performed, because the arguments are not JSON."
    try:
        caller = ToolCaller(runtime_of(run).reader, parameters, run.effects, [run.id, call_id])
        return caller.answer(given, lambda _: run).text
    except ToolRefusal as refusal:
        return str(refusal)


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
