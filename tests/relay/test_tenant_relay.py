"""What erasing, purging and starting over do to the topic, seen in the broker's own files."""

import secrets
import shutil
from datetime import timedelta

import deedlog
from deedlog import relay
from tests.relay.topics import EAGER_COMPACTION, Background, chat, kill_relay, links, status, until
from tests.support.processes import command
from tests.support.world import said


def wait_until_compacted(store, broker, topic, word):
    """Nothing more is appended. The relay alone has to get the broker to do it."""
    with Background(relay.publish, store, topic.url):
        until(lambda: not broker.files_holding(word.encode()))


def test_an_erasure_leaves_the_brokers_files_and_the_chain_still_reads(desk, broker, topic, tmp_path):
    topic.create(**EAGER_COMPACTION, **{"max.message.bytes": "16384", "delete.retention.ms": "0"})
    rare, kept = (f"word-{secrets.token_hex(8)}" for _ in range(2))
    chat(desk, 2, name="other", text=kept)
    chat(desk, 3, user="cust-7", text=rare)
    chat(desk, 1, user="cust-7", text=f"{rare} " * 5000)
    chat(desk, 1, name="other", text=f"{kept} " * 100_000)
    kill_relay(desk, topic, 3)  # Leaves a copy in a transaction that never commits.
    topic.publish(desk, keyring=tmp_path / "keyring")
    assert [each["parts"] for each in topic.envelopes()] == [1, 1, 1, 1, 1, 8, 154]
    assert broker.files_holding(rare.encode())

    with deedlog.open(desk) as mem:
        receipt = mem.forget(user="cust-7")
    assert any(topic.name in line and "compacted" in line for line in receipt.beyond_reach)
    topic.publish(desk)
    wait_until_compacted(desk, broker, topic, rare)

    def tombstones_are_gone():
        chat(desk, 1, name="other"), topic.publish(desk)
        return all(record.value is not None for record in topic.records())

    until(tombstones_are_gone)
    assert topic.holds(desk) and broker.files_holding(kept.encode())
    deedlog.restore(relay.Topic(topic.url), tmp_path / "new", keyring=tmp_path / "keyring")
    assert links(tmp_path / "new")[:-1] == links(desk)
    with deedlog.open(tmp_path / "new") as mem:
        assert mem.verify().ok and mem.conversation("c").messages() == []
        assert mem.conversation("other").messages()[2] == said(f"{kept} " * 100_000 + " 0")


def test_a_purge_takes_nothing_from_the_topic_and_purged_bodies_are_relayed(desk, topic, tmp_path):
    def purge(name):
        with deedlog.open(desk) as mem:
            mem.conversation(name).close()
            mem.archive(tmp_path / "archive", older_than=timedelta(0), purge=True)
            return mem.doctor().purged_bodies

    chat(desk, 3, name="early", text="early")
    topic.publish(desk)
    purge("early")
    chat(desk, 3, name="late", text="late")
    assert purge("late") >= 6

    (tmp_path / "archive").rename(tmp_path / "away")
    assert "archive" in topic.publish(desk)["default"].error
    (tmp_path / "away").rename(tmp_path / "archive")
    assert topic.publish(desk)["default"].error is None

    assert topic.holds(desk) and all(each["parts"] == 1 for each in topic.envelopes())
    values = [record.value for record in topic.records()]
    assert None not in values and b"early 2" in b"".join(values) and b"late 2" in b"".join(values)


def test_another_history_stops_the_relay_until_it_is_told_to_start_over(desk, broker, topic, tmp_path):
    topic.create(**EAGER_COMPACTION)
    lost = f"word-{secrets.token_hex(8)}"
    chat(desk, 3)
    deedlog.backup(desk, tmp_path / "backup")
    chat(desk, 5, text=lost)
    topic.publish(desk, keyring=tmp_path / "keyring")
    before = topic.links()
    shutil.rmtree(desk)
    deedlog.restore(tmp_path / "backup", desk)
    chat(desk, 9, text="another way")

    refusal = command("relay", "--store", desk, "--topic", topic.url, status=1).stderr
    assert "holds another history" in refusal and "--start-over" in refusal
    assert topic.links() == before and status(desk).is_stopped
    assert (
        "holds another history" in command("relay", "--status", "--store", desk, "--topic", topic.url, status=1).stdout
    )

    assert topic.publish(desk, "default", start_over=True)["default"].events == 13
    assert (status(desk).is_stopped, status(desk).lag) == (False, 0)
    deedlog.restore(relay.Topic(topic.url), tmp_path / "new", keyring=tmp_path / "keyring")
    assert links(tmp_path / "new")[:-1] == links(desk)
    assert [each.error for each in relay.consume(desk, topic.url, once=True)] == [None]
    wait_until_compacted(desk, broker, topic, lost)
    assert topic.holds(desk)


def test_the_segment_that_holds_a_given_up_historys_tombstones_is_closed(desk, topic):
    """The new history's records close it only if they happen to come late enough."""
    topic.create(**EAGER_COMPACTION)
    chat(desk, 2)
    topic.publish(desk)
    shutil.rmtree(desk)
    chat(desk, 1, text="another way")
    topic.publish(desk, "default", start_over=True)

    with Background(relay.publish, desk, topic.url):
        until(lambda: b"/roll" in [record.key for record in topic.records()], seconds=30)
