"""Ed25519 keys and signatures, and signed heads. Specified in docs/how-to/evidence.md.

A signed head says where the log ended at some time. Kept away from the store, it catches a log that was later cut short
or rewritten whole. The helpers at the end read and write the files that a user names for keys, heads and bundles.
`cryptography` is slow to import, so it is imported on use.
"""

import errno
import json
import os
import re
import secrets
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, TypeAlias

import msgspec
from msgspec import Meta, Struct

from deedlog.events.errors import DeedlogError, InvalidInput, LimitExceeded, NewerFormat, StoreError, StoreFull
from deedlog.events.limits import MAX_SEQ, MIB, TENANT_PATTERN
from deedlog.events.ports import LogPosition
from deedlog.replay.reader import Reader
from deedlog.storage.files import sync_folder, synced_file

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

FilePath = str | os.PathLike[str]

PrivateKey: TypeAlias = "FilePath | Ed25519PrivateKey"
PublicKey: TypeAlias = FilePath  # Or 64 hexadecimal digits.

_HEX_KEY = re.compile(r"\s*[0-9a-fA-F]{64}\s*")
_MOST_KEY_BYTES = 65_536

FORMAT = 1

Count = Annotated[int, Meta(ge=0, le=MAX_SEQ)]
Hex16 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Hex64 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]
Tenant = Annotated[str, Meta(pattern=rf"\A{TENANT_PATTERN}\Z")]
Time = Annotated[str, Meta(pattern=r"\A[0-9T:.Z+-]{20,40}\Z")]

_MOST_FILE_BYTES = 256 * MIB
_NOT_SPACE = re.compile(r"\S")


class BadSignature(DeedlogError):
    """A signed head was altered, or was signed with another key."""


class SignedRecord(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of all signed JSON. An unknown field is refused, or it would pass for something that was signed."""


class SignedHead(SignedRecord, frozen=True):
    """A signed statement that at `time` the log ended with this event."""

    format: Count
    tenant: Tenant
    log_id: Hex16
    seq: Count
    epoch: Count
    link: Hex32
    time: Time
    public_key: Hex32
    signature: Hex64


def generate_key(path: FilePath) -> str:
    """Write a new private key to `path` and its public key to `path`.pub. Gives the public key in hexadecimal."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    private = as_path(path, "key")
    public, key = private.with_name(f"{private.name}.pub"), Ed25519PrivateKey.generate()
    refuse_existing(private)
    refuse_existing(public)
    with new_file(private) as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    try:
        with new_file(public, 0o644) as file:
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
    """A public key in lower-case hexadecimal, given in hexadecimal or as a file with that or PEM in it."""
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


def head_statement(head: SignedHead) -> bytes:
    log_id, link, public_key = map(bytes.fromhex, (head.log_id, head.link, head.public_key))
    return statement(
        "deedlog head", head.format, head.tenant, log_id, head.seq, head.epoch, link, head.time, public_key
    )


OneHead = SignedHead | Mapping[str, Any]
Heads = FilePath | OneHead | Iterable[OneHead]


def sign_head(reader: Reader, key: PrivateKey) -> SignedHead:
    """Signs the log's head as it is, without verifying the log."""
    private, head, log = load_private_key(key), reader.head(), reader.log
    unsigned = SignedHead(
        FORMAT, log.tenant, log.identity.log_id.hex(), head.seq, head.epoch, head.link.hex(),
        reader.now().isoformat(), public_key_of(private), signature="",
    )  # fmt: skip
    return msgspec.structs.replace(unsigned, signature=sign_bytes(private, head_statement(unsigned)))


def check_heads(signed: Heads, public_key: PublicKey | None) -> list[LogPosition]:
    """The positions that the log must still have. Raises unless there is a head, and `public_key` signed them all."""
    if public_key is None:
        raise InvalidInput("Signed heads need the signer's public key. The one inside a head proves nothing.")
    trusted, found = load_public_key(public_key), []
    for number, given in enumerate(_given_heads(signed), 1):
        head = _as_head(given, number)
        if head.public_key != trusted:
            raise BadSignature(f"Signed head {number} names the key {head.public_key}, not the one that was given.")
        if not is_signed(trusted, head.signature, head_statement(head)):
            raise BadSignature(f"The signature of signed head {number} does not hold: it was altered or forged.")
        found.append(LogPosition(head.seq, bytes.fromhex(head.link)))
    if not found:
        raise InvalidInput("There is no signed head to check. `deedlog sign` makes one.")
    return found


def _given_heads(signed: Heads) -> Iterable[object]:
    if isinstance(signed, str | os.PathLike):
        return _read_heads(signed)
    return signed if isinstance(signed, Iterable) and not isinstance(signed, Mapping) else [signed]


def _read_heads(path: FilePath) -> Iterator[object]:
    what = "file of signed heads"
    text, end = read_ascii(as_path(path, what), what, _MOST_FILE_BYTES).decode(errors="replace"), 0
    decoder = json.JSONDecoder()
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            line = text.count("\n", 0, start.start()) + 1
            raise InvalidInput(f"Line {line} of {path} is not a signed head: it is not whole JSON.") from None
        yield from value if isinstance(value, list) else [value]


def _as_head(given: object, number: int) -> SignedHead:
    # Through its fields, since making a struct checks none of them.
    fields = msgspec.structs.asdict(given) if isinstance(given, SignedHead) else given
    if isinstance(fields, Mapping) and isinstance(version := fields.get("format"), int) and version > FORMAT:
        raise NewerFormat(f"Signed head {number} is in a later format than {FORMAT}. Upgrade deedlog.")
    try:
        return msgspec.convert(fields, SignedHead)
    except (msgspec.MsgspecError, ValueError) as error:
        raise InvalidInput(f"Item {number} is not a signed head: {error!s:.200}.") from None


def as_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike) or not Path(path).name or "\0" in str(path):
        raise InvalidInput(f"The {what} must be given as the path of a file.")
    return Path(path)


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InvalidInput(f"{path} already exists. Nothing was written; choose another name.")


@contextmanager
def new_file(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Writes a new file whole or not at all. Unlike `files.atomic_file`, it never replaces an existing file."""
    refuse_existing(path)
    temporary = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with synced_file(temporary, "xb", mode) as file:
            yield file
        try:
            os.link(temporary, path)  # Unlike a rename, it fails if the name was taken meanwhile.
        except OSError:
            refuse_existing(path)
            temporary.rename(path)  # The file system has no hard links.
    except OSError as error:
        kinds = {errno.ENOSPC: StoreFull, errno.EDQUOT: StoreFull, errno.EIO: StoreError}
        kind = kinds.get(error.errno or 0, InvalidInput)
        raise kind(f"Cannot write {path}: {error.strerror or error}. Nothing was written.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    with suppress(OSError):  # Not every folder can be opened or synced.
        sync_folder(path.parent)


@contextmanager
def reading(path: Path, what: str) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise InvalidInput(f"Cannot read the {what} {path}: {error.strerror or error}.") from error


def read_ascii(path: Path, what: str, most_bytes: int) -> bytes:
    """Reads a file of ASCII text, however an editor or a shell has saved it."""
    with reading(path, what) as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise LimitExceeded(f"The {what} {path} is longer than {most_bytes:,} bytes.")
    # Without byte order marks and zeros, ASCII in UTF-16 is plain ASCII, even where `>>` has mixed the two.
    return data.translate(None, b"\x00\xef\xbb\xbf\xfe\xff")
