"""Removing the samples that ANALYZE took of the views' `status` column from PostgreSQL's catalog.

Some statuses are digests of names, such as a conversation's or a user's. `views.sql` turns the sampling off, but
a store that release 0.1 made still has it on. Its first erasure cleans up, and a comment on the column records that.
"""

from psycopg import sql

from deedlog.stores.postgres import compacting
from deedlog.stores.postgres.server import Connection, Server

_CLEAN = "The catalog holds no samples of this column."
_UNLESS_CLEAN = """SELECT attstattarget IS DISTINCT FROM 0 OR s.attname IS NOT NULL, a.xmin::text FROM pg_attribute a
    JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname) = (nspname, relname, a.attname)
    WHERE nspname = 'deedlog_views' AND relname = 'rows' AND a.attname = 'status'
    AND col_description(attrelid, attnum) IS DISTINCT FROM %s"""
# Giving a column the type that it has is the only way for a table's owner to delete its statistics.
_STOP_SAMPLING = """ALTER TABLE deedlog_views.rows ALTER status TYPE text COLLATE "C", ALTER status SET STATISTICS 0"""


def stop_sampling(server: Server) -> None:
    """Call it before the views are rewritten, which waits until no snapshot needs the deleted samples."""

    def work(connection: Connection) -> None:
        with connection.transaction():
            compacting.limit_lock_wait(connection)
            connection.execute(_STOP_SAMPLING, prepare=False)

    if any(is_sampled for is_sampled, _ in server.rows(_UNLESS_CLEAN, _CLEAN)):
        server.run(work)


def rewrite_catalog(server: Server) -> None:
    """Only the database's owner may, and a logical replication slot can hold the samples. See `beyond_reach`."""

    def work(connection: Connection) -> None:
        for _, deleted_by in connection.execute(_UNLESS_CLEAN, (_CLEAN,)).fetchall():
            next_xid = str((int(deleted_by) + 1) % 2**32)
            if compacting.vacuum_full(server, connection, sql.Identifier("pg_catalog", "pg_statistic"), next_xid):
                connection.execute(f"COMMENT ON COLUMN deedlog_views.rows.status IS '{_CLEAN}'", prepare=False)

    server.run(work)


def beyond_reach(server: Server) -> list[str]:
    words = (
        "Digests of names in the file of PostgreSQL's pg_statistic, until an erasure is run by the database's owner "
        "while no replication slot is behind."
    )
    return [words] if server.rows(_UNLESS_CLEAN, _CLEAN) else []
