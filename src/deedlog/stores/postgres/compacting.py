"""Rewriting tables, so that old versions of their rows are in none of their files.

A plain VACUUM frees their room but leaves their bytes. VACUUM FULL copies the versions that some snapshot
might still see, so it waits for those that are older than the removal.
"""

import time

from psycopg import sql

from deedlog.events.errors import ReadOnly, StoreUnavailable
from deedlog.stores.postgres.server import Connection, Server

_WAIT_FOR_READERS_S = 10.0
_TABLES = """SELECT relname::text, pg_has_role(relowner, 'USAGE') FROM pg_class c
    JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s AND relkind = 'r' ORDER BY 1"""
# An open writer in any database holds every new snapshot back. Vacuums are left out of the horizon.
_HAS_OLDER_SNAPSHOT = """SELECT EXISTS (
        SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL AND (
            age(backend_xid) > age(%(now)s::xid)
            OR age(backend_xmin) > age(%(now)s::xid) AND coalesce(datname = current_database(), true)))
    OR EXISTS (SELECT FROM pg_replication_slots WHERE age(xmin) > age(%(now)s::xid))
    OR EXISTS (SELECT FROM pg_prepared_xacts WHERE age(transaction) > age(%(now)s::xid))"""


def rewrite(server: Server, schema: str, only: str | None = None) -> None:
    tables = [row for row in server.rows(_TABLES, schema) if only in (None, row[0])]
    if not all(is_owner for _, is_owner in tables):
        raise ReadOnly(f"Only the owner of the tables in {server.address} can rewrite their files.")

    def work(connection: Connection) -> None:
        _wait_for_older_snapshots(connection, server)
        if not server.behind_pooler:
            # Everyone queues behind a lock that is waited for, so it is not waited for long.
            connection.execute(f"SET lock_timeout = '{_WAIT_FOR_READERS_S:.0f}s'", prepare=False)
        try:
            for name, _ in tables:
                connection.execute(sql.SQL("VACUUM FULL {}").format(sql.Identifier(schema, name)), prepare=False)
        finally:
            if not server.behind_pooler and not connection.closed:
                connection.execute("RESET lock_timeout", prepare=False)

    server.run(work)


def _wait_for_older_snapshots(connection: Connection, server: Server) -> None:
    (now,) = connection.execute("SELECT pg_current_xact_id()::xid::text").fetchall()[0]
    deadline = time.monotonic() + _WAIT_FOR_READERS_S
    while connection.execute(_HAS_OLDER_SNAPSHOT, {"now": now}).fetchall()[0][0]:
        if time.monotonic() > deadline:
            raise StoreUnavailable(f"An open transaction or a replica of {server.address} still holds the old rows.")
        time.sleep(0.05)
