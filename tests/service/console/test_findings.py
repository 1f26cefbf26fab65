import threading

import pytest

from tests.support.console import visit
from tests.support.service import on_both_stores
from tests.support.world import KEY, ask, time_out


@pytest.fixture
def served(serve, store, clock, billing):
    return serve(store, clock=clock, providers=[billing.provider()])


@pytest.fixture
def twice(mem, billing):
    """Two orders, each paid twice."""
    for order in (1, 2):
        mem.run(f"r{order}").call(billing.refund(), order=order, cents=4800)
        billing.pay(f"order-{order}-refund", order)


def reasons(page):
    return [name for name in page.buttons[-1]["form"]["fields"] if name.startswith("reason.")]


@on_both_stores
def test_who_acknowledged_when_and_why_survives_a_restart(twice, look, as_role, serve, store, served, billing):
    page = look("/findings").press("Check now")
    stale, (first, second) = as_role("approver", name="lee")("/findings"), reasons(page)
    assert "Say what was done" in page.press("Acknowledge").alarms
    done = page.press("Acknowledge", **{first: "Taken back", second: "Half a thou"})
    assert "Acknowledged by kim at 2026-03-01 09:00:00 UTC: “Taken back”" in done.text
    assert 'value="Half a thou"' in done.html
    assert "kim was first" in stale.press("Acknowledge", **{first: "Me too"}).alarms
    again = visit(
        serve(store, providers=[billing.provider()]).browser(served.token("auditor")), "/findings?status=acknowledged"
    )
    assert (again.html.count("<article"), "“Taken back”" in again.text, "Open 1" in again.text) == (1, True, True)
    assert again.follow("Duplicate effect").html.count("<article") == 1


def test_one_cause_is_one_card(mem, billing, look):
    ask(mem.run("r"), billing.refund(approval=True))
    billing.pay(KEY, cents=9900), billing.pay(KEY, cents=9900)
    assert len(mem.reconcile(billing.provider()).findings) > 1
    assert look("/findings").press("Check now").html.count("<article") == 1


def test_an_unknown_outcome_links_to_where_it_is_settled(mem, billing, look):
    time_out(mem.run("r"), billing.refund(), billing, "before")
    assert "It happened" in look("/findings").press("Check now").follow("Settle").text


def test_a_repair_that_is_asked_for_during_a_check_runs_next_and_typed_text_stays(
    served, mem, billing, twice, look, monkeypatch
):
    monkeypatch.setattr("deedlog.service.console.finding_pages._WAIT_S", 0.01)
    job, go_on = served.server.tenants.get("default").reconcile_job, threading.Event()
    report = served.client(served.admin).reconcile()
    time_out(mem.run("r"), billing.refund(), billing, "after")
    job.start(lambda _: go_on.wait(30) and report, 0)
    try:
        page = look("/findings")
        page = page.press("Check and repair", **{reasons(page)[0]: "Half a thou"})
    finally:
        go_on.set()
    assert "runs next" in page.text and 'value="Half a thou"' in page.html and "http-equiv" not in page.html
    assert next(iter(mem.subscribe(types="receipt.found", key=KEY))).body.id == "re_5"


def test_text_typed_for_a_finding_that_has_left_the_page_is_given_back(mem, twice, look):
    page = look("/findings?status=open").press("Check now")
    first, second = reasons(page)
    mem.acknowledge(first.removeprefix("reason."), by="lee", reason="Taken back")
    page = page.press("Check now", **{first: "Rang the bank", second: "Half a thou"})
    assert "was not saved: “Rang the bank”" in page.text
    assert 'value="Half a thou"' in page.html and "Half a thou" not in page.text
