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
