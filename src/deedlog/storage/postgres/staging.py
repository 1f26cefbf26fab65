"""Replacing a tenant with the temporary one that a restore built, in one transaction. It needs the owner's role."""

import os

import psycopg
from psycopg import sql

from deedlog.events.envelope import Head
from deedlog.storage.postgres import dead_rows, table_copy
from deedlog.storage.postgres.connection import Address, Connection, commit_in_doubt
from deedlog.storage.store import in_use, staging_lost

_LOCKED = """SELECT id, seq FROM deedlog.tenants t LEFT JOIN LATERAL (
    SELECT seq FROM deedlog.heads WHERE tenant = t.id FOR UPDATE) AS head ON true WHERE name = %s"""
_DERIVED_TABLES = f"""SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attname = 'tenant' WHERE nspname = 'deedlog_views' AND relkind = 'r'
    AND relname !~ '{table_copy.SUFFIX}$'"""


def name_for(tenant: str) -> str:
    return f"{tenant}@restoring-{os.urandom(4).hex()}"


def swap_in(connection: Connection, address: Address, staged: str, tenant: str, replacing: Head | None) -> None:
    """Delete the tenant and rename the staged one. Workers know the old one by its id, so their next write fails."""
    is_committing = False
    try:
        with connection.transaction():
            _allow_changes(connection, synchronous_commit="on")
            if (new := connection.execute(_LOCKED, (staged,)).fetchone()) is None:
                raise staging_lost(address)
            if old := connection.execute(_LOCKED, (tenant,)).fetchone():
                if replacing is not None and old[1] != replacing.seq:
                    raise in_use(address)
                dead_rows.hand_over(connection, old[0], new[0])
                _delete(connection, old[0])
            connection.execute("UPDATE deedlog.tenants SET name = %s WHERE name = %s", (tenant, staged))
            is_committing = True
    except psycopg.Error as error:
        if is_committing and connection.closed:
            raise commit_in_doubt(address, error) from error
        raise


def drop(connection: Connection, name: str) -> None:
    with connection.transaction():
        # Tidying up after a restore that gave up on a standby must not wait for that standby.
        _allow_changes(connection, synchronous_commit="local")
        if found := connection.execute(_LOCKED, (name,)).fetchone():
            _delete(connection, found[0])


def drop_unfinished(connection: Connection, tenant: str, sparing: str = "") -> None:
    """Delete a tenant's staged copies, since they hold its content. A running restore then fails harmlessly."""
    query = "SELECT name FROM deedlog.tenants WHERE starts_with(name, %s) AND name <> %s"
    for (name,) in connection.execute(query, (f"{tenant}@", sparing)).fetchall():
        drop(connection, name)


def _allow_changes(connection: Connection, *, synchronous_commit: str) -> None:
    settings = "SET LOCAL deedlog.amending = on; SET LOCAL lock_timeout = '60s'"
    connection.execute(f"{settings}; SET LOCAL synchronous_commit = {synchronous_commit}", prepare=False)


def _delete(connection: Connection, tenant_id: int) -> None:
    derived = [name for (name,) in connection.execute(_DERIVED_TABLES)]
    if "views" in derived:
        rows = "DELETE FROM deedlog_views.rows WHERE view IN (SELECT id FROM deedlog_views.views WHERE tenant = %s)"
        connection.execute(rows, (tenant_id,))
    for table in (*(sql.Identifier("deedlog_views", name) for name in derived), sql.Identifier("deedlog", "events")):
        connection.execute(sql.SQL("DELETE FROM {} WHERE tenant = %s").format(table), (tenant_id,))
    connection.execute("DELETE FROM deedlog.tenants WHERE id = %s", (tenant_id,))
