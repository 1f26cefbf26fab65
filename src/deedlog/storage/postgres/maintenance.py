"""Checking a PostgreSQL database's health, and clearing the planner's statistics of names."""

import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import errors as pg

from deedlog.storage.postgres import schema, table_copy
from deedlog.storage.postgres.connection import Connection
from deedlog.storage.postgres.pool import Pool

_TRIES_FOR_LOCK = 5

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
# VACUUM FULL records the oldest transaction whose removals it kept as `relfrozenxid`.
_CATALOG_FILE = """SELECT relfilenode, age(relfrozenxid) < age(%s::xid) FROM pg_class
    WHERE oid = 'pg_catalog.pg_statistic'::regclass"""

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


def stop_sampling(pool: Pool) -> None:
    """Delete the `status` samples of a store that release 0.1 made. If the table stays in use, a later call does."""

    def work(connection: Connection) -> None:
        for _ in range(_TRIES_FOR_LOCK):
            with suppress(pg.LockNotAvailable, pg.QueryCanceled):
                # Statements that are sent together are one transaction.
                connection.execute(f"{table_copy.exclusively('deedlog_views.rows')}; {_STOP_SAMPLING}", prepare=False)
                return
            time.sleep(0.1)

    if any(is_sampled for is_sampled, _ in pool.rows(_UNLESS_CLEAN, _CLEAN)):
        pool.run(work)


def rewrite_catalog(pool: Pool) -> None:
    """Rewrite the catalog's file. Only the database's owner may, and an old snapshot can keep the samples in it."""

    def work(connection: Connection) -> None:
        for is_sampled, deleted_by in connection.execute(_UNLESS_CLEAN, (_CLEAN,)).fetchall():
            old_file, _ = connection.execute(_CATALOG_FILE, (deleted_by,)).fetchall()[0]
            connection.execute("VACUUM (FULL, SKIP_LOCKED) pg_catalog.pg_statistic", prepare=False)
            new_file, is_clean = connection.execute(_CATALOG_FILE, (deleted_by,)).fetchall()[0]
            if new_file != old_file and is_clean and not is_sampled:
                connection.execute(f"COMMENT ON COLUMN deedlog_views.rows.status IS '{_CLEAN}'", prepare=False)

    pool.run(work)


def samples_beyond_reach(pool: Pool) -> list[str]:
    """A sentence for an erasure's report if samples may still be in the catalog's file, or else nothing."""
    message = (
        "Digests of names in the file of PostgreSQL's pg_statistic, until an erasure is run by the database's owner "
        "while no transaction or replication slot is behind."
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
