"""An effect as a LangChain tool, and the node that finishes the calls which a user has written past."""

import inspect
from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

from deedlog.adapters import AnyMemory
from deedlog.adapters.effect_tools import ToolParameters
from deedlog.adapters.langgraph.graph_call import GraphCall, waiting_for_store
from deedlog.adapters.langgraph.node_context import NodeContext
from deedlog.adapters.langgraph.thread_messages import LastCalls, error_for, messages_in, replacing
from deedlog.adapters.langgraph.thread_store import User
from deedlog.adapters.protection import Protection
from deedlog.adapters.tool_caller import ToolRefusal
from deedlog.effects.declaration import Effect
from deedlog.events import errors
from deedlog.events.async_bridge import on_own_thread

_RUNTIME = "deedlog_runtime"


def as_tool(
    mem: AnyMemory, effect: Effect, *, user: User = None, approver: User = None, description: str | None = None
) -> BaseTool:
    """Make a tool of an effect. A wait for approval, or for an unknown outcome, surfaces as an `interrupt`.

    `user` names whose thread it is, and `approver` who is resuming it. Each is a name, or a function of the config.

    The tool's name, description and schema come from the effect. Arguments are validated against its signature,
    `Field(...)` included, and reach it as JSON values: a model as a dict, a Decimal or a date as a string. One that the
    signature lacks, at any depth, makes the call unusable. What could not be passed on the same way every time is
    refused: `**kwargs`, sets, SecretStr, excluded fields, and a `default_factory` other than list or dict. Injected
    parameters work as in any tool, and one whose default is an object, such as a client, is hidden from the model.

    The interrupt also has its first request's `approval_id`, `tool`, `key` and `arguments`. A resume value may be a
    dict of `approval_id`, `approved` and `by`, and optionally `reason` and edited `arguments`. With any other fields it
    decides nothing, and `refused` says why. `mem.run(approval.run).cancel()` ends a waiting call.
    """
    if not isinstance(effect, Effect):
        raise errors.InvalidInput("as_tool takes a function declared with @deedlog.effect.")
    parameters = ToolParameters(effect)
    return EffectTool(
        name=effect.name,
        description=description or inspect.cleandoc(effect.__doc__ or effect.name),
        args_schema=parameters.model,
        func=_asks_for_runtime,
        handle_tool_error=True,
        protection=Protection(mem, {}, effects=[parameters]),
        user=user,
        approver=approver,
    )


def _asks_for_runtime(deedlog_runtime: ToolRuntime) -> None:
    """ToolNode reads from a tool's function what to inject. `EffectTool` never calls this one."""


class EffectTool(StructuredTool):
    """A tool that hands the model's arguments to an effect untouched.

    LangChain would drop unknown arguments, swallow some by name, and refuse a mask. So each call is made on a copy that
    has no schema, and whose function has the arguments already.
    """

    protection: Protection
    user: Any = None
    approver: Any = None

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        copy = self._without_schema(func=lambda: self._result(tool_input, kwargs, is_async=False))
        return StructuredTool.run(copy, _shown(tool_input), *args, **kwargs)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        async def result() -> Any:
            return await on_own_thread(lambda: self._result(tool_input, kwargs, is_async=True))

        return await StructuredTool.arun(self._without_schema(coroutine=result), _shown(tool_input), *args, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await BaseTool.ainvoke(self, input, config, **kwargs)  # StructuredTool would run `invoke` on a thread.

    def _without_schema(self, **function: Any) -> "EffectTool":
        return self.model_copy(update={"args_schema": _NoArguments, **function})

    def _result(self, given: object, options: Mapping[str, Any], *, is_async: bool) -> Any:
        context = NodeContext(self.protection.mem, ensure_config(), self.user, self.approver, is_async=is_async)
        if context.thread is None:
            raise errors.InvalidInput(f"{self.name} needs a thread_id in the graph's config. Nothing was performed.")
        runtime, call_id = None, options.get("tool_call_id")
        if isinstance(given, dict):
            runtime, given = given.get(_RUNTIME), _shown(given) | dict.fromkeys(call_id_parameters(self), call_id)
        history, tools = (messages_in(runtime.state), runtime.tools) if isinstance(runtime, ToolRuntime) else ([], [])
        try:
            with waiting_for_store(context, self.name, call_id):
                made = (self.name, given, call_id)
                answer = GraphCall(self.protection, context, history, made, partial(is_protected, tools)).answer(None)
        except ToolRefusal as refusal:
            raise ToolException(str(refusal)) from refusal
        return answer.result if answer.note is None else answer.text


def call_id_parameters(tool: BaseTool) -> list[str]:
    """The parameters into which LangChain injects the call's id."""
    return [
        name
        for name, field in getattr(tool.args_schema, "model_fields", {}).items()
        if any(each is InjectedToolCallId or isinstance(each, InjectedToolCallId) for each in field.metadata)
    ]


class _NoArguments(BaseModel):
    """The schema with which LangChain passes nothing to a tool's function."""


def _shown(given: Any) -> Any:
    return {name: value for name, value in given.items() if name != _RUNTIME} if isinstance(given, dict) else given


def is_protected(tools: Iterable[BaseTool], name: str) -> bool:
    """Whether the tool of this name is an effect, or is a copy that a rule protects."""
    return any(each.name == name and "protection" in vars(each) for each in tools)


class RuleToolNode(ToolNode):
    """A ToolNode whose tools with these names have rules."""

    ruled: Container[str] = ()


def finish_open_calls(tools: ToolNode) -> Runnable[Any, Any]:
    """A node for the start of a graph. It gives a result to each call that was waiting when the user wrote again.

    A protected call that has been approved is carried out by `tools`, and one that still waits is withdrawn.
    """
    ruled = tools.ruled if isinstance(tools, RuleToolNode) else ()

    def protected_calls(last: LastCalls) -> list[Any]:
        calls = last.open if last.is_overtaken else ()
        return [c for c in calls if c["name"] in ruled or is_protected(tools.tools_by_name.values(), c["name"])]

    def finish(state: Any) -> Any:
        calls = protected_calls(last := LastCalls(messages_in(state)))
        return _updates(last, tools.invoke(calls) if calls else [])

    async def afinish(state: Any) -> Any:
        calls = protected_calls(last := LastCalls(messages_in(state)))
        return _updates(last, await tools.ainvoke(calls) if calls else [])

    return RunnableLambda(finish, afinish, name="finish_open_calls")


def _updates(last: LastCalls, output: Any) -> Any:
    """What a ToolNode has given, as updates that also put each result after its call."""
    if not last.is_overtaken or last.is_valid:
        return {}
    given = [each if isinstance(each, Command) else Command(update=each) for each in as_list(output)]
    results = {
        message.tool_call_id: message
        for each in given
        for message in (each.update.get("messages", ()) if isinstance(each.update, dict) else ())
        if isinstance(message, ToolMessage)
    }
    repaired = last.with_results(results.get(call["id"] or "") or error_for(call) for call in last.open)
    return [*given, Command(update=replacing(repaired))]


def as_list(output: Any) -> list[Any]:
    return output if isinstance(output, list) else [output]
