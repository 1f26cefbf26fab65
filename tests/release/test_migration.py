"""Moving from format 1: a kill at any step loses nothing, and a process of release 0.1 can do no harm meanwhile."""

import secrets
import shutil
from contextlib import closing
from types import SimpleNamespace

import apsw
import psycopg
import pytest

import deedlog
from deedlog.recovery import backup_format, backups
from deedlog.relay import records
from deedlog.storage.postgres import maintenance as postgres_maintenance
from deedlog.storage.postgres import schema as postgres_schema
from deedlog.storage.postgres import search as postgres_search
from deedlog.storage.postgres import timeline
from deedlog.storage.postgres import views as postgres_views
from deedlog.storage.sqlite import maintenance, schema, search, tenant_files, views
from tests.release.fixture_folders import load_store, only
from tests.release.test_formats import reads_as_told
from tests.support import postgres
from tests.support.processes import kills_at_every_step
from tests.support.stores import files_holding
from tests.support.world import said

pytestmark = pytest.mark.slow


def opened(store, old, **options):
    return deedlog.open(store, create=False, **old.options | options)


def format_of(store, old):
    with opened(store, old, read_only=True) as mem:
        return mem.doctor().database["format"]


@pytest.fixture
def after_each_kill(old_place, old, new_host):
    """Like `kills_at_every_step`, but each process starts from the fixture again."""

    def kills(work, *methods):
        for number in kills_at_every_step(work, *methods):
            yield number
            shutil.rmtree(old.folder)
            shutil.copytree(old.source, old.folder)
            load_store(old.source, old_place)
            new_host()

    return kills


@only("1")
def test_a_kill_while_the_log_is_migrated(store, old, after_each_kill):
    def open_both():
        opened(store, old).close()
        with deedlog.open(store, "Other") as other:
            other.conversation("talk").append(said("Hi"), key="hi")
            assert len(other.conversation("talk").messages()) == 2 and not other.rollbacks()

    steps = [(schema, "migrate"), (tenant_files, "create_database")]  # The latter makes a default witness.
    steps += [(postgres_schema, "make_views"), (timeline.PostgresTimeline, "accept")]
    formats = set()
    for _ in after_each_kill(open_both, *steps):
        formats.add(format_of(store, old))
        open_both()
        with opened(store, old) as mem:
            assert (mem.head, mem.doctor().database["format"]) == (old.head, 2)
            mem.run("new").checkpoint(state := {"password": "Tr0ub4dor&3xyz"})
            mem.run("work").call(old.billing.refund(approval=True), order=3, cents=4800)
            assert mem.run("new").last_checkpoint() == state and mem.verify(anchor=(old.head, old.link)).ok
    assert formats == {1, 2}


@only("1")
def test_a_kill_while_views_and_the_search_index_are_replaced(store, old, after_each_kill):
    def read():
        with opened(store, old) as mem:
            return mem.digests(), [hit.text for hit in mem.recall("Where do we deploy?", user="kim").hits]

    steps = [(each._Session, "drop") for each in (views, postgres_views)]
    steps += [(each._Session, name) for each in (search, postgres_search) for name in ("clear", "add")]
    found = [read() for _ in after_each_kill(read, *steps)]
    with opened(store, old) as mem:
        assert found == [(mem.at(mem.head).digests(), read()[1])] * len(found)
    assert found[0][1][0] == "We deploy on Harbour"


@only("1")
def test_a_kill_while_the_first_erasure_rewrites_the_files(store, old, old_place, after_each_kill):
    def forget():
        with opened(store, old) as mem:
            assert mem.forget(user="kim", override_hold=True).complete

    steps = [(maintenance, "_vacuum"), *((postgres_maintenance, each) for each in ("stop_sampling", "rewrite_catalog"))]
    for _ in after_each_kill(forget, *steps):
        with opened(store, old) as mem:
            assert mem.finish_erasures().complete and mem.verify(anchor=(old.head, old.link), archives=True).ok
            assert mem.conversation("before").messages()[0] == said("Before the restore")
        assert old_place.files_holding("Cancel order 1842") == files_holding(old.folder / "archive", "long ago") == []


@only("1", kinds=["sqlite"])
def test_a_kill_while_a_backup_is_continued(store, old, after_each_kill, tmp_path):
    def back_up():
        with opened(store, old) as mem:
            mem.conversation("new").append(said("Hi"), key="new")
            assert mem.backup(folder).kind == "incremental"

    folder = old.folder / "backup"
    for number in after_each_kill(back_up, (backup_format, "write_part"), (backups, "publish_manifest")):
        assert deedlog.verify_backup(folder).ok
        back_up()
        deedlog.restore(folder, restored := tmp_path / f"restored-{number}", **old.options)
        with opened(restored, old) as mem:
            reads_as_told(mem, old)
            assert mem.conversation("new").messages() == [said("Hi")]
    assert '"deedlog_backup": 2' in (folder / "manifest.json").read_text()  # Which release 0.1 refuses.


@only("1")
def test_reading_leaves_it_as_release_0_1_can_use_it(store, old, old_place, tmp_path):
    with opened(store, old, read_only=True) as mem:
        reads_as_told(mem, old)
    deedlog.backup(store, tmp_path / "backup")
    assert format_of(store, old) == 1
    # That release cannot back up a store whose counts have other names.
    assert all(name.isidentifier() for (name,) in old_place.sql("SELECT guard FROM guards"))
    with opened(store, old) as mem:
        assert str(tmp_path / "backup") in mem.forget(conversation="before").backups


@only("1")
def test_a_process_of_release_0_1_may_only_record_how_its_call_ended(store, old):
    """The statements are those by which that release appends."""
    if old.kind == "sqlite":
        connection, refusal = apsw.Connection(f"{store}/default.log.db"), apsw.ConstraintError
        append = f"""INSERT INTO events ({schema.COLUMNS})
            SELECT max(seq) + 1, 2, 1, randomblob(16), 1, ?, 1, 0, NULL, x'', x'', x'' FROM events"""
    else:
        connection, refusal = psycopg.connect(store, autocommit=True), psycopg.errors.RaiseException
        append = """SELECT deedlog.append_one(id, 0, '', %s, 1, NULL, '', 'none', 0) FROM deedlog.tenants
            WHERE name = 'default'"""
    with closing(connection):
        connection.execute("SELECT 1").fetchall()
        with opened(store, old) as mem:
            mem.pause(by="lead-1")
        for kind in ("attempt.started", "approval.granted", "message.added"):
            with pytest.raises(refusal, match="upgrade deedlog and restart"):
                connection.execute(append, (kind,))
        connection.execute(append, ("attempt.succeeded",))
    with opened(store, old, read_only=True) as mem:
        assert mem.head == old.head + 2


@only("1", kinds=["postgres"])
def test_an_agents_role_waits_for_the_owner_and_then_needs_no_new_grant(store, old, old_place):
    role = f"agent_{secrets.token_hex(4)}"
    old_place.sql(f"""CREATE ROLE {role} LOGIN PASSWORD 'agent';
        GRANT USAGE ON SCHEMA deedlog, deedlog_views TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA deedlog, deedlog_views TO {role};
        GRANT EXECUTE ON FUNCTION append, append_one, create_tenant, count_guard TO {role};
        GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA deedlog_views TO {role}""")
    try:
        url = postgres.changed(store, user=role, password="agent")
        with pytest.raises(deedlog.ReadOnly, match="once as the owner"):
            opened(url, old)
        opened(store, old).close()
        with opened(url, old) as mem:
            mem.run("work").call(old.billing.refund(approval=True), order=3, cents=4800)
            mem.run("new").checkpoint(state := {"password": "Tr0ub4dor&3xyz"})
            assert mem.run("new").last_checkpoint() == state and mem.doctor().database["format"] == 2
    finally:
        old_place.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")


@only("1")
def test_a_copy_goes_on_into_a_migrated_store(store, old, tmp_path):
    deedlog.copy(store, tmp_path / "copy", "Other")
    with deedlog.open(tmp_path / "copy", "Other") as mem:
        mem.conversation("talk").extend([said("More")] * 70)
    deedlog.copy(tmp_path / "copy", store, "Other")
    with deedlog.open(store, "Other") as mem:
        mem.conversation("talk").extend([said("More")] * 70)
        assert len(mem.conversation("talk").messages()) == 141 and mem.verify().ok


def test_a_relay_goes_on_from_a_position_of_format_1_in_format_2():
    value = b'{"format":1,"log":"00","history":1,"partition":0,"offset":9,"seq":4,"epoch":1,"link":"00"}'
    _, position = records.decode_position(SimpleNamespace(key=b"default", value=value))
    assert (position.format, position.seq, position.offset) == (2, 4, 9)
