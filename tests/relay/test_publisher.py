import json
import re
import ssl
import subprocess
from datetime import datetime
from hashlib import sha256

import pytest
from kafka import KafkaProducer

import deedlog
from deedlog import relay
from deedlog.relay import tenant_pool
from tests.relay.conftest import require_jars
from tests.relay.topics import ON_TWO_PARTITIONS, Background, chat, kill_relay, links, running, status, until
from tests.support import kafka
from tests.support.processes import command_json
from tests.support.world import said

BIG = [2**53 + 1, 2**64, -(2**70)]


def test_each_tenant_is_published_in_order_as_cloud_events(desk, topic):
    for tenant in ON_TWO_PARTITIONS:
        chat(desk, 120, tenant)
    with deedlog.open(desk, ON_TWO_PARTITIONS[0]) as mem:
        mem.conversation("c").append(said("nul \0 and 退款") | {"big": BIG})
        event = list(mem.events())[-1]

    found = command_json("relay", "--once", "--store", desk, "--topic", topic.url)

    assert [(each["tenant"], each["events"], each["error"]) for each in found] == [
        (ON_TWO_PARTITIONS[0], 121, None),
        (ON_TWO_PARTITIONS[1], 120, None),
    ]
    assert all(topic.holds(desk, tenant) for tenant in ON_TWO_PARTITIONS)
    records = {each.key.decode(): each for each in topic.records()}
    assert len({(key.split("/")[0], each.partition) for key, each in records.items()}) == 2
    assert len({each.partition for each in records.values()}) == 2
    envelope, body = records[f"{ON_TWO_PARTITIONS[0]}/1/121"], records[f"{ON_TWO_PARTITIONS[0]}/1/121/0"]
    headers, fields = {name: value.decode() for name, value in envelope.headers}, json.loads(envelope.value)
    assert datetime.fromisoformat(headers.pop("ce_time")) == event.time
    assert headers == {
        "ce_specversion": "1.0",
        "ce_id": f"1-121-{event.link.hex()[:16]}",
        "ce_source": f"/deedlog/{ON_TWO_PARTITIONS[0]}/{fields['log']}",
        "ce_type": "deedlog.message.added",
        "ce_subject": event.stream.hex(),
        "ce_partitionkey": ON_TWO_PARTITIONS[0],
        "content-type": "application/json",
    }
    assert (body.offset + 1, sha256(body.value).hexdigest()) == (envelope.offset, fields["body_digest"])
    assert json.loads(body.value)["message"] == said("nul \0 and 退款") | {"big": BIG}
    assert (status(desk, ON_TWO_PARTITIONS[0]).seq, status(desk, ON_TWO_PARTITIONS[0]).lag) == (121, 0)
    assert topic.publish(desk)[ON_TWO_PARTITIONS[0]].events == 0


def test_apaches_console_consumer_reads_it(desk, topic):
    require_jars()
    chat(desk, 3)
    topic.publish(desk)
    options = "--from-beginning --isolation-level read_committed --max-messages 6 --timeout-ms 60000"
    shown = "--formatter-property print.key=true --formatter-property print.headers=true"
    main = "org.apache.kafka.tools.consumer.ConsoleConsumer"
    line = kafka.java(main, "--bootstrap-server", topic.brokers, "--topic", topic.name, *f"{options} {shown}".split())
    rows = [row.split("\t") for row in subprocess.run(line, capture_output=True, text=True).stdout.splitlines()]

    assert [key for _, key, _ in rows] == [f"default/1/{seq}{part}" for seq in (1, 2, 3) for part in ("/0", "")]
    assert [(json.loads(value)["seq"], json.loads(value)["link"]) for *_, value in rows[1::2]] == links(desk)
    assert [json.loads(value)["message"]["content"] for *_, value in rows[::2]] == ["hello 0", "hello 1", "hello 2"]
    assert all("ce_type:deedlog.message.added" in headers for headers, *_ in rows[1::2])


def test_kills_before_and_after_a_commit_lose_and_repeat_nothing(desk, topic):
    for step in (3, 4, 3):
        chat(desk, 100)
        kill_relay(desk, topic, step)
    assert topic.publish(desk)["default"].events == 100

    assert topic.holds(desk)
    assert len(topic.envelopes(isolation="read_uncommitted")) == 500  # So two kills did leave records behind.


def test_a_second_relay_stops_the_first(desk, topic):
    chat(desk, 10)
    with Background(relay.publish, desk, topic.url) as first:
        until(lambda: status(desk) and status(desk).seq == 10)
        with Background(relay.publish, desk, topic.url) as second:
            until(lambda: chat(desk, 5) and first.outcome)
            assert topic.holds(desk)

    assert isinstance(first.outcome, relay.TopicError) and "Another relay has taken over" in str(first.outcome)
    assert second.outcome[0].error is None


def test_appends_go_on_while_the_broker_is_dead_and_the_relay_catches_up(desk, broker, topic, monkeypatch):
    monkeypatch.setenv("DEEDLOG_KAFKA_TIMEOUT_MS", "5000")
    chat(desk, 10)
    with running("relay", "--store", desk, "--topic", topic.url, "--json") as process:
        until(lambda: status(desk) and status(desk).seq == 10)
        chat(desk, 3000)
        broker.kill()
        try:
            chat(desk, 100)
            chat(desk, 7, "newcomer")
            assert "The relay keeps trying" in process.stderr.readline()
            assert status(desk).lag >= 100
            assert until(lambda: status(desk, "newcomer")).lag == 7
        finally:
            broker.start()
        until(lambda: status(desk).lag == status(desk, "newcomer").lag == 0)
        process.terminate()
        out, _ = process.communicate()

    assert (process.returncode, [each["events"] for each in json.loads(out)]) == (0, [3110, 7])
    assert topic.holds(desk) and topic.holds(desk, "newcomer")


def test_more_tenants_than_are_kept_open_are_followed(store, topic, monkeypatch):
    monkeypatch.setattr(tenant_pool, "_MOST_OPEN", 2)
    names = [f"t{number}" for number in range(5)]
    for name in names[:4]:
        chat(store, 3, name)
    with Background(relay.publish, store, topic.url) as background:
        until(lambda: all(status(store, name) and status(store, name).seq == 3 for name in names[:4]))
        for name in names:
            chat(store, 2, name)
        assert all(topic.holds(store, name) for name in names)
    assert ([each.events for each in background.outcome], background.reports) == ([5, 5, 5, 5, 2], [])


def test_a_damaged_tenant_is_not_published_and_the_others_are(sqlite_place, topic):
    store = sqlite_place.location
    chat(store, 3), chat(store, 3, "other")
    sqlite_place.tamper("UPDATE events SET body = CAST('{}' AS BLOB) WHERE seq = 2")

    found = topic.publish(store)

    assert "Event 2 is missing or not as it was written" in found["default"].error
    assert topic.holds(store, "other") and topic.links() == []


def test_a_send_that_fails_commits_nothing(desk, topic, monkeypatch):
    topic.create(**{"max.message.bytes": "20000"})
    chat(desk, 1, text="x" * 50_000)
    with monkeypatch.context() as patch, pytest.raises(relay.TopicError, match="MessageSizeTooLarge"):
        patch.setattr(
            "deedlog.relay.topic_admin.TopicLimits.part_bytes", 60_000
        )  # As if the limit had just been lowered.
        topic.publish(desk)
    assert topic.publish(desk)["default"].events == 1
    assert topic.holds(desk)


def test_tls_and_sasl_come_from_the_environment(desk, broker, topic, monkeypatch):
    chat(desk, 2)
    url = f"kafka://{broker.secure_address}/{topic.name}"
    login = {"SASL_MECHANISM": "PLAIN", "SASL_PLAIN_USERNAME": "relay", "SASL_PLAIN_PASSWORD": kafka.PASSWORD}
    for name, value in (login | {"SECURITY_PROTOCOL": "SASL_SSL", "SSL_CAFILE": str(broker.certificate)}).items():
        monkeypatch.setenv(f"DEEDLOG_KAFKA_{name}", value)

    relay.publish(desk, url, once=True)
    assert topic.holds(desk)

    def refusal(**settings):
        with pytest.raises(relay.TopicError) as refused:
            relay.Topic(url, timeout_ms=700, **settings).heads()
        assert kafka.PASSWORD not in str(refused.value) and "not-this-one" not in str(refused.value)
        return str(refused.value)

    # On a busy machine, a try can run out of time before it is refused.
    until(lambda: re.search("wrong user, password|Authentication", refusal(sasl_plain_password="not-this-one")))
    monkeypatch.delenv("DEEDLOG_KAFKA_SSL_CAFILE")
    wrapped, wrap = [], ssl.SSLContext.wrap_socket

    def keeping(*args, **kwargs):
        wrapped.append(wrap(*args, **kwargs))
        return wrapped[-1]

    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", keeping)
    until(lambda: "CERTIFICATE_VERIFY_FAILED" in refusal())
    assert {each.fileno() for each in wrapped} == {-1}


def test_topics_that_cannot_keep_the_promises_are_refused(desk, topic):
    chat(desk, 2)
    topic.create(**{"cleanup.policy": "compact,delete"})
    with pytest.raises(deedlog.InvalidInput, match="It needs just 'compact'"):
        topic.publish(desk)

    def delete(name):
        with topic.admin() as admin:
            admin.delete_topics([name])
            until(lambda: name not in admin.list_topics())

    delete(topic.name)
    topic.publish(desk)
    delete(topic.name)
    with pytest.raises(relay.TopicError, match="has lost events of 'default'"):
        topic.publish(desk)
    delete(f"{topic.name}.positions")
    with KafkaProducer(bootstrap_servers=topic.brokers) as producer:
        producer.send(topic.name, b"someone's", b"key").get(30)
    with pytest.raises(relay.TopicError, match="does not say whose"):
        topic.publish(desk)
