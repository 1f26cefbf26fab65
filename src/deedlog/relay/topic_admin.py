"""Creates the events topic and the positions topic, and refuses settings that would lose events or erasures."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import MIB
from deedlog.relay import clients
from deedlog.relay.address import Address

_PARTITIONS = 12
_DAY_MS = 86_400_000
_LEAST_BYTES = 8192
_LIMIT, _POLICY, _LAG, _AGE = "max.message.bytes", "cleanup.policy", "max.compaction.lag.ms", "segment.ms"
# Without a bound on the lag, a partition is compacted only once it has doubled, and erased content stays till then.
# Hosted brokers have minimums of their own, so each topic has a second choice of settings.
_EVENTS = ({_POLICY: "compact", _LAG: str(_DAY_MS)}, {_POLICY: "compact", _LAG: str(7 * _DAY_MS)})
# A relay reads all of this topic when it starts, and only closed segments are compacted. Confluent Cloud takes no
# segment under 50 MiB, so they are closed by age.
_POSITIONS = (
    {_POLICY: "compact", "segment.bytes": str(50 * MIB), _AGE: "600000", "delete.retention.ms": "600000"},
    {_POLICY: "compact", "segment.bytes": str(50 * MIB)},
)


class TopicLimits(Struct, frozen=True):
    """What a topic's settings allow. `most_bytes` is the largest batch, and a segment stays open for `segment_ms`."""

    partitions: int
    most_bytes: int
    segment_ms: int
    warnings: list[str]

    @property
    def part_bytes(self) -> int:
        return self.most_bytes - 2048  # Room for the key and the batch's header, and for compression that fails.


def ensure_topics(address: Address) -> TopicLimits:
    """Create whichever topics are missing, and check their settings."""
    copies = address.settings.get("replication_factor", -1)  # -1 is the broker's own default.
    errors = clients.library().errors
    wanted = {
        address.name: (address.settings.get("partitions", _PARTITIONS), _EVENTS),
        address.positions: (1, _POSITIONS),
    }
    with clients.admin(address) as admin:
        for name in wanted.keys() - _partition_counts(admin, address).keys():
            count, (preferred, second) = wanted[name]
            topic = {"num_partitions": count, "replication_factor": copies}
            with suppress(errors.TopicAlreadyExistsError):
                try:
                    admin.create_topics({name: topic | {"configs": preferred}})
                except (errors.PolicyViolationError, errors.InvalidConfigurationError):
                    admin.create_topics({name: topic | {"configs": second}})
        admin.wait_for_topics(list(wanted), address.timeout_s * 1000)
        settings = {name: _settings(admin, address, name) for name in wanted}
        partitions = _partition_counts(admin, address)[address.name]
    for name, found in settings.items():
        if found[_POLICY] != "compact":
            raise InvalidInput(
                f"The topic {name} has {_POLICY}={found[_POLICY]}. It needs just 'compact', or old events would be "
                "dropped and erasures would not reach it. Nothing was published."
            )
        if int(found[_LIMIT]) < _LEAST_BYTES:
            raise InvalidInput(f"The topic {name} needs a {_LIMIT} of {_LEAST_BYTES} or more. Nothing was published.")
    warnings = [f"The topic {address.name} has no {_LAG} of a year or less, so erased content may stay there."]
    lag_ms, age_ms = (int(settings[address.name][each]) for each in (_LAG, _AGE))
    most_bytes = min(MIB, *(int(each[_LIMIT]) for each in settings.values()))
    return TopicLimits(partitions, most_bytes, min(lag_ms, age_ms), warnings * (lag_ms > 366 * _DAY_MS))


def require(address: Address) -> None:
    """Raise NotFound unless both topics exist."""
    with clients.admin(address) as admin:
        if missing := sorted({address.name, address.positions} - _partition_counts(admin, address).keys()):
            raise NotFound(
                f"Kafka at {', '.join(address.brokers)} has no topic {missing[0]}. Nothing was written; "
                "`deedlog relay` makes it."
            )


def delete(address: Address) -> None:
    with clients.admin(address) as admin:
        if found := list(_partition_counts(admin, address)):
            admin.delete_topics(found)


def _partition_counts(admin: Any, address: Address) -> dict[str, int]:
    errors, found = clients.library().errors, {}
    for topic in admin.describe_topics([address.name, address.positions]):
        if (error := errors.for_code(topic["error_code"])) is errors.NoError:
            found[topic["name"]] = len(topic["partitions"])
        elif error is not errors.UnknownTopicOrPartitionError:
            raise error(topic["name"])
    return found


def _settings(admin: Any, address: Address, name: str) -> dict[str, str]:
    resource = clients.library().admin.ConfigResource("topic", name, [_LIMIT, _POLICY, _LAG, _AGE])
    found = admin.describe_configs([resource], config_filter="all").get("topic", {}).get(name, {})
    if _POLICY not in found:
        raise clients.unavailable(address, f"it does not show the settings of {name}, which takes DescribeConfigs")
    return {setting: each["value"] for setting, each in found.items()}
