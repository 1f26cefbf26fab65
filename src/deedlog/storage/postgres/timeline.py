"""Detecting from the server itself that a database may have gone back in time.

A point-in-time recovery or a failover starts a new timeline, and a reloaded dump has rows that another transaction
wrote. Each tenant records the instances that it has been written on, so a writer can tell that the current one is new.
"""

from contextlib import suppress

from deedlog.events.errors import ReadOnly, StoreError, StoreUnavailable
from deedlog.storage.postgres.pool import Pool

# Instances are rows of `guards`, which any role that may append can write. They never leave the database.
PREFIX = "instance:"
_OF_DATABASE = """(SELECT oid FROM pg_database WHERE datname = current_database()),
    (SELECT xmin FROM deedlog.format WHERE version = 1)"""
_OF_CLUSTER = "(SELECT system_identifier FROM pg_control_system()), left(pg_walfile_name(pg_current_wal_lsn()), 8)"
_INSTANCE = f"""SELECT name,
        EXISTS (SELECT FROM deedlog.guards WHERE tenant = %s AND guard = '{PREFIX}' || name),
        EXISTS (SELECT FROM deedlog.guards WHERE tenant = %s AND starts_with(guard, '{PREFIX}'))
    FROM (SELECT CASE WHEN NOT pg_is_in_recovery() THEN concat_ws('-', {{}}) END AS name OFFSET 0) AS instance"""
_RECORD_INSTANCE = "SELECT 1 FROM deedlog.count_guard(%s::integer, %s, 0, NULL)"


class PostgresTimeline:
    """The Timeline port. An instance is one database on one timeline of one cluster."""

    def __init__(self, pool: Pool, tenant_id: int) -> None:
        self._pool, self._id = pool, tenant_id
        self._query = _INSTANCE.format(f"{_OF_CLUSTER}, {_OF_DATABASE}")

    def instance(self) -> str | None:
        return self._read_instance()[0]

    def unknown_instance(self) -> str | None:
        name, is_known, has_records = self._read_instance()
        return name if has_records and not is_known else None

    def accept(self, instance: str) -> None:
        self._pool.rows(_RECORD_INSTANCE, self._id, f"{PREFIX}{instance}")

    def begin(self) -> None:
        """Record the tenant's first instance, if this role may."""
        name, _, has_records = self._read_instance()
        if name is not None and not has_records:
            with suppress(ReadOnly):
                self.accept(name)

    def _read_instance(self) -> tuple[str | None, bool, bool]:
        """The instance's name, whether it is recorded, and whether any is. A standby cannot tell its name."""
        try:
            found: tuple[str | None, bool, bool] = self._pool.rows(self._query, self._id, self._id)[0]
        except StoreUnavailable:
            raise
        except (ReadOnly, StoreError):
            # Some hosted servers withhold the functions about the cluster.
            found = self._pool.rows(lesser := _INSTANCE.format(_OF_DATABASE), self._id, self._id)[0]
            self._query = lesser
        return found
