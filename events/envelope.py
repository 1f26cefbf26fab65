"""What goes into a store and what comes out, with bodies still as bytes."""

from msgspec import Struct

FORMAT_VERSION = 1
FIRST_EPOCH = 1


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
    """The batch is on disk. `seq` and `version` are those of its last event."""

    seq: int
    version: int


class Duplicate(Struct, frozen=True, gc=False):
    """The key is taken by the batch that starts at `seq`. Nothing was written."""

    seq: int


class Conflict(Struct, frozen=True, gc=False):
    """A stream was at another version. Nothing was written."""

    expected: int
    actual: int


Outcome = Committed | Duplicate | Conflict
