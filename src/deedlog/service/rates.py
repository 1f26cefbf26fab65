"""Token buckets. Only the event loop uses them."""

import time
from collections.abc import Callable
from datetime import timedelta

from deedlog.service.problems import RateLimited

_MOST_BUCKETS = 100_000


class Buckets:
    """Each holds two seconds' worth."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._size, self._clock = per_second, max(2 * per_second, 1), clock
        self._levels: dict[str, tuple[float, float]] = {}

    def take(self, name: str) -> None:
        now = self._clock()
        level, then = self._levels.get(name) or (self._size, now)
        if (level := min(level + (now - then) * self._rate, self._size)) < 1:
            raise RateLimited(
                f"That is more than {self._rate:g} requests a second. Nothing was done; slow down.",
                retry_after=timedelta(seconds=(1 - level) / self._rate),
            )
        if len(self._levels) >= _MOST_BUCKETS:
            self._levels.clear()
        self._levels[name] = (level - 1, now)
