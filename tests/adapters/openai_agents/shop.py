"""A shop whose agent was written without deedlog, and the ways to run it."""

import asyncio
import itertools
import json
from dataclasses import dataclass

from agents import Agent, RunContextWrapper, Runner, RunState, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from deedlog import Rule
from deedlog.adapters.openai_agents import protect
from deedlog.events import messages

REFUND = ("refund", {"order": 1842, "cents": 4800})
_ids = itertools.count()


@dataclass
class Customer:
    name: str


def model(*steps):
    """Makes each step's calls when asked for a refund, and then says the last output. Every call gets a new id."""

    def respond(call):
        start = max(index for index, item in enumerate(call.input) if item.get("role") == "user")
        outputs = [messages.text(item) for item in call.input[start:] if item.get("type") == "function_call_output"]
        done = len(outputs)
        for step in steps if "efund" in messages.text(call.input[start]) else ():
            calls = step if isinstance(step, list) else [step]
            if done < len(calls):
                return [function_call(*each, call_id=f"call_{next(_ids)}") for each in calls]
            done -= len(calls)
        return [assistant_message(outputs[-1] if outputs else "Hello.", item_id=f"msg_{next(_ids)}")]

    return ScriptedModel([ModelStep.respond(respond)] * 100)


class Shop:
    """`fail` is raised once, after the next payment."""

    def __init__(self):
        self.paid, self.contexts, self.fail = [], [], None

        @function_tool
        def refund(context: RunContextWrapper, order: int, cents: int = 100) -> str:
            """Pay an order back."""
            self.paid.append(cents)
            self.contexts.append(context.context)
            if self.fail:
                error, self.fail = self.fail, None
                raise error
            return f"re_{len(self.paid)}"

        self.refund = refund

    def agent(self, *steps, name="desk", tools=(), **options):
        return Agent(name, model=model(*steps or [REFUND]), tools=[self.refund, *tools], **options)

    def desk(self, mem, *steps, **rule):
        return protect(self.agent(*steps), mem, {"refund": Rule(**rule)})


async def _streamed(agent, input, **options):
    result = Runner.run_streamed(agent, input, **options)
    events = [event.type async for event in result.stream_events()]
    assert result.is_complete and (events or result.interruptions)
    return result


def run(agent, input="Refund me", **options):
    return asyncio.run(Runner.run(agent, input, **options))


def run_streamed(agent, input="Refund me", **options):
    return asyncio.run(_streamed(agent, input, **options))


def saved(agent, result):
    """The result's state, as another process would load it."""
    text = json.dumps(result.to_state().to_json(context_serializer=vars))
    return asyncio.run(RunState.from_json(agent, json.loads(text)))


def approve_all(mem, **options):
    for each in mem.approvals():
        mem.approve(each.id, by="lead-1", **options)


def kinds(items):
    return [item.get("role") or item["type"].removeprefix("function_").removeprefix("call_") for item in items]


def stored(mem, conversation="s"):
    return kinds(each.message for each in mem.conversation(conversation).page(limit=1000).items)
