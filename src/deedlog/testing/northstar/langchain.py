"""Northstar Desk's agent on LangChain's `create_agent`, with deedlog's middleware and without it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from langsmith import tracing_context

from deedlog.adapters.langchain import DeedlogMiddleware
from deedlog.adapters.langgraph import DeedlogSaver
from deedlog.memory.memory import Memory
from deedlog.testing.northstar.agent import CONVERSATION, REQUEST, USER
from deedlog.testing.northstar.tool_desk import ToolDesk

UNPROTECTED_NEEDS = "langgraph-checkpoint-sqlite", "langgraph.checkpoint.sqlite"
_CONFIG: RunnableConfig = {"configurable": {"thread_id": CONVERSATION}}


class _Model(BaseChatModel):
    """The scripted model. Its calls get new ids whenever it is asked."""

    desk: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> "_Model":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        move = self.desk.next_move([each.text for each in messages if isinstance(each, ToolMessage)])
        calls = [] if isinstance(move, str) else [{"id": uuid4().hex, "name": move[0], "args": move[1]}]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else move, tool_calls=calls))])


def run_protected(desk: ToolDesk, mem: Memory) -> None:
    """With LangGraph's default durability, which can lose a finished step."""
    saver, middleware = DeedlogSaver(mem, user=USER), DeedlogMiddleware(mem, desk.rules)
    agent = create_agent(_Model(desk=desk), desk.tools, middleware=[middleware], checkpointer=saver)
    with tracing_context(enabled=False):
        agent.invoke(_input_for(agent), _CONFIG)


def run_unprotected(desk: ToolDesk, folder: Path) -> str:
    """With the safest settings that LangChain has."""
    from langgraph.checkpoint.sqlite import SqliteSaver

    reviews = HumanInTheLoopMiddleware[Any, Any, Any](dict.fromkeys(desk.tools_to_review, True))
    with closing(sqlite3.connect(folder / "graph.db", check_same_thread=False)) as db, tracing_context(enabled=False):
        agent = create_agent(_Model(desk=desk), desk.tools, middleware=[reviews], checkpointer=SqliteSaver(db))
        result = agent.invoke(_input_for(agent), _CONFIG, durability="sync")
        while stops := result.get("__interrupt__"):
            asked = stops[0].value["action_requests"]
            decisions = [{"type": "approve" if desk.review(each["args"]) else "reject"} for each in asked]
            result = agent.invoke(Command(resume={"decisions": decisions}), _CONFIG, durability="sync")
        return str(result["messages"][-1].text)


def _input_for(agent: Any) -> Any:
    return None if agent.get_state(_CONFIG).created_at else {"messages": [("user", REQUEST)]}
