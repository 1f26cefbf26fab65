import os
import re
from pathlib import Path

import pytest

import deedlog
from tests.recovery.test_restore_job import say, texts
from tests.support.processes import command, command_json
from tests.support.stores import files_holding


@pytest.fixture
def backup(store, tmp_path):
    say(store, "a")
    deedlog.backup(store, tmp_path / "backup")
    say(store, ["okapi"])
    return tmp_path / "backup"


def test_the_replaced_log_is_a_backup_that_undoes_the_restore(store, backup):
    (result,) = deedlog.restore(backup, store, replace=True)
    assert (texts(store), result.was_damaged, deedlog.verify_backup(result.replaced).ok) == ("a", False, True)
    assert re.fullmatch(r"\d{8}T\d{6}Z-default-[0-9a-f]{4}", Path(result.replaced).name)
    deedlog.restore(result.replaced, store, replace=True)
    assert texts(store) == "aokapi"


def test_another_log_is_saved_too_and_an_empty_place_needs_no_saving(place, store, backup, tmp_path):
    place.wipe()
    say(store, "x")
    deedlog.restore(deedlog.restore(backup, store, replace=True)[0].replaced, tmp_path / "again")
    assert texts(tmp_path / "again") == "x"
    assert deedlog.restore(backup, tmp_path / "new", replace=True)[0].replaced is None


def test_a_log_that_cannot_be_read_is_kept_as_it_is_and_named_by_erasures(place, store, backup):
    place.tamper(f"UPDATE events SET link = {place.blob(bytes(32))} WHERE seq = 1")
    (result,) = deedlog.restore(backup, store, replace=True)
    spelled = b"okapi".hex() if store.startswith("postgres") else "okapi"
    assert (result.was_damaged, texts(store), bool(files_holding(result.replaced, spelled))) == (True, "a", True)
    assert all(path.stat().st_mode & 0o077 == 0 for path in Path(result.replaced).iterdir())
    with deedlog.open(store) as mem:
        assert any(result.replaced in each for each in mem.forget(conversation="c").beyond_reach)


def test_with_a_key_no_plain_copy_of_a_damaged_log_lies_among_the_backups(place, store, backup, monkeypatch):
    monkeypatch.setenv("DEEDLOG_KEY", "k" * 32)
    place.tamper(f"UPDATE events SET link = {place.blob(bytes(32))} WHERE seq = 1")
    (result,) = deedlog.restore(backup, store, replace=True)
    spelled = b"okapi".hex() if store.startswith("postgres") else "okapi"
    assert files_holding(result.replaced, spelled) and not Path(f"{backup}-replaced").exists()


def test_it_is_saved_elsewhere_if_the_backups_disk_takes_nothing(store, backup):
    Path(f"{backup}-replaced").touch()
    assert deedlog.verify_backup(deedlog.restore(backup, store, replace=True)[0].replaced).ok


def test_a_restore_that_is_refused_leaves_no_copy(sqlite_place, tmp_path):
    say(store := sqlite_place.location, "a")
    with deedlog.open(store) as mem:
        mem.backup(tmp_path / "backup")
        with pytest.raises(deedlog.StoreUnavailable, match="in use"):
            deedlog.restore(tmp_path / "backup", store, replace=True)
        assert (mem.doctor().backups, (tmp_path / "backup-replaced").exists()) == ([str(tmp_path / "backup")], False)


@pytest.mark.slow
def test_the_command_names_the_folder_by_its_absolute_path(store, backup, tmp_path):
    restore = ("restore", "backup", "--replace", "--store", store)
    printed = command(*restore, cwd=tmp_path).stdout
    (first,) = (tmp_path / "backup-replaced").iterdir()
    second = command_json(*restore, cwd=tmp_path)[0]["replaced"]
    assert str(first) in printed and os.path.isabs(second) and second != str(first)
