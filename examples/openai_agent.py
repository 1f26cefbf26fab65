"""An OpenAI Agents SDK agent whose refund waits for approval and is paid once. It needs no model key.

python examples/openai_agent.py
"""

import asyncio
import tempfile

from agents import Agent, RunContextWrapper, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession, protect


@function_tool
def refund(context: RunContextWrapper[dict[str, str]], order: int, cents: int) -> str:
    """Pay an order back."""
    print(f"Billing pays {cents} cents to {context.context['user_id']} for order {order}.")
    return "Refunded."


async def main(store: str) -> None:
    # The script stands in for a real model.
    script = [[function_call("refund", {"order": 1842, "cents": 4800}, call_id="1")], [assistant_message("Done.")]]
    agent = Agent[dict[str, str]]("Support", model=ScriptedModel(script), tools=[refund])

    async with deedlog.aio.open(store) as mem:
        agent = protect(agent, mem, {"refund": deedlog.Rule(key="order-{order}-refund", approval=True)})

        session, context = DeedlogSession(mem, "chat-1842", user="cust-7"), {"user_id": "cust-7"}
        result = await Runner.run(agent, "Please refund order 1842.", session=session, context=context)
        print("The run waits at:", result.interruptions[0].name)

        for approval in await mem.approvals():  # In real use, later and in the console.
            await mem.approve(approval.id, by="lead-1")

        for _ in range(2):  # The second time pays nothing, and gives the same reply.
            reply = Runner.run_streamed(agent, result.to_state(), session=session)
            async for _ in reply.stream_events():
                pass
            print("The agent says:", reply.final_output)


if __name__ == "__main__":
    set_tracing_disabled(True)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(f"{folder}/desk"))
