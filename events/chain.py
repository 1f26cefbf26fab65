"""The hash chain. These bytes are part of the stored format: see docs/format.md."""

import struct
from hashlib import sha256

from deedlog.events.envelope import Entry

# Every field is a 4-byte big-endian length and then its bytes; numbers are 8 bytes, big-endian.
_pack_fixed = struct.Struct(">I32s Iq Iq Iq I16s Iq Iq Iq I32s I").pack
_pack_length = struct.Struct(">I").pack


def first_link(log_id: bytes) -> bytes:
    return sha256(_pack_length(len(log_id)) + log_id).digest()


def link(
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
        return entry.link == link(
            previous, entry.seq, entry.epoch, entry.ends_batch, entry.stream, entry.version,
            entry.type, entry.schema, entry.time_us, entry.key_digest, entry.body_digest,
        )  # fmt: skip
    except (struct.error, TypeError, AttributeError):
        # Someone stored a value of another type in the row.
        return False
