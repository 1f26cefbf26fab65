"""A worker that resumes an agent."""

import asyncio
import os
import signal

import pytest
from agents import Agent, Runner, SQLiteSession, function_tool

import deedlog
from deedlog import Rule
from deedlog.adapters.openai_agents import DeedlogSession, as_workflow, protect
from deedlog.workers.dispatcher import Worker
from tests.adapters.openai_agents import scripts
from tests.adapters.openai_agents.shop import REFUND, Customer, approve_all, kinds, model, run, saved, stored
from tests.support.processes import FORK

ONE_CALL = ["user", "call", "output", "assistant"]


def work(mem, desk, **options):
    Worker(mem, [as_workflow(desk, **options)]).run(once=True)


@pytest.mark.parametrize("is_approved", [False, True])
def test_the_worker_finishes_a_turn_and_the_application_gets_that_reply(mem, shop, go, is_approved):
    desk, session = shop.desk(mem, approval=True), DeedlogSession(mem, "s", user="kim")
    state = saved(desk, go(desk, session=session))
    work(mem, desk)
    (mem.approve if is_approved else mem.deny)(mem.approvals()[0].id, by="lead-1")
    work(mem, desk)
    assert (stored(mem), shop.paid) == (ONE_CALL, [4800] * is_approved)
    assert go(desk, state, session=session).final_output.startswith("re_1" if is_approved else "Denied")
    assert (stored(mem), len(desk.model.calls), {each.status for each in mem.runs()}) == (ONE_CALL, 2, {"completed"})


def test_a_user_who_has_missed_the_workers_reply_and_asks_again_is_not_paid_again(one_store, shop):
    desk, session = shop.desk(one_store, approval=True), DeedlogSession(one_store, "s")
    run(desk, session=session)
    approve_all(one_store)
    work(one_store, desk)
    assert ("not done again" in run(desk, session=session).final_output, shop.paid) == (True, [4800])


@pytest.mark.parametrize("head_start", [0, 0.01, 0.03])
def test_the_worker_and_the_application_at_once_reply_once(mem, shop, head_start):
    async def both():
        working = asyncio.create_task(worker.run_async(once=True))
        await asyncio.sleep(head_start)
        result = await Runner.run(desk, state, session=session)
        await working
        return result.final_output

    desk, session = shop.desk(mem, approval=True), DeedlogSession(mem, "s")
    state, worker = run(desk, session=session).to_state(), Worker(mem, [as_workflow(desk)])
    approve_all(mem)
    assert (asyncio.run(both()), shop.paid, stored(mem), len(desk.model.calls)) == ("re_1", [4800], ONE_CALL, 2)


def test_the_worker_goes_on_after_a_handoff_a_second_approval_and_a_settlement(one_store, shop):
    transfer = ("transfer_to_payer", {})
    payer = shop.agent(transfer, REFUND, ("refund", {"order": 7}), name="payer")
    desk = protect(Agent("front", model=model(transfer), handoffs=[payer]), one_store, {"refund": Rule(approval=True)})
    run(desk, session=DeedlogSession(one_store, "s"))
    for shop.fail in (None, ConnectionError()):
        approve_all(one_store)
        work(one_store, desk)
    one_store.settle(one_store.effects("unknown")[0].key, performed=True, result="Paid.", by="lead-1", reason="Seen")
    work(one_store, desk)
    assert (shop.paid, stored(one_store)) == ([4800, 100], ["user", *["call", "output"] * 3, "assistant"])
    assert {each.status for each in one_store.runs()} == {"completed"}


def test_the_worker_does_nothing_without_the_context_and_the_session_that_the_application_had(one_store, shop, clock):
    desk, session = shop.desk(one_store, approval=True), SQLiteSession("s")
    run(desk, session=session, context=Customer("kim"))
    approve_all(one_store)
    work(one_store, desk)
    assert (shop.paid, "its own context and session" in one_store.runs()[-1].wait.reason) == ([], True)
    clock.advance(minutes=1)
    work(one_store, desk, options=lambda conversation, user: {"context": Customer(conversation), "session": session})
    assert (shop.contexts, kinds(asyncio.run(session.get_items())), stored(one_store)) == (
        [Customer("s")],
        *[ONE_CALL] * 2,
    )


def test_the_worker_leaves_another_agents_work_and_an_approval_that_only_the_state_can_give(one_store, shop):
    mail = function_tool(lambda: "Sent.", name_override="mail", needs_approval=True)
    desk = protect(shop.agent([REFUND, ("mail", {})], tools=[mail]), one_store, {"refund": Rule(approval=True)})
    state = run(desk, session=(session := DeedlogSession(one_store, "s"))).to_state()
    approve_all(one_store)
    work(one_store, desk.clone(name="other"))
    assert shop.paid == []
    work(one_store, desk)
    assert (shop.paid, stored(one_store)) == ([4800], ["user", "call", "call"])
    state.approve(next(each for each in state.get_interruptions() if each.name == "mail"))
    assert (run(desk, state, session=session).interruptions, shop.paid, len(stored(one_store))) == ([], [4800], 6)


def test_the_worker_resumes_a_run_of_the_session(one_store, billing):
    desk = scripts.agent([billing.refund(approval=True)], REFUND)
    one_store.approve(scripts.ask(one_store, desk), by="lead-1")
    work(one_store, desk)
    assert (billing.paid, stored(one_store), one_store.run("r").state().status) == ([4800], ONE_CALL, "completed")


@pytest.mark.slow
def test_the_worker_finishes_the_turn_of_a_process_that_was_killed(store, shop):
    def doomed():
        with deedlog.open(store) as mem:
            die = function_tool(lambda: os.kill(os.getpid(), signal.SIGKILL), name_override="check")
            desk = protect(shop.agent(REFUND, ("check", {}), tools=[die]), mem, {"refund": Rule()})
            run(desk, session=DeedlogSession(mem, "s"))

    with deedlog.open(store) as mem:
        mem.conversation("other").append({"role": "user", "content": "Hi"})
        work(mem, shop.desk(mem))
    (process := FORK.Process(target=doomed)).start()
    process.join(60)
    with deedlog.open(store) as mem:
        work(mem, shop.desk(mem))
        assert (process.exitcode, shop.paid, stored(mem)) == (-9, [], ONE_CALL)
