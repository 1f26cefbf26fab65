"""The contract on LangChain's `create_agent`, with its default durability."""

import asyncio
import pickle
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from deedlog.adapters.langchain import DeedlogMiddleware
from deedlog.adapters.langgraph import DeedlogSaver
from tests.adapters.contract.desk import Driver, Ending


class ChatModel(BaseChatModel):
    script: Any
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        answer = self.script.answer(convert_to_openai_messages(messages))
        calls = [] if isinstance(answer, str) else [{"id": c.id, "name": c.name, "args": c.arguments} for c in answer]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else answer, tool_calls=calls))])


@dataclass
class Context:
    customer: str
    desk: Any


@tool
def refund(order: int, cents: int, runtime: ToolRuntime[Context], config: RunnableConfig, token: str = "") -> str:
    """Refund an order."""
    assert config["configurable"]["user"] == runtime.context.customer
    return runtime.context.desk.refund(order, cents, token, runtime.context.customer)


@tool
def look_up(order: int, runtime: ToolRuntime[Context]) -> str:
    """Say where an order is."""
    return runtime.context.desk.look_up(order)


def user_of(config):
    return config["configurable"]["user"]


def approver_of(config):
    return config["configurable"]["approver"]


class OnOtherCheckpointer(Driver):
    name = "langchain"

    @contextmanager
    def saver(self):
        with closing(sqlite3.connect(self.desk.folder / "graph.db", check_same_thread=False)) as connection:
            yield SqliteSaver(connection)

    def execute(self, agent, *given, **options):
        return agent.invoke(*given, **options)

    def run(self, given, conversation, user, **more):
        desk = self.desk
        middleware = DeedlogMiddleware(desk.mem, desk.rules, user=user_of, approver=approver_of)
        with self.saver() as saver:
            agent = create_agent(
                ChatModel(script=desk.model), [refund, look_up], middleware=[middleware], checkpointer=saver
            )
            config = {"configurable": {"thread_id": conversation, "user": user, **more}}
            self.result = self.execute(agent, given, config, context=Context(user, desk))
        return Ending(None if "__interrupt__" in self.result else self.result["messages"][-1].text)

    def say(self, text, conversation, user):
        return self.run({"messages": [{"role": "user", "content": text}]}, conversation, user)

    def resume(self, conversation, user):
        return self.run(None, conversation, user)

    def decide(self, conversation, user, *, approve, arguments=None, approver=None):
        edit = {"type": "edit", "edited_action": {"name": "refund", "args": arguments}}
        decision = edit if arguments else {"type": "approve" if approve else "reject"}
        return self.run(Command(resume={"decisions": [decision]}), conversation, user, approver=approver)


class StreamingOnDeedlogSaver(OnOtherCheckpointer):
    name = "langchain-async"

    @contextmanager
    def saver(self):
        yield DeedlogSaver(self.desk.mem, user=user_of)

    def execute(self, agent, *given, **options):
        async def stream():
            result = {}
            async for mode, chunk in agent.astream(*given, stream_mode=["messages", "values"], **options):
                result |= chunk if mode == "values" else {}
            return result

        return asyncio.run(stream())


class WithoutCheckpointer(OnOtherCheckpointer):
    """The application keeps each conversation's messages, as they were when its last run ended."""

    name = "langchain-bare"
    lacks = frozenset({"inline"})

    @contextmanager
    def saver(self):
        yield None

    def run(self, given, conversation, user):
        file = self.desk.folder / f"{conversation}.pickle"
        kept = pickle.loads(file.read_bytes()) if file.exists() else []
        ending = super().run({"messages": [*kept, *(given or {}).get("messages", ())]}, conversation, user)
        file.write_bytes(pickle.dumps(convert_to_openai_messages(self.result["messages"])))
        return ending


DRIVERS = [OnOtherCheckpointer, StreamingOnDeedlogSaver, WithoutCheckpointer]
