import pickle
from datetime import timedelta

import pytest

import deedlog
from tests.support.world import KEY, Stalled, ask, raises, time_out


@pytest.fixture
def run(mem):
    return mem.run("r")


@pytest.fixture
def refund(billing):
    return billing.refund(approval=True, approval_lifetime=timedelta(hours=1))


def test_nothing_happens_until_it_is_approved_and_then_once(mem, run, refund, billing):
    approval = ask(run, refund)
    assert (ask(run, refund), billing.paid) == (approval, [])
    assert [(each.id, each.arguments) for each in mem.approvals()] == [(approval, {"order": 1842, "cents": 4800})]
    assert mem.approve(approval, by="reviewer").decided_seq == mem.approve(approval, by="reviewer").decided_seq
    assert run.call(refund, order=1842, cents=4800) == run.call(refund, order=1842, cents=4800)
    assert (billing.paid, mem.approvals()) == ([4800], [])
    assert [event.type for event in mem.events(key=KEY)] == [
        "effect.requested", "approval.requested", "approval.granted", "attempt.started", "attempt.succeeded",
    ]  # fmt: skip


def test_an_approval_covers_only_its_own_arguments_and_tool(mem, run, refund, billing):
    approval = ask(run, refund)
    for step in (lambda: None, lambda: mem.approve(approval, by="r"), lambda: run.call(refund, cents=4800, order=1842)):
        step()
        head = mem.head
        with pytest.raises(deedlog.KeyConflict, match=r"\(cents\)"):
            run.call(refund, order=1842, cents=48000)
        with pytest.raises(deedlog.KeyConflict, match="refund at billing"):
            run.call(billing.refund(name="charge"), order=1842, cents=4800)
        assert mem.head == head
    assert (billing.paid, mem.guards()["wider_use_refused"].count) == ([4800], 6)


def test_a_denial_holds_and_other_arguments_open_a_new_approval(mem, run, refund, billing):
    mem.deny(first := ask(run, refund, 1200), by="reviewer", reason="too much")
    second = ask(run, billing.refund(approval=False), 1000)
    with pytest.raises(deedlog.Denied, match="too much") as denied:
        run.call(refund, order=1842, cents=1200)
    assert pickle.loads(pickle.dumps(denied.value)).by == "reviewer"
    with pytest.raises(deedlog.AlreadyDecided):
        mem.approve(first, by="another")
    mem.approve(second, by="reviewer")
    run.call(refund, order=1842, cents=1000)
    assert billing.paid == [1000]


@pytest.mark.parametrize("granted", [False, True])
def test_an_expired_approval_has_to_be_asked_for_again(mem, run, refund, billing, clock, granted):
    first = ask(run, refund)
    if granted:
        mem.approve(first, by="reviewer")
    clock.advance(hours=1)
    assert (mem.approvals(), mem.approval(first).status) == ([], "expired")
    with pytest.raises(deedlog.AlreadyDecided, match="expired"):
        mem.approve(first, by="reviewer")
    assert ask(run, refund) != first
    assert billing.paid == []


def test_a_call_that_certainly_failed_keeps_its_approval(mem, run, refund, billing):
    mem.approve(ask(run, refund), by="reviewer")
    billing.before = raises(deedlog.NotPerformed("declined"))
    with pytest.raises(deedlog.NotPerformed, match="declined"):
        run.call(refund, order=1842, cents=4800)
    run.call(refund, order=1842, cents=4800)
    assert (billing.paid, mem.effect(KEY).retries) == ([4800], 1)


def test_only_an_id_from_this_log_can_be_approved(mem, run, refund):
    approval = ask(run, refund)
    for wrong in (approval[:-1], "ap-1-00", "ap-999-00", "", None):
        with pytest.raises(deedlog.NotFound):
            mem.approve(wrong, by="reviewer")
    with pytest.raises(deedlog.InvalidInput):
        mem.approve(approval, by="")


@pytest.mark.parametrize(("when", "performed"), [("before", False), ("after", True)])
def test_a_person_settles_what_no_provider_can(mem, run, billing, when, performed):
    blind = billing.refund(deedlog.Provider("billing"))
    time_out(run, blind, billing, when)
    for _ in range(2):
        mem.settle(
            KEY,
            performed=performed,
            by="operator",
            reason="asked the bank",
            result={"cents": 4800} if performed else None,
        )
    with pytest.raises(deedlog.AlreadyDecided):
        mem.settle(KEY, performed=not performed, by="operator", reason="second thoughts")
    assert run.call(blind, order=1842, cents=4800)["cents"] == 4800
    assert billing.paid == [4800]


def test_nobody_can_call_a_living_caller_unperformed(mem, run, billing):
    with Stalled(run, billing.refund(), billing), pytest.raises(deedlog.EffectInProgress):
        mem.settle(KEY, performed=False, by="operator", reason="it looks stuck")
    assert billing.paid == [4800]


def test_a_verdict_sent_again_does_not_clear_a_later_attempt(mem, run, billing):
    blind, verdict = billing.refund(deedlog.Provider("billing")), {"by": "operator", "reason": "asked the bank"}
    time_out(run, blind, billing, "before")
    mem.settle(KEY, performed=False, **verdict)
    time_out(run, blind, billing, "after")
    for attempt in (None, 1):
        with pytest.raises(deedlog.AlreadyDecided, match="attempt=2"):
            mem.settle(KEY, performed=False, attempt=attempt, **verdict)
    assert mem.settle(KEY, performed=True, attempt=2, **verdict).status == "succeeded"


def duplicates(mem):
    return [each.severity for each in mem.reconcile().findings if each.kind == "duplicate_effect"]


@pytest.fixture
def wrongly_cleared(mem, run, billing):
    """The first attempt has paid, and a lead has said that it did not."""
    time_out(run, blind := billing.refund(deedlog.Provider("billing")), billing, "after")
    mem.settle(KEY, performed=False, by="lead-1", reason="saw nothing")
    return blind


def test_a_payment_that_turns_up_after_the_retry_is_recorded_and_is_a_finding(mem, run, billing, wrongly_cleared):
    second = run.call(wrongly_cleared, order=1842, cents=4800)
    with pytest.raises(deedlog.AlreadyDecided, match="name the attempt"):
        mem.settle(KEY, performed=True, by="lead-2", reason="found it")
    mem.settle(KEY, performed=True, attempt=2, by="lead-2", reason="that one paid")
    assert duplicates(mem) == []
    for _ in range(2):
        state = mem.settle(KEY, performed=True, attempt=1, result={"id": "re_1"}, by="lead-2", reason="found it")
    assert [event.body.by for event in mem.events(types=["effect.settled"])] == ["lead-1", "lead-2"]
    assert (state.result, duplicates(mem), billing.paid) == (second, ["problem"], [4800, 4800])


def test_a_payment_that_turns_up_before_the_retry_prevents_it(mem, run, billing, wrongly_cleared):
    mem.settle(KEY, performed=True, attempt=1, result={"id": "re_1"}, by="lead-2", reason="found it")
    assert (run.call(wrongly_cleared, order=1842, cents=4800), duplicates(mem)) == ({"id": "re_1"}, [])
    assert billing.paid == [4800]


@pytest.mark.parametrize(("has_paid", "found"), [(True, ["problem"]), (False, [])])
def test_a_payment_that_turns_up_leaves_the_retry_in_doubt(mem, run, billing, wrongly_cleared, has_paid, found):
    time_out(run, wrongly_cleared, billing, "after" if has_paid else "before")
    mem.settle(KEY, performed=True, attempt=1, by="lead-2", reason="found it")
    assert duplicates(mem) == ["unknown"]
    for _ in range(2):
        mem.settle(KEY, performed=has_paid, attempt=2, by="lead-2", reason="checked that one too")
    assert duplicates(mem) == found


def test_an_attempt_that_was_never_made_cannot_be_settled(mem, wrongly_cleared):
    with pytest.raises(deedlog.NotFound, match="no attempt 3"):
        mem.settle(KEY, performed=True, attempt=3, by="lead-2", reason="a slip")


def test_an_approval_can_be_revoked_until_it_is_used(mem, run, refund, billing):
    mem.approve(mistake := ask(run, refund, 48000), by="reviewer")
    mem.revoke(mistake, by="reviewer", reason="a zero too many")
    with pytest.raises(deedlog.Denied):
        mem.run("other").call(refund, order=1842, cents=48000)
    mem.approve(right := ask(run, refund), by="reviewer")
    run.call(refund, order=1842, cents=4800)
    with pytest.raises(deedlog.AlreadyDecided):
        mem.revoke(right, by="reviewer")
    assert billing.paid == [4800]


def test_an_approval_that_expires_at_once_is_asked_for_once_a_call(store, billing):
    with deedlog.open(store) as mem:
        ask(mem.run("r"), billing.refund(approval=True, approval_lifetime=timedelta(microseconds=1)))
        assert len(mem.effect(KEY).approvals) == 1
