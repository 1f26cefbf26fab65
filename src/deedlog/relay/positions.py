"""How far each tenant has been relayed. Part of the stored format: see docs/kafka.md.

Positions are records in a small topic beside the events, committed in the same transaction. So they say exactly
what a `read_committed` consumer can see, whatever was killed when.
"""

from typing import Any

import msgspec
from msgspec import Struct

from deedlog.events.envelope import FORMAT_VERSION, Head
from deedlog.events.limits import check_tenant
from deedlog.relay import records, scanning
from deedlog.relay.address import Address

CLAIM_KEY = b"/relay"  # No tenant can have this name.
_MOST_SPANS = 64

Spans = tuple[tuple[int, int, int], ...]


class Position(Struct, frozen=True, kw_only=True):
    """`offset` is that of the tenant's last record. `history` rises when the tenant is started over.

    `large` holds a first and a last event, and the most parts that any body between them has. An erased body is
    gone from the store, so nothing else could say how many tombstones it takes.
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
    tombstoned_ms: int = 0  # When, for as long as the tombstones may lie in the segment that is being written.

    @property
    def head(self) -> Head:
        return Head(self.seq, self.epoch, bytes.fromhex(self.link))

    def most_parts(self, seq: int) -> int:
        return next((parts for first, last, parts in self.large if first <= seq <= last), 1)


class Positions(Struct):
    """`claim` names the relay that started last."""

    tenants: dict[str, Position] = {}
    claim: bytes | None = None


def with_large(spans: Spans, seq: int, parts: int) -> Spans:
    """Stays short by joining the closest neighbours, which only costs some tombstones that have nothing to remove."""
    spans = (*spans, (seq, seq, parts))
    if len(spans) <= _MOST_SPANS:
        return spans
    at = min(range(len(spans) - 1), key=lambda index: spans[index + 1][1] - spans[index][0])
    (first, _, some), (_, last, more) = spans[at : at + 2]
    return (*spans[:at], (first, last, max(some, more)), *spans[at + 2 :])


def read(consumer: Any, address: Address, end: int | None = None) -> Positions:
    found = Positions()
    for page in scanning.pages(consumer, address, address.positions, 0, 0, end):
        for record in page:
            if record.key == CLAIM_KEY:
                found.claim = record.value
            elif record.value is not None:
                found.tenants.update([_decoded(record)])
    return found


def _decoded(record: Any) -> tuple[str, Position]:
    try:
        position = msgspec.json.decode(record.value, type=Position)
        if position.format > FORMAT_VERSION:
            raise records.newer_format(record.topic)
        bytes.fromhex(position.link + position.log)
        return check_tenant((record.key or b"").decode()), position
    except ValueError:
        raise records.unreadable(record) from None
