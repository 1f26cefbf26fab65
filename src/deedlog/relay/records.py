"""The Kafka records that the relay writes. They are part of the stored format: see docs/how-to/kafka.md.

An event is an envelope record, whose key is written once so that compaction never moves or removes it. The body goes
just before the envelope, in parts with keys of their own, which an erasure replaces with tombstones.

A *position* says how far a tenant has been relayed. Positions go to a small second topic in the same transaction as the
events, so they say exactly what a `read_committed` consumer can see, even after a kill.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from deedlog.events.clock import from_us
from deedlog.events.envelope import FORMAT_VERSION, Entry, Head
from deedlog.events.errors import NewerFormat, TopicError
from deedlog.events.limits import check_tenant

Headers = list[tuple[str, bytes]]
Record = tuple[bytes, bytes | None, Headers | None]  # A key, a value and headers.
CLAIM_KEY = b"/relay"  # No tenant can have this name.
_RECORD_FORMAT = 1
_MOST_SPANS = 64
Spans = tuple[tuple[int, int, int], ...]


class _Envelope(Struct, gc=False):
    """The value of an envelope record: an entry without its body, and the number of parts that the body has."""

    format: int
    tenant: str
    log: str
    seq: int
    epoch: int
    ends_batch: bool
    stream: str
    version: int
    type: str
    schema: int
    time_us: int
    key_digest: str | None
    body_digest: str
    link: str
    parts: int


class RelayedEntry(Struct, frozen=True, gc=False):
    """An entry that was read from the topic. `was_withheld` means that it was erased before it was relayed."""

    tenant: str
    history: int
    entry: Entry
    was_withheld: bool


_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(_Envelope).decode


def key_prefix(tenant: str, history: int) -> bytes:
    return f"{tenant}/{history}/".encode()


def part_count(entry: Entry, part_bytes: int) -> int:
    return -(-len(entry.body or b"") // part_bytes)


def of_entries(tenant: str, log: str, history: int, entries: Iterable[Entry], part_bytes: int) -> Iterator[Record]:
    prefix, time_us, time = key_prefix(tenant, history), None, ("", b"")
    shared = [
        ("ce_specversion", b"1.0"),
        ("ce_source", f"/deedlog/{tenant}/{log}".encode()),
        ("ce_partitionkey", tenant.encode()),
        ("content-type", b"application/json"),
    ]
    for entry in entries:
        key, body, parts = b"%b%d" % (prefix, entry.seq), entry.body or b"", part_count(entry, part_bytes)
        for part in range(parts):
            yield b"%b/%d" % (key, part), body[part * part_bytes : (part + 1) * part_bytes], None
        if entry.time_us != time_us:
            time_us, time = entry.time_us, ("ce_time", from_us(entry.time_us).isoformat().encode())
        stream, link = entry.stream.hex(), entry.link.hex()
        envelope = _Envelope(
            _RECORD_FORMAT, tenant, log, entry.seq, entry.epoch, bool(entry.ends_batch), stream, entry.version,
            entry.type, entry.schema, entry.time_us, entry.key_digest.hex() if entry.key_digest else None,
            entry.body_digest.hex(), link, parts,
        )  # fmt: skip
        own = [
            ("ce_id", f"{entry.epoch}-{entry.seq}-{link[:16]}".encode()),
            ("ce_type", f"deedlog.{entry.type}".encode()),
            ("ce_subject", stream.encode()),
            time,
        ]
        yield key, _encode(envelope), shared + own


def tombstones(prefix: bytes, seq: int, parts: int) -> Iterator[Record]:
    """The records that remove an event's body, and leave its envelope."""
    return ((b"%b%d/%d" % (prefix, seq, part), None, None) for part in range(parts))


def seq_in(record: Any, prefix: bytes) -> int | None:
    """The record's sequence number, if it is an envelope whose key starts with `prefix`."""
    is_ours = record.value is not None and (record.key or b"").startswith(prefix)
    return int(rest) if is_ours and (rest := record.key[len(prefix) :]).isdigit() else None


class Assembler:
    """Joins one partition's records into entries. A new assembler can go on from the offset `resume_at`."""

    def __init__(self) -> None:
        self.resume_at: int | None = None
        self._key, self._parts = b"", list[bytes]()

    def take(self, records: Iterable[Any]) -> Iterator[RelayedEntry]:
        for record in records:
            key = record.key or b""
            depth = key.count(b"/")
            if record.value is None or depth not in (2, 3):
                continue  # A tombstone, or not ours. A missing event shows in the chain.
            if depth == 2:
                relayed = _decode_entry(record, self._parts if key == self._key else [])
                self._key, self._parts, self.resume_at = b"", [], record.offset + 1
                yield relayed
            elif (owner := key.rpartition(b"/")[0]) == self._key:
                self._parts.append(record.value)
            else:
                self._key, self._parts = owner, [record.value]


def _decode_entry(record: Any, parts: list[bytes]) -> RelayedEntry:
    try:
        it = _decode(record.value)
        if it.format > _RECORD_FORMAT:
            raise newer_format(record.topic)
        # Compaction may have taken only some parts of an erased body so far.
        body = b"".join(parts) if it.parts and len(parts) == it.parts else None
        entry = Entry(
            it.seq, it.epoch, it.ends_batch, bytes.fromhex(it.stream), it.version, it.type, it.schema, it.time_us,
            bytes.fromhex(it.key_digest) if it.key_digest else None, bytes.fromhex(it.body_digest),
            bytes.fromhex(it.link), body,
        )  # fmt: skip
        return RelayedEntry(it.tenant, int(record.key.split(b"/")[1]), entry, not it.parts)
    except ValueError:
        raise unreadable(record) from None


def unreadable(record: Any) -> TopicError:
    return TopicError(
        f"The record at offset {record.offset} of {record.topic}, partition {record.partition}, is not as a relay "
        "writes it. Only the relay may write there; relay the store to a new topic."
    )


def newer_format(topic: str) -> NewerFormat:
    return NewerFormat(f"The topic {topic} is in a newer format than this deedlog reads. Upgrade deedlog.")


class Position(Struct, frozen=True, kw_only=True):
    """How far one tenant has been relayed.

    `offset` is that of its last record, and `history` rises when it is started over. Each span in `large` holds a first
    and a last event, and the most parts that any body between them has. An erased body is gone from the store, so
    nothing else could say how many tombstones it takes. `format` is that of the store that the events came from.
    """

    format: int = FORMAT_VERSION
    log: str
    history: int = 1
    partition: int
    offset: int = -1
    seq: int
    epoch: int
    link: str
    large: Spans = ()
    tombstoned_ms: int = 0  # When tombstones were last sent, or 0 once their segment has been closed.

    @property
    def head(self) -> Head:
        return Head(self.seq, self.epoch, bytes.fromhex(self.link))

    def most_parts(self, seq: int) -> int:
        return next((parts for first, last, parts in self.large if first <= seq <= last), 1)


class Positions(Struct):
    """The contents of the positions topic. `claim` names the relay that started last."""

    tenants: dict[str, Position] = {}
    claim: bytes | None = None


def with_large(spans: Spans, seq: int, parts: int) -> Spans:
    """Add a body of several parts.

    The closest spans are joined to keep the list short, which only costs some tombstones that have nothing to remove.
    """
    spans = (*spans, (seq, seq, parts))
    if len(spans) <= _MOST_SPANS:
        return spans
    at = min(range(len(spans) - 1), key=lambda index: spans[index + 1][1] - spans[index][0])
    (first, _, some), (_, last, more) = spans[at : at + 2]
    return (*spans[:at], (first, last, max(some, more)), *spans[at + 2 :])


def decode_position(record: Any) -> tuple[str, Position]:
    try:
        position = msgspec.json.decode(record.value, type=Position)
        if position.format > FORMAT_VERSION:
            raise newer_format(record.topic)
        bytes.fromhex(position.link + position.log)
        # Whatever is relayed from here on is in today's format.
        return check_tenant((record.key or b"").decode()), msgspec.structs.replace(position, format=FORMAT_VERSION)
    except ValueError:
        raise unreadable(record) from None
