"""The runner that the SDK's `Runner` hands every run to, once this adapter is in use.

No hook of an agent or a tool is told the run's session or its saved state, and deedlog needs both. A run with no
protected agent and no `DeedlogSession` goes on unchanged to the runner that was there before.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Literal

from agents import (
    Agent,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    RunResult,
    RunResultStreaming,
    RunState,
    StreamEvent,
)
from agents.lifecycle import RunHooksBase
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.tool_context import ToolContext

from deedlog.adapters.openai_agents import sdk_internals
from deedlog.adapters.openai_agents.agent_graph import graphs_of, is_protected
from deedlog.adapters.openai_agents.run_origin import field_of, stored_within
from deedlog.adapters.openai_agents.run_scope import ModelCall, RunScope, current_scope, outer_call
from deedlog.adapters.openai_agents.session_writes import write
from deedlog.adapters.openai_agents.turn_driver import Start, TurnDriver
from deedlog.adapters.openai_agents.usage_log import UsageLog, current_usage
from deedlog.events.errors import DeedlogError

_PASSED_HOOKS = [
    name for name in vars(RunHooksBase) if name.startswith("on_") and name not in ("on_tool_end", "on_llm_end")
]


def install() -> "_ProtectingRunner":
    if not isinstance(runner := get_default_agent_runner(), _ProtectingRunner):
        set_default_agent_runner(runner := _ProtectingRunner(runner))
    return runner


class _ProtectingRunner(AgentRunner):
    """Has a `TurnDriver` drive each run of a protected agent. A run within a run joins the outer one's scope."""

    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        given = Start(starting_agent, input, options)
        if _needs_driver(given):
            return await TurnDriver(given).drive(self._run)
        if (usage := _own_usage_log(given)) is None:
            return await self._run(given)
        try:
            with usage.listening():
                return await self._run(given)
        finally:
            if usage.waiting:
                await write(usage.store_rest)

    async def resume(self, given: Start, turn: str) -> RunResult:
        """For a worker: go on with a turn from its history."""
        return await TurnDriver(given, resumes=turn).drive(self._run)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        if _needs_driver(given := Start(starting_agent, input, options)) or _own_usage_log(given):
            return super().run_sync(starting_agent, input, **options)  # That calls `self.run`.
        return self._inner.run_sync(starting_agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        given = Start(starting_agent, input, options)
        if _needs_driver(given):
            return _DrivenStream(given, self._stream)
        if (usage := _own_usage_log(given)) is None:
            return self._stream(given)
        with usage.listening():
            stream = self._stream(given)
        if task := stream.run_loop_task:
            task.add_done_callback(lambda _: usage.waiting and task.get_loop().run_in_executor(None, usage.store_rest))
        return stream

    async def _run(self, given: Start) -> RunResult:
        with _in_scope(given) as (agent, input, options):
            return await self._inner.run(agent, input, **options)

    def _stream(self, given: Start) -> RunResultStreaming:
        with _in_scope(given) as (agent, input, options):
            return self._inner.run_streamed(agent, input, **options)


class _DrivenStream(RunResultStreaming):
    """A streamed run whose start waits for the driver. It then shares the attributes of the SDK's own result."""

    __slots__ = ("_begun", "_driver", "_open", "_parts", "_stop_mode")

    def __init__(self, given: Start, open_stream: Any) -> None:
        context = given.options.get("context")
        super().__init__(
            input=[] if isinstance(given.input, RunState) else given.input,
            new_items=[],
            raw_responses=[],
            final_output=None,
            input_guardrail_results=[],
            output_guardrail_results=[],
            tool_input_guardrail_results=[],
            tool_output_guardrail_results=[],
            context_wrapper=context if isinstance(context, RunContextWrapper) else RunContextWrapper(context),
            current_agent=given.agent,
            current_turn=0,
            max_turns=given.options.get("max_turns"),
            _current_agent_output_schema=None,
            trace=None,
        )
        self._open = open_stream
        self._stop_mode: str | None = None
        self._begun: list[RunResultStreaming] = []
        self._parts = asyncio.Queue[RunResultStreaming | None]()
        self._driver = self.run_loop_task = asyncio.create_task(TurnDriver(given).drive(self._follow))
        self._driver.add_done_callback(self._end)

    def cancel(self, mode: Literal["immediate", "after_turn"] = "immediate") -> None:
        self._stop_mode = mode if self._stop_mode != "immediate" else self._stop_mode
        if self._begun:
            self._begun[-1].cancel(mode)
        elif mode == "immediate":
            self._driver.cancel()
            self.is_complete = True

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        try:
            while not (self._parts.empty() and self._driver.done()) and (part := await self._parts.get()):
                async with aclosing(part.stream_events()) as events:  # type: ignore[type-var]
                    async for event in events:
                        yield event
        except asyncio.CancelledError:
            self.cancel()
            raise
        except Exception as error:
            await asyncio.wait([self._driver])
            # The driver has a protected tool's own error, which the SDK has wrapped in another.
            cause = None if self._driver.cancelled() else self._driver.exception()
            if isinstance(cause, DeedlogError) and cause is not error:
                raise cause from cause.__cause__
            raise
        if not self._driver.cancelled() and self._stop_mode != "immediate":
            self._driver.result()

    async def _follow(self, given: Start) -> RunResultStreaming:
        part: RunResultStreaming = self._open(given)
        self.__dict__ = part.__dict__
        self._begun.append(part)
        self._parts.put_nowait(part)
        if self._stop_mode:
            part.cancel("after_turn")
        await sdk_internals.outcome_of(part)
        return part

    def _end(self, driver: asyncio.Task[Any]) -> None:
        if not driver.cancelled():
            driver.exception()  # It is for `stream_events` to raise, and not for asyncio to log.
        self.is_complete = self.is_complete or not self._begun
        self._parts.put_nowait(None)


def _needs_driver(given: Start) -> bool:
    if _scope_around(given) is not None or not isinstance(given.agent, Agent):
        return False
    return any(map(is_protected, sdk_internals.reachable_agents(given.agent)))


def _own_usage_log(given: Start) -> UsageLog | None:
    """For a run that is not protected, but has a `DeedlogSession`."""
    stored = stored_within(given.options.get("session"))
    return None if stored is None else UsageLog(stored.chat_writer)


def _scope_around(given: Start) -> RunScope | None:
    """The scope that a run joins. A run that a tool starts in another session is another conversation's."""
    if (scope := current_scope.get()) is None or scope.is_closed:
        return None
    session, is_tool = given.options.get("session"), isinstance(given.options.get("context"), ToolContext)
    return scope if is_tool or session is None or getattr(session, "session_id", None) == scope.conversation else None


@contextmanager
def _in_scope(given: Start) -> Iterator[Start]:
    """A run's arguments within its scope. An agent's tool runs the original agent, so its copy takes over here."""
    agent, context, outer = given.agent, given.options.get("context"), outer_call.get()
    if isinstance(context, ToolContext):
        outer = outer or ModelCall(context.tool_call_id, context.tool_name, context.tool_arguments)
        for graph in graphs_of(context.agent):
            agent = graph.copy_of(agent)
    options, hooks = given.options, given.options.get("hooks")
    # Anything that is no `RunHooks` is left for the SDK to refuse.
    if (current_scope.get() or current_usage.get()) and isinstance(hooks, RunHooksBase | None):
        options = options | {"hooks": _Hooks(hooks, field_of(options.get("run_config"), "model"))}
    token = outer_call.set(outer)
    try:
        yield Start(agent, given.input, options)
    finally:
        outer_call.reset(token)


class _Hooks(RunHooks[Any]):
    """The application's hooks, and deedlog's two: one notes usage, and one ends a run that a tool has stopped."""

    def __init__(self, hooks: Any, model: object) -> None:
        self._hooks, self._model = hooks, model
        vars(self).update({name: getattr(hooks, name) for name in _PASSED_HOOKS if hooks is not None})

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        if usage := current_usage.get():
            usage.note(agent, self._model, response)
        if self._hooks is not None:
            await self._hooks.on_llm_end(context, agent, response)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        # A tool that runs a protected agent may have turned the error into text, which no model must be shown.
        if (scope := current_scope.get()) and not scope.is_closed:
            scope.raise_if_stopped()
        if self._hooks is not None:
            await self._hooks.on_tool_end(context, agent, tool, result)
