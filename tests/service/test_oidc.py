import json
import re
from dataclasses import replace

import httpx
import pytest

import deedlog
from deedlog.service.oidc import person_of
from deedlog.service.settings import Grant
from tests.support.oidc import oidc, with_provider  # noqa: F401
from tests.support.processes import command
from tests.support.world import ask

pytestmark = with_provider
PUBLIC = "https://deedlog.test"


@pytest.fixture
def served(serve, store, oidc):  # noqa: F811
    return serve(store, oidc=oidc, public_url=PUBLIC)


def visit_provider(served, who, then="/", change=lambda address: address, **answer):
    """Gives a browser, and the address on our side to which the provider sends it back."""
    pages = served.http()
    pages.headers["accept"] = "text/html"
    address = pages.get("/signin/oidc", params={"then": then}).headers["location"]
    assert "code_challenge_method=S256" in address
    sent = httpx.post(change(address), data={"sub": who} | answer, trust_env=False, verify=False)
    assert sent.is_redirect, sent.text[-700:]
    return pages, sent.headers["location"].removeprefix(PUBLIC)


def test_a_decision_carries_the_persons_name_and_the_operator_can_end_their_session(served, store, billing):
    with deedlog.open(store) as mem:
        approval = ask(mem.run("r"), billing.refund(approval=True))
        pages, back = visit_provider(served, "dana", "/inbox?tenant=default")
        assert pages.get(back).headers["location"] == "/inbox?tenant=default"
        csrf = re.search(r'name="csrf" value="(\w+)"', pages.get("/inbox").text)[1]
        pages.post(f"/inbox/approvals/{approval}", data={"verdict": "approve", "csrf": csrf})
        assert mem.approval(approval).by == "dana@example.com"
        started = next(mem.events(types="session.started")).body
        assert (started.role, started.subject) == ("approver", "dana")
    assert "dana@example.com" in command("token", "list", "--store", store).stdout
    ended = command("token", "revoke", "dana@example.com", "--by", "lee", "--store", store, "--json").stdout
    assert ([each["status"] for each in json.loads(ended)], pages.get("/inbox").status_code) == (["revoked"], 401)


def test_a_role_holds_only_in_its_tenant(served):
    served.token("agent", tenant="acme")
    pages, back = visit_provider(served, "omar")
    pages.get(back)
    assert "auditor · acme" in pages.get("/").text
    pages, back = visit_provider(served, "omar", "/inbox?tenant=default")
    assert (pages.get(back).status_code, pages.get("/").status_code) == (403, 401)


def test_whoever_is_not_vouched_for_gets_no_session_and_is_told_why(served):
    def refusal(pages, back):
        answer = pages.get(back)
        assert (answer.status_code in (401, 403), pages.get("/").status_code) == (True, 401)
        return answer.text

    assert "has no role here" in refusal(*visit_provider(served, "guest"))
    assert "not verified" in refusal(*visit_provider(served, "unproven"))
    assert "did not sign you in" in refusal(*visit_provider(served, "dana", action="deny"))
    assert "not accepted" in refusal(*visit_provider(served, "dana", change=lambda to: to.replace("nonce=", "nonce=x")))
    (first, _), (second, back) = visit_provider(served, "dana"), visit_provider(served, "dana")
    assert "another browser" in refusal(first, back)
    assert "not accepted" in refusal(second, back.replace("code=", "code=x"))


def test_a_provider_that_fails_leaves_tokens_working(serve, store, oidc):  # noqa: F811
    served = serve(store, oidc=replace(oidc, issuer=f"{oidc.issuer}/missing"), public_url=PUBLIC)
    assert "does not answer" in served.http().get("/signin/oidc", headers={"accept": "text/html"}).text
    assert served.browser(served.admin).get("/").status_code == 200


def test_a_claim_is_found_by_its_name_or_its_path(oidc):  # noqa: F811
    claims = {"sub": "1", "email": "d@x", "realm": {"roles": ["leads"]}, "https://x.test/roles": ["audit"]}
    found = [
        person_of(claims, replace(oidc, roles_claim=name)).roles for name in ("realm.roles", "https://x.test/roles")
    ]
    assert found == [{"default": "approver"}, {"default": "auditor"}]
    assert Grant.parse("cn=leads,dc=x=admin@acme", "home") == Grant("cn=leads,dc=x", "admin", "acme")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--oidc-client c", "need --oidc-issuer"),
        ("--oidc-issuer http://id.test --oidc-client c --oidc-role a=admin", "https://"),
        ("--oidc-issuer https://id.test --oidc-client c --oidc-role a=agent", "The roles are"),
        ("--oidc-issuer https://id.test --oidc-client c --oidc-role a=admin", "needs --public-url"),
        ("--public-url https://x.test/console", "no path"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(store, words, cause):
    assert cause in command("serve", "--store", store, "--port", "0", *words.split(), status=2).stderr
