"""`state.approve` and `state.reject` on the calls of a protected agent."""

from datetime import timedelta

import pytest
from agents import function_tool

import deedlog
from deedlog import Approval, Rule
from deedlog.adapters.openai_agents import DeedlogSession, protect
from tests.adapters.openai_agents.scripts import go as driven
from tests.adapters.openai_agents.shop import REFUND, approve_all, run, saved


def decided(desk, result, how="approve", **options):
    state = saved(desk, result)
    for each in state.get_interruptions():
        getattr(state, how)(each, **options)
    return state


def test_an_approval_in_the_state_is_recorded_as_the_sdks(one_store, shop, go, session):
    desk = shop.desk(one_store, approval=True)
    assert go(desk, decided(desk, go(desk, session=session)), session=session).final_output == "re_1"
    assert [(each.approval.status, each.approval.by) for each in one_store.effects()] == [("granted", "openai-agents")]


@pytest.mark.parametrize(("message", "told"), [(None, "Denied by a person, so"), ("Too late.", "Too late.")])
@pytest.mark.parametrize("is_granted", [False, True])
def test_a_rejection_denies_or_revokes(one_store, shop, message, told, is_granted):
    desk = shop.desk(one_store, approval=True)
    state = decided(desk, run(desk), "reject", rejection_message=message)
    if is_granted:
        approve_all(one_store)
    assert run(desk, state).final_output.startswith(told)
    assert [(each.status, each.approval.reason) for each in one_store.effects()] == [("denied", message)]
    assert (shop.paid, [each.status for each in one_store.runs()]) == ([], ["completed"])


def test_the_state_cannot_undo_what_the_log_has(one_store, shop):
    desk = shop.desk(one_store, approval=True)
    waiting = run(desk)
    run(desk, decided(desk, waiting))
    assert run(desk, decided(desk, waiting, "reject")).final_output == "re_1"
    waiting = run(desk)
    one_store.deny(one_store.approvals()[0].id, by="lead-1")
    assert (run(desk, decided(desk, waiting)).final_output[:6], shop.paid) == ("Denied", [4800])


@pytest.mark.parametrize(
    "rule",
    [Approval(approvers=2), Approval(allowed=["openai-agents", "lead-1", "lead-2"]), Approval(exclude_requester=True)],
)
def test_an_approval_without_a_name_cannot_meet_a_rule_about_who_approves(one_store, shop, go, rule):
    desk, session = shop.desk(one_store, approval=rule), DeedlogSession(one_store, "s", user="kim")
    state = decided(desk, go(desk, session=session))
    with pytest.raises(deedlog.ApproverRefused):
        go(desk, state, session=session)
    (approval,) = one_store.approvals()
    assert (approval.approved_by, shop.paid) == ((), [])
    for by in ("lead-1", "lead-2"):
        one_store.approve(approval.id, by=by)
    assert go(desk, state, session=session).final_output == "re_1"


def test_approvers_that_the_application_names_count_once_each(one_store, shop):
    rules = {"refund": Rule(approval=Approval(approvers=2, exclude_requester=True))}
    desk = protect(shop.agent(), one_store, rules, approver=lambda context: context["signed_in"])
    result = run(desk, context={"user_id": "kim"})
    with pytest.raises(deedlog.ApproverRefused):
        run(desk, decided(desk, result), context={"signed_in": "kim"})
    for by in ("lead-1", "lead-1", "lead-2"):
        assert not shop.paid
        result = run(desk, decided(desk, result), context={"signed_in": by})
    assert (result.final_output, one_store.effects()[0].approval.approved_by) == ("re_1", ("lead-1", "lead-2"))


def test_always_approve_covers_only_the_call_that_was_shown(one_store, shop):
    desk = shop.desk(one_store, REFUND, ("refund", {"order": 7}), approval=True)
    result = run(desk, decided(desk, run(desk), always_approve=True))
    assert (len(result.interruptions), len(one_store.approvals()), shop.paid) == (1, 1, [4800])


def test_an_approval_that_has_expired_is_asked_for_again(one_store, shop, clock):
    desk = shop.desk(one_store, approval=True, approval_lifetime=timedelta(hours=1))
    state = decided(desk, run(desk))
    clock.advance(hours=2)
    result = run(desk, state)
    assert (len(result.interruptions), len(one_store.approvals()), shop.paid) == (1, 1, [])
    assert run(desk, decided(desk, result)).final_output == "re_1"


@pytest.mark.parametrize("is_driven", [False, True])
def test_a_tools_own_need_of_approval_becomes_an_approval_in_deedlog(one_store, shop, is_driven):
    async def is_large(_, arguments, __):
        return arguments["cents"] > 100

    shop.refund = function_tool(shop.refund.__wrapped__, needs_approval=is_large)
    desk = shop.desk(one_store, ("refund", {"order": 7}), REFUND)
    if is_driven:
        with pytest.raises(deedlog.ApprovalRequired):
            driven(one_store, desk, "Refund me")
    else:
        state = run(desk).to_state()
    assert (shop.paid, [each.arguments for each in one_store.approvals()]) == ([100], [REFUND[1]])
    approve_all(one_store)
    assert (driven(one_store, desk) if is_driven else run(desk, state)).final_output == "re_2"
