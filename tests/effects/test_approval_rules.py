"""Approval rules: a condition, several approvers, who may approve, edits, and withdrawals."""

from datetime import timedelta
from decimal import Decimal

import pytest

import deedlog
from deedlog import Approval
from tests.support.processes import in_processes
from tests.support.world import KEY, ask, raises


def test_two_different_people_have_to_approve_what_the_condition_catches(way, billing):
    mem, agent = way
    refund = billing.refund(approval=Approval(when=lambda cents, **_: cents > 5000, approvers=2))
    (run := agent.run("r")).call(refund, order=1, cents=5000)
    approval = ask(run, refund, 9000)
    assert mem.approve(approval, by="lead-1").status == "waiting"
    for same_person in ("lead-1", " Lead-1", "\uff4cead-1\u200b"):
        assert "needs 1 more" in mem.approve(approval, by=same_person).note
    with pytest.raises(deedlog.ApprovalRequired, match="1 of 2"):
        run.call(refund, order=1842, cents=9000)
    granted = mem.approve(approval, by="lead-2")
    assert (granted.status, granted.approved_by, granted.note) == ("granted", ("lead-1", "lead-2"), None)
    run.call(refund, order=1842, cents=9000)
    assert billing.paid == [5000, 9000]


def test_one_denial_outweighs_an_approval(mem, billing):
    refund, run = billing.refund(approval=Approval(approvers=2)), mem.run("r")
    mem.approve(approval := ask(run, refund), by="lead-1")
    mem.deny(approval, by="lead-2", reason="fraud")
    with pytest.raises(deedlog.AlreadyDecided):
        mem.approve(approval, by="lead-3")
    with pytest.raises(deedlog.Denied, match="fraud"):
        run.call(refund, order=1842, cents=4800)


def test_approvers_who_answer_at_once_are_all_kept(store, billing):
    with deedlog.open(store) as mem:
        approval = ask(mem.run("r"), billing.refund(approval=Approval(approvers=3)))
        in_processes(4, lambda number: mem.approve(approval, by=f"lead-{number}").status)
        found = mem.approval(approval)
        assert (found.status, len(found.approved_by), len(found.decisions)) == ("granted", 3, 4)
        assert [each.type for each in mem.events(key=KEY)].count("approval.granted") == 1


def test_only_the_allowed_approve_and_never_whoever_asked(way, billing):
    mem, agent = way
    refund = billing.refund(approval=Approval(allowed=["ann", "lead-1", "support-bot"], exclude_requester=True))
    approval, head = ask(agent.run("r", user="ann"), refund), mem.head
    for person in ("Ann", "stranger", *["support-bot"] * (agent is not mem)):
        with pytest.raises(deedlog.ApproverRefused):
            mem.approve(approval, by=person)
    assert mem.head == head
    assert mem.approve(approval, by="lead-1").status == "granted"


def test_the_requester_may_be_named_in_the_arguments_and_must_be_known(mem, billing):
    approval = ask(mem.run("r"), billing.refund(approval=Approval(exclude_requester="clerk-{order}")))
    with pytest.raises(deedlog.ApproverRefused):
        mem.approve(approval, by="clerk-1842")
    with pytest.raises(deedlog.InvalidInput, match="no user"):
        mem.run("r").call(billing.refund(approval=Approval(exclude_requester=True)), order=2, cents=1)


def test_the_effect_runs_with_exactly_the_edited_arguments(way, billing):
    mem, agent = way
    refund = billing.refund(approval=Approval(editable=["cents"]), money=deedlog.Money("cents", "USD"))
    approval = mem.approve(ask(run := agent.run("r"), refund), by="lead-1", arguments={"cents": 3000})
    assert (approval.edits, approval.original, approval.amount) == ({"cents": 3000}, {"cents": 4800}, Decimal("30.00"))
    first = run.perform(refund, order=1842, cents=4800)
    assert (first.result["cents"], first.edits, first.is_replayed) == (3000, {"cents": 3000}, False)
    for cents in (4800, 3000):
        again = run.perform(refund, order=1842, cents=cents)
        assert (again.result, again.edits, again.is_replayed) == (first.result, {"cents": 3000}, True)
    with pytest.raises(deedlog.KeyConflict):
        run.call(refund, order=1842, cents=3001)
    assert (billing.paid, mem.effect(KEY).arguments["cents"]) == ([3000], 3000)
    assert mem.reconcile(billing.provider()).ok


def test_an_edited_effect_is_found_again_after_its_outcome_was_lost(mem, billing):
    refund = billing.refund(approval=Approval(editable=["cents"]))
    mem.approve(ask(run := mem.run("r"), refund), by="lead-1", arguments={"cents": 3000})
    billing.after = raises(TimeoutError())
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(refund, order=1842, cents=4800)
    assert (run.call(refund, order=1842, cents=4800)["cents"], billing.paid) == (3000, [3000])


def test_an_edit_voids_the_approvals_of_the_earlier_arguments(mem, billing):
    refund = billing.refund(approval=Approval(approvers=2, editable=["cents"]))
    mem.approve(approval := ask(run := mem.run("r"), refund), by="lead-1")
    assert mem.approve(approval, by="lead-2", arguments={"cents": 48000}).approved_by == ("lead-2",)
    assert ask(run, refund) == approval
    assert mem.approve(approval, by="lead-1", arguments={"order": 1842, "cents": 48000.0}).status == "granted"
    with pytest.raises(deedlog.AlreadyDecided, match="other arguments"):
        mem.approve(approval, by="lead-3", arguments={"cents": 1})
    run.call(refund, order=1842, cents=4800)
    assert billing.paid == [48000]


@pytest.mark.parametrize(
    "edit",
    [{"order": 7}, {"new": 1}, {"cents": "30"}, {"cents": 30.5}, {"cents": True}, {"cents": -1}, {"cents": None}],
)
def test_an_edit_that_is_not_allowed_writes_nothing(sqlite_place, billing, edit):
    with deedlog.open(sqlite_place.location) as mem:
        approval, head = ask(mem.run("r"), billing.refund(approval=Approval(editable=["cents"]))), mem.head
        with pytest.raises(deedlog.InvalidInput, match="Nothing was written"):
            mem.approve(approval, by="lead-1", arguments=edit)
        assert mem.head == head


def test_an_edit_cannot_move_an_effect_to_another_key(mem, billing):
    with pytest.raises(deedlog.InvalidInput, match="part of the key"):
        billing.refund(approval=Approval(editable=["order"]))
    refund = billing.refund(key=lambda order, **_: f"o{order}", record=None, approval=Approval(editable=["order"]))
    mem.approve(ask(run := mem.run("r"), refund), by="lead-1", arguments={"order": 7})
    with pytest.raises(deedlog.NotPerformed, match="change the key"):
        run.call(refund, order=1842, cents=4800)
    assert billing.paid == []


def test_an_edit_keeps_a_secret_argument_and_cannot_bring_one(mem):
    sent, secret = [], "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"

    @deedlog.effect(deedlog.Provider("mail"), key="m", approval=Approval(editable=["text"]))
    def send(text, token):
        sent.append((text, token))

    with pytest.raises(deedlog.ApprovalRequired) as waiting:
        mem.run("r").call(send, "hello", secret)
    with pytest.raises(deedlog.InvalidInput, match="secret"):
        mem.approve(waiting.value.approval_id, by="lead-1", arguments={"text": secret})
    mem.approve(waiting.value.approval_id, by="lead-1", arguments=waiting.value.arguments | {"text": "hi"})
    mem.run("r").call(send, "hello", secret)
    assert sent == [("hi", secret)]


def test_neither_new_code_nor_a_new_request_weakens_the_recorded_rule(way, billing, clock):
    mem, agent = way
    strict = billing.refund(approval=Approval(approvers=2, allowed=["a", "b"]), approval_lifetime=timedelta(hours=1))
    lax, run = billing.refund(approval=Approval(when=lambda **_: False, editable=["cents"])), agent.run("r")
    mem.approve(first := ask(run, strict), by="a")
    assert ask(run, lax) == first
    clock.advance(hours=2)
    mem.deny(ask(run, lax), by="a")
    rule = mem.approval(ask(run, lax, 100)).rule
    assert (rule.approvers, rule.allowed, rule.editable, billing.paid) == (2, ("a", "b"), (), [])


def test_a_decision_that_changes_nothing_says_so_and_its_reason_is_kept(mem, billing):
    mem.approve(approval := ask(mem.run("r"), billing.refund(approval=True)), by="lead-1", reason="fine")
    second = mem.approve(approval, by="lead-2", reason="I called them")
    assert (second.by, second.reason) == ("lead-1", "fine") and "already granted by lead-1" in second.note
    head = mem.head
    for by, reason in (("lead-2", "I called them"), ("lead-1", "fine"), ("lead-1", None)):
        assert mem.approve(approval, by=by, reason=reason).note
    assert mem.head == head
    kept = [(each.by, each.reason, each.changed) for each in mem.approval(approval).decisions]
    assert kept == [("lead-1", "fine", True), ("lead-2", "I called them", False)]


def test_cancelling_a_run_withdraws_its_unused_approvals(way, billing):
    mem, agent = way
    refund, run = billing.refund(approval=True), agent.run("r")
    waiting, granted, used, others = (ask(run if n < 4 else agent.run("o"), refund, order=n) for n in (1, 2, 3, 4))
    ask(run, refund, order=4)
    mem.approve(granted, by="lead-1"), mem.approve(used, by="lead-1")
    run.call(refund, order=3, cents=4800)
    run.cancel("The customer has changed their mind")
    statuses = [mem.approval(each).status for each in (waiting, granted, used, others)]
    assert (statuses, [each.id for each in mem.approvals()]) == (
        ["withdrawn", "withdrawn", "granted", "waiting"],
        [others],
    )
    with pytest.raises(deedlog.AlreadyDecided, match="withdrawn"):
        mem.approve(waiting, by="lead-1")
    assert ask(agent.run("later"), refund, order=2) != granted
    assert billing.paid == [4800]


def test_a_run_withdraws_one_approval(way, billing):
    mem, agent = way
    approval = ask(run := agent.run("r"), billing.refund(approval=True))
    assert [run.withdraw(KEY, reason="They wrote again"), run.withdraw(KEY)] == [True, False]
    assert (mem.approval(approval).reason, mem.effect(KEY).status) == ("They wrote again", "withdrawn")
    with pytest.raises(deedlog.NotFound):
        agent.run("other").withdraw(KEY)


@pytest.mark.parametrize("stop", [lambda run: run.cancel(), lambda run: run.withdraw(KEY)])
def test_a_rollback_does_not_bring_a_withdrawn_approval_back(place, billing, tmp_path, stop):
    refund, options = billing.refund(approval=True), {"witness": tmp_path / "witness.db"}
    with deedlog.open(place.location, **options) as mem:
        mem.approve(ask(mem.run("r"), refund), by="lead-1")
    with place.snapshot(), deedlog.open(place.location, **options) as mem:
        stop(mem.run("r"))
    with deedlog.open(place.location, **options) as mem:
        with pytest.raises((deedlog.RunFinished, deedlog.ApprovalRequired)):
            mem.run("r").call(refund, order=1842, cents=4800)
        ask(mem.run("other"), refund)
    assert billing.paid == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: Approval(approvers=0),
        lambda: Approval(when=True),
        lambda: Approval(approvers=2, allowed=["ann", "Ann"]),
        lambda: deedlog.effect(deedlog.Provider("p"), key="k", approval=Approval(editable=["cent"]))(lambda cents: 1),
    ],
)
def test_a_rule_that_cannot_work_is_refused_where_it_is_declared(make):
    with pytest.raises(deedlog.InvalidInput):
        make()


def test_nobody_approves_a_raised_amount_that_they_may_not_have_seen(mem, billing):
    approval = ask(mem.run("r"), billing.refund(approval=Approval(approvers=3, editable=["cents"])))
    for cents in (48_000, 1000, 3000):
        mem.approve(approval, by="lead-1", arguments={"cents": cents})
        if cents == 1000:
            mem.approve(approval, by="lead-2")
        else:
            with pytest.raises(deedlog.InvalidInput, match="has changed 'cents'"):
                mem.approve(approval, by="lead-2")
    assert mem.approve(approval, by="lead-2", arguments={"cents": 3000}).approved_by == ("lead-1", "lead-2")


@pytest.mark.parametrize("asked_with", [9000, 3000])
def test_an_edit_stays_when_the_call_is_asked_about_again(way, billing, asked_with):
    mem, agent = way
    rule = Approval(when=lambda cents, **_: cents > 5000, editable=["cents"])
    refund, run = billing.refund(approval=rule, caps=[deedlog.Cap(10_000, of="cents", then="ask")]), agent.run("r")
    mem.approve(ask(run, refund, 9000), by="lead-1", arguments={"cents": 3000})
    run.call(refund, order=1, cents=5000), run.call(refund, order=2, cents=5000)
    again = mem.approve(ask(run, refund, asked_with), by="lead-2")
    assert (again.edits, again.original) == ({"cents": 3000}, {"cents": 9000})
    assert run.call(refund, order=1842, cents=9000)["cents"] == 3000


def test_an_amount_in_text_stays_an_amount(mem, billing):
    approval = ask(mem.run("r"), billing.refund(approval=Approval(editable=["cents"])), "90.00")
    for bad in ("-30.00", "thirty"):
        with pytest.raises(deedlog.InvalidInput, match="zero or more"):
            mem.approve(approval, by="lead-1", arguments={"cents": bad})


def test_a_request_that_another_run_made_again_is_that_runs_to_withdraw(mem, billing):
    for name in ("first", "second"):
        approval = ask(mem.run(name), billing.refund(approval=True))
        mem.run(name).cancel()
        assert (mem.approval(approval).run, mem.approvals()) == (name, [])
