import functools
from decimal import Decimal

import pytest

import deedlog

MAIL = deedlog.Provider("mail")


@pytest.fixture
def run():
    with deedlog.open(":memory:") as mem:
        yield mem.run("r")


def test_an_effect_cannot_be_called_directly_or_as_a_step(run, billing):
    refund = billing.refund()
    with pytest.raises(deedlog.EffectForbidden, match=r"run\.call"):
        refund(order=1, cents=1, key="k")
    with pytest.raises(deedlog.EffectForbidden):
        run.step("sneak", refund, order=1, cents=1)
    assert billing.paid == []


def test_spellings_of_one_call_are_one_effect(run):
    sent, client = [], object()

    @deedlog.effect(MAIL, key="mail-{to}")
    def send(to, copies=1, via=client, **headers):
        sent.append((to, copies, via, headers))

    run.call(send, 7, a=1, b=2)
    run.call(send, b=2, a=1.0, copies=1, to=7.0)
    assert sent == [(7, 1, client, {"a": 1, "b": 2})]
    assert run.effects()[0].arguments == {"to": 7, "copies": 1, "a": 1, "b": 2}


def test_key_record_and_approval_can_be_functions(run, billing):
    refund = billing.refund(
        key=lambda order, cents: f"k{order}",
        record=lambda order, **_: f"r{order}",
        approval=lambda cents, **_: cents > 99,
    )
    assert run.call(refund, order=1, cents=99)["key"] == "k1"
    with pytest.raises(deedlog.ApprovalRequired):
        run.call(refund, order=2, cents=100)
    assert [each.record for each in run.effects()] == ["r1", "r2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"order": 1}, "missing"),
        ({"order": 1, "cents": 1, "tip": 1}, "unexpected"),
        ({"order": 1, "cents": 1, "key": "mine"}, "declaration"),
        ({"order": 1, "cents": float("nan")}, r"arguments\.cents is NaN"),
        ({"order": "x" * 2000, "cents": 1}, "longer than"),
    ],
)
def test_a_wrong_call_writes_nothing(run, billing, arguments, words):
    with pytest.raises(deedlog.InvalidInput, match=words):
        run.call(billing.refund(), **arguments)
    assert run.state() is None


def test_a_rule_that_forgets_to_answer_does_not_waive_approval(run, billing):
    with pytest.raises(deedlog.InvalidInput, match="True or False"):
        run.call(billing.refund(approval=lambda **_: None), order=1, cents=1)
    with pytest.raises(deedlog.InvalidInput, match="approval rule"):
        run.call(billing.refund(approval=lambda cents, **_: cents > 1), order=1, cents="1")


def test_unsafe_declarations_are_refused(billing):
    def generator(order, *, key):
        yield

    for key, function, words in [
        ("{ordre}", lambda order, *, key: None, "ordre"),
        ("{order}", lambda order: None, "`key` parameter"),
        ("k", lambda *orders, key: None, "needs a name"),
        ("{order}", functools.wraps(generator)(lambda **given: generator(**given)), "generator"),
        ("k", lambda amount=Decimal(48), *, key: None, "no approval could show"),
    ]:
        with pytest.raises(deedlog.InvalidInput, match=words):
            deedlog.effect(billing.provider(), key=key)(function)


def test_the_order_of_a_dicts_keys_makes_no_new_key(run, billing):
    for order in ({"sku": "a", "n": 1}, {"n": 1, "sku": "a"}):
        run.call(billing.refund(), order=order, cents=1)
    assert billing.paid == [1]
