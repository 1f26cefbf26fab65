"""The relay against a bare producer, and what reads the topic, on one real broker."""

import gc
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import deedlog
from benchmarks.measuring import MESSAGE, Result, Settings, in_turns, peak_megabytes_and_seconds, rate_ratio
from deedlog import relay
from deedlog.relay import records, topic_admin
from deedlog.relay.topic import address_of
from deedlog.replay.entries import entry_pages
from deedlog.storage.locations import open_store
from tests.support import postgres
from tests.support.kafka import Broker

_MOST_ROUNDS = 7
_MOST_MEGABYTES = 300
_TENANTS = 100


def run(settings: Settings) -> Iterator[Result]:
    small, large, keyring = settings.folder / "small", settings.folder / "large", settings.folder / "keyring"
    events = max(settings.large // 20, 1000)
    _fill(small, events)
    with Broker(settings.folder, java_options=()) as broker:
        topics = (f"kafka://{broker.address}/bench-{number}" for number in itertools.count())
        same_bytes = _records(small)
        gc.freeze()  # Or collections would charge both sides for this list.
        ours, bare = in_turns(
            min(settings.rounds, _MOST_ROUNDS),
            lambda: _relay(small, next(topics)) / events,
            lambda: _produce(same_bytes, next(topics)) / events,
        )
        gc.unfreeze()
        same_bytes.clear()
        yield rate_ratio(f"Relay {events:,} events / a bare producer of the same records", ours, bare, 0.7)

        _fill(large, settings.large)
        url = next(topics)
        backlog = f"relay.publish({str(large)!r}, {url!r}, once=True, keyring={str(keyring)!r})"
        yield _alone(f"Relay a backlog of {settings.large:,} events", backlog, settings.large)
        (large / "default.views.db").unlink(missing_ok=True)
        folding = f"relay.consume({str(large)!r}, {url!r}, once=True)"
        yield _alone("Fold the built-in views from that topic", folding, settings.large)
        restoring = f"deedlog.restore(relay.Topic({url!r}), {str(settings.folder / 'new')!r}, keyring={str(keyring)!r})"
        yield _alone("Restore from that topic alone", restoring, settings.large)
        size = sum(os.path.getsize(path) for path in broker.folder.glob(f"data/{url.rpartition('/')[2]}-*/*.log"))
        yield Result(
            "That topic on the broker's disk", f"{size / settings.large:,.0f} bytes an event", "", "", "", None
        )
        yield _many_tenants(next(topics))


def _many_tenants(url: str) -> Result:
    """Far more than the relay keeps open, so each costs a new connection."""
    with postgres.Server() as server:
        for number in range(_TENANTS):
            with deedlog.open(server.url, f"t{number}") as mem:
                mem.conversation("c").extend([MESSAGE] * 10)
        relay.publish(server.url, url, once=True)
        for number in range(_TENANTS):
            with deedlog.open(server.url, f"t{number}") as mem:
                mem.conversation("c").extend([MESSAGE] * 10)
        start = time.perf_counter()
        relay.publish(server.url, url, once=True)
        each_ms = (time.perf_counter() - start) / _TENANTS * 1000
    return Result(
        f"Relay 10 new events for each of {_TENANTS} tenants on PostgreSQL",
        f"{each_ms:.0f} ms a tenant",
        "",
        "",
        "",
        None,
    )


def _fill(store: Path, events: int) -> None:
    with deedlog.open(store) as mem:
        for number in range(events // 100):
            mem.conversation(f"c{number}").extend([MESSAGE] * 100)


def _records(store: Path) -> list[records.Record]:
    with closing(open_store(store, "default", "read")) as opened:
        log = opened.log
        entries = (entry for page in entry_pages(log, 0, log.head().seq) for entry in page)
        return list(records.of_entries("default", log.identity.log_id.hex(), 1, entries, 2**20))


def _relay(store: Path, url: str) -> float:
    """With connecting, reading the store, checking the chain, encoding and the transactions."""
    topic_admin.ensure_topics(address := address_of(url))
    start = time.perf_counter()
    relay.publish(store, url, once=True)
    seconds = time.perf_counter() - start
    topic_admin.delete(address)
    return seconds


def _produce(ready: list[records.Record], url: str) -> float:
    """Idempotent, with acks=all and the relay's batching, but no transactions."""
    from kafka import KafkaProducer

    topic_admin.ensure_topics(address := address_of(url))
    start = time.perf_counter()
    tuning = {"batch_size": 256 * 1024, "linger_ms": 20, "metrics_enabled": False, "enable_idempotence": True}
    with KafkaProducer(bootstrap_servers=address.brokers, **tuning) as producer:
        for key, value, headers in ready:
            last = producer.send(address.name, value, key, headers, 0)
        producer.flush()
        if last.get().offset != len(ready) - 1:
            raise RuntimeError("The bare producer did not deliver every record.")
    seconds = time.perf_counter() - start
    topic_admin.delete(address)
    return seconds


def _alone(work: str, call: str, events: int) -> Result:
    check = f"assert getattr(done, 'events', None) == {events} or done.offset == {events}"
    megabytes, seconds = peak_megabytes_and_seconds(
        f"import deedlog\nfrom deedlog import relay\n(done,) = {call}\n{check}"
    )
    rate, target = f"{seconds:.0f} s, {events / seconds:,.0f} a second", f"under {_MOST_MEGABYTES} MB"
    return Result(work, rate, "", f"{megabytes:.0f} MB", target, megabytes < _MOST_MEGABYTES)
