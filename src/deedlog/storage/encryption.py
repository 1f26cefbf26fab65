"""Encryption with AES-256-GCM: keys, the sealed secrets in events, and encrypted files.

All three are part of the stored format: see docs/reference/format.md.
"""

import base64
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.errors import CorruptLog, EncryptionKeyError, InvalidInput
from deedlog.events.ports import KeyStore

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


_ID_BYTES, _NONCE_BYTES = 8, 12
_SHORTEST_TEXT = 16
_PATH = re.compile(r"/|\.(?:key|pem|txt)\Z")
_BASE64 = re.compile(
    r"(?:[A-Za-z0-9+/]{4}){5,}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=|(?!/)(?=.*[A-Z])(?:[A-Za-z0-9+/]{32}){1,2}"
)

_CHUNK_BYTES = 1 << 20

B = TypeVar("B", bound=Body)
_Path = list[str | int]

# The value of `sealed` when an outcome had to be recorded although no key was available.
LOST = "lost"
_ADVICE = (
    " `deedlog export-key` prints it from the store that made it. If it is gone for good, "
    'open the store with secrets="destroy" to go on with masks.'
)


class Key:
    """An encryption key. Its `id` starts every ciphertext, so that a wrong key can be told from damage."""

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
        """`purpose` is authenticated but not stored, so `decrypt` must be given the same."""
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
        raise DecryptionError("it fails authentication")


class DecryptionError(ValueError):
    """A ciphertext has been changed, or was encrypted for another purpose."""


class Sealer:
    """Seals and unseals the events of one log, with DEEDLOG_KEY or else the key that is kept with the store.

    To seal is to keep, encrypted, the secrets that masking took out of a program's own state. A sealed event has masked
    fields like any other, and its field `sealed` holds the patches that restore the original values. So a reader that
    does not unseal the event sees only masks, and an erasure removes both at once.
    """

    def __init__(self, stored: KeyStore, log_id: bytes) -> None:
        self._stored, self._log_id = stored, log_id
        self._found: dict[str, Key] = {}

    def seal(self, given: B, masked: B) -> B:
        """Return `masked` with the encrypted patches that turn its fields back into those of `given`."""
        patches = [
            each for name in given.SEALED for each in _patches(getattr(given, name), getattr(masked, name), [name])
        ]
        if not patches:
            return masked
        encrypted = self._newest_key().encrypt(values.encode(patches), self._purpose(given))
        return replace(masked, sealed=base64.b64encode(encrypted).decode())

    def unseal(self, body: B) -> B:
        """Return the body with its original values. Raises EncryptionKeyError rather than return a mask."""
        if body.sealed is None:
            return body
        what = f"A secret in this {body.TYPE} event"
        if body.sealed == LOST:
            raise EncryptionKeyError(
                f"{what} was destroyed, because there was no key to seal it with. Open the store with "
                'secrets="destroy" to go on with its mask.'
            )
        try:
            encrypted = base64.b64decode(body.sealed)
            if (key := self._found.get(key_id := key_id_in(encrypted))) is None:
                key = self._found[key_id] = find_key(key_id, what, self._stored.read(), _ADVICE)
            patches = values.decode(key.decrypt(encrypted, self._purpose(body)))
        except InvalidInput:
            raise
        except (DecryptionError, ValueError) as error:
            raise CorruptLog(f"{what} cannot be unsealed: {error}. Run `deedlog verify`.") from None
        fields = values.decode(values.encode(body))  # A copy, since the patches change it in place.
        for path, value in patches:
            _parent(fields, path)[path[-1]] = value
        return msgspec.convert(fields | {"sealed": None, "masked": []}, type(body))

    def unseal_if_possible(self, body: B) -> B:
        with suppress(EncryptionKeyError):
            return self.unseal(body)
        return replace(body, sealed=None)

    def rotate(self) -> str:
        """Make a new stored key and return its id. Earlier keys are kept, to unseal what they sealed."""
        if environment_key() is not None:
            raise InvalidInput(
                "This store's key is DEEDLOG_KEY. Nothing was changed; to rotate it, add it to DEEDLOG_OLD_KEYS and "
                "put a new one in DEEDLOG_KEY."
            )
        self._stored.add(text := new_key_text())
        return key_from(text).id

    def _newest_key(self) -> Key:
        """Read every time, since another process may have rotated the key, or a rollback removed it."""
        if key := environment_key():
            return key
        if not (texts := self._stored.read()):
            self._stored.add(text := new_key_text())  # If two processes race here, both keys are kept.
            texts = [text]
        return key_from(texts[-1])

    def _purpose(self, body: Body) -> bytes:
        return b"seal\0%b\0%b" % (self._log_id, body.TYPE.encode())


key_from = lru_cache(1024)(Key)


def new_key_text() -> str:
    return base64.urlsafe_b64encode(os.urandom(32)).decode().rstrip("=")


def key_id_in(encrypted: bytes) -> str:
    return encrypted[:_ID_BYTES].hex()


def environment_key() -> Key | None:
    """The key that DEEDLOG_KEY gives, with which new data is encrypted."""
    return next(map(key_from, _texts("DEEDLOG_KEY")), None)


def check_environment_key() -> None:
    """Raise for an unusable key now, so that a program stops at its start and not after an effect."""
    _texts("DEEDLOG_KEY")
    _texts("DEEDLOG_OLD_KEYS")


def find_key(key_id: str, what: str, stored: Iterable[str] = (), advice: str = "") -> Key:
    """The key with this id, from the environment or among the `stored` ones. `what` starts the error's message."""
    texts = [*_texts("DEEDLOG_KEY"), *_texts("DEEDLOG_OLD_KEYS"), *stored]
    if found := next((key for key in map(key_from, texts) if key.id == key_id), None):
        return found
    problem = (
        "DEEDLOG_KEY is not set" if (wrong := environment_key()) is None else f"DEEDLOG_KEY is another key ({wrong.id})"
    )
    raise EncryptionKeyError(
        f"{what} is encrypted with the key {key_id}, but {problem}. Give that key in DEEDLOG_KEY or "
        f"DEEDLOG_OLD_KEYS.{advice}"
    )


def _lines(variable: str, text: str) -> list[str]:
    return [text] if variable == "DEEDLOG_KEY" else [each.strip() for each in text.splitlines()]


def _is_path(text: str) -> bool:
    """A path must never be taken for a passphrase, not even in a folder from which its file cannot be found."""
    return os.path.isfile(text) or bool(_PATH.search(text) and not _BASE64.fullmatch(text))


def _read_key_file(variable: str, path: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig").strip() or "?"
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise InvalidInput(
            f"{variable} looks like a path, and names a file that cannot be read ({cause}). Nothing was written."
        ) from None


def _texts(variable: str) -> Sequence[str]:
    """The keys in an environment variable, or in the files that it names. DEEDLOG_OLD_KEYS has one a line."""
    texts = [
        each.strip()
        for given in _lines(variable, os.environ.get(variable, "").strip())
        for each in (_lines(variable, _read_key_file(variable, given)) if _is_path(given) else [given])
    ]
    if any(0 < len(each) < _SHORTEST_TEXT for each in texts):
        raise InvalidInput(
            f"A key in {variable} has fewer than {_SHORTEST_TEXT} characters. Nothing was written; "
            "make one with `openssl rand -hex 32`."
        )
    return list(filter(None, texts))


class _Chunks(io.RawIOBase):
    """An encrypted file of any size, as chunks that each start with their length.

    Each chunk is bound to the file's name and to its position. To notice that the last chunks are missing, the reader
    must know the file's size, as a backup's manifest does.
    """

    def __init__(self, file: IO[bytes], key: Key, name: str) -> None:
        self._file, self._key, self._name = file, key, name.encode()
        self._count = 0

    def _next_purpose(self) -> bytes:
        self._count += 1
        return b"file\0%b\0%d" % (self._name, self._count)


class _Writer(_Chunks):
    """Encrypts each write as one chunk."""

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        plain = bytes(memoryview(data)[:_CHUNK_BYTES])
        chunk = self._key.encrypt(plain, self._next_purpose())
        self._file.write(len(chunk).to_bytes(4) + chunk)
        return len(plain)


class _Reader(_Chunks):
    """Decrypts one chunk at a time."""

    _rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._rest and (length := int.from_bytes(self._file.read(4))):
            if length > 2 * _CHUNK_BYTES:
                raise DecryptionError("a chunk is too large")
            self._rest = memoryview(self._key.decrypt(self._file.read(length), self._next_purpose()))
        target = memoryview(buffer)
        piece, self._rest = self._rest[: len(target)], self._rest[len(target) :]
        target[: len(piece)] = piece
        return len(piece)


def encrypted_writer(file: IO[bytes], key: Key, name: str) -> IO[bytes]:
    """A stream that encrypts into `file`. Close the stream before `file`."""
    return io.BufferedWriter(_Writer(file, key, name), _CHUNK_BYTES)


def decrypted_reader(file: IO[bytes], key: Key, name: str) -> IO[bytes]:
    """A stream that decrypts `file`. `name` must be the one that `encrypted_writer` was given."""
    return io.BufferedReader(_Reader(file, key, name))


def _patches(given: Any, masked: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """The smallest parts of `given` that differ, so that one secret does not double a large state."""
    if given is masked:
        return
    if isinstance(given, dict) and isinstance(masked, dict) and list(given) == list(masked):
        for name in given:
            yield from _patches(given[name], masked[name], [*path, name])
    elif isinstance(given, list | tuple) and isinstance(masked, list | tuple) and len(given) == len(masked):
        for index, pair in enumerate(zip(given, masked, strict=True)):
            yield from _patches(*pair, [*path, index])
    elif type(given) is not type(masked) or given != masked or isinstance(given, dict):
        yield path, given


def _parent(fields: Any, path: _Path) -> Any:
    for step in path[:-1]:
        fields = fields[step]
    return fields
