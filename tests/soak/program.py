"""The user's program, as the soak's processes run it: a workflow, and a LangChain agent whose tool is protected."""

import os
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from multiprocessing.connection import Client
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import deedlog
from deedlog.adapters.langchain import DeedlogMiddleware
from deedlog.adapters.langgraph import DeedlogSaver, as_workflow
from tests.simulation.world.shop import Sales

CAP, WINDOW_S, SETTLE_S = 24_000, 3, 1
_LEASE = timedelta(seconds=2)


def ask(tenant, request, *arguments):
    """One request to the outside world, which the soak's own process plays."""
    with Client(os.environ["SOAK_WORLD"]) as world:
        world.send((os.getpid(), time.monotonic(), tenant, request, arguments))
        answer = world.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer


def sales_of(tenant):
    def lookup(key):
        return [deedlog.Receipt(key, what, result=what) for what in ask(tenant, "look_up", key)]

    has_lookup = os.environ["SOAK_LOOKUP"] == "True"
    provider = deedlog.Provider("shop", lookup=lookup if has_lookup else None, settle=timedelta(seconds=SETTLE_S))
    return Sales(provider, partial(ask, tenant, "do"), CAP, WINDOW_S, lease=_LEASE)


class Model(BaseChatModel):
    """Charges when the customer's last words are `buy SALE CENTS`. Like a real model, it never repeats a call's id."""

    tenant: str
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **kwargs):
        ask(self.tenant, "show_model", [each.text for each in messages if each.type == "human"])
        reply, words = AIMessage("Done."), messages[-1].text.split()
        if messages[-1].type == "human" and words[0] == "buy":
            arguments = {"sale": int(words[1]), "cents": int(words[2])}
            reply = AIMessage("", tool_calls=[{"id": uuid4().hex, "name": "charge", "args": arguments}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent_of(tenant):
    def charge(sale: int, cents: int) -> str:
        """Charge for a sale."""
        key = f"charge-{sale}" if tenant == "default" else f"{tenant}::charge-{sale}"
        return ask(tenant, "do", "charge", key, sale, cents)

    mem, sales = deedlog.open(os.environ["DEEDLOG_STORE"], tenant), sales_of(tenant)
    rules = {"charge": deedlog.Rule(provider=sales.provider, **sales.charging)}
    saver = DeedlogSaver(mem, user=lambda config: config["configurable"]["user"])
    return create_agent(Model(tenant=tenant), [charge], checkpointer=saver, middleware=[DeedlogMiddleware(mem, rules)])


def providers():
    """`--app` for whatever only reads. Its lookup finds a key of any tenant."""
    return sales_of("default").provider


def workflows():
    """`--app` for a worker."""
    tenant = os.environ["DEEDLOG_TENANT"]
    return [sales_of(tenant).sell, as_workflow(agent_of(tenant), name="agent", patience=_LEASE)]


def chat(tenant):
    """The chat server: it gives each customer's message to the agent."""
    agent = None
    while True:
        with suppress(deedlog.DeedlogError):
            agent = agent or agent_of(tenant)
            if said := ask(tenant, "next_message"):
                thread, user, word, text = said
                config = {"configurable": {"thread_id": thread, "user": user}}
                agent.invoke({"messages": [HumanMessage(text, id=word)]}, config)
                ask(tenant, "answered")
        time.sleep(0.1)
