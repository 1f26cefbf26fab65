"""What `ArchiveTarget` promises, of each target."""

import os
import shlex
import sys

import pytest

from deedlog.archives.targets.factory import open_target, probe_target
from deedlog.events.errors import ArchiveError
from tests.support.processes import in_processes


@pytest.fixture(
    params=["folder", pytest.param("program", marks=pytest.mark.slow), pytest.param("s3", marks=pytest.mark.s3)]
)
def target(request, tmp_path):
    if request.param == "s3":
        return open_target(request.getfixturevalue("s3_target"))
    (folder := tmp_path / "the vault").mkdir()
    example = shlex.join([sys.executable, "-m", "deedlog.archives.targets.example", str(folder)])
    return open_target(folder if request.param == "folder" else f"exec:{example}")


def test_objects_are_stored_replaced_and_deleted(target):
    assert target.get("a/b.1") is None
    target.delete("a/b.1")
    target.put("a/b.1", b"first")
    target.put("a/b.10", b"")
    target.put("a/b.1", b"\0\xff")
    assert open_target(target.location).get("a/b.1") == b"\0\xff"
    target.delete("a/b.1")
    assert (target.get("a/b.1"), target.get("a/b.10")) == (None, b"")
    assert target.location in target.beyond_reach()[0]


def test_it_passes_the_probe(target):
    probe_target(target)


@pytest.mark.slow
def test_a_large_object(target):
    data = os.urandom(25_000_000)
    target.put("large", data)
    assert (target.get("large") == data) is True


@pytest.mark.slow
def test_after_a_fork_it_works_or_says_why_not(target):
    target.put("a", b"data")
    (found,) = in_processes(1, lambda _: target.get("a"))
    assert "forked" in str(found) if target.location.startswith("s3:") else found == b"data"


def test_a_name_cannot_lead_elsewhere(target):
    for name in ("", "../a", "/a", "a//b", "a/./b", "a/", "a~1", "a\n", "a" * 300):
        for operation in (target.get, target.delete, lambda name: target.put(name, b"")):
            with pytest.raises(ArchiveError, match="cannot name"):
                operation(name)
