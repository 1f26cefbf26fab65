"""Every route against every role, another user and another tenant. Who may do what is stated here afresh."""

import http.client
import re
import socket
from contextlib import closing
from datetime import timedelta

import pytest

import deedlog
from deedlog.client import Forbidden
from deedlog.service import api, app, console
from tests.support.service import on_both_stores, on_postgres
from tests.support.world import ask, said, time_out

ROLES = ALL = ("agent", "approver", "auditor", "admin")
ACT, DECIDE, OVERSEE = ("agent", "admin"), ("approver", "admin"), ("approver", "auditor", "admin")
ADMIN = ("admin",)
PRIVATE = "marzipan"
CHAT, REPLY, RUN = (
    "/v1/conversations/{conversation}",
    "/v1/conversations/{conversation}/replies/{reply}",
    "/v1/runs/{run}",
)
CALL = {"key": "order-7-refund", "tool": "refund", "provider": {"name": "billing"}, "arguments": {"order": 7}}
SETTLED = {"verdict": "performed", "reason": "r", "result": "re_1"}
OPEN = {"/healthz", "/readyz", "/openapi.json", "/signin", "/signin/oidc", "/signin/oidc/callback", "/assets/{name}"}


@pytest.fixture
def served(serve, store, clock, tmp_path, monkeypatch):
    """With an extractor and a named witness, without which two of the routes have nothing to do."""
    monkeypatch.setenv("DEEDLOG_WITNESS", str(tmp_path / "witness"))
    return serve(store, clock=clock, recall=deedlog.Recall(extractor=lambda *_: []))


def routes(seen):
    """Method, route, who may, the body or query, and any names of its own. In an order in which each succeeds."""
    reads = [
        "/v1/me", "/v1/position", "/v1/events", "/v1/events/{seq}", "/v1/feed", "/v1/conversations", CHAT,
        f"{CHAT}/messages", f"{CHAT}/tree", f"{CHAT}/comparison/{{other}}", f"{CHAT}/guests", f"{CHAT}/contexts",
        REPLY, f"{REPLY}/feed", "/v1/runs", RUN, f"{RUN}/timeline", "/v1/effects", "/v1/effects/{key}",
        "/v1/records/{record}", "/v1/approvals", "/v1/approvals/{approval}", "/v1/approval-history", "/v1/log",
        f"{CHAT}/tool-calls", f"{CHAT}/timeline", "/v1/records", "/v1/records/{record}/timeline", "/v1/replies",
        "/v1/observed", "/v1/counts", "/v1/digests", "/v1/views/{view}/rows", "/v1/views/{view}/rows/{key}",
        "/v1/views/{view}/digest", "/v1/record-pages",
        "/", "/runs", "/conversations", "/events", "/events/{seq}", "/inbox", "/runs/{run}",
        "/conversations/{conversation}", "/conversations/{conversation}/tree", "/conversations/{conversation}/contexts",
        "/conversations/{conversation}/messages", "/effects", "/facts", "/users/{user}", "/records/{record}",
        "/inbox/approvals/{approval}", "/inbox/effects/{key}",
    ]  # fmt: skip
    return [
        *(("GET", route, ALL, None) for route in reads),
        *(("GET", route, OVERSEE, None) for route in ("/v1/findings", "/findings", "/store", "/inbox/limits")),
        ("GET", "/findings/{finding}", OVERSEE, None),
        *(("GET", route, OVERSEE, None) for route in ("/v1/rollbacks", "/v1/guards", "/v1/holds")),
        ("GET", "/v1/changes", OVERSEE, {"start": 0}),
        ("POST", "/v1/explanations", OVERSEE, {"about": seen["seq"]}),
        ("GET", "/v1/diagnosis", ADMIN, None),
        ("GET", "/v1/notes", ALL, {"user": "ann"}),
        ("GET", "/metrics", ("auditor", "admin"), None),
        ("GET", "/search", ALL, {"q": "sweets", "user": "ann"}),
        ("GET", "/v1/facts", ALL, {"user": "ann"}),
        ("GET", f"{CHAT}/context", ALL, {"budget": 1000}),
        ("GET", f"{CHAT}/contexts/{{seq}}", ALL, None, {"seq": seen["context"]}),
        ("GET", "/conversations/{conversation}/contexts/{seq}", ALL, None, {"seq": seen["context"]}),
        ("POST", "/v1/recall", ALL, {"query": "sweets", "user": "ann"}),
        ("POST", "/v1/reconciliations", OVERSEE, {}),
        ("POST", "/v1/verifications", OVERSEE, None),
        ("POST", "/findings/check", OVERSEE, {}),
        ("POST", "/store/verify", OVERSEE, {}),
        ("POST", f"{CHAT}/messages", ACT, {"messages": [said("more")]}),
        ("PUT", f"{CHAT}/metadata", ACT, {"metadata": {"title": "t"}}),
        ("POST", f"{CHAT}/close", ACT, None),
        ("POST", f"{CHAT}/forks", ACT, {"id": "third"}),
        ("PUT", f"{CHAT}/guests/{{guest}}", ACT, {"access": "read"}),
        ("DELETE", f"{CHAT}/guests/{{guest}}", ACT, None),
        ("POST", f"{CHAT}/contexts", ACT, {"budget": 1000}),
        ("PUT", f"{CHAT}/pins/{{seq}}", ACT, {}),
        ("DELETE", f"{CHAT}/pins/{{seq}}", ACT, None),
        ("POST", f"{CHAT}/summaries", ACT, {"summary": "s", "last": seen["seq"]}),
        ("POST", f"{REPLY}/chunks", ACT, {"position": seen["position"], "text": "more words. "}),
        ("POST", f"{REPLY}/finish", ACT, {"position": seen["last_position"]}, {"reply": "ending"}),
        ("PUT", REPLY, ACT, {}),
        ("POST", f"{REPLY}/cancel", ACT, {}),
        ("POST", "/v1/facts", ACT, {"text": "Likes tea", "user": "ann"}),
        ("DELETE", "/v1/facts/{seq}", ACT, {"user": "ann"}, {"seq": seen["fact"]}),
        ("POST", f"{CHAT}/extractions", ACT, None),
        ("PUT", RUN, ACT, {}),
        ("POST", f"{RUN}/steps", ACT, {"step": "s", "result": 1}),
        ("POST", f"{RUN}/checkpoints", ACT, {"state": 1}),
        ("POST", f"{RUN}/resume", ACT, {}),
        ("POST", f"{RUN}/calls", ACT, CALL),
        ("PUT", "/v1/effects/{key}/attempts/{attempt}", ACT, {"outcome": "unknown"}),
        ("POST", f"{RUN}/lease", ACT, {"owner": "w", "duration": 0}),
        ("POST", f"{RUN}/release", ACT, {}),
        ("POST", f"{RUN}/withdraw", ACT, {"key": CALL["key"]}),
        ("POST", f"{RUN}/end", ACT, {"status": "completed"}),
        ("POST", f"{RUN}/submit", ACT, {"workflow": "w", "user": "ann"}, {"run": "submitted"}),
        ("POST", f"{RUN}/undo", ACT, {}, {"run": "submitted"}),
        *(("GET", route, ALL, None) for route in ("/v1/pauses", "/v1/caps", "/v1/usage")),
        *(("POST", route, ADMIN, {}) for route in ("/v1/pauses", "/v1/pauses/lift")),
        ("POST", "/v1/approvals/{approval}/approve", DECIDE, {}),
        ("POST", "/v1/approvals/{approval}/revoke", DECIDE, {}),
        ("POST", "/v1/approvals/{approval}/deny", DECIDE, {}, {"approval": seen["approvals"][1]}),
        ("POST", "/inbox/approvals/{approval}", DECIDE, {"verdict": "approve"}, {"approval": seen["approvals"][2]}),
        ("POST", "/v1/effects/{key}/release", DECIDE, {"reason": "r"}),
        ("POST", "/v1/effects/{key}/settle", DECIDE, {"performed": False, "reason": "r"}),
        ("POST", "/inbox/effects/{key}", DECIDE, SETTLED, {"key": "order-1842-refund"}),
        *(("POST", f"/inbox/limits/{each}", ADMIN, {"scope": "all"}) for each in ("pause", "unpause")),
        ("POST", "/v1/effects/{key}/receipts", DECIDE, {"id": "re_1"}),
        ("POST", "/v1/findings/{finding}/acknowledge", DECIDE, {"reason": "r"}),
        ("POST", "/findings/{finding}/acknowledge", DECIDE, {"reason": "r"}),
        ("POST", "/v1/releases", DECIDE, {"reason": "r"}),
        ("POST", f"{CHAT}/hold", ADMIN, {}),
        ("POST", f"{CHAT}/hold/lift", ADMIN, {}),
        *(("POST", f"/v1/{each}", ADMIN, {}) for each in ("erasures/finish", "unarchive", "rebuilds", "index")),
        ("POST", "/v1/key/rotate", ADMIN, None),
        ("POST", "/v1/witness/retire", ADMIN, {"reason": "r"}),
        ("POST", "/v1/erasures", ADMIN, {"conversation": "ann-chat"}),
        ("POST", "/signout", ALL, {}),
    ]


def populate(served, mem, billing):
    """Ann's things, each of which holds the private word."""
    chat, run = mem.conversation("ann-chat", user="ann"), mem.run("ann-run", conversation="ann-chat")
    seq = chat.append(said(f"sweets: {PRIVATE}")).seq
    chat.fork("ann-fork").append(said(PRIVATE))
    run.step("first", lambda: PRIVATE)
    approvals = [ask(run, billing.refund(approval=True), cents=PRIVATE, order=order) for order in (1, 2, 3)]
    time_out(run, billing.refund(), billing, "before")
    http = served.http(served.admin)
    http.post("/v1/runs/ann-run/calls", json=CALL)
    positions = [
        http.put(f"/v1/conversations/ann-chat/replies/{name}", json={}).json()["position"] for name in ("r", "ending")
    ]
    chat.close()
    billing.pay("order-1-refund", 1, 100)
    return {
        "conversation": "ann-chat", "other": "ann-fork", "run": "ann-run", "reply": "r", "guest": "cy", "attempt": 1,
        "key": "order-7-refund", "record": "order-1", "seq": seq, "approval": approvals[0], "approvals": approvals,
        "context": chat.context(1000).seq, "fact": mem.remember(f"Loves sweets, {PRIVATE}", user="ann").seq,
        "user": "ann", "view": "execution", "position": positions[0], "last_position": positions[1],
        "finding": next(each.id for each in mem.reconcile(billing.provider()).findings if each.id),
    }  # fmt: skip


class Caller:
    def __init__(self, served, token):
        self.api = served.http(token)
        self.pages = served.browser(token) if token else served.http()
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.pages.get("/").text)[1] if token else ""

    def send(self, method, address, given):
        is_page = not address.startswith(("/v1", "/metrics"))
        where = "params" if method in ("GET", "DELETE") else "data" if is_page else "json"
        given = given | {"csrf": self.csrf} if where == "data" else given
        with (self.pages if is_page else self.api).stream(method, address, **{where: given}) as answer:
            if answer.headers["content-type"].startswith("text/event-stream"):
                lines = answer.iter_lines()
                # A reply that has no chunk yet sends nothing more.
                return 200, "" if "replies" in address else next(
                    each for each in lines if each.startswith("id")
                ) + next(lines)
            return answer.status_code, answer.read().decode()


@on_postgres  # Where tenants share tables.
def test_every_route_against_every_role_another_user_and_another_tenant(served, mem, billing):
    seen = populate(served, mem, billing)
    table = routes(seen)
    declared = {
        (method, re.sub(r":\w+}", "}", path))
        for handler in (
            *(each for group in api.HANDLERS.values() for each in group),
            *console.HANDLERS,
            *app.OPERATOR_HANDLERS,
        )
        for method in handler.http_methods
        for path in handler.paths
    }
    assert {each[:2] for each in table} == {each for each in declared if each[1] not in OPEN}

    mem.conversation("bobs", user="bob").append(said("hello"))  # A feed sends him nothing else.
    by_role = {role: Caller(served, served.token(role)) for role in ROLES}
    nobody, bob = Caller(served, None), Caller(served, served.token("admin", user="bob"))
    stranger = Caller(served, served.token("admin", tenant="other"))
    shown = 0
    for method, route, allowed, given, *own in table:
        address, head = route.format(**seen | dict(*own)), mem.head
        assert nobody.send(method, address, given)[0] == 401, route
        for role in set(ROLES) - set(allowed):
            assert by_role[role].send(method, address, given)[0] == 403, (route, role)
        status, text = bob.send(method, address, given)
        assert PRIVATE not in text and "ann-fork" not in text, route
        if "{" in route or "ann" in str(given):
            assert status in (403, 404), route
        status, text = stranger.send(method, address, given)
        assert PRIVATE not in text and status < 500, route
        if "auditor" in allowed:
            by_role["auditor"].send(method, address, given)
        assert mem.head == head or route == "/signout", f"{route} let someone write who may not"
        for role in allowed if route != "/signout" else ("agent",):
            status, text = by_role[role].send(method, address, given)
            # The second to write may find that the first has done it.
            assert status in (200, 303) or (role != allowed[0] and status == 409), (route, role, text)
            shown += PRIVATE in text
    assert shown > 60  # So the word's absence above means something.


def test_a_token_that_is_bound_to_a_user_has_her_own_things(served, mem, billing):
    seen = populate(served, mem, billing)
    ann = Caller(served, served.token("admin", user="ann"))
    tenant_wide = (
        "limits",
        "finding", "/store", "/metrics", "record", "reconciliations", "verifications", "/v1/replies", "observed",
        "counts", "digests", "/views", "rollbacks", "guards", "/hold", "changes", "explanations", "diagnosis",
        "releases", "erasures/finish", "unarchive", "rebuilds", "index", "rotate", "witness", "pauses",
    )  # fmt: skip
    for method, route, _, given, *own in routes(seen):
        status, text = ann.send(method, route.format(**seen | dict(*own)), given)
        assert status in ((403,) if any(each in route for each in tenant_wide) else (200, 303)), (route, text)


def test_only_the_servers_own_tenant_reaches_its_files_and_witness(served):
    other = served.client(served.token("admin", tenant="other"))
    for call in (other.doctor, other.rotate_key, lambda: other.retire_witness(reason="r")):
        with pytest.raises(Forbidden):
            call()


def test_another_users_key_conversation_or_source_cannot_be_borrowed(served, mem, billing):
    seen = populate(served, mem, billing)
    mem.conversation("nobodys").append(said(PRIVATE))
    bob, head = served.http(served.token("agent", user="bob")), mem.head
    for route, body in [
        ("/v1/runs/bobs/calls", CALL),
        ("/v1/runs/bobs/checkpoints", {"state": 1, "conversation": "ann-chat"}),
        ("/v1/facts", {"text": "x", "sources": [seen["seq"]]}),
        ("/v1/recall", {"query": "sweets", "all_users": True}),
        ("/v1/conversations/nobodys/messages", {"messages": [said("x")]}),
        ("/v1/conversations/new/messages", {"messages": [said("x")], "user": "ann"}),
    ]:
        assert bob.post(route, json=body).status_code in (403, 404), route
    assert mem.head == head


def test_the_approver_is_the_token_and_cannot_be_named(served, mem, billing):
    approval, http = ask(mem.run("r"), billing.refund(approval=True)), served.http(served.token("approver", name="kim"))
    assert http.post(f"/v1/approvals/{approval}/approve", json={"by": "the boss"}).status_code == 400
    assert http.post(f"/v1/approvals/{approval}/approve", json={}).json()["by"] == "kim"


@on_both_stores
def test_a_revoked_expired_or_forged_token_stops_at_once_even_on_the_quick_path(served, mem, clock):
    from deedlog.service.tokens import TokenStore

    fired, brief = served.token("agent", name="fired"), served.token("agent", lifetime=timedelta(hours=1))

    def append(token):
        return served.http(token).post("/v1/conversations/c/messages", json={"messages": [said("x")]}).status_code

    assert [append(each) for each in (fired, fired, brief)] == [200] * 3
    TokenStore(mem._runtime.reader).revoke(mem._runtime.writer, "fired", "boss")
    clock.advance(hours=1)
    forged = [served.admin.replace("_default", "_absent"), f"dltk_{'0' * 64}_default", "nonsense"]
    assert [append(each) for each in (fired, brief, *forged)] == [401] * 5
    assert len(mem.conversation("c").messages()) == 3
    assert deedlog.tenants(served.store) == ["default"]


def test_an_erased_conversations_name_does_not_stay_its_first_owners(served, mem):
    ann = served.client(served.token("agent", user="ann")).conversation("c")
    ann.append(said("one")), ann.append(said("two")), ann.share("cy")
    mem.forget(conversation="c")
    mem.conversation("c", user="bob").append(said("mine now"))
    with pytest.raises(deedlog.NotFound):
        ann.append(said("three"))
    assert served.client(served.token("agent", user="cy")).conversation("c").messages() == []


def test_too_many_requests_get_429_and_other_tokens_go_on(serve, tmp_path):
    served = serve(tmp_path / "desk", requests_per_second=0.01)
    busy = served.http(served.admin)
    assert busy.get("/v1/me").status_code == 200
    refused = busy.get("/v1/me")
    assert (refused.status_code, refused.json()["title"]) == (429, "RateLimited")
    assert 0 < int(refused.headers["retry-after"]) <= 100
    assert served.http(served.token("agent")).get("/v1/me").status_code == 200


def test_a_large_body_gets_413_before_it_is_sent_or_as_soon_as_it_is_too_large(serve, tmp_path):
    served = serve(tmp_path / "desk", most_body_bytes=1000)
    head = f"POST /v1/conversations/c/messages HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {served.admin}\r\n"
    for rest in ("content-length: 9000000000\r\n\r\n", f"transfer-encoding: chunked\r\n\r\n7d0\r\n{'x' * 2000}\r\n"):
        with socket.create_connection(("127.0.0.1", int(served.url.rpartition(":")[2])), 30) as line:
            line.sendall((head + rest).encode())
            with closing(http.client.HTTPResponse(line)) as answer:
                answer.begin()
                assert (answer.status, answer.headers["content-type"]) == (413, "application/problem+json")
