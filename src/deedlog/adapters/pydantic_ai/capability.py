"""The capability. It protects tools beneath every hook, where nothing can retry a call or turn its error into text."""

import logging
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import AgentRunResult, ModelRequestNode, RunContext, UserPromptNode, WrapperToolset
from pydantic_ai.capabilities import AbstractCapability, AgentNode, CapabilityOrdering, WrapRunHandler
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from deedlog.adapters import AnyMemory
from deedlog.adapters.pydantic_ai import unnamed_conversations
from deedlog.adapters.pydantic_ai.agent_run import AgentRun, Name
from deedlog.adapters.pydantic_ai.rule_set import RuleSet
from deedlog.adapters.pydantic_ai.run_internals import PreparedPromptNode
from deedlog.effects.tool_rule import Rule
from deedlog.events.errors import DeedlogError, InvalidInput, WrongUser

_logger = logging.getLogger("deedlog")
# Pydantic AI keeps what `wrap_run` sets to that run's own steps. A copy from `for_run` would add a twentieth to a turn.
_current: ContextVar[AgentRun | None] = ContextVar("deedlog_agent_run", default=None)


class DeedlogCapability(AbstractCapability[Any]):
    """Applies `rules` to an agent's tools, and records its messages in the conversation that `conversation_id` names.

    `user` names whose run it is, in place of its `user_id`. `approver` names who gave its `deferred_tool_results`, or a
    `HandleDeferredToolCalls` handler's, in place of their `answered_by`. Each is a name, or a function of the
    RunContext. `tools` names the tools with a rule that a filtered or dynamic toolset offers only later.

    A tool with a rule and `requires_approval=True` is asked for once, in deedlog. So is one that raises
    ApprovalRequired before it acts, if its rule asks too. A denial that comes after the tool has run changes nothing.

    Turns are read from the history that a run is given. With an id and no history, a prompt that has been answered
    begins a new turn when it comes again after another prompt, or after ten minutes. A run with neither begins a new
    conversation, unless an earlier one began with the same prompt, made a protected call and never got its answer. That
    has to be the same user's, or without a user to have the same texts and numbers in `deps`.

    If a turn is run again, the conversation shows the newest try. An agent that runs inside another's tool, both with
    the capability, acts in the outer conversation and turn, and only its token usage is recorded. Its wait stops the
    outer run at that tool, which later starts again from the top.
    """

    def __init__(
        self,
        mem: AnyMemory,
        rules: Mapping[str, Rule],
        *,
        user: Name = None,
        approver: Name = None,
        tools: Iterable[str] = (),
    ) -> None:
        names = list(tools)
        if isinstance(tools, str) or not all(isinstance(each, str) for each in names):
            raise InvalidInput('`tools` takes a list of tools\' names, such as ["refund"].')
        self._rules, self._user, self._approver = RuleSet(mem, rules, names), user, approver

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot hold an open memory."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def durable_unsupported_reason(self, spec: object) -> str:
        return "its calls to the log are not steps that the engine can replay; run the whole agent inside one step"

    def get_default_conversation_id(self, run_id: str) -> str:
        return unnamed_conversations.id_for(run_id)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _ProtectedToolset(toolset, self._rules)

    async def before_node_run(self, ctx: RunContext[Any], *, node: "AgentNode[Any]") -> "AgentNode[Any]":
        run = _run_of(ctx, self._rules)
        if isinstance(node, UserPromptNode):
            return PreparedPromptNode(node, lambda first, graph: run.begin(first, graph, ctx))
        if isinstance(node, ModelRequestNode):
            await run.close_answered(node.request)
        return node

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        if ctx.realtime:
            raise InvalidInput("DeedlogCapability cannot protect a realtime session, which cannot stop and wait.")
        _current.set(run := AgentRun(self._rules, ctx, self._user, self._approver))
        try:
            result = await handler()
        except BaseException as error:
            try:
                if not isinstance(error, WrongUser | GeneratorExit):
                    await run.record()
            except DeedlogError as unrecorded:
                _logger.warning("The messages of a run that failed were not recorded. %s", unrecorded)
            raise
        requests = await run.finish(result.output)
        return result if requests is None else replace(result, output=requests)


@dataclass
class _ProtectedToolset(WrapperToolset[Any]):
    """All the tools of one run."""

    rules: RuleSet

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return self.rules.applied_to(await self.wrapped.get_tools(ctx), ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await _run_of(ctx, self.rules).call_tool(self.wrapped, name, tool_args, ctx, tool)


def _run_of(ctx: RunContext[Any], rules: RuleSet) -> AgentRun:
    if (run := _current.get()) is None or run.rules is not rules or run.id != ctx.run_id:
        raise InvalidInput("An agent takes one DeedlogCapability, with all the rules, and without `defer_loading`.")
    return run
