from datetime import timedelta

import pytest

import deedlog
from tests.support.world import ask, raises, said


def test_a_step_is_not_repeated_on_resuming(mem):
    searches = []

    def search(words, *, limit):
        searches.append(words)
        return (words, limit)

    assert [mem.run("r").step("search", search, "flights", limit=2) for _ in range(2)] == [["flights", 2]] * 2
    with pytest.raises(deedlog.KeyConflict, match="other arguments"):
        mem.run("r").step("search", search, "hotels", limit=2)
    assert (searches, mem.run("r").steps()) == (["flights"], {"search": ["flights", 2]})
    assert mem.guards()["step_reused"].count == 1


def test_a_failed_step_is_counted_and_tried_again(mem):
    run = mem.run("r")
    with pytest.raises(ConnectionError):
        run.step("s", raises(ConnectionError()))
    with pytest.raises(deedlog.InvalidInput, match="result of step"):
        run.step("s", object)
    assert run.step("s", lambda: None) is run.step("s", lambda: 1) is None
    assert (run.state().failed_steps, run.state().steps) == (2, 1)


def test_two_workers_in_one_step_go_on_from_the_same_result(mem):
    def overtaken():
        mem.run("r").step("s", lambda: "first")
        return "second"

    assert mem.run("r").step("s", overtaken) == "first"


def test_checkpoints_now_and_then(mem):
    run = mem.run("r")
    assert run.last_checkpoint() is None
    first = run.checkpoint({"page": 1})
    run.checkpoint({"page": 2})
    assert (mem.run("r").last_checkpoint(), mem.at(first).run("r").last_checkpoint()) == ({"page": 2}, {"page": 1})


def test_a_finished_run_repeats_its_answers_and_does_nothing_new(mem, billing):
    run, refund = mem.run("r"), billing.refund()
    paid = run.call(refund, order=1, cents=1)
    run.complete({"done": True})
    head = mem.head
    run.complete({"done": True})
    assert (run.call(refund, order=1, cents=1), run.result()) == (paid, {"done": True})
    for new in (lambda: run.call(refund, order=2, cents=2), lambda: run.step("s", pytest.fail), run.fail, run.lease):
        with pytest.raises(deedlog.RunFinished):
            new()
    assert (mem.head, billing.paid) == (head, [1])


def test_cancelling_a_run_stops_its_approved_effect_even_at_the_last_moment(mem, billing):
    mem.approve(ask(mem.run("r"), billing.refund(approval=True)), by="reviewer")
    refund = billing.refund(billing.provider(lookup=lambda key: mem.run("r").cancel("customer left")), approval=True)
    with pytest.raises(deedlog.RunFinished):
        mem.run("r").call(refund, order=1842, cents=4800)
    assert [(each.id, each.reason) for each in mem.runs("cancelled")] == [("r", "customer left")]
    assert billing.paid == []


def test_a_lease_keeps_others_out_and_fences_a_holder_that_lost_it(mem, billing, clock):
    first, second = mem.run("r"), mem.run("r")
    first.lease("one", duration=timedelta(seconds=10))
    for blocked in (
        second.lease,
        lambda: second.checkpoint(1),
        lambda: second.call(billing.refund(), order=1, cents=1),
    ):
        with pytest.raises(deedlog.LeaseHeld, match="one"):
            blocked()
    clock.advance(seconds=10)
    second.lease("two")
    second.release()
    with pytest.raises(deedlog.LeaseHeld, match="taken over"):
        first.call(billing.refund(), order=1, cents=1)
    assert billing.paid == []


def test_an_owner_that_restarts_takes_its_own_lease_back(mem):
    before, after = mem.run("r"), mem.run("r")
    before.lease("worker")
    after.lease("worker")
    after.checkpoint(1)
    with pytest.raises(deedlog.LeaseHeld):
        before.checkpoint(2)


def test_a_run_and_its_effects_belong_to_the_conversations_user(mem, billing):
    mem.conversation("c", user="u").append(said("hi"))
    mem.run("r", conversation="c").call(billing.refund(), order=1, cents=1)
    assert {event.body.user for event in mem.events()} == {"u"}
    for wrong in (
        mem.run("r", user="other"),
        mem.run("r", conversation="d"),
        mem.run("new", conversation="c", user="x"),
    ):
        with pytest.raises(deedlog.InvalidInput):
            wrong.checkpoint(1)
