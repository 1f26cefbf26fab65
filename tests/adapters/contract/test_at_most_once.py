"""Under every framework, a protected call happens at most once, and the model hears only what is certain."""

import pytest

import deedlog
from tests.adapters.contract.desk import ASK, needs, refund
from tests.support.processes import die
from tests.support.world import raises

AGAIN = "was not done again"


def settle(mem, **outcome):
    (effect,) = mem.effects(("started", "unknown"))
    mem.settle(effect.key, by="lee", reason="Looked at billing.", **outcome)


def test_the_same_call_happens_once_in_a_turn_and_the_model_is_told_of_the_replay(agent, billing):
    agent.model.plan(ASK, refund(), ("refund", {"cents": 4800, "order": 1842, "token": ""}), refund(cents=100))
    assert (agent.say().reply, billing.paid) == ("Done.", [4800, 100])
    assert [("re_1" in each, AGAIN in each) for each in agent.told] == [(True, False), (True, True), (False, False)]
    assert {(each.user, each.conversation) for each in agent.mem.effects()} == {("ann", "chat")}


@needs("turns")
def test_the_same_call_in_a_later_turn_is_a_new_one(agent, billing):
    assert [agent.say().reply for _ in range(3)] == ["Done."] * 3
    assert (billing.paid, AGAIN in agent.told[-1]) == ([4800] * 3, False)


def test_a_key_holds_in_any_turn_and_conversation(agent, billing):
    agent.protect(key="order-{order}")
    agent.model.plan("More!", refund(cents=9900))
    agent.say(), agent.say(conversation="other")
    assert ("re_1" in agent.told[-1], AGAIN in agent.told[-1]) == (True, True)
    agent.say("More!")
    assert ("other arguments" in agent.told[-1], billing.paid) == (True, [4800])


@pytest.mark.slow
def test_a_kill_after_the_payment_leaves_it_unknown_though_the_model_rewords_its_call(agent, billing):
    agent.killed(lambda: setattr(billing, "after", die))
    agent.model.plan(ASK, refund(cents=4799))
    assert (agent.recover().waits, agent.resume().waits, billing.paid) == (True, True, [4800])
    assert not any("re_1" in each for each in agent.told)


@pytest.mark.slow
@pytest.mark.parametrize(("when", "paid"), [("before", []), ("after", [4800])])
def test_a_kill_inside_the_tool_is_settled_by_a_person_and_pays_once(agent, billing, when, paid):
    agent.killed(lambda: setattr(billing, when, die))
    assert (agent.recover().waits, billing.paid) == (True, paid)
    settle(agent.mem, performed=bool(paid), result="Refunded as re_1." if paid else None)
    assert (agent.resume().reply, billing.paid, "re_1" in agent.told[-1]) == ("Done.", [4800], True)


def test_the_model_is_told_that_a_call_was_performed_if_it_was_settled_without_a_result(agent, billing):
    billing.after = raises(TimeoutError("no answer"))
    assert agent.say().waits
    settle(agent.mem, performed=True)
    assert (agent.resume().reply, billing.paid) == ("Done.", [4800])
    assert "It was performed" in agent.told[-1] or AGAIN in agent.told[-1]


@pytest.mark.slow
def test_a_kill_after_the_payment_is_settled_by_the_providers_lookup(agent, billing):
    agent.protect(provider=billing.provider())
    agent.killed(lambda: setattr(billing, "after", die))
    assert (agent.recover().reply, billing.paid, "re_1" in agent.told[-1]) == ("Done.", [4800], True)


@pytest.mark.slow
def test_a_kill_between_the_result_and_the_reply_pays_once(agent, billing):
    agent.killed(lambda: setattr(agent.model, "before", lambda told: told and die()))
    assert billing.paid == [4800]
    assert (agent.recover().reply, billing.paid, "re_1" in agent.told[-1]) == ("Done.", [4800], True)


def test_a_failure_is_no_success_and_is_not_tried_again(agent, billing):
    billing.after = raises(TimeoutError("no answer"))
    assert (agent.say().waits, agent.resume().waits) == (True, True)
    assert ([each.status for each in agent.mem.effects()], billing.paid, agent.told) == (["unknown"], [4800], [])
    settle(agent.mem, performed=True, result="Refunded as re_1.")
    assert (agent.resume().reply, billing.paid) == ("Done.", [4800])


def test_no_other_call_of_the_tool_runs_in_the_conversation_while_one_is_unknown(agent, billing):
    billing.after = raises(TimeoutError("no answer"))
    agent.model.plan("Then the other one.", ("look_up", {"order": 7}), refund(7, 100))
    assert (agent.say().waits, agent.say("Then the other one.").waits, billing.paid) == (True, True, [4800])
    assert (agent.say("Then the other one.", conversation="other").reply, billing.paid) == ("Done.", [4800, 100])


@pytest.mark.parametrize("error", [deedlog.NotPerformed, KeyError])
def test_the_model_is_told_of_a_failure_that_is_certain(agent, billing, error):
    agent.protect(not_performed=KeyError)
    billing.before = raises(error("The card has expired."))
    assert (agent.say().reply, billing.paid, agent.mem.effects()[0].status) == ("Done.", [], "failed")
    assert "Not performed" in agent.told[0] and "has expired" in agent.told[0]


def test_arguments_that_the_tool_refuses_are_no_unknown_outcome(agent, billing):
    agent.model.plan(ASK, refund(cents="lots"), ("refund", {"order": 1}), refund())
    assert (agent.say().reply, billing.paid, agent.mem.effects(("started", "unknown"))) == ("Done.", [4800], [])


def test_a_cap_refuses_and_the_model_is_told(agent, billing):
    agent.protect(caps=[deedlog.Cap(5000, of="cents", per="user")])
    agent.model.plan(ASK, refund(1), refund(2))
    assert (agent.say().reply, billing.paid, "limit" in agent.told[1]) == ("Done.", [4800], True)
    agent.say(conversation="other", user="bob")
    assert billing.paid == [4800, 4800]


def test_a_pause_makes_the_run_wait(agent, billing):
    agent.mem.pause(tool="refund", by="lee")
    assert (agent.say().waits, billing.paid, agent.told) == (True, [], [])
    agent.mem.unpause(tool="refund", by="lee")
    assert (agent.resume().reply, billing.paid) == ("Done.", [4800])


@needs("parallel")
def test_calls_side_by_side_each_happen_once_and_keep_to_a_cap(agent, billing):
    agent.protect(caps=[deedlog.Cap(3)])
    agent.model.plan(ASK, [refund(1, 1), refund(1, 1), ("look_up", {"order": 1}), refund(2, 2)], [refund(3), refund(4)])
    assert (agent.say().reply, sorted(billing.paid), len(agent.told)) == ("Done.", [1, 2, 4800], 6)
