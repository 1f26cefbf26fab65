"""The console as it is deployed: two servers on PostgreSQL, behind TLS, with a sign-in provider and an embedder."""

import re

import pytest
from playwright.sync_api import expect

import deedlog
from tests.support import postgres
from tests.support.browser import visit  # noqa: F401
from tests.support.oidc import oidc, with_provider  # noqa: F401
from tests.support.recall import Model
from tests.support.service import on_postgres
from tests.support.tls_proxy import tls_proxy
from tests.support.world import ask, said

pytestmark = [pytest.mark.browser, pytest.mark.slow, with_provider]


@on_postgres
def test_two_leads_follow_a_link_sign_in_and_approve_on_whichever_server(serve, store, tmp_path, billing, oidc, visit):  # noqa: F811
    port, model = postgres.free_port(), Model()
    url = f"https://127.0.0.1:{port}"
    settings = {"oidc": oidc, "public_url": url, "recall": model.settings(), "providers": [billing.provider()]}
    servers = [serve(store, **settings) for _ in range(2)]
    refund = billing.refund(approval=deedlog.Approval(approvers=2), money=deedlog.Money("cents", "USD"))
    # The proxy stops with the servers, since the browser may still be loading a page when the test ends.
    log = servers[-1].enter_context(tls_proxy(tmp_path / "nginx", port, [each.url for each in servers]))
    with deedlog.open(store) as mem:
        mem.conversation("c", user="ann").append(said("My automobile broke down"))
        approval = ask(run := mem.run("r", conversation="c"), refund)
        for count, lead in enumerate(("dana", "ines"), 1):
            page = visit(url, ignore_https_errors=True)
            # The provider's page links to style sheets on other hosts, and no request may leave this one.
            page.route(re.compile(r"^https://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            page.goto(f"/inbox/approvals/{approval}?tenant=default")
            page.get_by_role("link", name="work account").click()
            page.get_by_role("button", name=lead).click()
            page.get_by_role("button", name="Approve").click()
            expect(page.locator("article")).to_contain_text(f"{count} of 2 approvals")
        assert mem.approval(approval).approved_by == ("dana@example.com", "ines@example.com")
        run.call(refund, order=1842, cents=4800)
        billing.pay("order-1842-refund")

        page.goto("/findings")
        page.get_by_role("button", name="Check now").click()
        (cookie,) = (each for each in page.context.cookies() if each["name"] == "deedlog")
        assert cookie["secure"] and cookie["httpOnly"]
        session = {"cookie": f"deedlog={cookie['value']}"}
        expect(page.locator("article").first).to_contain_text("Duplicate effect")
        for each in servers:
            assert "Duplicate effect" in each.http().get("/findings", headers=session).text
        page.goto("/search?q=car")
        expect(page.locator(".card")).to_contain_text("My automobile broke down")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert [each.http().get("/", headers=session).status_code for each in servers] == [401, 401]
    assert len({line.split()[0] for line in log.read_text().splitlines()}) == 2
