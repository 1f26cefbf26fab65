import errno
import os

import pytest

from deedlog.archives.targets.factory import open_target
from deedlog.events.errors import ArchiveError
from tests.support.processes import die, until_killed


def test_a_missing_folder_is_not_an_empty_one(tmp_path):
    target = open_target(tmp_path / "unmounted")
    for operation in (target.get, target.delete):
        with pytest.raises(ArchiveError, match="does not exist"):
            operation("a/b")
    assert os.listdir(tmp_path) == []


def test_what_is_written_is_private_and_synced(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    open_target(tmp_path / "vault").put("a/b", b"data")
    made = [(tmp_path / name).stat() for name in ("vault", "vault/a", "vault/a/b")]
    assert [each.st_mode & 0o777 for each in made] == [0o700, 0o700, 0o600]
    assert synced == {each.st_ino for each in (tmp_path.stat(), *made)}


def test_a_full_disk_leaves_the_old_object(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    target = open_target(tmp_path)
    target.put("a", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ArchiveError, match="No space"):
        target.put("a", b"new")
    assert (target.get("a"), os.listdir(tmp_path)) == (b"old", ["a"])


@pytest.mark.slow
@pytest.mark.parametrize("left", [[], ["a"]])
def test_the_leftover_of_a_killed_put_goes_with_the_next_delete_or_put(tmp_path, left):
    def killed():
        os.fsync = lambda _: die()
        target.put("a", b"new")

    target = open_target(tmp_path)
    target.put("a", b"old")
    until_killed(killed)
    assert (target.get("a"), len(os.listdir(tmp_path))) == (b"old", 2)
    target.put("a", b"newer") if left else target.delete("a")
    assert os.listdir(tmp_path) == left
