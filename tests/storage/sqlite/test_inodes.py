import os
import sys

import pytest

import deedlog
from deedlog.storage.sqlite import inodes
from tests.support.world import said

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has statx.")


@on_linux
def test_it_agrees_with_stat(tmp_path):
    (path := tmp_path / "wal").touch()
    assert inodes.device_and_inode(bytes(path)) == (path.stat().st_dev, path.stat().st_ino)
    assert inodes.device_and_inode(bytes(tmp_path / "missing")) is None


@on_linux
def test_an_append_does_not_ask_for_the_times_of_the_wal(tmp_path, monkeypatch):
    asked, stat = [], os.stat
    with deedlog.open(tmp_path / "desk") as mem:
        (chat := mem.conversation("c")).append(said("a"))
        monkeypatch.setattr(os, "stat", lambda path, **options: (asked.append(str(path)), stat(path, **options))[1])
        chat.append(said("b"))
        assert not [path for path in asked if path.endswith(".log.db-wal")]


def test_without_statx_a_lost_wal_is_still_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(inodes, "_statx", None)
    with deedlog.open(tmp_path / "desk") as mem:
        (chat := mem.conversation("c")).append(said("a"))
        (tmp_path / "desk" / "default.log.db-wal").unlink()
        with pytest.raises(deedlog.CommitUnknown, match="deleted, moved or replaced"):
            chat.append(said("b"))
