"""Fairness between processes.

SQLite's write lock has no queue: whoever has just released it tends to get it again, and others
starve. A writer that waits for it holds the turnstile, and every writer has to pass the turnstile
first. Safety never depends on this, so a stopped process can hold the others up only briefly.
"""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deedlog.stores import forking

_PATIENCE_S = 2.0
_POLL_S = 0.0005


class Turnstile:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._descriptor: int | None = None
        forking.reset_after_fork(self)

    def is_clear(self) -> bool:
        clear = self._try_to_enter()
        self._leave()
        return clear

    def pass_through(self, take_write_lock: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        try:
            while not self._try_to_enter() and time.monotonic() < deadline:
                time.sleep(_POLL_S)
            take_write_lock()
        finally:
            self._leave()

    def _try_to_enter(self) -> bool:
        if self._path is None:
            return True
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            self.close()
        return True

    def _leave(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)

    # A child that kept the descriptor would share its parent's place in the queue.
    reset_in_child = close

    __del__ = close
