"""Waiting before something that failed is tried again."""

import time

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0


class Pause:
    """Twice as long after each failure in a row."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self._length_s = self._until = 0.0

    def begin(self, cause: str) -> None:
        self._length_s = min(max(_FIRST_PAUSE_S, self._length_s * 2), _LONGEST_PAUSE_S)
        self.cause, self._until = cause, time.monotonic() + self._length_s

    def end(self) -> None:
        self.cause, self._length_s, self._until = None, 0.0, 0.0

    def lasts(self) -> bool:
        return time.monotonic() < self._until
