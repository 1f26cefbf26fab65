"""An effect as a function tool."""

import inspect
from typing import Any, get_type_hints

from agents import FunctionTool, ToolApprovalItem, UserError
from agents.function_schema import FuncSchema, function_schema
from agents.tool_context import ToolContext
from pydantic import ValidationError

from deedlog.adapters.openai_agents import answers, stretch
from deedlog.effects.effect import Effect, _is_json
from deedlog.events import values
from deedlog.events.errors import EffectForbidden, InvalidInput


def effect_tool(effect: Effect, *, description: str | None = None) -> FunctionTool:
    """A tool for agents that are run by `DeedlogSession.run`. Only deedlog's approval lets it act."""
    if not isinstance(effect, Effect):
        raise InvalidInput("effect_tool takes a function declared with @deedlog.effect.")
    schema = _schema(effect, description)

    async def invoke(_: ToolContext[Any], given: str) -> str:
        if (running := stretch.current.get()) is None:
            raise EffectForbidden(
                f"{effect.name} is an effect, and Runner.run cannot keep it from happening twice. "
                "Nothing was performed; use `await session.run(agent, input, run_id=...)`."
            )
        # Before validating, which a mask could fail though the real call has been performed.
        if values.holds_mask(given) and (raw := _object_in(given)) is not None:
            return await running.call(lambda run: answers.answer_masked(run, effect, raw))
        try:
            parsed = schema.params_pydantic_model.model_validate_json(given or "{}")
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return answers.unusable("; ".join(problems))
        arguments = parsed.model_dump(mode="json", exclude_unset=True)
        return await running.call(lambda run: answers.answer(run, effect, arguments))

    return FunctionTool(
        name=effect.name,
        description=schema.description or "",
        params_json_schema=schema.params_json_schema,
        on_invoke_tool=invoke,
        strict_json_schema=schema.strict_json_schema,
        needs_approval=_always,
    )


def is_for_effect(waiting: ToolApprovalItem) -> bool:
    return any(
        isinstance(tool, FunctionTool)
        and tool.needs_approval is _always
        and tool.qualified_name == waiting.qualified_name
        for tool in waiting.agent.tools
    )


async def _always(*_: object) -> bool:
    """The pause is where the call is saved. Asked again after a kill, a model might choose another key."""
    return True


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        return found if isinstance(found := values.decode(text.encode(errors="replace")), dict) else None
    except ValueError:
        return None


def _schema(effect: Effect, description: str | None) -> FuncSchema:
    parameters = [p for p in effect.signature.parameters.values() if p.default is p.empty or _is_json(p.default)]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        raise InvalidInput(f"{effect.name} takes **kwargs, which a tool's schema cannot show. Name its parameters.")

    def stand_in() -> None: ...

    try:
        stand_in.__annotations__ = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
        names = getattr(inspect.unwrap(effect._function), "__globals__", {})
        stand_in.__annotations__ = get_type_hints(stand_in, names, include_extras=True)
        stand_in.__doc__ = effect.__doc__
        stand_in.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        options: dict[str, Any] = {"name_override": effect.name, "description_override": description}
        try:
            # A strict schema needs a type for every field, and has no room for an open dict.
            is_typed = len(stand_in.__annotations__) == len(parameters)
            return function_schema(stand_in, strict_json_schema=is_typed, **options)
        except UserError:
            return function_schema(stand_in, strict_json_schema=False, **options)
    except Exception as error:
        raise InvalidInput(f"No JSON schema can be made from the parameters of {effect.name}: {error}") from error
