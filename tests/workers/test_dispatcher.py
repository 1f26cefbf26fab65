"""The worker: carrying out, resuming, sharing and giving up runs."""

import asyncio
import itertools
import threading
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest

import deedlog
from deedlog import Worker
from deedlog.effects.declaration import Declaration
from deedlog.storage.writer import Writer
from deedlog.workers.execution import Execution
from tests.support.processes import FORK, die, die_at_call, in_processes, until_killed
from tests.support.service import serve  # noqa: F401
from tests.support.shop import Shop
from tests.support.world import KEY, ask, raises, time_out


def cancelling(refund):
    @deedlog.workflow
    def cancel(run, order):
        return run.call(refund, order=order, cents=4800)

    return cancel


def once(mem, *workflows, **options):
    return Worker(mem, workflows, **options).run(once=True)


@contextmanager
def working(mem, *workflows, **options):
    worker = Worker(mem, workflows, **options)
    (thread := threading.Thread(target=worker.run)).start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def test_a_run_is_put_aside_for_its_approval_and_finished_after_it(mem, billing):
    cancel = cancelling(billing.refund(approval=deedlog.Approval(approvers=2)))
    run = mem.start(cancel, "r", order=1842, user="ann")
    assert [once(mem, cancel), run.state().wait.on] == [1, "approval"]
    (approval,) = mem.approvals()
    mem.approve(approval.id, by="lead-1")
    head = mem.head
    assert (once(mem, cancel), mem.head) == (0, head)
    mem.approve(approval.id, by="lead-2")
    assert [once(mem, cancel), once(mem, cancel)] == [1, 0]
    assert (run.state().status, run.result()["id"], billing.paid) == ("completed", "re_1", [4800])


def test_a_worker_that_stays_wakes_for_a_start_a_decision_and_the_end_of_a_pause(store, billing):
    cancel = cancelling(billing.refund(approval=True))
    with deedlog.open(store) as own, deedlog.open(store) as mem, working(own, cancel):
        run = mem.start(cancel, "r", order=1842)
        mem.pause(by="ops")
        mem.approve(wait_until(mem.approvals)[0].id, by="lead-1")
        wait_until(lambda: getattr(run.state().wait, "on", None) == "pause")
        mem.unpause(by="ops")
        assert wait_until(run.result)["id"] == "re_1"


def test_starting_again_changes_nothing_and_other_arguments_are_refused(mem, billing):
    cancel = cancelling(billing.refund())
    mem.start(cancel, "r", order=1842)
    mem.run("plain").checkpoint(1)
    head = mem.head
    mem.start("cancel", "r", order=1842.0)
    for name, arguments, error in (
        ("r", {"order": 7}, deedlog.KeyConflict),
        ("plain", {"order": 7}, deedlog.KeyConflict),
        ("new", {"ordre": 7}, deedlog.InvalidInput),
        ("new", {"order": {7}}, deedlog.InvalidInput),
    ):
        with pytest.raises(error):
            mem.start(cancel, name, **arguments)
    assert (mem.head, once(mem, deedlog.workflow(name="other")(lambda run: None))) == (head, 0)


def test_a_run_is_started_over_http_with_a_secret_that_only_the_worker_sees(sqlite_place, serve):  # noqa: F811
    secret, served = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc", serve(sqlite_place.location)

    @deedlog.workflow
    def check(run, token, user, mem):
        return [token == secret, user, mem.tenant]

    client = served.client(token := served.token("agent", user="ann"))
    run = client.start(check, "r", token=secret, user="ann")
    as_bob = {"workflow": "check", "arguments": {"token": "t", "user": "bob"}}
    assert served.http(token).post("/v1/runs/other/submit", json=as_bob).status_code == 403
    with deedlog.open(sqlite_place.location) as mem:
        once(mem, check)
    assert (run.result(), sqlite_place.files_holding(secret)) == ([True, "ann", "default"], [])


def test_a_denial_fails_the_run_and_a_cancelled_one_is_left_alone(mem, billing):
    cancel = cancelling(billing.refund(approval=True))
    denied, cancelled = mem.start(cancel, "a", order=1), mem.start(cancel, "b", order=2)
    once(mem, cancel)
    mem.deny(mem.effect("order-1-refund").approval.id, by="lead-1", reason="fraud")
    cancelled.cancel()
    assert (once(mem, cancel), denied.state().status, mem.approvals(), billing.paid) == (1, "failed", [], [])
    assert "fraud" in denied.state().reason


def test_a_lease_is_not_renewed_as_soon_as_it_is_taken(mem, monkeypatch):
    """That would be one more commit, at no fixed place, and a drill's trials could not be lined up."""
    renewed, quick = [], deedlog.workflow(name="quick")(lambda run: None)
    monkeypatch.setattr(Execution, "renew", renewed.append)
    run = mem.start(quick, "r")
    once(mem, quick)
    assert (run.state().status, renewed) == ("completed", [])


def test_a_run_that_keeps_failing_backs_off(mem, clock):
    broken = deedlog.workflow(name="broken")(lambda run: 1 / 0)
    run = mem.start(broken, "r")
    for seconds in (1, 2, 4, 8):
        assert once(mem, broken) == 1
        clock.advance(seconds=seconds - 0.1)
        assert once(mem, broken) == 0
        clock.advance(seconds=0.1)
    assert (run.state().failures, run.state().wait.reason) == (4, "ZeroDivisionError: division by zero")
    once(mem, broken)
    once(mem, deedlog.workflow(name="broken")(lambda run: "mended"), retry_now=True)
    assert run.result() == "mended"


@pytest.mark.parametrize("how", ["raises", "returns"])
def test_a_run_that_meets_a_refused_secret_says_why_it_waits(store, how):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3

    @deedlog.workflow
    def leaky(run):
        if how == "raises":
            raise ValueError(f"Rejected {secret}")
        return secret

    with deedlog.open(store, secrets="refuse") as mem:
        run = mem.start(leaky, "r")
        assert once(mem, leaky) == 1
        state = run.state()
        assert (state.lease, state.failures, secret in repr(run.timeline())) == (None, 1, False)
        assert state.wait.reason.startswith("ValueError: Rejected [secret:" if how == "raises" else "SecretRefused")


def test_a_run_goes_on_after_a_settlement_and_when_a_cap_has_room(mem, billing, clock):
    cap = deedlog.Cap(1, within=timedelta(days=1))
    cancel = cancelling(billing.refund(deedlog.Provider("billing"), caps=[cap]))
    first = mem.start(cancel, "a", order=1842)
    billing.after = raises(TimeoutError())
    once(mem, cancel)
    second = mem.start(cancel, "b", order=2)
    once(mem, cancel)
    mem.settle(KEY, performed=True, by="lead-1", reason="Seen in billing", result="re_1")
    once(mem, cancel)
    assert (first.result(), second.state().wait.on, second.state().failures) == ("re_1", "time", 0)
    clock.advance(days=1)
    once(mem, cancel)
    assert billing.paid == [4800, 4800]


def test_a_worker_killed_at_any_step_is_relieved_at_once(store, tmp_path):
    for number in itertools.count(1):
        shop = Shop(tmp_path / f"shop-{number}")

        @deedlog.workflow
        def sell(run, order, shop=shop):
            run.call(shop.charge, order=order)
            run.undo()
            return "sorry"

        def doomed(number=number, sell=sell):
            with deedlog.open(store) as mem:
                die_at_call(number, (Writer, "submit"), (Declaration, "invoke"))
                once(mem, sell)

        with deedlog.open(store) as mem:
            mem.start(sell, f"r{number}", order=number)
        (process := FORK.Process(target=doomed)).start()
        process.join(60)
        with deedlog.open(store) as mem:
            once(mem, sell)
            assert (mem.run(f"r{number}").state().status, shop.done) == ("undone", ["charge", "uncharge"])
        if process.exitcode == 0:
            assert number > 12
            return


def test_a_run_that_kills_its_workers_backs_off_too(sqlite_place):
    deadly = deedlog.workflow(name="deadly")(lambda run: die())
    with deedlog.open(sqlite_place.location) as mem:
        run = mem.start(deadly, "r")
        for _ in range(2):
            until_killed(lambda: once(mem, deadly))
        state = run.state()
    with deedlog.open(sqlite_place.location, clock=lambda: state.updated_at) as mem:
        assert (state.failures, once(mem, deadly)) == (1, 0)


def test_another_host_takes_over_only_after_the_lease(mem, billing, clock):
    cancel = cancelling(billing.refund())
    mem.start(cancel, "r", order=1).lease("elsewhere", duration=timedelta(seconds=60))
    assert once(mem, cancel) == 0
    clock.advance(seconds=60)
    assert (once(mem, cancel), billing.paid) == (1, [4800])


def test_racing_workers_carry_each_run_out_once(store, tmp_path):
    @deedlog.workflow
    def count(run):
        with (tmp_path / "ran").open("a") as file:
            file.write(f"{run.id}\n")

    with deedlog.open(store) as mem:
        names = [mem.start(count, f"r{number}").id for number in range(24)]
        assert sum(in_processes(3, lambda _: once(mem, count, concurrency=3))) == 24
        assert sorted((tmp_path / "ran").read_text().split()) == sorted(names)
        assert len(mem.runs("completed")) == 24


def test_a_long_run_keeps_its_lease_and_stopping_drains(sqlite_place):
    go_on = threading.Event()
    slow = deedlog.workflow(name="slow")(lambda run: go_on.wait(60))
    with deedlog.open(sqlite_place.location) as mem:
        first, second = mem.start(slow, "a"), mem.start(slow, "b")
        with working(mem, slow, concurrency=1, lease=timedelta(seconds=0.06)) as worker:
            wait_until(lambda: [each.type for each in first.timeline()].count("run.leased") > 2)
            worker.stop()
            go_on.set()
        assert (first.result(), second.state().lease, second.state().status) == (True, None, "running")


def test_async_workflows_run_on_the_callers_loop_also_inside_a_task_group(store, billing):
    refund, loops = billing.refund(approval=True), set()

    @deedlog.workflow
    async def cancel(run, order):
        loops.add(asyncio.get_running_loop())
        async with asyncio.TaskGroup() as group:
            paying = group.create_task(run.call(refund, order=order, cents=4800))
        return paying.result()

    async def main():
        async with deedlog.aio.open(store) as mem:
            run = await mem.start(cancel, "r", order=1842)
            await Worker(mem, [cancel]).run_async(once=True)
            assert ((await run.state()).wait.on, loops) == ("approval", {asyncio.get_running_loop()})
            await mem.approve((await mem.approvals())[0].id, by="lead-1")

    asyncio.run(main())
    with deedlog.open(store) as mem:
        assert (once(mem, cancel), mem.run("r").result()["id"]) == (1, "re_1")


def test_a_workflow_adopts_work_that_began_elsewhere_also_while_no_worker_ran(mem, billing):
    refund, resumed = billing.refund(approval=True), []

    def resume(run, order):
        resumed.append(order)
        mem.run("graph").call(refund, order=order, cents=4800)

    graph = deedlog.Workflow(resume, adopts=lambda _, effect: {"order": effect.arguments["order"]})
    approvals = [ask(mem.run("graph"), refund, order=order) for order in (1, 2, 3)]
    mem.approve(approvals[0], by="lead-1")
    once(mem, graph)
    mem.deny(approvals[1], by="lead-1")
    once(mem, graph), once(mem, graph)
    assert (resumed, billing.paid) == ([1, 2], [4800])


def test_a_forgotten_await_does_not_complete_the_run(mem, billing):
    @deedlog.workflow
    async def cancel(run):
        run.call(billing.refund(), order=1, cents=1)

    run = mem.start(cancel, "r")
    once(mem, cancel)
    assert "without `await`" in run.state().wait.reason


def test_a_run_that_a_cap_refused_goes_on_when_an_unknown_attempt_gives_its_share_back(mem, billing, clock):
    cancel = cancelling(refund := billing.refund(deedlog.Provider("billing"), caps=[deedlog.Cap(1)]))
    time_out(mem.run("first"), refund, billing, "before")
    run = mem.start(cancel, "second", order=2)
    once(mem, cancel)
    mem.settle(KEY, performed=False, by="lead-1", reason="Not in billing")
    clock.advance(minutes=1)
    once(mem, cancel)
    assert run.state().status == "completed"


def test_a_workflow_that_hangs_under_a_renewed_lease_becomes_a_finding(mem, clock):
    run = mem.start("stuck", "r")
    for minutes, kinds in ((0, []), (29, []), (2, ["run_abandoned"])):
        clock.advance(minutes=minutes)
        run.lease("worker")
        assert [each.kind for each in mem.reconcile().findings if each.is_open] == kinds


def test_whoever_started_a_run_over_http_is_its_requester(sqlite_place, serve, billing):  # noqa: F811
    served, cancel = (
        serve(sqlite_place.location),
        cancelling(billing.refund(approval=deedlog.Approval(exclude_requester=True))),
    )
    (admin := served.client(served.token("admin"))).start(cancel, "r", order=1, user="ann")
    with deedlog.open(sqlite_place.location) as mem:
        once(mem, cancel)
    with pytest.raises(deedlog.ApproverRefused):
        admin.approve(admin.approvals()[0].id)
