"""The deployment without a Docker engine: Compose checks the file, and its commands run as plain processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

import deedlog
from deedlog.service import server
from tests.relay.topics import ScratchTopic, chat, links, until
from tests.support import postgres
from tests.support.world import said

DOCKER = Path(__file__).parents[2] / "docker"


@pytest.mark.slow
def test_compose_takes_the_file_but_not_without_a_password():
    if not (compose := shutil.which(os.environ.get("DEEDLOG_TEST_COMPOSE", "docker-compose"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NOT TESTED: docker-compose is not installed")

    def config(**variables):
        line = [compose, "--file", DOCKER / "compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
        return subprocess.run(line, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)

    assert "POSTGRES_PASSWORD is missing" in config().stderr
    assert "worker" in json.loads(config(POSTGRES_PASSWORD="made-up", COMPOSE_PROFILES="worker").stdout)["services"]
    done = config(POSTGRES_PASSWORD="made-up")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert set(services) == {"postgres", "kafka", "service", "relay", "backup"}
    assert all(each["healthcheck"]["test"] for each in services.values())
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", ())] == ["127.0.0.1"]
    assert re.findall(r"^USER (.*)", (DOCKER / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]


def seconds(span):
    return int(span[:-1]) * {"s": 1, "m": 60}[span[-1]]


@pytest.mark.parametrize("name", ["service", "relay", "backup"])
def test_each_container_keeps_its_state_reaches_the_backups_and_starts_and_stops_in_time(name):
    spec, image = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"][name], DOCKER / "Dockerfile"
    writable = {each.split(":", 1)[1] for each in spec["volumes"]}
    owned = re.search(r"install --directory --owner deedlog --mode 700 (.*)", image.read_text())[1].split()
    assert "/backups" in writable and writable <= set(owned)
    for variable in ("XDG_STATE_HOME", "DEEDLOG_CALLERS"):
        path = spec["environment"][variable]
        assert f"/{path.split('/')[1]}" in writable and f" {variable}={path}" in image.read_text()
    assert seconds(spec["stop_grace_period"]) > 30 and server._GRACE_S < 10  # Docker's own time-out is 10 s.
    assert seconds(spec["healthcheck"]["interval"]) <= 30


def test_the_backups_check_passes_only_on_a_verification_of_the_last_quarter_hour(tmp_path):
    stack = Stack(tmp_path, "postgresql://me:unused@127.0.0.1/unused", ScratchTopic("unused", "unused"))
    backup = tmp_path / "backups/store"
    assert not stack.is_healthy("backup")
    chat(tmp_path / "desk", 1)
    deedlog.backup(tmp_path / "desk", backup)
    assert stack.is_healthy("backup")
    shutil.rmtree(backup)
    assert stack.is_healthy("backup")
    os.utime(tmp_path / "tmp/verified", (earlier := time.time() - 16 * 60, earlier))
    assert not stack.is_healthy("backup")


class Stack:
    """The file's own commands, environments and health checks, with its hosts, ports and volumes moved here."""

    def __init__(self, folder, database, topic):
        self.port, url = postgres.free_port(), urlsplit(database)
        variables = {"POSTGRES_PASSWORD": url.password or "", "BACKUP_EVERY_SECONDS": "600"}
        moves = {
            "postgresql://deedlog@postgres:5432/deedlog": database.replace(f":{url.password}@", "@"),
            "kafka://kafka:9092/deedlog": topic.url,
            " /backups/": f" {folder}/backups/",
            " /witness/": f" {folder}/witness/",
            " /state": f" {folder}/state",
            " /tmp/": f" {folder}/tmp/",
            "0.0.0.0": "127.0.0.1",
            "8470": str(self.port),
        }
        text = (DOCKER / "compose.yaml").read_text()
        text = re.sub("|".join(map(re.escape, moves)), lambda found: moves[found[0]], text)
        text = re.sub(r"\$\{(\w+):[-?](.*?)}", lambda found: variables.get(found[1], found[2]), text)
        self._services, self._folder = yaml.safe_load(text)["services"], folder
        for name in ("bin", "backups", "witness", "state", "tmp"):
            (folder / name).mkdir()
        for name, arguments in (("python", ""), ("deedlog", "-m deedlog")):
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
            (folder / "bin" / name).chmod(0o755)

    def _options(self, service):
        path = {"PATH": f"{self._folder / 'bin'}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        return {"env": os.environ | path | self._services[service]["environment"], "cwd": self._folder}

    def run(self, service, *line):
        return subprocess.run(line, capture_output=True, text=True, **self._options(service))

    def is_healthy(self, service):
        return self.run(service, *self._services[service]["healthcheck"]["test"][1:]).returncode == 0

    @contextmanager
    def up(self, service):
        spec = self._services[service]
        with subprocess.Popen(spec["command"], start_new_session=True, **self._options(service)) as process:
            try:
                until(lambda: self.is_healthy(service))
                yield
            finally:
                os.killpg(process.pid, signal.SIGKILL)

    def post(self, token, text):
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": text, "Content-Type": "application/json"}
        url, body = f"http://127.0.0.1:{self.port}/v1/conversations/c/messages", {"messages": [said(text)]}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)).close()


@pytest.mark.postgres
def test_the_workers_container_carries_out_a_started_run(postgres_place, tmp_path):
    stack = Stack(tmp_path, postgres_place.location, ScratchTopic("unused", "unused"))
    (tmp_path / "workflows.py").write_text("import deedlog\napp = [deedlog.workflow(name='w')(lambda run: 'done')]\n")
    with deedlog.open(postgres_place.location, witness=tmp_path / "witness/witness.db") as mem:
        run = mem.start("w", "r")
        done = stack.run("worker", *stack._services["worker"]["command"], "--once")
        assert (done.returncode, run.result()) == (0, "done"), done.stderr


@pytest.mark.postgres
def test_the_stack_serves_relays_backs_up_and_recovers_what_the_backup_missed(postgres_place, topic, tmp_path):
    store = postgres_place.location
    stack = Stack(tmp_path, store, topic)
    with ExitStack() as running:
        running.enter_context(stack.up("service"))
        running.enter_context(stack.up("relay"))
        token = stack.run("service", "deedlog", "token", "create", "my-agent", "--role", "agent").stdout.strip()
        stack.post(token, "before the backup")
        running.enter_context(stack.up("backup"))
        stack.post(token, "after the backup")
        assert topic.holds(store)
    relayed = links(store)
    postgres_place.wipe()

    done = stack.run("relay", "deedlog", "restore", f"{tmp_path}/backups/store", "--topic", topic.url, "--replace")

    assert "Rolled forward by 1 event" in done.stdout, done.stderr
    assert links(store)[: len(relayed)] == relayed
    with deedlog.open(store, read_only=True) as mem:
        assert mem.conversation("c").messages() == [said("before the backup"), said("after the backup")]
