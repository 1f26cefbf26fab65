"""A Pydantic AI agent whose refunds need approval and happen once. It needs no model key.

pip install '.[pydantic-ai]' && python examples/pydantic_agent.py
"""

from tempfile import TemporaryDirectory

from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolApproved, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import deedlog
from deedlog.adapters.pydantic_ai import DeedlogCapability


def refund(ctx: RunContext, order: int, cents: int) -> str:
    """Refund an order."""
    print(f"Billing pays {cents} cents to {ctx.user_id} for order {order}.")
    return "Refunded."


def model(history, info):
    """Stands in for a real model, which would be named instead: Agent("provider:model", ...)."""
    last = history[-1].parts[-1]
    if last.part_kind == "user-prompt":
        return ModelResponse([ToolCallPart("refund", {"order": 1842, "cents": 4800})])
    return ModelResponse([TextPart(" ".join(last.content.split()))])


rules = {"refund": deedlog.Rule(key="order-{order}-refund", approval=deedlog.Approval(editable=["cents"]))}

with TemporaryDirectory() as folder, deedlog.open(folder) as mem:
    agent = Agent(
        FunctionModel(model),
        name="support",
        tools=[refund],
        capabilities=[DeedlogCapability(mem, rules)],  # The one added line.
    )

    result = agent.run_sync("Please refund order 1842.", user_id="cust-7")
    (call,) = result.output.approvals
    print("Waiting:", call.args, "as", mem.approvals()[0].id)

    edit = ToolApproved(override_args={"order": 1842, "cents": 3000})
    decisions = result.output.build_results(approvals={call.tool_call_id: edit})
    result = agent.run_sync(conversation=result.conversation, deferred_tool_results=decisions, user_id="cust-7")
    print("Agent:", result.output)

    result = agent.run_sync("Please refund it again.", conversation=result.conversation, user_id="cust-7")
    print("Agent:", result.output)
    print(len(mem.conversation(result.conversation_id).messages()), "messages are in the log.")
