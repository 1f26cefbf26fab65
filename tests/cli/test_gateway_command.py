"""`deedlog gateway` as a process, in front of a server's process."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import pytest

import deedlog
from deedlog.adapters.gateway.stdio import ServerProcess
from deedlog.adapters.gateway.tool_results import text_of
from deedlog.cli import gateway_command
from deedlog.memory.runtime import runtime_of
from deedlog.service.tokens import TokenStore
from deedlog.testing.mcp_peers import LocalHost, status_of
from tests.adapters.gateway import line_server

pytestmark = pytest.mark.slow
OPENING = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2024-11-05"}}


@pytest.fixture
def line(tmp_path):
    """Makes the gateway's command line."""
    (tmp_path / "calls").touch()

    def make(*options, rules="[tools.refund]", store=tmp_path / "store"):
        (tmp_path / "rules.toml").write_text(rules)
        own = ["gateway", "--rules", tmp_path / "rules.toml", "--store", store, "--user", "ann", *options]
        server = [sys.executable, "-S", line_server.__file__, tmp_path / "calls"]
        return list(map(str, [sys.executable, "-m", "deedlog", *own, "--", *server]))

    return make


def calls_in(folder):
    return len((folder / "calls").read_text().splitlines())


def test_only_the_protocol_is_printed_and_the_server_gets_none_of_deedlogs_secrets(line, tmp_path):
    call = {"name": "look_up", "arguments": {"note": "environment"}}
    odd = {"text": "\u2028 \ud83d é", "big": 2**80}
    batch = [
        OPENING | {"id": 1, "method": "tools/call", "params": call},
        OPENING | {"id": "x", "method": "odd/one", "params": odd},
    ]
    (tmp_path / "noisy.py").write_text("import os\nos.write(1, b'noise')\napp = []")
    done = subprocess.run(
        line("--app", "noisy:app"),
        input="\r\n".join([json.dumps(OPENING), "{broken", "", json.dumps(batch)]),
        env=os.environ | {"DEEDLOG_SIGNING_KEY": "ours", "SHOP_KEY": "theirs"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    answers = {each["id"]: each for each in map(json.loads, done.stdout.removesuffix("\n").split("\n"))}
    assert (done.returncode, set(answers), answers["x"]["result"]) == (0, {0, 1, "x", None}, {"echo": odd})
    environment = json.loads(text_of(answers[1]))
    assert (environment["SHOP_KEY"], [name for name in environment if "DEEDLOG" in name]) == ("theirs", [])
    assert "A banner" in done.stderr and "noise" in done.stderr


@pytest.mark.parametrize("note", ["kill the gateway", "exit"])
def test_a_call_is_not_made_again_after_either_process_has_died_in_it(line, tmp_path, note):
    connect, arguments = partial(ServerProcess, line(), os.environ), {"order": 1, "cents": 2, "note": note}
    with closing(LocalHost(connect)) as host:
        assert status_of(host.call("refund", {"order": 7, "cents": 7})) == "performed"
        assert status_of(host.call("refund", arguments)) == ("unknown" if note == "exit" else None)
        assert host.transport._process.wait(30) == (1 if note == "exit" else -signal.SIGKILL)
    with closing(LocalHost(connect)) as host:
        again = [host.call("refund", each) for each in (arguments, {"order": 1, "cents": 2}, {"order": 7, "cents": 7})]
    assert (list(map(status_of, again)), calls_in(tmp_path)) == (["unknown", "blocked", "replayed"], 2)
    if note == "exit":
        told = next(each for each in text_of(again[1]).split("\n") if each.startswith("deedlog settle"))
        subprocess.run([sys.executable, "-m", *shlex.split(told)], check=True, capture_output=True)
        # The same server, under another command.
        with closing(LocalHost(partial(ServerProcess, [*line(), "--live"], os.environ))) as host:
            again = [host.call("refund", {"order": order, "cents": 7}) for order in (1, 7)]
        assert list(map(status_of, again)) == ["performed", "refused"]


def test_a_rule_for_no_tool_stops_the_start_and_makes_no_store(line, tmp_path):
    done = subprocess.run(line(rules="\n[tools.mial]"), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout, (tmp_path / "store").exists()) == (2, "", False)
    assert "rules.toml, line 2: There is a rule for 'mial'" in done.stderr


def test_behind_a_proxy_a_host_needs_an_agents_token_and_is_that_tokens_user(line, tmp_path):
    words, store = line("--port", 0, "--public-url", "https://gateway.example"), tmp_path / "store"
    refused = subprocess.run(words, capture_output=True, text=True)
    assert (refused.returncode, "need a token" in refused.stderr) == (2, True)
    with deedlog.open(store) as mem:
        issue = partial(TokenStore(runtime_of(mem).reader).issue, runtime_of(mem).writer, "bob")
        agent, approver = (issue(role, user=None, lifetime=None, by="lee")[0] for role in ("agent", "approver"))
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process, httpx.Client() as http:
        try:
            url = next(each for each in process.stderr if "Serving on" in each).split()[-1]
            assert url.startswith("http://127.0.0.1:")
            others = [{}, {"authorization": f"Bearer {approver}"}]
            assert [http.post(url, json=OPENING, headers=each).status_code for each in others] == [401, 401]
            http.headers["authorization"] = f"Bearer {agent}"
            http.headers["mcp-session-id"] = http.post(url, json=OPENING).headers["mcp-session-id"]
            call = {"name": "refund", "arguments": {"order": 1, "cents": 2}}
            assert (
                status_of(http.post(url, json=OPENING | {"method": "tools/call", "params": call}).json()) == "performed"
            )
        finally:
            process.terminate()
        assert process.wait(30) == 0
    with deedlog.open(store) as mem:
        assert [each.user for each in mem.effects()] == ["bob"]


def test_the_password_of_a_store_on_postgresql_is_not_the_servers(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "ours")
    connects = [gateway_command._connect(["shop"], None, [], [each]) for each in ("postgresql://db/log", "folder")]
    assert ["PGPASSWORD" in each.args[1] for each in connects] == [False, True]


def test_the_example_runs(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "gateway" / "host.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [done.stdout.count(each) for each in ("Allow refund on shop?", "as re_1", "re_2", "not done again")] == [
        1,
        2,
        0,
        1,
    ]
