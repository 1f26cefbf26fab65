import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

import deedlog
from deedlog.replay import subscription
from deedlog.stores.postgres import listener
from tests.support.world import said

pytestmark = pytest.mark.postgres


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_tenants_do_not_wait_for_each_other(place):
    with (
        deedlog.open(place.location, "a") as a,
        deedlog.open(place.location, "b") as b,
        ThreadPoolExecutor(1) as pool,
        psycopg.connect(place.location) as slow_writer,
    ):
        slow_writer.execute("SELECT FROM deedlog.heads JOIN deedlog.tenants ON id = tenant WHERE name = 'a' FOR UPDATE")
        waiting = pool.submit(a.conversation("c").append, said("hi"))
        until(lambda: place.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert b.conversation("c").append(said("hi")).seq == len(b.conversations()) == 1
        assert not waiting.done()
        slow_writer.rollback()
        assert waiting.result(30).seq == 1


def test_a_notification_wakes_a_subscriber_that_is_not_polling(place, monkeypatch):
    monkeypatch.setattr(listener, "POLL_WHILE_LISTENING_S", 40)
    monkeypatch.setattr(subscription, "_STOP_CHECK_S", 40)
    with deedlog.open(place.location) as mem, deedlog.open(place.location) as other, ThreadPoolExecutor(1) as pool:
        woken = pool.submit(next, mem.subscribe())
        until(lambda: mem._parts.store.log._listener._is_listening)
        time.sleep(listener.POLL_S * 4)
        other.conversation("c").append(said("hi"))
        assert woken.result(20).seq == 1


def test_leases_go_by_the_databases_clock(place):
    with deedlog.open(place.location) as mem:
        mem.run("r").lease("one", duration=timedelta(hours=1))
        with pytest.raises(deedlog.LeaseHeld):
            mem.run("r").lease("two")
        two_hours_on = "(extract(epoch FROM clock_timestamp()) + 7200) * 1000000"
        place.sql(f"CREATE OR REPLACE FUNCTION now_us() RETURNS bigint LANGUAGE sql RETURN {two_hours_on}")
        mem.run("r").lease("two")
        assert mem.run("r").state().lease.owner == "two"


@pytest.mark.parametrize(
    "statement",
    ["TRUNCATE events", "UPDATE heads SET seq = 0", "DELETE FROM tenants", "UPDATE tenants SET secret = ''"],
)
def test_even_the_owner_is_refused(place, mem, statement):
    mem.conversation("c").append(said("hi"))
    with pytest.raises(psycopg.IntegrityError, match="cannot be changed"):
        place.sql(statement)


def test_appending_goes_on_after_a_rollback_has_discarded_prepared_statements(mem):
    chat = mem.conversation("c")
    for seq in range(1, 9):
        assert chat.append(said("hi")).seq == seq
        with pytest.raises(ZeroDivisionError), mem._parts.store.views.writing():
            raise ZeroDivisionError
