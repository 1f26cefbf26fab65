"""Forgetting a user or a conversation, and keeping the payments and approvals."""

from datetime import timedelta

import pytest

import deedlog
from tests.support.processes import command
from tests.support.world import KEY, ask, said, time_out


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


def pay_before_the_user_is_known(mem, billing, user, conversation="c"):
    mem.run(f"of-{user}", conversation=conversation).call(billing.refund(), order=user, cents=1)
    mem.conversation(conversation, user=user).append(said("hi"))


@pytest.mark.parametrize("scope", [{"conversation": "c"}, {"older_than": timedelta(0)}])
def test_so_does_one_whose_conversation_went_first_and_has_been_used_again(mem, clock, billing, scope):
    for user in ("u", "v", "w"):
        pay_before_the_user_is_known(mem, billing, user)
        clock.advance(days=1)
        if user != "w":
            mem.forget(**scope, keep_effects=True)
    for user, left in (("w", "uv"), ("v", "u"), ("u", "")):
        mem.forget(user=user)
        assert ([each.key for each in mem.effects()], mem.verify().ok) == ([f"order-{n}-refund" for n in left], True)


def test_erasures_that_finish_together_do_not_mix_up_whose_payments_they_kept(mem, billing, monkeypatch):
    for user in ("u", "v"):
        pay_before_the_user_is_known(mem, billing, user, conversation=user)
    with monkeypatch.context() as patch:
        patch.setattr("deedlog.erasure.eraser.Eraser.finish", lambda *_, **__: None)
        mem.forget(user="u", keep_effects=True)
    mem.forget(user="v", keep_effects=True)
    mem.forget(user="v")
    assert [each.key for each in mem.effects()] == ["order-u-refund"]
    mem.forget(user="u")
    assert mem.effects() == []


def test_the_receipt_counts_the_effects_that_nothing_will_finish_and_names_notifications(store, billing):
    with deedlog.open(store) as mem:
        run, refund = mem.run("r", user="u"), billing.refund(approval=True)
        run.call(billing.refund(), order=1, cents=1)
        ask(run, refund, order=2)
        mem.approve(ask(run, refund, order=3), by="lead")
        time_out(run, billing.refund(), billing, "after")
        mem.conversation("c", user="v").append(said("hi"))
        assert mem.forget(user="u", keep_effects=True, dry_run=True).unfinished_effects == 0
        assert "or in doubt: 3." in command("forget", "--user", "u", "--dry-run", "--store", store).stdout
        of_work, of_words = mem.forget(user="u"), mem.forget(user="v")
    assert (of_work.unfinished_effects, of_words.unfinished_effects) == (3, 0)
    assert ["notifications" in " ".join(each.beyond_reach) for each in (of_work, of_words)] == [True, False]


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
