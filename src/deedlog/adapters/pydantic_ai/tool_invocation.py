"""One call of a real tool: its arguments as a rule knows them, running it, and its result as an effect's and back."""

import inspect
import json
from dataclasses import is_dataclass, replace
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic_ai import ApprovalRequired, FunctionToolset, ModelRetry, RunContext, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.messages import ToolReturnContent, is_multi_modal_content
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import to_jsonable_python

from deedlog.adapters.call_arguments import edits_in
from deedlog.adapters.pydantic_ai import run_internals
from deedlog.adapters.schema_check import SchemaCheck
from deedlog.adapters.tool_caller import ToolAnswer
from deedlog.effects.tool_rule import defaults_in
from deedlog.events.errors import NotPerformed
from deedlog.events.provider import Pending

_SCALARS = (bool, int, float, str)
_CONTENT: TypeAdapter[Any] = TypeAdapter(
    ToolReturnContent, config=ConfigDict(defer_build=True, val_json_bytes="base64")
)
_NO_OUTPUT = object()


class ToolInvocation:
    """A call on its way to the toolset that has the tool. `validated` are the values that the tool would be given.

    `arguments` are the model's, as JSON, with "7" made 7 where validation or a hook did that. Anything richer stays as
    it was sent, since a set or a generated default would be dumped differently each time.
    """

    def __init__(
        self,
        toolset: AbstractToolset[Any],
        name: str,
        validated: dict[str, Any],
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
    ) -> None:
        self.name, self.ctx = name, ctx
        self._toolset, self._tool, self._validated = toolset, tool, validated
        self._schema = tool.tool_def.parameters_json_schema
        self._properties = self._schema.get("properties", {})
        call = run_internals.call_of(ctx)
        self._sent = call.args_as_dict() if call and call.tool_name == name else _as_json(self._fields(validated))
        self.arguments = self._arguments(self._sent, validated)
        self._output: Any = _NO_OUTPUT

    def arguments_for(self, sent: dict[str, Any]) -> dict[str, Any]:
        """What `arguments` would be, had the model sent these. Raises ValidationError."""
        return self._arguments(sent, self._validate(sent))

    def problem(self) -> str | None:
        """Why a tool that Pydantic AI does not validate, as on an MCP server, would refuse the call.

        Once it has been called, nobody can tell that from a failure halfway.
        """
        leaves: list[AbstractToolset[Any]] = []
        self._tool.toolset.apply(leaves.append)
        if all(isinstance(each, FunctionToolset) for each in leaves):
            return None
        return SchemaCheck(self._schema).problem_with(self.arguments)

    async def run(self, arguments: dict[str, Any], *, is_approved: bool) -> Any:
        """Run the tool with the arguments that its rule allows, and give the result to record."""
        ctx = replace(self.ctx, tool_call_approved=is_approved)
        validated = await self._with_edits(arguments, ctx)
        try:
            output = await self._toolset.call_tool(self.name, validated, ctx, self._tool)
        except ApprovalRequired as error:
            if "deedlog" in (error.metadata or {}):
                raise  # An agent inside the tool has stopped it at a point that the tool did not choose.
            raise NotPerformed("The tool has asked for an approval of its own.") from error
        except (ModelRetry, ToolFailed) as error:
            # A rule may take these two for the tool's own refusals. A lost answer comes wrapped in them too.
            if _is_lost_answer(hidden := error.__cause__ or error.__context__):
                raise TimeoutError(f"{error} ({type(hidden).__name__})") from error
            raise
        if isinstance(output, ToolDenied):
            raise NotPerformed(output.message)
        self._output = output.result if isinstance(output, Pending) else output
        return Pending(_recordable(self._output)) if isinstance(output, Pending) else _recordable(output)

    def output(self, answer: ToolAnswer) -> Any:
        """What the run gets: the tool's own object if it ran just now, and else the recorded result."""
        is_own = self._output is not _NO_OUTPUT and not answer.outcome.is_replayed
        output = self._output if is_own else _CONTENT.validate_python(answer.result)
        if answer.note is None:
            return output
        if isinstance(output, ToolReturn):
            return replace(output, return_value=_with_note(output.return_value, answer.note))
        return _with_note(output, answer.note)

    async def _with_edits(self, arguments: dict[str, Any], ctx: RunContext[Any]) -> dict[str, Any]:
        """The validated values, with those that an approver has changed validated in their turn."""
        if not (edits := edits_in(arguments, self.arguments, self._schema)):
            return self._validated
        try:
            before, after = self._validate(self._sent), self._validate(self._sent | edits)
            validated = self._validated | {
                name: value for name, value in after.items() if name in edits or value != before.get(name)
            }
            if (check := self._tool.args_validator_func) and inspect.isawaitable(checked := check(ctx, **validated)):
                await checked
        except (ValidationError, ModelRetry, ToolFailed) as error:
            raise NotPerformed(f"The tool refuses the approver's arguments. {error}") from None
        if not edits.items() <= self._arguments(self._sent | edits, validated).items():
            raise NotPerformed("The tool's validation would change the arguments that were approved.")
        return validated

    def _validate(self, sent: dict[str, Any]) -> dict[str, Any]:
        return dict(self._tool.args_validator.validate_python(sent, context=self.ctx.validation_context))

    def _arguments(self, sent: dict[str, Any], validated: dict[str, Any]) -> dict[str, Any]:
        given = self._fields(validated)
        own = {name: value for name, value in sent.items() if name in self._properties or name in given}
        # A hook may have filled in an argument that the model left out.
        named = own.keys() | defaults_in(self._schema).keys()
        return own | {name: value for name, value in given.items() if name in named and type(value) in _SCALARS}

    def _fields(self, validated: dict[str, Any]) -> dict[str, Any]:
        """A function whose one parameter is an object is offered to the model with that object's fields."""
        if len(validated) != 1 or validated.keys() <= self._properties.keys():
            return validated
        (whole,) = validated.values()
        if isinstance(whole, BaseModel | dict):
            return dict(whole)
        return {name: getattr(whole, name) for name in whole.__dataclass_fields__} if is_dataclass(whole) else validated


def _is_lost_answer(error: BaseException | None) -> bool:
    """Whether it is a time-out, or an error of MCP's protocol. The `mcp` package need not be installed."""
    is_protocol = type(error).__module__.partition(".")[0] in ("mcp", "mcp_types")
    return is_protocol or isinstance(error, TimeoutError | BaseExceptionGroup)


def _as_json(value: object) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)


def _recordable(output: object) -> Any:
    if isinstance(output, ToolReturn):
        content = [output.content] if isinstance(output.content, str) else output.content or ()
        output = [output.return_value, *content] if content else output.return_value
    try:
        return _as_json(output)
    except Exception:
        return output  # The effect has happened, and the log describes what it cannot hold.


def _with_note(value: Any, note: str) -> Any:
    items = value if isinstance(value, list) else [value]
    if any(map(is_multi_modal_content, items)):
        return [*items, note]
    return f"{value if isinstance(value, str) else json.dumps(_as_json(value), ensure_ascii=False)}\n\n{note}"
