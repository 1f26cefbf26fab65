import re

import pytest

from deedlog.service.console.renderer import exact
from tests.support.world import ask


@pytest.fixture
def store(tmp_path):
    return tmp_path / "desk"


def test_a_form_counts_only_with_its_csrf_token_and_from_this_origin(served, mem, billing):
    approval, pages = ask(mem.run("r"), billing.refund(approval=True)), served.browser(served.admin)
    csrf = re.search(r'name="csrf" value="(\w+)"', pages.get("/inbox").text)[1]
    others = re.search(r'name="csrf" value="(\w+)"', served.browser(served.token("approver")).get("/inbox").text)[1]

    def approve(csrf, **headers):
        return pages.post(f"/inbox/approvals/{approval}", data={"verdict": "approve", "csrf": csrf}, headers=headers)

    foreign = [{"origin": "http://127.0.0.1:1"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}]
    assert [each.status_code for each in (approve(""), approve(others), *(approve(csrf, **h) for h in foreign))] == [
        403
    ] * 5
    assert pages.post(f"/v1/approvals/{approval}/approve", json={}).status_code == 401
    assert mem.approval(approval).status == "waiting"
    assert approve(csrf, origin=served.url).status_code == 303
    assert mem.approval(approval).by == "operator"


def test_signing_in_leads_back_to_the_page_but_never_off_the_site(served):
    pages = served.http()
    wanted = pages.get("/runs/a%2Fb?at=3", headers={"accept": "text/html"})
    assert (wanted.status_code, 'value="/runs/a%2Fb?at=3"' in wanted.text) == (401, True)
    for then, goes in {"/runs/a%2Fb?at=3": "/runs/a%2Fb?at=3", "//example.test": "/", "/\\example.test": "/"}.items():
        answer = pages.post("/signin", data={"token": served.admin, "then": then})
        assert answer.headers["location"] == goes
    assert "HttpOnly" in answer.headers["set-cookie"]
    lured = served.http().get("/signin", params={"token": served.admin}, headers={"sec-fetch-site": "cross-site"})
    assert "set-cookie" not in lured.headers


def test_arguments_are_shown_with_nothing_hidden():
    assert exact(["48", 48, "é a\u200b\u202e\xa0\ud83d\x7f"]) == '["48", 48, "é a\\u200b\\u202e\\u00a0\\ud83d\\u007f"]'
