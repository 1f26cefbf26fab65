"""Helpers for the relay's tests. They read a topic with a plain consumer, not with deedlog's own reader."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

import deedlog
from deedlog import relay
from tests.support.processes import die_at_call, until_killed
from tests.support.world import said

# Kafka's own partitioner puts these two on different ones of two partitions.
ON_TWO_PARTITIONS = ("acme", "globex")
EAGER_COMPACTION = {"segment.ms": "100", "max.compaction.lag.ms": "100", "min.cleanable.dirty.ratio": "0"}


class ScratchTopic:
    """A topic for one test, deleted afterwards."""

    def __init__(self, brokers, name):
        self.brokers, self.name, self.url = brokers, name, f"kafka://{brokers}/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.admin() as admin:
            admin.delete_topics([name for name in admin.list_topics() if name.startswith(self.name)])

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.brokers)

    def create(self, **settings):
        with self.admin() as admin:
            topic = {"num_partitions": 1, "configs": {"cleanup.policy": "compact"} | settings}
            admin.create_topics({self.name: topic}, wait_for_metadata=True)

    def publish(self, store, tenant=None, **options):
        return {each.tenant: each for each in relay.publish(store, self.url, tenant, once=True, **options)}

    def put(self, key, value, partition=0):
        """Write a record as someone other than the relay."""
        with KafkaProducer(bootstrap_servers=self.brokers) as producer:
            producer.send(self.name, value, key, partition=partition).get(30)

    def records(self, isolation="read_committed"):
        options = {"isolation_level": isolation, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        with KafkaConsumer(bootstrap_servers=self.brokers, **options) as consumer:
            partitions = [TopicPartition(self.name, number) for number in consumer.partitions_for_topic(self.name)]
            consumer.assign(partitions)
            ends, found = consumer.end_offsets(partitions), []
            while any(consumer.position(each) < ends[each] for each in partitions):
                found += (record for page in consumer.poll(20, 5000).values() for record in page)
            return found

    def envelopes(self, tenant="default", **options):
        own = (each for each in self.records(**options) if each.value and each.key.startswith(f"{tenant}/".encode()))
        return [json.loads(each.value) for each in own if each.key.count(b"/") == 2]

    def links(self, tenant="default"):
        return [(each["seq"], each["link"]) for each in self.envelopes(tenant)]

    def holds(self, store, tenant="default"):
        """Whether the topic has every event, once and in order. It waits, since a commit takes a moment to show."""
        wanted = links(store, tenant)
        until(lambda: len(self.links(tenant)) >= len(wanted))
        return self.links(tenant) == wanted


def links(store, tenant="default"):
    with deedlog.open(store, tenant, read_only=True) as mem:
        return [(event.seq, event.link.hex()) for event in mem.events()]


def chat(store, count, tenant="default", name="c", user=None, text="hello"):
    with deedlog.open(store, tenant) as mem:
        for start in range(0, count, 50):
            batch = [said(f"{text} {number}") for number in range(start, min(start + 50, count))]
            mem.conversation(name, user=user).extend(batch)
        return mem.head


def kill_relay(store, topic, step):
    """Kill a relay the `step`-th time that it enters or leaves a commit. The first commit is its claim."""
    until_killed(lambda: (die_at_call(step, (KafkaProducer, "commit_transaction")), topic.publish(store)))


def status(store, tenant="default"):
    with deedlog.open(store, tenant, read_only=True) as mem:
        return next(iter(mem.doctor().relays), None)


def until(is_so, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := is_so()):
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.05)
    return found


@contextmanager
def running(*arguments, **options):
    """The real command line, in the background."""
    line = [sys.executable, "-m", "deedlog", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        except AssertionError as error:
            ended = process.poll()
            process.kill()
            error.add_note(f"Exit code {ended}. {process.communicate()[1][-3000:]}")
            raise
        finally:
            process.kill()


class Background:
    """`publish` or `consume` on a thread. `outcome` is what it gave or raised."""

    def __init__(self, work, *arguments, **options):
        self.reports, self.outcome, self._stop = [], None, threading.Event()

        def run():
            try:
                self.outcome = work(*arguments, stop=self._stop, report=self.reports.append, **options)
            except Exception as error:
                self.outcome = error

        self._thread = threading.Thread(target=run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
