"""The relay's connection to its topic. After any error it is thrown away, and the next one reads the positions.

Nothing is published twice or skipped, because records and positions commit together. All relays of a topic share one
transactional id. So a new connection first has the broker end any transaction that an earlier one left open and fence
that one off, and only then reads the positions.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from deedlog.events.errors import TopicError
from deedlog.relay import clients, patches, records, topic_admin
from deedlog.relay.address import Address
from deedlog.relay.records import Position, Positions, Record
from deedlog.relay.topic import read_positions
from deedlog.relay.topic_admin import TopicLimits

# kafka-python buffers without limit, so the bound on memory is ours.
_MOST_UNCONFIRMED_RECORDS = 20_000
_MOST_UNCONFIRMED_BYTES = 16 * 1024 * 1024
# Long, for an erasure of millions of events. Nobody else writes to the topic, so an open one holds nothing up.
_TRANSACTION_TIMEOUT_MS = 600_000
_ROLL_KEY = b"/roll"


class Sender:
    """Sends records in Kafka transactions. `positions` holds each tenant's committed position."""

    def __init__(self, address: Address, limits: TopicLimits, producer: Any) -> None:
        self.limits = limits
        self.positions: dict[str, Position] = {}
        self.uncommitted_bytes = 0
        self._address, self._producer = address, producer
        self._is_open = False
        self._moved: dict[str, tuple[Position, Any]] = {}
        self._tombstoned: set[str] = set()
        self._unconfirmed: list[Any] = []
        self._unconfirmed_bytes = 0

    def partition_for(self, tenant: str) -> int:
        """The partition that Kafka's own partitioner would choose. The position keeps it, in case more are added."""
        hashed: int = clients.library().partitioner.murmur2(tenant.encode())
        return (hashed & 0x7FFFFFFF) % self.limits.partitions

    def send(self, tenant: str, records: Iterable[Record], then: Position) -> None:
        """Add records to the open transaction. `then` is the tenant's position once they commit."""
        self._begin()
        send, last = patches.fast_send(self._producer, self._address.name, then.partition), None
        for key, value, headers in records:
            self._unconfirmed.append(last := send(key, value, headers))
            self._unconfirmed_bytes += (size := len(value or key))
            self.uncommitted_bytes += size
            if value is None:
                self._tombstoned.add(tenant)
            if self._unconfirmed_bytes > _MOST_UNCONFIRMED_BYTES or len(self._unconfirmed) > _MOST_UNCONFIRMED_RECORDS:
                self._confirm()
        self._moved[tenant] = (then, last)

    def commit(self) -> None:
        if not self._is_open:
            return
        self._confirm()
        moved = {
            tenant: replace(then, offset=last.value.offset) if last else then
            for tenant, (then, last) in self._moved.items()
        }
        moved |= {tenant: replace(moved[tenant], tombstoned_ms=_now_ms()) for tenant in self._tombstoned}
        for tenant, position in moved.items():
            self._send_to_positions(tenant.encode(), msgspec.json.encode(position))
        self._confirm()
        clients.call_with_timeout(self._address, self._producer.commit_transaction)
        self.positions |= moved
        self._is_open, self._moved, self._tombstoned, self.uncommitted_bytes = False, {}, set(), 0

    def close_old_segments(self) -> None:
        """Send one more record to each partition whose tombstones may still be in an open segment.

        Kafka never compacts the segment that it is writing, and closes one only when a later record arrives. Without
        this, an erasure would never take effect on a partition that has gone quiet.
        """
        written_before = _now_ms() - self.limits.segment_ms
        for tenant, at in self.positions.items():
            if 0 < at.tombstoned_ms < written_before:
                self.send(tenant, (), replace(at, tombstoned_ms=0))
                self._unconfirmed.append(self._producer.send(self._address.name, None, _ROLL_KEY, None, at.partition))
        self.commit()

    def claim(self, name: bytes) -> int:
        """Fence off earlier relays and record this one's name. Returns the offset that follows that record."""
        clients.call_with_timeout(self._address, self._producer.init_transactions)
        self._begin()
        sent = self._send_to_positions(records.CLAIM_KEY, name)
        self.commit()
        return int(sent.value.offset) + 1

    def _begin(self) -> None:
        if not self._is_open:
            self._producer.begin_transaction()
            self._is_open = True

    def _send_to_positions(self, key: bytes, value: bytes) -> Any:
        self._unconfirmed.append(sent := self._producer.send(self._address.positions, value, key, None, 0))
        return sent

    def _confirm(self) -> None:
        """Wait for every send, and raise if one failed. `flush` alone does not raise for that."""
        self._producer.flush(self._address.timeout_s)
        for sent in self._unconfirmed:
            if not sent.succeeded():
                sent.get(self._address.timeout_s)
        self._unconfirmed, self._unconfirmed_bytes = [], 0


@contextmanager
def connect(address: Address, name: bytes, has_claimed: bool) -> Iterator[Sender]:
    """Connect and claim the topic. A relay that `has_claimed` it before gives way to any that has claimed it since."""
    limits = topic_admin.ensure_topics(address)
    transactions = {"transactional_id": f"deedlog.{address.name}", "transaction_timeout_ms": _TRANSACTION_TIMEOUT_MS}
    with clients.producer(address, limits.most_bytes, **transactions) as producer:
        sender = Sender(address, limits, producer)
        with clients.consumer(address) as consumer:
            _check_may_claim(consumer, address, limits, name if has_claimed else None)
            found = read_positions(consumer, address, sender.claim(name))
            _check_nothing_is_lost(address, found, _ends(consumer, address, limits))
        sender.positions = found.tenants
        yield sender


def _check_may_claim(consumer: Any, address: Address, limits: TopicLimits, name: bytes | None) -> None:
    # Being fenced proves nothing: the broker also fences a transaction that an outage has made too old.
    if name is not None and read_positions(consumer, address).claim not in (name, None):
        raise TopicError(
            f"Another relay has taken over {address.url}, so this one has stopped. Nothing was published twice. "
            "A topic takes one relay at a time."
        )
    own = clients.library().TopicPartition(address.positions, 0)
    if not consumer.end_offsets([own])[own] and any(_ends(consumer, address, limits).values()):
        raise TopicError(
            f"The topic {address.name} holds records, and {address.positions} does not say whose. Nothing was "
            "published; relay to a new topic."
        )


def _check_nothing_is_lost(address: Address, found: Positions, ends: dict[int, int]) -> None:
    for tenant, position in found.tenants.items():
        if position.offset >= ends.get(position.partition, 0):
            raise TopicError(
                f"The topic {address.name} has lost events of {tenant!r} that were relayed to it. Nothing was "
                f"published; relay to a new topic, or delete both it and {address.positions}."
            )


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _ends(consumer: Any, address: Address, limits: TopicLimits) -> dict[int, int]:
    partitions = [clients.library().TopicPartition(address.name, number) for number in range(limits.partitions)]
    return {each.partition: end for each, end in consumer.end_offsets(partitions).items()}
