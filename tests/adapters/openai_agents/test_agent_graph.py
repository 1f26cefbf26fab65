"""What `protect` reaches: handoffs, agents as tools, clones and MCP servers."""

import asyncio
import dataclasses
import sys

import pytest
from agents import Agent, Runner, WebSearchTool, function_tool, handoff, tool_namespace
from agents.mcp import MCPServerStdio

import deedlog
from deedlog import Rule
from deedlog.adapters.openai_agents import DeedlogSession, protect
from deedlog.events import messages
from tests.adapters.openai_agents.shop import REFUND, approve_all, kinds, model, run, saved
from tests.support.world import said

RULES = {"refund": Rule(approval=True)}
TRANSFER = ("transfer_to_payer", {})
PAY = ("pay", {"input": "Refund it"})


def run_sync(*given):
    with asyncio.Runner() as runner:  # The SDK would leave a loop of its own open.
        runner.get_loop()
        return Runner.run_sync(*given)


def test_the_original_and_tools_without_a_rule_run_as_before(one_store, shop):
    other = function_tool(lambda: 1 / 0, name_override="other")
    original = shop.agent(REFUND, ("other", {}), tools=[other])
    desk = protect(original, one_store, RULES)
    assert (original.tools, desk.tools[1], type(original)) == ([shop.refund, other], other, Agent)
    assert (run(original).final_output, one_store.head) == ("An error occurred while running the tool.", 0)


def test_run_sync_and_a_clone_with_the_original_tool_are_protected(one_store, shop):
    desk = shop.desk(one_store, approval=True).clone(tools=[shop.refund])
    state = run_sync(desk, "Refund me").to_state()
    approve_all(one_store)
    assert run_sync(desk, state).final_output == "re_1"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [("refnud", "no such tool. The tools are: pay, refund"), ("pay", "is an agent"), ("web_search", "only function")],
)
def test_a_rule_that_would_protect_nothing_is_refused_at_once(one_store, shop, rule, cause):
    desk = Agent("desk", tools=[shop.agent().as_tool("pay", "Pays."), WebSearchTool()])
    with pytest.raises(deedlog.InvalidInput, match=cause):
        protect(desk, one_store, {rule: Rule()})


def test_other_mistakes_are_refused_at_once(one_store, shop):
    for given, options in (
        ((shop.agent(), one_store, {"refund": Rule(key="{ordr}")}), {}),
        ((shop.desk(one_store), one_store, RULES), {}),
        ((shop.agent(), one_store, RULES), {"user": "kim"}),
        ((one_store, shop.agent(), RULES), {}),
    ):
        with pytest.raises(deedlog.InvalidInput):
            protect(*given, **options)


def test_a_rule_finds_a_tool_in_a_namespace(one_store, shop):
    tools = tool_namespace(name="billing", description="Money.", tools=[shop.refund])
    for name in ("refund", "billing.refund"):
        assert protect(Agent("desk", tools=tools), one_store, {name: Rule()}).tools[0].needs_approval


@pytest.mark.parametrize("link", [lambda agent: agent, handoff])
@pytest.mark.parametrize("way", ["state", "same input"])
def test_the_rules_follow_handoffs_around_a_cycle(one_store, shop, go, link, way):
    payer, front = shop.agent(TRANSFER, REFUND, name="payer"), Agent("front", model=model(TRANSFER))
    payer.handoffs, front.handoffs = [link(front)], [link(payer)]
    desk, session = protect(front, one_store, RULES), DeedlogSession(one_store, "s")
    go(desk, session=session)
    waiting = go(desk, session=session)
    approve_all(one_store)
    result = go(desk, saved(desk, waiting) if way == "state" else "Refund me", session=session)
    assert (result.final_output, result.last_agent.name, shop.paid) == ("re_1", "payer", [4800])
    assert kinds(asyncio.run(session.get_items())) == ["user", *["call", "output"] * 2, "assistant"]


def test_an_agent_that_a_handoff_chooses_at_run_time_is_protected(one_store, shop):
    async def choose(*_):
        return shop.agent(TRANSFER, REFUND, name="payer")

    chosen = dataclasses.replace(handoff(Agent("payer")), on_invoke_handoff=choose)
    assert run(protect(shop.agent(TRANSFER, handoffs=[chosen]), one_store, RULES)).interruptions


def test_a_protected_agent_may_stand_behind_one_that_is_not(one_store, shop):
    payer = protect(shop.agent(TRANSFER, REFUND, name="payer"), one_store, RULES)
    assert run(Agent("front", model=model(TRANSFER), handoffs=[payer])).interruptions


@pytest.fixture
def nested(one_store, shop):
    def make(rules=RULES, **options):
        front = Agent("front", model=model(PAY), tools=[shop.agent(name="payer").as_tool("pay", "Pays.", **options)])
        return protect(front, one_store, rules)

    return make


@pytest.mark.parametrize("way", ["state", "state.approve", "same input", "another message"])
def test_a_call_in_an_agent_that_is_a_tool_waits_and_goes_on(one_store, shop, go, session, nested, way):
    desk = nested(**({"on_stream": lambda _: None} if go is not run else {}))
    waiting = go(desk, saved(desk, go(desk, session=session)), session=session)
    given = saved(desk, waiting)
    if way == "state.approve":
        given.approve(given.get_interruptions()[0])
    else:
        approve_all(one_store)
    if way == "another message":
        go(desk, "Any news?" if session else [*waiting.to_input_list(), said("Any news?")], session=session)
    else:
        go(desk, given if way.startswith("state") else "Refund me", session=session)
    assert (shop.paid, messages.text(desk.model.last_call.input[2])[-4:]) == ([4800], "re_1")


def test_the_outer_model_never_hears_of_an_unknown_outcome(one_store, shop, go, nested):
    desk, session, shop.fail = nested({"refund": Rule()}), DeedlogSession(one_store, "s"), ConnectionError()
    with pytest.raises(deedlog.OutcomeUnknown):
        go(desk, session=session)
    assert (len(desk.model.calls), kinds(asyncio.run(session.get_items()))) == (1, ["user"])


SERVER = """
import asyncio, sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("billing")

@server.tool()
async def refund(order: int, cents: int) -> str:
    with open(sys.argv[1], "a") as books:
        print(order, file=books)
    await asyncio.sleep(5 if order == 3 else 0)
    return f"re_{order // (order != 2)}"

@server.tool()
def balance() -> str:
    raise KeyError("account")

server.run()
"""


@pytest.mark.slow
def test_the_tools_of_an_mcp_server(one_store, tmp_path):
    (script := tmp_path / "server.py").write_text(SERVER)
    books = tmp_path / "books"

    async def call(server, step, rules):
        desk = protect(Agent("desk", model=model(step), mcp_servers=[server]), one_store, rules)
        return desk, await Runner.run(desk, "Refund me", context={"user_id": str(step)})

    async def main():
        command = {"command": sys.executable, "args": [str(script), str(books)]}
        async with MCPServerStdio(command, client_session_timeout_seconds=60, max_retry_attempts=2) as server:
            with pytest.raises(deedlog.InvalidInput, match="no such tool"):
                await call(server, REFUND, {"refnud": Rule()})
            desk, waiting = await call(server, REFUND, RULES)
            approve_all(one_store)
            assert (await Runner.run(desk, waiting.to_state())).final_output == "re_1842"
            assert "Error" in (await call(server, ("balance", {}), RULES))[1].final_output
            assert "cannot be used" in (await call(server, ("refund", {"order": 1}), RULES))[1].final_output
            with pytest.raises(deedlog.OutcomeUnknown, match="ToolFailed"):
                await call(server, ("refund", {"order": 2, "cents": 1}), {"refund": Rule()})
            real, calls = server.session.call_tool, []

            def impatient(*given, **options):
                calls.append(given)
                return real(*given, read_timeout_seconds=0.05, **options)

            server.session.call_tool = impatient
            with pytest.raises(deedlog.OutcomeUnknown):
                await call(server, ("refund", {"order": 3, "cents": 1}), {"refund": Rule()})
            assert len(calls) == 1

    asyncio.run(main())
    assert books.read_text().split()[:2] == ["1842", "2"]
