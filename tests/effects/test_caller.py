from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import pytest

import deedlog
from tests.support.world import KEY, Stalled, ask, raises, time_out

ARGUMENTS = {"order": 1842, "cents": 4800}


@pytest.fixture
def run(mem):
    return mem.run("r")


def test_the_attempt_is_committed_before_the_call(store, run, billing):
    def look():
        with deedlog.open(store, read_only=True) as other:
            assert other.effect(KEY).status == "started"

    billing.before = look
    assert run.call(billing.refund(), **ARGUMENTS)["id"] == "re_1"


def test_a_time_out_that_did_pay_is_settled_by_the_receipt(mem, run, billing):
    refund = billing.refund()
    time_out(run, refund, billing, "after")
    assert mem.effect(KEY).status == "unknown"
    assert run.call(refund, **ARGUMENTS)["id"] == "re_1"
    assert (billing.paid, mem.guards()["effect_found_at_provider"].count) == ([4800], 1)


def test_a_time_out_that_did_not_pay_is_retried_only_after_settling(run, billing, clock):
    refund = billing.refund()
    time_out(run, refund, billing, "before")
    clock.advance(seconds=29)
    with pytest.raises(deedlog.OutcomeUnknown) as unknown:
        run.call(refund, **ARGUMENTS)
    assert (unknown.value.retry_after, billing.paid) == (timedelta(seconds=1), [])
    clock.advance(seconds=1)
    run.call(refund, **ARGUMENTS)
    assert billing.paid == [4800]


def test_settling_is_counted_to_when_the_lookup_began(run, billing, clock):
    def slow_lookup(key):
        clock.advance(seconds=40)

    refund = billing.refund(billing.provider(lookup=slow_lookup))
    time_out(run, refund, billing, "before")
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(refund, **ARGUMENTS)
    assert billing.paid == []


def test_a_lookup_that_fails_proves_nothing(mem, run, billing, clock):
    refund = billing.refund()
    billing.is_down = True
    with pytest.raises(deedlog.ProviderUnavailable, match="billing is down"):
        run.call(refund, **ARGUMENTS)
    billing.is_down = False
    time_out(run, refund, billing, "after")
    billing.is_down = True
    clock.advance(days=1)
    with pytest.raises(deedlog.OutcomeUnknown, match="billing is down"):
        run.call(refund, **ARGUMENTS)
    assert billing.paid == [4800]


@pytest.mark.parametrize("answer", [{"id": "re_1"}, ["re_1"], False, deedlog.Receipt("other-key", "re_1")])
def test_a_lookup_that_answers_nonsense_counts_as_failed(run, billing, answer):
    with pytest.raises(deedlog.ProviderUnavailable):
        run.call(billing.refund(billing.provider(lookup=lambda key: answer)), **ARGUMENTS)
    assert billing.paid == []


@pytest.mark.parametrize(("minutes", "is_retried"), [(29, True), (29.5, False), (-1, False)])
def test_a_key_is_relied_on_only_while_it_is_honoured(run, billing, clock, minutes, is_retried):
    billing.honours_keys = is_retried
    refund = billing.refund(billing.provider(lookup=None, key_lifetime=timedelta(minutes=30)))
    time_out(run, refund, billing, "after")
    clock.advance(minutes=minutes)
    if is_retried:
        assert run.call(refund, **ARGUMENTS)["id"] == "re_1"
    else:
        with pytest.raises(deedlog.OutcomeUnknown, match="deedlog settle"):
            run.call(refund, **ARGUMENTS)
    assert billing.paid == [4800]


def test_a_later_not_performed_does_not_clear_an_earlier_unknown(mem, run, billing, clock):
    refund = billing.refund(billing.provider(lookup=None, key_lifetime=timedelta(hours=1)))
    time_out(run, refund, billing, "after")
    billing.before = raises(deedlog.NotPerformed("rate limit"))
    with pytest.raises(deedlog.OutcomeUnknown, match="earlier attempt"):
        run.call(refund, **ARGUMENTS)
    clock.advance(hours=2)
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(refund, **ARGUMENTS)
    assert (mem.effect(KEY).status, billing.paid) == ("unknown", [4800])


def test_an_expired_lease_is_no_proof_of_death(mem, run, billing, clock):
    refund = billing.refund()
    with Stalled(run, refund, billing):
        for _ in range(3):
            with pytest.raises(deedlog.OutcomeUnknown):
                mem.run("other").call(refund, **ARGUMENTS)
            mem.reconcile(billing.provider(), repair=True)
            clock.advance(days=1)
    assert mem.run("other").call(refund, **ARGUMENTS)["id"] == "re_1"
    assert (billing.paid, mem.guards()["blind_retry_refused"].count) == ([4800], 3)


def test_a_caller_on_another_host_is_never_presumed_dead(mem, run, billing, clock, monkeypatch):
    refund = billing.refund()
    with Stalled(run, refund, billing):
        monkeypatch.setattr(mem._runtime.store.liveness_lock, "liveness", lambda token: "unknown")
        for _ in range(2):
            clock.advance(days=1)
            with pytest.raises(deedlog.OutcomeUnknown, match="stalled"):
                mem.run("other").call(refund, **ARGUMENTS)
    assert billing.paid == [4800]


def test_an_interrupt_is_recorded_as_unknown_and_goes_on_up(mem, run, billing):
    billing.after = raises(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        run.call(billing.refund(), **ARGUMENTS)
    assert mem.effect(KEY).status == "unknown"


def test_an_error_of_ours_from_inside_the_effect_is_unknown_too(run, billing):
    billing.after = raises(deedlog.VersionConflict("from inside"))
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(billing.refund(deedlog.Provider("billing")), **ARGUMENTS)
    assert billing.paid == [4800]


def test_a_result_that_is_not_json_is_still_recorded(run):
    pay = deedlog.effect(deedlog.Provider("bank"), key="k", name="pay")(lambda: {"amount": Decimal("48.00")})
    assert run.call(pay) == run.call(pay) == {"amount": "48.00"}


def test_a_store_put_back_from_before_the_refund_does_not_pay_again(place, billing):
    refund = billing.refund(approval=True)
    with deedlog.open(place.location) as mem:
        mem.approve(ask(mem.run("r"), refund), by="reviewer")
        approved = mem.head
        mem.run("r").call(refund, **ARGUMENTS)
    for put_back in (lambda: place.cut_back(approved), place.wipe):
        put_back()
        with deedlog.open(place.location) as mem:
            with pytest.raises(deedlog.KeyConflict):
                mem.run("r").call(refund, order=1842, cents=1200)
            assert mem.run("r").call(refund, **ARGUMENTS)["id"] == "re_1"
            assert mem.record("order-1842").state().receipts[0].id == "re_1"
    assert billing.paid == [4800]


def test_two_tenants_share_one_account_and_one_order_number(store, billing):
    for tenant in ("default", "acme", "acme-2"):
        with deedlog.open(store, tenant) as mem:
            mem.run("r").call(billing.refund(), **ARGUMENTS)
    assert [each["key"] for each in billing.payments] == [KEY, f"acme::{KEY}", f"acme-2::{KEY}"]
    for tenant in ("default", "acme"):
        with deedlog.open(store, tenant) as mem:
            report = mem.reconcile(billing.provider())
            assert (report.findings, report.checked["receipts"]) == ([], 1)
    with deedlog.open(store) as mem, pytest.raises(deedlog.InvalidInput, match="another tenant"):
        mem.run("r").call(billing.refund(key="acme::order-{order}-refund"), **ARGUMENTS)


def test_a_key_whose_bodies_are_gone_is_never_performed_again(place, run, mem, billing):
    refund = billing.refund(deedlog.Provider("billing"))
    run.call(refund, **ARGUMENTS)
    place.tamper("UPDATE events SET body = NULL")
    with pytest.raises(deedlog.CorruptLog):
        mem.run("other").call(refund, **ARGUMENTS)
    assert billing.paid == [4800]


def test_reading_cannot_act(store, mem, run, billing):
    refund, refusals = billing.refund(), []

    def try_to_act(*_):
        with pytest.raises(deedlog.EffectForbidden) as refused:
            run.call(refund, order=2, cents=1)
        refusals.append(str(refused.value).split("from ")[1].split(".")[0])

    run.call(refund, **ARGUMENTS)
    with pytest.raises(deedlog.EffectForbidden, match="replay"):
        mem.at(mem.head).run("r").call(refund, **ARGUMENTS)
    mem.reconcile(billing.provider(listing=try_to_act), deedlog.Mirror("m", expected=try_to_act, read=str), repair=True)
    with deedlog.open(store, views=[deedlog.View("v", key=try_to_act, fold=max)]) as other:
        other.rebuild("v")
    assert set(refusals) == {"the listing of a provider", "the reconciler", "a view"}
    assert billing.paid == [4800]


def test_an_inner_effect_that_did_nothing_does_not_clear_the_outer_one(run, billing):
    mail = deedlog.effect(deedlog.Provider("mail"), key="mail", name="mail")(raises(deedlog.NotPerformed()))
    billing.after = lambda: run.call(mail)
    for _ in range(2):
        with pytest.raises(deedlog.OutcomeUnknown):
            run.call(billing.refund(deedlog.Provider("billing")), **ARGUMENTS)
    assert billing.paid == [4800]


@pytest.mark.parametrize("cents", [4800, "4800.00"])
def test_receipts_may_be_async_and_hold_decimals_and_uuids(run, billing, cents):
    async def lookup(key):
        yield deedlog.Receipt(key, UUID(int=1), {"cents": Decimal("4800.0")}, "done before")

    assert run.call(billing.refund(billing.provider(lookup=lookup)), order=1842, cents=cents) == "done before"
