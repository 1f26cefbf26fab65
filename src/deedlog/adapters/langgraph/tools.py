"""An effect as a LangChain tool. Only deedlog's own approval, bound to the exact arguments, lets it run."""

import asyncio
import inspect
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.types import interrupt
from pydantic import ValidationError

from deedlog.adapters import AnyMemory, blocking
from deedlog.adapters.effect_tools import ToolParameters
from deedlog.adapters.langgraph.thread_store import User, user_of
from deedlog.adapters.tool_caller import FINAL, WAITS, ToolCaller, ToolRefusal
from deedlog.effects.declaration import BoundCall, Effect
from deedlog.events import errors
from deedlog.events.async_bridge import on_own_thread
from deedlog.memory.handles import Run
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EffectState


class _Decision(msgspec.Struct, forbid_unknown_fields=True):
    """The value that a graph is resumed with.

    Unknown fields are refused: ignoring one, such as edited arguments, would approve what nobody meant to.
    """

    approval_id: str
    approved: bool
    by: str
    reason: str | None = None


class _TaskState:
    """What the tool calls of one LangGraph task share.

    They get the same resume values, so they run one at a time, and any of them may report a refused value.
    """

    def __init__(self) -> None:
        self.blocking, self.awaiting = threading.Semaphore(), asyncio.Lock()
        self.refusal: str | None = None


_tasks: WeakValueDictionary[object, _TaskState] = WeakValueDictionary()
_tasks_lock = threading.Lock()


def as_tool(mem: AnyMemory, effect: Effect, *, user: User = None, description: str | None = None) -> BaseTool:
    """Make a tool of an effect. A wait for approval, or for an unknown outcome, surfaces as an `interrupt`."""
    if not isinstance(effect, Effect):
        raise errors.InvalidInput("as_tool takes a function declared with @deedlog.effect.")
    memory, parameters = blocking(mem), ToolParameters(effect)

    def call(given: object) -> Any:
        tool_call = _ToolCall(memory, parameters, given, user)
        with tool_call.task.blocking:
            while True:
                try:
                    return tool_call.result()
                except WAITS as error:
                    tool_call.resume(interrupt(tool_call.interrupt_value(error)))

    async def acall(given: object) -> Any:
        tool_call = _ToolCall(memory, parameters, given, user, asyncio.get_running_loop())
        async with tool_call.task.awaiting:
            while True:
                try:
                    return await on_own_thread(tool_call.result)
                except WAITS as error:
                    await asyncio.to_thread(tool_call.resume, interrupt(tool_call.interrupt_value(error)))

    return _Tool(
        name=effect.name,
        description=description or inspect.cleandoc(effect.__doc__ or effect.name),
        args_schema=parameters.model,
        func=call,
        coroutine=acall,
        handle_tool_error=True,
    )


class _Tool(StructuredTool):
    """A tool that hands the model's arguments over untouched."""

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Pass them as one value: LangChain drops unknown arguments, swallows some by name, and would refuse a mask."""
        given = dict(tool_input) if isinstance(tool_input, dict) else tool_input
        if isinstance(given, dict):
            with suppress(ValidationError):
                self._parse_input(given, tool_call_id)  # Adds the call's id, if a parameter asks for it.
        return (given,), {}


class _ToolCall:
    """One call of the tool. LangGraph runs it again from the top on each resume."""

    def __init__(self, mem: Memory, parameters: ToolParameters, given: object, user: User, loop: object = None) -> None:
        config = ensure_config()
        self._name, where = parameters.effect.name, config.get("configurable", {})
        if where.get("thread_id") is None:
            raise errors.InvalidInput(
                f"{self._name} needs a graph with a checkpointer and a thread_id. Nothing was performed."
            )
        self._mem, self._thread, self._user = mem, str(where["thread_id"]), user_of(user, config)
        self._reader = runtime_of(mem).reader
        self._given = given
        self._caller = ToolCaller(self._reader, parameters, self._of_thread, [self._thread, where.get("checkpoint_ns")])
        self._run: Run | None = None
        self._key = ""
        self._asked: str | None = None
        with _tasks_lock:
            self.task = _tasks.setdefault((id(mem), self._thread, where.get("checkpoint_ns"), loop), _TaskState())

    def result(self) -> Any:
        """The effect's result. Raises ToolException with what the model may be told."""
        try:
            result = self._result()
        except ToolRefusal as refusal:
            if isinstance(refusal.__cause__, errors.Denied):
                self._finish()
            raise ToolException(str(refusal)) from refusal
        except errors.Erased as error:
            raise ToolException(
                f"This call's record has been erased. It may have been performed earlier, and was not now. {FINAL}"
            ) from error
        self._finish()
        return result

    def _result(self) -> Any:
        try:
            answer = self._caller.answer(self._given, self._run_for)
            return answer.result if answer.note is None else answer.text
        except errors.KeyConflict as error:
            # Nothing is in doubt, and an interrupt would leave no way to the call that is pending.
            raise ToolRefusal(f"{str(error).partition('; ')[0]}. That other call is still pending. {FINAL}") from error
        except (errors.ApprovalRequired, errors.RunFinished) as error:
            status = getattr(self._run and self._run.state(), "status", "running")
            if status == "running":
                raise
            self._caller.certain_state(self._key)
            raise ToolRefusal(f"Not performed: its run is {status}. {FINAL}") from error

    def _run_for(self, bound: BoundCall) -> Run:
        """The run for this call. Every branch of the thread gets the same run for the same call."""
        which = self._reader.log.identity.value_digest([self._thread, bound.key, bound.arguments])
        self._key = bound.key
        self._run = self._mem.run(f"{self._name}-{which[:16]}", conversation=self._thread, user=self._user)
        return self._run

    def _of_thread(self) -> list[EffectState]:
        return [each for each in self._mem.effects() if each.conversation == self._thread]

    def _finish(self) -> None:
        # The outcome is recorded already, and an error here would reach the model in its place.
        with suppress(errors.DeedlogError):
            if self._run is not None:
                self._run.complete()

    def interrupt_value(self, error: errors.DeedlogError) -> dict[str, Any]:
        refused = {"refused": self.task.refusal} if self.task.refusal else {}
        if isinstance(error, errors.ApprovalRequired):
            self._asked = error.approval_id
            shown = {name: getattr(error, name) for name in ("approval_id", "tool", "key", "arguments")}
            return {"kind": "approval", **shown, **refused}
        return {"kind": "waiting", "message": str(error), **refused}

    def resume(self, answer: object) -> None:
        """Apply a resume value.

        A bad one is asked for again, since an error would return on each of LangGraph's replays.
        """
        self.task.refusal = None
        try:
            self._decide(msgspec.convert(answer, _Decision))
        except msgspec.ValidationError as error:
            self.task.refusal = (
                f"The resume value is not a decision: {error!s:.200}. Nothing was decided. A decision has "
                "approval_id, approved (True or False), by and perhaps reason, and cannot change the arguments."
            )
        except errors.DeedlogError as error:
            self.task.refusal = str(error)

    def _decide(self, decision: _Decision) -> None:
        """A decision counts only for the approval that it names, so one that is sent twice approves nothing else."""
        approval = self._mem.approval(decision.approval_id)
        # Calls in one node share their resume values, so this one may be meant for another call of this thread.
        if approval.id != self._asked and getattr(self._mem.effect(approval.key), "conversation", None) != self._thread:
            raise errors.InvalidInput(f"Approval {approval.id} does not belong to this thread. Nothing was decided.")
        decide = self._mem.approve if decision.approved else self._mem.deny
        decide(approval.id, by=decision.by, reason=decision.reason)
