"""What tests need of each kind of store, beyond the ports: where it is, and ways to tamper with it."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import psycopg
import pytest


def files_holding(folder, text):
    """By their raw bytes. Another process does the reading, since closing a database here would drop its locks."""
    found = subprocess.run(["grep", "-rlaF", "--", text, str(folder)], capture_output=True, text=True)
    return sorted(Path(line).name for line in found.stdout.splitlines())


class SqlitePlace:
    refusal = apsw.ConstraintError

    def __init__(self, folder):
        self.folder = folder
        self.location = str(folder)

    def wipe(self):
        shutil.rmtree(self.folder, ignore_errors=True)

    def sql(self, statement, file="log"):
        with closing(apsw.Connection(str(self.folder / f"default.{file}.db"))) as connection:
            connection.set_busy_timeout(5000)
            return connection.execute(statement).fetchall()

    def tamper(self, statement):
        """As a careful intruder would: the triggers are put back afterwards."""
        triggers = self.sql("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
        self.sql("".join(f"DROP TRIGGER {name};" for name, _ in triggers) + statement)
        self.sql(";".join(sql for _, sql in triggers))

    def files_holding(self, text):
        return files_holding(self.folder, text)

    def size(self):
        return sum(path.stat().st_size for path in self.folder.glob("*.log.db*"))

    @contextmanager
    def snapshot(self):
        """What happens in the block is undone behind deedlog's back, as by putting back a copy of the machine."""
        kept = self.folder.with_name("snapshot")
        shutil.copytree(self.folder, kept)
        yield
        self.wipe()
        kept.rename(self.folder)

    def tamper_with_views(self, statement):
        self.sql(statement, "views")

    def drop_protection(self):
        self.sql("DROP TRIGGER events_refuse_delete")

    def claim_format(self, version):
        self.sql(f"PRAGMA user_version = {version}")

    def cut_back(self, seq):
        self.tamper(f"DELETE FROM events WHERE seq > {seq}")

    @staticmethod
    def blob(data):
        return f"x'{data.hex()}'"


class PostgresPlace:
    refusal = psycopg.IntegrityError

    def __init__(self, url):
        self.location = url

    def wipe(self):
        self.sql("DROP SCHEMA IF EXISTS deedlog, deedlog_views CASCADE")

    def sql(self, statement):
        with psycopg.connect(self.location, autocommit=True) as connection:
            connection.execute("SET search_path = deedlog, deedlog_views")
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def tamper(self, statement):
        self.sql(f"SET session_replication_role = replica; {statement}")

    tamper_with_views = sql

    def files_holding(self, text):
        self.sql("CHECKPOINT")
        ((folder, oid),) = self.sql(
            "SELECT current_setting('data_directory'), oid FROM pg_database WHERE datname = current_database()"
        )
        if not os.access(folder, os.R_OK):
            pytest.skip("The server's files cannot be read from here.")
        return files_holding(Path(folder, "base", str(oid)), text)

    def size(self):
        return self.sql("SELECT pg_total_relation_size('deedlog.events')")[0][0]

    @contextmanager
    def snapshot(self):
        tables = ("events", "heads", "guards")
        self.sql(";".join(f"CREATE TABLE deedlog_views.kept_{each} AS TABLE {each}" for each in tables))
        yield
        put_back = "DELETE FROM {0}; INSERT INTO {0} TABLE kept_{0}; DROP TABLE kept_{0};"
        self.tamper("".join(map(put_back.format, tables)) + "DELETE FROM rows; DELETE FROM views")

    def drop_protection(self):
        self.sql("ALTER TABLE events DISABLE TRIGGER events_refuse_change")

    def claim_format(self, version):
        self.sql(f"INSERT INTO format VALUES ({version})")

    def cut_back(self, seq):
        self.tamper(
            f"DELETE FROM events WHERE seq > {seq};"
            f"UPDATE heads SET seq = {seq}, link = (SELECT link FROM events WHERE seq = {seq} AND tenant = 1)"
            " WHERE tenant = 1"
        )

    @staticmethod
    def blob(data):
        return f"decode('{data.hex()}', 'hex')"
