"""A statement sent straight through libpq, for the one path where a cursor costs as much as the server."""

from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakSet

from psycopg import errors, generators
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from deedlog.stores.postgres.server import Connection


class Statement:
    """Parameters and results are in PostgreSQL's binary form. Use it only outside a transaction."""

    def __init__(self, name: bytes, query: bytes, *, prepares: bool) -> None:
        self._name, self._query, self._prepares = name, query, prepares
        self._prepared_on: WeakSet[Connection] = WeakSet()

    def first_row(self, connection: Connection, parameters: Sequence[bytes | None]) -> list[bytes | None]:
        libpq, formats = connection.pgconn, (Format.BINARY,) * len(parameters)
        if not self._prepares:
            libpq.send_query_params(self._query, parameters, None, formats, Format.BINARY)
        else:
            if connection not in self._prepared_on:
                libpq.send_prepare(self._name, self._query)
                with suppress(errors.DuplicatePreparedStatement):  # An interrupt came before the line below.
                    _result(connection)
                self._prepared_on.add(connection)
            libpq.send_query_prepared(self._name, parameters, formats, Format.BINARY)
        try:
            result = _result(connection)
        except errors.InvalidSqlStatementName:
            # psycopg discards every prepared statement when it rolls back.
            self._prepared_on.remove(connection)
            return self.first_row(connection, parameters)
        return [result.get_value(0, column) for column in range(result.nfields)]


def _result(connection: Connection) -> PGresult:
    results: list[PGresult] = connection.wait(generators.execute(connection.pgconn))
    # A failure to commit comes after the rows.
    for result in results:
        if result.status not in (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK):
            raise errors.error_from_result(result)
    return results[0]
