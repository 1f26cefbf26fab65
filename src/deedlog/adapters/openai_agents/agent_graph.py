"""The protected copy of an agent, and of every agent that it can hand off to or use as a tool."""

import copy
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool
from agents.tool_context import ToolContext

from deedlog.adapters.openai_agents import sdk_internals
from deedlog.adapters.openai_agents.run_scope import current_scope
from deedlog.adapters.openai_agents.tool_guard import RuleGuard, ToolGuard, guard_of
from deedlog.adapters.protection import Protection
from deedlog.effects.tool_rule import Rule
from deedlog.events.errors import InvalidInput

# Given a run's context, a name.
NameFinder = Callable[[Any], object]
_MOST_LATER_COPIES = 1000


class AgentGraph:
    """The rules of one call of `protect`, and the copies that it has made. No original is changed."""

    def __init__(
        self,
        protection: Protection,
        rules: Mapping[str, Rule],
        user: NameFinder | None,
        conversation: NameFinder | None,
        approver: NameFinder | None,
    ) -> None:
        self.mem, self.user, self.conversation, self.approver = protection.mem, user, conversation, approver
        self._protection, self._rules = protection, dict(rules)
        # By the id of the original, which is kept so that the id stays its own.
        self._copies: dict[int, tuple[object, Any]] = {}
        self._agents: list[Agent[Any]] = []
        self._lasting: int | None = None  # How many copies `protect` itself has made.
        self._classes: dict[type, type] = {}
        self._is_checked = False

    def copy_of(self, agent: Agent[Any]) -> Agent[Any]:
        if self in graphs_of(agent):
            return agent
        own: Agent[Any]
        if (known := self._copies.get(id(agent))) is not None:
            own = known[1]
        else:
            self._remember(agent, own := copy.copy(agent))
            own.__class__ = self._class_for(type(agent))
            # An agent's `mcp_config` changes an MCP tool when it is listed, so that is the time to protect one.
            own.tools = [each if _is_mcp(each) else self.tool(each) for each in agent.tools]
            own.handoffs = [self.handoff(each) for each in agent.handoffs]
        return own

    def tool(self, tool: Tool) -> Tool:
        """The tool that takes this one's place. It is the same tool, unless it has a rule or runs an agent."""
        if (known := self._copies.get(id(tool))) is not None:
            replacement: Tool = known[1]
            return replacement
        if isinstance(guard := guard_of(tool), RuleGuard) and guard.owner is self:
            return tool
        name, inner = self.rule_name(tool), sdk_internals.agent_behind(tool)
        if name is None:
            if inner is None or self in graphs_of(inner):
                return tool
            made = sdk_internals.leading_to(tool, self.copy_of(inner))
            made.on_invoke_tool = _stopping_with_run(made.on_invoke_tool)
        elif inner is not None or not isinstance(tool, FunctionTool) or guard:
            raise InvalidInput(f"There is a rule for {name!r}, but {_why_no_rule(tool)}.")
        else:
            made = RuleGuard(self.mem, name, self._rules[name], tool, self).tool
        if not _is_mcp(tool):  # Those are made anew for each model call.
            self._remember(tool, made)
        return made  # type: ignore[no-any-return]

    def handoff(self, link: Any) -> Any:
        if not isinstance(link, Handoff):
            return self.copy_of(link)
        if isinstance(link.on_invoke_handoff, _Transfer) and self in link.on_invoke_handoff.graphs:
            return link
        target = sdk_internals.agent_behind(link)
        own = sdk_internals.leading_to(link, target := target and self.copy_of(target))
        own.on_invoke_handoff = _Transfer(self, link.on_invoke_handoff, target)
        return own

    def rule_name(self, tool: object) -> str | None:
        names = (getattr(tool, "qualified_name", None), getattr(tool, "name", None))
        return next((name for name in names if name in self._rules), None)

    def has_rule(self, name: str | None) -> bool:
        return any(each == name or each.endswith(f".{name}") for each in self._rules)

    def check(self) -> None:
        """Raise InvalidInput for a rule that names no tool, unless an MCP server may still offer that tool."""
        self._lasting = len(self._copies)
        self._agents = [own for _, own in self._copies.values() if isinstance(own, Agent)]
        if not any(each.mcp_servers for each in self._agents):
            self._check([tool for each in self._agents for tool in each.tools])

    async def check_with_servers(self, context: RunContextWrapper[Any]) -> None:
        """The same check at the start of a run, when MCP servers are connected. Once it has passed, it is over."""
        if self._is_checked:
            return
        tools: list[Any] = [tool for each in self._agents for tool in each.tools]
        is_missing = bool(self._rules.keys() - {self.rule_name(each) for each in tools})
        for agent in self._agents if is_missing else ():
            try:
                tools += await agent.get_mcp_tools(context)
            except Exception:
                return  # The SDK reports a server that is down, if this run comes to need it.
            # A filter may hide a tool from this run alone.
            hiding = [each for each in agent.mcp_servers if callable(getattr(each, "tool_filter", None))]
            tools += [tool for each in hiding for tool in each.cached_tools or ()]
        self._check(tools)

    def _remember(self, original: object, own: object) -> None:
        """A program may make new agents and tools for every request, so only the newest of those are kept."""
        self._copies[id(original)] = (original, own)
        if self._lasting is not None and len(self._copies) > self._lasting + _MOST_LATER_COPIES:
            self._copies.pop(list(self._copies)[self._lasting], None)

    def _check(self, tools: list[Any]) -> None:
        self._protection.check({self.rule_name(each) or each.name: None for each in tools})
        self._is_checked = True

    def _class_for(self, base: type) -> type:
        """A subclass that protects tools when they are listed. It covers MCP tools, and later clones and additions."""
        if base not in self._classes:
            graph = self

            class Protected(base):  # type: ignore[misc]
                deedlog_graphs: ClassVar = (*getattr(base, "deedlog_graphs", ()), graph)

                async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
                    self.handoffs[:] = [graph.handoff(each) for each in self.handoffs]
                    return [graph.tool(each) for each in await super().get_all_tools(run_context)]

            Protected.__name__ = Protected.__qualname__ = base.__name__
            self._classes[base] = Protected
        return self._classes[base]


class _Transfer:
    """A handoff's callback that gives the protected copy of whichever agent it chooses."""

    def __init__(self, graph: AgentGraph, choose: Callable[..., Awaitable[Any]], target: object) -> None:
        self._graph, self._choose = graph, choose
        self._target = target  # The handoff itself has only a weak reference to it.
        self.graphs: tuple[AgentGraph, ...] = (*getattr(choose, "graphs", ()), graph)

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        return self._graph.copy_of(await self._choose(context, arguments))


def _stopping_with_run(invoke: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """An agent's tool turns any error into text. That must not be stored as the result of a call that has to wait."""

    async def invoke_agent(context: ToolContext[Any], arguments: str) -> Any:
        output = await invoke(context, arguments)
        if (scope := current_scope.get()) is not None:
            scope.raise_if_stopped()
        return output

    return invoke_agent


def graphs_of(agent: object) -> tuple[AgentGraph, ...]:
    """The graphs that protect an agent. There are several if `protect` was called on its own result."""
    return getattr(agent, "deedlog_graphs", ())


def is_protected(agent: Agent[Any]) -> bool:
    return bool(graphs_of(agent)) or any(map(guard_of, agent.tools))


def is_guarded(agent: Agent[Any], name: str | None) -> bool:
    """Whether the agent's tool of this name has a rule, or is an effect."""
    is_listed = any(guard_of(each) and each.name == name for each in agent.tools)
    return is_listed or any(each.has_rule(name) for each in graphs_of(agent))


async def guards_of(agent: Agent[Any], context: RunContextWrapper[Any]) -> dict[str, ToolGuard]:
    """An agent's guards by their tools' names, those of disabled tools included."""
    tools = [*agent.tools, *(await agent.get_all_tools(context) if graphs_of(agent) else ())]
    return {each.name: guard for each in tools if (guard := guard_of(each))}


def _is_mcp(tool: Tool) -> bool:
    return isinstance(tool, FunctionTool) and sdk_internals.mcp_server_of(tool) is not None


def _why_no_rule(tool: Tool) -> str:
    if guard_of(tool):
        return "that tool is protected already"
    if isinstance(tool, FunctionTool):
        return "that tool is an agent. Give rules to the agent's own tools"
    return "only function tools and the tools of local MCP servers can have one"
