"""The SearchIndex port on SQLite: its file. The queries are in `search_session`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from deedlog.events.errors import DeedlogError, ViewDamaged
from deedlog.stores.sqlite import failures, files
from deedlog.stores.sqlite.database import Database, connect
from deedlog.stores.sqlite.search_session import Session

_LAYOUT_VERSION = 1
_SCHEMA = f"""
    CREATE TABLE state (id INTEGER PRIMARY KEY, state BLOB NOT NULL) STRICT;
    CREATE TABLE owners (owner BLOB PRIMARY KEY, documents INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE documents (
        seq INTEGER PRIMARY KEY,
        owner BLOB NOT NULL,
        stream BLOB NOT NULL,
        turn INTEGER,
        time_us INTEGER NOT NULL,
        traits INTEGER NOT NULL,
        length INTEGER NOT NULL,
        terms BLOB NOT NULL) STRICT;
    CREATE INDEX documents_in_turn ON documents (stream, turn);
    CREATE VIRTUAL TABLE postings USING fts5 (
        tokens, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
    CREATE TABLE vectors (seq INTEGER PRIMARY KEY, owner BLOB NOT NULL, failures INTEGER NOT NULL, vector BLOB) STRICT;
    CREATE INDEX vectors_by_owner ON vectors (owner);
    CREATE INDEX vectors_missing ON vectors (failures) WHERE vector IS NULL;
    PRAGMA user_version = {_LAYOUT_VERSION}"""
# Sorting and VACUUM spill to disk, so that memory stays bounded.
_PRAGMAS = "PRAGMA cache_size = -16000; PRAGMA temp_store = FILE; PRAGMA journal_size_limit = 67108864"
_WAIT_FOR_READERS_S = 10.0


class SqliteSearch:
    """Without a path, the index lives in a private temporary file that goes when it is closed."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._was_opened = False
        self._database = Database(self._connect, self._translate, path=path, disposable=True)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._database.reader().transaction("BEGIN") as connection:
            yield Session(connection)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        with self._database.writer.transaction("BEGIN IMMEDIATE") as connection:
            yield Session(connection)

    def exists(self) -> bool:
        if self._path is None:
            return self._was_opened
        self._database.disconnect()  # The file may have been deleted and made anew since it was opened.
        return any(Path(f"{self._path}{suffix}").exists() for suffix in ("", "-wal"))

    def reset(self) -> None:
        self._database.disconnect()
        if self._path is None or not self._path.exists():
            return
        # In place, because other processes may have the file open.
        try:
            with files.creating_in(self._path.parent), closing(connect(str(self._path), "")) as connection:
                _reset(connection)
        except (OSError, apsw.Error) as error:
            raise self._translate(error) from error

    def rewrite(self) -> list[str]:
        writer = self._database.writer
        # Until its segments are merged, FTS5 only notes that a row is gone.
        writer.write(
            lambda connection: connection.execute("INSERT INTO postings (postings) VALUES ('optimize'); VACUUM")
        )
        deadline = time.monotonic() + _WAIT_FOR_READERS_S
        while self._path is not None and not writer.write(self._empty_wal):
            if time.monotonic() > deadline:
                return [f"Another process keeps a transaction open on {self._path}, so its old pages are still there."]
            time.sleep(0.01)
        return []

    def describe(self) -> str:
        return "SQLite FTS5" + (", in a temporary file" if self._path is None else "")

    def close(self) -> None:
        self._database.close()

    def _empty_wal(self, connection: apsw.Connection) -> bool:
        patience = self._database.writer.patience
        try:
            patience.waits = False
            return bool(connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0] == 0)
        finally:
            patience.waits = True

    def _translate(self, error: Exception) -> DeedlogError:
        place = self._path or "the temporary folder"
        # Our own writes break no constraint, unless the tables disagree with each other.
        if isinstance(error, apsw.ConstraintError) or isinstance(found := failures.of_views(place, error), ViewDamaged):
            return ViewDamaged(f"The search index in {place} is damaged ({error}). Run `deedlog index --rebuild`.")
        return found

    def _connect(self) -> apsw.Connection:
        self._was_opened = True
        if self._path is None:
            return connect("", f"{_PRAGMAS}; PRAGMA synchronous = OFF; {_SCHEMA}")
        try:
            with files.creating_in(self._path.parent):
                files.make_private_file(self._path)
                connection = connect(str(self._path), f"{_PRAGMAS}; PRAGMA synchronous = NORMAL")
                if connection.pragma("user_version") != _LAYOUT_VERSION:
                    _reset(connection)
                return connection
        except OSError as error:
            raise self._translate(error) from error


def _reset(connection: apsw.Connection) -> None:
    with suppress(apsw.CorruptError, apsw.NotADBError, apsw.SQLError):
        # Reading the schema first keeps the file in WAL mode, which other processes may be using.
        connection.execute("SELECT count(*) FROM sqlite_schema").fetchall()
    connection.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 1)
    connection.execute("VACUUM")
    connection.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 0)
    connection.pragma("journal_mode", "wal")
    connection.execute(f"BEGIN; {_SCHEMA}; COMMIT")
