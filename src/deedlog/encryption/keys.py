"""Encryption keys, and the one cipher that uses them: AES-256-GCM. Part of the stored format: see docs/format.md."""

import base64
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from deedlog.events.errors import EncryptionKeyError, InvalidInput

_ID_BYTES, _NONCE_BYTES = 8, 12
_SHORTEST_TEXT = 16
_PATH = re.compile(r"[.~]?/|\.\./")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{86}==")


class Altered(ValueError):
    """The bytes are not as they were encrypted, or were encrypted for another purpose."""


class Key:
    """One key. Its `id` is in all that it encrypts, so that a wrong key can be told from damage."""

    def __init__(self, text: str) -> None:
        # Slow to import, and most programs never need a key.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

        # The text may be a passphrase, so guessing it is made slow.
        material = Scrypt(b"deedlog key", 32, n=2**14, r=8, p=1).derive(text.encode(errors="surrogateescape"))
        self._id = sha256(b"id\0" + material).digest()[:_ID_BYTES]
        self._cipher = AESGCM(material)
        self.id = self._id.hex()

    def __repr__(self) -> str:
        return f"<key {self.id}>"

    def encrypt(self, data: bytes, purpose: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return self._id + nonce + self._cipher.encrypt(nonce, data, purpose)

    def decrypt(self, data: bytes, purpose: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        start = _ID_BYTES + _NONCE_BYTES
        try:
            if data[:_ID_BYTES] == self._id:
                return self._cipher.decrypt(data[_ID_BYTES:start], data[start:], purpose)
        except (InvalidTag, ValueError):
            pass
        raise Altered("it fails authentication")


key_from = lru_cache(1024)(Key)


def new_text() -> str:
    return base64.urlsafe_b64encode(os.urandom(32)).decode().rstrip("=")


def id_in(encrypted: bytes) -> str:
    return encrypted[:_ID_BYTES].hex()


def given() -> Key | None:
    """The key that DEEDLOG_KEY gives, with which new data is encrypted."""
    return next(map(key_from, _texts("DEEDLOG_KEY")), None)


def check_environment() -> None:
    """So that a key which cannot be used stops a program at its start, and not after an effect."""
    _texts("DEEDLOG_KEY")
    _texts("DEEDLOG_OLD_KEYS")


def find(key_id: str, what: str, stored: Iterable[str] = (), advice: str = "") -> Key:
    """The key with this id, from the environment or among the `stored` ones. `what` starts the error's message."""
    texts = [*_texts("DEEDLOG_KEY"), *_texts("DEEDLOG_OLD_KEYS"), *stored]
    if found := next((key for key in map(key_from, texts) if key.id == key_id), None):
        return found
    problem = "DEEDLOG_KEY is not set" if (wrong := given()) is None else f"DEEDLOG_KEY is another key ({wrong.id})"
    raise EncryptionKeyError(
        f"{what} is encrypted with the key {key_id}, but {problem}. Give that key in DEEDLOG_KEY or "
        f"DEEDLOG_OLD_KEYS.{advice}"
    )


def _texts(variable: str) -> Sequence[str]:
    """A variable holds a key, or the path of a file that does. That of old keys holds one on each line."""
    value = os.environ.get(variable, "").strip()
    if _PATH.match(value) and not _BASE64.fullmatch(value):
        try:
            value = Path(value).expanduser().read_text(encoding="utf-8-sig").strip() or "?"
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "it is not text")
            raise InvalidInput(f"{variable} names a file that cannot be read ({cause}). Nothing was written.") from None
    texts = [value] if variable == "DEEDLOG_KEY" else [each.strip() for each in value.splitlines()]
    if any(0 < len(each) < _SHORTEST_TEXT for each in texts):
        raise InvalidInput(
            f"A key in {variable} has fewer than {_SHORTEST_TEXT} characters. Nothing was written; "
            "make one with `openssl rand -hex 32`."
        )
    return list(filter(None, texts))
