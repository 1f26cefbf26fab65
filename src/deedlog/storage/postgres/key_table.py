"""The KeyStore port in a table whose rows only the roles that may append can see."""

from deedlog.storage.postgres.connection import SHOW_WARNINGS
from deedlog.storage.postgres.pool import Pool

_ADD = f"""WITH added AS (INSERT INTO deedlog.keys (log_id, key) VALUES (%s, %s) ON CONFLICT DO NOTHING)
    SELECT {SHOW_WARNINGS}, set_config('synchronous_commit', 'on', true)"""


class PostgresKeys:
    """The keys of one log."""

    def __init__(self, pool: Pool, log_id: bytes) -> None:
        self._pool, self._log_id = pool, log_id

    def read(self) -> list[str]:
        query = "SELECT key FROM deedlog.keys WHERE log_id = %s ORDER BY made"
        return [key for (key,) in self._pool.rows(query, self._log_id)] if self._has_table() else []

    def add(self, text: str) -> None:
        self._pool.run_or_join(lambda connection: connection.execute(_ADD, (self._log_id, text)), writes=True)

    def _has_table(self) -> bool:
        """A store in format 1 has none, and reading does not migrate it."""
        return self._pool.rows("SELECT to_regclass('deedlog.keys') IS NOT NULL") == [(True,)]
