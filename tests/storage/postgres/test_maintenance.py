"""An erasure is complete only once the rows have left the files, whoever holds an old snapshot."""

from contextlib import contextmanager

import psycopg
import pytest

import deedlog
from deedlog.projections.projection import scope
from deedlog.storage.postgres import maintenance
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


@pytest.mark.parametrize(
    "holder", [automatic_analyze, query_on_a_standby, writer_in_another_database, deferred_cleanup]
)
def test_an_erasure_is_unfinished_while_the_old_rows_are_held(own_server, owner, place, holder, monkeypatch):
    with deedlog.open(owner) as mem:
        write_secrets(mem)
        with holder(own_server, place), monkeypatch.context() as patch:
            patch.setattr(maintenance, "_WAIT_FOR_READERS_S", 0.2)
            with pytest.raises(deedlog.ErasureUnfinished, match="still holds the old rows"):
                mem.forget(user="u")
            assert traces(place)
        assert mem.finish_erasures().complete
    assert traces(place) == []


def test_the_rewrite_itself_is_checked(own_server, owner, place, monkeypatch):
    """The horizon can go back after it was tried, as when a standby reconnects."""
    with deedlog.open(owner) as mem:
        write_secrets(mem)
        monkeypatch.setattr(maintenance, "_WAIT_FOR_READERS_S", 0.2)
        monkeypatch.setattr(maintenance, "_horizon_has_passed", lambda *_: True)
        with writer_in_another_database(own_server, place), pytest.raises(deedlog.ErasureUnfinished):
            mem.forget(user="u")
        assert traces(place)


def test_behind_a_pooler_a_locked_table_is_not_waited_for_without_limit(own_server, owner, place, monkeypatch):
    postgres.require("pgbouncer")
    monkeypatch.setattr(maintenance, "_WAIT_FOR_LOCK", "lock_timeout = '200ms'")
    with postgres.Pooler(owner) as pooler, deedlog.open(pooler.url) as mem:
        write_secrets(mem)
        with psycopg.connect(owner) as reader:
            reader.execute("LOCK deedlog.events IN ACCESS SHARE MODE")
            with pytest.raises(deedlog.ErasureUnfinished, match="gave up waiting"):
                mem.forget(user="u")
        assert mem.finish_erasures().complete
    assert traces(place) == []


@pytest.mark.parametrize("made_by", ["this release", "release 0.1", "release 0.1, in another's database"])
def test_no_sample_of_a_forgotten_name_stays_in_the_catalog(own_server, owner, place, made_by):
    digest = scope("okapi-chat")
    with deedlog.open(owner) as mem:
        if made_by != "this release":
            place.sql("ALTER TABLE rows ALTER status SET STATISTICS -1; COMMENT ON COLUMN rows.status IS NULL")
        write_secrets(mem)
        mem.run("r", conversation="okapi-chat").checkpoint("started")
        mem.runs()
        place.sql("ANALYZE; ANALYZE")
        assert place.files_holding(digest)
        if "another's" in made_by:
            own_server.sql("ALTER DATABASE agents OWNER TO admin")
            assert "pg_statistic" in str(mem.forget(user="u").beyond_reach)
            assert not place.sql(f"SELECT FROM pg_stats s WHERE s::text LIKE '%{digest}%'")
            own_server.sql("ALTER DATABASE agents OWNER TO owner")
        assert "pg_statistic" not in str(mem.forget(user="u").beyond_reach)
        assert mem.runs() == []
    assert place.files_holding(digest) + traces(place) == []
