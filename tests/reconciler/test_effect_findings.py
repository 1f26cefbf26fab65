"""Receipts that change, receipts without a key, and providers that keep no records."""

from datetime import timedelta

import pytest

import deedlog
from deedlog.events.provider import NO_PROVIDER
from tests.support.world import KEY


@pytest.fixture
def receipts():
    return {}


@pytest.fixture
def bank(receipts):
    def listing(since):
        return [deedlog.Receipt(key, name, {"cents": cents}, status=s) for name, (key, cents, s) in receipts.items()]

    return deedlog.Provider("bank", listing=listing, by_hand=True)


@pytest.fixture
def paid(mem, bank, receipts):
    @deedlog.effect(bank, key=KEY, record="order")
    def refund(cents, *, key):
        receipts["re_1"] = (key, cents, "pending")
        return deedlog.Pending("re_1")

    (run := mem.run("r")).call(refund, cents=4800)
    run.complete()


def summary(report):
    return [(each.kind, each.state) for each in report.findings]


def test_a_pending_receipt_is_open_until_its_success_is_recorded(mem, bank, receipts, paid):
    assert summary(mem.reconcile(bank, repair=True)) == [("effect_pending", "notice")]
    receipts["re_1"] = (KEY, 4800, "succeeded")
    assert (summary(mem.reconcile(bank)), mem.effect(KEY).status) == ([("unrecorded_effect", "notice")], "pending")
    assert summary(mem.reconcile(bank, repair=True)) == [("unrecorded_effect", "repaired")]
    assert (mem.reconcile(bank).findings, mem.record("order").state().status) == ([], "settled")


@pytest.mark.parametrize("status", ["failed", "reversed"])
def test_a_failure_or_a_reversal_is_one_event_and_one_finding(mem, bank, receipts, paid, status):
    receipts["re_1"] = (KEY, 4800, status)
    [finding], head = mem.reconcile(bank).findings, mem.head
    for _ in range(2):
        [again] = mem.reconcile(bank, repair=True).findings
        assert (again.kind, again.id, again.is_open, mem.head) == ("effect_reversed", finding.id, True, head + 1)
    assert (mem.effect(KEY).status, mem.record("order").state().succeeded()) == ("reversed", [])
    receipts["re_1"] = (KEY, 4800, "pending")  # News can arrive out of order.
    assert summary(mem.reconcile(bank, repair=True)) == [("effect_reversed", "problem")]


def test_a_second_refund_is_one_finding_until_it_is_reversed(mem, bank, receipts, paid):
    receipts.update(re_1=(KEY, 4800, "succeeded"), re_2=(KEY, 100, "succeeded"))
    mem.reconcile(bank, repair=True)
    assert summary(mem.reconcile(bank)) == [("duplicate_effect", "problem")]
    receipts["re_2"] = (KEY, 100, "reversed")
    assert mem.reconcile(bank, repair=True).findings == []


def test_refunds_by_hand_can_be_declared_normal(mem, bank, receipts):
    receipts.update(re_1=(None, 100, "succeeded"), re_2=("unheard-of", 100, "succeeded"))
    for repair in (False, True, False):
        assert [each.subject for each in mem.reconcile(bank, repair=repair).findings] == ["unheard-of"]
    assert len(mem.effects()) == 2


def test_a_provider_without_records_is_a_limit_and_no_finding(mem):
    mail = deedlog.Provider("mail")

    @deedlog.effect(mail, key="mail-{to}", wait=timedelta(0))
    def send(to):
        if to == "nobody":
            raise TimeoutError

    mem.run("r").call(send, to="kim")
    report = mem.reconcile(mail)
    assert (report.ok, report.findings, "taken on trust" in report.limits[0]) == (True, [], True)
    with pytest.raises(deedlog.OutcomeUnknown):
        mem.run("r").call(send, to="nobody")
    assert summary(mem.reconcile(mail)) == [("unknown_outcome", "unknown")]
    mem.settle("mail-nobody", performed=True, by="lee", reason="It arrived.")
    assert mem.reconcile(mail).ok


def test_a_provider_that_is_named_later_is_compared_with_what_the_tool_did_before(mem):
    @deedlog.effect(NO_PROVIDER, key="order-{order}")
    def refund(order, cents):
        if order == 3:
            raise TimeoutError

    mem.run("r").call(refund, order=1, cents=100)
    receipts = [deedlog.Receipt("order-1", "re_1", {"cents": 100})]
    billing = deedlog.Provider("billing", listing=lambda since: receipts)
    assert mem.reconcile(billing).ok

    with pytest.raises(deedlog.OutcomeUnknown):
        mem.run("r").call(refund, order=3, cents=100)
    receipts.append(deedlog.Receipt("order-3", "re_3", {"cents": 100}))
    mem.reconcile(billing, repair=True)
    assert (mem.effect("order-3").status, mem.reconcile(billing).ok) == ("succeeded", True)

    receipts.append(deedlog.Receipt("order-1", "re_2", {"cents": 100}))
    assert summary(mem.reconcile(billing, full=True)) == [("duplicate_effect", "problem")]


def test_a_tool_whose_rule_names_no_provider_needs_none_to_be_given(mem):
    mem.run("r").call(deedlog.effect(NO_PROVIDER, key="k", name="send")(lambda: None))
    assert (mem.reconcile().findings, len(mem.reconcile().limits)) == ([], 1)
