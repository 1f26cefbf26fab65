import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import count, islice

import psycopg
import pytest

import deedlog
from deedlog.storage.postgres import pool
from tests.support import postgres
from tests.support.processes import command
from tests.support.proxy import Proxy
from tests.support.world import said

pytestmark = pytest.mark.postgres


@pytest.mark.parametrize("fault", ["reply", "request"])
def test_a_connection_lost_during_commit_is_settled(own_server, billing, fault):
    with (
        closing(Proxy(own_server.port, b"attempt.started")) as proxy,
        deedlog.open(postgres.changed(own_server.url, port=proxy.port)) as mem,
    ):
        for seq, size, key in ((2, 2, None), (4, 2, "k"), (5, 1, None), (6, 1, "j")):
            proxy.fault = fault
            proxy.deliver.clear()
            proxy.answered.clear()
            assert mem.conversation("c").extend([said("attempt.started")] * size, key=key).seq == seq
            proxy.deliver.set()  # The first copy turns up after the second.
            assert proxy.answered.wait(30) and mem.head == seq
        proxy.fault = fault
        mem.run("r").call(billing.refund(), order=1, cents=1)
        assert (proxy.fault, billing.paid, mem.guards()["duplicate_absorbed"].count) == (None, [1], 0)


def test_an_immediate_shutdown_under_load_loses_nothing_and_is_survived(own_server):
    with psycopg.connect(own_server.url, autocommit=True) as admin:
        admin.execute("ALTER DATABASE postgres SET synchronous_commit = off")  # deedlog must override this.
    stop, told = threading.Event(), {"a": {}, "b": {}}

    def write(tenant, name):
        with deedlog.open(own_server.url, tenant) as mem:
            for number in count():
                text = f"{name}-{number}"
                told[tenant][text] = mem.conversation(name).append(said(text)).seq
                if stop.is_set():
                    return

    def wait_for_more():
        goal, deadline = len(told["a"]) + 300, time.monotonic() + 60
        while len(told["a"]) < goal and time.monotonic() < deadline and not any(w.done() for w in writers):
            time.sleep(0.01)

    with deedlog.open(own_server.url, "a") as follower, follower.subscribe() as feed, ThreadPoolExecutor(5) as pool:
        followed = pool.submit(lambda: [event.seq for event in islice(feed, 900)])
        writers = [pool.submit(write, tenant, name) for tenant in told for name in "xy"]
        try:
            for _ in range(2):
                wait_for_more()
                own_server.stop()
                own_server.start()
            wait_for_more()
            assert followed.result(60) == list(range(1, 901))
        finally:
            stop.set()
            feed.stop()
        assert [writer.exception() for writer in writers] == [None] * 4
    for tenant, acknowledged in told.items():
        with deedlog.open(own_server.url, tenant) as mem:
            assert {event.body.message["content"]: event.seq for event in mem.events()} == acknowledged
            assert (mem.head, mem.verify().ok) == (len(acknowledged), True)


def test_a_server_that_stays_down_is_no_false_success(own_server, monkeypatch):
    monkeypatch.setattr(pool, "RECONNECT_S", 0.5)
    with deedlog.open(own_server.url) as mem:
        chat = mem.conversation("c")
        chat.extend([said("a")])
        chat.append(said("b"))
        own_server.stop()
        with pytest.raises(deedlog.CommitUnknown, match="same key"):
            chat.append(said("c"), key="k")
        with pytest.raises(deedlog.StoreUnavailable, match="refused"):
            mem.conversations()
        own_server.start()
        mem._runtime.store.log._pool.reconnect_s = 15
        assert chat.append(said("c"), key="k").seq == mem.conversations()[0].messages == 3


def test_an_interrupt_just_as_a_wait_for_a_connection_begins_stays_an_interrupt(postgres_place, monkeypatch):
    wait = threading.Condition.wait

    def interrupted(condition, timeout=None):
        if threading.current_thread() is not threading.main_thread():
            return wait(condition, timeout)
        monkeypatch.undo()
        condition.release()  # As `wait` does, a line before it is ready to take the lock back.
        raise KeyboardInterrupt

    monkeypatch.setattr(pool, "_MOST_CONNECTIONS", 1)
    with deedlog.open(postgres_place.location) as mem:
        (chat := mem.conversation("c")).append(said("a"))
        with mem._runtime.store.log._pool.transaction("BEGIN", None), pytest.raises(KeyboardInterrupt):
            monkeypatch.setattr(threading.Condition, "wait", interrupted)
            chat.append(said("b"))
        chat.append(said("c"))
        assert chat.messages() == [said("a"), said("c")]


def test_wrong_addresses_are_named_and_no_password_is_printed(own_server):
    port, password = own_server.port, postgres.PASSWORD
    for url, words, status in [
        (postgres.changed(own_server.url, password="hunter2"), "password authentication failed", 1),
        (postgres.changed(own_server.url, database="nope"), "does not exist", 1),
        (postgres.changed(own_server.url, port=postgres.free_port()), "refused", 1),
        (f"postgresql://admin@127.0.0.1:{port}/postgres?password=hunter2", "authentication failed", 1),
        (f"postgresql://admin:p@hunter2@127.0.0.1:{port}/postgres", "percent-encoded", 2),
        (f"postgresql://admin:12/hunter2@127.0.0.1:{port}/postgres", "percent-encoded", 2),
        (f"postgresql://admin:hunter2%zz@127.0.0.1:{port}/postgres", "malformed", 2),
        (f"postgresql://admin:hunter2@127.0.0.1:{port}/postgres?colour=red", "unknown option", 2),
    ]:
        with pytest.raises(deedlog.DeedlogError, match=words) as refused:
            deedlog.open(url)
        printed = (
            "".join(traceback.format_exception(refused.value)) + command("doctor", "--store", url, status=status).stderr
        )
        assert "hunter2" not in printed and password not in printed
    with deedlog.open(own_server.url) as mem:
        assert password not in repr(mem) + command("doctor", "--store", own_server.url).stdout
    assert password not in command("verify", own_server.url, status=2).stderr


def test_a_transaction_pooler_works(own_server, billing):
    postgres.require("pgbouncer")

    def work(number):
        with deedlog.open(pooler.url) as own:
            for order in range(10):
                own.conversation(f"c{number}").append(said("hi"))
                own.run(f"r{number}").call(billing.refund(wait=timedelta(seconds=60)), order=order, cents=order)
                own.conversations()

    with postgres.Pooler(own_server.url) as pooler, deedlog.open(pooler.url) as mem, ThreadPoolExecutor(5) as pool:
        with mem.subscribe(types="message") as feed:
            followed = pool.submit(lambda: len(list(islice(feed, 40))))
            list(pool.map(work, range(4)))
            assert followed.result(60) == 40
        assert billing.paid == list(range(10))
        assert mem.doctor().database["subscriptions"] == "polling"
        assert mem.verify().ok and all(each.matches_live for each in mem.rebuild("execution"))


def test_a_stricter_default_isolation_does_no_harm(place):
    joiner = "&" if "?" in place.location else "?"
    url = f"{place.location}{joiner}options=-c%20default_transaction_isolation%3Dserializable"

    def write(number):
        with deedlog.open(url) as mem:
            return [mem.conversation(f"c{number}").append(said("hi")).seq for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(seq for seqs in pool.map(write, range(4)) for seq in seqs) == list(range(1, 81))
