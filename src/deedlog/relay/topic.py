"""Reads from a topic: a range of one partition, the relay's positions, or a tenant's events for a restore."""

import time
from collections.abc import Iterator
from typing import Any

from deedlog.events.errors import InvalidInput
from deedlog.events.ports import RelayedHead, RelayedPage
from deedlog.relay import clients, records, topic_admin
from deedlog.relay.address import Address
from deedlog.relay.records import CLAIM_KEY, Position, Positions, decode_position

_POLL_MS = 50
_GRACE_S = 2.0
_NEAR_RECORDS = 20_000


def read_partition(
    consumer: Any, address: Address, topic: str, number: int, start: int, end: int | None
) -> Iterator[list[Any]]:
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
    """An offset a little before the records of the event that follows `seq`, found by binary search."""
    low, high = 0, end
    while seq and high - low > _NEAR_RECORDS:
        middle = (low + high) // 2
        onward = (
            record for page in read_partition(consumer, address, address.name, number, middle, high) for record in page
        )
        found = next(((at, each.offset) for each in onward if (at := records.seq_in(each, prefix))), None)
        low, high = (found[1], high) if found and found[0] <= seq else (low, middle)
    return low


def read_positions(consumer: Any, address: Address, end: int | None = None) -> Positions:
    found = Positions()
    for page in read_partition(consumer, address, address.positions, 0, 0, end):
        for record in page:
            if record.key == CLAIM_KEY:
                found.claim = record.value
            elif record.value is not None:
                found.tenants.update([decode_position(record)])
    return found


class Topic:
    """A Kafka topic to relay to or restore from. `url` is kafka://HOST:PORT/NAME. Making one connects to nothing.

    Each of the `settings` can also be given in the environment, as DEEDLOG_KAFKA_ and its name in capitals. No password
    goes in the URL, or is ever printed.

    - `security_protocol` is PLAINTEXT by default, or else SSL, SASL_PLAINTEXT or SASL_SSL.
    - For TLS, as in kafka-python: `ssl_cafile`, `ssl_certfile`, `ssl_keyfile`, `ssl_password`, `ssl_crlfile`,
      `ssl_check_hostname` and, only in Python, `ssl_context`.
    - For SASL: `sasl_mechanism`, `sasl_plain_username`, `sasl_plain_password`, `sasl_kerberos_service_name`,
      `sasl_kerberos_domain_name` and, only in Python, `sasl_oauth_token_provider`. PLAIN over TLS is what is tested.
    - `compression_type` is none by default, or else gzip, or with their libraries snappy, lz4 or zstd.
    - `partitions` (12) and `replication_factor` (the broker's default) are for a new topic. Use 3 replicas for a copy
      that you rely on.
    - `timeout_ms` (30,000) is how long to wait for a broker, and `session_timeout_ms` (10,000) for a dead consumer.

    A relay reads all of NAME.positions when it starts. To keep that short, it creates that topic with a `segment.bytes`
    of 50 MiB and, if the broker allows, a `segment.ms` and a `delete.retention.ms` of 10 minutes.
    """

    def __init__(self, url: str, **settings: Any) -> None:
        self.address = Address(url, settings)
        self._positions: dict[str, Position] = {}
        self.location, self.name = url, self.address.name

    def __repr__(self) -> str:
        return f"<topic {self.location}>"

    def heads(self) -> dict[str, RelayedHead]:
        """The last event that has been relayed, for each tenant."""
        topic_admin.require(self.address)
        with clients.consumer(self.address) as consumer:
            self._positions = read_positions(consumer, self.address).tenants
        return {name: RelayedHead(bytes.fromhex(at.log), at.head) for name, at in self._positions.items() if at.seq}

    def pages(self, tenant: str, after: int) -> Iterator[RelayedPage]:
        """A tenant's entries, up to where `heads` last found it. `deedlog.restore` reads and checks them."""
        address, at = self.address, self._positions[tenant]
        prefix, assembler, end = records.key_prefix(tenant, at.history), records.Assembler(), at.offset + 1
        with clients.consumer(address) as consumer:
            start = offset_before(consumer, address, at.partition, prefix, after, end)
            for page in read_partition(consumer, address, address.name, at.partition, start, end):
                own = assembler.take(record for record in page if (record.key or b"").startswith(prefix))
                if found := [each for each in own if each.entry.seq > after]:
                    withheld = [each.entry.seq for each in found if each.was_withheld]
                    yield RelayedPage([each.entry for each in found], withheld)


def address_of(topic: Topic | str) -> Address:
    if not isinstance(topic, Topic | str):
        raise InvalidInput(f"A topic is a Topic or a kafka:// URL, not {type(topic).__name__}. Nothing was written.")
    return topic.address if isinstance(topic, Topic) else Address(topic, {})
