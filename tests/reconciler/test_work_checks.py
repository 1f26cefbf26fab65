"""Work that nobody finishes."""

import asyncio
import time
from datetime import timedelta

import pytest
from agents import function_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver, as_tool
from tests.adapters.langgraph.graphs import T, chat_graph, say
from tests.adapters.openai_agents import scripts
from tests.support.processes import FORK, die
from tests.support.shop import Shop
from tests.support.world import KEY, ask, raises, time_out

ARGUMENTS = {"order": 1842, "cents": 4800}


@pytest.fixture
def overdue(mem, clock, billing):
    """The findings after the grace period. There must be none before it."""

    def check(*against):
        against = against or [billing.provider()]
        assert mem.reconcile(*against).ok
        clock.advance(minutes=31)
        return [(each.kind, each.subject) for each in mem.reconcile(*against).findings if each.is_open]

    return check


def test_approved_work_that_nothing_resumes_is_one_finding_until_it_is_done(mem, billing, overdue, clock):
    approval = ask(run := mem.run("r"), refund := billing.refund(approval=True))
    assert overdue() == []
    mem.approve(approval, by="lee")
    assert overdue() == [("approved_not_performed", KEY)]
    assert mem.reconcile(billing.provider(), grace=timedelta(hours=1)).ok
    assert "Approved effects" in " ".join(mem.doctor().warnings)
    run.call(refund, **ARGUMENTS)
    assert (overdue(), mem.doctor().ok) == ([], True)


def test_an_approval_that_expired_or_was_refused_by_the_provider_is_still_reported(mem, billing, overdue, clock):
    mem.approve(ask(mem.run("r"), billing.refund(approval=True, approval_lifetime=timedelta(minutes=5))), by="lee")
    mem.approve(ask(run := mem.run("s"), refund := billing.refund(approval=True), order=2), by="lee")
    billing.before = raises(deedlog.NotPerformed("card closed"))
    with pytest.raises(deedlog.NotPerformed):
        run.call(refund, order=2, cents=4800)
    assert overdue() == [("approved_not_performed", KEY), ("approved_not_performed", "order-2-refund")]
    expired, refused = mem.reconcile(billing.provider(), repair=True).findings
    assert ("has expired" in expired.message, "card closed" in refused.message) == (True, True)
    mem.acknowledge(expired.id, by="kim", reason="Paid by cheque.")
    run.cancel()
    [left] = mem.reconcile(billing.provider()).findings
    assert (left.acknowledged_by, left.acknowledged_at, left.acknowledged_reason) == (
        "kim",
        clock.now,
        "Paid by cheque.",
    )


def test_a_run_that_only_never_completes_is_no_finding(mem, billing, overdue):
    (run := mem.run("r")).step("look", lambda: 1)
    run.checkpoint({"at": 1})
    run.call(billing.refund(), **ARGUMENTS)
    mem.deny(ask(run, billing.refund(approval=True), order=2), by="lee")
    with pytest.raises(deedlog.CapReached):
        run.call(billing.refund(caps=[deedlog.Cap(1, of="cents", per="tenant")]), order=3, cents=4800)
    assert overdue() == []


def test_a_run_that_is_left_in_mid_work(mem, billing, overdue, clock):
    time_out(mem.run("ruled-out"), billing.refund(), billing, "before")
    mem.settle(KEY, performed=False, by="lee", reason="Not in billing.")
    mem.run("leased").lease(duration=timedelta(seconds=10))
    with pytest.raises(OSError):
        mem.run("failed").step("look", raises(OSError()))
    assert overdue() == [("run_abandoned", name) for name in ("ruled-out", "leased", "failed")]
    mem.run("failed").step("look", lambda: 1)
    for name in ("ruled-out", "leased"):
        mem.run(name).cancel()
    assert overdue() == []


def test_a_workflow_that_no_worker_takes_or_that_keeps_failing(mem, overdue, clock):
    faults = [OSError("no disk")] * 3

    @deedlog.workflow
    def tidy(run):
        if faults:
            raise faults.pop()

    def work():
        deedlog.Worker(mem, [tidy], retry_now=True).run(once=True)

    mem.start(tidy, "r")
    assert overdue() == [("workflow_not_taken", "r")]
    work(), work()
    assert overdue() == [("workflow_failing", "r")]
    [before] = mem.reconcile().findings
    work()
    [after] = mem.reconcile().findings
    assert (after.id, "3 times" in after.message, "no disk" in after.message) == (before.id, True, True)
    work()
    assert overdue() == []


def test_a_workflow_that_waits_is_a_finding_only_once_it_is_approved(mem, billing, overdue):
    refund = billing.refund(approval=True)
    cancel = deedlog.workflow(lambda run: run.call(refund, **ARGUMENTS), name="cancel")
    mem.start(cancel, "r")
    deedlog.Worker(mem, [cancel]).run(once=True)
    assert overdue() == []
    mem.pause(by="lee")
    mem.approve(mem.approvals()[0].id, by="lee")
    deedlog.Worker(mem, [cancel]).run(once=True)
    assert overdue() == [("approved_not_performed", KEY)]
    assert "paused" in mem.reconcile(billing.provider()).findings[0].message


def test_an_undo_that_was_begun_and_not_finished(mem, overdue, tmp_path):
    (shop := Shop(tmp_path / "shop")).sell(run := mem.run("r"))
    shop.faults["before release"] = raises(deedlog.NotPerformed("locked"))
    with pytest.raises(deedlog.DeedlogError):
        run.undo(shop.reserve, shop.charge)
    assert overdue(shop.provider) == [("undo_unfinished", "r")]
    run.undo(shop.reserve, shop.charge)
    assert overdue(shop.provider) == []


def test_a_graph_that_was_killed_in_a_node(store, clock):
    def killed():
        with deedlog.open(store, clock=clock) as mem:
            say(chat_graph(DeedlogSaver(mem), reply=lambda state: die()), "Hi", durability="sync")

    (process := FORK.Process(target=killed)).start()
    process.join()
    with deedlog.open(store, clock=clock) as mem:
        assert mem.reconcile().ok
        clock.advance(hours=1)
        assert [(each.kind, each.subject) for each in mem.reconcile().findings if each.is_open] == [
            ("run_abandoned", "t")
        ]
        chat_graph(DeedlogSaver(mem)).invoke(None, T)
        clock.advance(hours=1)
        assert mem.reconcile().ok


def test_an_interrupt_that_is_saved_before_its_checkpoint_still_counts_as_waiting(mem, overdue):
    class SlowSaver(DeedlogSaver):
        def put(self, *arguments):
            time.sleep(0.1)
            return super().put(*arguments)

    say(chat_graph(SlowSaver(mem), reply=lambda state: interrupt("Which?")), "Hi")
    assert overdue() == []


def test_a_graph_that_waits_for_a_person_is_no_finding_until_that_person_has_answered(mem, billing, overdue):
    tool = as_tool(mem, billing.refund(approval=True))
    builder = StateGraph(MessagesState).add_node("pay", lambda state: tool.invoke(ARGUMENTS) and {})
    graph = builder.add_edge(START, "pay").compile(checkpointer=DeedlogSaver(mem))
    say(graph, "Refund me")
    say(
        chat_graph(DeedlogSaver(mem), reply=lambda state: interrupt("Which?")),
        "Hi",
        {"configurable": {"thread_id": "u"}},
    )
    assert overdue() == []
    mem.approve(approval := mem.approvals()[0].id, by="lee")
    assert overdue() == [("approved_not_performed", KEY)]
    mem.revoke(approval, by="lee")
    assert overdue() == [("run_abandoned", "t")]
    graph.invoke(Command(resume={"approval_id": approval, "approved": False, "by": "lee"}), T)
    assert overdue() == []


def steps(saver, last=lambda state: {}, **breakpoints):
    builder = StateGraph(MessagesState).add_node("first", lambda state: {}).add_node("sent", lambda state: {})
    builder.add_node("last", last).add_edge(START, "first").add_edge("sent", "last")
    return builder.add_conditional_edges("first", lambda state: [Send("sent", state)]).compile(saver, **breakpoints)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_graph_at_a_static_breakpoint_is_no_finding(mem, overdue, durability):
    saver, given = DeedlogSaver(mem), {"messages": [("user", "Hi")]}
    stops = [{"interrupt_before": each} for each in (["first"], ["sent"], ["last"], "*")]
    stops += [{"interrupt_after": each} for each in (["first"], ["sent"], "*")]
    for number, stop in enumerate(stops):
        nested = StateGraph(MessagesState).add_node("inner", steps(None, **stop)).add_edge(START, "inner")
        one, two, three = ({"configurable": {"thread_id": f"{name}{number}"}} for name in "abc")
        steps(saver, **stop).invoke(given, one, durability=durability)
        asyncio.run(steps(saver).ainvoke(given, two, durability=durability, **stop))
        nested.compile(saver).invoke(given, three, durability=durability)
    assert overdue() == []
    failing = steps(saver, lambda state: 1 / 0, interrupt_before=["last"])
    failing.invoke(given, T, durability=durability)
    with pytest.raises(ZeroDivisionError):
        failing.invoke(None, T, durability=durability)
    assert overdue() == [("run_abandoned", "t")]


def test_a_graph_with_a_breakpoint_that_stopped_elsewhere_is_a_finding(mem, overdue):
    updates = steps(DeedlogSaver(mem), interrupt_before=["last"]).stream({"messages": []}, T, stream_mode="checkpoints")
    next(each for each in updates if each["next"] == ["first"])
    updates.close()
    assert overdue() == [("run_abandoned", "t")]


def test_an_agent_that_waits_for_the_sdks_own_approval_is_no_finding(mem, overdue):
    @function_tool(needs_approval=True)
    def wipe() -> str:
        return "done"

    assert scripts.go(mem, scripts.agent([wipe], ("wipe", {})), "Wipe it").interruptions
    assert overdue() == []


def test_an_agent_that_is_not_resumed_after_a_denial(mem, billing, overdue):
    desk = scripts.agent([billing.refund(approval=True)], scripts.REFUND)
    approval = scripts.ask(mem, desk)
    assert overdue() == []
    mem.deny(approval, by="lee")
    assert overdue() == [("run_abandoned", "r")]
    scripts.go(mem, desk)
    assert overdue() == []
