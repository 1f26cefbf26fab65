"""Runs blocking code on a thread of its own, and the awaitables that it meets on the caller's loop.

A thread of its own, not a pool's: an effect may wait long, and may itself need the pool.
"""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from deedlog.events.awaiting import awaiter

T = TypeVar("T")

_WIND_DOWN_S = 5.0


class _Bridge:
    def __init__(self) -> None:
        self.task: asyncio.Task[Any] | None = None
        self.is_cancelled = False
        self._loop = asyncio.get_running_loop()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise asyncio.CancelledError

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        """Returns only once the task has really ended, since that is what "the caller returned" claims."""
        ended = threading.Event()

        def start() -> None:
            self.task = asyncio.ensure_future(awaitable)
            self.task.add_done_callback(lambda _: ended.set())
            if self.is_cancelled:
                self.task.cancel()

        self._loop.call_soon_threadsafe(start)
        while not ended.wait(0.5):
            if self._loop.is_closed():
                raise asyncio.CancelledError
        task, self.task = self.task, None
        return task.result() if task else None


async def on_own_thread(work: Callable[[], T]) -> T:
    bridge, outcome = _Bridge(), concurrent.futures.Future[T]()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        awaiter.set(bridge)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # Not a daemon: an effect in flight gets to record how it ended before the process exits.
    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="deedlog-call").start()
    waiting = asyncio.wrap_future(outcome)
    waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        await asyncio.wait([waiting])
    except asyncio.CancelledError:
        bridge.is_cancelled = True
        if task := bridge.task:
            task.cancel()
            await asyncio.wait([waiting], timeout=_WIND_DOWN_S)
        raise
    return outcome.result()
