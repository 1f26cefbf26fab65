"""What tests need of each kind of store, beyond the ports: where it is, and ways to tamper with it."""

import shutil
from contextlib import closing

import apsw
import psycopg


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
