"""A time limit for the application's functions that the reconciler calls, so that one which hangs cannot stall it."""

import contextvars
import threading
import time
from collections.abc import AsyncIterable, Callable, Iterable
from concurrent.futures import Future, wait
from datetime import timedelta
from functools import partial, wraps
from queue import SimpleQueue
from typing import Any

from deedlog.events.callbacks import resolve

Job = Callable[[], None]


class TimedOut(TimeoutError):
    """A function has given no answer in time. It may still be running."""


class TimeLimit:
    """Calls functions on a thread of its own, and leaves that thread behind if one of them hangs.

    The limit is on silence: a function that gives its items one by one, such as a listing, has it anew for each.
    """

    def __init__(self, limit: timedelta) -> None:
        self._limit_s = limit.total_seconds()
        self._jobs: SimpleQueue[Job | None] | None = None
        self._heard_at = 0.0
        self._needs_callers_thread = False

    def value(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """The function's result. Raises TimedOut."""
        return self._call(lambda: resolve(function(argument)))

    def limited(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function under this limit. A result that is read lazily comes as a list."""

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._call(lambda: self._read(resolve(function(*args, **kwargs))))

        return call

    def close(self) -> None:
        if jobs := self._jobs:
            self._jobs = None
            jobs.put(None)

    def _call(self, work: Callable[[], Any]) -> Any:
        if self._needs_callers_thread:
            return work()
        try:
            return self._on_own_thread(work)
        except Exception as error:
            # A `sqlite3` connection refuses every thread but its maker's. Reading again does no harm.
            if "can only be used in that same thread" not in str(error):
                raise
        self._needs_callers_thread = True
        return work()

    def _on_own_thread(self, work: Callable[[], Any]) -> Any:
        if self._jobs is None:
            self._jobs = SimpleQueue()
            # A pool's threads would keep the process from ending.
            threading.Thread(target=_serve, args=(self._jobs,), name="deedlog-ask", daemon=True).start()
        answer, self._heard_at = Future[Any](), time.monotonic()
        self._jobs.put(partial(contextvars.copy_context().run, _answer, answer, work))
        while (left_s := self._heard_at + self._limit_s - time.monotonic()) > 0:
            if wait([answer], min(left_s, threading.TIMEOUT_MAX)).done:
                return answer.result()
        self.close()
        raise TimedOut(f"no answer within its `timeout` of {self._limit_s:g} s")

    def _read(self, found: Any) -> Any:
        async def read_async() -> list[Any]:
            return [self._hear(item) async for item in found]

        if isinstance(found, AsyncIterable):
            return resolve(read_async())
        is_lazy = isinstance(found, Iterable) and not isinstance(found, list | dict | str)
        return [self._hear(item) for item in found] if is_lazy else found

    def _hear(self, item: Any) -> Any:
        self._heard_at = time.monotonic()
        return item


def _serve(jobs: "SimpleQueue[Job | None]") -> None:
    while job := jobs.get():
        job()


def _answer(answer: Future[Any], work: Callable[[], Any]) -> None:
    try:
        answer.set_result(work())
    except BaseException as error:
        answer.set_exception(error)
