"""Ed25519 keys and signatures. `cryptography` is slow to import, so it is imported on use."""

import re
import struct
from typing import TYPE_CHECKING, TypeAlias

from deedlog.events.errors import InvalidInput
from deedlog.evidence.files import FilePath, as_path, creating, read_ascii, refuse_existing

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PrivateKey: TypeAlias = "FilePath | Ed25519PrivateKey"
PublicKey: TypeAlias = FilePath  # Or 64 hexadecimal digits.

_HEX_KEY = re.compile(r"\s*[0-9a-fA-F]{64}\s*")
_MOST_KEY_BYTES = 65_536


def generate_key(path: FilePath) -> str:
    """Write a new private key to `path` and its public key to `path`.pub. Gives the public key in hexadecimal."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    private = as_path(path, "key")
    public, key = private.with_name(f"{private.name}.pub"), Ed25519PrivateKey.generate()
    refuse_existing(private)
    refuse_existing(public)
    with creating(private) as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    try:
        with creating(public, 0o644) as file:
            file.write(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    except BaseException:
        private.unlink()
        raise
    return public_key_of(key)


def load_private_key(key: PrivateKey) -> "Ed25519PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    if isinstance(key, Ed25519PrivateKey):
        return key
    if "PRIVATE KEY" in str(key) or _HEX_KEY.fullmatch(str(key)):  # An error about the "path" would print it.
        raise InvalidInput("Give the path of the signing key's file, not the key itself.")
    data = read_ascii(as_path(key, "signing key"), "signing key", _MOST_KEY_BYTES)
    try:
        loaded = load_pem_private_key(data, None)
    except TypeError:
        raise InvalidInput(f"The key in {key} has a passphrase. `openssl pkey` writes it without one.") from None
    except (ValueError, UnsupportedAlgorithm):
        loaded = None
    if not isinstance(loaded, Ed25519PrivateKey):
        raise InvalidInput(f"{key} is not an Ed25519 private key in PEM form. `deedlog keygen` makes one.")
    return loaded


def load_public_key(public_key: PublicKey) -> str:
    """In lower-case hexadecimal, from that or from a file that holds it or PEM."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if isinstance(public_key, str) and _HEX_KEY.fullmatch(public_key):
        return public_key.strip().lower()
    if "KEY-----" in str(public_key):
        raise InvalidInput("Give the public key as 64 hexadecimal digits, or as the path of its file.")
    data = read_ascii(as_path(public_key, "public key"), "public key (64 hex digits, or a file)", _MOST_KEY_BYTES)
    if _HEX_KEY.fullmatch(text := data.decode(errors="replace")):
        return text.strip().lower()
    try:
        loaded = load_pem_public_key(data)
    except (ValueError, UnsupportedAlgorithm):
        loaded = None
    if not isinstance(loaded, Ed25519PublicKey):
        raise InvalidInput(f"{public_key} is not an Ed25519 public key. `deedlog keygen` writes one to PATH.pub.")
    return loaded.public_bytes_raw().hex()


def public_key_of(key: PrivateKey) -> str:
    return load_private_key(key).public_key().public_bytes_raw().hex()


def sign_bytes(key: PrivateKey, data: bytes) -> str:
    """The signature, in hexadecimal. Make `data` with `statement`."""
    return load_private_key(key).sign(data).hex()


def is_signed(public_key: PublicKey, signature: str, data: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    verifier = Ed25519PublicKey.from_public_bytes(bytes.fromhex(load_public_key(public_key)))
    try:
        verifier.verify(bytes.fromhex(signature), data)
    except (InvalidSignature, ValueError, TypeError):
        return False
    return True


def statement(domain: str, *values: bytes | str | int) -> bytes:
    """Bytes to sign. The domain keeps a signature for one purpose from serving another."""
    fields = (
        struct.pack(">q", value) if isinstance(value, int) else value.encode() if isinstance(value, str) else value
        for value in (domain, *values)
    )
    return b"".join(struct.pack(">I", len(field)) + field for field in fields)
