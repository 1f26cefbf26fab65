import gc
import os
import secrets
from pathlib import Path

import pytest

from deedlog.relay import publisher, tenant_relay
from tests.relay.topics import ScratchTopic
from tests.support import kafka


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(items):
    """One worker runs all that need the broker, so that it is started once."""
    for item in items:
        if Path(__file__).parent not in item.path.parents:
            continue
        # kafka-python leaves the socket of a failed connection to the collector.
        item.add_marker(pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning"))
        if "brokers" in item.fixturenames:
            item.add_marker(pytest.mark.kafka)
            item.add_marker(pytest.mark.xdist_group("kafka"))


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DEEDLOG_KAFKA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(publisher, "_LIST_TENANTS_S", 0.2)
    monkeypatch.setattr(tenant_relay, "_SAVE_PROGRESS_S", 0.1)


@pytest.fixture(autouse=True)
def _failed_connections():
    """Any connection can fail, as when the broker has just started. Their sockets must not outlive these tests."""
    yield
    gc.collect()


@pytest.fixture(scope="package")
def _started():
    """Our own broker, or None if DEEDLOG_TEST_KAFKA names one."""
    if os.environ.get("DEEDLOG_TEST_KAFKA"):
        yield None
        return
    require_jars()
    with kafka.Broker() as started:
        yield started


def require_jars():
    try:
        kafka.classpath()
    except kafka.Unavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"NOT TESTED: no Kafka. {error}")


@pytest.fixture
def brokers(_started):
    return _started.address if _started else os.environ["DEEDLOG_TEST_KAFKA"]


@pytest.fixture
def broker(brokers, _started):
    """For tests that kill it, read its files or need its TLS port."""
    if _started is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NOT TESTED: it needs a broker that the tests started")
    return _started


@pytest.fixture
def topic(brokers, monkeypatch):
    monkeypatch.setenv("DEEDLOG_KAFKA_PARTITIONS", "2")
    with ScratchTopic(brokers, f"test-{secrets.token_hex(4)}") as scratch:
        yield scratch


@pytest.fixture
def desk(tmp_path):
    return str(tmp_path / "desk")
