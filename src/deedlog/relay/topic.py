"""A topic, and reading it back as the source that a restore rolls forward from."""

from collections.abc import Iterator
from typing import Any

from deedlog.events.errors import InvalidInput
from deedlog.events.ports import RelayedHead, RelayedPage
from deedlog.relay import clients, positions, provisioning, records, scanning
from deedlog.relay.address import Address
from deedlog.relay.positions import Position


class Topic:
    """`url` is kafka://HOST:PORT/NAME. Making one connects to nothing.

    `settings` are kafka-python's for TLS and SASL, such as `sasl_plain_password`. Each can also be given in the
    environment, as DEEDLOG_KAFKA_SASL_PLAIN_PASSWORD.
    """

    def __init__(self, url: str, **settings: Any) -> None:
        self._address = Address(url, settings)
        self._positions: dict[str, Position] = {}
        self.location, self.name = url, self._address.name

    def __repr__(self) -> str:
        return f"<topic {self.location}>"

    def heads(self) -> dict[str, RelayedHead]:
        """The last event that has been relayed, for each tenant."""
        provisioning.require(self._address)
        with clients.consumer(self._address) as consumer:
            self._positions = positions.read(consumer, self._address).tenants
        return {name: RelayedHead(bytes.fromhex(at.log), at.head) for name, at in self._positions.items() if at.seq}

    def pages(self, tenant: str, after: int) -> Iterator[RelayedPage]:
        """For `deedlog.restore`, which checks them. They end where `heads` last found the tenant."""
        address, at = self._address, self._positions[tenant]
        prefix, assembler, end = records.key_prefix(tenant, at.history), records.Assembler(), at.offset + 1
        with clients.consumer(address) as consumer:
            start = scanning.offset_before(consumer, address, at.partition, prefix, after, end)
            for page in scanning.pages(consumer, address, address.name, at.partition, start, end):
                own = assembler.take(record for record in page if (record.key or b"").startswith(prefix))
                if found := [each for each in own if each.entry.seq > after]:
                    withheld = [each.entry.seq for each in found if each.was_withheld]
                    yield RelayedPage([each.entry for each in found], withheld)


def address_of(topic: Topic | str) -> Address:
    if not isinstance(topic, Topic | str):
        raise InvalidInput(f"A topic is a Topic or a kafka:// URL, not {type(topic).__name__}. Nothing was written.")
    return topic._address if isinstance(topic, Topic) else Address(topic, {})
