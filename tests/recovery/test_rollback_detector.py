import shutil
import time
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import pytest

import deedlog
from deedlog.erasure.eraser import Eraser
from deedlog.recovery.witness import Witness
from tests.support import postgres
from tests.support.processes import die, in_processes, until_killed
from tests.support.world import KEY, ask, said

BLIND = deedlog.Provider("billing")
OPERATOR = {"by": "operator", "reason": "billing's dashboard shows nothing"}


@pytest.fixture(params=["file", pytest.param("database", marks=pytest.mark.postgres)])
def any_witness(request, tmp_path):
    if request.param == "file":
        yield tmp_path / "away" / "witness.db"
    else:
        with postgres.scratch_database(request.getfixturevalue("second_postgres")) as url:
            yield url


@pytest.fixture
def witness(tmp_path):
    return tmp_path / "away" / "witness.db"


@pytest.fixture
def opened(store, clock):
    return lambda witness=None, **options: deedlog.open(store, clock=clock, witness=witness, **options)


@pytest.fixture
def lost_in_a_restore(opened, store, tmp_path, clock):
    @contextmanager
    def block(witness=None):
        with opened(witness) as mem:
            mem.backup(tmp_path / "backup")
            yield mem
        deedlog.restore(tmp_path / "backup", store, replace=True, witness=witness, clock=clock)

    return block


def pay(mem, refund, order=1842):
    return mem.run(f"run-{order}").call(refund, order=order, cents=4800)


def open_kinds(report):
    return [finding.kind for finding in report.findings if finding.is_open]


def test_a_rollback_behind_our_back_is_noticed_on_opening(place, opened, any_witness, billing, caplog):
    refund = billing.refund(BLIND)
    opened(any_witness).close()
    with place.snapshot(), opened(any_witness) as mem:
        pay(mem, refund)
    with opened(any_witness, read_only=True) as mem:
        assert [problem.kind for problem in mem.verify().problems] == ["cut_short"]
        assert not mem.doctor().ok
    with opened(any_witness) as mem:
        assert [(each.epoch, each.source) for each in mem.rollbacks()] == [(2, "the witness")]
        assert "rolled back" in caplog.text
        with pytest.raises(deedlog.EffectHeld, match="known to have started"):
            pay(mem, refund)
        pay(mem, refund, order=7)  # The witness vouches for a key that it has never seen.
        assert open_kinds(mem.reconcile(billing.provider())) == ["unrecorded_effect", "attempt_lost", "history_lost"]
        (left,) = (each for each in mem.reconcile(billing.provider(), repair=True).findings if each.is_open)
        mem.acknowledge(left.id, **OPERATOR)
        assert pay(mem, refund)["id"] == "re_1"
        assert (mem.reconcile(billing.provider()).ok, mem.verify().ok) == (True, True)
        assert [mem.guards()[guard].count for guard in ("rollback_noticed", "effect_held")] == [1, 1]
    assert [payment["order"] for payment in billing.payments] == [1842, 7]


@pytest.mark.slow
def test_a_log_that_was_copied_without_its_wal_is_noticed(sqlite_place, tmp_path, witness, billing):
    refund, store = billing.refund(BLIND), sqlite_place.location
    deedlog.open(store, witness=witness).close()
    billing.after = die
    until_killed(lambda: pay(deedlog.open(store, witness=witness), refund))
    (tmp_path / "copy").mkdir()
    shutil.copy(sqlite_place.folder / "default.log.db", tmp_path / "copy")
    with deedlog.open(tmp_path / "copy", witness=witness) as mem, pytest.raises(deedlog.EffectHeld):
        pay(mem, refund)
    assert billing.paid == [4800]


@pytest.mark.slow
def test_workers_that_start_together_record_one_witness_and_one_rollback(place, opened, any_witness):
    def start(number):
        with opened(any_witness) as mem:
            return mem.conversation(f"c{number}").append(said("hi")).version

    assert in_processes(4, start) == [1] * 4
    with place.snapshot():
        start(0)
    assert in_processes(4, start) == [2] * 4
    with opened() as mem:
        assert [event.type for event in mem.events(types=["witness", "rollback"])] == [
            "witness.attached",
            "rollback.noticed",
        ]


def test_lost_messages_are_noticed_without_a_clean_close(place, opened, witness, quick_heartbeat):
    with opened(witness) as mem:
        seq, deadline = mem.conversation("c").append(said("a")).seq, time.monotonic() + 30
        while mem._runtime.detector.witness.head().seq < seq and time.monotonic() < deadline:
            time.sleep(0.01)
        place.cut_back(seq - 1)
        while not mem.rollbacks() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert mem.rollbacks()[0].lost_seq == seq


def test_the_loss_of_a_message_that_was_appended_during_a_beat_is_noticed(place, opened, witness, monkeypatch):
    with opened(witness) as mem:
        runtime, chat = mem._runtime, mem.conversation("c")
        before, note_head = chat.append(said("a")).seq, runtime.detector.note_head
        with monkeypatch.context() as patch:
            patch.setattr(runtime.detector, "note_head", lambda writer: (chat.append(said("b")), note_head(writer))[1])
            runtime.heartbeat.beat()
        place.cut_back(before)
        runtime.heartbeat.beat()
        assert [each.lost_seq for each in mem.rollbacks()] == [before + 1]


def test_a_rollback_under_a_running_worker_cannot_pay_twice(place, opened, witness, billing):
    with opened(witness) as mem:
        run, refund, before = mem.run("r"), billing.refund(BLIND), mem.head
        run.call(refund, order=1842, cents=4800)
        place.cut_back(before)
        with pytest.raises(deedlog.EffectHeld):
            run.call(refund, order=1842, cents=4800)
    assert billing.paid == [4800]


def test_of_two_copies_with_one_witness_only_one_pays(store, opened, tmp_path, witness, billing):
    refund = billing.refund(BLIND)
    with opened(witness) as mem:
        deedlog.copy(store, tmp_path / "twin")
        with deedlog.open(tmp_path / "twin", witness=witness) as twin:
            pay(mem, refund)
            with pytest.raises(deedlog.EffectHeld):
                pay(twin, refund)
    assert billing.paid == [4800]


def test_effects_from_before_the_witness_came_are_vouched_for_too(place, opened, witness, billing):
    opened().close()
    with place.snapshot():
        with opened() as mem:
            pay(mem, billing.refund(BLIND))
        opened(witness).close()
    with opened(witness) as mem, pytest.raises(deedlog.EffectHeld):
        pay(mem, billing.refund(BLIND))


def test_a_witness_that_comes_after_a_restore_cannot_vouch_for_it(lost_in_a_restore, place, opened, witness, billing):
    with lost_in_a_restore() as mem:
        pay(mem, billing.refund(BLIND))
    with opened(witness) as mem, pytest.raises(deedlog.EffectHeld, match="neither a witness"):
        pay(mem, billing.refund(BLIND), order=7)


def test_effects_wait_for_the_witness_and_appends_do_not(opened, witness, billing):
    refund = billing.refund(BLIND)
    opened(witness).close()
    witness.parent.rename(unmounted := witness.parent.with_name("unmounted"))
    for named, cause in ((witness, "missing"), (None, "not named")):
        with opened(named) as mem:
            mem.conversation("c").append(said("still works"))
            with pytest.raises(deedlog.WitnessUnavailable, match=cause):
                pay(mem, refund)
    assert (billing.paid, witness.exists()) == ([], False)
    with opened(witness) as mem:
        unmounted.rename(witness.parent)
        pay(mem, refund)
    assert billing.paid == [4800]


def test_an_attempt_that_the_witness_could_not_take_is_not_made(opened, witness, billing, monkeypatch):
    def refuse(*_):
        raise deedlog.WitnessUnavailable("Its disk is full.")

    with opened(witness) as mem:
        with monkeypatch.context() as patch, pytest.raises(deedlog.WitnessUnavailable, match="Nothing was performed"):
            patch.setattr(Witness, "record_attempt", refuse)
            pay(mem, billing.refund(BLIND))
        assert (billing.paid, mem.effect(KEY).status) == ([], "failed")
        pay(mem, billing.refund(BLIND))
    assert billing.paid == [4800]


def test_a_lost_witness_is_retired_for_good(opened, witness, tmp_path, billing):
    opened(witness).close()
    with opened() as mem:
        mem.retire_witness(**OPERATOR)
        pay(mem, billing.refund(BLIND), order=1)
    with opened(witness) as mem, pytest.raises(deedlog.WitnessUnavailable, match="retired"):
        pay(mem, billing.refund(BLIND), order=2)
    with opened(tmp_path / "second.db") as mem:
        pay(mem, billing.refund(BLIND), order=2)


def test_a_store_that_was_wiped_does_not_start_afresh(place, opened, witness):
    opened(witness).close()
    place.wipe()
    with pytest.raises(deedlog.InvalidInput, match="restore it"):
        opened(witness)


@pytest.mark.postgres
def test_a_witness_on_the_stores_cluster_is_refused_however_it_is_spelled(postgres_place):
    with (
        postgres.scratch_database(postgres_place.location) as other,
        pytest.raises(deedlog.InvalidInput, match="cluster"),
    ):
        deedlog.open(postgres_place.location, witness=other.replace("127.0.0.1", "localhost"))


def test_a_witness_must_be_away_from_the_store(store):
    with pytest.raises(deedlog.InvalidInput, match="rolled back with it"):
        deedlog.open(store, witness=store if store.startswith("postgres") else f"{store}/witness.db")


def test_another_kind_of_file_is_left_alone(opened, tmp_path, billing):
    (notes := tmp_path / "notes.txt").write_text("mine " * 500)
    with opened(notes) as mem, pytest.raises(deedlog.WitnessUnavailable):
        pay(mem, billing.refund(BLIND))
    assert notes.read_text() == "mine " * 500


def test_a_rollback_does_not_undo_an_erasure(place, opened, any_witness):
    with opened(any_witness) as mem:
        mem.conversation("c", user="u").append(said("okapi"))
    with place.snapshot(), opened(any_witness) as mem:
        mem.forget(user="u")
    with opened(any_witness) as mem:
        assert (mem.conversation("c").messages(), mem.verify().ok) == ([], True)
    assert place.files_holding("okapi") == []


@pytest.mark.slow
def test_a_kill_while_erasures_are_learnt_again_leaves_their_effects_erased(sqlite_place, witness, billing):
    def opened():
        return deedlog.open(sqlite_place.location, witness=witness)

    def die_once_the_erasure_is_recorded():
        Eraser.apply = lambda *_: die()
        opened()

    opened().close()
    with sqlite_place.snapshot(), opened() as mem:
        mem.run("r", user="u").call(billing.refund(), order="okapi", cents=1)
        mem.forget(user="u")
    until_killed(die_once_the_erasure_is_recorded)
    with opened() as mem, pytest.raises(deedlog.Erased):
        mem.finish_erasures()
        mem.run("again").call(billing.refund(), order="okapi", cents=1)


def test_stored_views_can_betray_a_rollback_without_a_witness(place, opened, billing, new_host):
    with opened() as mem:
        mem.conversation("c").append(said("a"))
        pay(mem, billing.refund(BLIND))
    place.cut_back(1)
    new_host()
    with opened() as mem, pytest.raises(deedlog.EffectHeld):
        pay(mem, billing.refund(BLIND))


def test_after_a_restore_a_blind_provider_is_held_until_an_operator_decides(lost_in_a_restore, opened, billing):
    refund = billing.refund(BLIND)
    with lost_in_a_restore() as mem:
        pay(mem, refund)
    with opened() as mem:
        for order in (1842, 1, 2, 2):
            with pytest.raises(deedlog.EffectHeld):
                pay(mem, refund, order)
        assert (len(mem.effects("held")), mem.doctor().held_effects, mem.reconcile(BLIND).ok) == (3, 3, False)
        mem.settle(KEY, performed=True, result={"id": "re_1"}, **OPERATOR)
        mem.release("order-1-refund", **OPERATOR)
        assert (pay(mem, refund), pay(mem, refund, 1)["id"]) == ({"id": "re_1"}, "re_2")
        with pytest.raises(deedlog.EffectHeld):
            pay(mem, refund, 2)
        mem.release(**OPERATOR)
        assert mem.effects("held") == []
        for order in (2, 3):
            pay(mem, refund, order)
    assert [payment["order"] for payment in billing.payments] == [1842, 1, 2, 3]


@pytest.mark.parametrize("is_restored", [True, False])
def test_an_effect_that_was_paid_in_the_lost_part_is_held_before_any_call_and_despite_a_denial(
    lost_in_a_restore, place, opened, witness, billing, is_restored
):
    refund = billing.refund(BLIND, approval=True)
    with opened(witness) as mem:
        approval = ask(mem.run("run-1842"), refund)
    with (
        nullcontext() if is_restored else place.snapshot(),
        (lost_in_a_restore if is_restored else opened)(witness) as mem,
    ):
        mem.approve(approval, by="reviewer")
        pay(mem, refund)
    with opened(witness) as mem:
        assert ([each.key for each in mem.effects("held")], mem.approvals()) == ([KEY], [])
        assert [KEY in each.message for each in mem.reconcile(BLIND).findings if each.kind == "attempt_lost"] == [True]
        mem.deny(approval, by="reviewer")
        with pytest.raises(deedlog.EffectHeld):
            pay(mem, refund)
        assert (mem.effect(KEY).status, mem.why(key=KEY).verdict) == ("held", "unknown")
        assert pay(mem, billing.refund(approval=True))["id"] == "re_1"
    assert billing.paid == [4800]


def test_releasing_all_leaves_what_the_witness_saw(lost_in_a_restore, opened, witness, billing):
    with lost_in_a_restore(witness) as mem:
        mem.approve(ask(mem.run("run-1842"), refund := billing.refund(BLIND, approval=True)), by="reviewer")
        pay(mem, refund)
    with opened(witness) as mem:
        for _ in range(2):
            with pytest.raises(deedlog.EffectHeld):  # And nobody is asked to approve it again.
                pay(mem, refund)
            mem.release(**OPERATOR)
        assert (len(mem.rollbacks()), mem.approvals(), mem.effect(KEY).status) == (1, [], "held")
        mem.release(KEY, **OPERATOR)
        ask(mem.run("run-1842"), refund)


def test_a_lookup_vouches_once_a_request_would_have_landed(lost_in_a_restore, opened, billing, clock):
    with lost_in_a_restore() as mem:
        pay(mem, refund := billing.refund())
    with opened() as mem:
        assert pay(mem, refund)["id"] == "re_1"
        with pytest.raises(deedlog.EffectHeld) as held:
            pay(mem, refund, order=7)
        clock.now += held.value.retry_after
        pay(mem, refund, order=7)
    assert (held.value.retry_after, billing.paid) == (timedelta(seconds=30), [4800, 4800])


@pytest.mark.parametrize(("hours", "is_held"), [(1, False), (25, True)])
def test_an_honoured_key_vouches_only_while_it_lasts(lost_in_a_restore, opened, billing, clock, hours, is_held):
    refund = billing.refund(deedlog.Provider("billing", key_lifetime=timedelta(hours=24)))
    billing.honours_keys = not is_held
    with lost_in_a_restore() as mem:
        pay(mem, refund)
        clock.advance(hours=hours)
    with opened() as mem, pytest.raises(deedlog.EffectHeld) if is_held else nullcontext():
        pay(mem, refund)
    assert billing.paid == [4800]


@pytest.mark.parametrize("fault", ["retired unawares", "put back"])
def test_a_witness_that_missed_an_attempt_does_not_vouch(store, opened, witness, tmp_path, billing, fault):
    with opened(witness) as mem:
        mem.backup(tmp_path / "backup")
    shutil.copy(witness, tmp_path / "old")
    with opened(witness if fault == "put back" else None) as mem:
        assert fault == "put back" or not mem.retire_witness(**OPERATOR)
        pay(mem, billing.refund(BLIND))
    shutil.copy(tmp_path / "old", witness)
    assert not deedlog.restore(tmp_path / "backup", store, replace=True, witness=witness)[0].is_witnessed
    with opened(witness if fault == "put back" else None) as mem:
        mem.release(**OPERATOR)  # The replaced store knew of the attempt, so this does not cover it.
        with pytest.raises(deedlog.EffectHeld):
            pay(mem, billing.refund(BLIND))


@pytest.mark.parametrize("has_witness", [True, False])
def test_a_refund_that_was_forgotten_in_the_lost_part_stays_forgotten(
    place, store, opened, witness, tmp_path, billing, has_witness
):
    named = witness if has_witness else None
    with opened(named) as mem:
        mem.backup(tmp_path / "backup")
        mem.run("r", user="u").call(billing.refund(), order="okapi", cents=1)
        mem.forget(user="u")
    if has_witness:
        place.wipe()
    deedlog.restore(tmp_path / "backup", store, replace=True, witness=named)
    assert (deedlog.backfill(store, [billing.provider()], witness=named)[0].ok, place.files_holding("okapi")) == (
        True,
        [],
    )
    with opened(named) as mem, pytest.raises(deedlog.Erased):
        mem.run("again").call(billing.refund(), order="okapi", cents=1)


def test_an_erasure_that_is_applied_again_spares_what_came_after_it(place, store, opened, witness, tmp_path, clock):
    with opened(witness) as mem:
        mem.conversation("old", user="u").append(said("a"))
        mem.backup(tmp_path / "backup")
        mem.forget(user="u")
    place.wipe()
    assert "was not used" in deedlog.restore(tmp_path / "backup", store, witness=tmp_path / "typo")[0].warnings[0]
    clock.advance(days=1)
    with opened() as mem:
        mem.conversation("new", user="u").append(said("b"))
    with opened(witness) as mem:
        assert [each.id for each in mem.conversations()] == ["new"]


def test_an_approval_that_waits_again_after_a_restore_finds_the_receipt(store, opened, tmp_path, billing):
    refund = billing.refund(approval=True)
    with opened() as mem:
        approval = ask(mem.run("run-1842"), refund)
        mem.backup(tmp_path / "backup")
        mem.approve(approval, by="reviewer")
        pay(mem, refund)
    deedlog.restore(tmp_path / "backup", store, replace=True)
    with opened() as mem:
        assert (pay(mem, refund)["id"], billing.paid) == ("re_1", [4800])
