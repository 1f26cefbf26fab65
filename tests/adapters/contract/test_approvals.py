"""Under every framework, a call waits for its approval, and runs with what was approved or not at all."""

import pytest

import deedlog
from tests.adapters.contract.desk import ASK, needs, refund
from tests.support.processes import die

EDITABLE = deedlog.Approval(editable=["cents"])


def decider(agent):
    return "ann" if "approver" in agent.driver.lacks else "lee"


def waiting(agent):
    (approval,) = agent.mem.approvals()
    return approval.id


def test_a_call_waits_for_approval_and_is_asked_for_once(agent, billing, clock):
    agent.protect(approval=lambda cents, **_: cents > 1000, provider=billing.provider())
    agent.model.plan(ASK, refund(1, 1000), refund())
    assert (agent.say().waits, agent.resume().waits, billing.paid) == (True, True, [1000])
    agent.mem.approve(waiting(agent), by="lee")
    assert (agent.resume().reply, billing.paid, len(agent.mem.approvals(None))) == ("Done.", [1000, 4800], 1)
    clock.advance(days=2)
    assert agent.mem.reconcile(billing.provider()).findings == []


def test_the_model_is_told_of_a_denial(agent, billing):
    agent.protect(approval=True)
    agent.model.plan(ASK, refund(), refund())
    agent.say()
    agent.mem.deny(waiting(agent), by="lee", reason="It was used.")
    assert (agent.resume().reply, billing.paid, agent.mem.approvals()) == ("Done.", [], [])
    assert ["Denied" in each and "It was used." in each for each in agent.told] == [True, True]


def test_an_edit_is_what_runs_and_the_model_is_told(agent, billing):
    agent.protect(approval=EDITABLE)
    agent.say()
    agent.mem.approve(waiting(agent), by="lee", arguments={"cents": 3000})
    assert (agent.resume().reply, billing.paid, '{"cents": 3000}' in agent.told[-1]) == ("Done.", [3000], True)


@pytest.mark.slow
def test_a_kill_after_an_approved_payment_neither_asks_nor_pays_again(agent, billing):
    agent.protect(approval=True, provider=billing.provider())
    agent.say()
    agent.mem.approve(waiting(agent), by="lee")
    agent.killed(lambda: setattr(billing, "after", die), agent.resume)
    assert (agent.recover().reply, billing.paid, len(agent.mem.approvals(None))) == ("Done.", [4800], 1)


@needs("parallel")
def test_calls_side_by_side_are_decided_each_by_itself(agent, billing):
    agent.protect(approval=True)
    agent.model.plan(ASK, [refund(1, 100), refund(2, 200), refund(3, 300)])
    assert agent.say().waits
    first, second, third = sorted(agent.mem.approvals(), key=lambda each: each.arguments["order"])
    agent.mem.approve(second.id, by="lee"), agent.mem.deny(first.id, by="lee")
    assert agent.resume().waits and billing.paid in ([], [200])
    agent.mem.approve(third.id, by="lee")
    assert (agent.resume().reply, sorted(billing.paid), len(agent.told)) == ("Done.", [200, 300], 3)


@needs("turns")
def test_a_call_that_still_waits_is_withdrawn_when_the_user_writes_again(agent, billing, clock):
    agent.protect(approval=True, provider=billing.provider())
    agent.say()
    approval = waiting(agent)
    assert (agent.say("Never mind.").reply, "Not performed" in agent.told[0]) == ("Done.", True)
    with pytest.raises(deedlog.AlreadyDecided):
        agent.mem.approve(approval, by="lee")
    assert (agent.say("Thanks.").reply, len(agent.told), billing.paid) == ("Done.", 1, [])
    clock.advance(days=2)
    assert agent.mem.reconcile(billing.provider()).findings == []


@needs("turns")
def test_a_call_that_is_approved_is_carried_out_when_the_user_writes_again(agent, billing):
    agent.protect(approval=EDITABLE)
    agent.say()
    agent.mem.approve(waiting(agent), by="lee", arguments={"cents": 3000})
    assert (agent.say("Any news?").reply, billing.paid) == ("Done.", [3000])
    assert "re_1" in agent.told[0] and '{"cents": 3000}' in agent.told[0]
    assert (agent.say("Thanks.").reply, len(agent.told), billing.paid) == ("Done.", 1, [3000])


@needs("turns")
def test_a_user_who_asks_again_while_it_waits_is_paid_once(agent, billing):
    agent.protect(approval=True)
    assert (agent.say().waits, agent.say().waits) == (True, True)
    agent.mem.approve(waiting(agent), by="lee")
    assert (agent.resume().reply, billing.paid) == ("Done.", [4800])


@needs("inline")
@pytest.mark.parametrize(
    ("decision", "paid", "told"), [({}, [4800], "re_1"), ({"approve": False}, [], "Denied")], ids=["approve", "deny"]
)
def test_a_person_decides_through_the_framework(agent, billing, decision, paid, told):
    agent.protect(approval=EDITABLE)
    agent.say()
    assert (agent.decide(approver="lee", **decision).reply, billing.paid) == ("Done.", paid)
    assert (told in agent.told[-1], agent.mem.approvals(None)[0].by) == (True, decider(agent))


@needs("inline", "edits")
def test_a_person_edits_through_the_framework_only_what_the_rule_allows(agent, billing):
    edited = {"order": 1842, "cents": 3000, "token": ""}
    agent.protect(approval=EDITABLE)
    agent.say()
    for _ in range(2):
        assert (agent.decide(arguments=edited | {"order": 7}).waits, billing.paid) == (True, [])
    assert (agent.decide(approver="lee", arguments=edited).reply, billing.paid) == ("Done.", [3000])
    assert ('{"cents": 3000}' in agent.told[-1], agent.mem.approvals(None)[0].by) == (True, decider(agent))


@needs("inline")
@pytest.mark.parametrize(
    ("terms", "decision"),
    [
        ({"approvers": 2}, {"approver": "lee"}),
        ({"approvers": 2}, {}),
        ({"allowed": ["lee"]}, {"approver": "kim"}),
        ({"allowed": ["lee"]}, {}),
        ({"exclude_requester": True}, {"approver": "ann"}),
        ({"exclude_requester": True}, {}),
    ],
)
def test_a_decision_through_the_framework_does_not_get_round_the_rule(agent, billing, terms, decision):
    agent.protect(approval=deedlog.Approval(**terms))
    agent.say()
    assert (agent.decide(**decision).waits, agent.decide(**decision).waits, billing.paid) == (True, True, [])
    assert len(agent.mem.approvals()) == 1
