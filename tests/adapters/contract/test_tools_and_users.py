"""Under every framework, tools stay as they are, and each user's data is theirs alone and can be forgotten."""

from hashlib import sha256

import pytest

import deedlog
from deedlog.events import messages
from tests.adapters.contract.desk import ASK, needs, refund

SECRET = "ghp_" + sha256(b"seed").hexdigest()[:36]


@pytest.mark.parametrize(
    ("rules", "words"), [({"refnud": {}}, "refnud.*no such tool"), ({"refund": {"key": "{ordr}"}}, "'ordr'")]
)
def test_a_rule_that_fits_no_tool_is_an_error_before_any_tool_runs(agent, billing, rules, words):
    agent.desk.rules = {name: deedlog.Rule(**rule) for name, rule in rules.items()}
    agent.model.plan(ASK, ("look_up", {"order": 1}), refund())
    with pytest.raises(deedlog.InvalidInput, match=words):
        agent.say()
    assert (billing.paid, agent.desk.looked_up) == ([], [])


def test_a_tool_without_a_rule_runs_as_before(agent):
    agent.model.plan(ASK, ("look_up", {"order": 1}), ("look_up", {"order": 1}))
    assert (agent.say().reply, agent.desk.looked_up) == ("Done.", [1, 1])
    assert (agent.told, agent.mem.effects()) == (["Order 1 has been shipped."] * 2, [])


@needs("context")
@pytest.mark.parametrize("how", ["resume", "say"])
def test_what_the_framework_injects_reaches_the_tool_and_is_no_argument(agent, how):
    agent.protect(approval=True)
    agent.say()
    (approval,) = agent.mem.approvals()
    agent.mem.approve(approval.id, by="lee")
    agent.resume() if how == "resume" else agent.say("Any news?")
    assert (approval.arguments, agent.desk.customers) == ({"order": 1842, "cents": 4800, "token": ""}, ["ann"])


@needs("history")
def test_the_messages_reach_the_conversation_once(agent):
    agent.protect(approval=True)
    agent.say(), agent.resume()
    agent.mem.approve(agent.mem.approvals()[0].id, by="lee")
    agent.resume(), agent.say("Thanks."), agent.say("Thanks.")
    stored = agent.mem.conversation("chat", user="ann").messages()
    assert [messages.text(each) for each in stored if not messages.uses_tools(each)] == [
        *(ASK, "Done."),
        *("Thanks.", "Done.") * 2,
    ]
    assert [len(messages.calls(each)) for each in stored if messages.uses_tools(each)] == [1, 0]


def test_a_secret_in_an_argument_reaches_the_tool_and_not_the_store(agent, billing, sqlite_place):
    agent.protect(approval=True)
    agent.model.plan(ASK, refund(token=SECRET))
    agent.say()
    (approval,) = agent.mem.approvals()
    agent.mem.approve(approval.id, by="lee")
    assert (agent.resume().reply, agent.desk.tokens, billing.paid) == ("Done.", [SECRET], [4800])
    assert (SECRET in str(approval), sqlite_place.files_holding(SECRET)) == (False, [])


def test_a_forgotten_user_leaves_nothing_and_is_not_paid_again(agent, billing, sqlite_place):
    agent.protect(key="order-{order}")
    agent.model.plan("My aardvark ate it.", refund(token="aardvark"))
    agent.say("My aardvark ate it.")
    agent.say("Hello.", conversation="other", user="bob")
    assert sqlite_place.files_holding("aardvark")
    agent.mem.forget(user="ann")
    assert agent.say("Hello again.").reply == "Done."
    assert sqlite_place.files_holding("aardvark") == []
    assert (agent.say(conversation="new").reply, "erased" in agent.told[-1], billing.paid) == ("Done.", True, [4800])


def test_two_users_who_say_the_same_are_each_served(agent, billing):
    agent.say(), agent.say(conversation="other", user="bob")
    assert (billing.paid, [each.user for each in agent.mem.effects()]) == ([4800, 4800], ["ann", "bob"])


def test_a_user_never_gets_anothers_result(agent, billing):
    agent.protect(key="order-{order}")
    agent.say(), agent.say(conversation="other", user="bob")
    assert ("re_1" in agent.told[-1], "Refused" in agent.told[-1], billing.paid) == (False, True, [4800])


@needs("history")
def test_a_user_cannot_write_into_anothers_conversation(agent, billing):
    agent.say("Hello.")
    with pytest.raises(deedlog.WrongUser):
        agent.say(user="bob")
    assert (billing.paid, len(agent.mem.conversation("chat").messages())) == ([], 2)
