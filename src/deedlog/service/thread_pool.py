"""The threads that run requests, shared fairly between tenants.

Each piece of work belongs to a lane, which is a tenant's name for all that a request with a token does. A lane may hold
as many threads as it leaves free, and one in any case. A thread that comes free goes to the lane that holds the fewest.

Requests that read the whole log have a narrow lane for each tenant. Python runs one thread at a time, so more of them
at once would end no sooner, and would slow every other request.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

# No tenant has either of these names.
ANONYMOUS, PROBES = "(anonymous)", "(probes)"
# The lane of the request that the current task serves.
lane: ContextVar[str] = ContextVar("lane", default=ANONYMOUS)

_WHOLE_LOG, _MOST_ON_THE_WHOLE_LOG = " (whole log)", 2

Job = tuple[str, Future[Any], Callable[[], Any]]


def whole_log_lane(tenant: str) -> str:
    return tenant + _WHOLE_LOG


class FairThreadPool(ThreadPoolExecutor):
    """An executor that divides `shared` threads between lanes. With each lane's first, there may be up to `most`."""

    def __init__(self, shared: int, most: int) -> None:
        super().__init__(most, "deedlog-request")
        self._free = shared
        self._running = Counter[str]()
        self._waiting: dict[str, deque[Job]] = {}
        self._lock = threading.Lock()
        # Starting a thread makes the event loop wait, and for long once the others are busy.
        all_started = threading.Event()
        try:
            for _ in range(shared):
                super().submit(all_started.wait)
        finally:
            all_started.set()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future, name = Future[T](), lane.get()
        with self._lock:
            self._waiting.setdefault(name, deque()).append((name, future, partial(fn, *args, **kwargs)))
            job = self._next_job()
        if job:
            super().submit(self._work, job)
        return future

    def _work(self, job: Job | None) -> None:
        while job:
            name, future, call = job
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(call())
            except BaseException as error:
                future.set_exception(error)
            with self._lock:
                self._free += 1
                self._running[name] -= 1
                if not self._running[name]:
                    del self._running[name]
                job = self._next_job()

    def _next_job(self) -> Job | None:
        full = {name for name, count in self._running.items() if count >= _MOST_ON_THE_WHOLE_LOG and _WHOLE_LOG in name}
        name = min((each for each in self._waiting if each not in full), key=self._running.__getitem__, default=None)
        if name is None or self._running[name] >= max(self._free, 1):
            return None
        job = (queue := self._waiting.pop(name)).popleft()
        if queue:
            self._waiting[name] = queue  # At the end, so that lanes with equal shares take turns.
        self._free -= 1
        self._running[name] += 1
        return job
