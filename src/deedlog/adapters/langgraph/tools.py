"""An effect as a LangChain tool. Only deedlog's own approval, bound to the exact arguments, lets it run."""

import asyncio
import inspect
import threading
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.types import interrupt
from pydantic import create_model

from deedlog.adapters.langgraph.users import User, user_of
from deedlog.adapters.memories import AnyMemory, blocking
from deedlog.aio.handles import Run as AsyncRun
from deedlog.effects.effect import Effect
from deedlog.events import errors
from deedlog.events.salvage import salvage
from deedlog.memory.memory import Memory

# Trying again under another key must never look like the way out, so these stop the graph.
_NEEDS_SOMEONE = (errors.ApprovalRequired, errors.OutcomeUnknown, errors.ProviderUnavailable, errors.WitnessUnavailable)
# These are final, and the model is told.
_REFUSED = (errors.Denied, errors.KeyConflict, errors.Erased, errors.NotPerformed, errors.InvalidInput)

Lock = TypeVar("Lock")
_turns: WeakValueDictionary[object, Any] = WeakValueDictionary()
_turns_lock = threading.Lock()


def as_tool(mem: AnyMemory, effect: Effect, *, user: User = None, description: str | None = None) -> BaseTool:
    """A wait for approval, or for an unknown outcome to be settled, surfaces as an `interrupt`."""
    if not isinstance(effect, Effect):
        raise errors.InvalidInput("as_tool takes a function declared with @deedlog.effect.")
    memory = blocking(mem)

    def call(**arguments: Any) -> Any:
        job = _Job(memory, effect, arguments, user, ensure_config())
        with job.turn(threading.Semaphore):
            while True:
                try:
                    return job.finish(job.run.call(effect, **job.arguments))
                except (*_NEEDS_SOMEONE, *_REFUSED) as error:
                    job.take(interrupt(job.question(error)))

    async def acall(**arguments: Any) -> Any:
        job = _Job(memory, effect, arguments, user, ensure_config())
        async with job.turn(asyncio.Lock):
            while True:
                try:
                    return await asyncio.to_thread(job.finish, await AsyncRun(job.run).call(effect, **job.arguments))
                except (*_NEEDS_SOMEONE, *_REFUSED) as error:
                    question = await asyncio.to_thread(job.question, error)
                    await asyncio.to_thread(job.take, interrupt(question))

    return StructuredTool(
        name=effect.name,
        description=description or inspect.cleandoc(effect.__doc__ or effect.name),
        args_schema=create_model(effect.name, **_fields(effect)),
        func=call,
        coroutine=acall,
        handle_tool_error=True,
    )


class _Job:
    """One call of the tool. LangGraph runs it again from the top on each resume."""

    def __init__(
        self, mem: Memory, effect: Effect, arguments: dict[str, Any], user: User, config: RunnableConfig
    ) -> None:
        given = config.get("configurable", {})
        if given.get("thread_id") is None:
            raise errors.InvalidInput(
                f"{effect.name} needs a graph with a checkpointer and a thread_id. Nothing was performed."
            )
        self.arguments = salvage(arguments)
        self._mem, self._thread = mem, str(given["thread_id"])
        # One run for the same call, from whichever branch of the thread it comes.
        which = mem._parts.reader.log.identity.value_digest([self._thread, self.arguments])
        self.run = mem.run(f"{effect.name}-{which[:16]}", conversation=self._thread, user=user_of(user, config))
        self._asked: str | None = None
        self._task = (id(mem), self._thread, given.get("checkpoint_ns"))

    def turn(self, kind: type[Lock]) -> Lock:
        """The calls of one task share its answers, so they take turns."""
        with _turns_lock:
            turn: Lock = _turns.setdefault((kind, self._task), kind())
        return turn

    def finish(self, result: Any) -> Any:
        with suppress(errors.Erased, errors.RunFinished):
            self.run.complete()
        return result

    def question(self, error: errors.DeedlogError) -> dict[str, Any]:
        if isinstance(error, errors.ApprovalRequired):
            self._asked = error.approval_id
            shown = {name: getattr(error, name) for name in ("approval_id", "tool", "key", "arguments")}
            return {"kind": "approval", **shown}
        if isinstance(error, _NEEDS_SOMEONE):
            return {"kind": "waiting", "message": str(error)}
        if isinstance(error, errors.Denied):
            self.finish(None)
        advice = "" if isinstance(error, errors.NotPerformed) else " Do not try it another way; tell the user."
        raise ToolException(f"{str(error).partition('; ')[0].removesuffix('.')}.{advice}") from error

    def take(self, answer: object) -> None:
        """A decision counts only for the approval that it names, so one that is sent twice approves nothing else."""
        if not isinstance(answer, dict) or not isinstance(answer.get("approved"), bool):
            return
        # A bad answer is passed over, and asked for again: it is replayed on every later resume.
        with suppress(errors.NotFound, errors.AlreadyDecided, errors.InvalidInput, errors.Erased):
            approval = self._mem.approval(answer.get("approval_id", ""))
            # Calls in one node share their answers, so it may be meant for another call of this thread.
            if (
                approval.id == self._asked
                or getattr(self._mem.effect(approval.key), "conversation", None) == self._thread
            ):
                decide = self._mem.approve if answer["approved"] else self._mem.deny
                decide(approval.id, by=answer.get("by", ""), reason=answer.get("reason"))


def _fields(effect: Effect) -> dict[str, Any]:
    hints = get_type_hints(effect._function, include_extras=True)
    return {
        each.name: (hints.get(each.name, Any), ... if each.default is each.empty else each.default)
        for each in effect.signature.parameters.values()
        # A default that is an object, such as a client, is no argument.
        if each.kind is not each.VAR_KEYWORD and (each.default is each.empty or salvage(each.default) == each.default)
    }
