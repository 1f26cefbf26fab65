"""A LangChain agent whose refunds need approval and happen once. It needs no model key.

pip install '.[langchain]' && python examples/langchain_agent.py
"""

from tempfile import TemporaryDirectory
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import deedlog
from deedlog.adapters.langchain import DeedlogMiddleware


def refund(order: int, cents: int) -> str:
    """Refund an order."""
    print(f"Billing pays {cents} cents for order {order}.")
    return "Refunded."


class Model(GenericFakeChatModel):
    """Stands in for a real model, which would be named instead: create_agent("provider:model", ...)."""

    def bind_tools(self, tools, **options):
        return self


def script():
    while True:
        yield AIMessage("", tool_calls=[{"id": uuid4().hex, "name": "refund", "args": {"order": 1842, "cents": 4800}}])
        yield AIMessage("Your refund is on its way.")


rules = {"refund": deedlog.Rule(key="order-{order}-refund", approval=deedlog.Approval(editable=["cents"]))}
config = {"configurable": {"thread_id": "chat-1"}}

with TemporaryDirectory() as folder, deedlog.open(folder) as mem:
    agent = create_agent(
        Model(messages=script()),
        tools=[refund],
        checkpointer=InMemorySaver(),
        middleware=[DeedlogMiddleware(mem, rules, user="cust-7", approver="lead-1")],  # The one added line.
    )

    (stop,) = agent.invoke({"messages": ["Please refund order 1842."]}, config)["__interrupt__"]
    print("Waiting:", stop.value["action_requests"][0]["args"])

    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": 1842, "cents": 3000}}}
    agent.invoke(Command(resume={stop.id: {"decisions": [edit]}}), config)
    agent.invoke({"messages": ["Please refund order 1842 again."]}, config)

    for message in mem.conversation("chat-1").messages():
        print(f"{message['role']:>9}:", " ".join(message["content"].split()) or message["tool_calls"][0]["function"])
