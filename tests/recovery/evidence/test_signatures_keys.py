import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat

from deedlog.events.errors import InvalidInput
from deedlog.recovery.signatures import (
    generate_key,
    is_signed,
    load_private_key,
    load_public_key,
    sign_bytes,
    statement,
)


def test_a_key_signs_and_each_form_of_its_public_key_verifies(key, public_key, tmp_path):
    (tmp_path / "hex").write_text(public_key + "\r\n", "utf-16")
    signature = sign_bytes(key, b"data")
    assert key.stat().st_mode & 0o777 == 0o600
    assert all(is_signed(each, signature, b"data") for each in (public_key.upper(), f"{key}.pub", tmp_path / "hex"))
    assert not is_signed(public_key, signature, b"other") and not is_signed(public_key, "zz", b"data")
    assert statement("a", "bc") != statement("ab", "c")


@pytest.mark.parametrize("name", ["new", "new.pub"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InvalidInput, match="already exists"):
        generate_key(tmp_path / "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_unusable_keys_are_explained_and_never_printed(key, tmp_path):
    for name, private, lock in (
        ("other", ec.generate_private_key(ec.SECP256R1()), NoEncryption()),
        ("locked", ed25519.Ed25519PrivateKey.generate(), BestAvailableEncryption(b"word")),
    ):
        (tmp_path / name).write_bytes(private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, lock))
    for load, given, cause in (
        (load_private_key, tmp_path / "other", "not an Ed25519 private"),
        (load_private_key, tmp_path / "locked", "passphrase"),
        (load_private_key, f"{key}.pub", "not an Ed25519 private"),
        (load_private_key, key.read_text(), "not the key itself"),
        (load_private_key, None, "path of a file"),
        (load_public_key, key, "not an Ed25519 public"),
        (load_public_key, key.read_text(), "64 hexadecimal"),
        (load_public_key, "abc123", "No such file"),
        (generate_key, tmp_path / "none/key", "No such file"),
    ):
        with pytest.raises(InvalidInput, match=cause) as raised:
            load(given)
        assert key.read_text().splitlines()[1] not in str(raised.value)
