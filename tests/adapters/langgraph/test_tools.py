import asyncio

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver, as_tool, interrupts
from tests.adapters.langgraph.graphs import T
from tests.support.world import KEY, raises


def asking(*calls, id="ask"):
    made = [{"id": f"c{order}", "name": "refund", "args": {"order": order, "cents": cents}} for order, cents in calls]
    return {"messages": [AIMessage("", id=id, tool_calls=made)]}


def answer(result, approved=True, **more):
    return Command(
        resume={"approval_id": result["__interrupt__"][0].value["approval_id"], "approved": approved, "by": "reviewer"}
        | more
    )


@pytest.fixture(params=["sync", "async"])
def invoke(request, mem, billing):
    """Each call is made as by a process that has just started."""

    def call(given, config=T, provider=None):
        node = ToolNode([as_tool(mem, billing.refund(provider, approval=True), user="cust-7")], handle_tool_errors=True)
        builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
        call.graph = builder.compile(checkpointer=DeedlogSaver(mem, user="cust-7"))
        return (
            call.graph.invoke(given, config)
            if request.param == "sync"
            else asyncio.run(call.graph.ainvoke(given, config))
        )

    return call


def test_an_approval_is_an_interrupt_and_nothing_pays_twice(mem, billing, invoke):
    waiting = invoke(asking((1842, 4800)))
    before = invoke.graph.get_state(T).config
    assert waiting["__interrupt__"][0].value["arguments"] == {"order": 1842, "cents": 4800}
    for bare in (True, "yes", {"approved": True, "by": "x"}, answer(waiting, by=None).resume):
        assert "__interrupt__" in invoke(Command(resume=bare))
    assert billing.paid == []
    for again in (answer(waiting), answer(waiting)):
        assert "re_1" in invoke(again)["messages"][-1].content
    assert "re_1" in invoke(None, before)["messages"][-1].content
    assert "re_1" in invoke(asking((1842, 4800), id="again"))["messages"][-1].content
    assert (billing.paid, mem.effect(KEY).user, mem.reconcile(billing.provider()).ok) == ([4800], "cust-7", True)


def test_a_decision_that_is_not_wholly_understood_decides_nothing_and_is_asked_for_again(mem, billing, invoke):
    waiting = invoke(asking((1842, 6000)))
    assert "refused" not in waiting["__interrupt__"][0].value
    for name, value in {"arguments": {"cents": 3000}, "type": "edit", "reason": 7, "approved": "False"}.items():
        for approved in (True, False):
            bad = answer(waiting, approved).resume | {name: value}
            waiting = invoke(Command(resume=bad if approved else {waiting["__interrupt__"][0].id: bad}))
            assert ([each.status for each in mem.approvals()], billing.paid) == (["waiting"], [])
            assert approved is False or name in waiting["__interrupt__"][0].value["refused"]
    assert "__interrupt__" in invoke(None)
    assert ("re_1" in invoke(answer(waiting))["messages"][-1].content, billing.paid) == (True, [6000])


def test_after_a_refused_decision_one_that_is_made_elsewhere_counts(mem, billing, invoke):
    waiting = invoke(answer(invoke(asking((1, 6000), (2, 1200))), arguments={"cents": 3000}))
    assert ("arguments" in waiting["__interrupt__"][0].value["refused"], billing.paid) == (True, [])
    assert len(mem.approvals()) == 2  # An interrupt that left early would have the second call cancelled.
    for each in mem.approvals():
        (mem.deny if each.arguments["order"] == 1 else mem.approve)(each.id, by="reviewer")
    assert ("__interrupt__" in invoke(None), billing.paid) == (False, [1200])


def test_an_edited_state_cannot_pay_another_amount(mem, billing, invoke):
    mem.approve(invoke(asking((1842, 4800)))["__interrupt__"][0].value["approval_id"], by="reviewer")
    invoke.graph.update_state(T, asking((1842, 48000)), as_node=START)
    refused = invoke(None)["messages"][-1]
    assert (refused.status, "other arguments (cents)" in refused.content, billing.paid) == ("error", True, [])


def test_an_approval_that_is_sent_twice_does_not_approve_the_next_call(mem, billing, invoke):
    first = invoke(asking((1, 4800), (2, 1200)))
    second = invoke(answer(first))
    assert "__interrupt__" in invoke(answer(first))
    done = invoke(answer(second, approved=False))["messages"][-2:]
    assert billing.paid == [first["__interrupt__"][0].value["arguments"]["cents"]]
    assert sorted(each.status for each in done) == ["error", "success"]


def test_an_unknown_outcome_stops_the_graph_instead_of_reaching_the_model(mem, billing, invoke):
    blind = deedlog.Provider("billing")
    billing.after = raises(TimeoutError())
    stopped = invoke(answer(invoke(asking((1842, 4800)), provider=blind)), provider=blind)
    assert stopped["__interrupt__"][0].value["kind"] == "waiting"
    mem.settle(KEY, performed=True, result={"id": "re_1"}, by="operator", reason="seen in billing")
    assert ("re_1" in invoke(None, provider=blind)["messages"][-1].content, billing.paid) == (True, [4800])


def test_the_schema_is_the_effects_own(mem):
    @deedlog.effect(deedlog.Provider("mail"), key="mail-{to}")
    async def send(to: str, copies: int = 1, client=asyncio, *, key: str) -> str:
        """Send a mail."""
        return f"{copies} to {to}"

    tool = as_tool(mem, send)
    assert (tool.description, {name: each["type"] for name, each in tool.args.items()}) == (
        "Send a mail.",
        {"to": "string", "copies": "integer"},
    )
    assert asyncio.run(tool.ainvoke({"to": "a"}, T)) == "1 to a"


def test_an_interrupt_that_an_earlier_release_stored_is_answered(mem, billing, invoke, monkeypatch):
    def as_released(*given, value_of=interrupts.interrupt_value, **options):
        value = value_of(*given, **options)
        return {name: value[name] for name in ("kind", "approval_id", "tool", "key", "arguments")}

    with monkeypatch.context() as patched:
        patched.setattr(interrupts, "interrupt_value", as_released)
        waiting = invoke(asking((1842, 4800)))
    assert ("__interrupt__" in invoke(answer(waiting)), billing.paid) == (False, [4800])
