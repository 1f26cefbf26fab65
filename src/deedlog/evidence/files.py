"""Files that a user names: written whole and never over another, and read however they were saved."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from deedlog.events.errors import InvalidInput, LimitExceeded, StoreError, StoreFull

FilePath = str | os.PathLike[str]


def as_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike) or not Path(path).name or "\0" in str(path):
        raise InvalidInput(f"The {what} must be given as the path of a file.")
    return Path(path)


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InvalidInput(f"{path} already exists. Nothing was written; choose another name.")


@contextmanager
def creating(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    refuse_existing(path)
    aside = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with open(aside, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(aside, path)  # Unlike a rename, it fails if the name was taken meanwhile.
        except OSError:
            refuse_existing(path)
            aside.rename(path)  # The file system has no hard links.
    except OSError as error:
        kinds = {errno.ENOSPC: StoreFull, errno.EDQUOT: StoreFull, errno.EIO: StoreError}
        kind = kinds.get(error.errno or 0, InvalidInput)
        raise kind(f"Cannot write {path}: {error.strerror or error}. Nothing was written.") from error
    finally:
        with suppress(OSError):
            aside.unlink()
    with suppress(OSError):  # Not every folder can be opened or synced.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def reading(path: Path, what: str) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise InvalidInput(f"Cannot read the {what} {path}: {error.strerror or error}.") from error


def read_ascii(path: Path, what: str, most_bytes: int) -> bytes:
    with reading(path, what) as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise LimitExceeded(f"The {what} {path} is longer than {most_bytes:,} bytes.")
    # Without byte order marks and zeros, ASCII in UTF-16 is plain ASCII, even where `>>` has mixed the two.
    return data.translate(None, b"\x00\xef\xbb\xbf\xfe\xff")
