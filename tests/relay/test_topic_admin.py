"""The topics that the relay makes. A hosted broker's policy is stood in for, in front of the real broker."""

import pytest
from kafka import KafkaAdminClient
from kafka.errors import PolicyViolationError

from deedlog.events.errors import TopicError
from deedlog.relay import topic_admin
from deedlog.relay.address import Address
from tests.relay.topics import chat

HOUR_MS, SEGMENT = 3_600_000, {"segment.bytes": 52_428_800}


def demand(monkeypatch, least):
    create, refused = KafkaAdminClient.create_topics, []

    def checked(admin, topics, **options):
        for name, value in (each for topic in topics.values() for each in topic["configs"].items()):
            if name in least and int(value) < least[name]:
                refused.append(name)
                raise PolicyViolationError(f"{name} is under {least[name]}")
        return create(admin, topics, **options)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", checked)
    return refused


@pytest.mark.parametrize(
    ("more", "hours"), [({}, 24), ({"segment.ms": 4 * HOUR_MS, "max.compaction.lag.ms": 168 * HOUR_MS}, 168)]
)
def test_a_brokers_minimums_are_met_and_compaction_stays_due(desk, topic, monkeypatch, more, hours):
    refused = demand(monkeypatch, SEGMENT | more)
    chat(desk, 2)
    topic.publish(desk)
    limits = topic_admin.ensure_topics(Address(topic.url, {}))
    assert topic.holds(desk)
    assert (set(refused), limits.segment_ms, limits.warnings) == (set(more), hours * HOUR_MS, [])


def test_a_broker_that_would_keep_erased_content_for_over_a_week_is_not_used(desk, topic, monkeypatch):
    demand(monkeypatch, {"max.compaction.lag.ms": 169 * HOUR_MS})
    chat(desk, 1)
    with pytest.raises(TopicError, match=r"max\.compaction\.lag\.ms is under"):
        topic.publish(desk)
