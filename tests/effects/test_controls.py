"""Caps and the stop switch."""

from contextlib import suppress
from datetime import timedelta

import pytest

import deedlog
from deedlog import Cap
from tests.support.processes import in_processes
from tests.support.world import KEY, ask, raises, time_out

DAY = timedelta(days=1)
DAILY = Cap(10_000, of="cents", per="user", within=DAY)


def test_a_cap_counts_each_users_sum_in_a_moving_window(way, billing, clock):
    mem, agent = way
    refund, ann = billing.refund(caps=[DAILY]), agent.run("a", user="ann")
    ann.call(refund, order=1, cents=6000)
    clock.advance(hours=10)
    ann.call(refund, order=2, cents=4000)
    with pytest.raises(deedlog.CapReached, match="10000 cents for each user within 1 day") as reached:
        agent.run("a2", user="ann").call(refund, order=3, cents=1)
    assert (reached.value.retry_after, mem.guards()["cap_upheld"].count) == (timedelta(hours=14), 1)
    ann.call(refund, order=1, cents=6000)
    agent.run("b", user="bob").call(refund, order=4, cents=10_000)
    clock.advance(hours=14)
    ann.call(refund, order=3, cents=6000)
    with pytest.raises(deedlog.CapReached) as never:
        ann.call(refund, order=5, cents=10_001)
    assert [(each.user, each.spent, each.left) for each in agent.caps()] == [("bob", 10_000, 0), ("ann", 10_000, 0)]
    assert [each.user for each in agent.caps(user="ann", limit=5)] == ["ann"]
    assert (billing.paid, never.value.retry_after) == ([6000, 4000, 10_000, 6000], None)


def test_a_cap_is_exact_across_processes(store, billing):
    refund = billing.refund(deedlog.Provider("billing"), caps=[DAILY])

    def spend(number):
        with deedlog.open(store) as mem:
            for order in range(number * 10, number * 10 + 4):
                with suppress(deedlog.CapReached):
                    mem.run(f"r{number}", user="ann").call(refund, order=order, cents=1100)

    deedlog.open(store).close()
    assert in_processes(5, spend) == [None] * 5
    assert billing.paid == [1100] * 9


def test_an_unknown_outcome_counts_as_spent_until_it_is_ruled_out(mem, billing):
    refund, run = billing.refund(deedlog.Provider("billing"), caps=[Cap(5000, of="cents")]), mem.run("r")
    time_out(run, refund, billing, "before")
    with pytest.raises(deedlog.CapReached):
        run.call(refund, order=2, cents=300)
    mem.settle(KEY, performed=False, by="lead-1", reason="Not in billing")
    run.call(refund, order=2, cents=300)
    with pytest.raises(deedlog.CapReached):
        run.call(refund, order=1842, cents=4800)
    mem.settle(KEY, performed=True, attempt=1, by="lead-1", reason="It has turned up")
    with pytest.raises(deedlog.CapReached):
        run.call(refund, order=3, cents=1)


def test_a_refusal_and_a_retry_under_an_honoured_key_are_not_counted_twice(mem, billing):
    billing.honours_keys = True
    refund = billing.refund(deedlog.Provider("billing", key_lifetime=DAY), caps=[Cap(5000, of="cents")])
    billing.before = raises(deedlog.NotPerformed("declined"))
    with pytest.raises(deedlog.NotPerformed):
        mem.run("r").call(refund, order=1, cents=5000)
    time_out(mem.run("r"), refund, billing, "after")
    mem.run("r").call(refund, order=1842, cents=4800)
    mem.run("r").call(refund, order=2, cents=200)
    assert billing.paid == [4800, 200]


def test_caps_count_for_a_record_or_across_effects_and_survive_a_change_of_limit(mem, billing):
    part = billing.refund(key="order-{order}-{cents}", caps=[Cap(2, per="record"), Cap(900, of="cents", name="out")])
    run = mem.run("r")
    run.call(part, order=1, cents=100), run.call(part, order=1, cents=200), run.call(part, order=2, cents=300)
    with pytest.raises(deedlog.CapReached, match="2 calls for each record"):
        run.call(part, order=1, cents=1)
    with pytest.raises(deedlog.CapReached, match=r"700 cents for the tenant within 1 day\. Nothing"):
        run.call(
            billing.refund(name="voucher", caps=[Cap(700, of="cents", name="out", within=DAY)]), order=9, cents=101
        )


def test_amounts_are_summed_exactly_and_a_bad_one_is_refused(mem, billing):
    refund, run = billing.refund(caps=[Cap(0.3, of="cents")]), mem.run("r")
    run.call(refund, order=1, cents=0.1), run.call(refund, order=2, cents="0.2")
    for bad in (-1, "NaN", "lots", None, True, [1], "1e999"):
        with pytest.raises(deedlog.InvalidInput, match="capped argument"):
            run.call(refund, order=3, cents=bad)
    assert len(billing.paid) == 2


def test_a_cap_that_asks_needs_an_approval_that_knew_of_it(way, billing):
    mem, agent = way
    refund = billing.refund(
        approval=lambda cents, **_: cents > 3000, caps=[Cap(5000, of="cents", per="user", then="ask")]
    )
    mem.approve(early := ask(run := agent.run("r"), refund), by="lead-1")
    run.call(refund, order=1, cents=3000)
    late = ask(run, refund)
    assert late != early and "3000 used, and 4800 more" in mem.approval(late).cause
    mem.approve(late, by="lead-1")
    run.call(refund, order=1842, cents=4800)
    mem.approve(ask(run, refund, 1, order=2), by="lead-1")
    run.call(refund, order=2, cents=1)
    assert billing.paid == [3000, 4800, 1]


def test_a_cap_holds_against_an_approval_and_counts_the_edited_amount(mem, billing):
    refund = billing.refund(approval=deedlog.Approval(editable=["cents"]), caps=[Cap(5000, of="cents")])
    mem.approve(ask(run := mem.run("r"), refund, 9000, order=1), by="lead-1", arguments={"cents": 3000})
    mem.approve(ask(run, refund, 1000, order=2), by="lead-1", arguments={"cents": 2001})
    run.call(refund, order=1, cents=9000)
    with pytest.raises(deedlog.CapReached):
        run.call(refund, order=2, cents=1000)
    with pytest.raises(deedlog.CapReached):  # Nobody is asked about what could never be paid.
        run.call(billing.refund(approval=True, caps=[Cap(5000, of="cents")]), order=3, cents=2001)


def test_forgetting_gives_nothing_back_but_a_forgotten_users_own_cap(mem, billing):
    refund = billing.refund(caps=[DAILY, Cap(15_000, of="cents")])
    mem.conversation("okapi-chat", user="okapi").append({"role": "user", "content": "hello"})
    mem.run("r", conversation="okapi-chat").call(refund, order=1, cents=10_000)
    mem.forget(conversation="okapi-chat")
    with pytest.raises(deedlog.CapReached, match="each user"):
        mem.run("r2", user="okapi").call(refund, order=2, cents=1)
    mem.forget(user="okapi")
    with pytest.raises(deedlog.CapReached, match="the tenant"):
        mem.run("r3", user="bob").call(refund, order=3, cents=5001)
    assert "okapi" not in str(list(mem.events()))
    assert [(each.user, each.spent) for each in mem.caps()] == [(None, 10_000)]


def test_an_effect_that_a_rollback_lost_is_counted_once_it_is_found(place, billing):
    refund = billing.refund(billing.provider(settle=timedelta(0)), caps=[Cap(5000, of="cents")])
    deedlog.open(place.location).close()
    with place.snapshot(), deedlog.open(place.location) as mem:
        mem.run("r").call(refund, order=1842, cents=4800)
    with deedlog.open(place.location) as mem:
        mem.reconcile(refund.provider, repair=True)
        mem.run("r").call(refund, order=1842, cents=4800), mem.run("r").call(refund, order=1842, cents=4800)
        assert len(list(mem.events(types="cap.charged"))) == 1
        with pytest.raises(deedlog.CapReached):
            mem.run("r").call(refund, order=2, cents=201)


@pytest.mark.parametrize("scope", [{}, {"tool": "refund"}, {"provider": "billing"}])
def test_a_pause_stops_attempts_but_not_results_or_requests(way, billing, scope):
    mem, agent = way
    (run := agent.run("r")).call(refund := billing.refund(), order=1, cents=1)
    mem.pause(tool="other", by="ops")
    assert [each.by for each in mem.pause(**scope, by="admin", reason="incident")] == ["ops", "admin"]
    with pytest.raises(deedlog.EffectsPaused, match="incident"):
        run.call(refund, order=2, cents=2)
    run.call(refund, order=1, cents=1)
    ask(run, billing.refund(approval=True))
    assert [each.tool for each in mem.unpause(**scope, by="admin")] == ["other"]
    run.call(refund, order=2, cents=2)
    assert billing.paid == [1, 2]


def test_a_pause_that_comes_during_a_lookup_stops_that_call(mem, billing):
    provider = billing.provider(lookup=lambda key: mem.pause(by="ops") and None)
    with pytest.raises(deedlog.EffectsPaused):
        mem.run("r").call(billing.refund(provider), order=1, cents=1)
    assert billing.paid == []


def test_a_pause_never_says_that_an_unknown_outcome_did_not_happen(mem, billing):
    refund = billing.refund(deedlog.Provider("billing", key_lifetime=DAY))
    time_out(mem.run("r"), refund, billing, "after")
    mem.pause(by="ops")
    with pytest.raises(deedlog.OutcomeUnknown):
        mem.run("r").call(refund, order=1842, cents=4800)


def test_a_pause_outlives_a_rollback(place, billing, tmp_path):
    options = {"witness": tmp_path / "witness.db"}
    deedlog.open(place.location, **options).close()
    with place.snapshot(), deedlog.open(place.location, **options) as mem:
        mem.pause(tool="refund", by="ops")
    with deedlog.open(place.location, **options) as mem:
        with pytest.raises(deedlog.EffectsPaused):
            mem.run("r").call(billing.refund(), order=1, cents=1)
        mem.unpause(tool="refund", by="ops")
        mem.run("r").call(billing.refund(), order=1, cents=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda billing: Cap(-1),
        lambda billing: Cap(1, per="day"),
        lambda billing: Cap(1, within=timedelta(0)),
        lambda billing: Cap(1, then="warn"),
        lambda billing: billing.refund(caps=[Cap(1, of="cent")]),
        lambda billing: billing.refund(record=None, caps=[Cap(1, per="record")]),
    ],
)
def test_a_cap_that_cannot_work_is_refused_where_it_is_declared(billing, make):
    with pytest.raises(deedlog.InvalidInput):
        make(billing)


def test_an_approval_lifts_only_the_caps_that_it_named(mem, billing):
    refund = billing.refund(caps=[Cap(1000, of="cents", per="user", then="ask"), Cap(5000, of="cents", then="ask")])
    approvals = {user: ask(mem.run(user, user=user), refund, order=order) for order, user in enumerate("ab")}
    for approval in approvals.values():
        mem.approve(approval, by="lead-1")
    mem.run("a").call(refund, order=0, cents=4800)
    assert "for the tenant" in mem.approval(ask(mem.run("b"), refund, order=1)).cause


def test_a_users_effect_counts_as_theirs_whichever_run_finishes_it(mem, billing):
    refund = billing.refund(approval=True, caps=[DAILY])
    for order in (1, 2):
        mem.approve(ask(mem.run("r", user="ann"), refund, 9000, order), by="lead-1")
    mem.run("back-office").call(refund, order=1, cents=9000)
    with pytest.raises(deedlog.CapReached):
        mem.run("r").call(refund, order=2, cents=9000)


def test_a_records_total_outlives_its_user(mem, billing):
    part = billing.refund(key="order-{order}-{cents}", caps=[Cap(1, per="record")])
    mem.run("r", user="ann").call(part, order=1, cents=1)
    mem.forget(user="ann")
    with pytest.raises(deedlog.CapReached):
        mem.run("s").call(part, order=1, cents=2)
