"""The contract on the OpenAI Agents SDK's plain Runner."""

import asyncio
import json
from contextlib import closing, contextmanager

from agents import Agent, RunConfig, RunContextWrapper, Runner, RunState, SQLiteSession, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from deedlog import ApproverRefused
from deedlog.adapters.openai_agents import DeedlogSession, protect
from deedlog.adapters.tool_caller import WAITS
from tests.adapters.contract.desk import Driver, Ending


@function_tool
def refund(context: RunContextWrapper, order: int, cents: int, token: str = "") -> str:
    """Refund an order."""
    return context.context["desk"].refund(order, cents, token, context.context["user_id"])


@function_tool
def look_up(context: RunContextWrapper, order: int) -> str:
    """Say where an order is."""
    return context.context["desk"].look_up(order)


class OnOtherSession(Driver):
    """The application keeps an interrupted run's state in a file."""

    name = "openai-agents"
    lacks = frozenset({"edits"})

    @contextmanager
    def session(self, conversation, user):
        with closing(SQLiteSession(conversation, self.desk.folder / "sessions.db")) as session:
            yield session

    async def execute(self, agent, given, **options):
        return await Runner.run(agent, given, **options)

    def respond(self, call):
        if isinstance(answer := self.desk.model.answer(call.input), str):
            return [assistant_message(answer)]
        return [function_call(each.name, each.arguments, call_id=each.id) for each in answer]

    def run(self, text, conversation, user, decide=None, approver=None):
        desk, file = self.desk, self.desk.folder / f"{conversation}.json"
        agent = Agent("Desk", model=ScriptedModel([ModelStep.respond(self.respond)] * 20), tools=[refund, look_up])
        agent = protect(agent, desk.mem, desk.rules, approver=lambda _: approver)
        kept = json.loads(file.read_text()) if text is None else {"text": text}

        async def run():
            given = await RunState.from_json(agent, kept["state"]) if "state" in kept else kept["text"]
            if decide:
                decide(given, *given.get_interruptions())
            with self.session(conversation, user) as session:
                options = {"context": {"user_id": user, "desk": desk}, "run_config": RunConfig(tracing_disabled=True)}
                return await self.execute(agent, given, session=session, **options)

        file.write_text(json.dumps(kept))
        try:
            result = asyncio.run(run())
        except (*WAITS, ApproverRefused):
            return Ending()
        if result.interruptions:
            state = result.to_state()
            state._context.context = None
            file.write_text(json.dumps(kept | {"state": state.to_json()}))
        return Ending(result.final_output)

    def say(self, text, conversation, user):
        return self.run(text, conversation, user)

    def resume(self, conversation, user):
        return self.run(None, conversation, user)

    def decide(self, conversation, user, *, approve, arguments=None, approver=None):
        return self.run(None, conversation, user, RunState.approve if approve else RunState.reject, approver)


class StreamingOnDeedlogSession(OnOtherSession):
    name = "openai-agents-streamed"

    @contextmanager
    def session(self, conversation, user):
        yield DeedlogSession(self.desk.mem, conversation, user=user)

    async def execute(self, agent, given, **options):
        result = Runner.run_streamed(agent, given, **options)
        async for _ in result.stream_events():
            pass
        return result


DRIVERS = [OnOtherSession, StreamingOnDeedlogSession]
