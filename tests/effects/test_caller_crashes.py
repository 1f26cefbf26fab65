"""Real SIGKILLs and real races, with billing that ignores idempotency keys."""

from datetime import timedelta

import pytest

import deedlog
from deedlog.storage.writer import Writer
from tests.support.processes import die, in_processes, until_killed
from tests.support.world import KEY, ask, said

pytestmark = pytest.mark.slow


def serve(store, billing):
    refund = billing.refund(billing.provider(settle=timedelta(0)), approval=True)
    with deedlog.open(store) as mem:
        chat = mem.conversation("c", user="u")
        chat.append(said("cancel it"), key="1")
        run = mem.run("r", conversation="c")
        order = run.step("find", lambda: {"order": 1842, "cents": 4800})
        try:
            run.call(refund, **order)
        except deedlog.ApprovalRequired as waiting:
            mem.approve(waiting.approval_id, by="reviewer")
            run.call(refund, **order)
        chat.append(said("done", "assistant"), key="2")
        run.complete()
        chat.close()


@pytest.mark.parametrize("where", ["before", "after", *range(1, 11)])
def test_killed_around_the_payment_or_after_any_commit_it_pays_once(store, billing, where):
    def doomed():
        if isinstance(where, str):
            setattr(billing, where, die)
        else:
            submit, commits = Writer.submit, iter(range(1, 99))
            Writer.submit = lambda *call: (submit(*call), next(commits) == where and die())[0]
        serve(store, billing)

    until_killed(doomed)
    serve(store, billing)
    with deedlog.open(store) as mem:
        assert (billing.paid, len(mem.conversation("c").messages())) == ([4800], 2)
        assert len(mem.effect(KEY).approvals) == 1
        assert mem.reconcile(billing.provider()).ok and mem.verify().ok


def test_settle_counts_from_when_the_death_is_noticed(store, mem, billing, clock):
    def doomed():
        billing.before = die
        mem.run("r").call(billing.refund(), order=1842, cents=4800)

    until_killed(doomed)
    assert mem.doctor().unknown_effects == 1
    clock.advance(days=1)
    with pytest.raises(deedlog.OutcomeUnknown):
        mem.run("r").call(billing.refund(), order=1842, cents=4800)
    clock.advance(seconds=30)
    mem.run("r").call(billing.refund(), order=1842, cents=4800)
    assert billing.paid == [4800]


def test_decisions_survive_a_kill(store, billing):
    refund, adjust = billing.refund(approval=True), billing.refund(approval=True, key="adjust-{order}", name="adjust")

    def doomed():
        mem = deedlog.open(store)
        mem.approve(ask(mem.run("r"), refund), by="reviewer")
        mem.deny(ask(mem.run("r"), adjust, 1200), by="reviewer")
        die()

    until_killed(doomed)
    with deedlog.open(store) as mem:
        mem.run("r").call(refund, order=1842, cents=4800)
        with pytest.raises(deedlog.Denied):
            mem.run("r").call(adjust, order=1842, cents=1200)
    assert billing.paid == [4800]


@pytest.mark.parametrize("provider", [None, deedlog.Provider("billing")])
def test_eight_processes_racing_for_each_effect_perform_it_once(store, billing, provider):
    refund = billing.refund(provider, wait=timedelta(seconds=60))

    def race(number):
        with deedlog.open(store) as mem:
            return [mem.run(f"r{number % 4}").call(refund, order=order, cents=order)["id"] for order in range(10)]

    results = in_processes(8, race)
    assert billing.paid == list(range(10))
    assert results == [[each["id"] for each in billing.payments]] * 8
