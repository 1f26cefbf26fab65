import asyncio
from types import SimpleNamespace

import pytest
from agents import Agent, OpenAIResponsesCompactionSession
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession, effect_tool
from deedlog.events import messages

SECRET = "ghp_" + "Zq8Lw3Xv7Rt2Ny6Bm4Kd9Hs5Fj1Gc0PaUeIo"
REFUND = ("refund", {"order": 1842, "cents": 4800})


def model(*turns):
    """Makes each turn's calls, then says what the last one gave. It goes by its input, so it survives a restart."""

    def respond(call):
        start = max(index for index, item in enumerate(call.input) if item.get("role") == "user")
        outputs = {item["call_id"]: item["output"] for item in call.input[start:] if "output" in item}
        for number, turn in enumerate(turns):
            calls = turn if isinstance(turn, list) else [turn]
            if f"c{start}-{number}-0" not in outputs:
                return [function_call(*each, call_id=f"c{start}-{number}-{i}") for i, each in enumerate(calls)]
        return [assistant_message(list(outputs.values())[-1] if outputs else "Hello.", item_id=f"m{start}")]

    return ScriptedModel([ModelStep.respond(respond)] * 100)


def agent(tools, *turns, name="desk", **options):
    made = [effect_tool(each) if isinstance(each, deedlog.Effect) else each for each in tools]
    return Agent(name, model=model(*turns), tools=made, **options)


def go(mem, desk, input=None, run_id="r", **options):
    """On a new session object, as after a restart."""
    return asyncio.run(DeedlogSession(mem, "s", user="kim").run(desk, input, run_id=run_id, **options))


def ask(mem, desk, input="Refund me", **options):
    with pytest.raises(deedlog.ApprovalRequired) as waiting:
        go(mem, desk, input, **options)
    return waiting.value.approval_id


def items(mem, limit=None):
    return asyncio.run(DeedlogSession(mem, "s").get_items(limit))


def shape(mem):
    return [item.get("role") or item["type"] for item in items(mem)]


def texts(mem, limit=None):
    return [messages.text(item) for item in items(mem, limit)]


def seq_of(mem, text):
    return next(each.seq for each in mem.conversation("s").page(limit=1000).items if text in str(each.message))


def compacting(session, meanwhile=lambda: None, **options):
    """The SDK's own compaction, on a stand-in for the client."""

    async def compact(**request):
        await asyncio.to_thread(meanwhile)
        summary = "In short: " + " ".join(messages.text(item) for item in request["input"])
        return SimpleNamespace(output=[{"role": "user", "content": summary}], usage=None)

    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    return OpenAIResponsesCompactionSession("s", session, client=client, compaction_mode="input", **options)
