"""The WitnessStore port on PostgreSQL."""

from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg import errors as pg

from deedlog.events.errors import DeedlogError, InvalidInput, WitnessUnavailable, without_advice
from deedlog.storage.postgres import schema
from deedlog.storage.postgres.connection import Address, Connection, log_error
from deedlog.storage.postgres.pool import Pool, connect

_RECONNECT_S = 2.0
# Clusters that were cloned from one image share a system identifier, and not the microsecond of their start.
_CLUSTER = "SELECT extract(epoch FROM pg_postmaster_start_time())"
_TABLE = """CREATE TABLE deedlog_witness.notes_1 (
    tenant text COLLATE "C", kind text COLLATE "C", key bytea, value bytea NOT NULL, PRIMARY KEY (tenant, kind, key))"""
_OF_KIND = "FROM deedlog_witness.notes_1 WHERE tenant = %s AND kind = %s"
_SWAP = """INSERT INTO deedlog_witness.notes_1 AS n VALUES (%s, %s, %s, %s) ON CONFLICT (tenant, kind, key)
    DO UPDATE SET value = excluded.value WHERE n.value IN (excluded.value, %s) RETURNING 1"""
# A record that is there already is locked, so that the commit waits for a synchronous standby to have it.
_ADD = """INSERT INTO deedlog_witness.notes_1 SELECT %s, %s, * FROM unnest(%b::bytea[], %b::bytea[])
    ON CONFLICT (tenant, kind, key) DO UPDATE SET value = NULL WHERE false RETURNING 1"""


class PostgresWitnessStore:
    """A named witness's records in a database, which must be on another cluster than the store."""

    def __init__(self, address: Address, tenant: str, store: Address | None) -> None:
        self._unchecked_store = store
        self.label = address.label
        self._tenant = tenant
        self._pool = Pool(address, behind_pooler=True)  # There may be a pooler, and a witness needs no session.
        self._pool.reconnect_s = _RECONNECT_S

    def create(self) -> None:
        self._refuse_same_cluster()
        try:
            self._pool.run(lambda connection: schema.make_table(connection, "deedlog_witness", "notes_1", _TABLE))
        except DeedlogError as error:
            raise _unavailable(error) from error

    def get(self, kind: str, key: bytes) -> bytes | None:
        return next((value for (value,) in self._run(f"SELECT value {_OF_KIND} AND key = %s", kind, key)), None)

    def swap(self, kind: str, key: bytes, old: bytes | None, new: bytes, *, is_urgent: bool = True) -> bool:
        return bool(self._run(_SWAP, kind, key, new, old))

    def add_missing(self, kind: str, notes: Mapping[bytes, bytes]) -> None:
        self._run(_ADD, kind, list(notes), list(notes.values()))

    def page(self, kind: str, after: bytes) -> list[tuple[bytes, bytes]]:
        return self._run(f"SELECT key, value {_OF_KIND} AND key > %s ORDER BY key LIMIT 1000", kind, after)

    def close(self) -> None:
        self._pool.close()

    def _refuse_same_cluster(self) -> None:
        """Ask both servers, since one server can have many names. Done once, at the first use that reaches both."""
        if (store := self._unchecked_store) is None:
            return
        try:
            own = self._pool.rows(_CLUSTER)[0]
            with connect(store) as connection:
                other = connection.execute(_CLUSTER).fetchone()
        except DeedlogError as error:
            raise _unavailable(error) from error
        except psycopg.Error as error:
            raise _unavailable(log_error(store, error)) from error
        if own == other:
            raise InvalidInput(
                f"The witness {self.label} is on the store's own PostgreSQL cluster, and would be rolled back with it. "
                "Name one on another server. If the store already has this one, first run `deedlog retire-witness` "
                "without naming it."
            )
        self._unchecked_store = None

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        def work(connection: Connection) -> list[Any]:
            try:
                with connection.transaction():
                    connection.execute("SET LOCAL synchronous_commit = on; SET LOCAL statement_timeout = '10s'")
                    return connection.execute(statement, (self._tenant, *parameters), binary=True).fetchall()
            except pg.UndefinedTable:
                if statement.startswith("SELECT"):
                    return []
                raise

        self._refuse_same_cluster()
        try:
            return self._pool.run(work)
        except DeedlogError as error:
            raise _unavailable(error) from error


def _unavailable(error: DeedlogError) -> WitnessUnavailable:
    return WitnessUnavailable(f"The witness cannot be used: {without_advice(error)}")
