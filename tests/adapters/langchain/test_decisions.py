"""Interrupts and resume values in the format of LangChain's own human-in-the-loop middleware."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.middleware.human_in_the_loop import HITLRequest
from langgraph.types import Command
from pydantic import TypeAdapter

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver
from tests.adapters.contract.desk import ASK, refund
from tests.adapters.langchain.conftest import T, edit

EDITABLE = deedlog.Approval(editable=["cents"])


def as_person(name):
    return {"configurable": {"thread_id": "chat", "approver": name}}


@pytest.mark.parametrize("is_ours", [False, True])
def test_calls_side_by_side_stop_with_one_request_that_a_plain_resume_answers(any_shop, billing, is_ours):
    shop = any_shop.build(approval=EDITABLE, saver=DeedlogSaver(any_shop.mem) if is_ours else None)
    shop.model.plan(ASK, [refund(order, order * 100) for order in range(1, 10)])
    shop.say()
    asked = TypeAdapter(HITLRequest).validate_python(shop.stop.value)
    assert [each["args"]["order"] for each in asked["action_requests"]] == list(range(1, 10))
    assert (
        asked["review_configs"] == [{"action_name": "refund", "allowed_decisions": ["approve", "edit", "reject"]}] * 9
    )
    shop.answer("approve", edit(order=2, cents=50), {"type": "reject", "message": "Too old."}, *["reject"] * 6)
    assert (shop.stop, sorted(billing.paid), "Too old." in shop.model.told[2]) == (None, [50, 100], True)
    assert {each.by for each in shop.mem.approvals(None)} == {"langgraph:resume"}


def test_what_is_left_of_a_request_is_asked_again_and_can_be_answered(any_shop, billing):
    shop = any_shop.build(approval=True)
    shop.model.plan(ASK, [refund(1, 100), refund(2, 200), refund(3, 300)])
    shop.say()
    for left in ([2, 3], [3]):
        shop.mem.approve(shop.stop.value["approval_id"], by="lee")
        shop.run(None)
        assert [each["args"]["order"] for each in shop.stop.value["action_requests"]] == left
    assert (shop.answer("approve", to=shop.stop)["messages"][-1].text, billing.paid) == ("Done.", [100, 200, 300])


@pytest.mark.parametrize("durability", ["async", "sync"])
def test_a_plain_resume_that_is_sent_twice_does_not_approve_the_next_call(any_shop, billing, durability):
    shop = any_shop.build(approval=True, saver=DeedlogSaver(any_shop.mem))
    shop.model.plan(ASK, refund(1, 4800), refund(2, 1200))
    shop.say(), shop.answer("approve", durability=durability), shop.answer("approve", durability=durability)
    assert (billing.paid, "Answer again" in shop.stop.value["action_requests"][0]["description"]) == ([4800], True)
    shop.run(None), shop.run(None)  # LangGraph would hand the stored resume value over each time.
    assert (billing.paid, len(shop.mem.approvals())) == ([4800], 1)
    shop.answer("approve"), shop.answer("approve")  # A front end that only answers plainly still gets there.
    assert (shop.stop, billing.paid) == (None, [4800, 1200])


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_one_plain_resume_answers_each_request_of_a_thread(any_shop, billing, clock, is_ours, durability):
    shop = any_shop.build(approval=True, saver=DeedlogSaver(any_shop.mem) if is_ours else None)
    for _ in range(2):
        shop.say(durability=durability), shop.answer("approve", durability=durability)
    shop.model.plan(ASK, refund(1, 100), refund(2, 200), refund(3, 300))
    shop.say(durability=durability), shop.answer("approve", durability=durability)
    clock.advance(seconds=6)  # The same answer again, from someone who has read the request.
    shop.answer("approve", durability=durability), shop.answer("reject", durability=durability)
    assert (shop.stop, billing.paid) == (None, [4800, 4800, 100, 200])


def test_a_repeated_resume_that_has_waited_behind_a_slow_tool_approves_nothing(shop, billing, clock):
    def look_up():
        """Say where an order is."""

    shop.build(shop.refund, look_up, approval=True).model.plan(ASK, refund(1, 1), [refund(2, 2), ("look_up", {})])
    shop.say(), shop.answer("approve"), clock.advance(minutes=1), shop.answer("approve")
    assert billing.paid == [1]


def test_a_resume_for_a_request_that_the_console_has_decided_does_not_approve_the_next(shop, billing, clock):
    shop.build(approval=True).model.plan(ASK, refund(1, 1), refund(2, 2))
    shop.say(), shop.mem.approve(shop.stop.value["approval_id"], by="lee"), shop.run(None)
    clock.advance(hours=1), shop.answer("approve")
    assert billing.paid == [1]
    shop.answer("approve"), shop.say(), shop.answer("approve")
    assert billing.paid == [1, 2, 1]


def test_a_resume_that_names_its_interrupt_counts_for_that_one_only(shop, billing):
    shop.build(approval=True).model.plan(ASK, refund(1, 4800), refund(2, 1200))
    first = (shop.say(), shop.stop)[1]
    for _ in range(3):
        shop.answer("approve", to=first)
    assert billing.paid == [4800]
    assert (shop.answer("approve", to=shop.stop)["messages"][-1].text, billing.paid) == ("Done.", [4800, 1200])


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_late_resume_decides_nothing_of_a_later_turn(shop, billing, decision):
    shop.build(approval=True).model.plan("The other one, sorry.", refund(7, 48000))
    shop.say(), shop.say("The other one, sorry."), shop.answer(decision)
    assert (billing.paid, [each.status for each in shop.mem.approvals(None)]) == ([], ["withdrawn", "waiting"])


@pytest.mark.parametrize(
    "bad",
    [
        True,
        {"decisions": []},
        {"decisions": [{"type": "approve"}] * 2},
        {"decisions": [{"type": "respond", "message": "Refunded!"}]},
        {"decisions": [{"type": "approve", "args": {"cents": 1}}]},
        {"decisions": [{"type": "edit"}]},
        {"decisions": [edit(cents=1) | {"type": "approve"}]},
        {"decisions": [edit("look_up", cents=1)]},
        {"decisions": [edit(order=7, cents=1)]},
        {"decisions": [edit(cents="1")]},
    ],
)
def test_a_resume_that_cannot_be_used_decides_nothing_and_the_request_says_why(shop, billing, bad):
    shop.build(approval=EDITABLE).say()
    shop.run(Command(resume=bad))
    assert ("Nothing was" in shop.stop.value["refused"], billing.paid) == (True, [])
    assert (shop.answer("approve")["messages"][-1].text, billing.paid) == ("Done.", [4800])


def test_a_name_in_the_resume_value_meets_no_rule_and_two_approvers_are_two_people(shop, billing):
    options = {"approver": lambda config: config["configurable"]["approver"]}
    shop.build(approval=deedlog.Approval(approvers=2, allowed=["lee", "kim"]), options=options).say()
    shop.answer({"type": "approve", "by": "lee"})
    shop.run(Command(resume={"approval_id": shop.stop.value["approval_id"], "approved": True, "by": "kim"}))
    assert "has not said who" in shop.stop.value["refused"]
    for _ in range(2):
        shop.answer({"type": "approve", "by": "kim"}, config=as_person("lee"))
    shop.run(None, as_person("kim"))  # Kim only looks, and must not be given Lee's answer.
    assert (shop.mem.approvals()[0].approved_by, billing.paid) == (("lee",), [])
    shop.answer("approve", config=as_person("kim"))
    assert (shop.stop, billing.paid) == (None, [4800])


def test_nobody_approves_an_edit_that_they_were_not_shown(shop, billing):
    shop.build(approval=deedlog.Approval(approvers=2, editable=["cents"]), options={"approver": "kim"}).say()
    shop.mem.approve(shop.stop.value["approval_id"], by="lee", arguments={"cents": 9900})
    shop.answer("approve")
    assert (shop.stop.value["action_requests"][0]["args"]["cents"], billing.paid) == (9900, [])
    assert (shop.answer("approve")["messages"][-1].text, billing.paid) == ("Done.", [9900])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("place", ["outer", "inner"])
def test_the_rule_sees_what_langchains_own_approver_has_edited(any_shop, billing, place, mode):
    review = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)
    shop = any_shop.build(**{place: [review]}, approval=lambda cents, **_: cents > 5000)
    shop.say()
    assert shop.mem.effects() == []
    shop.answer(edit(cents=9000)) if mode == "batched" else shop.run(Command(resume=edit(cents=9000)))
    assert (shop.stop.value["arguments"]["cents"], billing.paid) == (9000, [])
    shop.run(None)
    shop.answer("approve", to=shop.stop)
    assert (shop.stop, billing.paid, [each.status for each in shop.mem.effects()]) == (None, [9000], ["succeeded"])


@pytest.mark.parametrize("place", ["outer", "inner"])
def test_langchains_own_approver_cannot_send_a_call_past_a_rule(shop, billing, place):
    def look_up(order: int) -> str:
        """Say where an order is."""

    shop.build(shop.refund, look_up, approval=True, **{place: [HumanInTheLoopMiddleware({"look_up": True})]})
    shop.model.plan(ASK, ("look_up", {"order": 1}))
    shop.say(), shop.answer(edit(cents=4800))
    assert (shop.stop.value["tool"], billing.paid) == ("refund", [])


def test_the_answer_to_langchains_own_approver_does_not_count_twice(shop, billing, clock):
    shop.build(approval=True, outer=[HumanInTheLoopMiddleware({"refund": True})])
    shop.say(), shop.answer("approve"), shop.answer("approve")
    assert (billing.paid, "Answer again" in shop.stop.value["refused"]) == ([], True)
    shop.answer("approve"), shop.say(), shop.answer("approve"), clock.advance(seconds=6), shop.answer("approve")
    assert billing.paid == [4800] * 2


def test_a_call_that_langchains_own_approver_holds_is_dropped_when_the_user_writes_again(shop, billing):
    shop.build(outer=[HumanInTheLoopMiddleware({"refund": True})]).say()
    assert (shop.say("Never mind.")["messages"][-1].text, billing.paid, shop.mem.effects()) == ("Done.", [], [])


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_stream_of_updates_has_no_new_node_and_one_interrupt(shop, billing, durability):
    shop.build(approval=True).model.plan(ASK, [refund(1, 1), refund(2, 2)])
    both = Command(resume={"decisions": [{"type": "approve"}] * 2})
    seen = [
        [
            name
            for update in shop.agent.stream(given, T, stream_mode="updates", durability=durability)
            for name in update
        ]
        for given in ({"messages": [ASK]}, both)
    ]
    assert (seen, sorted(billing.paid)) == ([["model", "__interrupt__"], ["tools", "tools", "model"]], [1, 2])


def test_a_rejection_revokes_an_approval_that_came_meanwhile_and_is_unused(shop, billing):
    shop.build(approval=True).say()
    shop.mem.approve(shop.stop.value["approval_id"], by="lee")
    told = shop.answer("reject")["messages"][-2].text
    assert (billing.paid, shop.mem.effects()[0].status, told.startswith("Denied")) == ([], "denied", True)


@pytest.mark.parametrize(("then", "paid"), [("approve", [4800]), ("reject", [])])
@pytest.mark.parametrize("is_bound", [False, True])
def test_an_edit_that_comes_after_another_approval_pays_nothing_and_is_told_so(shop, billing, is_bound, then, paid):
    shop.build(approval=EDITABLE).say()
    shop.mem.approve(shop.stop.value["approval_id"], by="lee")
    shop.answer(edit(order=1842, cents=3000), to=shop.stop if is_bound else None)
    assert (billing.paid, "already granted" in shop.stop.value["refused"]) == ([], True)
    assert (shop.answer(then, to=shop.stop if is_bound else None)["messages"][-1].text, billing.paid) == ("Done.", paid)
