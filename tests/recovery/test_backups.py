import json
import os
from datetime import timedelta

import pytest
from msgspec.structs import replace

import deedlog
from deedlog.events.guards import GuardCount
from deedlog.recovery import backup_format
from deedlog.replay import relay_marks
from tests.support.processes import kills_at_every_step
from tests.support.world import said


def head_of(folder):
    result = deedlog.verify_backup(folder)
    assert result.ok, result.problems
    return result.tenants["default"][-1].head


def test_a_second_backup_adds_only_what_is_new(mem, store, tmp_path):
    mem.conversation("c").extend(map(said, "abc"))
    with deedlog.open(store, "Other") as other:
        other.conversation("c").append(said("x"))
    first = deedlog.backup(store, tmp_path / "b", restore_point="lsn 0/16B3748")
    mem.conversation("c").append(said("d"))
    second, idle, full = mem.backup(tmp_path / "b"), mem.backup(tmp_path / "b"), mem.backup(tmp_path / "b", full=True)
    assert [(each.tenant, each.kind, each.added) for each in first] == [("Other", "full", 1), ("default", "full", 3)]
    assert [(each.kind, each.added) for each in (second, idle, full)] == [
        ("incremental", 1),
        ("incremental", 0),
        ("full", 4),
    ]
    points = deedlog.verify_backup(tmp_path / "b").tenants["default"]
    assert [(point.head, point.restore_point) for point in points] == [(3, "lsn 0/16B3748"), (4, None)]
    assert (4, points[-1].link) == mem.position()
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "b").iterdir()} == {0}
    assert len(os.listdir(tmp_path / "b")) == 3


def test_appends_go_on_during_a_backup(mem, tmp_path):
    chat = mem.conversation("c")
    for _ in range(3):
        chat.extend([said("a")] * 1500)
    made = mem.backup(tmp_path / "b", progress=lambda done, total: chat.append(said("meanwhile")))
    assert made.head == head_of(tmp_path / "b") == 4500 < mem.head


@pytest.mark.parametrize("removal", ["forget", "purge"])
def test_bodies_that_go_during_a_backup_are_accounted_for(mem, tmp_path, removal):
    for name in "abc":
        mem.conversation(name, user=f"u-{name != 'b'}").extend([said(name)] * 2000)
    once = [
        lambda: (
            mem.forget(user="u-True")
            if removal == "forget"
            else mem.archive(tmp_path / "a", conversation="c", purge=True)
        )
    ]
    mem.backup(tmp_path / "b", progress=lambda done, total: once and once.pop()())
    deedlog.restore(tmp_path / "b", tmp_path / "new")
    with deedlog.open(tmp_path / "new") as new:
        assert new.verify().ok
        assert [len(new.conversation(name).messages()) for name in "abc"] == (
            [0, 2000, 0] if removal == "forget" else [2000] * 3
        )


def test_the_next_backup_after_an_erasure_drops_the_content(mem, tmp_path):
    seq = mem.conversation("c").append(said("zebra")).seq
    mem.backup(tmp_path / "b")
    mem.forget(seq=seq)
    assert mem.backup(tmp_path / "b").kind == "full"
    (part,) = backup_format.read_manifest(tmp_path / "b").tenants["default"].parts
    assert sorted(os.listdir(tmp_path / "b")) == [part.file, "manifest.json"]
    assert next(backup_format.read_part(tmp_path / "b", part))[0].body is None


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def drop_last_part(folder):
    """With a manifest that is true to itself, so that only the heads can tell."""
    found = backup_format.read_manifest(folder)
    found.tenants["default"].parts.pop()
    (folder / "manifest.json").write_bytes(found.encode())


def claim(folder, *, epoch=1, guards=()):
    found = backup_format.read_manifest(folder)
    contents = found.tenants["default"]
    contents.points[-1] = replace(contents.points[-1], epoch=epoch)
    contents.guards.extend(guards)
    (folder / "manifest.json").write_bytes(found.encode())


DAMAGE = {
    "a flipped bit": lambda folder, part: flip(part),
    "cut short": lambda folder, part: part.write_bytes(part.read_bytes()[:-1]),
    "a missing part": lambda folder, part: part.unlink(),
    "no manifest": lambda folder, part: (folder / "manifest.json").unlink(),
    "an empty manifest": lambda folder, part: (folder / "manifest.json").write_text(""),
    "an edited manifest": lambda folder, part: flip(folder / "manifest.json"),
    "a part left out": lambda folder, part: drop_last_part(folder),
    "another epoch": lambda folder, part: claim(folder, epoch=2**63),
    "half a guard's count": lambda folder, part: claim(folder, guards=[GuardCount("effect_reused", 1)]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_backup_fails_and_is_not_restored(tmp_path, damage):
    folder = tmp_path / "b"
    with deedlog.open(tmp_path / "desk") as mem:
        for text in "ab":
            mem.conversation("c").append(said(text))
            mem.backup(folder)
        before = mem.position()
    DAMAGE[damage](folder, min(folder.glob("*.zst")))
    assert not deedlog.verify_backup(folder).ok
    for store in ("new", "desk"):
        with pytest.raises(deedlog.BackupDamaged):
            deedlog.restore(folder, tmp_path / store, replace=True)
    assert not (tmp_path / "new").exists()
    with deedlog.open(tmp_path / "desk") as mem:
        assert mem.position() == before


def test_a_manifest_that_was_saved_again_by_an_editor_still_holds(tmp_path):
    with deedlog.open(":memory:") as mem:
        mem.conversation("c").append(said("a"))
        mem.backup(tmp_path / "b", restore_point="é")
    path = tmp_path / "b" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4).replace("\n", "\r\n"), encoding="utf-8-sig")
    assert head_of(tmp_path / "b") == 1


def test_a_backup_counts_only_once_its_files_verify(mem, tmp_path, monkeypatch):
    def write_badly(folder, *rest, **more):
        part = write(folder, *rest, **more)
        flip(folder / part.file)
        return part

    write = backup_format.write_part
    mem.conversation("c").append(said("a"))
    mem.backup(tmp_path / "b")
    mem.conversation("c").append(said("b"))
    monkeypatch.setattr(backup_format, "write_part", write_badly)
    with pytest.raises(deedlog.BackupDamaged, match="does not count"):
        mem.backup(tmp_path / "b")
    assert (head_of(tmp_path / "b"), len(os.listdir(tmp_path / "b"))) == (1, 2)


@pytest.mark.parametrize("statement", ["UPDATE events SET body = NULL", "UPDATE events SET time_us = 0"])
def test_a_damaged_store_does_not_replace_a_good_backup(place, mem, tmp_path, statement):
    mem.conversation("c").extend(map(said, "ab"))
    mem.backup(tmp_path / "b")
    place.tamper(f"{statement} WHERE seq = 1")
    with pytest.raises(deedlog.StoreError):
        mem.backup(tmp_path / "b", full=True)
    assert head_of(tmp_path / "b") == 2


def test_a_store_that_was_rolled_back_does_not_overwrite_its_lost_future(place, mem, tmp_path):
    for text in "ab":
        mem.conversation("c").append(said(text))
    mem.backup(tmp_path / "b")
    place.cut_back(1)
    with pytest.raises(deedlog.InvalidInput, match="rolled back"):
        mem.backup(tmp_path / "b", full=True)
    assert head_of(tmp_path / "b") == 2


def test_a_monitor_can_ask_for_a_recent_backup(mem, tmp_path):
    mem.backup(tmp_path / "b")
    assert deedlog.verify_backup(tmp_path / "b", max_age=timedelta(days=365_000)).ok
    assert "too long ago" in deedlog.verify_backup(tmp_path / "b", max_age=timedelta(days=1)).problems[0]


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_backup_or_the_new(tmp_path):
    with deedlog.open(tmp_path / "desk") as mem:
        mem.conversation("c").append(said("a"))
        mem.backup(tmp_path / "b")
        mem.conversation("c").append(said("b"))
    steps = (os, "fsync"), (os, "replace"), (os, "unlink")
    kills = kills_at_every_step(lambda: deedlog.backup(tmp_path / "desk", tmp_path / "b", full=True), *steps)
    assert {head_of(tmp_path / "b") for _ in kills} == {1, 2}
    assert len(os.listdir(tmp_path / "b")) == 2


def test_a_store_that_is_relayed_can_be_backed_up_and_still_knows_its_topics(mem, tmp_path):
    mem.conversation("c").append(said("one"))
    for topic, mark in {"events.v-1": 1, "new": 0, "other": relay_marks.STOPPED, "old": relay_marks.RETIRED}.items():
        relay_marks.note(mem._runtime.store.log, topic, mark)
    mem.backup(tmp_path / "backup")
    deedlog.restore(tmp_path / "backup", tmp_path / "new")
    with deedlog.open(tmp_path / "new") as restored:
        assert [each.topic for each in restored.doctor().relays] == ["events.v-1", "new", "other"]


def test_a_secret_in_a_restore_point_is_masked(mem, tmp_path):
    mem.backup(tmp_path / "b", restore_point="postgresql://shop:Tr0ub4dor3x@db/shop at 0/16B3748")
    manifest = (tmp_path / "b" / "manifest.json").read_text()
    assert "Tr0ub4dor" not in manifest and "0/16B3748" in manifest
