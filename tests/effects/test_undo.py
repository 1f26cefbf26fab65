"""Undoing a run."""

import itertools
from contextlib import suppress

import pytest

import deedlog
from deedlog.effects.declaration import Declaration
from deedlog.storage.writer import Writer
from tests.support.processes import FORK, die_at_call, in_processes
from tests.support.shop import Shop
from tests.support.world import Stalled, raises

UNDONE = ["reserve", "charge", "uncharge", "release"]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def test_effects_are_compensated_newest_first_once_and_nothing_goes_forward(way, shop):
    mem, agent = way
    shop.sell(run := agent.run("r"))
    run.call(shop.effect("mail"), order=1)
    for handle in (run, agent.run("r")):
        report = handle.undo(shop.reserve, shop.charge, reason="out of stock")
        assert (report.undone, report.kept) == (["charge-1", "reserve-1"], ["mail-1"])
    assert mem.reconcile(shop.provider).ok
    for forward in (
        lambda: run.call(shop.ship, order=1),
        lambda: run.step("s", int),
        lambda: run.checkpoint(1),
        run.complete,
    ):
        with pytest.raises(deedlog.RunUndone):
            forward()
    assert run.perform(shop.charge, order=1).status == "undone"
    with pytest.raises(deedlog.KeyConflict, match="undone"):
        agent.run("other").call(shop.charge, order=1)
    assert shop.done == ["reserve", "charge", "mail", "uncharge", "release"]
    assert (run.state().status, run.state().reason, mem.record("order-1").state().succeeded("charge")) == (
        "undone",
        "out of stock",
        [],
    )


def test_a_program_that_is_killed_anywhere_in_its_undo_never_ships(sqlite_place, tmp_path):
    """Run again from the top, its failed step would succeed."""
    for number in itertools.count(1):
        shop, name = Shop(tmp_path / f"shop-{number}"), f"r{number}"

        def program(*, dies, shop=shop, number=number, name=name):
            with deedlog.open(sqlite_place.location) as mem:
                shop.sell(run := mem.run(name), number)
                try:
                    run.call(shop.ship, order=number)
                except deedlog.NotPerformed:
                    if dies:
                        die_at_call(number + 1, (Writer, "submit"), (Declaration, "invoke"))
                    run.undo()

        shop.faults["before ship"] = raises(deedlog.NotPerformed("out of stock"))
        (first := FORK.Process(target=program, kwargs={"dies": True})).start()
        first.join(60)
        shop.faults.clear()
        program(dies=False)
        assert shop.done == UNDONE
        if first.exitcode == 0:
            assert number > 12
            return


def test_many_processes_undo_one_run_once(store, shop):
    with deedlog.open(store) as mem:
        shop.sell(run := mem.run("r"))

        def undo(_):
            while True:
                with suppress(deedlog.EffectInProgress):
                    return run.undo().undone

        assert in_processes(3, undo) == [["charge-1", "reserve-1"]] * 3
    assert shop.done == UNDONE


@pytest.mark.parametrize(("when", "done"), [("after", UNDONE), ("before", ["reserve", "release"])])
def test_an_unknown_outcome_is_looked_up_before_it_is_undone(way, shop, when, done):
    shop.faults[f"{when} charge"] = raises(TimeoutError())
    with pytest.raises(deedlog.OutcomeUnknown):
        shop.sell(run := way[1].run("r"))
    run.undo()
    assert shop.done == done


def test_nothing_is_undone_while_a_person_has_to_settle_a_later_effect(mem, tmp_path):
    (shop := Shop(tmp_path / "shop", has_lookup=False)).sell(run := mem.run("r"))
    shop.faults["before ship"] = raises(TimeoutError())
    for call in (lambda: run.call(shop.ship, order=1), run.undo, lambda: run.call(shop.ship, order=1)):
        with pytest.raises(deedlog.OutcomeUnknown):
            call()
    assert (shop.done, run.state().status) == (["reserve", "charge"], "undoing")
    mem.settle("ship-1", performed=False, by="lead-1", reason="It is still here")
    run.undo()
    assert shop.done == UNDONE


def test_an_undo_waits_for_a_call_that_is_under_way(mem, billing, shop):
    refund = billing.refund(undo=shop.uncharge)
    with Stalled(mem.run("r"), refund, billing), pytest.raises(deedlog.EffectInProgress):
        mem.run("r").undo(refund)
    assert (mem.run("r").undo(refund).undone, shop.done) == (["order-1842-refund"], ["uncharge"])


def test_an_undo_withdraws_what_waits_and_may_itself_need_approval(way, tmp_path):
    mem, agent = way
    (shop := Shop(tmp_path / "shop", approval=True)).sell(run := agent.run("r"))
    with pytest.raises(deedlog.ApprovalRequired):
        run.call(shop.effect("ship", approval=True), order=1)
    for tool in ("uncharge", "release"):
        with pytest.raises(deedlog.ApprovalRequired):
            run.undo()
        (waiting,) = mem.approvals()
        assert mem.approve(waiting.id, by="lead-1").tool == tool
    run.undo()
    assert shop.done == UNDONE


def test_a_completed_run_is_undone_but_not_what_it_only_reused(mem, shop):
    mem.run("first").call(shop.reserve, order=1)
    shop.sell(run := mem.run("second"))
    run.complete()
    assert (run.undo().undone, shop.done) == (["charge-1"], ["reserve", "charge", "uncharge"])


def test_an_undo_gets_the_edited_arguments_that_it_names_and_the_result(mem, billing):
    given = []

    @deedlog.effect(deedlog.Provider("billing"), key="back-{result[id]}")
    def take_back(cents, result):
        given.append((cents, result["id"]))

    refund = billing.refund(undo=take_back, approval=deedlog.Approval(editable=["cents"]))
    with pytest.raises(deedlog.ApprovalRequired) as waiting:
        mem.run("r").call(refund, order=1, cents=4800)
    mem.approve(waiting.value.approval_id, by="lead-1", arguments={"cents": 3000})
    mem.run("r").call(refund, order=1, cents=4800)
    mem.run("r").undo(refund)
    assert given == [(3000, "re_1")]
    with pytest.raises(deedlog.InvalidInput, match="The undo names 'cents'"):
        deedlog.effect(deedlog.Provider("billing"), key="k", undo=take_back)(lambda order: None)


def test_an_undo_whose_key_is_too_coarse_does_not_pass_for_done(mem, shop):
    run = mem.run("r")
    for name in ("first", "second"):
        run.call(shop.effect(name, undo=shop.uncharge), order=1)
    with pytest.raises(deedlog.KeyConflict, match="differs for each"):
        run.undo()
    assert (run.state().status, mem.effect("first-1").status) == ("undoing", "succeeded")


def test_a_new_handle_finds_the_declaration_and_does_not_guess_between_two(mem, tmp_path):
    def declare(name):
        shop = Shop(tmp_path / name)
        return shop, shop.effect("lend", undo=shop.effect("recall"))

    (shop, lend), other = declare("ours"), declare("theirs")
    mem.run("r").call(lend, order=1)
    with pytest.raises(deedlog.InvalidInput, match="say which"):
        mem.run("r").undo()
    del other
    mem.run("r").undo()
    assert shop.done == ["lend", "recall"]


def test_an_undo_without_its_code_is_an_error(mem, shop):
    mem.run("r").call(shop.effect("rent", undo=shop.release), order=1)
    with pytest.raises(deedlog.NotFound, match="Import the module"):
        mem.run("r").undo(shop.effect("rent"))
    with pytest.raises(deedlog.NotFound):
        mem.run("never").undo()


def test_a_rollback_does_not_set_an_undone_run_going_again(place, shop):
    with deedlog.open(place.location) as mem:
        shop.sell(mem.run("r"))
    with place.snapshot(), deedlog.open(place.location) as mem:
        mem.run("r").undo(shop.reserve, shop.charge)
    with deedlog.open(place.location) as mem:
        with pytest.raises(deedlog.RunUndone):
            mem.run("r").call(shop.ship, order=1)
        mem.run("r").undo(shop.reserve, shop.charge)
    assert shop.done == UNDONE


@pytest.mark.parametrize(("status", "done"), [("failed", []), ("succeeded", ["uncharge"])])
def test_a_pending_effect_is_undone_only_once_it_has_succeeded(way, shop, status, done):
    mem, agent = way
    debit = deedlog.effect(deedlog.Provider("bank"), key="d", undo=shop.uncharge, name="debit")(
        lambda order: deedlog.Pending()
    )
    (run := agent.run("r")).call(debit, order=1)
    with pytest.raises(deedlog.OutcomeUnknown, match="yet to finish"):
        run.undo()
    mem.add_receipt(deedlog.Receipt("d", "d_1", status=status), by="webhook")
    run.undo()
    assert shop.done == done


def test_a_run_that_went_on_from_anothers_effect_stops_when_that_is_undone(mem, shop):
    for name in ("first", "second"):
        mem.run(name).call(shop.charge, order=1)
    mem.run("first").undo(shop.charge)
    with pytest.raises(deedlog.KeyConflict, match="taking back"):
        mem.run("second").call(shop.ship, order=1)
    assert shop.done == ["charge", "uncharge"]


def test_an_effect_that_turns_up_after_the_undo_is_a_finding_until_it_is_undone_too(mem, tmp_path):
    (shop := Shop(tmp_path / "shop", has_lookup=False)).faults["after charge"] = raises(TimeoutError())
    with pytest.raises(deedlog.OutcomeUnknown):
        (run := mem.run("r")).call(shop.charge, order=1)
    mem.settle("charge-1", performed=False, by="lead-1", reason="Not seen")
    run.undo()
    mem.settle("charge-1", performed=True, attempt=1, by="lead-1", reason="It has turned up")
    assert [each.kind for each in mem.reconcile(shop.provider).findings if each.is_open] == ["undo_unfinished"]
    assert (run.undo().undone, run.state().status, mem.reconcile(shop.provider).ok) == (["charge-1"], "undone", True)


def test_an_undo_does_not_pass_over_what_a_rollback_has_lost(place, shop):
    with deedlog.open(place.location) as mem:
        mem.run("r").checkpoint(1)
    with place.snapshot(), deedlog.open(place.location) as mem:
        shop.sell(mem.run("r"))
    with deedlog.open(place.location) as mem:
        with pytest.raises(deedlog.EffectHeld, match="Run its program again"):
            (run := mem.run("r")).undo()
        shop.sell(run)
        run.undo()
    assert shop.done == UNDONE
