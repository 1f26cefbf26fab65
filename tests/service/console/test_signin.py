import re

import deedlog
from deedlog.service.console.renderer import exact
from tests.support.processes import command
from tests.support.service import on_both_stores
from tests.support.world import ask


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


def csrf_of(pages):
    return re.search(r'name="csrf" value="(\w+)"', pages.get("/").text)[1]


@on_both_stores
def test_signing_out_ends_the_session_on_every_server_and_leaves_the_token(served, serve, store, clock):
    other, pages, elsewhere = serve(store, clock=clock), served.browser(served.admin), served.browser(served.admin)
    cookie = pages.cookies["deedlog"]
    assert served.admin not in cookie

    def status(server, cookie):
        return server.http().get("/", headers={"cookie": f"deedlog={cookie}"}).status_code

    assert (status(other, cookie), status(other, served.admin)) == (200, 401)
    assert served.http(cookie).get("/v1/me").status_code == 401
    assert pages.post("/signout", data={"csrf": csrf_of(pages)}).status_code == 303
    assert (status(served, cookie), status(other, cookie), elsewhere.get("/").status_code) == (401, 401, 200)
    assert served.http(served.admin).get("/v1/me").status_code == 200


def test_a_session_ends_with_its_token(served, store):
    pages = served.browser(served.token("auditor", name="kim"))
    command("token", "revoke", "kim", "--by", "lee", "--store", store)
    assert (pages.get("/").status_code, "revoked" in pages.get("/").text) == (401, True)


def test_a_restore_brings_no_ended_session_back(serve, store, tmp_path):
    served = serve(store)
    cookie = (pages := served.browser(served.admin)).cookies["deedlog"]
    deedlog.backup(store, tmp_path / "backup")
    pages.post("/signout", data={"csrf": csrf_of(pages)})
    deedlog.restore(tmp_path / "backup", tmp_path / "again")
    command("token", "reinstate", "--by", "lee", "--store", tmp_path / "again")
    again = serve(tmp_path / "again")
    assert again.http().get("/", headers={"cookie": f"deedlog={cookie}"}).status_code == 401
    assert again.browser(served.admin).get("/").status_code == 200


def test_a_session_that_ends_in_mid_decision_says_so_and_leads_back(served, mem, billing, clock):
    approval, pages = ask(mem.run("r"), billing.refund(approval=True)), served.browser(served.admin)
    sent = {"verdict": "approve", "reason": "Rang the customer", "csrf": csrf_of(pages), "back": "/inbox?user=ann"}
    clock.advance(hours=12)
    answer = pages.post(f"/inbox/approvals/{approval}", data=sent)
    for words in ("Your session has ended.", "Nothing was saved.", "Rang the customer", 'value="/inbox?user=ann"'):
        assert words in answer.text
    assert (answer.status_code, mem.approval(approval).status) == (401, "waiting")
    mistyped = pages.post("/signin", data={"token": "wrong", "then": "/inbox?user=ann"})
    assert 'value="/inbox?user=ann"' in mistyped.text


def test_a_link_for_another_tenant_does_not_show_this_ones_thing_of_the_same_name(served, mem):
    mem.conversation("c").append({"role": "user", "content": "marzipan"})
    pages = served.browser(served.admin)
    assert "marzipan" in pages.get("/conversations/c?tenant=default").text
    answer = pages.get("/conversations/c?tenant=acme")
    assert (answer.status_code, "marzipan" in answer.text, "acme" in answer.text) == (401, False, True)


def test_an_error_is_in_plain_words_and_leads_back(served):
    pages = served.browser(served.token("auditor"))
    refused = pages.post("/inbox/effects/k", data={"csrf": csrf_of(pages)}, headers={"referer": f"{served.url}/runs"})
    assert "Nothing was saved." in refused.text and 'href="/runs">Back to where you were' in refused.text
    lost = pages.get("/nowhere").text.partition("<details>")[0]
    assert "nothing at this address" in lost and "openapi" not in lost
