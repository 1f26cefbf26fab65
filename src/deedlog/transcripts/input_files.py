"""Input files as streams of bytes or text: folders are walked, and zip, gzip and zstd files are unpacked."""

import codecs
import gzip
import io
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from deedlog.events.errors import LimitExceeded
from deedlog.events.limits import MIB

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_EXPANSION = 300
FREE_EXPANSION_BYTES = 32 * MIB
MAX_NESTING = 3
MAX_MEMBERS = 200_000

STDIN = Path("-")
STDIN_NAME = "standard input"
READ_ERRORS = (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, zstd.ZstdError)

_SKIPPED_FOLDERS = {".git", "node_modules", "__MACOSX", "__pycache__", ".venv"}
# Closing any handle on a file drops this process's SQLite locks on it, so a store's files are never opened.
_STORE_FILES = (".log.db", ".views.db", "-wal", "-shm", ".lock")
_START_BYTES = 16

_CHUNK_BYTES = 256 * 1024
_UNDECODED = re.compile("[\udc80-\udcff]")


class InputFile(Struct, frozen=True):
    """A file on disk, or standard input, which may be packed."""

    path: Path
    size: int
    is_named: bool


class InputStream(Struct, frozen=True):
    """The unpacked bytes of one file. `start` is a copy of the first few."""

    name: str
    stream: IO[bytes]
    start: bytes
    is_named: bool  # By the user, as opposed to found in a folder or an archive.
    path: Path | None  # Where the bytes are those of a file on disk.


class Unreadable(Struct, frozen=True):
    """A file or folder that cannot be read, and the reason."""

    name: str
    problem: str


def find(paths: Iterable[Path]) -> Iterator[InputFile | Unreadable]:
    """The files that the paths name, and those in the folders that they name."""
    for path in paths:
        if path == STDIN:
            yield InputFile(path, 0, True)
        elif os.path.isdir(path):
            yield from _walk(path)
        else:
            yield _file(path, True)


def unpack(file: InputFile, on_read: Callable[[int], None]) -> Iterator[InputStream | Unreadable]:
    """The streams in a file, each open until the next is asked for. `on_read` is told how many bytes have been read."""
    name, budget = STDIN_NAME if file.path == STDIN else str(file.path), UnpackBudget()

    def count(size: int) -> None:
        budget.packed += size
        on_read(budget.packed)

    try:
        with open(sys.stdin.fileno() if file.path == STDIN else file.path, "rb", closefd=file.path != STDIN) as raw:
            path = file.path if file.size else None
            yield from _unpack(name, _CountingReader(raw, count), file.is_named, path, budget, 0)
    except (*READ_ERRORS, LimitExceeded) as error:
        yield Unreadable(name, why_unreadable(error))


def text_chunks(source: InputStream) -> Iterator[str]:
    """The stream as text with plain line ends, whichever Unicode encoding it was saved in.

    Bytes that are not UTF-8 become lone surrogates, so that only the record that holds them is refused.
    """
    encoding = json.detect_encoding(source.start)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
    read = getattr(source.stream, "read1", source.stream.read)
    while data := read(_CHUNK_BYTES):
        if text := decoder.decode(data):
            yield text
    try:
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        yield "\ufffd"  # Cut off within a character, which leaves the last record broken.


def encoding_problem(text: str) -> str | None:
    """The problem to report if `text_chunks` could not decode part of this text."""
    if text.isascii() or not (mark := _UNDECODED.search(text)):
        return None
    return f"holds the byte 0x{ord(mark[0]) & 0xFF:02x}, which is not UTF-8; save the file as UTF-8"


def why_unreadable(error: Exception) -> str:
    if isinstance(error, LimitExceeded):
        return str(error)
    if isinstance(error, EOFError):
        return "is cut off before its compressed data ends"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror}"
    return f"is damaged or cut off ({error})"


def _walk(folder: Path) -> Iterator[InputFile | Unreadable]:
    failures: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=failures.append):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        for path in (Path(parent, name) for name in sorted(names) if not name.endswith(_STORE_FILES)):
            if os.path.isfile(path):  # Reading a pipe or a device might never end.
                yield _file(path, False)
    yield from (Unreadable(str(error.filename), why_unreadable(error)) for error in failures)


def _file(path: Path, is_named: bool) -> InputFile | Unreadable:
    if path.name.endswith(_STORE_FILES):
        return Unreadable(str(path), "is named like a file of a store; to move a store, use `deedlog copy`")
    try:
        return InputFile(path, path.stat().st_size, is_named)
    except OSError as error:
        return Unreadable(str(path), why_unreadable(error))


class UnpackBudget:
    """The guard against compression bombs. A file and all inside it share one, so nesting gains nothing."""

    def __init__(self) -> None:
        self.packed = self.unpacked = 0
        self.is_spent = False

    def spend(self, size: int) -> None:
        self.unpacked += size
        self.check(self.unpacked, self.packed)

    def check(self, unpacked: int, packed: int) -> None:
        if unpacked > max(FREE_EXPANSION_BYTES, packed * MAX_EXPANSION):
            self.is_spent = True
            raise LimitExceeded(
                f"unpacks to more than {MAX_EXPANSION} times its size; if you trust it, unpack it and import that"
            )


class _CountingReader(io.RawIOBase):
    """A stream that counts the bytes read. It has its `start` even if a pipe delivers a byte at a time."""

    def __init__(self, inner: Any, count: Callable[[int], None], ahead: int = _START_BYTES) -> None:
        self.inner, self.count = inner, count
        self._ahead = io.BytesIO()
        self._failure: Exception | None = None
        try:
            while self._ahead.tell() <= ahead and self._ahead.write(self._read(MIB // 16)):
                pass
        except READ_ERRORS as error:
            if not self._ahead.tell():
                raise
            self._failure = error  # For when what came before it has been read.
        self._ahead.seek(0)
        self.start = self._ahead.read(_START_BYTES)
        self._ahead.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._ahead.readinto(buffer):
            return size
        if self._failure:
            raise self._failure
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read(self, size: int) -> bytes:
        # Unlike `read`, this hands over what it has unpacked before it meets damage.
        data: bytes = self.inner.read1(size)
        self.count(len(data))
        return data


def _unpack(
    name: str, raw: _CountingReader, is_named: bool, path: Path | None, budget: UnpackBudget, depth: int
) -> Iterator[InputStream | Unreadable]:
    is_gzip, is_zstd = raw.start.startswith(b"\x1f\x8b"), raw.start.startswith(b"\x28\xb5\x2f\xfd")
    is_zip = raw.start.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    stream = io.BufferedReader(raw)
    if not (is_gzip or is_zstd or is_zip):
        yield InputStream(name, stream, raw.start, is_named, path)
    elif depth == MAX_NESTING:
        yield Unreadable(name, f"is packed more than {MAX_NESTING} archives deep")
    elif not is_zip:
        with gzip.GzipFile(fileobj=stream) if is_gzip else zstd.ZstdFile(stream) as unpacked:
            # It states no size. Unpacking is far quicker than parsing, so a bomb is found by reading ahead.
            inner = _CountingReader(unpacked, budget.spend, FREE_EXPANSION_BYTES)
            yield from _unpack(name, inner, is_named, None, budget, depth + 1)
    else:
        with ExitStack() as stack:
            whole = raw.inner
            if path is None:  # A zip's index is at its end.
                shutil.copyfileobj(stream, whole := stack.enter_context(tempfile.TemporaryFile()))
            yield from _members(name, whole, raw.count if path else lambda size: None, budget, depth + 1)


def _members(
    name: str, whole: IO[bytes], count: Callable[[int], None], budget: UnpackBudget, depth: int
) -> Iterator[InputStream | Unreadable]:
    size = whole.seek(0, os.SEEK_END)
    try:
        archive = zipfile.ZipFile(whole)
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from None
    with archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        if len(members) > MAX_MEMBERS:
            raise LimitExceeded(f"holds more than {MAX_MEMBERS:,} files; unpack it and import that")
        budget.check(sum(member.file_size for member in members), size)
        for member in members:
            if member.filename.endswith("/") or _SKIPPED_FOLDERS.intersection(member.filename.split("/")):
                continue
            inner = f"{name}/{member.filename}"
            count(min(member.compress_size, size))
            if member.flag_bits & 1:
                yield Unreadable(inner, "is encrypted; unpack it and import that")
            elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # Python unpacks the other methods without a bound on what one read gives.
                yield Unreadable(inner, "is compressed by a method other than deflate; unpack it and import that")
            else:
                try:
                    with archive.open(member) as unpacked:
                        yield from _unpack(inner, _CountingReader(unpacked, budget.spend), False, None, budget, depth)
                except (*READ_ERRORS, NotImplementedError) as error:
                    yield Unreadable(inner, why_unreadable(error))
            if budget.is_spent:  # That has been said once, and would be said again of each later member.
                return
