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

    A function tool keeps its context, guardrails and hooks, and its own `needs_approval` asks in deedlog too. An MCP
    server's rules are checked at the start of the first run, and its error result counts as an error. Neither
    `failure_error_function` nor `max_retry_attempts` applies. The options are functions of a run's context:

    - `conversation` names the conversation, unless the run has a DeedlogSession. After it come any other session's id,
      `conversation_id`, and the run config's `group_id`. A run with none goes on with an unfinished turn that has the
      same input and the same user, or without a user the same texts and whole numbers in its context. An unknown
      outcome then stops that tool for every such run that opens with the same message.
    - `user` names the user, unless a DeedlogSession does. After it comes the context's `user_id` attribute or key.
    - `approver` names the person behind `state.approve` and `state.reject`, who is otherwise "openai-agents". If the
      rule refuses an approver, the Runner raises ApproverRefused, and the state can still be resumed. A rejection also
      revokes an unused approval. After the call was performed it changes nothing.

    A state that a worker or another run has gone on with already gives that run's reply, and nothing is stored twice.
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
