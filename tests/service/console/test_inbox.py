import re

import pytest

import deedlog
from tests.support.service import on_both_stores
from tests.support.world import ask, said, time_out


def orders(page):
    return [int(each) for each in re.findall(r"Key order-(\d+)-refund", page.text)]


@pytest.fixture
def waiting(mem, refund):
    return [ask(mem.run(f"r{order}", user=f"user-{order % 2}"), refund, order * 100, order) for order in range(1, 61)]


@on_both_stores
def test_the_inbox_is_paged_both_ways_and_a_page_that_others_emptied_shows_the_rest(mem, waiting, look):
    second = look("/inbox").follow("Next")
    assert (orders(second), orders(second.follow("Previous"))) == (list(range(26, 51)), list(range(1, 26)))
    last = second.follow("Next")
    assert "10 of 60 requests" in last.text
    for approval in waiting[50:]:
        mem.deny(approval, by="lee")
    again = look(last.address)
    assert (orders(again), "25 of 50 requests" in again.text) == (list(range(26, 51)), True)


def test_a_decision_keeps_the_place_and_the_filters_and_can_be_revoked(mem, waiting, look):
    page = look("/inbox?user=user-0").follow("Next")
    done = page.press("Approve", 1, reason="Checked")
    assert orders(done) == orders(page) == [52, 54, 56, 58, 60]
    assert "You approved refund of 54.00 USD (order: 54, cents: 5400) for user-0." in done.text
    assert "You revoked refund of 54.00 USD" in done.press("Revoke").text
    assert [each.action for each in mem.approval(waiting[53]).decisions] == ["approve", "revoke"]
    assert "You approved" not in look(f"/inbox?done=approval:{waiting[0]}").text


def test_search_and_filters(mem, waiting, clock, refund, look):
    mem.approve(waiting[2], by="lee")
    clock.advance(hours=11)
    assert orders(look("/inbox?q=ORDER-47")) == orders(look("/inbox?q=47.00+usd")) == [47]
    assert "11 requests" in look("/inbox?q=order-5").text
    assert orders(look("/inbox?status=all&approver=lee")) == orders(look("/inbox?status=granted")) == [3]
    assert len(orders(look("/inbox?since=2026-03-01&until=2026-03-01&tool=refund"))) == 25
    for filters in ("since=2026-03-02", "until=2026-02-28", "tool=mail", "q=okapi"):
        assert "None passes these filters" in (text := look(f"/inbox?{filters}").text) and "Nothing waits" not in text
    assert look("/inbox?since=yesterday").status == look("/inbox?status=odd").status == 400


def test_a_search_that_cannot_read_everything_says_so(waiting, look, monkeypatch):
    monkeypatch.setattr("deedlog.service.console.inbox.MOST_SEARCHED", 10)
    assert "Only the newest 10 were searched" in look("/inbox?q=order-1-").text


def test_unknown_outcomes_come_first(mem, billing, refund, look):
    ask(mem.run("a"), refund, order=1)
    time_out(mem.run("b"), billing.refund(), billing, "after")
    assert orders(look("/inbox")) == [1842, 1]


def test_a_card_says_whose_it_is_what_they_last_said_and_what_was_decided_before(mem, billing, refund, look):
    chat, run = mem.conversation("c", user="ann"), mem.run("r", conversation="c")
    chat.append(said("Refund it all"))
    mem.deny(ask(run, refund, cents=9900), by="lee", reason="Too much")
    run.call(billing.refund(key="goodwill-{order}", name="goodwill"), order=1842, cents=500)
    approval = ask(run, refund)
    chat.extend([said("Never mind, it came"), said("Good to hear", "assistant")])
    text = look(f"/inbox/approvals/{approval}?tenant=default").text
    for words in (
        "refund 48.00 USD for ann", "after this request", "Never mind, it came", "It has 0 of 1 approval.",
        "refund of 99.00 USD", "denied by lee: “Too much”", "succeeded goodwill (order: 1842, cents: 500)",
    ):  # fmt: skip
        assert words in text


def test_an_admin_works_the_stop_switch_and_others_see_it(mem, billing, look, as_role):
    stale = as_role("admin", name="lee")("/inbox/limits")
    assert "Nothing was saved" in look("/inbox/limits").press("Pause", scope="tool").alarms
    paused = look("/inbox/limits").press("Pause", scope="tool", name="refund", reason="A bug")
    with pytest.raises(deedlog.EffectsPaused):
        mem.run("r").call(billing.refund(), order=1, cents=1)
    assert "kim was first" in stale.press("Pause", scope="tool", name="refund", reason="Me too").alarms
    approver = as_role("approver")
    assert "kim has paused the tool refund" in approver("/inbox").alarms
    assert "Resume" not in approver("/inbox/limits").text
    assert "Nothing is paused" in paused.press("Resume").text
    assert mem.pauses() == []


def test_caps_show_what_is_used_and_a_cut_list_says_so(mem, billing, look):
    refund = billing.refund(caps=[deedlog.Cap(5000, of="cents", per="user"), deedlog.Cap(100)])
    for number in range(51):
        mem.run(f"r{number}", user=f"user-{number}").call(refund, order=number, cents=5000 - number)
    text = look("/inbox").follow("Caps").text
    assert "everyone 51 49" in text and "user-50 4,950 50" in text and "There are more than these 50" in text
    assert "user-0 5,000 reached 0" in look("/users/user-0").follow("Their caps").text
