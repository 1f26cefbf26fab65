"""A SQLite file that holds only data derived from the log: the views, or the search index."""

from contextlib import closing, suppress
from pathlib import Path

import apsw

from deedlog.storage.sqlite import maintenance, schema, tenant_files
from deedlog.storage.sqlite.database import Database, Translate, connect

_LAYOUT_VERSION = 1


class DerivedDatabase(Database):
    """A database that is created on first use, and emptied if it has another layout, since it can be rebuilt.

    Without a path, it lives in a private temporary file that is deleted when the database is closed.
    """

    def __init__(self, path: Path | None, tables: str, pragmas: str, translate: Translate) -> None:
        super().__init__(self._connect, translate, path=path, disposable=True)
        self.was_opened = False
        self._path, self._pragmas, self._translate = path, f"{pragmas}; PRAGMA secure_delete = ON", translate
        self._schema = f"{tables}; {schema.SCRUBBED}; PRAGMA user_version = {_LAYOUT_VERSION}"

    def reset(self) -> None:
        """Empty the database, even a damaged one. The file stays, because other processes may have it open."""
        self.disconnect()
        if self._path is None or not self._path.exists():
            return
        try:
            with tenant_files.creation_lock(self._path.parent), closing(connect(str(self._path), "")) as connection:
                self._recreate(connection)
        except (OSError, apsw.Error) as error:
            raise self._translate(error) from error

    def scrub(self) -> None:
        """See to it that no deleted row is in the files. Raises StoreUnavailable if a reader still needs them."""
        if self._path is not None:
            maintenance.scrub(self.writer, self._path)

    def _connect(self) -> apsw.Connection:
        self.was_opened = True
        if self._path is None:
            return connect("", f"{self._pragmas}; PRAGMA synchronous = OFF; {self._schema}")
        try:
            with tenant_files.creation_lock(self._path.parent):
                tenant_files.make_private_file(self._path)
                connection = connect(str(self._path), f"{self._pragmas}; PRAGMA synchronous = NORMAL")
                if connection.pragma("user_version") != _LAYOUT_VERSION:
                    self._recreate(connection)
                return connection
        except OSError as error:
            raise self._translate(error) from error

    def _recreate(self, connection: apsw.Connection) -> None:
        with suppress(apsw.CorruptError, apsw.NotADBError, apsw.SQLError):
            # Reading the schema first keeps the file in WAL mode, which other processes may be using.
            connection.execute("SELECT count(*) FROM sqlite_schema").fetchall()
        connection.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 1)
        connection.execute("VACUUM")
        connection.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 0)
        connection.pragma("journal_mode", "wal")
        connection.execute(f"BEGIN; {self._schema}; COMMIT")
