"""A turn of a LangChain agent that calls one tool, with the middleware and without. The model takes no time."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, time_ratio

TURNS = 10


def run(settings: Settings) -> Iterator[Result]:
    os.environ["LANGSMITH_TRACING"] = "false"
    from langgraph.checkpoint.memory import InMemorySaver

    from deedlog.adapters.langchain import DeedlogMiddleware
    from deedlog.adapters.langgraph import DeedlogSaver

    with deedlog.open(settings.folder / "store") as mem:
        rules = {"refund": deedlog.Rule()}
        for work, saver, tool, target in (
            ("A turn's CPU, a tool with no rule, on DeedlogSaver", lambda: DeedlogSaver(mem), "look_up", 1.05),
            ("The same on InMemorySaver, with the history recorded", InMemorySaver, "look_up", 1.05),
            ("A turn's CPU, a tool with a rule, on DeedlogSaver", lambda: DeedlogSaver(mem), "refund", None),
        ):
            turns = [_turns(tool, saver(), each) for each in ([DeedlogMiddleware(mem, rules)], [])]
            yield time_ratio(f"{work} / without the middleware", *in_turns(settings.rounds * TURNS, *turns), target)


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def look_up(order: int) -> str:
    """Say where an order is."""
    return "Shipped."


def _turns(tool: str, saver: Any, middleware: list[Any]) -> Callable[[], float]:
    """Gives a function that measures the CPU seconds of one turn. Each thread has `TURNS` turns."""
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_: Any, **__: Any) -> Any:
            return self

    def script() -> Iterator[AIMessage]:
        for number in itertools.count():
            yield AIMessage("", tool_calls=[{"id": f"call-{number}", "name": tool, "args": {"order": number}}])
            yield AIMessage("Done.")

    agent = create_agent(Model(messages=script()), [refund, look_up], middleware=middleware, checkpointer=saver)
    prefix, numbers = os.urandom(8).hex(), itertools.count()

    def measure() -> float:
        config, start = {"configurable": {"thread_id": f"{prefix}-{next(numbers) // TURNS}"}}, time.process_time()
        agent.invoke({"messages": ["Where is my order?"]}, config)
        return time.process_time() - start

    return measure
