import asyncio
import dataclasses
import time

import pytest
from agents import ToolGuardrailFunctionOutput, tool_input_guardrail

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession, effect_tool, protect
from tests.adapters.openai_agents import shop
from tests.adapters.openai_agents.scripts import REFUND, agent, ask, go, shape
from tests.support.processes import command
from tests.support.world import KEY, raises


def test_the_schema_comes_from_the_signature(billing):
    @deedlog.effect(billing.provider(), key="{order}")
    def refund(order: "int", note: str = "", client=billing, *, key):
        """Pay an order back.

        Args:
            order: Its number.
        """

    tool = effect_tool(refund)
    fields = tool.params_json_schema["properties"]
    assert (tool.name, tool.description, tool.strict_json_schema) == ("refund", "Pay an order back.", True)
    assert list(fields) == ["order", "note"]
    assert (fields["order"]["type"], fields["order"]["description"]) == ("integer", "Its number.")
    assert tool.needs_approval and not effect_tool(billing.refund()).strict_json_schema
    with pytest.raises(deedlog.InvalidInput, match="kwargs"):
        effect_tool(deedlog.effect(billing.provider(), key="k")(lambda key, **rest: None))


def test_the_decisions_of_a_session_run_approve_no_effect(one_store, billing):
    ask(one_store, agent([billing.refund(approval=True)], REFUND), decisions={"c0-0-0": True})
    assert billing.paid == []


@pytest.mark.parametrize("run", [shop.run, shop.run_streamed])
def test_an_effect_under_the_plain_runner_waits_and_pays_once(mem, billing, run):
    desk, session = agent([billing.refund(approval=True)], REFUND), DeedlogSession(mem, "s", user="kim")
    state = run(desk, session=session).to_state()
    shop.approve_all(mem)
    assert ("re_1" in run(desk, state, session=session).final_output, len(shape(mem))) == (True, 4)
    assert ("not done again" in run(desk, session=session).final_output, billing.paid) == (True, [4800])


def test_an_effect_takes_its_memory_from_the_session_or_from_protect(one_store, billing):
    desk = agent([billing.refund()], REFUND)
    with pytest.raises(deedlog.EffectForbidden, match="no memory"):
        shop.run(desk)
    assert ("re_1" in shop.run(protect(desk, one_store, {})).final_output, billing.paid) == (True, [4800])


def test_edited_arguments_pay_nothing(mem, billing):
    tool = effect_tool(billing.refund(approval=True))
    mem.approve(ask(mem, agent([tool], REFUND)), by="lee")
    edited = dataclasses.replace(tool, on_invoke_tool=lambda c, text: tool.on_invoke_tool(c, text.replace("48", "480")))
    with pytest.raises(deedlog.KeyConflict):
        go(mem, agent([edited], REFUND))
    assert billing.paid == []
    go(mem, agent([tool], REFUND))
    second = go(mem, agent([tool], ("refund", {"order": 1842, "cents": 1200})), "More", "r2")
    assert ("This is final" in second.final_output, billing.paid) == (True, [4800])


@pytest.mark.slow
def test_parallel_calls_are_asked_together_and_decided_apart(store, billing):
    desk = agent([billing.refund(approval=True)], [REFUND, ("refund", {"order": 7, "cents": 1200})])
    with deedlog.open(store) as mem:
        ask(mem, desk)
        large, small = sorted(mem.approvals(), key=lambda each: -each.arguments["cents"])
        command("approve", large.id, "--by", "lee", "--store", store)
        assert ask(mem, desk) == small.id
        mem.deny(small.id, by="lee", reason="Shipped")
        told = go(mem, desk).final_output
    assert told.startswith("Denied by a person (Shipped)") and "Do not call it again" in told
    assert billing.paid == [4800]


@pytest.mark.parametrize("is_nested", [False, True])
def test_no_model_hears_of_an_unknown_outcome(mem, billing, is_nested):
    desk = payer = agent([billing.refund(billing.provider(lookup=None))], REFUND, name="payer")
    if is_nested:
        desk = agent([payer.as_tool("pay", "Pays.")], ("pay", {"input": "Refund it"}))
    billing.after = raises(TimeoutError("no answer"))
    for _ in range(2):
        with pytest.raises(deedlog.OutcomeUnknown):
            go(mem, desk, "Refund me")
    assert (len(desk.model.calls), len(payer.model.calls), shape(mem)) == (1, 1, ["user", "function_call"])
    mem.settle(KEY, performed=True, result="Paid.", by="lee", reason="It is in the books.")
    assert (go(mem, desk).final_output, billing.paid) == ("Paid.", [4800])


def test_no_model_hears_of_a_time_out_around_the_tool(one_store, billing):
    desk = agent([dataclasses.replace(effect_tool(billing.refund()), timeout_seconds=0.01)], REFUND)
    billing.before = lambda: time.sleep(0.2)
    with pytest.raises(deedlog.OutcomeUnknown):
        go(one_store, desk, "Refund me")
    assert len(desk.model.calls) == 1
    assert ("re_1" in go(one_store, agent([billing.refund()], REFUND)).final_output, billing.paid) == (True, [4800])


def test_no_model_hears_of_an_erased_key(one_store, billing):
    one_store.run("old", user="lee").call(billing.refund(), **REFUND[1])
    one_store.forget(user="lee")
    with pytest.raises(deedlog.Erased):
        go(one_store, desk := agent([billing.refund()], REFUND), "Refund me")
    assert (len(desk.model.calls), billing.paid) == (1, [4800])


def test_no_model_hears_of_a_held_effect(store, tmp_path, billing):
    desk = agent([billing.refund(billing.provider(lookup=None), approval=True)], REFUND)
    with deedlog.open(store) as mem:
        mem.approve(ask(mem, desk), by="lee")
        mem.backup(tmp_path / "backup")
        go(mem, desk)
    deedlog.restore(tmp_path / "backup", store, replace=True)
    with deedlog.open(store) as mem, pytest.raises(deedlog.EffectHeld):
        go(mem, desk)
    assert (len(desk.model.calls), billing.paid) == (2, [4800])


def test_the_model_hears_of_what_certainly_did_nothing(one_store, billing):
    told = go(one_store, agent([billing.refund()], ("refund", {"order": 1})), "Go").final_output
    assert told.startswith("Not performed") and "cents" in told
    billing.before = raises(deedlog.NotPerformed("The card is closed."))
    assert "card is closed" in go(one_store, agent([billing.refund()], REFUND), "Go", "r2").final_output


def test_a_tools_guardrail_comes_before_the_effect(one_store, billing):
    guard = tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("Too much."))
    tool = dataclasses.replace(effect_tool(billing.refund()), tool_input_guardrails=[guard])
    assert (go(one_store, agent([tool], REFUND), "Go").final_output, billing.paid) == ("Too much.", [])


def test_an_async_effect_runs_on_the_callers_loop(store):
    async def main():
        loop = asyncio.get_running_loop()

        @deedlog.effect(deedlog.Provider("mail"), key="welcome")
        async def send():
            return asyncio.get_running_loop() is loop

        async with deedlog.aio.open(store) as mem:
            return await DeedlogSession(mem, "s").run(agent([send], ("send", {})), "Go", run_id="r")

    assert asyncio.run(main()).final_output == "true"
