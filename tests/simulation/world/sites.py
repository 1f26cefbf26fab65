"""The two kinds of store, read by their documented tables and files and never through deedlog."""

import json
import os
import re
import shutil
from contextlib import closing

import apsw
import psycopg

VFS = "unix"
COLUMNS = "seq, epoch, ends_batch, stream, version, type, schema, time_us, key_digest, body_digest, link, body"
_EDITS = ("UPDATE {} SET time_us = time_us + 1", "UPDATE {} SET body = NULL", "DELETE FROM {}")


def connect(path):
    """Past the simulated disk, and leaving the WAL as a crash left it."""
    connection = apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE, vfs=VFS)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    return connection


def witnessed_head(witness, tenant):
    if not witness.exists():
        return None
    with closing(connect(witness)) as connection:
        query = "SELECT value FROM notes WHERE tenant = ? AND kind = 'head'"
        value = connection.table_exists("main", "notes") and connection.execute(query, (tenant,)).get
    return json.loads(value) if value else None


class Folder:
    is_folder = True

    def __init__(self, folder):
        self.location = folder
        self._connections = {}

    def log_file(self, tenant):
        return self.location / f"{_stem(tenant)}.log.db"

    def read(self, tenant):
        """The secret and the rows."""
        if tenant not in self._connections:
            if not self.log_file(tenant).exists():
                return None, []
            connection = connect(self.log_file(tenant))
            self._connections[tenant] = connection, connection.execute("SELECT secret FROM log").get
        connection, secret = self._connections[tenant]
        return secret, connection.execute(f"SELECT {COLUMNS} FROM events ORDER BY seq").fetchall()

    def contents(self, tenant):
        """The bytes of all that is kept for the tenant, by name."""
        return _files_in(self.location, f"{_stem(tenant)}.")

    def indexed(self, tenant):
        """The index holds only digests of words, which no search of its bytes would find."""
        if not (path := self.location / f"{_stem(tenant)}.search.db").exists():
            return set()
        with closing(connect(path)) as connection:
            tables = [each for each in ("documents", "vectors") if connection.table_exists("main", each)]
            return {seq for table in tables for (seq,) in connection.execute(f"SELECT seq FROM {table}")}

    def edits_allowed(self, tenant):
        with closing(connect(self.log_file(tenant))) as connection:
            return [edit for edit in _EDITS if _is_allowed(connection, edit.format("events"), apsw.ConstraintError)]

    def lose(self, tenant):
        for path in self._paths(tenant):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def drop_views(self, tenant):
        for path in self._paths(tenant):
            if re.search(r"\.(views|search)\.db", path.name):
                path.unlink()

    def let_go(self):
        """So that looking on does not keep a store in use, or its WAL from being recovered."""
        while self._connections:
            self._connections.popitem()[1][0].close()

    close = let_go

    def _paths(self, tenant):
        return sorted(self.location.glob(f"{_stem(tenant)}.*"))


class Database:
    is_folder = False

    def __init__(self, url):
        self.location = url
        self._connection = psycopg.connect(url, autocommit=True)
        self._connection.execute("DROP SCHEMA IF EXISTS deedlog, deedlog_views CASCADE")

    def read(self, tenant):
        if (found := self._tenant(tenant)) is None:
            return None, []
        query = f"SELECT {COLUMNS} FROM deedlog.events WHERE tenant = %s ORDER BY seq"
        return found[1], self._connection.execute(query, found[:1]).fetchall()

    def contents(self, tenant):
        """Live rows only. The tests of the store look into the server's files."""
        found = self._tenant(tenant)
        own_views = "SELECT id FROM deedlog_views.views WHERE tenant = %s"
        queries = {
            "events": "SELECT body FROM deedlog.events WHERE tenant = %s",
            "views": f"SELECT state FROM deedlog_views.rows WHERE view IN ({own_views})",
        }
        for name, query in queries.items() if found else ():
            yield name, b" ".join(data for (data,) in self._connection.execute(query, found[:1]) if data)

    def indexed(self, tenant):
        found, has_index = self._tenant(tenant), "SELECT to_regclass('deedlog_views.search_documents')"
        if found is None or self._connection.execute(has_index).fetchone()[0] is None:
            return set()
        query = "SELECT seq FROM deedlog_views.search_documents WHERE tenant = %s"
        return {seq for (seq,) in self._connection.execute(query, found[:1])}

    def edits_allowed(self, tenant):
        edits = (edit.format("deedlog.events") for edit in _EDITS)
        return [edit for edit in edits if _is_allowed(self._connection, edit, psycopg.IntegrityError)]

    def let_go(self):
        """An idle session is in nobody's way."""

    def close(self):
        self._connection.close()

    def _tenant(self, tenant):
        if self._connection.execute("SELECT to_regclass('deedlog.tenants')").fetchone()[0] is None:
            return None
        return self._connection.execute("SELECT id, secret FROM deedlog.tenants WHERE name = %s", (tenant,)).fetchone()


def _files_in(folder, prefix=""):
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(prefix) and not entry.name.endswith(("-shm", ".lock")):
            if entry.is_dir():
                yield from ((f"{entry.name}/{name}", data) for name, data in _files_in(entry))
            else:
                with open(entry, "rb", buffering=0) as file:
                    yield entry.name, file.read()


def _stem(tenant):
    return re.sub("[A-Z]", lambda capital: f"+{capital[0].lower()}", tenant)


def _is_allowed(connection, statement, refusal):
    connection.execute("BEGIN")
    try:
        connection.execute(statement)
    except refusal:
        return False
    finally:
        connection.execute("ROLLBACK")
    return True
