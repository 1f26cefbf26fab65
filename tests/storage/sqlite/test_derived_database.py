import random
import re
from contextlib import closing
from functools import partial

import apsw

from deedlog.storage.sqlite import database, maintenance
from deedlog.storage.sqlite.derived_database import DerivedDatabase

TABLES = "CREATE TABLE rows (key TEXT UNIQUE, state BLOB)"


def opened(path):
    return closing(DerivedDatabase(path, TABLES, "PRAGMA cache_size = 50", partial(database.views_error, path)))


def churn(connection):
    """Rows grow and shrink, and so move between pages. SQLite 3.54 leaves copies of some that are then deleted."""
    rng = random.Random(1)
    connection.execute("BEGIN")
    for _ in range(6000):
        key, _ = f"key{rng.randrange(2000):05}", rng.random()
        state = f"{key} ".encode() * rng.randrange(1, 150)
        connection.execute("INSERT INTO rows VALUES (?, ?) ON CONFLICT DO UPDATE SET state = ?2", (key, state))
    connection.execute("DELETE FROM rows WHERE rowid % 3 = 0; COMMIT")
    return {key for (key,) in connection.execute("SELECT key FROM rows")}


def keys_in_files(folder):
    return {key.decode() for path in folder.iterdir() for key in re.findall(rb"key\d{5}", path.read_bytes())}


def rewrites(derived):
    return derived.writer.use(lambda connection: connection.pragma("schema_version"))


def test_deleted_rows_leave_the_files_without_a_rewrite(tmp_path):
    with opened(tmp_path / "db") as derived:
        live, before = derived.writer.write(churn), rewrites(derived)
        derived.scrub()
        assert (rewrites(derived), keys_in_files(tmp_path)) == (before, live)


def test_a_file_from_the_release_is_rewritten_once(tmp_path):
    with closing(apsw.Connection(str(tmp_path / "db"))) as connection:
        connection.execute(f"PRAGMA journal_mode = wal; PRAGMA user_version = 1; {TABLES}").fetchall()
        live = churn(connection)
    assert keys_in_files(tmp_path) > live
    with opened(tmp_path / "db") as derived:
        derived.scrub()
        before = rewrites(derived)
        derived.scrub()
        assert (rewrites(derived), keys_in_files(tmp_path)) == (before, live)


def test_an_older_sqlite_rewrites_the_file_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(apsw, "sqlite_lib_version", lambda: "3.54.1")
    with opened(tmp_path / "db") as derived:
        before = rewrites(derived)
        derived.scrub()
        assert rewrites(derived) > before and not maintenance.zeroes_moved_rows()
