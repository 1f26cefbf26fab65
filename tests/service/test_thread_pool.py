import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

import deedlog
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.service.tenants import Tenant
from deedlog.service.thread_pool import FairThreadPool, lane
from tests.service.test_feeds import until
from tests.support.service import issue, on_postgres
from tests.support.world import said

IMPATIENT = {"timeout": timedelta(seconds=10), "retry_for": timedelta(0)}


class Jobs:
    """Work that holds its thread until it is let go."""

    def __init__(self, pool):
        self.pool, self.running, self.gates = pool, [], {}

    def submit(self, name, count):
        def hold():
            self.running.append(name)
            assert gate.acquire(timeout=30)
            self.running.remove(name)

        gate, context = self.gates.setdefault(name, threading.Semaphore(0)), contextvars.copy_context()
        context.run(lane.set, name)
        return [context.run(self.pool.submit, hold) for _ in range(count)]


def test_a_lane_holds_as_many_threads_as_it_leaves_and_the_shares_even_out():
    with FairThreadPool(12, 50) as pool:
        jobs = Jobs(pool)
        futures = jobs.submit("a", 20) + jobs.submit("b", 20)
        until(lambda: sorted(jobs.running) == ["a"] * 6 + ["b"] * 3)
        jobs.gates["a"].release(2)
        until(lambda: sorted(jobs.running) == ["a"] * 4 + ["b"] * 4)
        futures += [each for name in "cdefgh" for each in jobs.submit(name, 1)]
        until(lambda: set(jobs.running) == set("abcdefgh"))  # A first thread is there even when none is free.
        assert futures[19].cancel()
        for gate in jobs.gates.values():
            gate.release(20)
        assert isinstance(pool.submit(lambda: 1 / 0).exception(30), ZeroDivisionError)
    assert all(each.done() for each in futures)


@pytest.fixture
def callers():
    """Threads for requests that wait for `go_on`, which is set at the end."""
    with ThreadPoolExecutor(50) as pool, ExitStack() as stack:
        pool.go_on = threading.Event()
        stack.callback(pool.go_on.set)
        yield pool


def test_slow_requests_of_one_tenant_keep_no_other_and_no_probe_waiting(served, callers, monkeypatch):
    monkeypatch.setattr(Memory, "rollbacks", lambda _: callers.go_on.wait(60) and [])
    busy, other = served.client(served.admin), served.client(served.token("agent", tenant="acme"), **IMPATIENT)
    slow = [callers.submit(busy.rollbacks) for _ in range(48)]
    until(lambda: served.server.tenants.get("default").active_requests >= 32)
    other.conversation("c").append(said("one"))
    assert [each.id for each in other.conversations()] == ["c"]
    assert [served.http().get(each).status_code for each in ("/healthz", "/readyz")] == [200, 200]
    assert not any(each.done() for each in slow)
    callers.go_on.set()
    assert [each.result() for each in slow] == [[]] * 48


def test_requests_that_read_the_whole_log_take_turns_and_leave_their_tenant_its_threads(served, callers, monkeypatch):
    begun = []
    monkeypatch.setattr(Memory, "digests", lambda _: begun.append(1) or (callers.go_on.wait(60) and {}))
    slow = [callers.submit(served.client(served.admin).digests) for _ in range(40)]
    until(lambda: served.server.tenants.get("default").active_requests == 40)
    assert served.client(served.admin, **IMPATIENT).conversations() == []
    assert len(begun) == 2
    callers.go_on.set()
    assert [each.result() for each in slow] == [{}] * 40


@pytest.mark.parametrize("step", ["open", "close"])
def test_a_tenant_that_is_slow_to_open_or_close_delays_no_other(serve, store, callers, monkeypatch, step):
    tokens = {name: issue(store, "agent", tenant=name) for name in ("slow", "quick")}
    served, reached = serve(store, most_open_tenants=2), threading.Event()
    real = memory.open if step == "open" else Tenant.close

    def stalling(first, *rest, **options):
        if (rest[0] if rest else first.name) == "slow":
            reached.set()
            callers.go_on.wait(60)
        return real(first, *rest, **options)

    monkeypatch.setattr(memory if step == "open" else Tenant, step, stalling)
    first = callers.submit(served.client(tokens["slow"]).identity)
    if step == "open":
        assert reached.wait(30)
    else:
        first.result()
        until(lambda: not served.server.tenants.get("slow").active_requests)
        assert not reached.is_set()
    assert served.client(tokens["quick"], **IMPATIENT).identity().tenant == "quick"
    assert reached.wait(30)
    callers.go_on.set()
    assert first.result().tenant == "slow"


def test_a_store_that_is_slow_to_find_an_offset_delays_no_other(mem, callers, monkeypatch):
    reached = threading.Event()

    def stalling(_):
        reached.set()
        callers.go_on.wait(60)

    with deedlog.open(":memory:") as slow:
        monkeypatch.setattr(runtime_of(slow).reader.log, "first_recorded_after", stalling)
        waiting = callers.submit(slow.at, datetime.now(UTC))
        assert reached.wait(30)
        assert callers.submit(mem.at, 0).result(10).head == 0
        callers.go_on.set()
        waiting.result()


@on_postgres
def test_it_is_ready_while_requests_hold_every_connection_to_the_database(served):
    views = served.server.tenants.get("default").runtime.store.views
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(views.reading())
        assert served.http().get("/readyz").status_code == 200
