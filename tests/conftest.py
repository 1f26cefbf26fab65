import atexit
import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

import deedlog
from deedlog.recovery import heartbeat
from deedlog.storage.postgres import dead_rows
from tests.support import postgres
from tests.support.s3 import s3_server, s3_target  # noqa: F401
from tests.support.stores import PostgresPlace, SqlitePlace
from tests.support.world import Billing, Clock

# No library may report on the tests to anyone.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OPENAI_AGENTS_DISABLE_TRACING="1")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", OTEL_SDK_DISABLED="true")

# Fixtures that outlive one test must not leave default witnesses in the developer's home.
os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="deedlog-state-")
atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)

# Waiting for syncs is much of the suite's time, and a killed process loses the same on either kind of disk.
if "TMPDIR" not in os.environ and os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 8 * 2**30:
    os.environ["TMPDIR"] = tempfile.tempdir = "/dev/shm"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A timed beat would meet a test's stand-ins, counters and damage at a moment that nobody chose. A test that wants
# beats asks for `real_heartbeat` or `quick_heartbeat`.
_REAL_BEAT_S, heartbeat.EVERY_S = heartbeat.EVERY_S, 3600.0

os.register_at_fork(after_in_child=gc.freeze)  # Or a child's first full collection copies every page of its parent.


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(items):
    items[:] = [
        item for item in items if not (item.get_closest_marker("any_store") and item.get_closest_marker("postgres"))
    ]
    for item in items:  # One worker runs all that need a slow server, so that it is started once.
        for server in ("s3", "browser"):
            if item.get_closest_marker(server):
                item.add_marker(pytest.mark.xdist_group(server))


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks through every framework that the tests import.
    gc.set_threshold(10_000)


def pytest_sessionfinish():
    dead_rows._at_exit.clear()  # The tests' databases are gone by then.


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for name in (
        "STORE",
        "TENANT",
        "APP",
        "DEBUG",
        "WITNESS",
        "ARCHIVES",
        "SECRETS",
        "USER",
        "SIGNING_KEY",
        "ARCHIVE_TIMEOUT",
        "TOPIC",
        "KEYRING",
        "KEY",
        "OLD_KEYS",
        "TOKEN",
        "BACKUPS",
        "GRACE",
        "NOTIFY",
        "WEBHOOKS",
        "WEBHOOK_SECRET",
    ):
        monkeypatch.delenv(f"DEEDLOG_{name}", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("DEEDLOG_CALLERS", str(tmp_path / "callers"))


@pytest.fixture
def real_heartbeat(monkeypatch):
    monkeypatch.setattr(heartbeat, "EVERY_S", _REAL_BEAT_S)


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(heartbeat, "EVERY_S", 0.01)


@pytest.fixture
def new_host(monkeypatch, tmp_path):
    """Call it to go on as a new container would: with a state folder that holds no default witness."""
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", tempfile.mkdtemp(dir=tmp_path))


@pytest.fixture(scope="session")
def second_postgres():
    """Another cluster, for witnesses."""
    postgres.require("initdb")
    with postgres.Server(login="md5") as server:
        yield server.url


@pytest.fixture(scope="session")
def postgres_database():
    """A database of our own, on the server that DEEDLOG_TEST_POSTGRES names or else on one that we start."""
    if url := os.environ.get("DEEDLOG_TEST_POSTGRES"):
        with postgres.scratch_database(url) as database:
            yield database
    else:
        postgres.require("initdb")
        # SCRAM is two thirds of a connection's cost. The tests that start a server of their own log in with it.
        with postgres.Server(login="md5") as server, postgres.scratch_database(server.url) as database:
            yield database


@pytest.fixture
def sqlite_place(tmp_path):
    return SqlitePlace(tmp_path / "desk")


@pytest.fixture
def postgres_place(postgres_database):
    place = PostgresPlace(postgres_database)
    place.wipe()
    return place


# Another store joins the whole suite by adding its fixture here.
@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def place(request):
    return request.getfixturevalue(f"{request.param}_place")


@pytest.fixture
def store(place):
    return place.location


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def mem(store, clock):
    with deedlog.open(store, clock=clock) as memory:
        yield memory


@pytest.fixture
def billing(tmp_path):
    return Billing(tmp_path / "billing.jsonl")
