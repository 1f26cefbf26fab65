"""Decisions that arrive through Pydantic AI, and its own ways of asking for approval."""

import asyncio
import json
from datetime import timedelta

import pytest
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    RunContext,
    Tool,
    ToolApproved,
    ToolDenied,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls
from pydantic_ai.messages import ModelRequest
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

import deedlog
from tests.adapters.contract.desk import ASK, refund
from tests.adapters.contract.test_tools_and_users import SECRET
from tests.adapters.pydantic_ai.shop import CHAT, about, again, waits

EDITABLE = deedlog.Approval(editable=["cents"])
DEFERS = {"output_type": [str, DeferredToolRequests]}


def edit(cents, order=1842):
    return ToolApproved(override_args={"order": order, "cents": cents})


def test_answered_by_names_the_approver_but_meets_no_rule_about_who(shop):
    agent = shop.agent(approval=deedlog.Approval(allowed=["lee"]))
    refused = again(agent, agent.run_sync(ASK, **CHAT), decision=True, by="lee")
    assert ("has not said who" in about(refused)["refused"], shop.paid) == (True, [])
    again(agent, refused, decision=ToolDenied("It was used."), by="kim")
    (approval,) = shop.mem.approvals(None)
    assert (approval.status, approval.by, approval.reason) == ("denied", "kim", "It was used.")


def test_two_approvers_each_answer_and_the_second_must_have_seen_the_edit(shop):
    rule = deedlog.Approval(approvers=2, editable=["cents"])
    agent = shop.agent(approval=rule, options={"approver": lambda ctx: ctx.deps})
    second = again(agent, agent.run_sync(ASK, **CHAT), decision=edit(3000), deps="lee")
    stale = again(agent, second, decision=True, deps="kim")
    assert (about(second)["arguments"]["cents"], "has been edited" in about(stale)["refused"]) == (3000, True)
    assert (again(agent, stale, decision=edit(3000), deps="kim").output, shop.paid) == ("Done.", [3000])


@pytest.mark.parametrize(
    ("decision", "words"), [(edit(1, order=7), "cannot be edited"), (edit("lots"), "cents: Input")]
)
def test_a_bad_edit_decides_nothing_and_says_why(shop, decision, words):
    agent = shop.agent(approval=EDITABLE)
    refused = again(agent, agent.run_sync(ASK, **CHAT), decision=decision)
    assert (words in about(refused)["refused"], len(shop.mem.approvals()), shop.paid) == (True, 1, [])


def test_a_denial_revokes_an_unused_grant_and_comes_too_late_for_a_payment(shop):
    agent = shop.agent(approval=True)
    first = agent.run_sync(ASK, **CHAT)
    shop.approve()
    again(agent, first, decision=False)
    assert (shop.statuses, "Denied" in shop.told[0]) == (["denied"], True)
    first = agent.run_sync(ASK, conversation_id="other", user_id="ann")
    again(agent, first, decision=True), again(agent, first, decision=False), again(agent, first, decision=True)
    assert (shop.paid, shop.told) == ([4800], ["Refunded 4800."])


def test_an_approval_that_comes_after_the_request_expired_pays_nothing(shop, clock):
    agent = shop.agent(approval=True, approval_lifetime=timedelta(hours=1))
    first = agent.run_sync(ASK, **CHAT)
    clock.advance(hours=2)
    second = again(agent, first, decision=True)
    assert (about(second)["approval_id"] != about(first)["approval_id"], shop.paid) == (True, [])
    assert (again(agent, second, decision=True).output, shop.paid) == ("Done.", [4800])


def test_an_edit_may_repeat_a_secret_that_the_approval_shows_masked(shop):
    def paying(order: int, cents: int, token: str):
        return shop.refund(order, cents) if token == SECRET else "Wrong token."

    shop.script.plan(ASK, refund(token=SECRET))
    agent = shop.agent([Tool(paying, name="refund")], approval=EDITABLE)
    decision = ToolApproved(override_args={"order": 1842, "cents": 30, "token": SECRET})
    assert (again(agent, agent.run_sync(ASK, **CHAT), decision=decision).output, shop.paid) == ("Done.", [30])


@pytest.mark.parametrize(("terms", "paid"), [({}, [4800]), ({"approvers": 2}, [])])
def test_a_prompt_beside_a_decision_is_never_lost(shop, terms, paid):
    agent = shop.agent(approval=deedlog.Approval(**terms))
    last = again(agent, agent.run_sync(ASK, **CHAT), "Thanks.", decision=True)
    assert (last.output, shop.paid, shop.mem.approvals(), "Thanks." in shop.outline()[-2]) == ("Done.", paid, [], True)


def test_a_front_end_may_put_the_new_prompt_into_the_history(shop):
    agent = shop.agent(approval=True)
    history = [*agent.run_sync(ASK, **CHAT).all_messages(), ModelRequest.user_text_prompt("Any news?")]
    shop.approve()
    assert (agent.run_sync(message_history=history).output, shop.told) == ("Done.", ["Refunded 4800."])
    assert sorted(shop.outline()) == sorted([ASK, "call", "Any news?", "Refunded 4800.", "Done."])


def test_results_may_leave_out_a_call_that_was_decided_in_deedlog(shop):
    shop.script.plan(ASK, [refund(1, 100), refund(2, 200)])
    agent = shop.agent(approval=True)
    first = agent.run_sync(ASK, **CHAT)
    one, two = (each.tool_call_id for each in first.output.approvals)
    shop.mem.approve(first.output.metadata[one]["deedlog"]["approval_id"], by="lee")
    again(agent, first, deferred_tool_results=DeferredToolResults(approvals={two: False}))
    assert (shop.paid, sorted(shop.statuses)) == ([100], ["denied", "succeeded"])


def test_a_result_of_the_applications_own_withdraws_the_approval(shop):
    agent = shop.agent(approval=True)
    first = agent.run_sync(ASK, **CHAT)
    again(
        agent, first, deferred_tool_results=DeferredToolResults(calls={first.output.approvals[0].tool_call_id: "No."})
    )
    assert (shop.told, shop.statuses) == (["No."], ["withdrawn"])


@pytest.mark.parametrize(
    ("decision", "paid", "status"), [(True, [4800], "succeeded"), (edit(30), [30], "succeeded"), (False, [], "denied")]
)
def test_a_handler_of_deferred_calls_decides_within_the_run(shop, decision, paid, status):
    def handle(_, requests):
        return requests.build_results(approvals={requests.approvals[0].tool_call_id: decision})

    agent = shop.agent(approval=EDITABLE, others=[HandleDeferredToolCalls(handler=handle)])
    assert (agent.run_sync(ASK, **CHAT).output, shop.paid, shop.statuses) == ("Done.", paid, [status])


@pytest.mark.parametrize("approval", [False, True, deedlog.Approval(when=lambda **_: False)])
def test_a_tool_that_requires_approval_is_asked_for_once_and_in_deedlog(shop, approval):
    agent = shop.agent([Tool(shop.refund, requires_approval=True)], approval=approval)
    first = again(agent, agent.run_sync(ASK, **CHAT))
    assert (waits(first), shop.paid) == (True, [])
    shop.approve()
    assert (again(agent, first).output, shop.paid) == ("Done.", [4800])


class Gate(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return args


@pytest.mark.parametrize("where", ["hook", "toolset"])
def test_only_a_person_gets_a_call_past_the_applications_own_check(shop, where):
    gated = {"toolsets": [FunctionToolset([shop.refund]).approval_required()]}
    agent = shop.agent([], agent=DEFERS | gated) if where == "toolset" else shop.agent(others=[Gate()], agent=DEFERS)
    first = agent.run_sync(ASK, **CHAT)
    assert waits(again(agent, first))
    assert waits(again(agent, first, deferred_tool_results=DeferredToolResults()))
    assert (again(agent, first, "Never mind.").output, again(agent, first, decision=False).output) == ("Done.",) * 2
    assert shop.paid == []
    again(agent, first, decision=edit(30)), again(agent, first, decision=edit(30))
    assert shop.paid == [30]


@pytest.mark.parametrize("then", [{"text": "Never mind."}, {"decision": False}], ids=str)
def test_a_call_that_turns_out_not_to_have_happened_is_not_made_once_it_is_unwanted(shop, clock, then):
    def failing_once(order: int, cents: int):
        return tries.append(cents) or (shop.refund(order, cents) if tries[1:] else 1 / 0)

    tries, provider = [], deedlog.Provider("billing", lookup=lambda key: [])
    agent = shop.agent([Tool(failing_once, name="refund")], provider=provider)
    first = agent.run_sync(ASK, **CHAT)
    assert waits(again(agent, first, decision=False))
    clock.advance(days=1)
    assert (again(agent, first, **then).output, shop.paid, shop.statuses) == ("Done.", [], ["failed"])


@pytest.mark.parametrize(("answer", "paid"), [({"approved": True}, [4800]), ({"approved": False}, []), (None, [])])
def test_a_browser_decides_or_writes_again_through_the_adapter_for_vercels_sdk(shop, answer, paid):
    async def send(*history):
        body = json.dumps({"trigger": "submit-message", "id": "chat", "messages": history}).encode()
        adapter = VercelAIAdapter(shop.agent(approval=True), VercelAIAdapter.build_run_input(body), sdk_version=6)
        return {each.type: each async for each in adapter.run_stream()}

    def user(text):
        return {"id": text, "role": "user", "parts": [{"type": "text", "text": text}]}

    asked = asyncio.run(send(user(ASK)))["tool-approval-request"]
    part = {"type": "tool-refund", "toolCallId": asked.tool_call_id, "input": refund()[1]}
    part["state"] = "approval-responded" if answer else "approval-requested"
    part["approval"] = {"id": asked.approval_id, **(answer or {})}
    later = [] if answer else [user("Never mind.")]
    reply = asyncio.run(send(user(ASK), {"id": "a", "role": "assistant", "parts": [part]}, *later))["text-delta"]
    assert (reply.delta, shop.paid, shop.mem.approvals(), shop.outline().count(ASK)) == ("Done.", paid, [], 1)


def test_a_tool_that_defers_itself_does_so_once(shop):
    def start(ctx: RunContext, order: int, cents: int):
        shop.refund(order, cents)
        raise CallDeferred({"job": 7})

    agent = shop.agent([Tool(start, name="refund")], agent=DEFERS)
    first = agent.run_sync(ASK, **CHAT)
    assert (list(first.output.metadata.values()), about(again(agent, first))["kind"]) == ([{"job": 7}], "waiting")
    assert (shop.paid, shop.statuses) == ([4800], ["unknown"])


def test_a_payment_that_outlives_a_cancelled_run_is_told_to_the_next(shop):
    async def cancelled():
        started, release = asyncio.Event(), asyncio.Event()

        async def slow(order: int, cents: int):
            started.set()
            await release.wait()
            return shop.refund(order, cents)

        agent = shop.agent([Tool(slow, name="refund")])
        with capture_run_messages() as history:
            task = asyncio.create_task(agent.run(ASK, **CHAT))
            await started.wait()
            task.cancel()
            await asyncio.wait([task])
        release.set()
        return await agent.run("Did it work?", message_history=history)

    assert (asyncio.run(cancelled()).output, shop.told, shop.paid) == ("Done.", ["Refunded 4800."], [4800])
