"""Which calls are the same, for a host that says nothing of the user's turns.

A call stays in its turn until a host has been handed its final answer, and for a window after that. So a retry after a
crash or a time-out finds the first call however late it comes, and a person can still ask for the same again later.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct

from deedlog.events.clock import later
from deedlog.events.control_events import CallAnswered
from deedlog.events.errors import VersionConflict
from deedlog.memory.runtime import Runtime

SAME_CALL_WITHIN = timedelta(minutes=10)


class Turn(Struct, frozen=True):
    """The turn of the `call` with that digest. `number` counts the earlier ones, and `ends_at` is set once answered."""

    call: str
    number: int
    ends_at: datetime | None = None


class CallTurns:
    """Reads and records the turns of calls. It is safe to share between threads and processes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # A host may repeat a call between getting its answer and that being recorded.
        self._locks = [threading.Lock() for _ in range(256)]

    def now(self) -> datetime:
        return self._runtime.reader.now()

    def current(self, call: str, window: timedelta) -> Turn:
        reader = self._runtime.reader
        with self._lock_of(call):
            answered = next(reader.stream_newest_first(reader.stream_id("answer", call), 1), None)
        is_over = not answered or not window or getattr(answered.body, "is_wanted_again", False)
        if answered and not is_over and reader.now() < (ends_at := later(answered.time, window)):
            return Turn(call, answered.version - 1, ends_at)
        return Turn(call, answered.version if answered else 0)

    def answer(self, turn: Turn, user: str | None, hand_over: Callable[[], bool]) -> None:
        """Hand the host a final answer. If that succeeds, and is the turn's first, the window begins."""
        with self._lock_of(turn.call), suppress(VersionConflict):
            if hand_over() and turn.ends_at is None:
                stream = self._runtime.reader.stream_id("answer", turn.call)
                self._runtime.writer.append([CallAnswered(call=turn.call, user=user)], expected={stream: turn.number})

    def end(self, turn: Turn, user: str | None) -> None:
        """End an answered turn before its window does, because the call is wanted once more."""
        reader = self._runtime.reader
        with suppress(VersionConflict):
            if turn.ends_at and reader.now() < turn.ends_at:
                ended = CallAnswered(call=turn.call, user=user, is_wanted_again=True)
                self._runtime.writer.append([ended], expected={reader.stream_id("answer", turn.call): turn.number + 1})

    def _lock_of(self, call: str) -> threading.Lock:
        return self._locks[hash(call) % len(self._locks)]
