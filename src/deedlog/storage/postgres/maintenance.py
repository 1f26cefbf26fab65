"""Checking a PostgreSQL database's health, and rewriting tables so that removed rows leave its files."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import sql

from deedlog.events.errors import ReadOnly, StoreUnavailable
from deedlog.storage.postgres import schema
from deedlog.storage.postgres.connection import Connection
from deedlog.storage.postgres.pool import Pool

# A standby reports its oldest snapshot only every 10 s, by default.
_WAIT_FOR_READERS_S = 15.0
_WAIT_FOR_LOCK = "lock_timeout = '10s'"  # Everyone queues behind a lock that is waited for.

_TABLES = """SELECT relname::text, pg_has_role(relowner, 'USAGE') FROM pg_class c
    JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s AND relkind = 'r' ORDER BY 1"""
_FILE = "SELECT relfilenode, age(relfrozenxid) <= age(%s::xid) FROM pg_class WHERE oid = %s::regclass"
# VACUUM FULL also counts its own snapshot, which an open writer in any database holds back.
_HORIZON_HAS_PASSED = """SELECT greatest(age(relfrozenxid), age(pg_snapshot_xmin(pg_current_snapshot())::xid))
    <= age(%s::xid) FROM pg_class WHERE oid = 'deedlog.format'::regclass"""

# ANALYZE keeps samples of the views' `status` column in PostgreSQL's catalog, and some statuses are digests of names,
# such as a user's. `views.sql` turns the sampling off, but a store that release 0.1 made still has it on. Such a
# store's first erasure cleans up, and records that in this comment on the column.
_CLEAN = "The catalog holds no samples of this column."
_UNLESS_CLEAN = """SELECT attstattarget IS DISTINCT FROM 0 OR s.attname IS NOT NULL, a.xmin::text FROM pg_attribute a
    JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname) = (nspname, relname, a.attname)
    WHERE nspname = 'deedlog_views' AND relname = 'rows' AND a.attname = 'status'
    AND col_description(attrelid, attnum) IS DISTINCT FROM %s"""
# Giving a column the type that it has is the only way for a table's owner to delete its statistics.
_STOP_SAMPLING = """ALTER TABLE deedlog_views.rows ALTER status TYPE text COLLATE "C", ALTER status SET STATISTICS 0"""

_TRIGGERS = """SELECT tgname FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
    WHERE c.relnamespace = 'deedlog'::regnamespace AND tgenabled IN ('O', 'A')
    AND tgfoid = to_regproc('deedlog.refuse')"""
_INDEXES = """SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = 'deedlog.events'::regclass AND indisvalid AND indisunique"""
_PAST_THE_HEAD = """SELECT min(e.seq) FROM deedlog.events e
    WHERE e.tenant = %s AND e.seq > (SELECT seq FROM deedlog.heads WHERE tenant = %s)"""
_HEAD_DIFFERS = """SELECT 1 FROM deedlog.heads h LEFT JOIN deedlog.events e USING (tenant, seq)
    WHERE tenant = %s AND h.epoch <> coalesce(e.epoch, CASE WHEN seq = 0 THEN 1 END)"""
_FUNCTIONS = "SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'deedlog'::regnamespace"
_GUARDED_FUNCTIONS = ("refuse", "append", "append_one", "change_bodies")
_SETTINGS = ("server_version", "fsync", "full_page_writes", "data_checksums")
_FACTS = """SELECT current_user::text, has_table_privilege('deedlog.events', 'INSERT, UPDATE, DELETE, TRUNCATE'),
    pg_total_relation_size('deedlog.events'), (SELECT max(version) FROM deedlog.format)"""


def rewrite_tables(pool: Pool, schema: str, only: str | None = None) -> None:
    """Rewrite a schema's tables, and return only if no row version removed before the call is left in their files.

    A plain VACUUM frees old versions' room but leaves their bytes. VACUUM FULL writes new files, for indexes and TOAST
    too, but copies every version removed at or after the server's horizon: the oldest transaction that some snapshot
    may still need. Sessions, background workers, standbys and settings can all hold the horizon back, and a role cannot
    see them all. So the result is checked: VACUUM FULL records the horizon that it used as the table's `relfrozenxid`.
    """
    tables = [row for row in pool.rows(_TABLES, schema) if only in (None, row[0])]
    if not all(is_owner for _, is_owner in tables):
        raise ReadOnly(f"Only the owner of the tables in {pool.address} can rewrite their files.")

    def work(connection: Connection) -> None:
        (now,) = connection.execute("SELECT pg_current_xact_id()::xid::text").fetchall()[0]
        for name, _ in tables:
            deadline = time.monotonic() + _WAIT_FOR_READERS_S
            while not (_horizon_has_passed(connection, now) and _rewrite(pool, connection, schema, name, now)):
                if time.monotonic() > deadline:
                    raise StoreUnavailable(
                        f"An open transaction, an ANALYZE or a replica of {pool.address} still holds the old rows."
                    )
                time.sleep(0.1)

    pool.run(work)


def vacuum_full(pool: Pool, connection: Connection, table: sql.Identifier, xid: str) -> bool:
    """Rewrite a table. True if it now has new files, without the versions removed before transaction `xid`."""
    parameters = (xid, table.as_string(connection))
    old_file, _ = connection.execute(_FILE, parameters).fetchall()[0]
    with _lock_timeout(pool, connection):
        connection.execute(sql.SQL("VACUUM FULL {}").format(table), prepare=False)
    new_file, is_clean = connection.execute(_FILE, parameters).fetchall()[0]
    return bool(new_file != old_file and is_clean)


def limit_lock_wait(connection: Connection) -> None:
    """Limits how long the open transaction waits for a table."""
    connection.execute(f"SET LOCAL {_WAIT_FOR_LOCK}", prepare=False)


def _rewrite(pool: Pool, connection: Connection, schema: str, name: str, xid: str) -> bool:
    table = sql.Identifier(schema, name)
    if pool.behind_pooler:
        # There VACUUM cannot be given a time limit, so a transaction first finds out whether the table is free.
        with connection.transaction():
            limit_lock_wait(connection)
            connection.execute("SET LOCAL synchronous_commit = off", prepare=False)
            connection.execute(sql.SQL("LOCK TABLE {}").format(table), prepare=False)
    return vacuum_full(pool, connection, table, xid)


def _horizon_has_passed(connection: Connection, xid: str) -> bool:
    """Test the horizon on a tiny table, which blocks nobody. Rewriting a large one in vain would block everybody."""
    connection.execute("VACUUM (FREEZE, SKIP_LOCKED) deedlog.format", prepare=False)
    return bool(connection.execute(_HORIZON_HAS_PASSED, (xid,)).fetchall()[0][0])


@contextmanager
def _lock_timeout(pool: Pool, connection: Connection) -> Iterator[None]:
    if not pool.behind_pooler:
        connection.execute(f"SET {_WAIT_FOR_LOCK}", prepare=False)
    try:
        yield
    finally:
        if not pool.behind_pooler and not connection.closed:
            connection.execute("RESET lock_timeout", prepare=False)


def stop_sampling(pool: Pool) -> None:
    """Delete the `status` samples. Call it before rewriting the views, which waits until no snapshot needs them."""

    def work(connection: Connection) -> None:
        with connection.transaction():
            limit_lock_wait(connection)
            connection.execute(_STOP_SAMPLING, prepare=False)

    if any(is_sampled for is_sampled, _ in pool.rows(_UNLESS_CLEAN, _CLEAN)):
        pool.run(work)


def rewrite_catalog(pool: Pool) -> None:
    """Rewrite the catalog's file. Only the database's owner may, and a logical replication slot can keep samples."""

    def work(connection: Connection) -> None:
        for _, deleted_by in connection.execute(_UNLESS_CLEAN, (_CLEAN,)).fetchall():
            next_xid = str((int(deleted_by) + 1) % 2**32)
            if vacuum_full(pool, connection, sql.Identifier("pg_catalog", "pg_statistic"), next_xid):
                connection.execute(f"COMMENT ON COLUMN deedlog_views.rows.status IS '{_CLEAN}'", prepare=False)

    pool.run(work)


def samples_beyond_reach(pool: Pool) -> list[str]:
    """A sentence for an erasure's report if samples may still be in the catalog's file, or else nothing."""
    message = (
        "Digests of names in the file of PostgreSQL's pg_statistic, until an erasure is run by the database's owner "
        "while no replication slot is behind."
    )
    return [message] if pool.rows(_UNLESS_CLEAN, _CLEAN) else []


def check_database(pool: Pool, tenant_id: int) -> list[str]:
    """The problems with the log's triggers, indexes, functions and this tenant's head, for `verify`."""
    problems = _lost_protections(pool)
    if (stray := pool.rows(_PAST_THE_HEAD, tenant_id, tenant_id)[0][0]) is not None:
        problems.append(f"Event {stray} is past the tenant's head, so deedlog did not append it")
    if not pool.rows("SELECT 1 FROM deedlog.heads WHERE tenant = %s", tenant_id):
        problems.append("The tenant's head is gone")
    if pool.rows(_HEAD_DIFFERS, tenant_id):
        problems.append("The tenant's head is not in the epoch of its last event")
    return problems


def describe_database(pool: Pool) -> dict[str, Any]:
    """The server's settings and warnings, for `doctor`."""
    version, fsync, full_pages, checksums = (pool.rows("SELECT current_setting(%s)", name)[0][0] for name in _SETTINGS)
    role, is_privileged, size, found_format = pool.rows(_FACTS)[0]
    warnings = [f"{problem}." for problem in _lost_protections(pool)]
    if fsync != "on":
        warnings.append("The server runs with fsync off, so a power cut can lose acknowledged appends.")
    if full_pages != "on":
        warnings.append("The server runs with full_page_writes off, so on most disks a power cut can damage the log.")
    return {
        "engine": "postgresql",
        "postgresql": version,
        "psycopg": psycopg.__version__,
        "format": found_format,
        "fsync": fsync,
        "data_checksums": checksums,
        "checkpoints": "by the server",
        "role": role,
        "role_can_write_tables": is_privileged,
        "behind_pooler": pool.behind_pooler,
        "subscriptions": "polling" if pool.behind_pooler else "LISTEN/NOTIFY, and polling",
        "bytes_of_all_tenants": size,
        "warnings": warnings,
    }


def _lost_protections(pool: Pool) -> list[str]:
    present = {name for query in (_TRIGGERS, _INDEXES) for (name,) in pool.rows(query)}
    scripts = "".join(schema.migrations())
    present |= {name for name, source in pool.rows(_FUNCTIONS) if f"$${source}$$" in scripts}
    needed = (*schema.PROTECTIONS, "events_pkey", "events_by_stream", "events_by_key", *_GUARDED_FUNCTIONS)
    return [f"{name} has been dropped, disabled or altered" for name in needed if name not in present]
