"""Notifications from `deedlog serve` and `deedlog worker`."""

import os

import pytest

import deedlog
from deedlog.notifications import Webhook
from tests.support.processes import command
from tests.support.receivers import SECRET, wait_until
from tests.support.service import Served, ServerProcess
from tests.support.world import KEY, ask

APP = """
import deedlog

@deedlog.effect(deedlog.Provider("mail"), key="mail", approval=True)
def send(): ...

@deedlog.workflow
def greet(run):
    run.call(send)

app = [greet]
"""


@pytest.mark.slow
def test_a_server_that_is_killed_during_an_outage_delivers_afterwards(store, billing, endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDLOG_WEBHOOK_SECRET", SECRET)
    endpoint.answer = lambda body: 503
    with deedlog.open(store) as mem:
        options = "--webhook", endpoint.url, "--reconcile-every", "0"
        with ServerProcess(store, tmp_path / "log", *options) as server:
            ask(mem.run("r"), billing.refund(approval=True))
            wait_until(lambda: "status 503" in server.log.read_text())
            server.kill()
            endpoint.answer = lambda body: 200
            server.start()
            [message] = wait_until(lambda: endpoint.accepted)
    assert (message["id"], "t0ken" in server.log.read_text()) == (endpoint.requests[0]["id"], False)
    assert message["data"]["url"].startswith(f"{server.url}/inbox/approvals/ap-")


def test_a_server_announces_for_a_closed_tenant_and_its_links_open(sqlite_place, billing, endpoint):
    with deedlog.open(sqlite_place.location, "acme") as mem:
        ask(mem.run("r"), billing.refund(approval=True))
        mem.run("r").complete()
        mem.reconcile(billing.provider())
    with Served(sqlite_place.location, destinations=[Webhook(endpoint.url, SECRET)]) as served:
        wait_until(lambda: len(endpoint.accepted) == 2)
        assert endpoint.about() == [("approval.waiting", KEY), ("finding.opened", KEY)]
        browser = served.browser(token := served.token("admin", tenant="acme"))
        for message in endpoint.accepted:
            assert KEY in browser.get(message["data"]["url"]).raise_for_status().text
        assert 'deedlog_failing_destinations{tenant="acme"} 0.0' in served.http(token).get("/metrics").text
        # The report was made by another process, before this server started.
        assert served.client(token).last_report().status == "problems"


@pytest.mark.slow
def test_a_worker_without_a_server_notices_and_announces(sqlite_place, endpoint, tmp_path):
    (tmp_path / "desk_app.py").write_text(APP)
    with deedlog.open(sqlite_place.location) as mem:
        mem.start("greet", "r")
        mem.start("misspelt", "s")
    given = os.environ | {"DEEDLOG_WEBHOOKS": endpoint.url, "DEEDLOG_WEBHOOK_SECRET": SECRET}
    words = "worker", "--once", "--grace", "0", "--app", "desk_app:app", "--store", sqlite_place.location
    command(*words, cwd=tmp_path, env=given)
    assert endpoint.about("run") == [("approval.waiting", "r"), ("finding.opened", "s")]
    refused = command(*words, cwd=tmp_path, env=given | {"DEEDLOG_WEBHOOK_SECRET": ""}, status=2)
    assert "DEEDLOG_WEBHOOK_SECRET" in refused.stderr
