import pytest

import deedlog
from deedlog import relay
from deedlog.replay import relay_marks
from tests.support.world import said


def test_doctor_warns_of_a_relay_that_stays_behind_until_its_topic_is_retired(mem, store, clock):
    mem.conversation("c").extend([said("one"), said("two"), said("three")])
    relay_marks.note(mem._runtime.store.log, "events", 1)
    found = mem.doctor()
    assert ([(each.topic, each.seq, each.lag) for each in found.relays], found.warnings) == ([("events", 1, 2)], [])
    assert not any("events" in name for name in mem.guards())

    clock.advance(minutes=7)
    assert "2 events wait, the oldest for 7 minutes" in mem.doctor().warnings[0]

    assert relay.retire(store, "kafka://127.0.0.1/events") == ["default"]
    assert (mem.doctor().relays, mem.doctor().ok) == ([], True)
    assert not any("Kafka" in line for line in mem.forget(conversation="c").beyond_reach)
    with pytest.raises(deedlog.NotFound):
        relay.retire(store, "kafka://127.0.0.1/events")


def test_a_backup_remembers_the_topic(mem, tmp_path):
    mem.conversation("c").append(said("one"))
    relay_marks.note(mem._runtime.store.log, "events", 1)
    mem.backup(tmp_path / "backup")

    (restored,) = deedlog.restore(tmp_path / "backup", tmp_path / "new")

    assert "relayed to the topic events" in restored.warnings[0]
    with deedlog.open(tmp_path / "new") as new:
        assert any("Kafka topic events" in line for line in new.forget(conversation="c").beyond_reach)
