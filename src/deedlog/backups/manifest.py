"""What a backup holds. Part of the stored format: see docs/format.md."""

import base64
import re
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from deedlog.encryption import keys
from deedlog.events import values
from deedlog.events.envelope import FORMAT_VERSION
from deedlog.events.errors import BackupDamaged, InvalidInput, NewerFormat, StoreNotFound
from deedlog.events.guards import GuardCount
from deedlog.events.limits import MAX_SEQ, MIB, TENANT_PATTERN
from deedlog.events.ranges import Ranges

FILE = "manifest.json"
PART_NAME = re.compile(r"[0-9]{12,19}-[0-9a-f]{16}\.events\.zst")
_ENCRYPTED_FORMAT, _PURPOSE = 2, b"manifest"
_MOST_BYTES = 256 * MIB
Seq = Annotated[int, Meta(ge=1, lt=MAX_SEQ)]
Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Part(Struct, frozen=True, omit_defaults=True):
    """A file with the events `first` to `last`. `key` is the id of the key that it is encrypted with."""

    file: Annotated[str, Meta(pattern=rf"\A{PART_NAME.pattern}\Z")]
    first: int
    last: int
    bytes: int
    sha256: str
    key: str | None = None


class Point(Struct, frozen=True):
    """One run of the backup. `restore_point` is the application's own, as it was given."""

    time: datetime
    head: int
    epoch: int
    link: Hex32
    restore_point: str | None = None


class LaterErasure(Struct, frozen=True, kw_only=True):
    """An erasure that was applied to the backup's files, and whose own events the backup does not hold.

    `ranges` are the bodies that it took from them, and `effects` the streams of later effects that it erased.
    """

    id: Annotated[str, Meta(pattern=r"\Aer-[0-9a-f]{16}\Z")]
    scope: Annotated[str, Meta(pattern=r"\A[a-z]{1,20}\Z")]
    subject: Annotated[str, Meta(pattern=r"\A([0-9a-f]{2}){0,32}\Z")]
    time: datetime | None
    is_inherited: bool
    ranges: list[tuple[Seq, Seq]]
    effects: list[Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]]


class Contents(Struct, frozen=True, omit_defaults=True):
    """Of one tenant."""

    secret: Hex32
    parts: list[Part]
    points: Annotated[list[Point], Meta(min_length=1)]
    guards: list[GuardCount]
    erasures: list[LaterErasure] = []

    def erased_later(self) -> Ranges:
        return Ranges(pair for each in self.erasures for pair in each.ranges)


class Manifest(Struct, frozen=True, omit_defaults=True):
    """`source` is the store that was last backed up to the folder, and `aliases` are its other names.

    `key` is the id of the key that the manifest is encrypted with.
    """

    source: str
    versions: dict[str, str]
    tenants: Annotated[dict[Annotated[str, Meta(pattern=rf"\A{TENANT_PATTERN}\Z")], Contents], Meta(min_length=1)]
    aliases: list[str] = []
    key: str | None = None

    @property
    def digest(self) -> str:
        return _digest(msgspec.to_builtins(self))

    def encode(self) -> bytes:
        wrapped = {"deedlog_backup": FORMAT_VERSION, "sha256": self.digest, "manifest": self}
        if self.key is not None:
            encrypted = keys.find(self.key, "The backup").encrypt(values.encode(wrapped), _PURPOSE)
            wrapped = {"deedlog_backup": _ENCRYPTED_FORMAT, "key": self.key, "encrypted": encrypted}
        return msgspec.json.format(values.encode(wrapped)) + b"\n"


def is_backup(folder: Path) -> bool:
    return (folder / FILE).is_file() or any(PART_NAME.fullmatch(path.name) for path in folder.glob("*.events.zst"))


def read(folder: Path, file: str = FILE) -> Manifest:
    path = folder / file
    try:
        with path.open("rb") as stream:
            wrapped = values.decode(stream.read(_MOST_BYTES))
        if wrapped["deedlog_backup"] == _ENCRYPTED_FORMAT and "encrypted" in wrapped:
            encrypted = base64.b64decode(wrapped["encrypted"])
            if wrapped["key"] != keys.id_in(encrypted):
                raise ValueError("it names two keys")
            wrapped = values.decode(keys.find(wrapped["key"], f"The backup {folder}").decrypt(encrypted, _PURPOSE))
        if (found := wrapped["deedlog_backup"]) > FORMAT_VERSION:
            raise NewerFormat(
                f"The backup {folder} is in format {found}, which is newer than this deedlog. Upgrade it."
            )
        if wrapped["sha256"] != _digest(wrapped["manifest"]):
            raise ValueError("it does not match its own digest")
        return msgspec.convert(wrapped["manifest"], Manifest)
    except (FileNotFoundError, NotADirectoryError):
        if is_backup(folder):
            raise BackupDamaged(f"The backup {folder} has no manifest: it never finished, or is partial.") from None
        raise StoreNotFound(f"There is no backup at {folder}. A backup is a folder with a {FILE}.") from None
    except InvalidInput:
        raise
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise BackupDamaged(f"The manifest {path} is damaged or unreadable ({error}).") from error


def _digest(plain: object) -> str:
    return sha256(values.canonical(plain)).hexdigest()
