"""Northstar Desk's agent under the OpenAI Agents SDK's plain Runner, with `protect` and without deedlog."""

import ast
import asyncio
import json
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from agents import Agent, RunConfig, Runner, RunState, SQLiteSession, function_tool
from agents.items import TResponseOutputItem
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call

from deedlog.adapters.openai_agents import DeedlogSession, protect
from deedlog.memory.memory import Memory
from deedlog.testing.northstar.agent import CONVERSATION, REQUEST, USER
from deedlog.testing.northstar.tool_desk import ToolDesk


def run_protected(desk: ToolDesk, mem: Memory) -> None:
    """The application keeps no state. After a wait or a kill, it sends the same message again."""
    agent, session = protect(_agent(desk, []), mem, desk.rules), DeedlogSession(mem, CONVERSATION, user=USER)
    asyncio.run(Runner.run(agent, REQUEST, session=session, run_config=RunConfig(tracing_disabled=True)))


def run_unprotected(desk: ToolDesk, folder: Path) -> str:
    """As the SDK's guide to approvals has it: a `SQLiteSession`, and the state in a file at each interruption."""
    agent, saved = _agent(desk, desk.tools_to_review), folder / "state.json"

    async def run(session: SQLiteSession) -> str:
        while True:
            given: Any = await RunState.from_string(agent, saved.read_text()) if saved.exists() else REQUEST
            for each in given.get_interruptions() if saved.exists() else ():
                given.approve(each) if desk.review(json.loads(each.arguments or "")) else given.reject(each)
            result = await Runner.run(agent, given, session=session, run_config=RunConfig(tracing_disabled=True))
            if not result.interruptions:
                return str(result.final_output)
            saved.write_text(result.to_state().to_string())

    with closing(SQLiteSession(CONVERSATION, folder / "sessions.db")) as session:
        return asyncio.run(run(session))


def _agent(desk: ToolDesk, reviewed: list[str]) -> Agent[Any]:
    def respond(call: ModelCall) -> list[TResponseOutputItem]:
        """The scripted model. Its calls get new ids whenever it is asked."""
        items: Any = call.input
        move = desk.next_move([_as_json(each["output"]) for each in items if "output" in each])
        return [assistant_message(move) if isinstance(move, str) else function_call(*move, call_id=uuid4().hex)]

    tools: Any = [function_tool(each, needs_approval=each.__name__ in reviewed) for each in desk.tools]
    return Agent("Northstar Desk", model=ScriptedModel([ModelStep.respond(respond)] * 100), tools=tools)


def _as_json(output: str) -> str:
    """The SDK shows a model a dict as Python prints it."""
    with suppress(ValueError, SyntaxError):
        return json.dumps(ast.literal_eval(output))
    return output
