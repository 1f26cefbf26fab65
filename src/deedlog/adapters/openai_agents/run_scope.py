"""What the protected tools of one Agents SDK run share: whose run it is, its turn, and the error that stops it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from deedlog.adapters.protection import Protection, ToolCall
from deedlog.adapters.tool_caller import ToolRefusal
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.errors import OutcomeUnknown
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run

T = TypeVar("T")

current_scope: ContextVar["RunScope | None"] = ContextVar("deedlog_run_scope", default=None)
# While an agent runs as a tool: the outermost call that it runs for.
outer_call: ContextVar["ModelCall | None"] = ContextVar("deedlog_outer_call", default=None)


class ModelCall(NamedTuple):
    """A function call as a model wrote it. `arguments` is JSON, unless the model got that wrong."""

    id: str
    name: str
    arguments: str

    @classmethod
    def of(cls, item: Any) -> "ModelCall":
        fields = item if isinstance(item, dict) else vars(item)
        return cls(fields.get("call_id") or "", fields.get("name") or "", fields.get("arguments") or "")


class ReachedCall(NamedTuple):
    """A protected call whose tool has not been invoked yet, with the approval that it waits for, if any."""

    protection: Protection
    call: ToolCall
    made: ModelCall
    approval: str | None
    outer: ModelCall | None


class RunScope:
    """One run, together with the runs of the agents that it uses as tools.

    `place` gives the fields of a `ToolCall` that say where it is made. `run` is set under `DeedlogSession.run`.
    """

    def __init__(
        self,
        mem: Memory | None,
        conversation: str | None,
        place: Callable[[], Awaitable[dict[str, Any]]],
        run: Run | None = None,
    ) -> None:
        self.mem, self.conversation, self.place, self.run = mem, conversation, place, run
        self.pauses_every_call = False
        self.reached: dict[tuple[str, str], ReachedCall] = {}  # By the call's id and the tool's name.
        self.is_closed = False
        self._calls: list[asyncio.Task[Any]] = []
        self._stop: Exception | None = None
        self._is_cut_off = False

    async def call(self, work: Callable[[], T]) -> T:
        """Do a protected tool's work on its own thread. An error ends the run, however the SDK handles it."""

        async def noting_errors() -> T:
            with self.stopping_on_errors():
                return await on_own_thread(work)

        self._calls.append(task := asyncio.create_task(noting_errors()))
        # When one of several calls raises, the SDK cancels the others. Each should get to ask for its approval.
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._is_cut_off = True
            raise

    async def around(self, running: Callable[[], Awaitable[T]]) -> T:
        """Run the Runner in this scope. If a protected tool failed, raise that error unwrapped."""
        token = current_scope.set(self)
        try:
            result = await running()
        except Exception:
            await asyncio.gather(*self._calls, return_exceptions=True)
            if self._stop is not None:
                self.raise_if_stopped()  # The SDK has wrapped it in an error of its own.
            raise
        else:
            if self._calls:
                await asyncio.gather(*self._calls, return_exceptions=True)
            self.raise_if_stopped()
            return result
        finally:
            current_scope.reset(token)
            for task in self._calls:
                task.cancel()
            self._calls, self._stop, self._is_cut_off = [], None, False

    @contextmanager
    def stopping_on_errors(self) -> Iterator[None]:
        try:
            yield
        except ToolRefusal:
            raise
        except Exception as error:
            self._stop = self._stop or error
            raise

    def raise_if_stopped(self) -> None:
        if self._stop is None and self._is_cut_off:
            self._stop = OutcomeUnknown(
                "A protected tool was cancelled or timed out while its call went on. Run it again for the outcome."
            )
        if self._stop is not None:
            raise self._stop from self._stop.__cause__
