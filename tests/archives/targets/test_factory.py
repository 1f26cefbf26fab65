import os

import pytest

from deedlog.archives.targets.factory import open_target, probe_target
from deedlog.events.errors import ArchiveError, InvalidInput
from tests.support import archive_program


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "location",
    [
        *("", " ", None, b"a", "a\0", "gs://bucket", "file:///a", "exec:", "exec: ''", "exec:a 'b", "EXEC:a"),
        *("s3://", "s3:/bucket", "s3://bucket/../a", "s3://bucket//a", "s3://bucket/a?secret=hunter2"),
        *("s3://id:hunter2/x@bucket/a", "exec:upload https://me:hunter2@localhost/"),
    ],
)
def test_unusable_locations(location):
    with pytest.raises(InvalidInput) as raised:
        open_target(location)
    assert "hunter2" not in str(raised.value)


def test_locations_do_not_depend_on_the_working_directory(tmp_path):
    for name in ("tool", "sh", "my.conf"):
        (tmp_path / name).touch()
    for given, recorded in {
        "vault": f"{tmp_path}/vault",
        "s3://bucket/a/b/": "s3://bucket/a/b",
        "s3://bucket": "s3://bucket",
        "exec:tool my.conf  ./new 'a word' ''": f"exec:{tmp_path}/tool {tmp_path}/my.conf {tmp_path}/new 'a word' ''",
        "exec:sh -m tool": "exec:sh -m tool",
    }.items():
        assert open_target(given).location == open_target(recorded).location == recorded
    assert open_target("exec:tool my.conf", recorded=True).location == "exec:tool my.conf"
    assert len(os.listdir()) == 3


def test_the_probe_leaves_nothing():
    probe_target(open_target("vault"))
    assert os.listdir("vault") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("says-false", "the vault is sealed"),
        ("stores-nothing", "stored nothing"),
        ("truncates", "partial copy"),
        ("merges-equal", "partial copy"),
        ("alters", "altered copy"),
        ("never-replaces", "did not replace"),
        ("never-deletes", "reported as deleted"),
    ],
)
def test_the_probe_names_what_is_wrong(tmp_path, mode, cause):
    target = open_target(archive_program.location(tmp_path))
    archive_program.set_mode(tmp_path, mode)
    with pytest.raises(ArchiveError, match=f"failed its probe.*{cause}"):
        probe_target(target)
    assert len(list(tmp_path.glob("objects/*"))) == (mode == "never-deletes")
    archive_program.set_mode(tmp_path, mode, after_probe=True)
    probe_target(target)
