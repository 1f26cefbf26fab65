"""Wakes a tenant's feeds when its log has grown. One thread watches for all of them, and only while there are any."""

import asyncio
import threading
import time
from contextlib import suppress

from deedlog.events.errors import DeedlogError
from deedlog.events.ports import Log

_LOOK_S = 0.25
# Under a flood of appends, feeds read in batches and leave the processor to the writers.
_REST_S = 0.02


class Watch:
    def __init__(self, log: Log, closing: threading.Event) -> None:
        self._log, self._closing = log, closing
        self._head = -1
        self._moved = asyncio.Event()
        self._waiting = 0
        self._is_watched = False

    async def wait_past(self, seq: int, timeout_s: float) -> None:
        """It may return early."""
        if self._head > seq:
            return
        self._waiting += 1
        try:
            self._ensure_watched()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await self._moved.wait()
        finally:
            self._waiting -= 1

    def _ensure_watched(self) -> None:
        if not self._is_watched:
            self._is_watched, loop = True, asyncio.get_running_loop()
            threading.Thread(target=self._watch, args=(loop,), name="deedlog-watch", daemon=True).start()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        head = self._head
        with suppress(RuntimeError):  # The loop has closed.
            try:
                while self._waiting and not self._closing.is_set():
                    if (now := self._log.head().seq) != head:
                        loop.call_soon_threadsafe(self._ring, head := now)
                        time.sleep(_REST_S)
                    self._log.wait(head, _LOOK_S)
            except DeedlogError:
                time.sleep(_LOOK_S)  # The feeds meet the same error, and end.
            loop.call_soon_threadsafe(self._stand_down)

    def _ring(self, head: int) -> None:
        self._head, moved, self._moved = head, self._moved, asyncio.Event()
        moved.set()

    def _stand_down(self) -> None:
        self._is_watched = False
        self._ring(-1)
