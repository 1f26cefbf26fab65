import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

import deedlog
from deedlog.replay import subscriptions
from deedlog.storage.postgres import listener
from tests.support.postgres import until
from tests.support.world import said

pytestmark = pytest.mark.postgres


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
    monkeypatch.setattr(subscriptions, "_STOP_CHECK_S", 40)
    with deedlog.open(place.location) as mem, deedlog.open(place.location) as other, ThreadPoolExecutor(1) as pool:
        woken = pool.submit(next, mem.subscribe())
        until(lambda: mem._runtime.store.log._listener._is_listening)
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
        with pytest.raises(ZeroDivisionError), mem._runtime.store.views.writing():
            raise ZeroDivisionError


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NULL; END$$",
        "UPDATE heads SET epoch = 7",
        "DELETE FROM heads",
    ],
)
def test_verify_sees_what_guards_the_log_being_changed(place, mem, statement):
    mem.conversation("c").append(said("hi"))
    place.tamper(statement)
    assert not mem.verify().ok


@pytest.mark.slow
def test_plans_made_for_a_small_log_do_not_scan_it_once_it_is_large(place):
    """Counted in rows that the server read, not in seconds."""

    def use(mem, name):
        chat = mem.conversation(name)
        for key in "aab":
            chat.append(said("hi"), key=key)
        mem.conversation("long").append(said("hi"), key=name)
        return chat.messages(), mem.conversation("long").messages(last=5)

    with deedlog.open(place.location) as mem:
        for number in range(20):
            use(mem, f"early-{number}")
            if number == 10:
                place.sql("ALTER TABLE events SET (autovacuum_enabled = off); ANALYZE events")
        mem.conversation("long").extend([said("hi")] * 30_000)
        for number in range(10):
            use(mem, f"late-{number}")
    query = "SELECT n_tup_ins, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'events'"
    until(
        lambda: (
            not place.sql(
                "SELECT FROM pg_stat_activity WHERE application_name = 'deedlog' AND datname = current_database()"
            )
        )
    )
    until(lambda: place.sql(query)[0][0] > 30_000)
    assert place.sql(query)[0][1] < 40_000  # The subject index reads each event once.
