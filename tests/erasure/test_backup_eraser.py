import os
import shutil
from pathlib import Path

import pytest

import deedlog
from deedlog.erasure import backup_eraser
from deedlog.recovery import backup_format, backups
from tests.simulation.checkers.formats import rows_of_part
from tests.support.processes import kills_at_every_step
from tests.support.world import said


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def restored(tmp_path, new_host):
    """Restores a folder alone, as on another host, and gives what each conversation says."""

    def restore(folder, tenant="default"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_STATE_HOME", str(host := tmp_path / os.urandom(4).hex()))
            deedlog.restore(shutil.copytree(folder, host.with_suffix(".backup")), host.with_suffix(".store"))
            with deedlog.open(host.with_suffix(".store"), tenant) as mem:
                assert mem.verify().problems == []
                return {
                    each.id: [m["content"] for m in mem.conversation(each.id).messages()]
                    for each in mem.conversations()
                }

    return restore


def holds(folder, word):
    return any(word.encode() in (row.body or b"") for part in Path(folder).glob("*.zst") for row in rows_of_part(part))


def talk(mem):
    mem.conversation("mine", user="zebra").append(said("okapi"))
    mem.conversation("other", user="lee").append(said("a"))


def test_an_erasure_reaches_each_backup_and_leaves_it_at_its_offset(mem, store, tmp_path, restored):
    talk(mem)
    mem.backup(first := tmp_path / "first", restore_point="lsn 7")
    mem.conversation("other").append(said("b"))
    deedlog.backup(store, second := tmp_path / "sécond one")
    mem.conversation("mine").append(said("tapir"))
    deedlog.backup(store, second)
    receipt = mem.forget(user="zebra")
    assert (receipt.backups, mem.doctor().backups) == ([str(first), str(second)],) * 2
    assert not any(holds(folder, word) for folder in (first, second) for word in ("okapi", "tapir", "zebra"))
    assert (restored(first), restored(second)) == ({"other": ["a"]}, {"other": ["a", "b"]})
    assert [point.restore_point for point in deedlog.verify_backup(first).tenants["default"]] == ["lsn 7"]
    mem.forget(seq=2)
    mem.backup(second)
    assert (restored(second), holds(first, '"a"')) == ({"other": ["b"]}, False)


def test_other_tenants_and_untouched_parts_stay_as_they_are(mem, store, backup, restored):
    with deedlog.open(store, "other") as other:
        talk(other)
    mem.conversation("early").append(said("a"))
    deedlog.backup(store, backup)
    before = set(backup.glob("*.zst"))
    talk(mem)
    mem.backup(backup)
    mem.forget(user="zebra")
    assert before < set(backup.glob("*.zst"))
    assert ("mine" in restored(backup), restored(backup, "other")["mine"]) == (False, ["okapi"])


def test_a_refund_that_was_forgotten_after_the_backup_cannot_be_paid_from_it(mem, backup, billing, tmp_path):
    talk(mem)
    mem.backup(backup)
    mem.run("r", user="zebra").call(billing.refund(), order=1, cents=1)
    mem.forget(user="zebra")
    deedlog.restore(backup, tmp_path / "new")
    with deedlog.open(tmp_path / "new") as new, pytest.raises(deedlog.Erased):
        new.run("again").call(billing.refund(), order=1, cents=1)


def test_it_reaches_the_log_that_a_restore_replaced(store, backup, restored):
    with deedlog.open(store) as mem:
        talk(mem)
        mem.backup(backup)
        mem.conversation("later", user="zebra").append(said("tapir"))
        mem.conversation("other").extend(map(said, ["b", "c"]))
    (result,) = deedlog.restore(backup, store, replace=True)
    with deedlog.open(store) as mem:
        mem.conversation("other").extend(map(said, ["x", "y"]))  # These reuse the lost events' numbers.
        assert sorted(mem.forget(user="zebra").backups) == sorted([str(backup), result.replaced])
        mem.forget(seq=4)
    assert not any(holds(result.replaced, word) for word in ("okapi", "tapir", "zebra"))
    assert restored(result.replaced) == {"other": ["a", "b", "c"]}


def test_it_reaches_a_backup_that_a_rollback_made_the_log_forget(place, store, backup):
    with deedlog.open(store) as mem:
        talk(mem)
    with place.snapshot():
        deedlog.backup(store, backup)
    with deedlog.open(store) as mem:
        mem.forget(user="zebra")
    assert not holds(backup, "okapi")


@pytest.mark.parametrize("fault", ["moved", "damaged"])
def test_the_receipt_names_a_backup_that_is_out_of_reach_and_a_later_run_clears_it(mem, backup, tmp_path, fault):
    talk(mem)
    mem.backup(backup)
    shutil.copytree(backup, tmp_path / "away")
    shutil.rmtree(backup) if fault == "moved" else next(backup.glob("*.zst")).write_bytes(b"junk")
    receipt = mem.forget(user="zebra")
    assert (receipt.complete, receipt.backups, sum(str(backup) in each for each in receipt.beyond_reach)) == (
        True,
        [],
        1,
    )
    shutil.copytree(tmp_path / "away", backup, dirs_exist_ok=True)
    mem.finish_erasures()
    assert not holds(backup, "okapi")


def test_a_backup_that_is_being_written_leaves_the_erasure_unfinished(mem, backup, monkeypatch):
    monkeypatch.setattr(backup_eraser, "_WAIT_FOR_A_BACKUP_S", 0)
    talk(mem)
    mem.backup(backup)
    with backups.locked_backup(backup, 0), pytest.raises(deedlog.ErasureUnfinished, match="Another backup"):
        mem.forget(user="zebra")
    assert (mem.finish_erasures().backups, holds(backup, "okapi")) == ([str(backup)], False)


def test_an_erasure_in_a_copy_leaves_the_originals_backups_alone(mem, store, backup, tmp_path):
    talk(mem)
    mem.backup(backup)
    deedlog.copy(store, tmp_path / "copy")
    deedlog.restore(backup, tmp_path / "trial")
    for location in (tmp_path / "copy", tmp_path / "trial"):
        with deedlog.open(location) as other:
            assert any(
                f"{backup}, which is kept by another copy" in each for each in other.forget(user="zebra").beyond_reach
            )
    assert holds(backup, "okapi")


def test_a_store_that_has_moved_keeps_its_backups(sqlite_place, backup, tmp_path):
    with deedlog.open(sqlite_place.location) as mem:
        talk(mem)
        mem.backup(backup)
    with deedlog.open(sqlite_place.folder.rename(tmp_path / "moved")) as mem:
        assert mem.forget(user="zebra").backups == [str(backup)]


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_a_backup_that_restores(sqlite_place, backup, restored):
    def forget():
        with deedlog.open(sqlite_place.location) as mem:
            mem.forget(user="zebra", key="once")

    with deedlog.open(sqlite_place.location) as mem:
        talk(mem)
        mem.backup(backup)
    kills = kills_at_every_step(
        forget, (backup_format, "write_part"), (os, "replace"), (backups, "remove_unlisted_parts")
    )
    assert {"mine" in restored(backup) for _ in kills} == {True, False}
    assert (holds(backup, "okapi"), len(os.listdir(backup))) == (False, 2)


def test_a_hold_that_a_restore_lost_still_keeps_its_conversation_in_the_replaced_log(store, backup, restored):
    with deedlog.open(store) as mem:
        talk(mem)
        mem.backup(backup)
        mem.conversation("case", user="zebra").append(said("exhibit"))
        mem.hold("case", by="counsel")
    replaced = deedlog.restore(backup, store, replace=True)[0].replaced
    with deedlog.open(store) as mem:
        receipt = mem.forget(user="zebra")
        assert receipt.backups == [str(backup)]
        assert any(replaced in each and "hold on 'case'" in each for each in receipt.beyond_reach)
        mem.forget(user="lee")
        assert mem.forget(user="kim").complete  # It meets the bodies that the last erasure took from there.
    assert restored(replaced) == {"mine": ["okapi"], "case": ["exhibit"]}


def test_only_the_parts_that_held_the_content_are_read_and_written(mem, backup, restored, monkeypatch):
    monkeypatch.setattr(backup_format, "_PART_EVENTS", 1)
    for name in ("early", "mine", "late"):
        mem.conversation(name).extend([said(name)] * 2000)
    mem.backup(backup)
    early, mine, late = sorted(backup.glob("*.zst"))
    read, read_part = set(), backup_format.read_part
    monkeypatch.setattr(backup_format, "read_part", lambda *a: (read.add(a[1].first), read_part(*a))[1])
    mem.forget(seq=2001)
    assert (read, [each.exists() for each in (early, mine, late)]) == ({2001}, [True, False, True])
    before = set(backup.glob("*.zst"))
    assert mem.backup(backup).kind == "incremental" and before < set(backup.glob("*.zst"))
    assert len(restored(backup)["mine"]) == 1999


def test_a_dry_run_searches_the_backups_and_changes_none(store, backup, tmp_path):
    with deedlog.open(store) as mem:
        mem.conversation("early").append(said("a"))
        mem.backup(tmp_path / "earlier")
        talk(mem)
        mem.backup(backup)
        mem.conversation("lost", user="zebra").extend(map(said, ["tapir", "gnu"]))
    (result,) = deedlog.restore(backup, store, replace=True)
    with deedlog.open(store, read_only=True) as mem:
        plan = mem.forget(user="zebra", dry_run=True)
        assert (plan.events, plan.only_in_backups, set(plan.backups)) == (1, 2, {str(backup), result.replaced})
        shutil.rmtree(backup)
        plan = mem.forget(conversation="lost", dry_run=True)
        assert (plan.events, plan.only_in_backups, plan.backups) == (0, 2, [result.replaced])
        assert str(backup) in plan.beyond_reach[0] and holds(result.replaced, "tapir")
