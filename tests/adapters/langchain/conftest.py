import asyncio

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import deedlog
from deedlog.adapters.langchain import DeedlogMiddleware
from tests.adapters.contract.desk import ASK, Model
from tests.adapters.contract.langchain_driver import ChatModel

T = {"configurable": {"thread_id": "chat"}}


class Shop:
    """One agent, which each test builds with the tools and the middleware that it is about."""

    def __init__(self, mem, billing, is_async=False):
        self.mem, self.billing, self.model, self.is_async = mem, billing, Model(), is_async

    def refund(self, order: int, cents: int) -> dict:
        """Refund an order."""
        after, self.billing.after = self.billing.after, None
        payment = self.billing.pay(deedlog.current_key(), order, cents)
        if after:
            after()
        return {"id": payment["id"]}

    def build(self, *tools, outer=(), inner=(), saver=None, options=None, agent=None, **rule):
        self.middleware = DeedlogMiddleware(self.mem, {"refund": deedlog.Rule(**rule)}, **options or {})
        self.agent = create_agent(
            ChatModel(script=self.model),
            list(tools or [self.refund]),
            middleware=[*outer, self.middleware, *inner],
            checkpointer=InMemorySaver() if saver is None else saver,
            **agent or {},
        )
        return self

    def run(self, given, config=T, **options):
        invoke = (lambda *a, **k: asyncio.run(self.agent.ainvoke(*a, **k))) if self.is_async else self.agent.invoke
        self.result = invoke(given, config, **options)
        return self.result

    def say(self, text=ASK, **options):
        return self.run({"messages": [("user", text)]}, **options)

    def answer(self, *decisions, to=None, **options):
        value = {"decisions": [{"type": each} if isinstance(each, str) else each for each in decisions]}
        return self.run(Command(resume={to.id: value} if to else value), **options)

    @property
    def stop(self):
        """The one pending interrupt, or None."""
        stops = self.result.get("__interrupt__", [])
        assert len(stops) <= 1
        return stops[0] if stops else None


@pytest.fixture
def shop(in_memory, billing):
    return Shop(in_memory, billing)


@pytest.fixture(params=["sync", "async"])
def any_shop(request, in_memory, billing):
    return Shop(in_memory, billing, request.param == "async")


def edit(name="refund", **arguments):
    return {"type": "edit", "edited_action": {"name": name, "args": {"order": 1842} | arguments}}
