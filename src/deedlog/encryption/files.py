"""Encrypting a file that is too large to hold at once, as chunks that each start with their length.

Each chunk is bound to its file's name and its place in it. Whoever reads the file must know its size, as a backup's
manifest does, to notice that the last chunks are missing.
"""

import io
from typing import IO, TYPE_CHECKING

from deedlog.encryption.keys import Altered, Key

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_CHUNK_BYTES = 1 << 20


class _Chunks(io.RawIOBase):
    def __init__(self, file: IO[bytes], key: Key, name: str) -> None:
        self._file, self._key, self._name = file, key, name.encode()
        self._count = 0

    def _next_purpose(self) -> bytes:
        self._count += 1
        return b"file\0%b\0%d" % (self._name, self._count)


class _Writer(_Chunks):
    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        plain = bytes(memoryview(data)[:_CHUNK_BYTES])
        chunk = self._key.encrypt(plain, self._next_purpose())
        self._file.write(len(chunk).to_bytes(4) + chunk)
        return len(plain)


class _Reader(_Chunks):
    _rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._rest and (length := int.from_bytes(self._file.read(4))):
            if length > 2 * _CHUNK_BYTES:
                raise Altered("a chunk is too large")
            self._rest = memoryview(self._key.decrypt(self._file.read(length), self._next_purpose()))
        target = memoryview(buffer)
        piece, self._rest = self._rest[: len(target)], self._rest[len(target) :]
        target[: len(piece)] = piece
        return len(piece)


def encrypting(file: IO[bytes], key: Key, name: str) -> IO[bytes]:
    """Close it before `file`."""
    return io.BufferedWriter(_Writer(file, key, name), _CHUNK_BYTES)


def decrypting(file: IO[bytes], key: Key, name: str) -> IO[bytes]:
    return io.BufferedReader(_Reader(file, key, name))
