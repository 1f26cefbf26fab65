"""The core that every framework's adapter shares."""

import asyncio
import threading

import pytest
from msgspec.structs import replace

import deedlog
from deedlog import Rule
from deedlog.adapters.effect_tools import ToolParameters
from deedlog.adapters.inline_decisions import decide_inline
from deedlog.adapters.protection import Protection, ToolCall
from deedlog.adapters.tool_caller import ToolRefusal
from deedlog.adapters.turns import turn_of
from tests.support.world import raises, said

SCHEMA = {"properties": {"order": {}, "cents": {"default": 100}}, "required": ["order"]}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "refund"}}]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "ok"}


class Desk:
    def __init__(self, mem, billing, **rule):
        self.billing, self.protection = billing, Protection(mem, {"refund": Rule(**rule)})
        self.protection.check({"refund": SCHEMA})

    def pay(self, arguments):
        return self.billing.pay(deedlog.current_key(), **arguments)["id"]

    def made(self, turn="t1", id="1", conversation="c", user="ann", **arguments):
        given = {"order": 1842} | arguments
        return ToolCall(tool="refund", arguments=given, turn=turn, id=id, conversation=conversation, user=user)

    def call(self, invoke=None, **call):
        return self.protection.call(self.made(**call), invoke or self.pay)

    def ask(self, **call):
        with pytest.raises(deedlog.ApprovalRequired) as waiting:
            self.call(**call)
        return waiting.value.approval_id


def test_a_turn_keeps_its_name_through_a_crash_and_changes_after_an_answer():
    first = [said("Refund me")]
    same = [first, [*first, CALL], [*first, *first], [*first, CALL, RESULT, *first], [*first, said("Hello?")]]
    same.append([*first, said("Let me see", "assistant"), CALL, *first])
    later = [[*first, said("Done", "assistant"), *first], [*first, CALL, RESULT, said("Again")], [said("Other")]]
    assert len({turn_of(each) for each in same}) == 1
    assert len({turn_of(each) for each in (first, *later)}) == 4


def test_the_same_call_happens_once_in_a_turn_and_anew_in_a_later_one(mem, billing):
    desk = Desk(mem, billing)
    assert [desk.call().text, desk.call().text] == ["re_1", "re_1"]
    assert "was not done again" in desk.call(id="asked-anew", cents=100.0).text
    assert [desk.call(turn="t2").text, desk.call(conversation="d").text, desk.call().text] == ["re_2", "re_3", "re_1"]
    assert {run.status for run in mem.runs()} == {"completed"}


def test_a_call_that_still_waits_is_not_asked_for_again_in_a_later_turn(mem, billing):
    desk = Desk(mem, billing, approval=deedlog.Approval(editable=["cents"]))
    approval = desk.ask()
    assert desk.ask(turn="t2") == approval
    mem.approve(approval, by="lead-1", arguments={"cents": 30})
    assert '{"cents": 30}' in desk.call(turn="t2").note
    assert [desk.call().result, desk.call(turn="t2").result, billing.paid] == ["re_1", "re_1", [30]]
    assert desk.ask(turn="t3") != approval


def test_no_other_call_of_the_tool_runs_in_the_conversation_while_one_is_unknown(mem, billing):
    desk = Desk(mem, billing)
    with pytest.raises(deedlog.OutcomeUnknown) as first:
        desk.call(lambda _: raises(TimeoutError())())
    for other in ({"cents": 99}, {"turn": "t2"}, {"turn": "t2", "order": 7}):
        with pytest.raises(deedlog.OutcomeUnknown) as blocked:
            desk.call(**other)
        assert blocked.value.key == first.value.key
    desk.call(conversation="d")
    mem.settle(first.value.key, performed=True, by="lead-1", reason="Seen", result="re_0")
    assert (desk.call(turn="t2").result, desk.call(cents=99).result) == ("re_0", "re_2")


def test_a_provider_is_asked_about_the_call_that_is_in_the_way(mem, billing):
    desk = Desk(mem, billing, provider=billing.provider(), key="{user}-{order}")
    with pytest.raises(deedlog.OutcomeUnknown):
        desk.call(lambda arguments: (desk.pay(arguments), raises(TimeoutError())()))
    desk.call(order=7)
    assert [each["key"] for each in billing.payments] == ["ann-1842", "ann-7"]


def test_parallel_calls_take_turns_and_an_async_tool_has_its_key(mem, billing):
    desk, running = Desk(mem, billing), []

    async def pay(arguments):
        running.append(1)
        await asyncio.sleep(0.02)
        assert running.pop() and not running
        return desk.pay(arguments)

    threads = [threading.Thread(target=desk.call, args=(pay,), kwargs={"cents": cents}) for cents in (1, 2, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert sorted(billing.paid) == [1, 2, 3]


def test_the_model_is_told_of_a_cap_a_refusal_and_another_users_key(mem, billing):
    desk = Desk(mem, billing, key="order-{order}", caps=[deedlog.Cap(150, of="cents")], not_performed=KeyError)
    desk.call()
    for call, words in (
        ({"order": 2}, "limit of 150 cents"),
        ({"order": 3, "cents": 1, "invoke": lambda _: {}["card"]}, "for certain: KeyError"),
        ({"conversation": "d", "user": "bob"}, "not this user's"),
        ({"order": 4, "cents": "lots"}, "cannot be used"),
    ):
        with pytest.raises(ToolRefusal, match=words):
            desk.call(**call)
    assert billing.paid == [100]


def test_a_call_that_the_user_wrote_past_is_withdrawn_or_carried_out(mem, billing):
    desk = Desk(mem, billing, approval=True)
    waiting, granted, denied = (desk.ask(order=order) for order in (1, 2, 3))
    mem.approve(granted, by="lead-1"), mem.deny(denied, by="lead-1", reason="no")
    told = [desk.protection.conclude(desk.made(order=order), desk.pay) for order in (1, 2, 2, 3, 4)]
    assert [each[:13] for each in told] == ["Not performed", "re_1", "re_1", "Denied by a p", "Not performed"]
    assert (mem.approval(waiting).status, billing.paid) == ("withdrawn", [100])


def test_asking_performs_nothing_and_withdrawing_ends_what_was_approved(mem, billing):
    desk = Desk(mem, billing, approval=lambda cents, **_: cents > 100)
    assert (desk.protection.ask(desk.made()), mem.effects()) == (None, [])
    large, required = desk.protection.ask(desk.made(cents=101)), desk.protection.ask(desk.made(), is_required=True)
    assert desk.ask() == required
    mem.approve(large, by="lead-1")
    assert (desk.protection.ask(desk.made(cents=101)), billing.paid) == (None, [])
    assert desk.protection.withdraw(desk.made(cents=101)).startswith("Not performed")
    assert (mem.approval(large).status, billing.paid) == ("withdrawn", [])


@pytest.mark.parametrize(
    "rules", [{"refnud": Rule()}, {"refund": Rule(key="{ordr}")}, {"refund": Rule(caps=[deedlog.Cap(1, of="user")])}]
)
def test_a_rule_that_fits_no_tool_is_refused(sqlite_place, rules):
    with deedlog.open(sqlite_place.location) as mem, pytest.raises(deedlog.InvalidInput, match=r"such tool|not an arg"):
        Protection(mem, rules).check({"refund": SCHEMA})


def test_a_declared_effect_is_concluded_and_blocked_as_a_tool_with_a_rule_is(in_memory, billing):
    refund = billing.refund(deedlog.Provider("billing"), approval=lambda order, cents: order < 3)
    desk = Desk(in_memory, billing)
    desk.protection = Protection(in_memory, {}, effects=[ToolParameters(refund)])
    waiting, granted = (desk.ask(order=order, cents=5) for order in (1, 2))
    in_memory.approve(granted, by="lead-1")
    made = [desk.made(order=order, cents=5) for order in (1, 2)]
    assert [desk.protection.may_have_result(each) for each in made] == [False, True]
    assert ["re_1" in desk.protection.conclude(each) for each in made] == [False, True]
    billing.after = raises(TimeoutError())
    for order in (3, 4):
        with pytest.raises(deedlog.OutcomeUnknown):
            desk.call(order=order, cents=7)
    assert (in_memory.approval(waiting).status, billing.paid) == ("withdrawn", [5, 7])


@pytest.mark.parametrize("terms", [{"approvers": 2}, {"allowed": ["lead-1"]}, {"exclude_requester": True}])
def test_a_name_inside_an_answer_cannot_meet_a_rule_on_who_approves(in_memory, billing, terms):
    approval = in_memory.approval(Desk(in_memory, billing, approval=deedlog.Approval(**terms)).ask())
    answer = {"is_approved": True, "source": "test", "claimed_name": "lead-1"}
    with pytest.raises(deedlog.ApproverRefused):
        decide_inline(in_memory, approval, approver=None, **answer)
    assert decide_inline(in_memory, approval, approver="LEAD-1", **answer).approved_by == ("LEAD-1",)


@pytest.mark.parametrize("is_granted", [False, True])
def test_an_approval_holds_only_for_the_tool_as_it_was_described(mem, billing, is_granted):
    desk = Desk(mem, billing, approval=True)

    def call(tool_digest):
        return desk.protection.call(replace(desk.made(), tool_digest=tool_digest), desk.pay)

    def ask(tool_digest):
        with pytest.raises(deedlog.ApprovalRequired) as waiting:
            call(tool_digest)
        return waiting.value.approval_id

    first = ask("in cents")
    if is_granted:
        mem.approve(first, by="lead")
    second = ask("in dollars")
    assert [mem.approval(each).status for each in (first, second)] == ["withdrawn", "waiting"]
    mem.approve(second, by="lead")
    assert [call("in dollars").result, call("in euros").result] == ["re_1", "re_1"]
