"""Erased rows leave PostgreSQL's files without holding anyone up, and the receipt says so until they have."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

import deedlog
from deedlog.erasure import upkeep
from deedlog.memory.runtime import runtime_of
from deedlog.projections.projection import scope
from deedlog.storage.postgres import dead_rows
from tests.support import postgres
from tests.support.postgres import until
from tests.support.stores import PostgresPlace
from tests.support.world import said

pytestmark = pytest.mark.postgres

# Too long for its row and too varied to be compressed, so it goes to the TOAST table as it is.
LONG = " ".join(scope(str(number)) for number in range(400))


@pytest.fixture
def owner(own_server):
    """The URL of a database's owner who is no superuser, and so sees little of other sessions."""
    own_server.sql("CREATE ROLE owner LOGIN PASSWORD 'change-me'")
    own_server.sql("CREATE DATABASE agents OWNER owner")
    return postgres.changed(own_server.url, user="owner", password="change-me", database="agents")


@pytest.fixture
def place(own_server, owner):
    return PostgresPlace(postgres.changed(own_server.url, database="agents"))


@contextmanager
def automatic_analyze(server, place):
    """It is held up in another table, by an expression that waits for a lock."""
    place.sql(
        """CREATE TABLE public.other (a integer);
        CREATE FUNCTION public.slow(a integer) RETURNS integer IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN a; END';
        CREATE STATISTICS public.slowly ON (public.slow(a)) FROM public.other"""
    )
    with psycopg.connect(place.location, autocommit=True) as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        place.sql("INSERT INTO public.other SELECT generate_series(1, 200)")
        server.configure(autovacuum_naptime="1")
        held = "SELECT FROM pg_stat_activity WHERE backend_type = 'autovacuum worker' AND wait_event = 'advisory'"
        until(lambda: server.sql(held))
        yield


@contextmanager
def query_on_a_standby(server, place):
    server.configure(hot_standby_feedback="on", wal_receiver_status_interval="1")
    with postgres.Standby(server) as standby, psycopg.connect(standby.url, autocommit=True) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        until(lambda: server.sql("SELECT FROM pg_stat_replication WHERE backend_xmin IS NOT NULL"))
        yield


@contextmanager
def writer_in_another_database(server, place):
    with psycopg.connect(server.url) as writer:
        writer.execute("SELECT pg_current_xact_id()")
        yield


@contextmanager
def deferred_cleanup(server, place):
    if not server.sql("SELECT FROM pg_settings WHERE name = 'vacuum_defer_cleanup_age'"):
        pytest.skip("PostgreSQL 16 removed this setting.")
    server.configure(vacuum_defer_cleanup_age="200")
    yield
    server.configure(vacuum_defer_cleanup_age="0")


def write_secrets(mem):
    mem.conversation("okapi-chat", user="u").extend([said("okapi"), said(LONG)])
    assert mem.conversations() and mem.recall("okapi", user="u")


def traces(place):
    return place.files_holding("okapi") + place.files_holding(scope("200"))


@contextmanager
def snapshot_in_this_database(server, place):
    with psycopg.connect(place.location, autocommit=True) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        yield
        assert reader.execute("SELECT count(body) FROM deedlog.events").fetchone() == (2,)


@pytest.fixture
def large(monkeypatch):
    """Every table counts as too large to rewrite in the call, or in the background while the test lasts."""
    monkeypatch.setattr(dead_rows, "_LEAST_DELAY_S", 600)
    monkeypatch.setattr(dead_rows, "_SMALL_BYTES", -1)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(dead_rows, "_TIMEOUT_S", 0.1)


@pytest.mark.parametrize("holder", [automatic_analyze, writer_in_another_database, deferred_cleanup])
def test_what_holds_old_rows_without_reading_them_keeps_none_in_the_files(own_server, owner, place, holder):
    with deedlog.open(owner) as mem:
        write_secrets(mem)
        with holder(own_server, place):
            receipt = mem.forget(user="u")
            assert (receipt.complete, receipt.pending, traces(place)) == (True, [], [])
        assert mem.verify().ok


@pytest.mark.parametrize("holder", [query_on_a_standby, snapshot_in_this_database])
@pytest.mark.usefixtures("impatient")
def test_the_receipt_and_doctor_say_so_while_a_reader_keeps_the_old_rows(own_server, owner, place, holder):
    with deedlog.open(owner) as mem:
        write_secrets(mem)
        with holder(own_server, place):
            receipt = mem.forget(user="u")
            assert receipt.complete and "still in the files of deedlog.events" in receipt.pending[0]
            assert (mem.doctor().pending_rewrite, mem.conversations()) == (receipt.pending, [])
            assert traces(place)
        assert (mem.finish_erasures().pending, mem.doctor().pending_rewrite) == ([], [])
    assert traces(place) == []


def test_a_large_table_is_rewritten_later_by_whichever_owner_has_it_open(postgres_place, large, quick_heartbeat):
    place = postgres_place
    with deedlog.open(place.location) as mem:
        write_secrets(mem)
        assert mem.forget(user="u").pending and traces(place) and mem.doctor().ok
    place.sql("UPDATE guards SET last_seq = last_seq - 7200e6 WHERE guard LIKE 'dead:%'")
    with deedlog.open(place.location, read_only=True) as reader:
        assert "Erased rows have been in PostgreSQL's files" in reader.doctor().warnings[0]
        with deedlog.open(place.location, "another"):
            until(lambda: not reader._runtime.store.dead_rows.pending())
        assert (traces(place), reader.doctor().warnings, reader.verify().ok) == ([], [], True)


FORGET_AND_EXIT = """import sys, deedlog
from deedlog.storage.postgres import dead_rows
dead_rows._SMALL_BYTES, dead_rows._LEAST_DELAY_S = -1, 600
with deedlog.open(sys.argv[1]) as mem:
    assert mem.forget(user="u").pending
"""


@pytest.mark.slow
@pytest.mark.parametrize("another_stays", [False, True])
def test_a_script_that_forgets_rewrites_before_it_exits_unless_an_owner_stays(
    postgres_place, large, monkeypatch, quick_heartbeat, another_stays
):
    place = postgres_place
    monkeypatch.setattr(upkeep, "_LATER_S", 0.01 if another_stays else 600)
    with deedlog.open(place.location) as mem:
        write_secrets(mem)
        until(lambda: bool(place.sql("SELECT 1 FROM guards WHERE guard = 'dead:stay'")) == another_stays)
        subprocess.run([sys.executable, "-c", FORGET_AND_EXIT, place.location], check=True)
        assert (bool(traces(place)), bool(runtime_of(mem).store.dead_rows.pending())) == (another_stays,) * 2
        assert (mem.verify().ok, mem.conversations()) == (True, [])


def test_memories_that_are_open_only_for_a_moment_do_a_rewrite_that_is_due(postgres_place, large):
    place = postgres_place
    with deedlog.open(place.location) as mem:
        write_secrets(mem)
        mem.forget(user="u")
    assert traces(place)
    place.sql("UPDATE guards SET last_seq = last_seq - 7200e6 WHERE guard LIKE 'dead:%'")
    marks = "SELECT 1 FROM guards WHERE guard LIKE 'dead:%'"
    until(lambda: deedlog.open(place.location).close() or not place.sql(marks))
    assert traces(place) == []


def test_a_restore_does_not_lose_a_rewrite_that_is_pending(postgres_place, large, tmp_path):
    with deedlog.open(postgres_place.location) as mem:
        write_secrets(mem)
        mem.forget(user="u")
        mem.backup(tmp_path / "backup")
    deedlog.restore(tmp_path / "backup", postgres_place.location, replace=True)
    with deedlog.open(postgres_place.location) as mem:
        assert mem.doctor().pending_rewrite and not mem.finish_erasures().pending
    assert traces(postgres_place) == []


def schema_of(place):
    program = [postgres.find("pg_dump"), "--schema-only", place.location]
    dumped = subprocess.run(program, capture_output=True, text=True, check=True).stdout
    return [line for line in dumped.splitlines() if "restrict " not in line]


def test_a_copy_has_all_that_its_table_had(own_server, owner, place, large):
    own_server.sql("CREATE ROLE agent; CREATE ROLE stranger")
    with deedlog.open(owner) as mem:
        write_secrets(mem)
        place.sql(
            """GRANT SELECT ON ALL TABLES IN SCHEMA deedlog, deedlog_views TO agent WITH GRANT OPTION;
            ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT ALL ON TABLES TO stranger;
            CREATE INDEX "By time" ON events (time_us) WHERE body IS NULL; COMMENT ON TABLE events IS 'It''s 100%';
            ALTER TABLE events SET (autovacuum_enabled = off), DISABLE TRIGGER events_refuse_change"""
        )
        before = schema_of(place)
        mem.forget(user="u")
    with deedlog.open(place.location) as superuser:
        assert not superuser.finish_erasures().pending
    assert (schema_of(place), traces(place)) == (before, [])


def test_writes_and_erasures_between_any_two_steps_are_in_the_copy(postgres_place, large, monkeypatch):
    monkeypatch.setattr(dead_rows, "_MOST_PAGES", 4)
    with deedlog.open(postgres_place.location) as mem, deedlog.open(postgres_place.location, "other") as other:
        for number in range(30):
            other.conversation(f"c{number}", user=f"u{number}").extend([said(f"tapir{number}. {'x' * 600}")] * 4)
        other.recall("tapir1", user="u1")
        write_secrets(mem)
        mem.forget(user="u")
        steps = itertools.count()

        def work():
            if (step := next(steps)) % 4 == 0:
                other.forget(user=f"u{step // 4}")
            other.conversation("busy").append(said(f"step {step}"))
            return bool(other.conversations())

        runtime_of(mem).store.dead_rows.remove(go_on=work)
        assert traces(postgres_place) == [] and other.doctor().pending_rewrite
        assert not other.finish_erasures().pending and postgres_place.files_holding("tapir1.") == []
        assert (len(other.conversation("busy").messages()), other.verify().ok) == (next(steps), True)
        assert other.rebuild("conversation")[0].matches_live


@pytest.mark.parametrize(
    "meanwhile",
    [
        "SELECT",
        "VACUUM FULL events",
        "CREATE INDEX late ON events (time_us)",
        "DROP TABLE events_rewrite",
        "ALTER TABLE events DISABLE TRIGGER mirror_rewrite",
        "DELETE FROM events_rewrite",
    ],
)
def test_a_copy_that_was_left_half_done_is_finished_or_begun_again(postgres_place, large, meanwhile):
    place = postgres_place
    with deedlog.open(place.location) as mem:
        write_secrets(mem)
        mem.forget(user="u")
        place.sql("DELETE FROM guards WHERE starts_with(guard, 'dead:deedlog_views')")
        runtime_of(mem).store.dead_rows.remove(go_on=iter([True, True, False]).__next__)
        assert place.sql("SELECT count(*) FROM events_rewrite") == [(mem.head,)]
        place.sql(meanwhile)
        mem.conversation("c").append(said("hi"))
        if "DELETE" in meanwhile:
            with pytest.raises(deedlog.StoreError, match="did not match"):
                mem.finish_erasures()
        assert (mem.finish_erasures().pending, mem.verify().ok, mem.verify().events) == ([], True, mem.head)
        assert place.sql("SELECT to_regclass('events_rewrite'), to_regproc('events_rewrite')") == [(None, None)]


def test_a_table_that_a_view_refers_to_is_rewritten_only_on_request(postgres_place, large):
    with deedlog.open(postgres_place.location) as mem:
        write_secrets(mem)
        postgres_place.sql("CREATE VIEW deedlog.report AS SELECT type FROM events")
        assert "deedlog.events cannot be rewritten while in use: a view" in mem.forget(user="u").pending[1]
        runtime_of(mem).store.dead_rows.remove()
        assert traces(postgres_place) and not mem.doctor().ok
        assert (mem.finish_erasures().pending, traces(postgres_place)) == ([], [])


@pytest.mark.usefixtures("impatient")
def test_behind_a_pooler_a_table_that_is_in_use_holds_nobody_up(own_server, owner, place):
    postgres.require("pgbouncer")
    # Whoever queues behind a lock for so long fails. The erasure's own time-outs have to be shorter.
    own_server.sql("ALTER ROLE owner SET statement_timeout = '3s'")
    with (
        postgres.Pooler(owner) as pooler,
        deedlog.open(pooler.url) as mem,
        deedlog.open(pooler.url, "other") as other,
        ThreadPoolExecutor(1) as pool,
    ):
        write_secrets(mem)
        with psycopg.connect(owner) as reader:
            reader.execute("LOCK deedlog.events IN ACCESS SHARE MODE")
            erasure = pool.submit(mem.forget, user="u")
            while not erasure.done():
                other.conversation("c").append(said("hi"))
            assert erasure.result().complete and "deedlog.events" in erasure.result().pending[0]
        assert not mem.finish_erasures().pending
    assert traces(place) == []


@pytest.mark.parametrize("made_by", ["this release", "release 0.1", "release 0.1, in another's database"])
def test_no_sample_of_a_forgotten_name_stays_in_the_catalog(own_server, owner, place, made_by):
    digest = scope("okapi-chat")
    with deedlog.open(owner) as mem:
        if made_by != "this release":
            place.sql("ALTER TABLE rows ALTER status SET STATISTICS -1; COMMENT ON COLUMN rows.status IS NULL")
        write_secrets(mem)
        mem.conversation("okapi-chat").pin(1)
        mem.conversations()
        place.sql("ANALYZE; ANALYZE")
        assert place.files_holding(digest)
        if "another's" in made_by:
            own_server.sql("ALTER DATABASE agents OWNER TO admin")
            assert "pg_statistic" in str(mem.forget(user="u").beyond_reach)
            assert not place.sql(f"SELECT FROM pg_stats s WHERE s::text LIKE '%{digest}%'")
            own_server.sql("ALTER DATABASE agents OWNER TO owner")
        assert "pg_statistic" not in str(mem.forget(user="u").beyond_reach)
        assert mem.conversations() == []
    assert place.files_holding(digest) + traces(place) == []
