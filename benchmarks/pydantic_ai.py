"""A turn of a Pydantic AI agent that calls one tool, with the capability and without. The model takes no time."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, time_ratio

TURNS = 10


def run(settings: Settings) -> Iterator[Result]:
    from deedlog.adapters.pydantic_ai import DeedlogCapability, DeedlogStore

    with deedlog.open(settings.folder / "store") as mem:
        capability, store = DeedlogCapability(mem, {"refund": deedlog.Rule()}), DeedlogStore(mem)
        for work, tool, kept_in, target in (
            ("A turn's CPU, a tool with no rule, on DeedlogStore", "look_up", store, 1.05),
            ("The same with no store, and the history recorded", "look_up", None, None),
            ("A turn's CPU, a tool with a rule, on DeedlogStore", "refund", store, None),
        ):
            turns = [_turns(tool, kept_in, each) for each in ([capability], [])]
            yield time_ratio(f"{work} / without the capability", *in_turns(settings.rounds, *turns), target)


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def look_up(order: int) -> str:
    """Say where an order is."""
    return "Shipped."


def _turns(tool: str, store: Any, capabilities: list[Any]) -> Callable[[], float]:
    """Gives a function that measures the CPU seconds of a turn, in a new conversation of `TURNS` turns."""
    from pydantic_ai import Agent, Conversation, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def respond(history: list[Any], _: object) -> ModelResponse:
        is_asked = history[-1].parts[-1].part_kind == "user-prompt"
        return ModelResponse([ToolCallPart(tool, {"order": len(history)}) if is_asked else TextPart("Done.")])

    agent = Agent(FunctionModel(respond), name="desk", tools=[refund, look_up], capabilities=capabilities)

    async def measure() -> float:
        conversation, start = Conversation(), time.process_time()
        for _ in range(TURNS):
            if store:
                conversation = await store.load(conversation.conversation_id) or conversation
            conversation = (await agent.run("Where is my order?", conversation=conversation)).conversation
            if store:
                await store.save(conversation)
        return (time.process_time() - start) / TURNS

    return lambda: asyncio.run(measure())
