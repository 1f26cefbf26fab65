"""What the model is told of an effect is true of its key, whatever became of this call."""

from datetime import timedelta
from hashlib import sha256
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver, as_tool
from tests.adapters.langgraph.graphs import T
from tests.support.world import KEY, raises

SECRET = "ghp_" + sha256(b"seed").hexdigest()[:36]
BLIND = deedlog.Provider("billing")


def graph_of(mem, effect):
    node = ToolNode([as_tool(mem, effect)], handle_tool_errors=True)
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    return builder.compile(checkpointer=DeedlogSaver(mem))


def call(graph, **arguments):
    return graph.invoke({"messages": [AIMessage("", tool_calls=[{"id": "1", "name": "refund", "args": arguments}])]}, T)


def heard(result):
    """The kind of the interrupt, or else what the model gets."""
    return result["__interrupt__"][0].value["kind"] if "__interrupt__" in result else result["messages"][-1].content


def with_secret(billing, key=KEY, **options):
    @deedlog.effect(BLIND, key=key, **options)
    def refund(cents: int, token: str):
        payment = billing.pay(KEY, cents=cents)
        return billing.after() if billing.after else payment

    return refund


@pytest.mark.parametrize("key", [KEY, lambda cents, token: sha256(token.encode()).hexdigest()[:8]])
def test_a_call_whose_secret_is_masked_by_now_is_answered_from_its_key(destroying, in_memory, billing, key):
    graph, billing.after = graph_of(in_memory, with_secret(billing, key)), raises(TimeoutError())
    assert heard(call(graph, cents=4800, token=SECRET)) == heard(graph.invoke(None, T)) == "waiting"
    in_memory.settle(in_memory.effects()[0].key, performed=True, result="re_1", by="lee", reason="In the books.")
    assert heard(graph.invoke(None, T)).startswith("re_1" if key == KEY else "A call like this one has already been")
    assert billing.paid == [4800]


def test_an_approved_call_is_made_with_its_secret_after_a_restart(one_store, sqlite_place, billing):
    assert heard(call(graph_of(one_store, with_secret(billing, approval=True)), cents=4800, token=SECRET)) == "approval"
    with deedlog.open(sqlite_place.location) as restarted:
        restarted.approve(restarted.approvals()[0].id, by="lee")
        assert "re_1" in heard(graph_of(restarted, with_secret(billing, approval=True)).invoke(None, T))
    assert sqlite_place.files_holding(SECRET) == []


def test_an_approval_waits_for_a_destroyed_secret_to_be_given_again(destroying, in_memory, billing):
    graph = graph_of(in_memory, with_secret(billing, approval=True))
    assert heard(call(graph, cents=4800, token=SECRET)) == heard(graph.invoke(None, T)) == "approval"
    in_memory.approve(in_memory.approvals()[0].id, by="lee")
    assert ("Ask the user for the secret" in heard(graph.invoke(None, T)), billing.paid) == (True, [])
    assert ("re_1" in heard(call(graph, cents=4800, token=SECRET)), billing.paid) == (True, [4800])


@pytest.mark.parametrize("other", [{"cents": 1200}, {}])
def test_other_arguments_do_not_hide_an_unknown_outcome(in_memory, billing, other):
    graph, billing.after = graph_of(in_memory, billing.refund(BLIND)), raises(TimeoutError())
    assert heard(call(graph, order=1842, cents=4800)) == heard(call(graph, order=1842, **other)) == "waiting"
    in_memory.settle(KEY, performed=True, by="lee", reason="In the books.")
    assert ("has already been performed" in heard(graph.invoke(None, T)), billing.paid) == (True, [4800])


def test_an_erased_key_is_not_said_to_be_unpaid(in_memory, billing):
    in_memory.run("old", user="lee").call(billing.refund(), order=1842, cents=4800)
    in_memory.forget(user="lee")
    assert "may have been performed" in heard(call(graph_of(in_memory, billing.refund()), order=1842, cents=4800))
    assert billing.paid == [4800]


def test_a_store_that_fails_does_not_speak_for_the_effect(in_memory, billing, monkeypatch):
    def fail(*_, **__):
        raise deedlog.StoreUnavailable("The store is locked. Nothing was written.")

    graph = graph_of(in_memory, billing.refund())
    monkeypatch.setattr(deedlog.Run, "complete", fail)
    assert "re_1" in heard(call(graph, order=1842, cents=4800))
    monkeypatch.setattr("deedlog.effects.caller.Caller.call", fail)
    assert heard(call(graph, order=1842, cents=4800)) == "waiting"


def test_the_same_arguments_under_a_new_key_are_a_new_call(in_memory, billing, clock):
    graph = graph_of(in_memory, billing.refund(key=lambda order, cents: f"{order}-{clock():%F}"))
    for receipt in ("re_1", "re_2"):
        assert receipt in heard(call(graph, order=1, cents=100)) and receipt in heard(call(graph, order=1, cents=100))
        clock.advance(days=1)


@pytest.mark.parametrize("is_approved", [False, True])
def test_the_model_hears_that_a_waiting_call_was_cancelled(in_memory, billing, is_approved):
    graph = graph_of(in_memory, billing.refund(approval=True))
    call(graph, order=1842, cents=4800)
    (approval,) = in_memory.approvals()
    if is_approved:
        in_memory.approve(approval.id, by="lee")
    in_memory.run(approval.run).cancel()
    assert (heard(graph.invoke(None, T))[:36], billing.paid) == ("Not performed: it has been cancelled", [])


def test_cancelling_does_not_hide_an_unknown_outcome(in_memory, billing):
    provider = billing.provider(lookup=None, key_lifetime=timedelta(days=1))
    graph, billing.after = graph_of(in_memory, billing.refund(provider)), raises(TimeoutError())
    call(graph, order=1842, cents=4800)
    in_memory.run(in_memory.effect(KEY).run).cancel()
    assert (heard(graph.invoke(None, T)), billing.paid) == ("waiting", [4800])


def test_what_langgraph_injects_is_not_the_models_to_give(in_memory):
    class State(MessagesState):
        payee: str

    @deedlog.effect(BLIND, key="{order}")
    def refund(order: int, to: Annotated[str, InjectedState("payee")], id: Annotated[str, InjectedToolCallId]):
        return f"{to} {id}"

    tool = as_tool(in_memory, refund)
    graph = StateGraph(State).add_node("tools", ToolNode([tool])).add_edge(START, "tools").compile()
    asking = AIMessage("", tool_calls=[{"id": "1", "name": "refund", "args": {"order": 1, "to": "lee"}}])
    assert (list(tool.args), heard(graph.invoke({"messages": [asking], "payee": "kim"}, T))) == (["order"], "kim 1")
