import base64

import pytest

import deedlog
from deedlog.storage import encryption

TEXT = "0123456789abcdef0123456789abcdef"


def test_what_is_altered_or_meant_for_something_else_is_refused():
    key = encryption.key_from(TEXT)
    encrypted = key.encrypt(b"okapi", b"a")
    assert key.decrypt(encrypted, b"a") == b"okapi" != encrypted != key.encrypt(b"okapi", b"a")
    changed = [encrypted[:at] + bytes([encrypted[at] ^ 1]) + encrypted[at + 1 :] for at in range(len(encrypted))]
    for data, purpose in [(encrypted, b"b"), (encrypted[:12], b"a"), *((each, b"a") for each in changed)]:
        with pytest.raises(encryption.DecryptionError):
            key.decrypt(data, purpose)


@pytest.mark.parametrize("saved", [TEXT, f"{TEXT}\n", f"\ufeff{TEXT}\r\n"])
def test_a_key_may_be_in_a_file(monkeypatch, tmp_path, saved):
    (tmp_path / "key").write_bytes(saved.encode())
    monkeypatch.setenv("DEEDLOG_KEY", str(tmp_path / "key"))
    assert encryption.environment_key().id == encryption.key_from(TEXT).id


def test_a_random_key_that_starts_with_a_slash_is_no_path(monkeypatch):
    monkeypatch.setenv("DEEDLOG_KEY", text := "/" + "A" * 42 + "=")
    assert encryption.environment_key().id == encryption.key_from(text).id


@pytest.mark.parametrize(
    ("value", "cause"), [("hunter2", "fewer than 16"), ("/no/such/file/anywhere", "cannot be read")]
)
@pytest.mark.parametrize("variable", ["DEEDLOG_KEY", "DEEDLOG_OLD_KEYS"])
def test_a_key_that_cannot_be_used_stops_the_opening_and_is_not_shown(monkeypatch, tmp_path, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(deedlog.InvalidInput, match=cause) as refusal:
        deedlog.open(tmp_path / "desk")
    assert value not in str(refusal.value) and not (tmp_path / "desk").exists()


@pytest.mark.parametrize("path", ["secrets/deedlog.key", "secrets/the-key-of-deedlog", "deedlog-production.key"])
def test_a_relative_path_is_read_and_is_never_the_key_itself(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEDLOG_KEY", path)
    with pytest.raises(deedlog.InvalidInput, match="looks like a path"):
        encryption.environment_key()
    (tmp_path / "secrets").mkdir()
    (tmp_path / path).write_text("a" * 32)
    assert encryption.environment_key().id == encryption.key_from("a" * 32).id


@pytest.mark.parametrize("size", [16, 24, 32, 48, 64])
def test_a_key_in_base64_is_not_taken_for_a_path(size, monkeypatch):
    monkeypatch.setenv("DEEDLOG_KEY", text := base64.b64encode(b"\0\0\0" + b"\xff" * (size - 3)).decode())
    assert "/" in text and encryption.environment_key().id == encryption.key_from(text).id
