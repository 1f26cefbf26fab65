import asyncio
import itertools
import json
from datetime import timedelta

import pytest
from agents import Agent, MaxTurnsExceeded, ModelSettings, RunConfig, RunContextWrapper, function_tool, output_guardrail
from agents import GuardrailFunctionOutput as Verdict
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession
from deedlog.events import values
from deedlog.storage.writer import Writer
from tests.adapters.openai_agents.scripts import REFUND, agent, ask, go, items, shape, texts
from tests.support.processes import FORK, die_at_call, in_processes
from tests.support.world import Billing, said

ONE_CALL = ["user", "function_call", "function_call_output", "assistant"]


def test_an_approval_survives_a_restart_and_resuming_again_adds_nothing(store, billing):
    desk = agent([billing.refund(approval=True)], REFUND)
    with deedlog.open(store) as mem:
        mem.conversation("s", user="kim").extend([said("Hi"), said("Hello.", "assistant")])
        approval = ask(mem, desk)
        head = mem.head
        assert (ask(mem, desk), mem.head, billing.paid) == (approval, head, [])
    with deedlog.open(store) as mem:
        first = go(mem, desk, run_id=mem.approve(approval, by="lee").run)
        head, again = mem.head, go(mem, desk, "Refund me")
        assert (again.final_output, again.last_agent, mem.head) == (first.final_output, desk, head)
        assert (json.loads(first.final_output)["id"], billing.paid) == ("re_1", [4800])
        assert shape(mem) == ["user", "assistant", *ONE_CALL]
        assert [item.get("role") for item in desk.model.last_call.input] == ["user", "assistant", "user", None, None]
        assert len(desk.model.calls) == 2
        assert mem.run("r").state().status == "completed"
        assert mem.reconcile(billing.provider()).ok and mem.verify().ok


@pytest.mark.slow
def test_two_processes_resume_at_once(store, billing):
    desk = agent([billing.refund(approval=True, wait=timedelta(seconds=20))], REFUND)
    with deedlog.open(store) as mem:
        (approval,) = set(in_processes(2, lambda _: ask(mem, desk)))
        mem.approve(approval, by="lee")
        (output,) = set(in_processes(2, lambda _: go(mem, desk).final_output))
        assert ("re_1" in output, billing.paid, shape(mem)) == (True, [4800], ONE_CALL)


@pytest.mark.slow
def test_a_kill_at_any_step_duplicates_nothing_though_the_model_would_choose_another_key(store, billing):
    refund = billing.refund(billing.provider(settle=timedelta(0)), approval=True)

    def work(mem, order):
        desk = agent([refund], ("refund", {"order": order, "cents": 4800}))
        try:
            go(mem, desk, "Refund me")
        except deedlog.ApprovalRequired as waiting:
            mem.approve(waiting.approval_id, by="lee")
            go(mem, desk, "Refund me")

    def doomed(step):
        with deedlog.open(store, f"t{step}") as mem:
            die_at_call(step, (Writer, "submit"), (Billing, "pay"))
            work(mem, 1)

    for step in itertools.count(1):
        (worker := FORK.Process(target=doomed, args=(step,))).start()
        worker.join(60)
        worker.kill()
        with deedlog.open(store, f"t{step}") as mem:
            work(mem, 2)
            assert (len(billing.paid), shape(mem)) == (step, ONE_CALL)
        if worker.exitcode != -9:
            break
    assert (worker.exitcode, step) == (0, 17)


def test_a_worker_that_is_overtaken_gives_the_winners_result(mem):
    @function_tool
    async def dawdle() -> str:
        await DeedlogSession(mem, "s").run(agent([]), run_id="r")
        return "Too late."

    assert go(mem, agent([dawdle], ("dawdle", {})), "Hi").final_output == "Hello."
    assert texts(mem) == ["Hi", "Hello."]


def test_a_run_id_takes_one_input_in_one_session(one_store):
    with pytest.raises(deedlog.NotFound, match="needs an input"):
        go(one_store, agent([]))
    go(one_store, agent([]), "Hi")
    with pytest.raises(deedlog.KeyConflict):
        go(one_store, agent([]), "Something else")
    with pytest.raises(deedlog.InvalidInput, match="does not belong"):
        asyncio.run(DeedlogSession(one_store, "other").run(agent([]), "Hi", run_id="r"))


def test_saved_state_does_not_grow_with_the_history(one_store, billing):
    def saved_bytes(run_id, order):
        go(one_store, agent([billing.refund()], ("refund", {"order": order, "cents": 1})), "Go", run_id)
        return len(values.encode([e.body for e in one_store.events() if e.type == "agent.paused"][-1]))

    short = saved_bytes("first", 1)
    one_store.conversation("s").extend([said("x" * 400), said("y" * 400, "assistant")] * 300)
    assert saved_bytes("second", 2) < short + 200


def test_a_limit_on_the_history_holds_after_resuming(one_store, billing):
    one_store.conversation("s").extend([said(str(number)) for number in range(9)])
    desk = agent([billing.refund()], REFUND)
    asyncio.run(DeedlogSession(one_store, "s", session_settings={"limit": 2}).run(desk, "Go", run_id="r"))
    assert [item.get("content") for item in desk.model.last_call.input] == ["7", "8", "Go", None, None]


@pytest.mark.parametrize("ending", ["clear", "cancel"])
def test_a_run_that_was_cleared_or_cancelled_does_not_pay(one_store, billing, ending):
    desk = agent([billing.refund(approval=True)], REFUND)
    one_store.approve(ask(one_store, desk), by="lee")
    asyncio.run(DeedlogSession(one_store, "s").clear_session()) if ending == "clear" else one_store.run("r").cancel()
    with pytest.raises(deedlog.RunFinished):
        go(one_store, desk)
    assert billing.paid == []


def test_other_tools_wait_for_decisions_and_run_once(one_store, billing):
    sent = []

    @function_tool(needs_approval=True)
    def mail(context: RunContextWrapper) -> str:
        sent.append(context.context)
        return "Sent."

    desk, client = agent([billing.refund(approval=True), mail], [REFUND, ("mail", {})]), object()
    one_store.approve(ask(one_store, desk, context=client), by="lee")
    (waiting,) = go(one_store, desk, context=client).interruptions
    assert (waiting.name, sent, billing.paid) == ("mail", [], [4800])
    for _ in range(2):
        assert not go(one_store, desk, context=client, decisions={waiting.call_id: True}).interruptions
    assert (sent, len(items(one_store))) == ([client], 6)


@pytest.mark.parametrize(
    ("decisions", "cause"),
    [
        ({"c0-0-0": False}, "calls the effect refund"),
        ({"c0-0-1": True, "c0-0-O": False}, "no call of this run"),
        ({"c0-0-1": True, "always": True}, "no call of this run"),
        ({"c0-0-1": {"approved": True, "arguments": {}}}, "True or False"),
        (False, "True or False"),
    ],
)
def test_decisions_that_are_not_wholly_understood_let_nothing_run(one_store, billing, decisions, cause):
    sent = []

    @function_tool(needs_approval=True)
    def mail() -> str:
        sent.append(1)
        return "Sent."

    desk = agent([billing.refund(approval=True), mail], [REFUND, ("mail", {})])
    one_store.approve(ask(one_store, desk), by="lee")
    with pytest.raises(deedlog.InvalidInput, match=cause):
        go(one_store, desk, decisions=decisions)
    assert (sent, billing.paid) == ([], [])
    assert go(one_store, desk, decisions={"c0-0-1": True}).final_output
    assert (sent, billing.paid) == ([1], [4800])


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_decision_may_be_repeated_while_the_run_waits_for_something_else(one_store, billing, is_nested):
    sent = []

    @function_tool(needs_approval=True)
    def mail() -> str:
        sent.append(1)
        return "Sent."

    clerk = agent([mail], ("mail", {}), name="clerk")
    clerk.model = ScriptedModel([[function_call("mail", {}, call_id="inner")], [assistant_message("Done.")]])
    tool, call = (clerk.as_tool("clerk", "Mails."), ("clerk", {"input": "Go"})) if is_nested else (mail, ("mail", {}))
    desk = agent([tool, billing.refund(approval=True)], call, REFUND)
    decisions = {each.call_id: True for each in go(one_store, desk, "Refund me").interruptions}
    one_store.approve(ask(one_store, desk, decisions=decisions), by="lee")
    assert go(one_store, desk, decisions=decisions).final_output
    assert (sent, billing.paid) == ([1], [4800])


def test_a_handoff_an_output_guardrail_and_a_typed_output(one_store, billing):
    class Payment(BaseModel):
        id: str

    @output_guardrail
    def fine(*_):
        return Verdict(None, False)

    payer = agent([billing.refund(approval=True)], REFUND, name="payer", output_type=Payment, output_guardrails=[fine])
    payer.model = agent([], ("transfer_to_payer", {}), REFUND).model
    desk = agent([], ("transfer_to_payer", {}), handoffs=[payer])
    one_store.approve(ask(one_store, desk), by="lee")
    for result in (go(one_store, desk), go(one_store, desk)):
        assert (result.final_output, result.last_agent) == (Payment(id="re_1"), payer)
    assert shape(one_store) == ["user", *ONE_CALL[1:3] * 2, "assistant"]


def test_a_failed_model_call_is_made_again_without_a_second_input(mem):
    desk = Agent("desk", model=ScriptedModel([ConnectionError("down"), [assistant_message("Hello.")]]))
    with pytest.raises(ConnectionError):
        go(mem, desk, "Hi")
    go(mem, desk)
    assert (texts(mem), desk.model.last_call.input) == (["Hi", "Hello."], [said("Hi")])


def test_history_on_the_server_is_refused_or_warned_of(one_store):
    with pytest.raises(deedlog.InvalidInput, match="previous_response_id"):
        go(one_store, agent([]), "Hi", previous_response_id="resp_1")
    assert one_store.head == 0
    with pytest.warns(UserWarning, match="conversation in the model's extra_body"):
        go(one_store, agent([], model_settings=ModelSettings(extra_body={"conversation": "conv_1"})), "Hi")
    config = RunConfig(model_settings=ModelSettings(extra_args={"previous_response_id": "resp_1"}))
    with pytest.warns(UserWarning, match="twice"):
        go(one_store, agent([]), "Hi", "r2", run_config=config)


def test_a_run_that_reached_its_turn_limit_goes_on_under_a_higher_one(one_store):
    @deedlog.effect(deedlog.Provider("billing"), key="order-{order}", approval=False)
    def ship(order: int) -> int:
        shipped.append(order)
        return order

    shipped, desk = [], agent([ship], *(("ship", {"order": n}) for n in range(3)))
    with pytest.raises(MaxTurnsExceeded):
        go(one_store, desk, "Ship them", max_turns=2)
    assert (go(one_store, desk, max_turns=4).final_output, shipped) == ("2", [0, 1, 2])
