import re

import pytest

import deedlog
from tests.support.service import on_both_stores
from tests.support.world import ask, said


@pytest.fixture
def desk(mem, refund, clock):
    """Ann's refunds on the first of March, and Bob's on the third."""
    for user, first in (("ann", 101), ("bob", 201)):
        for order in range(first, first + 12):
            mem.conversation(f"chat-{order}", user=user).append(said(f"Where is my parcel, number {order}?"))
            run = mem.run(f"run-{order}", conversation=f"chat-{order}")
            mem.approve(ask(run, refund, order=order), by=f"lead-of-{user}")
            if order % 2:
                run.call(refund, order=order, cents=4800), run.complete()
        mem.remember(f"{user} likes tea", user=user)
        clock.advance(days=2)


@on_both_stores
def test_every_list_filters_by_user_date_and_status(desk, look):
    totals = {
        "/runs?user=ann&status=completed": "6 runs", "/runs?since=2026-03-02": "12 runs",
        "/conversations?until=2026-03-01&status=open": "12 conversations", "/conversations?user=&status=": "24 conv",
        "/effects?user=bob&status=approved&until=2026-03-03": "6 effects", "/facts?user=ann&status=current": "1 fact",
        "/records/order-101?user=ann&since=2026-03-01": "1 effect", "/facts?user=ann&since=2026-03-02": "None passes",
        "/effects?user=bob&until=2026-03-02": "None passes", "/events?user=bob&until=2026-03-02": "None passes",
    }  # fmt: skip
    for address, words in totals.items():
        assert words in look(address).text, address
    facts = look("/events?user=bob&type=fact").text
    assert "bob likes tea" in facts and "ann" not in facts


def test_a_list_is_paged_both_ways_with_its_filters(mem, look):
    for number in range(120):
        mem.conversation(f"c{number}", user="ann" if number else "bob").append(said("hello"))
    first = look("/conversations?user=ann")
    last = first.follow("Older").follow("Older")
    assert "19 of 119 conversations" in last.text and not last.has_link("Older") and not last.has_link("c0")
    assert last.follow("Newer").follow("Newer").text == first.text


def test_a_customers_page(desk, look):
    page = look("/runs").follow("bob")
    for words in ("10 of 12 effects", "48.00 USD", "lead-of-bob", "chat-212", "run-212", "bob likes tea", "2026-03-03"):
        assert words in page.text
    assert "ann" not in page.text and "order-201-refund" in page.follow("Older").text
    assert "chat-212" not in look("/users/bob?until=2026-03-02").text


def test_one_box_finds_ids_keys_users_and_approvers(desk, mem, look, as_role):
    as_role("approver", name="lead-of-ann")
    approval = mem.effect("order-105-refund").approval.id
    finds = {
        "ann": "/users/ann", "chat-105": "/conversations/chat-105", "run-105": "/runs/run-105",
        "order-105": "/records/order-105", "105": "/inbox/effects/order-105-refund",
        "re_3": "/inbox/effects/order-105-refund", approval: f"/inbox/approvals/{approval}", "%235": "/events/5",
        "lead-of-bob": "/inbox?status=all&approver=lead-of-bob", "OF-ANN": "/inbox?status=all&approver=lead-of-ann",
    }  # fmt: skip
    for text, address in finds.items():
        assert address in [each["href"] for each in look(f"/search?q={text}").links], text
    page = look("/search?q=order-")
    assert "1 to 20 of 48" in page.text and "41 to 48 of 48" in page.follow("Next").follow("Next").text


def test_a_token_that_is_bound_to_a_user_learns_nothing_of_the_tenant(mem, served, refund, as_role):
    mem.conversation("c", user="ann").append(said("Refund it"))
    ask(mem.run("r", conversation="c"), refund)
    own = mem.head
    mem.conversation("other", user="bob").extend([said("marzipan")] * 7000)
    ann, token = as_role("approver", user="ann"), served.token("auditor", user="ann")
    waiting, seen = ["/", "/search?q=o", "/search?q=bob", "/runs/r?at=6000", "/runs/r?at=9000"], set()
    while waiting:
        if (address := waiting.pop()) not in seen:
            seen.add(address)
            page = ann(address)
            assert page.status == 200 and not re.search(r"\b7,?0\d\d\b|marzipan|other\b", page.text), address
            assert not re.search(r"[=/#\"]70\d\d\b", page.html), address
            waiting += (each["href"] for each in page.links if each["href"].startswith("/"))
    assert len(seen) > 20
    api, client = served.http(token), served.client(token)
    assert client.head == client.position()[0] == max(each.seq for each in client.events()) == own
    assert api.get("/v1/runs/r?at=6000").json() == api.get("/v1/runs/r?at=9000").json()
    with api.stream("GET", "/v1/feed?after=9000") as feed:
        assert feed.status_code == 200


@on_both_stores
def test_odd_text_in_any_box_is_a_page_and_never_a_failure(mem, refund, look):
    mem.conversation("c", user="ann").append(said("hello"))
    ask(mem.run("r", conversation="c"), refund)
    boxes = ("search?q", "search?q=a&user", "inbox?q", "inbox?done", "inbox?after", "effects?tool", "events?until")
    for text in ("%00", "%25_%5C", "%F4%8F%BF%BF", "x" * 3000, "9999-12-31", "0001-01-01", "ap-1-", "effect:", "%230"):
        for box in (*boxes, "runs?since", "facts?user", "inbox/limits?user", "findings?skip"):
            assert look(f"/{box}={text}").status in (200, 400, 413), (box, text[:20])
    for place in ("after=0", "before=0", "around=0", "after=9999", "before=9999", "around=9999"):
        assert "hello" in look(f"/conversations/c/messages?{place}").text


def test_every_hit_is_reached_once_and_counted(mem, look):
    mem.conversation("c", user="ann").extend([said(f"The parcel with the label x{n}x is late") for n in range(130)])
    page, seen = look("/search?q=parcel"), []
    assert "1 to 20 of more than 100" in page.text
    while (seen := seen + re.findall(r"x(\d+)x", page.text)) and page.has_link("Next"):
        page = page.follow("Next")
    assert sorted(map(int, seen)) == list(range(130)) and "121 to 130 of 130" in page.text
    assert "81 to 100" in page.follow("Previous").follow("Previous").text


def test_a_workflow_that_waits_or_keeps_failing_says_so(mem, refund, look):
    @deedlog.workflow
    def cancel(run, cents):
        return run.call(refund, order=1842, cents=4800 // cents)

    mem.start(cancel, "waits", cents=1), mem.start(cancel, "fails", cents=0)
    deedlog.Worker(mem, [cancel]).run(once=True)
    for name, words in (("waits", "waits running waiting"), ("fails", "fails running failed 1 time")):
        assert words in look("/runs").text and words in look(f"/runs/{name}").text


def test_the_facts_of_no_user_are_not_shown_as_all_facts(mem, look):
    mem.remember("Prefers mail", user="ann")
    assert "No facts" not in look("/facts").text
    mem.remember("The shop closes at six")
    assert "only the facts that belong to no user" in look("/facts").text
    assert "belong to no user" not in look("/facts?user=ann").text


def test_a_search_of_one_users_ids_says_when_it_left_some_out(mem, look, monkeypatch):
    monkeypatch.setattr("deedlog.service.console.search_page._OWN_SEARCHED", 2)
    for name in ("old", "newer", "newest"):
        assert "only the newest" not in look("/search?q=old&user=ann").text
        mem.conversation(name, user="ann").append({"role": "user", "content": "Hello"})
    assert "only the newest 2" in look("/search?q=old&user=ann").text


def test_a_search_of_what_waits_leads_on_to_what_is_decided(mem, refund, look):
    mem.approve(ask(mem.run("r"), refund), by="lee")
    assert "lee approved it" in look("/inbox?approver=lee").follow("decided too").text
