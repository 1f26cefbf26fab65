"""The real server on loopback: in a thread of this process, or as `deedlog serve`."""

import json
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import httpx
import pytest

import deedlog
from deedlog.client import Client
from deedlog.service.server import Server
from deedlog.service.settings import Settings
from deedlog.service.tokens import TokenStore


def issue(store, role, *, user=None, tenant="default", name=None, lifetime=None, **options):
    with deedlog.open(store, tenant, **options) as mem:
        token_store, writer = TokenStore(mem._runtime.reader), mem._runtime.writer
        return token_store.issue(writer, name or f"the-{role}", role, user=user, lifetime=lifetime, by="test")[0]


class Reachable(ExitStack):
    def http(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return self.enter_context(httpx.Client(base_url=self.url, headers=headers, trust_env=False, verify=False))

    def client(self, token, **options):
        return self.enter_context(Client(self.url, token, **options))

    def browser(self, token):
        """Signed in to the console, without the browser."""
        http = self.http()
        http.headers["accept"] = "text/html"
        assert http.get("/signin", params={"token": token}).status_code == 303
        return http


class Served(Reachable):
    def __init__(self, store, **settings):
        super().__init__()
        self.store, ready = store, threading.Event()
        self.server = Server(Settings(store=str(store), **settings), "127.0.0.1", 0, "operator")
        self.server.on_ready, self.url, self.admin = ready.set, self.server.address, self.server.first_token
        thread = threading.Thread(target=self.server.serve_until_stopped)
        thread.start()
        self.callback(thread.join)
        self.callback(setattr, self.server, "should_exit", True)
        assert ready.wait(60)

    def token(self, role, *, user=None, tenant="default", name=None, lifetime=None):
        served = self.server.tenants.get(tenant, create=True)
        writer = served.mem._runtime.writer
        return served.token_store.issue(writer, name or f"the-{role}", role, user=user, lifetime=lifetime, by="test")[0]


class ServerProcess(Reachable):
    def __init__(self, store, log, *options):
        super().__init__()
        self.store, self.log, self.options, self.port = store, log, options, 0
        self.callback(self.kill)
        self.start()

    def start(self):
        """On the same port as before."""
        words = ["serve", "--store", self.store, "--port", self.port, "--json", *self.options]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "deedlog", *map(str, words)], stdout=subprocess.PIPE, stderr=log
            )
        with self.process.stdout:
            line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.url, self.sign_in = json.loads(line).values()
        self.port = int(self.url.rpartition(":")[2])

    def kill(self):
        with suppress(AttributeError):
            self.process.kill()
            self.process.wait()


_POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)
on_both_stores = pytest.mark.parametrize("place", ["sqlite", _POSTGRES], indirect=True)
on_postgres = pytest.mark.parametrize("place", [_POSTGRES], indirect=True)


@pytest.fixture
def place(request):
    """SQLite, unless a test asks for more. The service reaches a store only through a memory."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_place")


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda store, **settings: stack.enter_context(Served(store, **settings))


@pytest.fixture
def served(serve, store, clock):
    return serve(store, clock=clock)


def frames(answer):
    """The server-sent events of an open answer, as dicts of their fields."""
    fields = {}
    for line in answer.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
            continue
        if "data" in fields:
            yield fields
        fields = {}
