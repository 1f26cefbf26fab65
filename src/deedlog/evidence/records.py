"""The JSON of signed heads and bundles, and the bytes that are signed. Specified in docs/evidence.md."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from deedlog.events.limits import MAX_NAME_BYTES, MAX_SEQ, MIB, TENANT_PATTERN
from deedlog.evidence.keys import statement

FORMAT = 1
MOST_LINE_BYTES = 128 * MIB

Number = Annotated[int, Meta(ge=-MAX_SEQ, le=MAX_SEQ)]
Count = Annotated[int, Meta(ge=0, le=MAX_SEQ)]
Hex16 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Hex64 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]
Tenant = Annotated[str, Meta(pattern=rf"\A{TENANT_PATTERN}\Z")]
Time = Annotated[str, Meta(pattern=r"\A[0-9T:.Z+-]{20,40}\Z")]
Name = Annotated[str, Meta(max_length=MAX_NAME_BYTES)]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """An unknown field is refused, or it would pass for something that was signed."""


class SignedHead(Record, frozen=True):
    """The holder of the key says that at `time` the log ended with this event."""

    format: Count
    tenant: Tenant
    log_id: Hex16
    seq: Count
    epoch: Count
    link: Hex32
    time: Time
    public_key: Hex32
    signature: Hex64


class Header(Record, frozen=True):
    deedlog_evidence: Count
    tenant: Tenant
    log_id: Hex16
    first: Count
    last: Count
    previous_link: Hex32
    conversation: Name | None
    time: Time
    public_key: Hex32


class Line(Record, frozen=True):
    seq: Count
    epoch: Number
    ends_batch: bool
    stream: Hex16
    version: Number
    type: Name
    schema: Number
    time_us: Number
    key_digest: Hex16 | None
    body_digest: Hex32
    link: Hex32
    absent: Literal["erased", "withheld"] | None
    body: str | None  # A string, because parsing and writing it again would not give the bytes that were hashed.


class Seal(Record, frozen=True):
    signature: Hex64


def head_statement(head: SignedHead) -> bytes:
    log_id, link, public_key = map(bytes.fromhex, (head.log_id, head.link, head.public_key))
    return statement(
        "deedlog head", head.format, head.tenant, log_id, head.seq, head.epoch, link, head.time, public_key
    )


def bundle_statement(header: Header, end_link: bytes, lines_digest: bytes) -> bytes:
    """The digest of the lines covers the header, and which bodies are absent and why."""
    return statement("deedlog evidence", header.deedlog_evidence, header.first, header.last, end_link, lines_digest)
