import json
import resource
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

import deedlog
from tests.service.test_feeds import until
from tests.support.service import frames
from tests.support.world import said

HEALTH = b"GET /healthz HTTP/1.1\r\nhost: x\r\n"


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def opened(url, first=b""):
            line = stack.enter_context(socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 20))
            line.sendall(first)
            return line

        yield opened


def rest(line):
    """All that comes until the server hangs up."""
    data = b""
    with suppress(ConnectionError):
        while piece := line.recv(65536):
            data += piece
    return data


def post(token, length, path="/v1/conversations/c/messages"):
    return f"POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n{length}\r\n\r\n".encode()


def is_cut_off(line, piece, times, pause=0.0):
    try:
        for _ in range(times):
            line.sendall(piece)
            time.sleep(pause)
    except ConnectionError:
        return True
    return False


CHUNKED = b"POST /signin HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n"
ENDLESS = {
    "one header": (HEALTH + b"a: ", b"a"),
    "many headers": (HEALTH, b"a: b\r\n"),
    "address": (b"GET /", b"a"),
    "empty lines": (b"", b"\r\n"),
    "second request": (HEALTH + b"\r\n" + HEALTH + b"a: ", b"a"),
    "trailer": (CHUNKED + b"0\r\na: ", b"a"),
    "chunk extension": (CHUNKED + b"1;a=", b"a"),
    "requests sent ahead": (b"", HEALTH + b"\r\n"),
}


def test_whatever_is_not_a_body_has_a_limit(served, connect):
    for name, (start, repeated) in ENDLESS.items():
        assert is_cut_off(connect(served.url, start), repeated * (65536 // len(repeated)), 400), name
    assert served.http().get("/healthz").status_code == 200


def test_a_head_past_the_limit_is_told_so_and_does_nothing(served, mem):
    http, body = served.http(served.admin), {"messages": [said("x")]}
    for headers in ({"cookie": "a" * 33_000}, {f"h{number}": "a" for number in range(130)}):
        answer = http.post("/v1/conversations/c/messages", json=body, headers=headers)
        assert (answer.status_code, "32,768 bytes and 128 headers" in answer.json()["detail"]) == (431, True)
    assert mem.conversations() == []
    for _ in range(3):  # On one connection, since the limit is for each request.
        assert http.post("/v1/conversations/c/messages", json=body, headers={"cookie": "a" * 31_000}).is_success


def test_clients_that_are_silent_or_trickle_are_dropped_while_a_feed_goes_on(serve, store, connect, capsys):
    served = serve(store, read_s=1)
    client = served.client(served.admin)
    with served.http(served.admin).stream("GET", "/v1/feed", params={"after": client.head}) as feed:
        silent = connect(served.url)
        trickling = {
            connect(served.url, HEALTH + b"a: "): (b"a", [408]),
            connect(served.url, HEALTH + b"\r\n"): (b"\r\n", [200]),
            connect(served.url, post("", "content-length: 4000", "/signin")): (b"a", [408]),
            connect(served.url, post(served.admin, "content-length: 4000")): (b" ", [408]),
            connect(served.url, post("wrong", "content-length: 999999999")): (b" " * 4096, [401]),
        }
        left = dict(trickling)

        def all_are_cut_off():
            for line in [line for line, (piece, _) in left.items() if is_cut_off(line, piece, 1, 0.01)]:
                del left[line]
            return not left

        until(all_are_cut_off)
        assert rest(silent) == b""
        for line, (_, statuses) in trickling.items():
            assert [int(each[:3]) for each in rest(line).split(b"HTTP/1.1 ")[1:] if each[:3].isdigit()] == statuses
        appended = client.conversation("c").append(said("still here"))
        assert any(each["data"]["seq"] == appended.seq for each in frames(feed))
    assert '"level":"error"' not in capsys.readouterr().err


def test_a_steady_upload_and_a_slow_answer_may_take_longer(serve, store, connect):
    slow = deedlog.Provider("billing", listing=lambda since: time.sleep(1.6) or [])
    served, body = serve(store, read_s=1, providers=[slow]), json.dumps({"messages": [said("word " * 4000)]}).encode()
    waiting = connect(served.url, post(served.admin, "content-length: 2", "/v1/reconciliations") + b"{}")
    line = connect(served.url, post(served.admin, f"content-length: {len(body)}"))
    for start in range(0, len(body), 2048):
        line.sendall(body[start : start + 2048])
        time.sleep(0.16)
    assert [each.recv(12) for each in (line, waiting)] == [b"HTTP/1.1 200"] * 2


def test_a_client_that_takes_nothing_of_an_answer_is_dropped(serve, store, connect):
    served = serve(store, stall_s=0.5)
    served.server.tenants.get("default").mem.conversation("c").extend([said("word " * 100_000)] * 14)
    asked = f"GET /v1/conversations/c/messages HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {served.admin}\r\n\r\n"
    line = connect(served.url, asked.encode())
    assert line.recv(12) == b"HTTP/1.1 200"
    until(lambda: not served.server.server_state.connections)
    assert len(rest(line)) < 7_000_000


def test_one_token_cannot_take_every_connection(serve, store, connect):
    served = serve(store, most_connections=16)
    greedy, other, tenant = served.token("agent"), served.token("auditor"), served.server.tenants.get("default")
    for count in range(1, 8):
        connect(served.url, post(greedy, "content-length: 10"))
        until(lambda count=count: tenant.active_requests == count)
    refused = served.http(greedy).get("/v1/me")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert served.http(other).get("/v1/me").is_success


def test_a_tenant_with_many_tokens_leaves_connections_for_the_others(serve, store, connect):
    served = serve(store, most_connections=32)
    tenant, other = served.server.tenants.get("default"), served.token("agent", tenant="acme")
    for count in range(1, 22):
        connect(served.url, post(served.token("agent"), "content-length: 10"))
        until(lambda count=count: tenant.active_requests == count)
    refused = served.http(served.admin).get("/v1/me")
    assert (refused.status_code, "This tenant has its share" in refused.text) == (429, True)
    assert served.http(other).get("/v1/me").is_success


@pytest.mark.slow
def test_a_thousand_silent_connections_keep_nobody_out(tmp_path, connect):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    limited = 'ulimit -n 512 && exec "$0" -m deedlog serve --store "$1" --port 0 --json'
    words = ["sh", "-c", limited, sys.executable, tmp_path / "desk"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server, ExitStack() as stack:
        stack.callback(server.kill)
        url, link = json.loads(server.stdout.readline()).values()
        headers = {"authorization": f"Bearer {link.partition('=')[2]}"}
        http = stack.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=20))
        feed = stack.enter_context(http.stream("GET", "/v1/feed"))
        for number in range(1000):
            connect(url, HEALTH * (number % 2))
        assert [http.get(each).status_code for each in ("/healthz", "/readyz")] == [200, 200]
        seq = http.post("/v1/conversations/c/messages", json={"messages": [said("x")]}).json()["seq"]
        assert any(each["data"]["seq"] == seq for each in frames(feed))
