"""`protect`: the one line that puts an existing agent under deedlog."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from agents import Agent

from deedlog.adapters import AnyMemory
from deedlog.adapters.openai_agents import runner
from deedlog.adapters.openai_agents.agent_graph import AgentGraph, NameFinder
from deedlog.adapters.protection import Protection
from deedlog.effects.tool_rule import Rule
from deedlog.events.errors import InvalidInput

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


def protect(
    agent: AnyAgent,
    mem: AnyMemory,
    rules: Mapping[str, Rule],
    *,
    user: NameFinder | None = None,
    conversation: NameFinder | None = None,
    approver: NameFinder | None = None,
) -> AnyAgent:
    """A copy of the agent in which each tool that has a rule is an effect, and whose conversations `mem` records.

    The rules hold for MCP tools too, and in every agent that this one hands off to or uses as a tool. The options are
    functions of a run's context. `user` and `conversation` are for a program whose runs do not show those otherwise,
    and `approver` names the person behind `state.approve` and `state.reject`.
    """
    if not isinstance(agent, Agent):
        raise InvalidInput(f"protect takes an Agent, not {type(agent).__name__}.")
    if not all(each is None or callable(each) for each in (user, conversation, approver)):
        raise InvalidInput("`user`, `conversation` and `approver` are each a function of a run's context.")
    graph = AgentGraph(Protection(mem, rules), rules, user, conversation, approver)
    protected = graph.copy_of(agent)
    graph.check()
    runner.install()
    return cast("AnyAgent", protected)
