"""The tokens of a run's model calls."""

import asyncio

import pytest
from agents import Agent, Usage, function_tool

import deedlog
from deedlog import Rule
from deedlog.adapters.openai_agents import DeedlogSession, protect
from tests.adapters.openai_agents.shop import approve_all, model, saved


def metered(agent, name):
    agent.model.model = name
    agent.model.set_default_usage(Usage(requests=1, input_tokens=10, output_tokens=1))
    return agent


def calls(mem, per):
    return [(each.name if per != "run" else "", each.calls, each.input_tokens) for each in mem.usage(per=per)]


@pytest.mark.parametrize("session", ["deedlog", "sqlite"], indirect=True)
def test_each_model_call_counts_once_through_a_wait_and_a_nested_agent(one_store, shop, go, session):
    payer = metered(shop.agent(name="payer"), "small")
    front = metered(
        Agent("front", model=model(("pay", {"input": "Refund"})), tools=[payer.as_tool("pay", "")]), "large"
    )
    desk = protect(front, one_store, {"refund": Rule(approval=True)})
    waiting = go(desk, session=session)
    approve_all(one_store)
    for _ in range(2):
        go(desk, saved(desk, waiting), session=session)
    assert sorted(calls(one_store, "model")) == [("large", 2, 20), ("small", 2, 20)]
    assert calls(one_store, "run") == [("", 2, 20)] * 2


def test_a_session_keeps_the_usage_of_an_agent_that_is_not_protected_even_if_its_run_fails(one_store, shop, go):
    desk, session = metered(shop.agent(), "small"), DeedlogSession(one_store, "s", user="kim")
    go(desk, session=session)
    desk.tools = [
        function_tool(
            lambda order, cents: 1 / 0, name_override="refund", failure_error_function=None, strict_mode=False
        )
    ]
    with pytest.raises(Exception, match="division"):
        go(desk, session=session)
    assert (calls(one_store, "user"), calls(one_store, "run")) == ([("kim", 3, 30)], [("", 2, 20), ("", 1, 10)])


def test_a_run_of_the_session_counts_under_its_id(one_store, shop):
    desk = metered(shop.desk(one_store, approval=True), "small")
    with pytest.raises(deedlog.ApprovalRequired):
        asyncio.run(DeedlogSession(one_store, "s").run(desk, "Refund me", run_id="r"))
    approve_all(one_store)
    asyncio.run(DeedlogSession(one_store, "s").run(desk, run_id="r"))
    assert [(each.name, each.calls) for each in one_store.usage(per="run")] == [("r", 2)]
