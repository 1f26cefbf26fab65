import socket
import struct
import subprocess
import sys
import textwrap
import threading

import pytest
from kafka import IsolationLevel, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.net.inet import KafkaNetSocket
from kafka.record import MemoryRecords
from kafka.record.memory_records import MemoryRecordsBuilder

from deedlog import relay
from deedlog.relay import patches
from tests.relay.topics import chat, status
from tests.support.processes import command


@pytest.fixture
def nobody():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"kafka://127.0.0.1:{held.getsockname()[1]}/events"


def test_a_marker_that_compaction_has_emptied_is_read_past():
    transactional_control = 0x30
    empty = struct.pack(">qiibIhiqqqhii", 0, 49, 0, 2, 0, transactional_control, 0, 0, 0, 7, 0, -1, 0)
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=1000)
    builder.append(0, b"key", b"value")
    builder.close()

    def read(kind):
        fetched = MemoryRecords(empty + struct.pack(">q", 1) + bytes(builder.buffer())[8:])
        options = {"check_crcs": False, "isolation_level": IsolationLevel.READ_COMMITTED}
        return [record.value for record in kind(0, TopicPartition("t", 0), fetched, **options).take()]

    assert read(patches.past_empty_markers(Fetcher.PartitionRecords)) == [b"value"]
    with pytest.raises(RuntimeError):  # When this fails, the patch can go.
        read(Fetcher.PartitionRecords)


def test_a_broker_that_never_answers_leaves_no_thread_and_the_lag_shows(desk, nobody):
    chat(desk, 3)
    before = set(threading.enumerate())
    with pytest.raises(relay.TopicUnavailable, match=r"not answering for kafka://127\.0\.0\.1"):
        relay.publish(desk, relay.Topic(nobody, timeout_ms=200), once=True)
    assert set(threading.enumerate()) <= before
    assert (status(desk).topic, status(desk).lag) == ("events", 3)


def test_a_connection_that_fails_closes_its_socket(desk, nobody, monkeypatch):
    def keeping(_, *kind):
        made.append(socket.socket(*kind))
        return made[-1]

    made = []
    monkeypatch.setattr(KafkaNetSocket, "socket", keeping)
    chat(desk, 1)
    with pytest.raises(relay.TopicUnavailable):
        relay.publish(desk, relay.Topic(nobody, timeout_ms=200), once=True)
    assert {each.fileno() for each in made} == {-1}


def test_the_relay_leaves_kafka_python_as_it_was_for_other_clients(desk, topic):
    """In a new process, because an earlier test could have patched this one."""
    program = """
        import inspect, logging, sys, kafka

        def definitions():
            found = {(module.__name__, name): v for module in modules for name, v in vars(module).items()}
            for kind in [v for v in found.values() if inspect.isclass(v) and v.__module__.startswith("kafka")]:
                found |= {(kind.__module__, kind.__qualname__, name): v for name, v in vars(kind).items()}
            return {name: v for name, v in found.items() if callable(v) or isinstance(v, property | classmethod)}

        def add_handler(logger, handler, add=logging.Logger.addHandler):
            assert not logger.name.startswith("kafka"), f"A handler was added to {logger.name}."
            add(logger, handler)

        modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "kafka"]
        before, logging.Logger.addHandler = definitions(), add_handler
        from deedlog import relay

        assert relay.publish(*sys.argv[1:], once=True)[0].events == 3
        assert relay.Topic(sys.argv[2]).heads()
        after = definitions()
        assert not (changed := [name for name in before if after.get(name) is not before[name]]), changed
    """
    chat(desk, 3)
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program), desk, topic.url], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.slow
def test_wrong_usage_is_named_and_creates_nothing(desk, nobody, tmp_path):
    assert "no store" in command("relay", "--store", desk, "--topic", nobody, status=2).stderr
    assert list(tmp_path.iterdir()) == []
    chat(desk, 1)
    assert "name the tenant" in command("relay", "--store", desk, "--topic", nobody, "--start-over", status=2).stderr
    assert "no view 'nope'" in command("consume", "nope", "--store", desk, "--topic", nobody, status=2).stderr
    assert status(desk) is None
