"""Forgetting a user or a conversation, and keeping the payments and approvals."""

import pytest

import deedlog
from tests.support.world import KEY, ask, said


def refunded(mem, billing):
    mem.conversation("c", user="u").append(said("okapi"))
    mem.remember("Has an okapi", user="u")
    run, refund = mem.run("r", conversation="c"), billing.refund(approval=True)
    run.step("search", lambda: "okapi")
    mem.approve(ask(run, refund), by="lead")
    return refund, run.call(refund, order=1842, cents=4800)


def test_payments_and_approvals_stay_until_the_user_is_forgotten_whole(place, mem, billing):
    refund, result = refunded(mem, billing)
    before = mem.effects(), mem.records()
    assert mem.forget(user="u", keep_effects=True).complete
    assert (place.files_holding("okapi"), mem.conversations(), mem.runs()) == ([], [], [])
    assert ((mem.effects(), mem.records()), mem.effects()[0].approvals[0].by) == (before, "lead")
    assert (mem.verify().ok, mem.reconcile(billing.provider()).findings) == (True, [])
    assert (mem.run("again", user="u").call(refund, order=1842, cents=4800), billing.paid) == (result, [4800])
    mem.forget(user="u")
    assert (mem.effects(), place.files_holding(KEY)) == ([], [])


def test_a_conversation_can_leave_its_payments_too(mem, billing):
    refunded(mem, billing)
    mem.forget(conversation="c", keep_effects=True)
    assert (mem.conversations(), mem.runs(), len(mem.effects()), len(mem.facts(user="u"))) == ([], [], 1, 1)


def test_a_kept_payment_that_does_not_name_its_user_still_goes_with_the_user(mem, billing):
    (run := mem.run("r", conversation="c")).call(billing.refund(), order=1, cents=1)
    mem.conversation("c", user="u").append(said("hi"))
    run.call(billing.refund(), order=2, cents=1)
    mem.forget(user="u", keep_effects=True)
    assert (len(mem.effects()), mem.runs(), mem.verify().ok) == (2, [], True)
    mem.forget(user="u")
    assert (mem.effects(), mem.records()) == ([], [])


def test_a_payment_in_flight_is_recorded_whole(mem, billing):
    billing.before = lambda: mem.forget(user="u", keep_effects=True)
    mem.run("r", user="u").call(billing.refund(), order=1842, cents=4800)
    assert [(each.status, each.result["id"]) for each in mem.effects()] == [("succeeded", "re_1")]


@pytest.mark.parametrize("first", [False, True])
def test_of_two_erasures_of_one_user_the_wider_counts(mem, billing, monkeypatch, first):
    refunded(mem, billing)
    with monkeypatch.context() as patch:
        patch.setattr("deedlog.erasure.eraser.Eraser.finish", lambda *_, **__: None)
        mem.forget(user="u", keep_effects=first)
    mem.forget(user="u", keep_effects=not first)
    assert mem.effects() == []


def test_a_restore_forgets_the_same_and_keeps_the_same(store, billing, tmp_path):
    with deedlog.open(store) as mem:
        refunded(mem, billing)
        mem.backup(tmp_path / "backup")
        mem.forget(user="u", keep_effects=True)
    deedlog.restore(tmp_path / "backup", store, replace=True)
    with deedlog.open(store) as mem:
        assert (mem.conversations(), len(mem.effects()), mem.verify().ok) == ([], 1, True)
