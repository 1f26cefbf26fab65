"""Decisions about the protected calls in a saved `RunState`: from the state into the log, and from the log back.

`state.approve` names nobody. It is recorded under the name that `protect`'s `approver` gives, or else as the SDK's,
which cannot meet a rule about who approves.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agents import RunContextWrapper, RunState, ToolApprovalItem

from deedlog.adapters.inline_decisions import decide_inline
from deedlog.adapters.openai_agents import sdk_internals
from deedlog.adapters.openai_agents.agent_graph import guards_of, is_guarded
from deedlog.adapters.openai_agents.run_origin import as_name
from deedlog.adapters.openai_agents.run_scope import ModelCall, RunScope, outer_call
from deedlog.adapters.tool_caller import ToolRefusal
from deedlog.events.framework_events import CallPaused
from deedlog.memory.memory import Memory

Waiting = Sequence[tuple[ToolApprovalItem, CallPaused | None]]

_SOURCE = "openai-agents"


def record(mem: Memory, state: RunState[Any, Any], waiting: Waiting, approver: Callable[[], object]) -> None:
    """Record what `state.approve` and `state.reject` have said. This blocks.

    A decision counts only for the approval that the run was interrupted for, never for one that was asked for later.
    """
    for item, pause in waiting:
        is_approved, reason = sdk_internals.decision_on(state, item)
        if is_approved is None or pause is None or pause.approval_id is None:
            continue
        approval = mem.approval(pause.approval_id)
        effect = mem.effect(approval.key)
        is_waiting = approval.status == "waiting" and effect is not None and not effect.is_performed
        is_unused = approval.status == "granted" and effect is not None and effect.status == "approved"
        if is_waiting or (is_unused and not is_approved):
            if is_approved:
                sdk_internals.undecide(state, item)  # From here on the log decides, and it may want more approvers.
            by = as_name(approver(), "approver")
            decide_inline(mem, approval, is_approved=is_approved, approver=by, source=_SOURCE, reason=reason)


def forget(state: RunState[Any, Any]) -> None:
    """Take the approvals of `apply` out of a state whose run has failed, or they could pass for a person's."""
    for item in state.get_interruptions():
        if is_guarded(item.agent, item.name):
            sdk_internals.undecide(state, item)


async def apply(scope: RunScope, state: RunState[Any, Any], context: RunContextWrapper[Any], waiting: Waiting) -> None:
    """Let each call go on that no longer waits in deedlog. The SDK's approval only lets its tool ask deedlog."""
    for item, pause in waiting:
        made = ModelCall.of(item.raw_item)
        if (guard := (await guards_of(item.agent, context)).get(made.name)) is None:
            continue  # The SDK reports a tool that has gone.
        is_approved, reason = sdk_internals.decision_on(state, item)
        protection = guard.protection(scope)
        approval_id = pause and pause.approval_id
        asked = await asyncio.to_thread(protection.mem.approval, approval_id) if approval_id else None
        if is_approved is False or (asked and asked.status == "withdrawn"):
            try:
                call = await guard.call_for(scope, made)
            except ToolRefusal:
                continue
            effect = await asyncio.to_thread(protection.state_of, call)
            # A rejection that comes too late must not tell the model that nothing was done.
            if not (effect and (effect.is_performed or effect.is_in_doubt)):
                told = await scope.call(partial(protection.withdraw, call))
                state.reject(item, rejection_message=reason or told)
                continue
        else:
            sdk_internals.undecide(state, item)  # An approval is for one call, whatever `always_approve` says.
            token = outer_call.set(ModelCall(pause.listed_as, "", "") if pause and pause.listed_as != made.id else None)
            try:
                if await guard.ask(scope, context, made) is not None:
                    continue
            finally:
                outer_call.reset(token)
        sdk_internals.allow_again(state, item)
        state.approve(item)
