"""The runner that the SDK hands its runs to, and its streams."""

import asyncio

import pytest
from agents import Agent, Runner, SQLiteSession, function_tool
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

import deedlog
from deedlog import Rule
from deedlog.adapters.openai_agents import DeedlogSession, protect
from tests.adapters.openai_agents.shop import REFUND, model, run, stored


async def events_of(stream):
    return [getattr(event, "name", event.type) async for event in stream.stream_events()]


def test_a_stream_has_the_events_of_the_unprotected_agent(one_store, shop):
    async def streamed(agent):
        return await events_of(Runner.run_streamed(agent, "Refund me"))

    assert asyncio.run(streamed(shop.desk(one_store))) == asyncio.run(streamed(shop.agent()))


@pytest.mark.parametrize("when", ["at once", "in the tool"])
def test_a_stream_that_is_cancelled_ends_quietly_and_its_turn_goes_on(one_store, when):
    async def main():
        @function_tool
        async def refund(order: int, cents: int) -> str:
            stream.cancel()
            await asyncio.sleep(0.01)
            paid.append(cents)
            return "Paid."

        desk = protect(Agent("desk", model=model(REFUND), tools=[refund]), one_store, {"refund": Rule()})
        stream = Runner.run_streamed(desk, "Refund me", session=session)
        if when == "at once":
            stream.cancel()
        await events_of(stream)
        assert (stream.is_complete, stream.final_output) == (True, None)
        return await Runner.run(desk, "Refund me", session=session)

    paid, session = [], DeedlogSession(one_store, "s")
    assert (asyncio.run(main()).final_output[:5], paid) == ("Paid.", [4800])
    assert stored(one_store) == ["user", "call", "output", "assistant"]


def test_a_runner_that_was_set_before_still_gets_every_run(one_store, shop):
    class Counting(AgentRunner):
        async def run(self, agent, *given, **options):
            names.append(agent.name)
            return await super().run(agent, *given, **options)

    names, before = [], get_default_agent_runner()
    try:
        set_default_agent_runner(Counting())
        desk = shop.desk(one_store)
        run(desk), run(shop.agent(name="plain"))
        set_default_agent_runner(Counting())
        with pytest.raises(Exception, match="cannot see the run"):
            run(desk)
    finally:
        set_default_agent_runner(before)
    assert (names, shop.paid) == (["desk", "plain", "desk"], [4800] * 2)


def test_runs_that_a_tool_starts_in_other_sessions_are_other_conversations(one_store, shop):
    @function_tool
    async def sweep() -> str:
        for name in "ab":
            await Runner.run(shop.desk(one_store), "Refund me", session=SQLiteSession(name))
        return "Swept."

    run(protect(Agent("boss", model=model(("sweep", {})), tools=[sweep]), one_store, {}))
    assert [each.conversation for each in one_store.effects()] == ["a", "b"]


def test_a_tool_that_runs_an_agent_cannot_hide_an_unknown_outcome(one_store, shop):
    @function_tool
    async def delegate() -> str:
        return (await Runner.run(shop.desk(one_store), "Refund me")).final_output

    boss, shop.fail = protect(Agent("boss", model=model(("delegate", {})), tools=[delegate]), one_store, {}), KeyError()
    with pytest.raises(deedlog.OutcomeUnknown):
        run(boss)
    assert len(boss.model.calls) == 1
