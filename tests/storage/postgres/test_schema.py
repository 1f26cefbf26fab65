import re
from pathlib import Path

import psycopg
import pytest

import deedlog
from deedlog.storage.postgres import schema
from tests.support import postgres
from tests.support.processes import in_processes
from tests.support.world import said

pytestmark = pytest.mark.postgres


def append(url, tenant):
    with deedlog.open(url, tenant) as mem:
        return mem.conversation("c").append(said("hi")).seq


def test_many_processes_create_and_then_migrate_it_once(place, monkeypatch):
    assert sorted(in_processes(8, lambda n: append(place.location, f"t{n % 4}"))) == [1] * 4 + [2] * 4
    scripts = [*schema.migrations(), "CREATE TABLE deedlog.added (x integer); INSERT INTO deedlog.added VALUES (1)"]
    monkeypatch.setattr(schema, "migrations", lambda: scripts)
    assert sorted(in_processes(8, lambda n: append(place.location, f"t{n % 4}"))) == [3] * 4 + [4] * 4
    assert (place.sql("SELECT * FROM added"), place.sql("SELECT * FROM format")) == ([(1,)], [(1,), (2,), (3,)])


def test_a_migration_that_fails_leaves_the_store_as_it_was(place, monkeypatch):
    append(place.location, "t")
    with monkeypatch.context() as patch, pytest.raises(deedlog.StoreError):
        scripts = [*schema.migrations(), "ALTER TABLE deedlog.events DROP body; SELECT 1 / 0"]
        patch.setattr(schema, "migrations", lambda: scripts)
        deedlog.open(place.location, "t")
    assert append(place.location, "t") == 2


def test_a_schema_of_someone_elses_is_left_alone(place):
    place.sql("CREATE SCHEMA deedlog; CREATE TABLE deedlog.events (mine integer)")
    with pytest.raises(deedlog.NotAStore):
        deedlog.open(place.location)


def test_the_documented_roles(own_server, billing, tmp_path):
    page = (Path(__file__).parents[3] / "docs/how-to/postgresql.md").read_text()
    create_roles, grants = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    owner, agent, auditor = (
        postgres.changed(own_server.url, user=f"deedlog_{role}", password="change-me", database="agents")
        for role in ("owner", "agent", "auditor")
    )

    def sql(url, script):
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in script.split(";"):
                connection.execute(statement)

    sql(own_server.url, create_roles)
    with pytest.raises(deedlog.ReadOnly):
        deedlog.open(agent)
    deedlog.open(owner).close()
    sql(owner, grants)

    with deedlog.open(agent, "new") as mem, deedlog.open(auditor, "new") as audit:
        for _ in range(2):
            mem.run("r").call(billing.refund(), order=1, cents=1)
        assert mem.rebuild() and mem.guards()["effect_reused"].count == 1
        assert not mem.doctor().database["role_can_write_tables"]
        mem.conversation("c").append(said("hi"))
        assert [each.id for each in audit.conversations()] == ["c"]
        assert audit.verify().ok and audit.doctor().ok and audit.reconcile(billing.provider()).ok
        assert audit.at(1).runs()[0].id == "r"
        mem.run("r").checkpoint(state := {"password": "Tr0ub4dor&3xyz"})
        assert (mem.run("r").last_checkpoint(), audit._runtime.store.keys.read()) == (state, [])
        with pytest.raises(deedlog.EncryptionKeyError):
            audit.run("r").last_checkpoint()
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(auditor, "INSERT INTO deedlog.keys VALUES ('', 'planted')")
        for write in (
            lambda: audit.conversation("c").append(said("no")),
            audit.rebuild,
            lambda: deedlog.open(auditor, "x"),
        ):
            with pytest.raises(deedlog.ReadOnly):
                write()

        assert audit.backup(tmp_path / "backup").head == mem.head
        with pytest.raises(deedlog.ReadOnly):
            deedlog.restore(tmp_path / "backup", agent, replace=True)
        with pytest.raises(deedlog.ErasureUnfinished, match="permission denied"):
            mem.forget(conversation="c")
        sql(owner, "GRANT EXECUTE ON FUNCTION deedlog.change_bodies TO deedlog_agent")
        with pytest.raises(deedlog.ErasureUnfinished, match="Only the owner"):
            mem.finish_erasures()
        assert audit.conversation("c").messages() == []
        with deedlog.open(owner, "new") as as_owner:
            assert as_owner.finish_erasures().complete
        with pytest.raises(psycopg.IntegrityError, match="no event accounts"):
            sql(agent, "SELECT deedlog.change_bodies(id, 1, '{1}', '{NULL}') FROM deedlog.tenants WHERE name = 'new'")

    rewriting = [
        "UPDATE deedlog.events SET body = NULL",
        "DELETE FROM deedlog.events",
        "TRUNCATE deedlog.events",
        "INSERT INTO deedlog.events SELECT * FROM deedlog.events",
        "UPDATE deedlog.heads SET seq = 99",
        "DELETE FROM deedlog.guards",
        "DELETE FROM deedlog.tenants",
        "ALTER TABLE deedlog.events DISABLE TRIGGER ALL",
        "DROP FUNCTION deedlog.refuse CASCADE",
        "SET session_replication_role = replica",
    ]
    writing = ["DELETE FROM deedlog_views.rows", "SELECT deedlog.count_guard(1, 'g', 1, 1)"]
    for url, statements in ((agent, rewriting), (auditor, rewriting + writing)):
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                sql(url, statement)
