"""Drives an Agents SDK run for `DeedlogSession.run`. Starting and resuming take the same path.

A run is a series of segments. A *segment* is one call of the SDK's Runner, from one saved state to the next.
"""

import asyncio
import json
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, cast

from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    RunContextWrapper,
    Runner,
    RunResult,
    RunState,
    TResponseInputItem,
)
from agents._run_state_agent_identity import _build_agent_identity_map
from agents.memory import SessionSettings
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from deedlog.adapters import tool_caller
from deedlog.adapters.openai_agents import history, run_store
from deedlog.adapters.openai_agents.agent_graph import graphs_of, is_guarded
from deedlog.adapters.openai_agents.run_history import SERVER_HISTORY_OPTIONS, ListSession
from deedlog.adapters.openai_agents.run_origin import field_of
from deedlog.adapters.openai_agents.run_scope import RunScope
from deedlog.adapters.openai_agents.run_store import RunProgress, RunStore, StaleProgress
from deedlog.events import values
from deedlog.events.errors import InvalidInput, RunFinished
from deedlog.events.framework_events import AgentFinished
from deedlog.events.messages import Message
from deedlog.events.values import to_json
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run

_SERVER_HISTORY_FIELDS = ("previous_response_id", "conversation")


class Segment(ListSession):
    """One call of the Runner, and the session that the Runner sees during it.

    New items are buffered, unmasked, until the segment is saved. So the SDK finds the last items as it wrote them, and
    a kill leaves no part of them behind.
    """

    def __init__(self, store: RunStore, progress: RunProgress, given: list[Message], settings: SessionSettings | None):
        super().__init__(store.session_id, [])
        self.session_settings = settings
        self._store, self._progress, self._given = store, progress, given
        self._awaits_input = progress.state is None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = history.limit_of(limit, self.session_settings)
        if (window := self._take_history_window()) is not None:
            window.limit = limit
        # Later reads are of the tail, to check the Runner's own writes.
        found = self.items
        if self._awaits_input:
            found = await asyncio.to_thread(self._store.earlier_items, self._progress, limit)
        return cast("list[TResponseInputItem]", found[0 if limit is None else max(len(found) - limit, 0) :])

    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        copies = [values.snapshot(item, f"items[{index}]") for index, item in enumerate(items)]
        if not self._awaits_input:
            self.items += copies
            return
        self._awaits_input = False
        if not self._progress.version:
            await asyncio.to_thread(self._store.begin, self._progress, copies, self._given)


def scope_of(mem: Memory, run: Run, conversation: str, user: str | None) -> RunScope:
    """The scope of a run that `DeedlogSession.run` drives. The run is one turn, and all its calls are made in it."""

    async def place() -> dict[str, Any]:
        return {"turn": run.id, "run": run.id, "conversation": conversation, "user": user}

    return RunScope(mem, conversation, place, run)


def _check_no_server_history(agents: Iterable[Agent[Any]], options: Mapping[str, Any]) -> None:
    """Object if the model's server is asked to keep the history too, since the model would read it twice.

    The SDK refuses those options beside any session, but does not look at fields that go straight to the API.
    """
    if option := next((name for name in SERVER_HISTORY_OPTIONS if options.get(name)), None):
        raise InvalidInput(
            f"{option} has the server keep the history, which the session keeps too. Nothing was written; leave it out."
        )
    for settings in (field_of(options.get("run_config"), "model_settings"), *(each.model_settings for each in agents)):
        for extras in ("extra_args", "extra_body"):
            for name in _SERVER_HISTORY_FIELDS:
                if field_of(field_of(settings, extras), name):
                    warnings.warn(
                        f"{name} in the model's {extras} has the server keep the history, which the session keeps "
                        "too. The model will read it twice; leave it out.",
                        stacklevel=4,
                    )


class RunDriver:
    """Takes one run as far as it can go: it loads the state, runs a segment, saves, and repeats."""

    def __init__(
        self,
        store: RunStore,
        scope: RunScope,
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
        self._store, self._scope, self._settings, self._agent = store, scope, settings, agent
        self._decisions, self._options = decisions, options
        self._input = input
        self._given: list[Message] | None = (
            None if input is None else values.snapshot(ItemHelpers.input_to_new_input_list(input), "input")
        )
        self._agents = _build_agent_identity_map(agent)
        _check_no_server_history(self._agents.values(), options)

    async def drive(self) -> RunResult:
        for graph in {graph for each in self._agents.values() for graph in graphs_of(each)}:
            await graph.check_with_servers(RunContextWrapper(self._options.get("context")))
        while True:
            progress = await asyncio.to_thread(self._store.load, self._given)
            if progress.finished:
                return self._recorded(progress, progress.finished)
            try:
                if (result := await self._advance(progress)) is not None:
                    return result
            except InputGuardrailTripwireTriggered:
                # The run's input is fixed, so this is final, and the run must not look abandoned.
                if (run := self._scope.run) is not None and progress.version:
                    await asyncio.to_thread(run.fail, "An input guardrail refused it.")
                raise
            except StaleProgress:
                continue
            except RunFinished:
                if await asyncio.to_thread(self._store.version) == progress.version:
                    raise  # Otherwise another worker has finished it, and its result is there to give.

    async def _advance(self, progress: RunProgress) -> RunResult | None:
        start: Any = progress.inputs if self._input is None else self._input
        can_move = True
        if progress.state is not None:
            # The SDK keeps to the state's limit, and a run that had reached it could never go on.
            limit = self._options.get("max_turns", progress.state["max_turns"])
            start = await RunState.from_json(self._agent, progress.state | {"max_turns": limit})
            await self._check_decisions(start)
            can_move = self._decide(start)
        segment = Segment(self._store, progress, self._given or progress.inputs, self._settings)
        result = await self._scope.around(lambda: Runner.run(self._agent, start, session=segment, **self._options))
        if not can_move:
            return result
        if not progress.version:  # A callback dropped the whole input, and there was nothing else to store.
            await asyncio.to_thread(self._store.begin, progress, [], [])
        if result.interruptions:
            awaits_decision = not all(is_guarded(each.agent, each.name) for each in result.interruptions)
            state = run_store.state_of(result)
            await asyncio.to_thread(self._store.pause, progress, segment.items, state, awaits_decision)
            return None
        name = next((name for name, each in self._agents.items() if each is result.last_agent), result.last_agent.name)
        output = to_json(to_jsonable_python(result.final_output, fallback=str))
        await asyncio.to_thread(self._store.finish, progress, segment.items, name, output)
        return result

    async def _check_decisions(self, state: RunState[Any, Any]) -> None:
        """Refuse a decision that would be ignored, as if nobody had made it. A repeated decision is fine."""
        waiting = state.get_interruptions()
        others = self._decisions.keys() - {each.call_id for each in waiting}
        if others and (unknown := await asyncio.to_thread(self._store.unknown_calls, others)):
            raise InvalidInput(
                f"decisions names {unknown.pop()!r:.80}, which is no call of this run. Nothing was decided; "
                "resume with the call_id of each interruption."
            )
        for each in waiting:
            if is_guarded(each.agent, each.name) and self._decisions.get(each.call_id or "") is False:
                raise InvalidInput(
                    f"decisions cannot refuse {each.call_id!r:.80}, which calls the effect {each.name}. Nothing was "
                    "decided or performed; use mem.deny or mem.revoke on its approval, or cancel the run."
                )

    def _decide(self, state: RunState[Any, Any]) -> bool:
        """Apply the decisions, and say whether any waiting call can go on.

        Approving an effect here only lets its tool ask deedlog.
        """
        effects, has_decided = [], False
        for waiting in state.get_interruptions():
            decision = self._decisions.get(waiting.call_id or "")
            if is_guarded(waiting.agent, waiting.name):
                effects.append(waiting)
            elif decision is not None:
                has_decided = True
                if not decision:
                    state.reject(waiting)
                elif values.holds_mask(to_jsonable_python(waiting.raw_item, fallback=str)):
                    state.reject(waiting, rejection_message=tool_caller.LOST_SECRET)
                else:
                    state.approve(waiting)
        # Other tools get a segment of their own, or they would be run again each time that an effect has to wait.
        for waiting in () if has_decided else effects:
            state.approve(waiting)
        return has_decided or bool(effects)

    def _recorded(self, progress: RunProgress, finished: AgentFinished) -> RunResult:
        """The result of a run that finished earlier."""
        agent, output = self._agents.get(finished.agent, self._agent), finished.output
        kind: Any = getattr(agent.output_type, "output_type", agent.output_type)
        if kind is not None:
            try:
                output = TypeAdapter(kind).validate_json(json.dumps(output))
            except (ValueError, TypeError):
                output = finished.output  # The type has changed since, or a mask does not fit it.
        inputs: Any = progress.inputs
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
