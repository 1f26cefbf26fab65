"""Stripe's real client, against a fake of its API on loopback."""

import asyncio
import os
import signal
import threading
from datetime import timedelta

import pytest
import stripe

import deedlog
from deedlog.providers.stripe import StripeRefunds
from tests.support.endpoint import serving
from tests.support.processes import until_killed
from tests.support.service import serve  # noqa: F401
from tests.support.stripe_api import Stripe

KEY = "order-7-refund"


@pytest.fixture
def api(clock, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    api = Stripe(clock)
    with serving(api) as api.url:
        yield api


def refunds_at(api, **options):
    client = stripe.StripeClient("made-up", base_addresses={"api": api.url}, max_network_retries=2)
    return StripeRefunds(client, **options)


def declared(api, **options):
    return refunds_at(api).effect(**{"key": "order-{order}-refund", "wait": timedelta(0)} | options)


@pytest.fixture
def refund(api):
    return declared(api)


@pytest.fixture
def quick(clock):
    """For what does not depend on the store."""
    with deedlog.open(":memory:", clock=clock) as memory:
        yield memory


def call(mem, refund, cents=4800, payment="pi_1", order=7):
    return mem.run("cancel").call(refund, order=order, payment=payment, cents=cents)


def fails(error, *arguments, match=None, **more):
    with pytest.raises(error, match=match) as raised:
        call(*arguments, **more)
    return raised.value


def kinds(report):
    return [finding.kind for finding in report.findings if finding.is_open]


@pytest.mark.parametrize("payment", ["pi_1", "ch_1"])
def test_a_refund_is_made_once_and_reconciles(mem, api, refund, payment):
    result = call(mem, refund, payment=payment)
    assert (result["id"], result["cents"], result["payment"], result["status"]) == ("re_1", 4800, payment, "succeeded")
    assert call(mem, refund, payment=payment) == result and api.paid == [4800]
    assert all(payment in path for method, path in api.requests if method == "GET")
    assert mem.reconcile(refund.provider).ok


def test_approvals_edits_and_caps_apply(quick, api):
    refund = declared(
        api,
        approval=deedlog.Approval(when=lambda cents, **_: cents > 4000, editable=["cents"]),
        caps=[deedlog.Cap(6000, of="cents", per="tenant", within=timedelta(days=1))],
        money=deedlog.Money("cents", currency="USD"),
        record="order-{order}",
    )
    call(quick, refund, 200, order=6)
    waiting = fails(deedlog.ApprovalRequired, quick, refund)
    quick.approve(waiting.approval_id, by="lead", arguments={"cents": 3000})
    call(quick, refund)
    fails(deedlog.CapReached, quick, refund, 2900, order=8)
    assert api.paid == [200, 3000] and quick.reconcile(refund.provider).ok


def test_corrected_arguments_get_past_a_stored_refusal(mem, api, refund):
    fails(deedlog.NotPerformed, mem, refund, 20_000, match="more than is left")
    fails(deedlog.NotPerformed, mem, refund, 9000, "pi_404", match="No such payment")
    assert call(mem, refund, 9000)["cents"] == 9000 and api.paid == [9000] and mem.reconcile(refund.provider).ok


@pytest.mark.parametrize("fault", [400, 401, 429])
def test_the_same_arguments_get_past_a_refusal_whose_cause_has_gone(quick, api, refund, fault):
    api.faults = [fault]
    fails(deedlog.NotPerformed, quick, refund, match=str(fault))
    assert len(api.posts) == 1
    call(quick, refund)
    assert api.paid == [4800]


@pytest.mark.parametrize(("fault", "posts"), [("dropped", 2), ("lost", 1)])
def test_a_broken_connection_is_unknown_and_then_resolved(mem, api, refund, fault, posts):
    api.faults = [fault, 429][: 3 - posts]
    fails(deedlog.OutcomeUnknown, mem, refund)
    api.faults = []
    assert call(mem, refund)["id"] == "re_1" and (api.paid, len(api.posts)) == ([4800], posts)


@pytest.mark.parametrize("refusals", [0, 1])
def test_a_500_stays_unknown_through_key_expiry_until_stripe_completes_it(mem, api, refund, clock, refusals):
    if refusals:
        fails(deedlog.NotPerformed, mem, refund, 20_000)
    api.faults = ["succeeded"] * refusals + ["late"]
    for hours in (0, 1, 22, 2, 100):
        clock.advance(hours=hours)
        fails(deedlog.OutcomeUnknown, mem, refund)
        assert not mem.reconcile(refund.provider, repair=True).ok
    fails(deedlog.DeedlogError, mem, refund, 100)
    assert api.paid == []
    api.complete_late()
    assert call(mem, refund)["id"] == "re_1" and api.paid == [4800] and mem.reconcile(refund.provider).ok


def test_the_expiry_of_a_refusal_does_not_open_a_way_round_a_500(quick, api, refund, clock):
    api.faults = [400, "succeeded", "late"]
    fails(deedlog.NotPerformed, quick, refund)
    clock.advance(hours=23)
    fails(deedlog.OutcomeUnknown, quick, refund)
    clock.advance(hours=2)
    fails(deedlog.OutcomeUnknown, quick, refund)
    api.complete_late()
    assert api.paid == [4800]


def test_a_429_says_nothing_of_an_earlier_attempt(quick, api, refund):
    api.faults = ["late", 429]
    fails(deedlog.OutcomeUnknown, quick, refund)
    fails(deedlog.OutcomeUnknown, quick, refund)


def test_a_person_settles_a_500_that_came_to_nothing(quick, api, refund, clock):
    api.faults = [500]
    fails(deedlog.OutcomeUnknown, quick, refund)
    clock.advance(hours=25)
    quick.settle(KEY, performed=False, by="lead", reason="Stripe's support says that it failed")
    call(quick, refund)
    assert api.paid == [4800]


def test_a_log_that_has_lost_an_attempt_pays_nothing_more(quick, api, refund, clock):
    api.faults = ["late"]
    fails(deedlog.OutcomeUnknown, quick, refund)
    with deedlog.open(":memory:", clock=clock) as blank:
        for _ in range(2):
            fails(deedlog.OutcomeUnknown, blank, refund, 5000, match="other arguments")
    api.complete_late()
    clock.advance(days=3)
    with deedlog.open(":memory:", clock=clock) as blank:
        assert call(blank, refund)["id"] == "re_1" and api.paid == [4800]


def test_a_request_that_is_still_running_is_not_taken_for_a_refusal(quick, api, refund, clock):
    running, finish = threading.Event(), threading.Event()

    def hold():
        made = api.refunds.pop()  # Not to be seen until the request ends.
        running.set()
        finish.wait(60)
        api.refunds.append(made)

    api.faults = [hold]
    (first := threading.Thread(target=call, args=(quick, refund))).start()
    assert running.wait(60)
    with deedlog.open(":memory:", clock=clock) as blank:
        try:
            fails(deedlog.OutcomeUnknown, blank, refund, match="Another request")
        finally:
            finish.set()
            first.join()
        assert call(blank, refund)["id"] == "re_1" and api.paid == [4800]


@pytest.mark.slow
@pytest.mark.parametrize("hours", [0, 48])
def test_a_caller_that_is_killed_as_stripe_pays(store, api, clock, tmp_path, hours):
    def work():
        (tmp_path / "pid").write_text(str(os.getpid()))
        with deedlog.open(store, clock=clock) as mem:
            fails(deedlog.NotPerformed, mem, declared(api), 20_000)
            call(mem, declared(api))

    api.faults = ["succeeded", "succeeded", lambda: os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)]
    until_killed(work)
    clock.advance(hours=hours)
    with deedlog.open(store, clock=clock) as mem:
        assert call(mem, refund := declared(api))["id"] == "re_1" and mem.reconcile(refund.provider).ok
    assert (api.paid, len(api.posts)) == ([4800], 3)


def test_a_pending_refund_is_followed_until_it_succeeds(quick, api, refund, clock):
    api.faults = ["pending"]
    call(quick, refund)
    assert quick.effect(KEY).status == "pending"
    clock.advance(days=2)
    api.change(api.refunds[0], "succeeded")
    assert quick.reconcile(refund.provider, repair=True).ok and quick.effect(KEY).status == "succeeded"


def test_a_refund_that_fails_at_once_is_never_reported_as_paid(quick, api, refund):
    api.faults = ["failed"]
    fails(deedlog.NotPerformed, quick, refund, match="re_1")
    fails(deedlog.DeedlogError, quick, refund)
    assert api.paid == []


@pytest.mark.parametrize("order", ["заказ 7\r\nX: y", "я" * 200])
def test_any_key_fits_stripes_header_and_tenants_do_not_share_one(api, refund, order):
    for tenant in ("default", "other"):
        with deedlog.open(":memory:", tenant) as mem:
            call(mem, declared(api, key=lambda order, **_: " ".join(order.split()), extra=["order"]), 10, order=order)
            assert mem.reconcile(refund.provider).ok
    assert api.paid == [10, 10]


@pytest.mark.parametrize(
    "arguments",
    [
        {"cents": None},
        {"cents": 0},
        {"cents": 48.5},
        {"cents": "48"},
        {"cents": True},
        {"payment": ""},
        {"payment": None},
    ],
)
def test_unusable_arguments_are_never_sent(quick, api, refund, arguments):
    fails(deedlog.NotPerformed, quick, refund, match="Nothing was sent", **arguments)
    assert api.posts == []


def test_the_declaration_is_checked_and_params_reach_stripe(quick, api):
    for make in (
        lambda: StripeRefunds("made-up"),
        lambda: declared(api, params={"amount": 1}),
        lambda: declared(api, key="{}"),
    ):
        with pytest.raises(deedlog.InvalidInput):
            make()
    refund = refunds_at(api).effect(params={"reason": "duplicate", "metadata": {"desk": "north"}})
    with pytest.raises(deedlog.InvalidInput):
        quick.run("r").call(refund, payment="pi_1", cents=5, amount=5)
    quick.run("r").call(refund, "pi_1", 5.0)
    assert (
        api.keys["refund-pi_1"]["params"].items()
        >= {"reason": "duplicate", "metadata[desk]": "north", "amount": "5"}.items()
    )


def test_over_http_and_in_asyncio(serve, tmp_path, api, refund):  # noqa: F811
    served = serve(tmp_path / "store")
    client = served.client(served.token("agent"))
    fails(deedlog.NotPerformed, client, refund, 20_000)
    call(client, refund)

    async def main():
        async with deedlog.aio.open(":memory:") as mem:
            return await mem.run("r").call(refund, order=8, payment="pi_2", cents=100)

    assert asyncio.run(main())["id"] == "re_2" and api.paid == [4800, 100]
    assert all("payment_intent=" in path for method, path in api.requests if method == "GET")


@pytest.mark.parametrize(
    ("first", "then"), [("succeeded", "failed"), ("pending", "failed"), ("requires_action", "canceled")]
)
def test_a_refund_that_fails_later_is_a_finding(mem, api, refund, clock, first, then):
    api.faults = [first]
    assert call(mem, refund)["status"] == first
    clock.advance(days=1)
    mem.reconcile(refund.provider, repair=True)
    clock.advance(days=20)
    since = clock.now - timedelta(days=1)
    api.change(api.refunds[0], then)
    assert [(each.id, each.status) for each in refund.provider.listing(since)] == [("re_1", "failed")]
    report = mem.reconcile(refund.provider, repair=True)
    assert not report.ok and len(kinds(report)) == 1 and mem.effect(KEY).status == "reversed"
    fails(deedlog.DeedlogError, mem, refund)
    assert len(api.posts) == 1


def test_pages_and_refunds_made_by_hand(quick, api, refund, clock):
    call(quick, refund)
    api.refund("pi_1", 1)
    assert len(kinds(quick.reconcile(refund.provider))) == 1
    for _ in range(210):
        api.refund("pi_1", 1)
    provider = refunds_at(api, by_hand=True).provider
    assert len(list(provider.listing(clock.now))) == 212 and [each.id for each in provider.lookup(KEY)] == ["re_1"]
    with deedlog.open(":memory:", clock=clock) as blank:
        assert call(blank, refund)["id"] == "re_1" and len(api.posts) == 1
        assert blank.reconcile(provider).ok


def test_reconciling_again_finds_a_late_failure_without_reading_the_whole_account(quick, api, refund, clock):
    call(quick, refund)
    for _ in range(2):
        clock.advance(days=10)
        assert quick.reconcile(refund.provider).ok
    api.change(api.refunds[0], "failed")
    api.requests.clear()
    assert len(kinds(quick.reconcile(refund.provider))) == 1
    assert "/v1/refunds?limit=100" not in [path for _, path in api.requests]
