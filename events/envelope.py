"""The envelope around each event's body, and the hash chain that links one envelope to the next.

An envelope says where an event is, what type it has and what its body's digest is. It holds no readable name and never
changes, so a body can be erased while the chain stays whole. The hashed bytes are part of the stored format: see
docs/reference/format.md.
"""

import hmac
import os
import struct
from hashlib import sha256
from typing import Self

from msgspec import Struct

from deedlog.events import values

# Of stores, backups and a relay's positions. It rises when an earlier release would misread what this one writes.
FORMAT_VERSION = 2
FIRST_EPOCH = 1
# Every field is a 4-byte big-endian length and then its bytes; numbers are 8 bytes, big-endian.
_pack_fixed = struct.Struct(">I32s Iq Iq Iq I16s Iq Iq Iq I32s I").pack
_pack_length = struct.Struct(">I").pack
SECRET_BYTES = 32
ID_BYTES = 16


class Entry(Struct, frozen=True, gc=False):
    """One stored event: the envelope that never changes, and the body, which can be removed."""

    seq: int
    epoch: int
    ends_batch: bool
    stream: bytes
    version: int
    type: str
    schema: int
    time_us: int
    key_digest: bytes | None
    body_digest: bytes
    link: bytes
    body: bytes | None


class Head(Struct, frozen=True, gc=False):
    """The end of a log. An empty log is at sequence number 0, with the first link."""

    seq: int
    epoch: int
    link: bytes


class Draft(Struct, frozen=True, gc=False):
    """An event that has no place in the log yet."""

    stream: bytes
    type: str
    schema: int
    body: bytes
    body_digest: bytes


class Batch(Struct, frozen=True, gc=False):
    """Drafts that commit together or not at all. The key belongs to the first draft's stream."""

    drafts: list[Draft]
    key_digest: bytes | None = None
    expected: dict[bytes, int] | None = None
    masked: tuple[str, ...] = ()


class Committed(Struct, frozen=True, gc=False):
    """The outcome of an append that was written.

    The batch is on disk. `seq` and `version` are those of its last event.
    """

    seq: int
    version: int


class Duplicate(Struct, frozen=True, gc=False):
    """The outcome of an append whose idempotency key was used before.

    The key is taken by the batch that starts at `seq`. Nothing was written.
    """

    seq: int


class Conflict(Struct, frozen=True, gc=False):
    """The outcome of an append that expected a stream to be at another version. Nothing was written."""

    expected: int
    actual: int


Outcome = Committed | Duplicate | Conflict


def first_link(log_id: bytes) -> bytes:
    """The link that a log's first event follows."""
    return sha256(_pack_length(len(log_id)) + log_id).digest()


def link_for(
    previous: bytes,
    seq: int,
    epoch: int,
    ends_batch: bool,
    stream: bytes,
    version: int,
    type_name: str,
    schema: int,
    time_us: int,
    key_digest: bytes | None,
    body_digest: bytes,
) -> bytes:
    """An event's link: the hash of its envelope and of the link before it."""
    name = type_name.encode()
    key = key_digest or b""
    fixed = _pack_fixed(
        len(previous), previous, 8, seq, 8, epoch, 8, ends_batch, len(stream), stream,
        8, version, 8, schema, 8, time_us, len(body_digest), body_digest, len(name),
    )  # fmt: skip
    return sha256(fixed + name + _pack_length(len(key)) + key).digest()


def follows(previous: bytes, entry: Entry) -> bool:
    """Whether the entry's link covers its own envelope and the link before it."""
    try:
        return entry.link == link_for(
            previous, entry.seq, entry.epoch, entry.ends_batch, entry.stream, entry.version,
            entry.type, entry.schema, entry.time_us, entry.key_digest, entry.body_digest,
        )  # fmt: skip
    except (struct.error, TypeError, AttributeError):
        # Someone stored a value of another type in the row.
        return False


class Identity:
    """A log's secret, and the keyed hashes of names, keys and values that are made with it.

    They let the log find a stream or a key without holding its readable name.
    """

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self._keyed = hmac.new(secret, digestmod="sha256")  # Copying this is quicker than starting anew.
        # With another secret every used effect key would look new. Deriving the log's id from
        # the secret puts it under the chain, so a change cannot pass unnoticed.
        self.log_id = self._hash(b"log\0")[:ID_BYTES]
        self.first_link = first_link(self.log_id)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(SECRET_BYTES))

    def stream(self, kind: str, name: str) -> bytes:
        return self._hash(f"stream\0{kind}\0{name}".encode())[:ID_BYTES]

    def key_digest(self, stream: bytes, key: str) -> bytes:
        return self._hash(b"key\0" + stream + key.encode())[:ID_BYTES]

    def value_digest(self, value: object) -> str:
        return self._hash(b"value\0" + values.canonical(value)).hex()

    def _hash(self, data: bytes) -> bytes:
        keyed = self._keyed.copy()
        keyed.update(data)
        return keyed.digest()
