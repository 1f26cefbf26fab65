"""The WitnessStore port on SQLite."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import apsw

from deedlog.events.errors import WitnessUnavailable
from deedlog.storage.files import make_folder, sync_folder
from deedlog.storage.sqlite import tenant_files
from deedlog.storage.sqlite.database import LazyConnection, connect
from deedlog.storage.sqlite.locks import FileId, file_id

_APPLICATION_ID = int.from_bytes(b"deew")
FORMAT = 1
_LOCK_TIMEOUT_MS = 5000
SCHEMA = f"""CREATE TABLE IF NOT EXISTS notes (
        tenant TEXT NOT NULL, kind TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (tenant, kind, key)) WITHOUT ROWID;
    PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT}"""
_OF_KIND = "FROM notes WHERE tenant = ?1 AND kind = ?2"
_INSERT = "INSERT INTO notes VALUES (?1, ?2, ?3, ?4) ON CONFLICT"

_LOCK_TIMEOUT_S = 2.0


class SqliteWitnessStore:
    """A named witness's records in one SQLite file. It has no WAL, so that file alone holds everything."""

    def __init__(self, path: Path, tenant: str) -> None:
        self.label = str(path)
        self._path = path
        self._tenant = tenant
        self._connection = LazyConnection(self._connect, self._unavailable, reopens=True)

    def create(self) -> None:
        try:
            make_folder(self._path.parent)
            tenant_files.make_private_file(self._path)
            sync_folder(self._path.parent)
        except OSError as error:
            raise self._unavailable(error) from error
        self._run(SCHEMA, [()])

    def get(self, kind: str, key: bytes) -> bytes | None:
        return next((value for (value,) in self._read(f"SELECT value {_OF_KIND} AND key = ?3", kind, key)), None)

    def swap(self, kind: str, key: bytes, old: bytes | None, new: bytes, *, is_urgent: bool = True) -> bool:
        statement = f"{_INSERT} DO UPDATE SET value = ?4 WHERE value IN (?4, ?5) RETURNING 1"
        return bool(self._run(statement, [(self._tenant, kind, key, new, old)], is_urgent=is_urgent))

    def add_missing(self, kind: str, notes: Mapping[bytes, bytes]) -> None:
        self._run(f"{_INSERT} DO NOTHING", [(self._tenant, kind, *note) for note in notes.items()])

    def page(self, kind: str, after: bytes) -> list[tuple[bytes, bytes]]:
        return self._read(f"SELECT key, value {_OF_KIND} AND key > ?3 ORDER BY key LIMIT 1000", kind, after)

    def close(self) -> None:
        self._connection.close()

    def _read(self, query: str, kind: str, key: bytes) -> list[Any]:
        try:
            self._path.stat()
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._unavailable(error) from error
        return self._run(query, [(self._tenant, kind, key)])

    def _run(self, statement: str, rows: list[tuple[Any, ...]], *, is_urgent: bool = True) -> list[Any]:
        def work(connection: apsw.Connection) -> list[Any]:
            connection.set_busy_timeout(_LOCK_TIMEOUT_MS)
            connection.execute("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            is_read = statement.startswith("SELECT")
            connection.execute("BEGIN" if is_read else "BEGIN IMMEDIATE")
            is_empty = not connection.execute("SELECT count(*) FROM sqlite_schema").get
            if not is_empty and connection.pragma("application_id") != _APPLICATION_ID:
                raise self._unavailable(ValueError("it is another kind of file, and was left as it is"))
            if connection.pragma("user_version") > FORMAT:
                raise self._unavailable(ValueError("a later version of deedlog wrote it"))
            found = [] if is_empty and is_read else connection.executemany(statement, rows).fetchall()
            connection.execute("COMMIT")
            return found

        # A connection for each use, so that a file that was removed or swapped is never written unseen.
        with self._connection.lock:
            try:
                return self._connection.use(work)
            finally:
                self._connection.disconnect()

    def _connect(self) -> apsw.Connection:
        return connect(str(self._path), "")

    def _unavailable(self, error: Exception) -> WitnessUnavailable:
        return WitnessUnavailable(f"The witness {self._path} cannot be used ({error}).")


class DefaultWitnessStore(SqliteWitnessStore):
    """A default witness's records: those of one log, in a file of the state folder.

    Every store has one, so it is made cheap: it stays connected and has a WAL. No work depends on it, so the next write
    creates a missing file, and a damaged file is started afresh.
    """

    def __init__(self, path: Path, tenant: str) -> None:
        super().__init__(path, tenant)
        self._connection = LazyConnection(self._connect, self._unavailable, reopens=True, lock_path=str(path.resolve()))
        self._connection.busy_handler.timeout_s = _LOCK_TIMEOUT_S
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

        with self._connection.lock:
            # Records that went to a file which has been deleted would be lost.
            if file_id(self.label) != self._connected_to or not self._connection.locks.has_own_wal():
                self._connection.disconnect()
            return self._connection.write(work)

    def _connect(self) -> apsw.Connection:
        try:
            if file_id(self.label) is None:
                tenant_files.create_database(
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
