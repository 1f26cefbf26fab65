"""An object may be someone's only copy, whatever a restored log believes."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

import deedlog
from deedlog.archives.targets.folder import FolderTarget
from tests.support.stores import files_holding
from tests.support.world import said


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def purged(store, folder):
    with deedlog.open(store) as mem:
        for name in ("okapi", "tapir"):
            mem.conversation(name, user=f"{name}-keeper").append(said(name))
        mem.archive(folder, older_than=timedelta(0), purge=True)
    return store


def left(store, **options):
    with deedlog.open(store, **options) as mem:
        assert mem.verify(archives=True).problems == []
        return [message["content"] for each in mem.conversations() for message in mem.conversation(each.id).messages()]


def forget(store, **options):
    with deedlog.open(store, **options) as mem:
        return mem.forget(user="okapi-keeper")


@pytest.mark.parametrize("moment", ["put", "delete"])
def test_a_backup_from_the_middle_of_an_erasure_costs_nobody_a_body(purged, tmp_path, monkeypatch, moment):
    step = getattr(FolderTarget, moment)
    with monkeypatch.context() as patch:
        patch.setattr(FolderTarget, moment, lambda *args: (deedlog.backup(purged, tmp_path / "b"), step(*args)))
        forget(purged)
    (result,) = deedlog.restore(
        tmp_path / "b", tmp_path / "scratch", clock=lambda: datetime.now(UTC) + timedelta(hours=1)
    )
    assert (result.pending, left(purged), left(tmp_path / "scratch")) == ([], ["tapir"], ["tapir"])


@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.parametrize("wrong_offset", [0, 1])
def test_a_wrong_offset_can_be_put_right(purged, folder, tmp_path, is_forgotten, wrong_offset):
    deedlog.backup(purged, tmp_path / "b")
    if is_forgotten:
        forget(purged)
    for at in (wrong_offset, None):
        assert deedlog.restore(tmp_path / "b", purged, at=at, replace=True)[0].pending == []
    assert left(purged) == ["okapi", "tapir"][is_forgotten:]
    with deedlog.open(purged) as mem:
        mem.forget(conversation="tapir")
    assert files_holding(folder, "tapir") == []


@pytest.mark.parametrize("is_mounted", [True, False])
def test_a_restore_learns_of_an_erasure_from_the_archive_alone(place, purged, folder, tmp_path, is_mounted, new_host):
    deedlog.backup(purged, tmp_path / "made")
    (tmp_path / "made").rename(tmp_path / "b")
    forget(purged)
    place.wipe()
    new_host()
    away = folder.rename(folder if is_mounted else tmp_path / "away")
    assert deedlog.restore(tmp_path / "b", purged)[0].erasures == is_mounted
    away.rename(folder)
    if not is_mounted:
        with deedlog.open(purged) as mem:
            with pytest.raises(deedlog.ArchiveError, match="forget --finish"):
                mem.conversations()
            mem.finish_erasures()
    assert left(purged) == ["tapir"]


def test_a_copy_of_an_archive_is_rewritten_too(purged, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "second")
    forget(purged, archives=[tmp_path / "second"])
    assert files_holding(folder, "okapi") == files_holding(tmp_path / "second", "okapi") == []
    shutil.rmtree(folder)
    assert left(purged, archives=[tmp_path / "second"]) == ["tapir"]


def test_an_empty_mount_point_is_not_taken_for_a_cleared_archive(purged, folder, tmp_path):
    folder.rename(tmp_path / "disk")
    folder.mkdir()
    with deedlog.open(purged) as mem:
        with pytest.raises(deedlog.ErasureUnfinished, match="not mounted"):
            mem.forget(conversation="okapi")
        mem.finish_erasures(give_up=True)
        (tmp_path / "disk").replace(folder)
        assert "still holds" in mem.verify(archives=True).problems[0].message
        mem.finish_erasures()
    assert (files_holding(folder, "okapi"), left(purged)) == ([], ["tapir"])


def test_a_damaged_line_does_not_shelter_erased_content(purged, folder):
    (path,) = folder.rglob("*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'{"seq":1,', b'{"sex":1,'))
    with deedlog.open(purged) as mem:
        mem.forget(conversation="okapi")
    assert (files_holding(folder, "okapi"), left(purged)) == ([], ["tapir"])


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_line_that_has_rotted_does_not_escape_a_later_erasure(store, folder, tmp_path, is_restored):
    with deedlog.open(store) as mem:
        for name in ("okapi", "tapir"):
            mem.conversation(name, user=f"{name}-keeper").append(said(name))
        mem.archive(folder, older_than=timedelta(0))
    (path,) = folder.rglob("*.jsonl")
    path.write_bytes(path.read_bytes().replace(b"tapir-keeper", b"tapir-keepes"))
    if is_restored:
        deedlog.backup(store, tmp_path / "b")
        deedlog.restore(tmp_path / "b", store, replace=True)
    forget(store)
    with deedlog.open(store) as mem:
        mem.forget(conversation="tapir")
    assert (files_holding(folder, "tapir"), left(store)) == ([], [])


def test_a_body_whose_number_has_rotted_is_not_erased_with_another(purged, folder):
    (path,) = folder.rglob("*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'{"seq":2,', b'{"seq":1,'))
    forget(purged)
    assert (files_holding(folder, "okapi"), left(purged)) == ([], ["tapir"])


def test_an_archive_is_not_kept_inside_the_store(sqlite_place):
    with deedlog.open(sqlite_place.location) as mem, pytest.raises(deedlog.InvalidInput, match="lost with it"):
        mem.archive(sqlite_place.folder / "archive", older_than=timedelta(0))
