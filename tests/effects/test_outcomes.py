"""An effect after its first answer: corrections, replays, and receipts that change."""

import pytest

import deedlog
from deedlog import Receipt
from deedlog.storage.writer import Writer
from tests.support.world import KEY, ask, raises, time_out


class CardError(Exception):
    pass


def declined(run, refund, billing, cents):
    billing.before = raises(deedlog.NotPerformed("more than was paid"))
    with pytest.raises(deedlog.NotPerformed):
        run.call(refund, order=1842, cents=cents)


def test_corrected_arguments_may_use_the_key_and_a_replay_gets_to_them(way, billing):
    mem, agent = way
    declined(run := agent.run("r"), refund := billing.refund(), billing, 20_000)
    run.call(refund, order=1842, cents=9000)
    with pytest.raises(deedlog.NotPerformed, match="more than was paid"):
        run.call(refund, order=1842, cents=20_000)
    with pytest.raises(deedlog.KeyConflict):
        run.call(refund, order=1842, cents=1)
    assert (billing.paid, mem.reconcile(billing.provider()).ok) == ([9000], True)


@pytest.mark.parametrize(("rule", "asks"), [(True, True), (lambda cents, **_: cents > 10_000, False)])
def test_a_correction_needs_a_new_approval_where_the_rule_does(mem, billing, rule, asks):
    mem.approve(ask(run := mem.run("r"), refund := billing.refund(approval=rule), 20_000), by="lead-1")
    declined(run, refund, billing, 20_000)
    if asks:
        mem.approve(ask(run, billing.refund(approval=False), 9000), by="lead-1")
    run.call(refund, order=1842, cents=9000)
    assert (billing.paid, mem.reconcile(billing.provider()).ok) == ([9000], True)


def test_a_declined_call_is_not_given_the_result_of_a_correction_that_overtakes_it(way, billing, monkeypatch):
    (mem, agent), refund, transact = way, billing.refund(), Writer.transact

    def then_a_rival_pays(*given):
        found = transact(*given)
        if [each.status for each in mem.effects()] == ["failed"]:
            monkeypatch.setattr(Writer, "transact", transact)
            mem.run("rival").call(refund, order=1842, cents=9000)
        return found

    monkeypatch.setattr(Writer, "transact", then_a_rival_pays)
    declined(agent.run("r"), refund, billing, 20_000)
    assert billing.paid == [9000]


def test_another_run_is_not_told_that_a_corrected_key_did_nothing(mem):
    @deedlog.effect(deedlog.Provider("billing"), key="order-{order}")
    def refund(order, cents):
        if cents > 100:
            raise deedlog.NotPerformed("Too much")

    with pytest.raises(deedlog.NotPerformed):
        mem.run("first").call(refund, order=1, cents=900)
    mem.run("first").call(refund, order=1, cents=90)
    with pytest.raises(deedlog.KeyConflict):
        mem.run("second").call(refund, order=1, cents=900)


def test_an_unknown_outcome_is_not_corrected(mem, billing):
    time_out(run := mem.run("r"), refund := billing.refund(deedlog.Provider("billing")), billing, "after")
    with pytest.raises(deedlog.KeyConflict):
        run.call(refund, order=1842, cents=9000)


def test_one_users_result_or_approval_is_never_anothers(way, billing):
    mem, agent = way
    agent.run("a", user="ann").call(billing.refund(), order=1, cents=1)
    ask(agent.run("a", user="ann"), billing.refund(approval=True))
    for order, cents in ((1, 1), (1, 2), (1842, 4800)):
        with pytest.raises(deedlog.WrongUser):
            agent.run("b", user="bob").call(billing.refund(), order=order, cents=cents)
    assert (mem.run("b").effects(), billing.paid) == ([], [1])


def test_named_exceptions_mean_not_performed(way, billing):
    mem, agent = way
    refund = billing.refund(not_performed=CardError)
    billing.before = raises(CardError("expired"))
    with pytest.raises(deedlog.NotPerformed, match="CardError: expired") as failed:
        agent.run("r").call(refund, order=1842, cents=4800)
    assert (type(failed.value.__cause__), mem.effect(KEY).status) == (CardError, "failed")
    time_out(agent.run("r"), refund, billing, "after")
    for too_wide in (Exception, OSError, ConnectionError, TimeoutError):
        with pytest.raises(deedlog.InvalidInput, match="time-out"):
            billing.refund(not_performed=[too_wide])


def test_a_pending_effect_succeeds_and_is_then_reversed(way):
    mem, agent = way
    calls = []

    @deedlog.effect(deedlog.Provider("bank"), key="pay", record="order-1")
    def pay():
        calls.append(1)
        return deedlog.Pending({"id": "p_1"})

    def statuses():
        record = mem.record("order-1").state()
        return mem.effect("pay").status, record.status, len(record.succeeded())

    for is_replayed in (False, True):
        outcome = agent.run("r").perform(pay)
        assert (outcome.result, outcome.status, outcome.is_replayed) == ({"id": "p_1"}, "pending", is_replayed)
    assert statuses() == ("pending", "pending", 0)
    mem.add_receipt(Receipt("pay", "p_1"), by="webhook")
    head = mem.head
    mem.add_receipt(Receipt("pay", "p_1", status="pending"), by="webhook")
    assert (statuses(), mem.head) == (("succeeded", "settled", 1), head)
    mem.add_receipt(Receipt("pay", "p_1", status="failed"), by="webhook")
    assert statuses() == ("reversed", "settled", 0)
    with pytest.raises(deedlog.EffectReversed):
        agent.run("r").call(pay)
    assert calls == [1]


def test_an_empty_lookup_proves_nothing_where_the_provider_says_so(way, billing, clock):
    _, agent = way
    time_out(run := agent.run("r"), refund := billing.refund(billing.provider(proves_absence=False)), billing, "before")
    clock.advance(days=30)
    with pytest.raises(deedlog.OutcomeUnknown, match="may still complete"):
        run.call(refund, order=1842, cents=4800)
    billing.pay(KEY)
    assert run.perform(refund, order=1842, cents=4800).is_replayed and billing.paid == [4800]


def test_a_replay_hears_the_same_of_its_first_try_after_the_correction_was_denied(mem, billing):
    mem.approve(ask(run := mem.run("r"), refund := billing.refund(approval=True), 20_000), by="lead-1")
    declined(run, refund, billing, 20_000)
    mem.deny(ask(run, refund, 9000), by="lead-1")
    with pytest.raises(deedlog.NotPerformed):
        run.call(refund, order=1842, cents=20_000)


def test_a_result_that_a_rollback_lost_is_still_only_its_own_users(place, billing):
    refund = billing.refund()
    deedlog.open(place.location).close()
    with place.snapshot(), deedlog.open(place.location) as mem:
        mem.run("r", user="ann").call(refund, order=1842, cents=4800)
    with deedlog.open(place.location) as mem:
        for step in (lambda: None, lambda: mem.reconcile(refund.provider, repair=True)):
            step()
            with pytest.raises(deedlog.WrongUser):
                mem.run("s", user="bob").call(refund, order=1842, cents=4800)
        assert mem.run("r", user="ann").perform(refund, order=1842, cents=4800).is_replayed


def test_an_async_effect_that_returns_a_coroutine_is_run_to_its_end(mem, billing):
    async def pay():
        return billing.pay(KEY)["id"]

    @deedlog.effect(deedlog.Provider("billing"), key="k")
    async def refund():
        return pay()

    assert (mem.run("r").call(refund), billing.paid) == ("re_1", [4800])
