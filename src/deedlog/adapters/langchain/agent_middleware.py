"""The middleware. It only wraps calls, because each node that a middleware adds costs a step and a checkpoint."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from deedlog.adapters import AnyMemory
from deedlog.adapters.langchain import message_recorder, protected_tool
from deedlog.adapters.langgraph.graph_call import call_of
from deedlog.adapters.langgraph.node_context import NodeContext
from deedlog.adapters.langgraph.thread_messages import (
    ENDS_TURN,
    TURN,
    LastCalls,
    Messages,
    error_for,
    is_summary,
    messages_in,
    replacing,
)
from deedlog.adapters.langgraph.thread_store import User
from deedlog.adapters.langgraph.tools import EffectTool, RuleToolNode
from deedlog.adapters.protection import Protection
from deedlog.adapters.turns import names_in
from deedlog.conversations.usage import GRAPH_RUN
from deedlog.effects.tool_rule import Rule
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.errors import InvalidInput
from deedlog.memory.runtime import runtime_of

_Request = ModelRequest[Any]
_Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_Output = ToolMessage | Command[Any]
_THREAD = "deedlog_thread"  # In a model's `response_metadata`: the conversation of a run whose config names none.
_NOT_MADE = "Not performed. If it is still wanted, make the call again."


class DeedlogMiddleware(AgentMiddleware[Any, Any]):
    """Applies `rules` to an agent's tools, and records its messages in the conversation that `thread_id` names.

    `user` names whose thread it is; with DeedlogSaver, give it there instead. `approver` names who is resuming it. Each
    is a name, or a function of the config. Without `approver`, the user whom LangGraph's server has authenticated
    counts as that. Failing both, a decision is recorded under its own `by`, or as "langgraph:resume".

    Rules are checked in `create_agent`, or before the model is first called if other middleware can supply tools. Give
    `tools` to check them against, if the agent gets some only later or shares this middleware with other agents.

    Without a `thread_id`, a rule without a key takes runs for one conversation if they open with the same message and
    have the same user, or without a user the same texts and whole numbers in their context and `configurable`. A value
    that changes with each request then hides that an input has been sent again.

    A resume value that names no request has to be confirmed if the thread's last request was withdrawn, expired or
    decided elsewhere. So does one that repeats an answer of the same turn within five seconds of the new request, or at
    any time if other tools ran beside that request. Calls that LangGraph does not run side by side, as under
    `max_concurrency=1`, get an interrupt each, after a pause of two seconds.

    A tool's artifact is recorded, and comes back with a replay. The update of a Command that it returns is applied
    once. A `return_direct` result or a structured response ends the turn, and summarizing does not. Forgotten messages
    are not copied back from another checkpointer.
    """

    def __init__(
        self,
        mem: AnyMemory,
        rules: Mapping[str, Rule],
        *,
        user: User = None,
        approver: User = None,
        tools: Sequence[BaseTool | Callable[..., Any]] | None = None,
    ) -> None:
        super().__init__()
        self._protection, self._user, self._approver = Protection(mem, rules), user, approver
        self._needs_thread = any(rule.key is None for rule in rules.values())
        self._ruled, self._is_checked = set(rules), False
        if tools is not None:
            self._check(ToolNode(tools).tools_by_name.values())

    @property
    def name(self) -> str:
        """`create_agent` shows its tools to no hook before a run. It does read this, so the rules are checked here."""
        frame = inspect.currentframe()
        while frame and not self._is_checked and frame.f_code is not inspect.unwrap(create_agent).__code__:
            frame = frame.f_back
        if frame and not self._is_checked:
            self._check_agent(frame.f_locals.get("tools") or (), frame.f_locals.get("middleware") or ())
        return super().name

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A ToolNode that applies the rules, for a graph of your own. `options` are those of ToolNode."""
        node = RuleToolNode(tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options)
        self._check(node.tools_by_name.values())
        node.ruled = self._protection
        return node

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Output]) -> _Output:
        output = handler(self._with_protected_tools(request))
        if request.tool and request.tool.return_direct:
            self._record_last_result(request, output, is_async=False)
        return output

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Output]]
    ) -> _Output:
        output = await handler(self._with_protected_tools(request))
        if request.tool and request.tool.return_direct:
            await on_own_thread(lambda: self._record_last_result(request, output, is_async=True))
        return output

    def wrap_model_call(self, request: _Request, handler: Callable[[_Request], ModelResponse[Any]]) -> _Response:
        call = self._model_call(request, is_async=False)
        return call.before() or call.after(handler(call.request))

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[ModelResponse[Any]]]
    ) -> _Response:
        call = self._model_call(request, is_async=True)
        if call.may_block_before and (instead := await on_own_thread(call.before)):
            return instead
        response = await handler(call.request)
        return await on_own_thread(lambda: call.after(response)) if call.may_block_after else call.after(response)

    def _model_call(self, request: _Request, *, is_async: bool) -> "_ModelCall":
        if not self._is_checked:
            self._check(each for each in request.tools if isinstance(each, BaseTool))
        context = self._context(get_config(), request.state["messages"], is_async=is_async)
        if self._user and context.saver_keeps_messages and not context.saver_knows_user:
            raise InvalidInput(
                "DeedlogSaver stores this thread for no user, so forgetting the user would miss it. Nothing was "
                "performed; give `user` to DeedlogSaver, and the middleware takes it from there."
            )
        return _ModelCall(self._protection, context, request)

    def _check_agent(self, given: Sequence[Any], middleware: Sequence[AgentMiddleware[Any, Any]]) -> None:
        """Where middleware can supply a missing tool during a run, the first call of the model checks instead."""
        given = [*given, *(tool for each in middleware for tool in getattr(each, "tools", ()))]
        tools = ToolNode([each for each in given if not isinstance(each, dict)]).tools_by_name
        if self._ruled <= tools.keys() or not any(_can_supply_tools(each) for each in middleware if each is not self):
            self._check(tools.values())

    def _check(self, tools: Iterable[BaseTool]) -> None:
        by_name = {each.name: each for each in tools}
        ruled = {name: each for name, each in by_name.items() if name in self._protection}
        if effect := next((name for name, each in ruled.items() if isinstance(each, EffectTool)), None):
            raise InvalidInput(f"{effect} is an effect already, so it cannot have a rule too. Remove the rule.")
        try:
            self._protection.check(dict.fromkeys(by_name) | {n: protected_tool.schema_of(t) for n, t in ruled.items()})
        except InvalidInput as error:
            if self._ruled <= by_name.keys():
                raise
            raise InvalidInput(
                f"{error} If it is added later, or is another agent's, give DeedlogMiddleware all tools as `tools`."
            ) from None
        self._is_checked = True

    def _context(self, config: RunnableConfig, history: Messages, *, is_async: bool) -> NodeContext:
        context = NodeContext(self._protection.mem, config, self._user, self._approver, is_async=is_async)
        if context.thread is None:
            context.thread = self._thread_of(context, history)
        return context

    def _thread_of(self, context: NodeContext, history: Messages) -> str:
        """A name for the conversation of a run whose config has none.

        A call without a key is known by its conversation. So that name has to be the same when the input is sent again
        after a crash, and the messages' ids are not.
        """
        if marked := next((m.response_metadata[_THREAD] for m in history if _THREAD in m.response_metadata), None):
            return str(marked)  # The opening message may have been summarized away.
        if history and not self._needs_thread:
            return f"chat-{history[0].id}"
        plain = {name: each for name, each in context.given.items() if not name.startswith(("__", "checkpoint"))}
        whose = context.user() or [names_in(plain), names_in(context.runtime and context.runtime.context)]
        opening = next((str(each.text) for each in history if each.type == "human"), "")
        return f"chat-{runtime_of(context.mem).reader.log.identity.value_digest([whose, opening])[:32]}"

    def _with_protected_tools(self, request: ToolCallRequest) -> ToolCallRequest:
        """Protect the tool itself, and not the handler, inside which other middleware may retry or change the call."""
        if not self._is_checked:
            self._check(request.runtime.tools)

        def context(history: Messages, is_async: bool) -> NodeContext:
            return self._context(request.runtime.config, history, is_async=is_async)

        def protected(tool: BaseTool) -> BaseTool:
            is_ruled = tool.name in self._protection
            return protected_tool.protect(tool, self._protection, request.runtime, context) if is_ruled else tool

        if request.tool is None and (name := request.tool_call["name"]) in self._protection:
            raise InvalidInput(
                f"{name} has a rule, but is added by other middleware. Nothing was performed; "
                "put DeedlogMiddleware after that one."
            )
        # An approver of LangChain's own middleware can send any call to another of these tools.
        runtime = replace(request.runtime, tools=[protected(each) for each in request.runtime.tools])
        return replace(request, tool=request.tool and protected(request.tool), runtime=runtime)

    def _record_last_result(self, request: ToolCallRequest, output: _Output, *, is_async: bool) -> None:
        """After a tool with `return_direct`, no call of the model follows that would record it."""
        history = messages_in(request.state)
        context = self._context(request.runtime.config, history, is_async=is_async)
        if not isinstance(output, ToolMessage):
            return
        last, direct = LastCalls(history), {each.name for each in request.runtime.tools if each.return_direct}
        # Only `create_agent`, whose calls are marked, is known to end here.
        is_last = {each["name"] for each in last.calls} <= direct and any(
            TURN in each.response_metadata for each in last.until_calls[-1:]
        )
        # Without a checkpointer, the recorded mark would end the turn while a call beside this one is unfinished.
        if ends_turn := is_last and (context.saver is not None or len(last.calls) == 1):
            output.response_metadata = output.response_metadata | {ENDS_TURN: True}
        if not context.saver_keeps_messages:
            output.id = output.id or str(uuid4())
            message_recorder.record(context, *((history, [output]) if ends_turn else ([*history, output], ())))


def _can_supply_tools(middleware: AgentMiddleware[Any, Any]) -> bool:
    """That takes one hook to show the model the tool, and another to run it."""

    def has(hook: str) -> bool:
        return any(getattr(type(middleware), each) is not getattr(AgentMiddleware, each) for each in (hook, f"a{hook}"))

    return has("wrap_model_call") and has("wrap_tool_call")


class _ModelCall:
    """What is done around one call of the model: repairing the history, marking the turn, and recording messages."""

    def __init__(self, protection: Protection, context: NodeContext, request: _Request) -> None:
        self._protection, self._context, self.request = protection, context, request
        self._history: Messages = request.state["messages"]
        self._last, self._is_repaired = LastCalls(self._history), False
        self._records = not context.saver_keeps_messages
        self.may_block_before = not self._last.is_valid or (self._records and not self._ends_in_result)
        self.may_block_after = self._records or any(map(is_summary, self._history[:1]))  # See `turn_name`.

    @property
    def _ends_in_result(self) -> bool:
        return bool(self._history) and isinstance(self._history[-1], ToolMessage)

    def before(self) -> _Response | None:
        """Prepare `request`, or give the response that sends open calls to the tools without asking the model."""
        if not self._last.is_valid:
            told = [self._conclude(call) for call in self._last.open]
            results = [each for each in told if each]
            if len(results) < len(told):
                return ModelResponse([*results])
            repaired: list[Any] = LastCalls(self.request.messages).repaired(results)
            self._history, self._is_repaired = self._last.repaired(results), True
            self.request = self.request.override(messages=repaired)
        if self._records and not self._ends_in_result:
            message_recorder.record(self._context, self._history)
        return None

    def after(self, response: ModelResponse[Any]) -> _Response:
        for message in response.result:
            message.id = message.id or str(uuid4())
            if isinstance(message, AIMessage) and (message.tool_calls or message.usage_metadata):
                message.response_metadata = message.response_metadata | self._marks(message)
        if response.structured_response is not None and not LastCalls(response.result).open:
            response.result[-1].response_metadata = response.result[-1].response_metadata | {ENDS_TURN: True}
        # Calls are recorded with their results. If a crash comes between, the model is asked again and makes others.
        if self._records and response.result and not LastCalls(response.result).open:
            message_recorder.record(self._context, self._history, response.result)
        elif self._records and self._ends_in_result:
            message_recorder.record(self._context, self._history)
        if self._is_repaired:
            return ExtendedModelResponse(response, Command(update=replacing([*self._history, *response.result])))
        return response

    def _marks(self, message: AIMessage) -> dict[str, str]:
        """The message's turn, and its run for the sums of token usage. A turn stands for a run that has no id."""
        context = self._context
        turn, run = context.own_turn(self._history), context.execution and context.execution.run_id
        marks = {GRAPH_RUN: str(run or f"{context.thread}:{turn[:12]}")} if message.usage_metadata else {}
        marks |= {_THREAD: context.thread or ""} if context.given.get("thread_id") is None else {}
        return marks | ({TURN: turn} if message.tool_calls else {})

    def _conclude(self, call: ToolCall) -> ToolMessage | None:
        """The result of a call that the history has left open, or None if only its tool can give that."""
        tool = next((each for each in self.request.tools if getattr(each, "name", None) == call["name"]), None)
        if isinstance(tool, EffectTool):
            protection, arguments = tool.protection, call["args"]
        elif call["name"] in self._protection:
            protection = self._protection
            arguments = protected_tool.arguments_of(tool, call["args"]) if isinstance(tool, BaseTool) else call["args"]
        else:
            return error_for(call)
        made = call_of(self._context, self._last, call["name"], arguments, call["id"])
        if not self._last.is_overtaken:
            # Without a checkpointer, a stopped run comes back as its messages. So could a call that no model has made.
            return None if protection.state_of(made) or protection.may_have_result(made) else error_for(call, _NOT_MADE)
        return None if protection.may_have_result(made) else error_for(call, protection.conclude(made))
