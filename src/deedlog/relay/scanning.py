"""Reading a stretch of one partition."""

import time
from collections.abc import Iterator
from typing import Any

from deedlog.relay import clients, records
from deedlog.relay.address import Address

_POLL_MS = 50
_GRACE_S = 2.0
_NEAR_RECORDS = 20_000


def pages(consumer: Any, address: Address, topic: str, number: int, start: int, end: int | None) -> Iterator[list[Any]]:
    """The committed records from `start` to just before `end`, or else to the partition's end as it is now."""
    partition = clients.library().TopicPartition(topic, number)
    consumer.assign([partition])
    consumer.seek(partition, start)
    is_open_ended, moved_at, reached = end is None, time.monotonic(), start
    if end is None:
        end = consumer.end_offsets([partition])[partition]
    while reached < end:
        page = consumer.poll(_POLL_MS).get(partition, [])
        if wanted := [record for record in page if is_open_ended or record.offset < end]:
            yield wanted
        if (now_at := consumer.position(partition, _POLL_MS) or 0) > reached:
            reached, moved_at = now_at, time.monotonic()
        elif time.monotonic() - moved_at > address.timeout_s:
            raise clients.unavailable(address, f"partition {number} of {topic} gives nothing past offset {reached}")
    if is_open_ended:
        # A commit is acknowledged a moment before readers can see it. One that stays open is of a dead relay.
        written, deadline = consumer.highwater(partition) or 0, time.monotonic() + _GRACE_S
        while (consumer.position(partition, _POLL_MS) or 0) < written and time.monotonic() < deadline:
            yield consumer.poll(_POLL_MS).get(partition, [])


def offset_before(consumer: Any, address: Address, number: int, prefix: bytes, seq: int, end: int) -> int:
    """An offset a little before the records of the event that follows `seq`, found by halving."""
    low, high = 0, end
    while seq and high - low > _NEAR_RECORDS:
        middle = (low + high) // 2
        onward = (record for page in pages(consumer, address, address.name, number, middle, high) for record in page)
        found = next(((at, each.offset) for each in onward if (at := records.seq_in(each, prefix))), None)
        low, high = (found[1], high) if found and found[0] <= seq else (low, middle)
    return low
