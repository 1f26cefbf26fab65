import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import deedlog
from deedlog.replay import relay_marks
from deedlog.service.server import Server
from deedlog.service.settings import Settings
from tests.service.test_feeds import until
from tests.support.processes import command, command_json
from tests.support.service import ServerProcess, issue, on_both_stores, on_postgres
from tests.support.world import ask, said, time_out


@pytest.mark.slow
def test_the_commands_from_a_first_start_to_a_clean_stop(tmp_path):
    store, log = tmp_path / "desk", tmp_path / "log"
    command("token", "create", "bot", "--role", "king", "--store", store, status=2)
    assert not store.exists()
    with ServerProcess(store, log) as server:
        assert server.http().get(server.sign_in).status_code == 303
        token = command(
            "token", "create", "bot", "--role", "agent", "--expires-in", "30d", "--store", store
        ).stdout.strip()
        http = server.http(token)
        assert http.post("/v1/conversations/marzipan/messages", json={"messages": [said("marzipan")]}).is_success
        assert http.post("/v1/recall?marzipan", json={"marzipan": 1}).status_code == 400
        assert [http.get(each).status_code for each in ("/marzipan", "/healthz", "/readyz")] == [404, 200, 200]
        with patch("deedlog.service.logs.take_over_logging"):  # Or it would keep this process's logging for good.
            assert "in use" in command("serve", "--store", store, "--port", server.port, status=2).stderr
        assert command_json("token", "revoke", "bot", "--store", store)[0]["status"] == "revoked"
        assert http.get("/v1/me").status_code == 401
        assert "revoked" in command("token", "list", "--store", store).stdout
        link = server.sign_in
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert not list(store.glob("*-wal"))
        server.start()
        assert server.sign_in is None
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert {"started", "request", "stopped"} == {line["event"] for line in lines}
    assert not any(each in log.read_text() for each in ("marzipan", token, link.partition("=")[2]))


@pytest.mark.slow
@on_both_stores
def test_no_acknowledged_append_is_lost_or_doubled_by_a_kill(store, tmp_path):
    with ServerProcess(store, tmp_path / "log") as server, ThreadPoolExecutor(8) as pool:
        client = server.client(server.sign_in.partition("=")[2], retry_for=timedelta(seconds=90))
        every = [said(str(number)) for number in range(40)]
        work = [
            pool.submit(lambda name: [client.conversation(name).append(each) for each in every], n) for n in "abcdefgh"
        ]
        until(lambda: client.head > 60)
        server.kill()
        server.start()
        assert all(len(each.result()) == 40 for each in work)
        assert [client.conversation(name).messages() for name in "abcdefgh"] == [every] * 8


def test_a_request_that_is_under_way_is_answered_before_the_server_stops(serve, tmp_path):
    entered = threading.Event()

    def slow_listing(since):
        entered.set()
        until(served.server.tenants.closing.is_set)
        return []

    served = serve(tmp_path / "desk", providers=[deedlog.Provider("billing", listing=slow_listing)])
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(served.http(served.admin).post, "/v1/reconciliations", json={})
        assert entered.wait(30)
        served.server.should_exit = True
        assert answer.result().json()["status"] == "clean"


def test_off_loopback_no_token_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "getsockname", lambda _: ("192.0.2.1", 8470))  # It is bound to loopback.
    server = Server(Settings(store=str(tmp_path / "desk")), "127.0.0.1", 0, "operator")
    server._socket.close(), server.tenants.close()
    assert server.first_token is None


def test_it_is_not_ready_without_its_store_and_says_nothing_of_where_that_is(serve, tmp_path):
    served = serve(tmp_path / "marzipan")
    served.server.tenants.get("default").mem.close()
    answer = served.http().get("/readyz")
    assert (answer.status_code, served.http().get("/healthz").status_code) == (503, 200)
    assert "marzipan" not in answer.text


def test_a_tenant_that_rests_is_closed_and_opens_again(served):
    client = served.client(served.token("agent", tenant="acme"))
    client.conversation("c").append(said("one"))
    until(lambda: served.server.tenants.close_idle(0) or list(served.server.tenants.open) == ["default"])
    assert client.conversation("c").messages() == [said("one")]


@on_postgres
def test_many_tenants_are_reconciled_and_served_on_few_connections(serve, place):
    tokens = [issue(place.location, "admin", tenant=f"t{number}") for number in range(6)]
    served = serve(place.location, most_open_tenants=2, reconcile_every=timedelta(hours=1))
    clients = [served.client(token, retry_for=timedelta(0)) for token in tokens]
    until(lambda: clients[-1].findings().report)
    assert all(each.findings().report for each in clients)  # It outlasts a closing.
    assert len(served.server.tenants.open) <= 4  # One that is busy is not closed.
    with ThreadPoolExecutor(3) as pool:
        versions = pool.map(lambda each: each.conversation("c").append(said("x")).version, clients * 2)
        assert sorted(versions) == [1] * 6 + [2] * 6


def test_the_schedule_repairs_and_the_metrics_have_what_the_alerts_need(serve, store, billing, tmp_path):
    with deedlog.open(store) as mem:
        time_out(mem.run("r"), billing.refund(), billing, "after")
        ask(mem.run("r"), billing.refund(approval=True), order=2)
        time_out(mem.run("r"), billing.refund(deedlog.Provider("mail"), key="mail"), billing, "before")
        relay_marks.note(mem._runtime.store.log, "events", 2)
        relay_marks.note(mem._runtime.store.log, "astray", relay_marks.STOPPED)
        mem.backup(tmp_path / "backup")
    served = serve(
        store,
        providers=[billing.provider()],
        reconcile_every=timedelta(hours=1),
        repair=True,
        backups=tmp_path / "backup",
    )
    client = served.client(served.admin)
    until(lambda: client.findings().report)
    assert (client.effect("order-1842-refund").status, billing.paid) == ("succeeded", [4800])
    client.conversation("c").append(said("x"), key="k"), client.conversation("c").append(said("x"), key="k")
    text = served.http(served.admin).get("/metrics").text
    figures = {
        (
            each.name.removeprefix("deedlog_"),
            *(value for name, value in each.labels.items() if name != "tenant"),
        ): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    wanted = {
        ("appends_total",): 2,
        ("waiting_approvals",): 1,
        ("unknown_effects",): 1,
        ("open_findings", "unknown"): 2,
        ("guards_fired_total", "duplicate_absorbed"): 1,
        ("relay_lag_events", "events"): client.head - 2,
        ("relay_stopped", "events"): 0,
        ("relay_stopped", "astray"): 1,
    }
    assert {name: figures[name] for name in wanted} == wanted
    assert figures["backup_timestamp_seconds",] > 0 and figures["relay_delay_seconds", "events"] > 0
    rules = yaml.safe_load((Path(__file__).parents[2] / "docs/alerts.yml").read_text())["groups"][0]["rules"]
    used = {name for rule in rules for name in re.findall(r"deedlog_\w+", rule["expr"])}
    assert len(used) > 5 and [name for name in used if f"# TYPE {name} " not in text] == []


def test_a_reports_details_do_not_outlive_an_erasure(served, mem, billing):
    time_out(mem.run("r", user="ann"), billing.refund(), billing, "before")
    http = served.http(served.admin)
    assert "order-1842" in http.post("/v1/reconciliations", json={}).text + http.get("/v1/findings").text
    mem.forget(user="ann")
    left = http.get("/v1/findings")
    assert (left.json()["report"]["status"], "order-1842" in left.text) == ("unknown", False)
    assert served.http(served.token("auditor")).post("/v1/reconciliations", json={"repair": True}).status_code == 403
