from datetime import timedelta

import pytest

import deedlog
from tests.support.world import KEY, Stalled, ask, raises, said, time_out

ARGUMENTS = {"order": 1842, "cents": 4800}


def kinds(report, **wanted):
    return sorted(f.kind for f in report.findings if all(getattr(f, name) == value for name, value in wanted.items()))


def repair_twice(mem, billing, *more):
    """The first repair's report. The second must change nothing, and neither may pay."""
    paid = billing.paid
    report = mem.reconcile(billing.provider(), *more, repair=True)
    position = mem.position()
    again = mem.reconcile(billing.provider(), *more, repair=True)
    assert (mem.position(), billing.paid, kinds(again, repaired=True)) == (position, paid, [])
    assert [each.id for each in again.findings if each.is_open] == [each.id for each in report.findings if each.is_open]
    return report


@pytest.fixture
def run(mem):
    mem.conversation("c", user="u").append(said("cancel it"))
    return mem.run("r", conversation="c")


@pytest.fixture
def table():
    return {"order-1842": "open"}


@pytest.fixture
def tickets(table):
    def expected(record):
        return "refunded" if record.succeeded("refund") else None

    return deedlog.Mirror("tickets", expected=expected, read=table.get, write=table.__setitem__)


def test_a_clean_run_has_no_findings(mem, run, billing):
    refund = billing.refund(approval=True)
    mem.approve(ask(run, refund), by="reviewer")
    mem.deny(ask(run, refund, order=2), by="reviewer")
    run.call(refund, **ARGUMENTS)
    run.complete()
    mem.conversation("c").close()
    head, report = mem.head, repair_twice(mem, billing)
    assert (report.ok, report.status, report.findings, report.limits, mem.head) == (True, "clean", [], [], head)
    assert report.checked == {"effects": 2, "receipts": 1, "records": 2, "views": 3}


def test_a_run_completed_with_no_effect_at_the_provider(mem, run, billing, clock, tickets, table):
    run.call(billing.refund(), **ARGUMENTS)
    billing.path.write_text("")
    assert kinds(mem.reconcile(billing.provider()), severity="unknown") == ["effect_missing"]
    run.complete()
    clock.advance(seconds=30)
    report = repair_twice(mem, billing, tickets)
    assert kinds(report, severity="problem", repaired=False) == ["completed_without_effect", "view_stale"]
    assert (report.findings[0].subject, report.findings[0].events[-1], table) == ("r", mem.head, {"order-1842": "open"})


def test_a_run_completed_and_a_conversation_closed_while_approval_waits(mem, run, billing):
    ask(run, billing.refund(approval=True))
    assert mem.reconcile(billing.provider()).ok
    run.complete()
    mem.conversation("c").close()
    assert kinds(repair_twice(mem, billing)) == ["closed_while_pending", "completed_without_effect"]


def test_a_later_request_does_not_taint_a_conversation_closed_before(mem, run, billing):
    run.call(billing.refund(), **ARGUMENTS)
    mem.conversation("c").close()
    ask(mem.run("later"), billing.refund(approval=True, key="second-{order}"))
    assert mem.reconcile(billing.provider()).findings == []


def test_more_than_one_effect_under_a_key_stands_until_acknowledged(mem, run, billing):
    run.call(billing.refund(), **ARGUMENTS)
    billing.pay(KEY)
    [finding] = repair_twice(mem, billing).findings
    assert (finding.kind, [each.id for each in finding.receipts]) == ("duplicate_effect", ["re_1", "re_2"])
    assert finding.events == tuple(event.seq for event in mem.events(key=KEY))
    with pytest.raises(deedlog.NotFound):
        mem.acknowledge("fi-" + "0" * 16, by="operator", reason="typo")
    mem.acknowledge(finding.id, by="operator", reason="charged back")
    report = mem.reconcile(billing.provider())
    assert (report.ok, report.findings[0].acknowledged_by) == (True, "operator")
    billing.pay(KEY)
    assert not mem.reconcile(billing.provider()).ok


def test_arguments_that_differ_from_the_approved_ones(mem, run, billing):
    refund = billing.refund(approval=True)
    mem.approve(ask(run, refund), by="reviewer")
    run.call(refund, **ARGUMENTS)
    billing.path.write_text(billing.path.read_text().replace("4800", "48000"))
    [finding] = repair_twice(mem, billing).findings
    assert (finding.kind, finding.receipts[0].arguments["cents"]) == ("arguments_differ", 48000)
    assert finding.message.endswith("approved: cents.")


@pytest.mark.parametrize("key", [KEY, None])
def test_an_effect_that_the_log_does_not_know(mem, billing, key):
    billing.pay(key)
    assert (kinds(mem.reconcile(billing.provider())), mem.head) == (["unapproved_effect"], 0)
    before = mem.reconcile(billing.provider()).findings[0].id
    assert [(each.kind, each.id) for each in repair_twice(mem, billing).findings] == [("unapproved_effect", before)]
    assert mem.record("order-1842").state().receipts[0].id == "re_1"


def test_an_effect_that_was_denied_but_happened(mem, run, billing, tickets, table):
    mem.deny(ask(run, billing.refund(approval=True)), by="reviewer")
    billing.pay(KEY)
    report = repair_twice(mem, billing, tickets)
    assert (kinds(report, repaired=False), table) == (["unapproved_effect"], {"order-1842": "refunded"})


def test_an_unknown_outcome_and_its_ticket_are_repaired_from_the_receipt(mem, run, billing, tickets, table):
    time_out(run, billing.refund(), billing, "after")
    mem.conversation("c").close()
    head = mem.head
    assert (kinds(mem.reconcile(billing.provider(), tickets)), mem.head) == (
        ["closed_while_pending", "unknown_outcome"],
        head,
    )
    report = repair_twice(mem, billing, tickets)
    assert kinds(report, repaired=True) == ["closed_while_pending", "unknown_outcome", "view_stale"]
    assert (report.ok, table, mem.guards()["view_repaired"].count) == (True, {"order-1842": "refunded"}, 1)
    assert mem.record("order-1842").timeline()[-1].body.before == "open"


def test_an_unknown_outcome_without_a_receipt_stays_unknown_until_settled(mem, run, billing, clock):
    time_out(run, billing.refund(), billing, "before")
    assert repair_twice(mem, billing).status == "unknown"
    clock.advance(seconds=30)
    assert mem.reconcile(billing.provider(lookup=None), repair=True).status == "unknown"
    assert (repair_twice(mem, billing).ok, mem.effect(KEY).status) == (True, "failed")


def test_an_effect_in_progress_is_only_a_notice(mem, run, billing):
    with Stalled(run, billing.refund(), billing):
        report = repair_twice(mem, billing)
        assert (report.ok, kinds(report), mem.doctor().effects_in_progress) == (True, ["unknown_outcome"], 1)


def test_work_that_finishes_while_the_provider_is_asked_is_no_finding(mem, run, billing):
    def listing(since):
        with Stalled(run, billing.refund(), billing):
            pass
        return billing.listing()

    assert mem.reconcile(billing.provider(listing=listing), repair=True).findings == []


def test_a_provider_that_cannot_answer_is_unknown_never_clean(mem, run, billing):
    run.call(billing.refund(), **ARGUMENTS)
    run.complete()
    half_down = billing.provider(listing=lambda since: 1 / 0)
    for against in ([], [half_down]):
        report = mem.reconcile(*against, repair=True)
        assert (report.ok, report.status, kinds(report)) == (False, "unknown", ["provider_unchecked"])
    assert "no listing" in mem.reconcile(billing.provider(listing=None)).limits[0]
    billing.is_down = True
    assert "billing is down" in mem.reconcile(billing.provider()).findings[0].message


def test_since_leaves_out_what_ended_before(mem, run, billing, clock):
    run.call(billing.refund(), **ARGUMENTS)
    clock.advance(days=2)
    recent = billing.provider(lookup=None, listing=lambda since: [])
    assert not mem.reconcile(recent).ok
    assert mem.reconcile(recent, since=clock.now - timedelta(days=1)).ok


def test_a_mirror_that_cannot_be_written_or_read_is_not_called_repaired(mem, run, billing):
    run.call(billing.refund(), **ARGUMENTS)
    deaf = deedlog.Mirror("deaf", expected=lambda record: 1, read=lambda id: 0, write=lambda id, value: None)
    broken = deedlog.Mirror("broken", expected=lambda record: 1, read=lambda id: raises(OSError())())
    assert kinds(repair_twice(mem, billing, deaf, broken), repaired=False) == ["view_stale", "view_unchecked"]


def test_views_that_are_behind_damaged_or_from_another_history(place, store, mem, billing, new_host):
    def found():
        with deedlog.open(store) as other:
            before = other.reconcile()
            assert repair_twice(other, billing).ok
            assert [each for each in other.reconcile().findings if each.kind != "history_lost"] == []
            return before.ok, set(kinds(before))

    for text in "ab":
        mem.conversation("c").append(said(text))
    assert found() == (True, {"view_behind"})
    place.tamper_with_views("UPDATE rows SET status = 'closed'")
    assert found() == (False, {"view_damaged"})
    mem.close()  # Or its own witness would notice the rollback within a second.
    place.cut_back(1)
    new_host()
    assert found() == (False, {"view_from_another_history"})


@pytest.mark.parametrize("changes", [{}, {"lookup": None}])
def test_since_still_sees_a_second_payment_under_an_old_key(mem, run, billing, clock, changes):
    run.call(billing.refund(), **ARGUMENTS)
    clock.advance(days=10)
    billing.pay(KEY)
    recent = billing.provider(listing=lambda since: billing.listing()[1:], **changes)
    assert kinds(mem.reconcile(recent, since=clock.now - timedelta(days=1))) == ["duplicate_effect"]


def test_since_goes_by_when_an_effect_ended(mem, run, billing, clock):
    time_out(run, billing.refund(), billing, "before")
    clock.advance(days=10)
    run.call(billing.refund(), **ARGUMENTS)
    billing.path.write_text("")
    clock.advance(hours=1)
    since = clock.now - timedelta(days=1)
    assert kinds(mem.reconcile(billing.provider(), since=since)) == ["effect_missing"]
    assert kinds(mem.reconcile(billing.provider(lookup=None), since=since)) == ["provider_unchecked"]


def test_a_mirror_is_left_while_its_provider_does_not_confirm(mem, run, billing, clock, tickets, table):
    run.call(billing.refund(), **ARGUMENTS)
    billing.path.write_text("")
    clock.advance(hours=1)
    billing.is_down = True
    assert not repair_twice(mem, billing, tickets).ok
    billing.is_down = False
    mem.acknowledge(repair_twice(mem, billing, tickets).findings[0].id, by="operator", reason="reversed")
    assert (repair_twice(mem, billing, tickets).ok, table) == (True, {"order-1842": "open"})


def test_arguments_that_no_receipt_reports_are_named(mem, run, billing):
    run.call(billing.refund(), **ARGUMENTS)
    vague = billing.provider(listing=lambda since: [deedlog.Receipt(KEY, "re_1", {"order": 1842, "amount": 1})])
    assert mem.reconcile(vague).limits[0].endswith(": cents.")


def test_a_denied_run_is_not_blamed_for_a_later_request(mem, run, billing):
    refund = billing.refund(approval=True)
    mem.deny(ask(run, refund), by="reviewer")
    run.complete()
    mem.conversation("c").close()
    ask(mem.run("later"), refund, 1200)
    assert mem.reconcile(billing.provider()).findings == []


def test_repair_records_an_expiry_that_no_call_ran_into(mem, run, billing, clock):
    ask(run, billing.refund(approval=True, approval_lifetime=timedelta(hours=1)))
    mem.conversation("c").close()
    clock.advance(hours=1)
    assert (repair_twice(mem, billing).ok, mem.records()[0].status) == (True, "settled")
