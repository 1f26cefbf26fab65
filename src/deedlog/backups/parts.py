"""The files that hold a backup's events: Zstandard, over frames of a length and a MessagePack list of rows."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from deedlog.backups.manifest import Part
from deedlog.encryption import files, keys
from deedlog.encryption.keys import Key
from deedlog.events.envelope import Entry
from deedlog.events.errors import BackupDamaged
from deedlog.events.limits import MAX_BATCH_BYTES
from deedlog.events.ranges import Ranges

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_Row = tuple[int, int, bool | int, bytes, int, str, int, int, bytes | None, bytes, bytes, bytes | None]
_decode = msgspec.msgpack.Decoder(list[_Row]).decode
_MOST_FRAME_BYTES = 2 * MAX_BATCH_BYTES


def write(folder: Path, first: int, pages: Iterable[list[Entry]], *, without: Ranges, key: Key | None) -> Part:
    """The bodies of the events in `without` are left out."""
    path, last = folder / f"{first:012}-{os.urandom(8).hex()}.events.zst", first - 1
    with open(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "wb") as file:
        with (
            files.encrypting(file, key, path.name) if key else nullcontext(file) as sink,
            zstd.open(sink, "wb", level=1) as stream,
        ):
            for page in pages:
                gone = without.between(page[0].seq, page[-1].seq)
                entries = [replace(each, body=None) if each.seq in gone else each for each in page] if gone else page
                frame = msgspec.msgpack.encode(list(map(astuple, entries)))
                stream.write(len(frame).to_bytes(4))
                stream.write(frame)
                last = page[-1].seq
        file.flush()
        os.fsync(file.fileno())
    return Part(path.name, first, last, path.stat().st_size, _digest(path), key.id if key else None)


def read(folder: Path, part: Part) -> Iterator[list[Entry]]:
    path = folder / part.file
    key = None if part.key is None else keys.find(part.key, f"The backup {folder}")
    try:
        if (size := path.stat().st_size) != part.bytes:
            raise ValueError(f"it has {size:,} of its {part.bytes:,} bytes")
        if _digest(path) != part.sha256:
            raise ValueError("it does not match its digest")
        with (
            path.open("rb") as file,
            zstd.open(files.decrypting(file, key, part.file) if key else file, "rb") as stream,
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


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
