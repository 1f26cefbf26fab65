"""One sync for many sessions, on a thread that waits for them. A pool's thread costs as much again as the commit."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from agents.memory.session import await_session_mutation

from deedlog.events.envelope import Batch
from deedlog.stores import forking
from deedlog.writer.writer import Writer

_IDLE_S = 1.0


class _Request(NamedTuple):
    """Without a batch, it only waits for those before it."""

    batch: Batch | None
    ended: "asyncio.Future[None]"


class Committer:
    """For batches that have no key and expect no version, and so are committed unless the store fails."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._waiting: SimpleQueue[_Request] = SimpleQueue()
        self._lock = threading.Lock()
        self._is_running = False

    async def commit(self, batch: Batch) -> None:
        try:
            await self._ask(batch)
        except asyncio.CancelledError:
            # The SDK counts on a cancelled write being over by the time that it hears of it.
            with suppress(Exception):
                await await_session_mutation(self._ask(None))
            raise

    def _ask(self, batch: Batch | None) -> "asyncio.Future[None]":
        request = _Request(batch, asyncio.get_running_loop().create_future())
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._serve, name="deedlog-sessions", daemon=True).start()
                self._is_running = True
            self._waiting.put(request)
        return request.ended

    def _serve(self) -> None:
        while group := self._next_group():
            error = None
            try:
                if batches := [each.batch for each in group if each.batch is not None]:
                    self._writer.submit(batches)
            except BaseException as caught:
                error = caught
            by_loop = defaultdict(list)
            for each in group:
                by_loop[each.ended.get_loop()].append(each)
            for loop, requests in by_loop.items():
                with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                    loop.call_soon_threadsafe(_answer, requests, error)

    def _next_group(self) -> list[_Request]:
        """Empty once the thread has been idle, and is to end."""
        try:
            group = [self._waiting.get(timeout=_IDLE_S)]
        except Empty:
            group = []
        with self._lock:
            group += (self._waiting.get() for _ in range(self._waiting.qsize()))
            self._is_running = bool(group)
        return group


def _answer(requests: Sequence[_Request], error: BaseException | None) -> None:
    for _, ended in requests:
        if not ended.done():
            ended.set_result(None) if error is None else ended.set_exception(error)
