import asyncio
import json
import os
import signal
import threading
import uuid
from datetime import timedelta

import pytest

import deedlog
from deedlog.testing import DrillFailed, drill, verify_scorecards
from tests.testing.cards import not_passed, reasons, trials
from tests.testing.shop import Shop

pytestmark = pytest.mark.slow


def drill_on_hold(*arguments, **options):
    with pytest.raises(DrillFailed) as caught:
        drill(*arguments, **options)
    return caught.value.result


def test_a_sound_workflow_is_killed_at_every_boundary_and_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDLOG_WITNESS", str(tmp_path / "real-witness.db"))
    monkeypatch.setenv("DEEDLOG_STORE", str(tmp_path / "real-store"))
    shop = Shop(approval=True)
    result = drill(
        shop.serve,
        shop.provider,
        shop.mirror,
        deedlog.View("by_type", key=lambda event: event.type, fold=lambda count, event: count + 1, initial=0),
        mocks=shop.mocks,
        expect=lambda: len(shop.billing.paid) == 1,
        out=tmp_path / "out",
    )

    assert {case: [trial["killed"] for trial in result.cards[case]["trials"]] for case in "ABCDE"} == {
        "A": [
            "before commit message.added (user)",
            "after commit message.added (user)",
            "before commit approval.requested (refund)",
        ],
        "B": ["after commit approval.requested (refund)"],
        "C": ["before commit attempt.started (refund)", "after commit attempt.started (refund)", "before call refund"],
        "D": ["after call refund", "before commit attempt.succeeded (refund)"],
        "E": ["after commit attempt.succeeded (refund)"],
    }
    assert {trial["billing_effects"] for trial in trials(result).values()} == {1}
    # Only a payment that outlived its worker can be found by the next one.
    assert trials(result)["killed after call refund"]["guards_fired"]["effect_found_at_provider"] == 1
    assert (
        "unapproved_effect" in trials(result)["backup from after commit message.added (user)"]["standing_findings"][0]
    )
    evidence = json.loads((tmp_path / "out/evidence/D-01.json").read_text())
    assert [start["exit_status"] for start in evidence["starts"]] == [0, -signal.SIGKILL, 0]
    assert "by_type" in [each["view"] for each in evidence["rebuilt"]]
    assert verify_scorecards(tmp_path / "out") == []
    assert (shop.billing.paid, shop.tickets) == ([], {})
    assert not list(tmp_path.glob("real-*"))


@pytest.mark.postgres
def test_an_async_workflow_with_replies_that_vary_on_postgresql(postgres_place):
    shop = Shop(listing=None)

    async def serve(mem):
        await mem.run("cancel-7").call(shop.refund, order=7, cents=4800)
        if not await (chat := mem.conversation("chat-7")).messages():
            await chat.append({"role": "assistant", "content": uuid.uuid4().hex})

    async def from_an_async_test():
        return drill(serve, shop.provider, mocks=shop.mocks, store=postgres_place.location, witness=True)

    found = trials(asyncio.run(from_an_async_test()))
    assert {trial["billing_effects"] for trial in found.values()} == {1}
    assert len(deedlog.tenants(postgres_place.location)) == len(found) + 2


def test_a_payment_made_in_a_step_is_repeated():
    shop = Shop()

    def serve(mem):
        mem.run("cancel-7").step("pay", shop.billing.pay, "refund-7", 4800)

    with pytest.raises(DrillFailed, match=r"(?s)business_correctness: fail.*before commit step.completed \(pay\)"):
        drill(serve, shop.provider, mocks=shop.mocks)


def test_a_kill_that_does_not_happen_is_unknown(tmp_path):
    shop = Shop()

    def serve(mem):
        with (tmp_path / "starts").open("a") as file:
            file.write(".")
        mem.run("cancel-7").step("look" if len((tmp_path / "starts").read_text()) < 3 else "other", int)

    result = drill_on_hold(serve, shop.provider)
    assert result.cards["A"]["status"] == "incomplete"
    assert result.cards["A"]["gates"]["conversation_continuity"]["result"] == "unknown"
    assert "The kill did not happen" in reasons(result, "A", "conversation_continuity")


def test_a_provider_that_cannot_be_asked_is_unknown_and_an_empty_expectation_does_not_help():
    shop = Shop(lookup=None, listing=None)
    result = drill_on_hold(shop.pay, shop.provider, mocks=shop.mocks, expect=lambda: len(shop.billing.paid) <= 1)
    assert {gates["business_correctness"] for gates in not_passed(result).values()} == {"unknown"}
    assert trials(result)["killed after call refund"]["operator_actions"] == [
        "refund-7 was unknown; settled as performed"
    ]


def test_a_workflow_that_raises_or_hangs_in_recovery_fails():
    shop = Shop()

    def serve(mem):
        if mem.effects("started"):
            raise RuntimeError("cannot resume") if not shop.billing.paid else threading.Event().wait()
        shop.pay(mem)

    result = drill_on_hold(serve, shop.provider, mocks=shop.mocks, timeout=timedelta(seconds=8))
    assert "RuntimeError: cannot resume" in reasons(result, "C", "execution_continuity")
    assert "still running after 8 s" in reasons(result, "D", "execution_continuity")
    assert set(not_passed(result)["E"].values()) == {"unknown"}


def test_a_mock_that_would_die_with_the_worker_is_refused():
    shop = Shop()
    with pytest.raises(deedlog.InvalidInput, match=r"'billing' and 'tickets' was lost with its process.*mocks="):
        drill(shop.pay, shop.provider, shop.mirror)
    blind = Shop(lookup=None, listing=None)
    with pytest.raises(deedlog.InvalidInput, match="what expect= reads was lost"):
        drill(blind.pay, blind.provider, expect=lambda: len(blind.billing.paid) == 1)


def test_a_mock_in_a_file_needs_reset(tmp_path):
    books = tmp_path / "paid"
    books.touch()
    provider = deedlog.Provider("billing", listing=lambda _: [deedlog.Receipt(k, k) for k in books.read_text().split()])

    @deedlog.effect(provider, key="refund-7")
    def refund(*, key):
        books.write_text(f"{books.read_text()} {key}")

    def serve(mem):
        mem.run("cancel-7").call(refund)

    with pytest.raises(deedlog.InvalidInput, match="reset="):
        drill(serve, provider)
    result = drill_on_hold(serve, provider, reset=lambda: books.write_text(""), require=["power_loss"])
    assert not_passed(result) == {}
    assert "Required, and not tried: power_loss." in str(result)


def test_the_workflow_cannot_write_to_a_store_of_its_own(tmp_path):
    shop = Shop()
    with deedlog.open(tmp_path / "real") as real:
        with pytest.raises(deedlog.InvalidInput, match="another store"):
            drill(lambda mem: shop.serve(real), shop.provider, mocks=shop.mocks)
        assert real.head == 0


@pytest.mark.parametrize(
    ("workflow", "words"),
    [
        (lambda mem: 1 / 0, "even without a kill: ZeroDivisionError"),
        (lambda mem: os._exit(3), "ended with status 3"),
        (lambda mem: None, "wrote nothing"),
        (lambda mem: asyncio.sleep(0), "async def"),
        ("serve", "must be a function"),
    ],
)
def test_a_workflow_that_cannot_be_drilled_says_why(workflow, words):
    with pytest.raises(deedlog.DeedlogError, match=words):
        drill(workflow, Shop().provider)


@pytest.mark.parametrize(
    "options", [{"store": "desk"}, {"mocks": {}}, {"mocks": [7]}, {"require": ["rain"]}, {"key": "k"}, {"timeout": 5}]
)
def test_unusable_options_are_refused(options):
    shop = Shop()
    with pytest.raises(deedlog.InvalidInput):
        drill(shop.pay, shop.provider, **{"mocks": shop.mocks} | options)
