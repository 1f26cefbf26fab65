"""The KeyStore port in a table whose rows only the roles that may append can see."""

from contextlib import suppress

from psycopg import errors as pg

from deedlog.events.errors import EncryptionKeyError
from deedlog.storage.postgres import schema
from deedlog.storage.postgres.connection import SHOW_WARNINGS, Connection
from deedlog.storage.postgres.pool import Pool

# By log and not by tenant, so that a restore, which replaces the tenant, keeps the keys.
# A policy instead of a grant, so that roles need no new one and an auditor's "all tables" does not include it.
_TABLE = """CREATE TABLE deedlog.keys (
        log_id bytea NOT NULL, key text NOT NULL, made timestamptz NOT NULL DEFAULT clock_timestamp(),
        PRIMARY KEY (log_id, key));
    ALTER TABLE deedlog.keys ALTER key SET STATISTICS 0, ENABLE ROW LEVEL SECURITY;
    CREATE POLICY writers ON deedlog.keys
        USING (has_function_privilege('deedlog.append(integer, bigint, bytea, bigint)', 'EXECUTE'));
    GRANT SELECT, INSERT ON deedlog.keys TO PUBLIC"""
_MUST_MAKE = """SELECT to_regclass('deedlog.keys') IS NULL AND current_setting('transaction_read_only') = 'off'
    AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = 'deedlog.events'::regclass), 'USAGE')"""
_ADD = f"""WITH added AS (INSERT INTO deedlog.keys (log_id, key) VALUES (%s, %s) ON CONFLICT DO NOTHING)
    SELECT {SHOW_WARNINGS}, set_config('synchronous_commit', 'on', true)"""


def make_table(connection: Connection) -> None:
    """Create the table of keys, if it is missing and this role owns the log's tables."""
    if connection.execute(_MUST_MAKE).fetchone() == (True,):
        with suppress(pg.InsufficientPrivilege):
            schema.make_table(connection, "deedlog", "keys", _TABLE)


class PostgresKeys:
    """The keys of one log."""

    def __init__(self, pool: Pool, log_id: bytes) -> None:
        self._pool, self._log_id = pool, log_id

    def read(self) -> list[str]:
        query = "SELECT key FROM deedlog.keys WHERE log_id = %s ORDER BY made"
        return [key for (key,) in self._pool.rows(query, self._log_id)] if self._has_table() else []

    def add(self, text: str) -> None:
        if not self._has_table():
            raise EncryptionKeyError(
                f"{self._pool.address} has no place for a key yet, so a secret cannot be sealed. Nothing was "
                "written; open the store once as its owner, or set DEEDLOG_KEY."
            )
        self._pool.run_or_join(lambda connection: connection.execute(_ADD, (self._log_id, text)), writes=True)

    def _has_table(self) -> bool:
        return self._pool.rows("SELECT to_regclass('deedlog.keys') IS NOT NULL") == [(True,)]
