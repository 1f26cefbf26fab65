"""The Notebook port for a default witness: one log's notes, in a file of the state folder.

Every store has one, so it is made to be cheap: it stays connected, and has a WAL. Nothing waits for it, so a file that
is missing is made by the next write, and one that is damaged is started afresh.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import apsw

from deedlog.stores.sqlite import files
from deedlog.stores.sqlite.database import Slot, connect
from deedlog.stores.sqlite.locks import FileId, file_id
from deedlog.stores.sqlite.notebook import FORMAT, SCHEMA, SqliteNotebook

_LOCK_TIMEOUT_S = 2.0


class DefaultNotebook(SqliteNotebook):
    def __init__(self, path: Path, tenant: str) -> None:
        super().__init__(path, tenant)
        self._slot = Slot(self._connect, self._unavailable, reopens=True, guarded=path)
        self._slot.patience.timeout_s = _LOCK_TIMEOUT_S
        self._connected_to: FileId | None = None

    def _run(self, statement: str, rows: list[tuple[Any, ...]], *, is_urgent: bool = True) -> list[Any]:
        def work(connection: apsw.Connection) -> list[Any]:
            try:
                if statement.startswith("SELECT"):
                    return connection.execute(statement, rows[0]).fetchall()
                connection.execute(f"PRAGMA synchronous = {'FULL' if is_urgent else 'NORMAL'}; BEGIN IMMEDIATE")
                found = connection.executemany(statement, rows).fetchall()
                connection.execute("COMMIT")
                return found
            except (apsw.CorruptError, apsw.NotADBError):
                self._remove()
                raise
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

        with self._slot.lock:
            # Notes that went to a file which has been deleted would be lost.
            if file_id(self.label) != self._connected_to or not self._slot.locks.has_own_wal():
                self._slot.disconnect()
            return self._slot.write(work)

    def _connect(self) -> apsw.Connection:
        try:
            if file_id(self.label) is None:
                files.create_database(
                    self._path, lambda connection: connection.execute(f"BEGIN; {SCHEMA}; COMMIT"), "", discards_wal=True
                )
        except OSError as error:
            raise self._unavailable(error) from error
        self._connected_to = file_id(self.label)
        try:
            connection = connect(self.label, "PRAGMA fullfsync = ON; PRAGMA synchronous = NORMAL")
            if connection.pragma("user_version") > FORMAT:
                connection.close()
                raise self._unavailable(ValueError("a later version of deedlog wrote it"))
            connection.execute("SELECT 1 FROM notes LIMIT 1").fetchall()
        except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError):
            self._remove()
            raise
        return connection

    def _remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()
