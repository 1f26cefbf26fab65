"""The ways to run an agent, and how the capability stands with the framework's other parts."""

import asyncio
import json
import runpy
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, RunContext, Tool, ToolReturn, UserError
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import deedlog
from deedlog.adapters.pydantic_ai import DeedlogCapability
from tests.adapters.contract.desk import ASK, refund
from tests.adapters.pydantic_ai.shop import CHAT, about, again, waits
from tests.support.processes import die, until_killed

ARGS = {"order": 1842, "cents": 4800}
WHOLE = [ASK, "call", "Refunded 4800.", "Done."]


async def by_run(agent, *given, **options):
    result = await agent.run(*given, **options)
    return result.output, result.all_messages()


async def by_run_stream(agent, *given, **options):
    async with agent.run_stream(*given, **options) as stream:
        return await stream.get_output(), stream.all_messages()


async def by_iter(agent, *given, **options):
    async with agent.iter(*given, **options) as run:
        async for node in run:
            if Agent.is_call_tools_node(node) or Agent.is_model_request_node(node):
                async with node.stream(run.ctx) as events:
                    [each async for each in events]
    return run.result.output, run.result.all_messages()


@pytest.mark.parametrize("by", [by_run, by_run_stream, by_iter])
def test_each_way_to_run_waits_and_goes_on_without_another_output_type(shop, by):
    agent = shop.agent(approval=True)
    output, history = asyncio.run(by(agent, ASK, **CHAT))
    (call,), (approval,) = output.approvals, shop.mem.approvals()
    assert output.metadata[call.tool_call_id]["deedlog"]["approval_id"] == approval.id
    shop.approve()
    assert (asyncio.run(by(agent, message_history=history, user_id="ann"))[0], shop.paid) == ("Done.", [4800])
    assert shop.outline() == WHOLE


def test_a_tool_without_a_rule_still_needs_the_output_type_to_defer(shop):
    agent = shop.agent([shop.refund, Tool(lambda: "Sent.", name="mail", requires_approval=True)], approval=True)
    assert waits(agent.run_sync(ASK))
    shop.script.plan("Mail it.", ("mail", {}))
    with pytest.raises(UserError, match="not among output types"):
        agent.run_sync("Mail it.")


def test_a_call_after_streamed_text_still_waits_and_is_carried_out(shop):
    async def stream(history, _):
        yield "One moment." if len(history) == 1 else history[-1].parts[0].content
        if len(history) == 1:
            yield {1: DeltaToolCall("refund", json.dumps(ARGS), tool_call_id="1")}

    agent = shop.agent(model=FunctionModel(stream_function=stream), approval=True)
    output, history = asyncio.run(by_run_stream(agent, ASK, **CHAT))
    shop.approve()
    assert (output, shop.paid) == ("One moment.", [])
    assert asyncio.run(by_run_stream(agent, "Well?", message_history=history))[0] == "Refunded 4800."
    assert shop.paid == [4800]


class Answer(BaseModel):
    text: str


def test_an_answer_beside_a_call_that_waits_is_held_back(shop):
    def respond(history, _):
        answer = ToolCallPart("final_result", {"text": "Refunded."})
        return ModelResponse([ToolCallPart("refund", ARGS), answer] if len(history) == 1 else [answer])

    agent = shop.agent(model=FunctionModel(respond), agent={"output_type": Answer}, approval=True)
    first = agent.run_sync(ASK, **CHAT)
    assert (about(first)["arguments"], shop.paid) == (ARGS, [])
    last = again(agent, first, decision=True)
    assert (last.output, shop.paid) == (Answer(text="Refunded."), [4800])
    told = [p.content for each in last.all_messages() for p in each.parts if p.part_kind == "tool-return"]
    assert sorted(told) == ["Final result processed."] * 2 + ["Refunded 4800."]


def test_a_structured_answer_ends_the_turn(shop):
    def respond(history, _):
        is_asked = history[-1].parts[-1].part_kind == "user-prompt"
        return ModelResponse([ToolCallPart("refund", ARGS) if is_asked else ToolCallPart("final_result", {"text": ""})])

    agent = shop.agent(model=FunctionModel(respond), agent={"output_type": Answer})
    again(agent, again(agent, agent.run_sync(ASK, **CHAT), ASK), ASK)
    assert (shop.paid, shop.outline()) == ([4800] * 3, [*WHOLE[:3], "call", "Final result processed."] * 3)


def test_a_tools_own_content_and_a_trimmed_history_begin_no_turn(shop):
    def paying(order: int, cents: int):
        return ToolReturn(shop.refund(order, cents), content="The receipt.")

    def respond(history, _):
        calls.append(len(history))
        return ModelResponse([ToolCallPart("refund", ARGS) if len(calls) < 4 else TextPart("Done.")])

    calls, trim = [], ProcessHistory(lambda history: history[-2:])
    agent = shop.agent([Tool(paying, name="refund")], model=FunctionModel(respond), others=[trim], approval=True)
    first = agent.run_sync(ASK, **CHAT)
    assert (again(agent, first, decision=True).output, shop.paid) == ("Done.", [4800])
    assert shop.outline().count("call") == 3


@pytest.mark.slow
def test_the_same_prompt_after_a_kill_finds_a_conversation_that_was_never_named(shop, sqlite_place):
    def killed():
        shop.mem, shop.script.before = deedlog.open(sqlite_place.location), lambda told: told and die()
        shop.agent().run_sync(ASK, deps="ann")

    until_killed(killed)
    (effect,) = shop.mem.effects()
    assert (shop.agent().run_sync(ASK, deps="bob").conversation_id != effect.conversation, shop.paid) == (True, [4800])
    assert (shop.agent().run_sync(ASK, deps="ann").conversation_id, shop.paid) == (effect.conversation, [4800])
    assert ("not done again" in shop.told[0], len(shop.outline(effect.conversation))) == (True, 4)
    shop.agent().run_sync(ASK, deps="ann")  # That one has been answered.
    assert shop.paid == [4800, 4800]


@pytest.mark.parametrize("names", [{}, {"user_id": "ann"}, CHAT])
def test_the_same_prompt_without_the_history_uses_the_approval(shop, names):
    agent = shop.agent(approval=True)
    assert waits(agent.run_sync(ASK, **names)) and waits(agent.run_sync(ASK, **names))
    shop.approve()
    result = agent.run_sync(ASK, **names)
    assert (result.output, shop.paid, shop.outline(result.conversation_id)) == ("Done.", [4800], WHOLE)


def test_a_rule_goes_by_the_name_that_the_model_sees(shop):
    toolset = FunctionToolset([shop.refund]).prefixed("billing")
    with pytest.raises(deedlog.InvalidInput, match=r"'refund', but no such tool.*billing_refund"):
        shop.agent([], agent={"toolsets": [toolset]}).run_sync(ASK)
    renamed = toolset.renamed({"refund": "billing_refund"})
    shop.agent([], agent={"toolsets": [renamed]}).run_sync(ASK)
    assert (shop.paid, shop.statuses) == ([4800], ["succeeded"])


def test_a_tool_that_is_offered_only_later_is_no_error_and_is_protected(shop):
    later = FunctionToolset([shop.refund]).filtered(lambda ctx, _: ctx.run_step > 1)
    hidden = Tool(shop.refund, prepare=lambda ctx, tool: tool if ctx.run_step > 1 else None)
    look = Tool(lambda: "Shipped.", name="look")
    shop.script.plan(ASK, ("look", {}), refund(), refund())
    shop.agent([look, hidden]).run_sync(ASK)
    shop.agent([look], agent={"toolsets": [later]}, options={"tools": ["refund"]}).run_sync(ASK)
    assert shop.paid == [4800, 4800]


@pytest.mark.parametrize(("ending", "paid", "status"), [("decide", [4800], "granted"), ("write", [], "withdrawn")])
def test_an_agent_inside_a_tool_acts_in_the_outer_turn_and_stops_the_outer_run(shop, ending, paid, status):
    inner = shop.agent(approval=True)

    async def delegate(ctx: RunContext) -> str:
        return (await inner.run(ASK)).output

    shop.script.plan("Help.", ("delegate", {}), ("delegate", {}))
    outer = shop.agent([shop.refund, delegate])
    first = outer.run_sync("Help.", **CHAT)
    assert (isinstance(first.output, DeferredToolRequests), shop.mem.approvals()[0].conversation) == (True, "chat")
    last = again(outer, first, decision=True) if ending == "decide" else again(outer, first, "Never mind.")
    assert (last.output, shop.paid, [each.status for each in shop.mem.approvals(None)]) == ("Done.", paid, [status])
    assert [each.id for each in shop.mem.conversations()] == ["chat"]
    assert sum(each.calls for each in shop.mem.usage()) == (8 if paid else 3)


def test_a_second_capability_is_refused(shop):
    with pytest.raises(deedlog.InvalidInput, match="takes one"):
        shop.agent(others=[DeedlogCapability(shop.mem, {})]).run_sync(ASK)


def test_the_example_runs(capsys):
    with asyncio.Runner():
        runpy.run_path(str(Path(__file__).parents[3] / "examples/pydantic_agent.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert (printed.count("Billing pays"), "pays 3000" in printed, "not done again" in printed) == (1, True, True)
