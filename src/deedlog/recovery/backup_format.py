"""The files of a backup, and how they are written, read and verified.

A backup is a folder with a manifest and some parts. The manifest lists each tenant's parts and restore points. A part
is a run of events: Zstandard, over frames that each have a length and a MessagePack list of rows.
Part of the stored format: see docs/reference/format.md.
"""

import base64
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from deedlog.events import codec, values
from deedlog.events.envelope import FIRST_EPOCH, FORMAT_VERSION, Entry, Head, Identity
from deedlog.events.errors import BackupDamaged, CorruptLog, InvalidInput, NewerFormat, StoreError, StoreNotFound
from deedlog.events.guards import GuardCount, is_mark
from deedlog.events.limits import MAX_BATCH_BYTES, MAX_SEQ, MIB, TENANT_PATTERN
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections import retention_state
from deedlog.projections.retention_state import Erasure, RetentionState
from deedlog.recovery.signatures import Hex32
from deedlog.replay import relay_marks
from deedlog.replay.entries import absent_bodies, whole_batches
from deedlog.replay.reader import Progress
from deedlog.storage import encryption
from deedlog.storage.encryption import Key
from deedlog.storage.files import synced_file

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MANIFEST_FILE = "manifest.json"
PART_NAME = re.compile(r"[0-9]{12,19}-[0-9a-f]{16}\.events\.zst")
_PURPOSE = b"manifest"
_MOST_BYTES = 256 * MIB
_PART_EVENTS, _PART_BYTES = 3000, 8 * MIB  # A part ends with the page that reaches either.
Seq = Annotated[int, Meta(ge=1, lt=MAX_SEQ)]

_Row = tuple[int, int, bool | int, bytes, int, str, int, int, bytes | None, bytes, bytes, bytes | None]
_decode = msgspec.msgpack.Decoder(list[_Row]).decode
_MOST_FRAME_BYTES = 2 * MAX_BATCH_BYTES


class BackupPart(Struct, frozen=True, omit_defaults=True):
    """A file with the events `first` to `last`. `key` is the id of the key that it is encrypted with."""

    file: Annotated[str, Meta(pattern=rf"\A{PART_NAME.pattern}\Z")]
    first: int
    last: int
    bytes: int
    sha256: str
    key: str | None = None


class RestorePoint(Struct, frozen=True):
    """The head that one run of the backup reached. `restore_point` is the application's own label for it."""

    time: datetime
    head: int
    epoch: int
    link: Hex32
    restore_point: str | None = None


class LaterErasure(Struct, frozen=True, kw_only=True):
    """An erasure that was applied to the backup's files, and whose own events are newer than the backup.

    `ranges` are the bodies that it removed from the files, and `effects` the streams of later effects that it erased.
    """

    id: Annotated[str, Meta(pattern=r"\Aer-[0-9a-f]{16}\Z")]
    scope: Annotated[str, Meta(pattern=r"\A[a-z]{1,20}\Z")]
    subject: Annotated[str, Meta(pattern=r"\A([0-9a-f]{2}){0,32}\Z")]
    time: datetime | None
    is_inherited: bool
    ranges: list[tuple[Seq, Seq]]
    effects: list[Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]]


class TenantManifest(Struct, frozen=True, omit_defaults=True):
    """One tenant's entry in the manifest. `points` are oldest first."""

    secret: Hex32
    parts: list[BackupPart]
    points: Annotated[list[RestorePoint], Meta(min_length=1)]
    guards: list[GuardCount]
    erasures: list[LaterErasure] = []

    def erased_later(self) -> Ranges:
        return Ranges(pair for each in self.erasures for pair in each.ranges)


class Manifest(Struct, frozen=True, omit_defaults=True):
    """The table of contents of a backup.

    `source` is the store that was last backed up to the folder, and `aliases` are that store's other names. `key` is
    the id of the key that the manifest is encrypted with.
    """

    source: str
    versions: dict[str, str]
    tenants: Annotated[dict[Annotated[str, Meta(pattern=rf"\A{TENANT_PATTERN}\Z")], TenantManifest], Meta(min_length=1)]
    aliases: list[str] = []
    key: str | None = None

    @property
    def digest(self) -> str:
        return _manifest_digest(msgspec.to_builtins(self))

    def encode(self) -> bytes:
        wrapped = {"deedlog_backup": FORMAT_VERSION, "sha256": self.digest, "manifest": self}
        if self.key is not None:
            encrypted = encryption.find_key(self.key, "The backup").encrypt(values.encode(wrapped), _PURPOSE)
            wrapped = {"deedlog_backup": FORMAT_VERSION, "key": self.key, "encrypted": encrypted}
        return msgspec.json.format(values.encode(wrapped)) + b"\n"


def is_backup(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file() or any(
        PART_NAME.fullmatch(path.name) for path in folder.glob("*.events.zst")
    )


def read_manifest(folder: Path, file: str = MANIFEST_FILE) -> Manifest:
    """Reads, decrypts and checks a manifest. Raises StoreNotFound if the folder is no backup at all."""
    path = folder / file
    try:
        with path.open("rb") as stream:
            wrapped = values.decode(stream.read(_MOST_BYTES))
        if wrapped["deedlog_backup"] <= FORMAT_VERSION and "encrypted" in wrapped:
            encrypted = base64.b64decode(wrapped["encrypted"])
            if wrapped["key"] != encryption.key_id_in(encrypted):
                raise ValueError("it names two keys")
            wrapped = values.decode(
                encryption.find_key(wrapped["key"], f"The backup {folder}").decrypt(encrypted, _PURPOSE)
            )
        if (found := wrapped["deedlog_backup"]) > FORMAT_VERSION:
            raise NewerFormat(
                f"The backup {folder} is in format {found}, which is newer than this deedlog. Upgrade it."
            )
        if wrapped["sha256"] != _manifest_digest(wrapped["manifest"]):
            raise ValueError("it does not match its own digest")
        return msgspec.convert(wrapped["manifest"], Manifest)
    except (FileNotFoundError, NotADirectoryError):
        if is_backup(folder):
            raise BackupDamaged(f"The backup {folder} has no manifest: it never finished, or is partial.") from None
        raise StoreNotFound(f"There is no backup at {folder}. A backup is a folder with a {MANIFEST_FILE}.") from None
    except InvalidInput:
        raise
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise BackupDamaged(f"The manifest {path} is damaged or unreadable ({error}).") from error


def _manifest_digest(plain: object) -> str:
    return sha256(values.canonical(plain)).hexdigest()


def write_part(
    folder: Path, first: int, pages: Iterable[list[Entry]], *, without: Ranges, key: Key | None
) -> BackupPart:
    """Writes and syncs a new part that starts at the event `first`. The bodies in `without` are left out."""
    path, last = folder / f"{first:012}-{os.urandom(8).hex()}.events.zst", first - 1
    with (
        synced_file(path, "xb") as file,
        encryption.encrypted_writer(file, key, path.name) if key else nullcontext(file) as sink,
        zstd.open(sink, "wb", level=1) as stream,
    ):
        for page in pages:
            frame = msgspec.msgpack.encode(list(map(astuple, _stripped(page, without))))
            stream.write(len(frame).to_bytes(4))
            stream.write(frame)
            last = page[-1].seq
    return BackupPart(path.name, first, last, path.stat().st_size, _file_digest(path), key.id if key else None)


def write_parts(
    folder: Path, pages: Iterable[list[Entry]], *, without: Ranges, key: Key | None
) -> Iterator[BackupPart]:
    """Writes the pages as small parts, so that an erasure has little to write again."""
    pages = iter(pages)

    def until_full(page: list[Entry] | None) -> Iterator[list[Entry]]:
        events = size = 0
        while page:
            yield page
            events, size = events + len(page), size + sum(len(entry.body or b"") for entry in page)
            page = next(pages, None) if events < _PART_EVENTS and size < _PART_BYTES else None

    for page in pages:
        yield write_part(folder, page[0].seq, until_full(page), without=without, key=key)


def without_bodies(folder: Path, parts: Iterable[BackupPart], gone: Ranges) -> list[BackupPart]:
    """The parts, with new ones in place of those that hold any of these bodies. Each new one has been read back."""
    return [each for part in parts for each in _without_bodies(folder, part, gone)]


def _without_bodies(folder: Path, part: BackupPart, gone: Ranges) -> list[BackupPart]:
    if not (gone := gone.between(part.first, part.last)):
        return [part]
    key = None if part.key is None else encryption.find_key(part.key, f"The backup {folder}")
    new = list(write_parts(folder, read_part(folder, part), without=gone, key=key))
    wanted = (_stripped(page, gone) for page in read_part(folder, part))
    if any(a != b for a, b in zip_longest(wanted, (page for each in new for page in read_part(folder, each)))):
        raise StoreError(f"A part of the backup in {folder} was not as written when it was read back. Check the disk.")
    return new


def _stripped(page: list[Entry], without: Ranges) -> list[Entry]:
    gone = without.between(page[0].seq, page[-1].seq)
    return [replace(each, body=None) if each.seq in gone else each for each in page] if gone else page


def read_part(folder: Path, part: BackupPart) -> Iterator[list[Entry]]:
    """The pages of a part, after its size and digest have been checked against the manifest."""
    path = folder / part.file
    key = None if part.key is None else encryption.find_key(part.key, f"The backup {folder}")
    try:
        if (size := path.stat().st_size) != part.bytes:
            raise ValueError(f"it has {size:,} of its {part.bytes:,} bytes")
        if _file_digest(path) != part.sha256:
            raise ValueError("it does not match its digest")
        with (
            path.open("rb") as file,
            zstd.open(encryption.decrypted_reader(file, key, part.file) if key else file, "rb") as stream,
        ):
            while length := int.from_bytes(stream.read(4)):
                if length > _MOST_FRAME_BYTES:
                    raise ValueError("a frame is too large")
                yield [Entry(*row) for row in _decode(stream.read(length))]  # type: ignore[arg-type]
    except FileNotFoundError:
        raise BackupDamaged(f"The backup is partial: {path} is missing.") from None
    except (OSError, ValueError, EOFError, zstd.ZstdError) as error:
        raise BackupDamaged(
            f"{path}, with the events {part.first:,} to {part.last:,}, is damaged ({error})."
        ) from error


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class BackupContents(Struct, frozen=True):
    """What verifying a sound backup found: the bodies that are `absent`, and the `retention` that explains why."""

    retention: RetentionState
    absent: Ranges


class TenantBackup:
    """One tenant of a backup, read from its files and checked as it is read."""

    def __init__(self, folder: Path, tenant: str, contents: TenantManifest) -> None:
        self.folder, self.tenant, self.contents = folder, tenant, contents
        self.identity = Identity(bytes.fromhex(contents.secret))
        self.newest = contents.points[-1]

    def verify(self, progress: Progress | None = None) -> BackupContents:
        """Checks every file, link and body, and every head that the manifest names. Raises BackupDamaged."""
        state, absent = RetentionState(), Pairs()
        unmet = {(point.head, point.epoch, point.link) for point in self.contents.points}
        unmet -= {(0, FIRST_EPOCH, self.identity.first_link.hex())}
        heads, end = {head for head, _, _ in unmet}, 0
        for page in self.pages(progress):
            absent += absent_bodies(page).pairs
            if kept := [codec.decode(entry) for entry in page if entry.type.startswith(("erasure.", "archive."))]:
                state = retention_state.evolve(state, kept)
            unmet -= {(entry.seq, entry.epoch, entry.link.hex()) for entry in page if entry.seq in heads}
            end = page[-1].seq
        if unmet or end != self.newest.head:
            raise self._damaged("does not hold the heads that its manifest names")
        state = self.with_later_erasures(state)
        if gone := Ranges(absent) - state.accounted_for():
            raise self._damaged(
                f"lacks the body of event {gone.pairs[0][0]}, with no erasure or archive to account for it"
            )
        times = [*(each.time for each in self.contents.points), *(each.time for each in self.contents.erasures)]
        if not all([*map(_is_count, self.contents.guards), *map(_is_time, times)]):
            raise self._damaged("has a count or a time in its manifest that no store could hold")
        return BackupContents(state, Ranges(absent))

    def with_later_erasures(self, state: RetentionState) -> RetentionState:
        """Adds the erasures that reached the backup after it was made, as if they were requested at its end."""
        erasures = dict(state.erasures)
        for each in self.contents.erasures:
            known = erasures.get(each.id) or Erasure(
                id=each.id,
                scope=each.scope,
                subject=each.subject,
                seq=self.newest.head + 1,
                time=each.time,
                is_inherited=each.is_inherited,
            )
            erasures[each.id] = replace(known, ranges=known.ranges | Ranges(each.ranges))
        return replace(state, erasures=erasures, erased=state.erased | self.contents.erased_later())

    def pages(self, progress: Progress | None) -> Iterator[list[Entry]]:
        stored = (page for part in self.contents.parts for page in read_part(self.folder, part))
        start, seq = Head(0, FIRST_EPOCH, self.identity.first_link), 0
        try:
            for page in whole_batches(stored, start, self.newest.head):
                yield page
                seq = page[-1].seq
                if progress:
                    progress(seq, self.newest.head)
        except CorruptLog:
            raise self._damaged(f"has a broken chain or body after event {seq:,}") from None

    def _damaged(self, problem: str) -> BackupDamaged:
        return BackupDamaged(f"The backup of {self.tenant!r} in {self.folder} {problem}.")


def _is_count(count: GuardCount) -> bool:
    if is_mark(count.guard):
        is_named = count.guard.isascii() and count.guard.isprintable()
    else:
        is_named = count.guard.isidentifier()
    least = relay_marks.STOPPED if is_mark(count.guard) else 0
    numbers_fit = 0 <= count.count <= MAX_SEQ and count.last_seq is not None and least <= count.last_seq <= MAX_SEQ
    return numbers_fit and is_named and _is_time(count.last_time)


def _is_time(moment: datetime | None) -> bool:
    return moment is not None and moment.tzinfo is not None and not moment.utcoffset()


class BackupVerification(Struct, frozen=True):
    """The result of verifying a backup. `tenants` has the restore points of each sound tenant, oldest first."""

    ok: bool
    tenants: dict[str, list[RestorePoint]]
    problems: list[str]


def check_backup(folder: Path, max_age: timedelta | None, progress: Progress | None) -> BackupVerification:
    """Verifies every tenant of a backup without a store, as a monitor does."""
    try:
        tenants = read_manifest(folder).tenants
    except BackupDamaged as error:
        return BackupVerification(False, {}, [str(error)])
    sound, problems = {}, []
    for name, contents in tenants.items():
        try:
            TenantBackup(folder, name, contents).verify(progress)
        except BackupDamaged as error:
            problems.append(str(error))
            continue
        sound[name], made = contents.points, contents.points[-1].time
        if max_age is not None and datetime.now(UTC) - made > max_age:
            problems.append(f"The backup of {name!r} is from {made:%Y-%m-%d %H:%M:%S} UTC, which is too long ago.")
    return BackupVerification(not problems, sound, problems)
