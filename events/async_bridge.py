"""The bridge from asyncio to deedlog's blocking code.

A call runs on a thread, and the awaitables that it meets run on the caller's loop. The thread is its own and not a
pool's, because an effect may wait long, and may itself need the pool.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from deedlog.events.callbacks import awaiter

T = TypeVar("T")


class _Bridge:
    """The `Awaiter` of one call. It passes the caller's cancellation on to the thread."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._is_cancelled = False
        self._cancellable: asyncio.Future[Any] | None = None

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._cancellable is not None:
            self._cancellable.cancel()

    def raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise asyncio.CancelledError

    def wait_for(self, awaitable: Awaitable[Any], *, shielded: bool) -> Any:
        ended, tasks = threading.Event(), list[asyncio.Future[Any]]()

        def start() -> None:
            awaiter.set(None)  # Blocking calls that the task makes are not ours.
            tasks.append(task := asyncio.ensure_future(awaitable))
            task.add_done_callback(lambda _: ended.set())
            if not shielded:
                self._cancellable = task
                if self._is_cancelled:
                    task.cancel()

        try:
            self.loop.call_soon_threadsafe(start)
        except RuntimeError:  # The loop has closed.
            getattr(awaitable, "close", lambda: None)()
            raise asyncio.CancelledError from None
        while not ended.wait(0.1):
            if self.loop.is_closed():
                raise asyncio.CancelledError
        return tasks[0].result()


async def on_own_thread(work: Callable[[], T]) -> T:
    """Run blocking work on a new thread, and wait for its result."""
    bridge, ended = _Bridge(), asyncio.Event()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        awaiter.set(bridge)
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            bridge.loop.call_soon_threadsafe(ended.set)

    # Not a daemon: the process waits for an effect in flight.
    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="deedlog-call").start()
    try:
        await ended.wait()
    except asyncio.CancelledError:
        bridge.cancel()
        raise
    if errors:
        raise errors[0]
    return results[0]
