"""A decision is refused whole if any of it is not understood, by the API, the console, the client and the commands."""

import json
import re
from urllib.parse import urlencode

import pytest

import deedlog
from tests.support.processes import command
from tests.support.world import KEY, ask, time_out


@pytest.fixture
def waiting(mem, billing):
    """An approval's id. The effect KEY has an unknown outcome."""
    time_out(mem.run("r"), billing.refund(deedlog.Provider("billing")), billing, "before")
    return ask(mem.run("r"), billing.refund(approval=True), order=2)


@pytest.fixture
def served(serve, store):
    return serve(store)


def test_the_api_and_its_client(served, mem, waiting):
    http, head, why = served.http(served.admin), mem.head, {"reason": "checked"}
    routes = {f"approvals/{waiting}/{verb}": why for verb in ("approve", "deny", "revoke")}
    routes |= {f"effects/{KEY}/settle": why | {"performed": False}, f"effects/{KEY}/release": why}
    routes |= {"findings/f-1/acknowledge": why}
    for route, body in routes.items():
        answers = {
            "arguments": http.post(f"/v1/{route}", json=body | {"arguments": {"cents": 3000}}),
            "cents": http.post(f"/v1/{route}?cents=3000", json=body),
            "dry_run": http.post(f"/v1/{route}?dry_run", json=body),
            "twice": http.post(f"/v1/{route}", content='{"reason": "another", ' + json.dumps(body)[1:]),
        }
        for word, answer in answers.items():
            assert (answer.status_code, word in answer.json()["detail"]) == (400, True), route
    assert http.post("/v1/verifications", json={"archives": True}).status_code == 400
    with pytest.raises(TypeError):
        served.client(served.admin).approve(waiting, cents=3000)
    assert mem.head == head
    assert http.post(f"/v1/approvals/{waiting}/approve", json=why).json()["status"] == "granted"


def test_the_consoles_forms(served, mem, waiting):
    pages, head = served.browser(served.admin), mem.head
    csrf = re.search(r'name="csrf" value="(\w+)"', pages.get("/inbox").text)[1]
    forms = {
        f"/inbox/approvals/{waiting}": {"verdict": "approve", "reason": ""},
        f"/inbox/effects/{KEY}": {"verdict": "not_performed", "reason": "checked", "attempt": "1", "result": ""},
        "/findings/f-1/acknowledge": {"reason": "checked"},
    }

    def send(address, fields, more=""):
        return pages.post(address, content=urlencode(fields | {"csrf": csrf}) + more)

    for address, fields in forms.items():
        answers = {
            "cents": send(address, fields, "&cents=3000"),
            "dry_run": send(address, fields, "&dry_run"),
            "twice": send(address, fields, "&reason=another"),
            "amount": send(f"{address}?amount=3000", fields),
        }
        for word, answer in answers.items():
            assert (answer.status_code, word in answer.text) == (400, True), address
    assert send(f"/inbox/effects/{KEY}", forms[f"/inbox/effects/{KEY}"] | {"attempt": ""}).status_code == 400
    assert send("/findings/check", {"repair": "no"}).status_code == 400
    assert mem.head == head
    assert [send(*each).status_code for each in list(forms.items())[:2]] == [303, 303]
    assert (mem.approval(waiting).status, mem.effect(KEY).status) == ("granted", "failed")


@pytest.mark.slow
def test_the_commands(store, mem, waiting):
    head, common = mem.head, ("--by", "lee", "--reason", "checked", "--store", store)
    assert "--cents" in command("approve", waiting, "--cents", "3000", *common, status=2).stderr
    assert "only once" in command("approve", waiting, "--by", "kim", *common, status=2).stderr
    assert "only once" in command("settle", KEY, "--performed", "--not-performed", *common, status=2).stderr
    assert mem.head == head
    command("approve", waiting, *common)
    assert mem.approval(waiting).status == "granted"
