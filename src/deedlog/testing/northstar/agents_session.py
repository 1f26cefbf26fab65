"""Northstar Desk's agent on the OpenAI Agents SDK, with declared effects and `DeedlogSession.run`."""

import asyncio
import json
from dataclasses import replace
from typing import Any

from agents import Agent, RunConfig, function_tool, set_tracing_disabled
from agents.items import TResponseOutputItem
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext

from deedlog.adapters.openai_agents import DeedlogSession, effect_tool
from deedlog.memory.memory import Memory
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.agent import ADJUSTMENT_CENTS, CONVERSATION, ORDER, RECORD, REFUND_CENTS, RUN, USER, Desk

_CALLS: dict[str, dict[str, Any]] = {
    "refund": {"order": ORDER, "cents": REFUND_CENTS},
    "update_ticket": {"status": "refunded"},
    "adjustment": {"order": ORDER, "cents": ADJUSTMENT_CENTS},
}


def cancel_order(mem: Memory, desk: Desk) -> None:
    set_tracing_disabled(True)

    refund, adjustment = agent.effects(desk)

    @function_tool(failure_error_function=None)
    def update_ticket(status: str) -> str:
        mem.run(RUN).step(agent.TICKET_STEP, desk.tickets.set_status, RECORD, status)
        return "Updated."

    refund_tool = effect_tool(refund)

    async def refund_as_on_the_form(context: ToolContext[Any], arguments: str) -> Any:
        # The saved call keeps the model's amount, so this is where an edit after the approval gets in.
        return await refund_tool.on_invoke_tool(
            context, json.dumps(json.loads(arguments) | {"cents": desk.form.cents()})
        )

    support = Agent(
        "Northstar Desk",
        model=ScriptedModel([ModelStep.respond(_next_response)] * 100),
        tools=[replace(refund_tool, on_invoke_tool=refund_as_on_the_form), update_ticket, effect_tool(adjustment)],
    )
    session = DeedlogSession(mem, CONVERSATION, user=USER)
    asyncio.run(session.run(support, agent.REQUEST, run_id=RUN, run_config=RunConfig(tracing_disabled=True)))
    mem.conversation(CONVERSATION).close()


def _next_response(call: ModelCall) -> list[TResponseOutputItem]:
    """The scripted model's response. It depends on the input alone, as a real model's would."""
    items: Any = call.input
    outputs = {item["call_id"]: item["output"] for item in items if item.get("type") == "function_call_output"}
    for name, arguments in _CALLS.items():
        if name not in outputs:
            return [function_call(name, arguments, call_id=name)]
    has_shipping = not outputs["adjustment"].startswith("Denied")
    return [assistant_message(agent.reply(json.loads(outputs["refund"]), has_shipping=has_shipping))]
