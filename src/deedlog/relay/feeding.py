"""One tenant's turn: its next whole batches, checked against the chain, go into the open transaction."""

from collections.abc import Iterator

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.envelope import FIRST_EPOCH, Entry
from deedlog.events.log_events import ErasureApplied
from deedlog.events.ranges import Ranges
from deedlog.relay import positions, records
from deedlog.relay.positions import Position
from deedlog.relay.records import Record
from deedlog.relay.sender import Sender
from deedlog.replay import verification
from deedlog.replay.reader import Reader

TRANSACTION_BYTES = 8 * 1024 * 1024
_CLEARED_AT_ONCE = 50_000


def beginning(sender: Sender, reader: Reader) -> Position:
    identity, partition = reader.log.identity, sender.partition_for(reader.log.tenant)
    link = identity.first_link.hex()
    return Position(log=identity.log_id.hex(), partition=partition, seq=0, epoch=FIRST_EPOCH, link=link)


def feed(sender: Sender, reader: Reader, at: Position, end: int) -> None:
    """It stops early when the transaction is full. If the store fails, what was sent can still be committed."""
    tenant, part_bytes = reader.log.tenant, sender.shape.part_bytes
    for page in verification.whole_batches(verification.entry_pages(reader.log, at.seq, end), at.head, end):
        large, last = at.large, page[-1]
        for entry in page:
            if len(entry.body or b"") > part_bytes:
                large = positions.with_large(large, entry.seq, records.part_count(entry, part_bytes))
        at = replace(at, seq=last.seq, epoch=last.epoch, link=last.link.hex(), large=large)
        sender.send(tenant, _records(tenant, at, page, _erased_by(page), part_bytes), at)
        if sender.uncommitted_bytes >= TRANSACTION_BYTES:
            return


def start_over(sender: Sender, reader: Reader, old: Position) -> None:
    """Tombstones every record of the history that is given up. Cut off, it can be done again."""
    tenant = reader.log.tenant
    prefix = records.key_prefix(tenant, old.history)

    def cleared(first: int) -> Iterator[Record]:
        for seq in range(first, min(first + _CLEARED_AT_ONCE, old.seq + 1)):
            yield from records.tombstones(prefix, seq, old.most_parts(seq))
            yield b"%b%d" % (prefix, seq), None, None

    for first in range(1, old.seq + 1, _CLEARED_AT_ONCE):
        sender.send(tenant, cleared(first), old)
        sender.commit()
    anew = replace(beginning(sender, reader), history=old.history + 1, partition=old.partition)
    # The tombstones' segment has still to be closed, or the broker would keep the old history.
    sender.send(tenant, (), replace(anew, tombstoned_ms=sender.positions[tenant].tombstoned_ms))
    sender.commit()


def _erased_by(page: list[Entry]) -> Ranges:
    """A purge is not among these: it moves a body, and the topic keeps its copy."""
    found = (codec.decode(entry).body for entry in page if entry.type == ErasureApplied.TYPE)
    return Ranges(pair for body in found if isinstance(body, ErasureApplied) for pair in body.ranges)


def _records(tenant: str, at: Position, page: list[Entry], erased: Ranges, part_bytes: int) -> Iterator[Record]:
    yield from records.of_entries(tenant, at.log, at.history, page, part_bytes)
    prefix = records.key_prefix(tenant, at.history)
    for seq in erased:
        yield from records.tombstones(prefix, seq, at.most_parts(seq))
