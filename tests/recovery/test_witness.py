import os
import shutil
from functools import partial
from pathlib import Path

import pytest

import deedlog
from tests.support.processes import command, command_json, die, until_killed
from tests.support.world import KEY, said

BLIND = deedlog.Provider("billing")
OPERATOR = {"by": "operator", "reason": "billing's dashboard shows nothing"}


def pay(mem, billing, order=1842):
    return mem.run(f"run-{order}").call(billing.refund(BLIND), order=order, cents=4800)


def state():
    return Path(os.environ["XDG_STATE_HOME"])


def test_a_store_that_is_put_back_from_a_copy_does_not_pay_again(place, store, billing):
    deedlog.open(store).close()
    with place.snapshot(), deedlog.open(store) as mem:
        pay(mem, billing)
    with deedlog.open(store, read_only=True) as mem:
        assert ([problem.kind for problem in mem.verify().problems], mem.doctor().ok) == (["cut_short"], False)
    with deedlog.open(store) as mem:
        assert [(each.epoch, each.source) for each in mem.rollbacks()] == [(2, "the witness")]
        mem.release(**OPERATOR)
        pay(mem, billing, order=7)
        with pytest.raises(deedlog.EffectHeld, match="known to have started"):
            pay(mem, billing)
    assert [payment["order"] for payment in billing.payments] == [1842, 7]


@pytest.mark.slow
def test_it_knows_of_a_payment_whose_worker_was_killed(place, store, billing):
    deedlog.open(store).close()
    billing.after = die
    with place.snapshot():
        until_killed(lambda: pay(deedlog.open(store), billing))
    with deedlog.open(store) as mem, pytest.raises(deedlog.EffectHeld):
        pay(mem, billing)
    assert billing.paid == [4800]


def test_it_does_not_vouch_for_what_another_host_did(place, store, billing, new_host, monkeypatch):
    own = state()
    deedlog.open(store).close()
    with place.snapshot():
        with deedlog.open(store) as mem:
            mem.conversation("c").append(said("a"))
        new_host()
        with deedlog.open(store) as mem:
            pay(mem, billing)
    monkeypatch.setenv("XDG_STATE_HOME", str(own))
    with deedlog.open(store) as mem, pytest.raises(deedlog.EffectHeld):
        pay(mem, billing)


def test_a_rollback_does_not_undo_an_erasure(place, store):
    with deedlog.open(store) as mem:
        mem.conversation("c", user="u").append(said("okapi"))
    with place.snapshot(), deedlog.open(store) as mem:
        mem.forget(user="u")
    with deedlog.open(store) as mem:
        assert (mem.conversation("c").messages(), mem.verify().ok) == ([], True)
    assert place.files_holding("okapi") == []


def test_it_adds_no_event_and_holds_no_content(store, billing):
    with deedlog.open(store) as mem:
        assert mem.conversation("okapi", user="okapi").append(said("okapi")).seq == 1
        pay(mem, billing, order="okapi")
        found = mem.doctor()
    assert found.ok and Path(found.witness).is_relative_to(state()) and found.witness in found.protection[0]
    assert Path(found.witness).stat().st_mode & 0o077 == 0
    assert not any(b"okapi" in path.read_bytes() for path in state().rglob("*.db*"))


@pytest.mark.parametrize("fault", ["deleted", "damaged", "cannot be made"])
def test_losing_or_lacking_it_stops_no_work(place, store, billing, fault, monkeypatch, tmp_path):
    with deedlog.open(store) as mem:
        pay(mem, billing, order=1)
        path = Path(mem.doctor().witness)
        if fault == "deleted":
            shutil.rmtree(state())
        pay(mem, billing, order=2)
    if fault == "damaged":
        path.write_bytes(b"junk" * 2000)
    elif fault == "cannot be made":
        (tmp_path / "file").touch()
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file" / "state"))
    with place.snapshot(), deedlog.open(store) as mem:
        pay(mem, billing, order=3)
        mem.forget(conversation="any")
        assert mem.verify().ok
        if fault == "cannot be made":
            assert (mem.doctor().witness, "No witness" in mem.doctor().protection[0]) == (None, True)
            return
    with deedlog.open(store) as mem, pytest.raises(deedlog.EffectHeld):  # It has been started afresh.
        pay(mem, billing, order=3)


def test_a_copy_at_another_path_is_a_store_of_its_own(sqlite_place, tmp_path, billing):
    deedlog.open(store := sqlite_place.location).close()
    shutil.copytree(store, tmp_path / "copy")
    for location in (store, tmp_path / "copy", store):
        with deedlog.open(location) as mem:
            pay(mem, billing)
            assert mem.rollbacks() == []
    assert billing.paid == [4800, 4800]


def test_a_link_to_the_folder_leads_to_the_same_witness(sqlite_place, tmp_path, billing):
    deedlog.open(sqlite_place.location).close()
    (tmp_path / "link").symlink_to(sqlite_place.folder)
    with sqlite_place.snapshot(), deedlog.open(tmp_path / "link") as mem:
        pay(mem, billing)
    with deedlog.open(sqlite_place.location) as mem, pytest.raises(deedlog.EffectHeld):
        pay(mem, billing)


def test_a_new_store_at_the_same_place_starts_afresh(place, store, billing):
    for _ in range(2):
        with deedlog.open(store) as mem:
            pay(mem, billing)
            assert (mem.effect(KEY).status, mem.rollbacks()) == ("succeeded", [])
        place.wipe()


def test_a_reader_makes_none(store, new_host):
    deedlog.open(store).close()
    new_host()
    with deedlog.open(store, read_only=True) as mem:
        assert (mem.verify().ok, mem.doctor().witness) == (True, None)
    assert list(state().iterdir()) == []


@pytest.mark.slow
def test_the_command_says_what_protects_the_store(sqlite_place):
    deedlog.open(store := sqlite_place.location).close()
    witness = command_json("doctor", "--store", store)["witness"]
    assert f"default witness {witness}" in command("doctor", "--store", store).stdout


def test_a_link_that_is_pointed_at_an_older_copy_is_a_rollback(tmp_path):
    paid, link = [], tmp_path / "desk"
    pay = deedlog.effect(deedlog.Provider("bank"), key="order-1", name="pay")(lambda: paid.append(1))
    (tmp_path / "new").mkdir()
    link.symlink_to("new")
    deedlog.open(link).close()
    shutil.copytree(tmp_path / "new", tmp_path / "old")
    with deedlog.open(link) as mem:
        mem.run("r").call(pay)
    link.unlink()
    link.symlink_to("old")
    with deedlog.open(link) as mem, pytest.raises(deedlog.EffectHeld):
        mem.run("r").call(pay)
    assert paid == [1]


def test_what_a_rollback_brings_back_is_not_shown_or_copied_before_a_writer_erases_it_again(tmp_path):
    store, kept = tmp_path / "desk", {"role": "user", "content": "tapir"}
    with deedlog.open(store) as mem:
        seq = mem.conversation("c").append({"role": "user", "content": "okapi"}).seq
        mem.conversation("c").append(kept)
    shutil.copytree(store, tmp_path / "copy")
    with deedlog.open(store) as mem:
        mem.forget(seq=seq)
    shutil.rmtree(store)
    shutil.copytree(tmp_path / "copy", store)
    with deedlog.open(store, read_only=True) as mem:
        assert (mem.conversation("c").messages(), mem.recall("okapi").hits, mem.verify().ok) == ([kept], [], False)
        for work in (mem.backup, partial(deedlog.backup, store), partial(deedlog.copy, store)):
            with pytest.raises(deedlog.InvalidInput, match="before an erasure"):
                work(tmp_path / "out")
    deedlog.backfill(store)
    assert deedlog.backup(store, tmp_path / "out")[0].head > 2
