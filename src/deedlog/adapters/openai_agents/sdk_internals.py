"""What this adapter needs of the Agents SDK, where the SDK has no public way. The extra pins its version."""
# ruff: noqa: SLF001

import asyncio
import copy
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    InputGuardrailTripwireTriggered,
    RunContextWrapper,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
)
from agents._run_state_agent_identity import _iter_agent_graph
from agents.mcp import MCPServer
from agents.memory.session import _call_session_method, _get_session_wrapper
from agents.tool_context import ToolContext


def reachable_agents(agent: Agent[Any]) -> list[Agent[Any]]:
    """The agent, and all that it can hand off to or use as a tool."""
    return list(_iter_agent_graph(agent))


def agent_behind(link: object) -> Agent[Any] | None:
    """The agent that a handoff leads to or that a tool runs, if that is fixed."""
    if isinstance(link, Handoff):
        link = link._agent_ref and link._agent_ref()
    elif isinstance(link, FunctionTool):
        link = link._agent_instance
    return link if isinstance(link, Agent) else None


def leading_to(link: Any, agent: Agent[Any] | None) -> Any:
    """A copy of a handoff or of an agent's tool, under which a saved state finds `agent`."""
    link = copy.copy(link)
    if isinstance(link, FunctionTool):
        link._agent_instance = agent
    elif agent is not None:
        link._agent_ref = weakref.ref(agent)
    return link


def mcp_server_of(tool: FunctionTool) -> MCPServer | None:
    server = tool._mcp_server_ref and tool._mcp_server_ref()
    return server if isinstance(server, MCPServer) else None


def skip_output_schema(context: ToolContext[Any]) -> None:
    """Let this call's result be plain text, as the SDK's own error messages are."""
    vars(context)["_function_tool_default_failure_handled"] = True


async def call_session(session: Any, method: Callable[..., Any], context: RunContextWrapper[Any], *args: Any) -> Any:
    """Call a session's method as the Runner does: with the run's context, if the session takes it."""
    return await _call_session_method(method, *args, wrapper=_get_session_wrapper(session, context))


async def outcome_of(stream: RunResultStreaming) -> None:
    """Wait for a streamed run without reading its events, and raise its error. Its input guardrails can outlast it."""
    for name in ("run_loop_task", "_input_guardrails_task"):
        if (task := getattr(stream, name)) is not None:
            await asyncio.wait([task])
            if tripped := next(
                (each for each in stream.input_guardrail_results if each.output.tripwire_triggered), None
            ):
                raise InputGuardrailTripwireTriggered(tripped)
            if not task.cancelled():
                task.result()


def is_about_to_compact_on_server() -> bool:
    """For a session that is being read: whether a manual compaction will next send the id of a stored response."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_run_compaction_locked":
        frame = frame.f_back
    known = frame.f_locals if frame else {}
    is_decided = known.get("should_compact") and not known.get("is_automatic")
    return bool(is_decided) and known.get("resolved_mode") != "input"


def context_of(state: RunState[Any, Any]) -> Any:
    return state._context and state._context.context


def input_of(state: RunState[Any, Any]) -> Any:
    return state._original_input


def items_of(state: RunState[Any, Any]) -> list[Any]:
    """The items that a resumed run's `new_items` begins with."""
    return list(state._session_items)


def decision_on(state: RunState[Any, Any], waiting: ToolApprovalItem) -> tuple[bool | None, str | None]:
    """What `state.approve` or `state.reject` has said of a call, and any message of the rejection."""
    state, waiting = state._find_nested_approval_state(waiting) or (state, waiting)
    if (context := state._context) is None:
        return None, None
    call = (waiting.name or "", waiting.call_id or "")
    which: dict[str, Any] = {"tool_namespace": waiting.tool_namespace, "existing_pending": waiting}
    return context.get_approval_status(*call, **which), context.get_rejection_message(*call, **which)


def undecide(state: RunState[Any, Any], waiting: ToolApprovalItem) -> None:
    """Take back `state.approve`, also where it was for all calls of the tool."""
    state, waiting = state._find_nested_approval_state(waiting) or (state, waiting)
    if state._context is not None:
        for record in state._context._approval_records_for_key(waiting.name or "", call_id=waiting.call_id):
            record.default_decision = None
            record.approved = [each for each in record.approved if each != waiting.call_id]


def allow_again(state: RunState[Any, Any], waiting: ToolApprovalItem) -> None:
    """Let a state run a call that raised when it was last resumed. The SDK fears a repeat, which deedlog rules out."""
    while state.get_blocked_tool_approval_call_id(waiting) is not None:
        call_id = state.get_blocked_tool_approval_call_id(waiting) or ""
        if state._context is None or not (record := state._context._tool_invocations[call_id]).executed:
            return
        record.executed = False
        if nested := state._find_nested_approval_state(waiting):
            state, waiting = nested
