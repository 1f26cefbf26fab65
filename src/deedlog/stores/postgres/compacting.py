"""Rewriting tables, so that old versions of their rows are in none of their files.

A plain VACUUM frees their room but leaves their bytes. VACUUM FULL writes new files, for indexes and TOAST too, but it
copies every version that was removed at or after the server's horizon: the oldest transaction that some snapshot may
still need. Sessions, background workers, standbys and settings can all hold the horizon back, and a role cannot see
all of them. So the server is asked for the result. A vacuum that freezes, as VACUUM FULL does, records the horizon
that it used as the table's `relfrozenxid`.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import sql

from deedlog.events.errors import ReadOnly, StoreUnavailable
from deedlog.stores.postgres.server import Connection, Server

# A standby reports its oldest snapshot only every 10 s, by default.
_WAIT_FOR_READERS_S = 15.0
_WAIT_FOR_LOCK = "lock_timeout = '10s'"  # Everyone queues behind a lock that is waited for.

_TABLES = """SELECT relname::text, pg_has_role(relowner, 'USAGE') FROM pg_class c
    JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s AND relkind = 'r' ORDER BY 1"""
_FILE = "SELECT relfilenode, age(relfrozenxid) <= age(%s::xid) FROM pg_class WHERE oid = %s::regclass"
# VACUUM FULL also counts its own snapshot, which an open writer in any database holds back.
_HORIZON_HAS_PASSED = """SELECT greatest(age(relfrozenxid), age(pg_snapshot_xmin(pg_current_snapshot())::xid))
    <= age(%s::xid) FROM pg_class WHERE oid = 'deedlog.format'::regclass"""


def rewrite(server: Server, schema: str, only: str | None = None) -> None:
    """Returns only if no version that was removed before the call is left in these tables."""
    tables = [row for row in server.rows(_TABLES, schema) if only in (None, row[0])]
    if not all(is_owner for _, is_owner in tables):
        raise ReadOnly(f"Only the owner of the tables in {server.address} can rewrite their files.")

    def work(connection: Connection) -> None:
        (now,) = connection.execute("SELECT pg_current_xact_id()::xid::text").fetchall()[0]
        for name, _ in tables:
            deadline = time.monotonic() + _WAIT_FOR_READERS_S
            while not (_horizon_has_passed(connection, now) and _rewrite(server, connection, schema, name, now)):
                if time.monotonic() > deadline:
                    raise StoreUnavailable(
                        f"An open transaction, an ANALYZE or a replica of {server.address} still holds the old rows."
                    )
                time.sleep(0.1)

    server.run(work)


def vacuum_full(server: Server, connection: Connection, table: sql.Identifier, xid: str) -> bool:
    """Whether the table now has new files, without the versions that were removed before transaction `xid`."""
    parameters = (xid, table.as_string(connection))
    old_file, _ = connection.execute(_FILE, parameters).fetchall()[0]
    with _lock_timeout(server, connection):
        connection.execute(sql.SQL("VACUUM FULL {}").format(table), prepare=False)
    new_file, is_clean = connection.execute(_FILE, parameters).fetchall()[0]
    return bool(new_file != old_file and is_clean)


def limit_lock_wait(connection: Connection) -> None:
    """Limits how long the open transaction waits for a table."""
    connection.execute(f"SET LOCAL {_WAIT_FOR_LOCK}", prepare=False)


def _rewrite(server: Server, connection: Connection, schema: str, name: str, xid: str) -> bool:
    table = sql.Identifier(schema, name)
    if server.behind_pooler:
        # There VACUUM cannot be given a time limit, so a transaction first finds out whether the table is free.
        with connection.transaction():
            limit_lock_wait(connection)
            connection.execute("SET LOCAL synchronous_commit = off", prepare=False)
            connection.execute(sql.SQL("LOCK TABLE {}").format(table), prepare=False)
    return vacuum_full(server, connection, table, xid)


def _horizon_has_passed(connection: Connection, xid: str) -> bool:
    """Tried on a table of a few rows, which stops nobody. Rewriting a large one in vain would stop everybody."""
    connection.execute("VACUUM (FREEZE, SKIP_LOCKED) deedlog.format", prepare=False)
    return bool(connection.execute(_HORIZON_HAS_PASSED, (xid,)).fetchall()[0][0])


@contextmanager
def _lock_timeout(server: Server, connection: Connection) -> Iterator[None]:
    if not server.behind_pooler:
        connection.execute(f"SET {_WAIT_FOR_LOCK}", prepare=False)
    try:
        yield
    finally:
        if not server.behind_pooler and not connection.closed:
            connection.execute("RESET lock_timeout", prepare=False)
