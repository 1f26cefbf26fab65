"""Restoring from a topic."""

import json
import shutil
import stat
from contextlib import suppress
from datetime import timedelta

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import PolicyViolationError

import deedlog
from deedlog import relay
from deedlog.relay import tenant_relay
from deedlog.relay import topic as topic_module
from deedlog.testing.northstar import cases, entry
from tests.relay.topics import chat, links, status, until
from tests.support.processes import command, command_json
from tests.support.stores import files_holding
from tests.support.world import ask


def test_a_backup_and_then_the_topic_reach_the_last_event_relayed(place, topic, billing, tmp_path):
    store, backup, refund = place.location, tmp_path / "backup", billing.refund(approval=True)
    chat(store, 3, name="private", user="cust-7", text="quetzal")
    deedlog.backup(store, backup)
    chat(store, 2, name="private", user="cust-7", text="quetzal")
    with deedlog.open(store) as mem:
        mem.approve(ask(mem.run("r"), refund), by="reviewer")
        topic.publish(store)
        mem.forget(user="cust-7")
    topic.publish(store)
    relayed = links(store)
    chat(store, 1, text="never relayed")
    place.wipe()

    (restored,) = command_json("restore", backup, "--topic", topic.url, "--store", store)

    assert (restored["offset"], restored["link"]) == relayed[-1]
    assert (restored["rolled_forward"], restored["epoch"]) == (len(relayed) - 3, 2)
    assert not place.files_holding("quetzal")
    with deedlog.open(store) as mem:
        assert [event.type for event in mem.events()][len(relayed) :] == ["store.restored"]
        assert mem.verify().ok and mem.conversation("private").messages() == []
        assert [each.by for each in mem.approvals("granted")] == ["reviewer"]
    assert status(store).lag == 1
    assert topic.publish(store)["default"].events == 1
    assert topic.holds(store) and topic.envelopes()[-1]["epoch"] == 2


def test_the_topic_alone_needs_the_secrets(desk, topic, tmp_path):
    keyring, backup = tmp_path / "keyring", tmp_path / "backup"
    chat(desk, 2)
    deedlog.backup(desk, backup)
    chat(desk, 4), chat(desk, 5, "newcomer")
    topic.publish(desk, keyring=keyring)
    secret = json.loads(keyring.read_text().splitlines()[0])["secret"]
    written = b"".join(record.value for record in topic.records())
    assert secret.encode() not in written and bytes.fromhex(secret) not in written
    assert stat.S_IMODE(keyring.stat().st_mode) == 0o600

    with pytest.raises(deedlog.InvalidInput, match="secret of 'newcomer' is not on the topic"):
        deedlog.restore(backup, tmp_path / "a", topic=relay.Topic(topic.url))
    assert not (tmp_path / "a").exists()

    said = command("restore", topic.url, "--keyring", keyring, "--store", tmp_path / "a").stdout
    assert "Restored newcomer to offset 5, from the topic" in said
    assert all(links(tmp_path / "a", name)[:-1] == links(desk, name) for name in ("default", "newcomer"))
    (found,) = deedlog.restore(
        relay.Topic(topic.url), tmp_path / "b", "default", keyring=backup / "manifest.json", at=5
    )
    assert (found.offset, found.lost_seq, status(tmp_path / "b").is_stopped) == (2, 6, True)


def test_an_erasure_that_was_only_partly_relayed_is_recorded_and_reported(desk, topic, tmp_path, monkeypatch):
    chat(desk, 3, user="cust-7", text="quetzal"), chat(desk, 2, name="other")
    with deedlog.open(desk) as mem:
        mem.forget(user="cust-7")
    feed = tenant_relay.send_events

    def feed_until_the_store_is_lost(sender, reader, at, end):
        feed(sender, reader, at, 5)
        raise deedlog.StoreUnavailable("It is gone.")

    monkeypatch.setattr(tenant_relay, "send_events", feed_until_the_store_is_lost)
    assert topic.publish(desk, keyring=tmp_path / "keyring")["default"].seq == 5

    (found,) = deedlog.restore(relay.Topic(topic.url), tmp_path / "new", keyring=tmp_path / "keyring")

    assert (found.offset, found.erasures, found.pending) == (5, 1, [])
    assert "only partly applied" in found.warnings[0]
    with deedlog.open(tmp_path / "new") as mem:
        assert mem.verify().ok and len(mem.conversation("other").messages()) == 2
    assert not files_holding(tmp_path / "new", "quetzal")


def test_bodies_that_came_back_from_an_archive_are_taken_from_the_topic(desk, topic, tmp_path):
    chat(desk, 3)
    with deedlog.open(desk) as mem:
        mem.conversation("c").close()
        mem.archive(tmp_path / "archive", older_than=timedelta(0), purge=True)
        mem.backup(tmp_path / "backup")
        mem.unarchive()
    topic.publish(desk)

    deedlog.restore(tmp_path / "backup", tmp_path / "new", topic=relay.Topic(topic.url))

    shutil.rmtree(tmp_path / "archive")
    with deedlog.open(tmp_path / "new") as mem:
        assert mem.verify().ok and len(mem.conversation("c").messages()) == 3


def test_only_the_part_past_the_backup_is_read(desk, topic, tmp_path, monkeypatch):
    monkeypatch.setattr(topic_module, "_NEAR_RECORDS", 50)
    topic.create()
    chat(desk, 400), chat(desk, 300, "neighbour")
    deedlog.backup(desk, tmp_path / "backup")
    chat(desk, 400)
    topic.publish(desk)
    starts, find = [], topic_module.offset_before
    monkeypatch.setattr(topic_module, "offset_before", lambda *given: starts.append(find(*given)) or starts[-1])

    deedlog.restore(tmp_path / "backup", tmp_path / "new", "default", topic=relay.Topic(topic.url))

    assert links(tmp_path / "new")[:-1] == links(desk)
    assert all(700 < start < 800 for start in starts) and starts


def test_another_history_or_a_damaged_topic_restores_nothing(desk, topic, tmp_path):
    topic.create()
    chat(desk, 2)
    shutil.copytree(desk, fork := tmp_path / "fork")
    chat(desk, 3)
    topic.publish(desk, keyring=tmp_path / "keyring")
    for count in (1, 9):  # A backup that is behind the topic, and then one that is ahead of it.
        chat(fork, count, text="another way")
        deedlog.backup(fork, tmp_path / "backup")
        with pytest.raises(deedlog.InvalidInput, match="hold different histories"):
            deedlog.restore(tmp_path / "backup", tmp_path / "new", topic=relay.Topic(topic.url))

    with topic.admin() as admin:
        position = next(record for record in topic.records() if record.key == b"default/1/1")
        admin.alter_configs([ConfigResource("topic", topic.name, {"cleanup.policy": "delete"})])
        until(lambda: _trimmed(admin, topic, position.offset))
    with pytest.raises(relay.TopicError, match="lacks the body of event 1, with no erasure"):
        deedlog.restore(relay.Topic(topic.url), tmp_path / "new", keyring=tmp_path / "keyring")
    assert not (tmp_path / "new").exists()


def _trimmed(admin, topic, offset):
    with suppress(PolicyViolationError):  # Until the broker has heard of the new policy.
        return admin.delete_records({TopicPartition(topic.name, 0): offset})


def test_the_drill_recovers_the_approval(topic, tmp_path, monkeypatch):
    every = cases.trials
    monkeypatch.setattr(cases, "trials", lambda *given: (trial for trial in every(*given) if trial.rolls_forward))

    result = entry.run(tmp_path / "out", only="F", topic=topic.url)

    assert result.ok, str(result)
    trials = [json.loads(path.read_text()) for path in (tmp_path / "out" / "evidence").glob("F-*.json")]
    assert len(trials) == 2
    for trial in trials:
        restore = trial["restore"]
        (approved_at,) = [seq for key, seq in restore["approved_before"].items() if "refund" in key]
        assert restore["backup"]["tenants"]["default"][-1]["head"] < approved_at <= restore["restored"]["offset"]
        assert "unapproved_effect" not in [each["kind"] for each in trial["report"]["findings"]]
    with topic.admin() as admin:
        until(lambda: not any(name.startswith(topic.name) for name in admin.list_topics()))
