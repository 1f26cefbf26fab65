"""A real PostgreSQL, and a real PgBouncer, on loopback in a temporary folder."""

import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

PASSWORD = "pw-" + secrets.token_hex(8)
# Neither server will run as root.
USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def find(program):
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), "/usr/sbin", os.environ["PATH"]]
    return shutil.which(program, path=os.pathsep.join(folders))


def require(program):
    if not find(program):
        message = f"NOT TESTED: {program} is not installed (Debian: apt-get install postgresql pgbouncer)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def changed(url, *, user=None, password=None, port=None, database=None):
    parts = urlsplit(url)
    login = f"{user or parts.username}:{password or parts.password}@" if user or parts.username else ""
    netloc = f"{login}{parts.hostname}:{port or parts.port or 5432}"
    return parts._replace(netloc=netloc, path=f"/{database}" if database else parts.path).geturl()


@contextmanager
def scratch_database(url):
    name = f"deedlog_test_{secrets.token_hex(4)}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield urlsplit(url)._replace(path=f"/{name}").geturl()
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Daemon:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="deedlog-test-"))
        if USER:
            shutil.chown(self.folder, USER["user"])
        self.port = free_port()
        self.command = self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o644)
        return self.folder / name

    def start(self):
        with open(self.folder / "output", "a") as output:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=output, stderr=output, **USER)
        deadline = time.monotonic() + 60
        while True:
            try:
                psycopg.connect(self.url).close()
                return
            except psycopg.OperationalError:
                if time.monotonic() > deadline or self.process.poll() is not None:
                    self.stop()
                    raise RuntimeError((self.folder / "output").read_text()) from None
                time.sleep(0.05)

    def stop(self):
        self.process.send_signal(self.STOP)
        self.process.wait()


class Server(Daemon):
    STOP = signal.SIGQUIT  # An immediate shutdown: no checkpoint, and crash recovery at the next start.

    def __init__(self, login="scram-sha-256"):
        self.login = login

    @property
    def url(self):
        return f"postgresql://admin:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def prepare(self):
        data, password = self.folder / "data", self.write("password", PASSWORD)
        initdb = [find("initdb"), "-D", data, "-U", "admin", "--pwfile", password, "-A", self.login, "-E", "UTF8"]
        self.run(*initdb, "--locale=C", "--no-sync")
        return self.server_command()

    def server_command(self):
        return [find("postgres"), "-D", self.folder / "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]

    def run(self, *command):
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **USER)

    def sql(self, statement, *parameters):
        """Runs one statement as the administrator, and gives its rows."""
        with psycopg.connect(self.url, autocommit=True) as admin:
            cursor = admin.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    def configure(self, **settings):
        """Changes settings that need no restart, and waits until the server has read them."""
        (loaded,) = self.sql("SELECT pg_conf_load_time()")
        for name, value in settings.items():
            self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        until(lambda: self.sql("SELECT pg_conf_load_time()") != [loaded])


class BaseBackup(Server):
    """A server that is started from a base backup of `source`: the same cluster, on the same timeline."""

    OPTIONS = ()

    def __init__(self, source):
        self.source = source

    def prepare(self):
        options = ["--checkpoint=fast", "--no-sync", "--no-manifest", *self.OPTIONS]
        self.run(find("pg_basebackup"), "-d", self.source.url, "-D", self.folder / "data", *options)
        return self.server_command()


class Standby(BaseBackup):
    """A read-only server that streams from `source` until it is promoted, which starts a new timeline."""

    OPTIONS = ("--write-recovery-conf",)

    def catch_up(self):
        ((lsn,),) = self.source.sql("SELECT pg_current_wal_flush_lsn()::text")
        until(lambda: self.sql("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", lsn) == [(True,)])

    def disconnect(self):
        """From now on it receives nothing, so a promotion loses what `source` commits."""
        ((self.conninfo,),) = self.sql("SHOW primary_conninfo")
        self.configure(primary_conninfo="")
        until(lambda: not self.sql("SELECT FROM pg_stat_wal_receiver"))

    def reconnect(self):
        self.configure(primary_conninfo=self.conninfo.replace("'", "''"))

    def promote(self):
        self.configure(synchronous_standby_names="")  # It may have been copied from `source`.
        assert self.sql("SELECT pg_promote()") == [(True,)]


class Pooler(Daemon):
    STOP = signal.SIGKILL

    def __init__(self, server_url):
        self.server_url = server_url

    @property
    def url(self):
        return changed(self.server_url, port=self.port)

    def prepare(self):
        server = urlsplit(self.server_url)
        users = self.write("users.txt", f'"{server.username}" "{server.password}"\n')
        settings = f"""
[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""
        return [find("pgbouncer"), self.write("pgbouncer.ini", settings)]
