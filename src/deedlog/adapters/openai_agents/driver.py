"""Takes a run as far as it can go, one stretch at a time. Starting and resuming are the same path."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any

from agents import Agent, ItemHelpers, RunContextWrapper, Runner, RunResult, RunState
from agents._run_state_agent_identity import _build_agent_identity_map
from agents.memory.session_settings import SessionSettings
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from deedlog.adapters import answers
from deedlog.adapters.openai_agents import server_history, states, tools
from deedlog.adapters.openai_agents.saving import Overtaken, Position, Saves
from deedlog.adapters.openai_agents.stretch import Stretch
from deedlog.events import values
from deedlog.events.errors import InvalidInput, RunFinished
from deedlog.events.framework_events import AgentFinished
from deedlog.events.messages import Message
from deedlog.events.values import to_json
from deedlog.memory.handles import Run


class Driver:
    def __init__(
        self,
        saves: Saves,
        run: Run,
        settings: SessionSettings | None,
        agent: Agent[Any],
        input: Any,
        decisions: Mapping[str, bool],
        options: dict[str, Any],
    ) -> None:
        if input is not None and not (isinstance(input, str) or (isinstance(input, list) and input)):
            raise InvalidInput(
                "The input is a string or a list of at least one item. Nothing was written; to resume, leave it out."
            )
        if "session" in options:
            raise InvalidInput("session.run takes no other session. Nothing was written.")
        if not isinstance(agent, Agent):
            raise InvalidInput(f"session.run takes an Agent, not {type(agent).__name__}. Nothing was written.")
        if not isinstance(decisions, Mapping) or not all(isinstance(each, bool) for each in decisions.values()):
            raise InvalidInput("decisions maps call ids to True or False. Nothing was written.")
        self._saves, self._run, self._settings, self._agent = saves, run, settings, agent
        self._decisions, self._options = decisions, options
        self._input = input
        self._given: list[Message] | None = (
            None if input is None else values.snapshot(ItemHelpers.input_to_new_input_list(input), "input")
        )
        self._agents = _build_agent_identity_map(agent)
        server_history.check(self._agents.values(), options)

    async def drive(self) -> RunResult:
        while True:
            at = await asyncio.to_thread(self._saves.load, self._given)
            if at.finished:
                return self._recorded(at, at.finished)
            try:
                if (result := await self._advance(at)) is not None:
                    return result
            except Overtaken:
                continue
            except RunFinished:
                if await asyncio.to_thread(self._saves.version) == at.version:
                    raise  # Otherwise another worker has finished it, and its result is there to give.

    async def _advance(self, at: Position) -> RunResult | None:
        start: Any = at.inputs if self._input is None else self._input
        can_move = True
        if at.state is not None:
            # The SDK keeps to the state's limit, and a run that had reached it could never go on.
            limit = self._options.get("max_turns", at.state["max_turns"])
            start = await RunState.from_json(self._agent, at.state | {"max_turns": limit})
            await self._check_decisions(start)
            can_move = self._decide(start)
        stretch = Stretch(self._saves, self._run, at, self._given or at.inputs, self._settings)
        result = await stretch.around(lambda: Runner.run(self._agent, start, session=stretch, **self._options))
        if not can_move:
            return result
        if not at.version:  # A callback dropped the whole input, and there was nothing else to store.
            await asyncio.to_thread(self._saves.begin, at, [], [])
        if result.interruptions:
            await asyncio.to_thread(self._saves.pause, at, stretch.items, states.of(result))
            return None
        name = next((name for name, each in self._agents.items() if each is result.last_agent), result.last_agent.name)
        output = to_json(to_jsonable_python(result.final_output, fallback=str))
        await asyncio.to_thread(self._saves.finish, at, stretch.items, name, output)
        return result

    async def _check_decisions(self, state: RunState[Any, Any]) -> None:
        """Refuses a decision that would be passed over, as if nobody had made it. A repeated one is fine."""
        waiting = state.get_interruptions()
        others = self._decisions.keys() - {each.call_id for each in waiting}
        if others and (unknown := await asyncio.to_thread(self._saves.unknown_calls, others)):
            raise InvalidInput(
                f"decisions names {unknown.pop()!r:.80}, which is no call of this run. Nothing was decided; "
                "resume with the call_id of each interruption."
            )
        for each in waiting:
            if tools.is_for_effect(each) and self._decisions.get(each.call_id or "") is False:
                raise InvalidInput(
                    f"decisions cannot refuse {each.call_id!r:.80}, which calls the effect {each.name}. Nothing was "
                    "decided or performed; use mem.deny or mem.revoke on its approval, or cancel the run."
                )

    def _decide(self, state: RunState[Any, Any]) -> bool:
        """Whether any waiting call can go on. Approving an effect here only lets it go and ask deedlog."""
        effects, has_decided = [], False
        for waiting in state.get_interruptions():
            decision = self._decisions.get(waiting.call_id or "")
            if tools.is_for_effect(waiting):
                effects.append(waiting)
            elif decision is not None:
                has_decided = True
                if not decision:
                    state.reject(waiting)
                elif values.holds_mask(to_jsonable_python(waiting.raw_item, fallback=str)):
                    state.reject(waiting, rejection_message=answers.LOST_SECRET)
                else:
                    state.approve(waiting)
        # Other tools get a stretch of their own, or they would be run again each time that an effect has to wait.
        for waiting in () if has_decided else effects:
            state.approve(waiting)
        return has_decided or bool(effects)

    def _recorded(self, at: Position, finished: AgentFinished) -> RunResult:
        agent, output = self._agents.get(finished.agent, self._agent), finished.output
        kind: Any = getattr(agent.output_type, "output_type", agent.output_type)
        if kind is not None:
            try:
                output = TypeAdapter(kind).validate_json(json.dumps(output))
            except (ValueError, TypeError):
                output = finished.output  # The type has changed since, or a mask does not fit it.
        inputs: Any = at.inputs
        return RunResult(
            input=inputs,
            new_items=[],
            raw_responses=[],
            final_output=output,
            input_guardrail_results=[],
            output_guardrail_results=[],
            tool_input_guardrail_results=[],
            tool_output_guardrail_results=[],
            context_wrapper=RunContextWrapper(self._options.get("context")),
            _last_agent=agent,
        )
