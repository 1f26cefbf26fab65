import os
from hashlib import sha256

from deedlog.archives.targets.program import is_trusted, trust_command


def test_only_a_command_that_was_given_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert is_trusted("/vault") and is_trusted("s3://bucket") and not is_trusted("exec:tool a")
    trust_command("/vault")
    trust_command("exec:tool a")
    assert is_trusted("exec:tool a") and not is_trusted("exec:tool b")
    assert os.listdir(tmp_path / "deedlog/trusted-archives") == [sha256(b"exec:tool a").hexdigest()]


def test_the_working_directory_has_no_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    trust_command("exec:tool")
    assert os.listdir() == ["home"] and os.listdir("home/.local/state/deedlog/trusted-archives")


def test_nowhere_to_write_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    trust_command("exec:tool")
    assert not is_trusted("exec:tool")
