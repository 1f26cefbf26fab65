"""One call of the Runner, from a saved state to the next. The Runner sees it as its session."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from agents import TResponseInputItem
from agents.memory.session import SessionABC
from agents.memory.session_settings import SessionSettings

from deedlog.adapters.openai_agents import history
from deedlog.adapters.openai_agents.saving import Position, Saves
from deedlog.events import values
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.errors import OutcomeUnknown
from deedlog.events.messages import Message
from deedlog.memory.handles import Run

T = TypeVar("T")

current: ContextVar["Stretch | None"] = ContextVar("deedlog_stretch", default=None)


class Stretch(SessionABC):
    """It holds items back, unmasked, so the SDK finds the tail that it expects and a kill leaves no part of them."""

    def __init__(self, saves: Saves, run: Run, at: Position, given: list[Message], settings: SessionSettings | None):
        self.session_id, self.session_settings = saves.session_id, settings
        self.items: list[Message] = []
        self._saves, self._run, self._at, self._given = saves, run, at, given
        self._awaits_input = at.state is None
        self._calls: list[asyncio.Task[Any]] = []
        self._stop: Exception | None = None
        self._is_cut_off = False

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = history.limit_of(limit, self.session_settings)
        if (window := self._take_history_window()) is not None:
            window.limit = limit
        # Later reads are of the tail, to check the Runner's own writes.
        found = self.items
        if self._awaits_input:
            found = await asyncio.to_thread(self._saves.earlier_items, self._at, limit)
        return cast("list[TResponseInputItem]", found[0 if limit is None else max(len(found) - limit, 0) :])

    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        # An agent that is used as a tool turns errors into text. This comes before a model could be shown that.
        self._raise_if_stopped()
        copies = [values.snapshot(item, f"items[{index}]") for index, item in enumerate(items)]
        if not self._awaits_input:
            self.items += copies
            return
        self._awaits_input = False
        if not self._at.version:
            await asyncio.to_thread(self._saves.begin, self._at, copies, self._given)

    async def pop_item(self) -> TResponseInputItem | None:
        return cast("TResponseInputItem", self.items.pop()) if self.items else None

    async def clear_session(self) -> None:
        self.items.clear()

    async def call(self, work: Callable[[Run], T]) -> T:
        """An error of `work` ends the stretch, whatever the SDK makes of it."""

        async def noting_errors() -> T:
            try:
                return await on_own_thread(lambda: work(self._run))
            except Exception as error:
                self._stop = self._stop or error
                raise

        self._calls.append(task := asyncio.create_task(noting_errors()))
        # When one of several calls raises, the SDK cancels the others. Each should get to ask for its approval.
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._is_cut_off = True
            raise

    async def around(self, running: Callable[[], Awaitable[T]]) -> T:
        token = current.set(self)
        try:
            result = await running()
        except Exception:
            await asyncio.gather(*self._calls, return_exceptions=True)
            if self._stop is not None:
                self._raise_if_stopped()  # The SDK has wrapped it in an error of its own.
            raise
        else:
            self._raise_if_stopped()
            return result
        finally:
            current.reset(token)
            for task in self._calls:
                task.cancel()

    def _raise_if_stopped(self) -> None:
        if self._stop is not None:
            raise self._stop from self._stop.__cause__
        if self._is_cut_off:
            raise OutcomeUnknown(
                "An effect's tool was cancelled or timed out while its call went on. Run it again for the outcome."
            )
