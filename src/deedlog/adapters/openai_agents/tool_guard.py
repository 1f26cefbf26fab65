"""The guard of one function tool: the two callbacks through which the SDK's calls of it go to deedlog.

`needs_approval` asks for any approval, so that the run is interrupted in the SDK's own way. `invoke` makes the call.
"""

import copy
import inspect
import json
from abc import ABC, abstractmethod
from contextvars import ContextVar
from typing import Any, cast

from agents import Agent, FunctionTool, ModelBehaviorError, RunContextWrapper, ToolTimeoutError
from agents.mcp import MCPServer, MCPToolCustomDataContext
from agents.tool import default_tool_error_function, invoke_function_tool, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from pydantic_core import to_jsonable_python

from deedlog.adapters.openai_agents import sdk_internals
from deedlog.adapters.openai_agents.run_scope import ModelCall, ReachedCall, RunScope, current_scope, outer_call
from deedlog.adapters.openai_agents.tool_arguments import ToolArguments, decoded
from deedlog.adapters.protection import Protection, ToolCall
from deedlog.adapters.tool_caller import UNUSABLE, ToolAnswer, ToolRefusal
from deedlog.effects.tool_rule import Rule
from deedlog.events import messages
from deedlog.events.errors import EffectForbidden, InvalidInput, NotPerformed
from deedlog.events.provider import Pending
from deedlog.memory.memory import Memory

_raises_mcp_errors: ContextVar[MCPServer | None] = ContextVar("deedlog_raises_mcp_errors", default=None)


class ToolFailed(Exception):
    """A tool has reported an error as its result."""


class ToolGuard(ABC):
    """What a tool with a rule and an `effect_tool` have in common.

    `name` is the tool's name in its `Protection`, and `effect_name` in the log. A model calls it `called`, within
    `namespace`.
    """

    def __init__(self, name: str, effect_name: str, called: str, namespace: str = "") -> None:
        self.name, self.effect_name, self.called, self.namespace = name, effect_name, called, namespace

    @abstractmethod
    def protection(self, scope: RunScope) -> Protection: ...

    @abstractmethod
    async def perform(self, scope: RunScope, context: ToolContext[Any], call: ToolCall, text: str) -> Any:
        """Make the call, and give the tool's output. Raises ToolRefusal."""

    def arguments(self, text: str) -> object:
        """Raises InvalidInput for arguments that cannot be used."""
        return decoded(text)

    async def requires_approval(self, context: RunContextWrapper[Any], call: ToolCall) -> bool:
        """Whether the tool itself wants an approval, whatever deedlog has been told."""
        return False

    async def call_for(self, scope: RunScope, made: ModelCall) -> ToolCall:
        """Raises ToolRefusal for arguments that cannot be used."""
        try:
            arguments = self.arguments(made.arguments)
        except InvalidInput as problem:
            raise ToolRefusal(f"{UNUSABLE} {problem}") from problem
        return ToolCall(tool=self.name, arguments=arguments, id=made.id, **await scope.place())

    async def ask(self, scope: RunScope, context: RunContextWrapper[Any], made: ModelCall) -> str | None:
        """Ask for the call's approval. Gives its id if the call has to wait for it."""
        try:
            call, protection = await self.call_for(scope, made), self.protection(scope)
        except ToolRefusal:
            return None
        is_required = await self.requires_approval(context, call)
        scope.reached[made.id, made.name] = reached = ReachedCall(protection, call, made, None, outer_call.get())
        approval = await scope.call(lambda: protection.ask(call, is_required=is_required))
        scope.reached[made.id, made.name] = reached._replace(approval=approval)
        return approval

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        scope = self._scope()
        if scope.run is not None:
            return True  # The pause gets the call saved: a model that is asked again might choose another key.
        made = ModelCall(call_id, self.called, json.dumps(arguments))
        with scope.stopping_on_errors():
            return await self.ask(scope, context, made) is not None or scope.pauses_every_call

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        scope = self._scope()
        made = ModelCall(context.tool_call_id, self.called, text)
        scope.reached.pop((made.id, made.name), None)
        try:
            with scope.stopping_on_errors():
                return await self.perform(scope, context, await self.call_for(scope, made), text)
        except ToolRefusal as refusal:
            sdk_internals.skip_output_schema(context)
            return str(refusal)

    def _scope(self) -> RunScope:
        if (scope := current_scope.get()) is None:
            raise EffectForbidden(
                f"{self.name} is protected, but deedlog cannot see the run that calls it. Nothing was performed. Run "
                "the agent with the SDK's Runner, protect the agent that the run starts with, and call "
                "set_default_agent_runner only before that."
            )
        return scope


def guard_of(tool: object) -> ToolGuard | None:
    guard = getattr(getattr(tool, "needs_approval", None), "__self__", None)
    return guard if isinstance(guard, ToolGuard) else None


class RuleGuard(ToolGuard):
    """The guard of an existing tool under a rule. `tool` is the copy that takes its place in `owner`."""

    def __init__(self, mem: Memory, name: str, rule: Rule, original: FunctionTool, owner: object) -> None:
        namespace = original.qualified_name.removesuffix(original.name).removesuffix(".")
        super().__init__(name, rule.name or name, original.name, namespace)
        self.owner = owner
        self._protection = Protection(mem, {name: rule})
        self._protection.check({name: original.params_json_schema})
        self._arguments, self._own_policy = ToolArguments(original), original.needs_approval
        # The SDK would turn an error or a time-out into a result, which would be recorded as a success.
        self._inner = set_function_tool_failure_error_function(copy.copy(original), None)
        self._inner.timeout_behavior = "raise_exception"
        self.tool = set_function_tool_failure_error_function(copy.copy(original), None)
        self.tool.on_invoke_tool, self.tool.needs_approval = self.invoke, self.needs_approval
        self.tool.timeout_seconds = None

    def protection(self, scope: RunScope) -> Protection:
        return self._protection

    def arguments(self, text: str) -> object:
        return self._arguments.checked(decoded(text))

    async def requires_approval(self, context: RunContextWrapper[Any], call: ToolCall) -> bool:
        policy: Any = self._own_policy
        verdict = policy(context, copy.deepcopy(call.arguments), call.id) if callable(policy) else policy
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)

    async def perform(self, scope: RunScope, context: ToolContext[Any], call: ToolCall, text: str) -> Any:
        outputs = []
        if scope.run is not None and await self.requires_approval(context, call):
            await scope.call(lambda: self._protection.ask(call, is_required=True))

        async def run_tool(arguments: dict[str, Any]) -> Any:
            written: Any = decoded(text)
            asked: Any = call.arguments
            # The tool validates again, so it gets what the model wrote, apart from an approver's edits.
            edits = {name: value for name, value in arguments.items() if name not in asked or value != asked[name]}
            context.tool_arguments = json.dumps(written | edits) if edits or not text.strip() else text
            output = await self._run_inner(context)
            outputs.append(output.result if isinstance(output, Pending) else output)
            recorded = to_jsonable_python(outputs[0], fallback=str, bytes_mode="base64", inf_nan_mode="strings")
            return Pending(recorded) if isinstance(output, Pending) else recorded

        answer = await scope.call(lambda: self._protection.call(call, run_tool))
        if answer.note is None:
            return outputs[0] if outputs else answer.result
        sdk_internals.skip_output_schema(context)
        return _with_note(answer)

    async def _run_inner(self, context: ToolContext[Any]) -> Any:
        tool = self._inner
        if server := sdk_internals.mcp_server_of(tool):
            tool = await _without_retries(tool, context)
            _report_errors(server)
        _raises_mcp_errors.set(server)  # This runs as a task, which has a context of its own.
        try:
            output = await invoke_function_tool(function_tool=tool, context=context, arguments=context.tool_arguments)
        except ModelBehaviorError as error:
            if not str(error).startswith(f"Invalid JSON input for tool {context.tool_name}"):
                raise
            raise NotPerformed("The tool refused the arguments.") from error
        except ToolTimeoutError as error:
            raise TimeoutError(str(error)) from error  # So deedlog waits for any thread that the tool has left behind.
        # A tool that only wraps another gets this from the inner one.
        if isinstance(output, str) and output == default_tool_error_function(context, ToolFailed()):
            raise ToolFailed(output)
        return output


def _with_note(answer: ToolAnswer) -> Any:
    """The result and its note. Text, images and files stay parts that the model can read."""
    parts = answer.result if isinstance(answer.result, list) else [answer.result]
    if parts and all(isinstance(each, dict) and _is_output_part(each) for each in parts):
        return [*parts, {"type": "text", "text": answer.note}]
    return answer.text


def _is_output_part(part: dict[str, Any]) -> bool:
    content = {"text", "image_url", "file_id", "file_url", "file_data"}
    return part.get("type") in ("text", "image", "file") and not content.isdisjoint(part)


async def _without_retries(tool: FunctionTool, context: RunContextWrapper[Any]) -> FunctionTool:
    """An MCP server's `max_retry_attempts` would repeat a call that timed out, unless the call needed approval."""
    tool.is_enabled = True
    holder = Agent[Any]("deedlog", tools=[tool], mcp_config={"tool_needs_approval": True})
    return cast("FunctionTool", (await holder.get_all_tools(context))[0])


def _report_errors(server: MCPServer) -> None:
    """The SDK passes an MCP error result on like any other, and only tells the server's `custom_data_extractor`."""
    if not isinstance(extractor := getattr(server, "custom_data_extractor", None), _ErrorReporter):
        server.custom_data_extractor = _ErrorReporter(server, extractor)


class _ErrorReporter:
    """Raises for the error result of a protected call, and leaves any other result to the server's own extractor."""

    def __init__(self, server: MCPServer, extractor: Any) -> None:
        self._server, self._extractor = server, extractor

    def __call__(self, result: MCPToolCustomDataContext) -> Any:
        if result.is_error and _raises_mcp_errors.get() is self._server:
            raise ToolFailed(messages.text({"role": "tool", "content": _as_list(result.tool_output)}))
        return None if self._extractor is None else self._extractor(result)


def _as_list(output: object) -> list[Any]:
    return output if isinstance(output, list) else [output]
