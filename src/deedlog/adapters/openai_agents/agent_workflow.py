"""An agent as a workflow, so that a worker finishes the runs that the application has left unfinished."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from agents import Agent

from deedlog import aio
from deedlog.adapters import blocking
from deedlog.adapters.openai_agents import runner, sdk_internals
from deedlog.adapters.openai_agents.agent_graph import is_protected
from deedlog.adapters.openai_agents.agent_session import DeedlogSession
from deedlog.adapters.openai_agents.open_calls import speakers_of
from deedlog.adapters.openai_agents.run_turn import UNFINISHED
from deedlog.adapters.openai_agents.turn_driver import NothingToDo, Start
from deedlog.effects.turn_lease import newest_turn
from deedlog.effects.workflow import Workflow
from deedlog.events.errors import InvalidInput, RunFinished
from deedlog.events.framework_events import AgentPaused, TurnRecorded
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EffectState

# Given a conversation and its user, options for `Runner.run`, or an awaitable of them.
OptionsFinder = Callable[[str, str | None], Any]


def as_workflow(agent: Agent[Any], *, name: str | None = None, options: OptionsFinder | None = None) -> Workflow:
    """The workflow that resumes this agent after a decision, a settlement or a crash. Give it to the worker.

    `options(conversation, user)` supplies what the application gives the Runner and deedlog does not store, such as
    `context`, or a `session` other than a `DeedlogSession`. If one is needed and missing, the worker does nothing, and
    its run becomes a finding. `name` is the agent's by default.

    The worker takes only turns that have called a protected tool, and leaves one that also waits for a tool without a
    rule. It goes on from the history, so an agent that was running as a tool is not resumed: its call is carried out,
    and the outer model is told the result.
    """
    if not isinstance(agent, Agent) or not any(map(is_protected, sdk_internals.reachable_agents(agent))):
        raise InvalidInput("as_workflow takes the agent that protect gave, or one that has an effect_tool.")
    if options is not None and not callable(options):
        raise InvalidInput("`options` is a function of a conversation and its user that gives a dict for Runner.run.")

    def adopt(mem: Memory, effect: EffectState) -> dict[str, Any] | None:
        if effect.conversation is None:
            return None
        names = {"conversation": effect.conversation, "user": effect.user}
        if (speaker := _speaker_of_saved_run(mem, effect.run)) is not None:
            return names | {"run_id": effect.run} if _find(agent, speaker) else None
        turn = _unfinished_turn(mem, effect.conversation)
        is_ours = turn is not None and effect.seqs[-1] > turn.since and _find(agent, turn.agent)
        return names | {"turn": turn.turn} if turn and is_ours else None

    async def resume(
        run: aio.Run,
        mem: aio.Memory,
        conversation: str,
        user: str | None = None,
        turn: str | None = None,
        run_id: str | None = None,
    ) -> None:
        found = options(conversation, user) if options else {}
        given: dict[str, Any] = dict(await found if inspect.isawaitable(found) else found)
        session = DeedlogSession(mem, conversation, user=user)
        with suppress(NothingToDo, RunFinished):
            if run_id is not None:
                given.pop("session", None)
                await session.run(agent, run_id=run_id, **given)
            elif (record := await asyncio.to_thread(_unfinished_turn, blocking(mem), conversation)) is not None:
                _check_options(record, given)
                start = Start(_find(agent, record.agent) or agent, [], {"session": session} | given)
                await runner.install().resume(start, turn or record.turn)

    return Workflow(resume, name or agent.name, adopts=adopt)


def _unfinished_turn(mem: Memory, conversation: str) -> TurnRecorded | None:
    reader = runtime_of(mem).reader
    record = newest_turn(reader, reader.log.identity.value_digest([conversation])).record
    return record if record and record.status in UNFINISHED else None


def _speaker_of_saved_run(mem: Memory, run: str | None) -> str | None:
    """The name of the agent that a run of `DeedlogSession.run` is paused in."""
    reader = runtime_of(mem).reader
    last = next(reader.stream_newest_first(reader.stream_id("agent", run), 1), None) if run else None
    return str(last.body.state["current_agent"]["name"]) if last and isinstance(last.body, AgentPaused) else None


def _find(root: Agent[Any], name: str) -> Agent[Any] | None:
    return next((each for each in speakers_of(root) if each.name == name), None)


def _check_options(record: TurnRecorded, given: Mapping[str, Any]) -> None:
    """Without its context a tool could act for the wrong customer, and without its session nobody sees the reply."""
    if missing := [each for each in record.needs if given.get(each) is None]:
        raise InvalidInput(
            f"The application ran {record.agent} with its own {' and '.join(missing)}. Nothing was done; have the "
            "`options` of as_workflow give the worker the same."
        )
