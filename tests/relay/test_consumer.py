import json
import os
from pathlib import Path

import pytest

import deedlog
from deedlog import relay
from deedlog.relay import clients
from deedlog.relay.records import of_entries
from deedlog.storage.sqlite.log import SqliteLog
from tests.relay.topics import ON_TWO_PARTITIONS, Background, chat, running, until


def _fold(state, event):
    if hasattr(event.body, "message"):
        if folder := os.environ.get("FOLDED_BY"):
            Path(folder, str(os.getpid())).touch()
        return {"count": state["count"] + 1, "last": event.body.message["content"]}
    return state


def _key(event):
    return getattr(event.body, "conversation", None)


words = deedlog.View("words", key=_key, fold=_fold, initial={"count": 0})


def stored(store, tenant="default", view=words):
    """The view's rows as they are, without bringing them up to date."""
    with (
        deedlog.open(store, tenant, views=[view], read_only=True) as mem,
        mem._runtime.store.views.reading() as session,
    ):
        rows = session.scan(f"{view.name}@{view.version}")
        return {row.key: json.loads(row.state)[0] for row in rows if row.table == view.name}


def count(store, tenant):
    return stored(store, tenant).get("c", {}).get("count")


def test_views_from_the_topic_equal_those_from_the_log(desk, topic, monkeypatch):
    chat(desk, 2500), chat(desk, 1, name="large", text="x" * 3_000_000)
    topic.publish(desk)
    os.remove(f"{desk}/default.views.db")
    read, most = SqliteLog.read, []
    with monkeypatch.context() as patch:
        patch.setattr(SqliteLog, "read", lambda *a, **k: most.append(len(found := read(*a, **k))) or found)
        (found,) = relay.consume(desk, topic.url, views=[words], once=True)

    assert (found.events, found.seq, found.error, max(most)) == (2501, 2501, None, 1)
    with deedlog.open(desk, views=[words]) as mem:
        assert set(mem.doctor().view_lag.values()) == {0}
        assert [each.matches_live for each in mem.rebuild()] == [True] * 4


def test_the_group_looks_back_for_a_new_view_and_after_an_erasure(desk, topic):
    chat(desk, 4), chat(desk, 3, name="private", user="cust-7")
    topic.publish(desk)
    assert relay.consume(desk, topic.url, group=topic.name, once=True)[0].seq == 7
    assert relay.consume(desk, topic.url, views=[words], group=topic.name, once=True)[0].events == 7

    with deedlog.open(desk) as mem:
        mem.forget(user="cust-7")
    assert "private" not in stored(desk)
    # The relay has not run, so the topic still holds what was erased.
    relay.consume(desk, topic.url, "words", views=[words], group=topic.name, once=True)
    assert stored(desk) == {"c": {"count": 4, "last": "hello 3"}}


def test_nothing_is_passed_over_when_the_broker_is_slow_to_list_the_partitions(desk, topic, monkeypatch):
    chat(desk, 4)
    topic.publish(desk)
    metadata = clients.library().cluster.ClusterMetadata
    refresh = metadata._do_refresh_metadata

    async def late(self, node_id):
        if self._topics == {topic.name}:
            await self._manager._net.sleep(1)
        await refresh(self, node_id)

    monkeypatch.setattr(metadata, "_do_refresh_metadata", late)
    assert [each.seq for each in relay.consume(desk, topic.url, once=True)] == [4]


@pytest.mark.postgres
def test_two_members_share_the_tenants_and_one_takes_over_from_the_other(postgres_place, topic, tmp_path):
    store, total = postgres_place.location, 0
    (folded_by := tmp_path / "folded-by").mkdir()

    def more():
        nonlocal total
        total = min(chat(store, 50, tenant) for tenant in ON_TWO_PARTITIONS)

    def has_all():
        return [count(store, tenant) for tenant in ON_TWO_PARTITIONS] == [total, total]

    more()
    environment = os.environ | {"FOLDED_BY": str(folded_by), "DEEDLOG_KAFKA_SESSION_TIMEOUT_MS": "2000"}
    line = ("consume", "words", "--app", f"{__name__}:words", "--store", store, "--topic", topic.url, "--json")
    topic.publish(store)
    with (
        Background(relay.publish, store, topic.url),
        running(*line, env=environment) as first,
        running(*line, env=environment) as second,
    ):

        def both_fold():
            for path in folded_by.iterdir():
                path.unlink()
            more()
            return until(has_all) and len(list(folded_by.iterdir())) == 2

        until(both_fold)
        more()
        first.kill()
        more()
        until(has_all)
        second.terminate()
        found = json.loads(second.communicate()[0])

    assert [(each["tenant"], each["seq"], each["error"]) for each in found] == [
        (name, total, None) for name in ON_TWO_PARTITIONS
    ]
    assert has_all()


@pytest.mark.parametrize("forged", ["body", "envelope"])
def test_a_forged_event_is_not_folded(desk, topic, forged):
    topic.create()
    chat(desk, 2)
    topic.publish(desk)
    chat(desk, 1)
    with deedlog.open(desk) as mem:
        reader = mem._runtime.reader
        records = of_entries("default", reader.log.identity.log_id.hex(), 1, [reader.entry(3)], 10_000)
    (body_key, body, _), (key, envelope, _) = records
    topic.put(body_key, body.replace(b"hello", b"jello") if forged == "body" else body)
    topic.put(key, envelope.replace(b'"version":3', b'"version":9') if forged == "envelope" else envelope)

    with Background(relay.consume, desk, topic.url, views=[words]) as background:
        until(lambda: background.reports)

    assert "Event 3 on the topic is missing, or not as it was written" in background.outcome[0].error
    assert count(desk, "default") in (None, 2)
