"""The thread that builds a search index in the background."""

import logging
import os
import threading
import time
from collections.abc import Callable

from deedlog.events.errors import DeedlogError
from deedlog.events.values import describe
from deedlog.storage import fork_safety

# The search that woke the builder goes first, and a short command ends before the builder has begun.
_START_AFTER_S = 0.25
_LEAVE_TO_OTHERS_S = 1.0
_LONGEST_REST_S = 0.2
_WAIT_FOR_TURN_S = 0.5  # Then it goes ahead, since the other builder's store may have stalled.
_WAIT_ON_STOP_S = 5.0

# From how far the index was last seen to have got, to how far it is now and whether someone else is building it.
# None says that it is complete.
Step = Callable[[int | None], tuple[int, bool] | None]

# The builders of all tenants take turns, since they would otherwise fill each other's rests.
_turn = threading.Lock()


def _reset_in_child() -> None:
    global _turn
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_reset_in_child)


class IndexBuilder:
    """Takes short steps in one thread until the index is complete, however often it is woken.

    After each step it rests for as long as it has computed, so that the process's other threads stay quick. It stands
    back while another process builds the same index. `failure` says why it last gave up; waking it tries again.
    """

    def __init__(self, step: Step) -> None:
        self.failure: str | None = None
        self._step = step
        self._is_closed = False
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        with self._lock:
            if not self._is_closed and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="deedlog-index", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._is_closed = True
        self._stopped.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(_WAIT_ON_STOP_S)

    def _run(self) -> None:
        reached, pause_s = None, _START_AFTER_S
        try:
            while not self._stopped.wait(pause_s) and (stepped := self._take_turn(reached)):
                reached, is_shared = stepped
                pause_s = _LEAVE_TO_OTHERS_S if is_shared else 0.001
            self.failure = None
        except Exception as error:
            if not self._is_closed:
                cause = str(error) if isinstance(error, DeedlogError) else describe(error)
                if (failure := f"Indexing in the background has stopped. {cause}") != self.failure:
                    logging.getLogger("deedlog").warning("%s", failure)
                self.failure = failure

    def _take_turn(self, reached: int | None) -> tuple[int, bool] | None:
        has_turn, began = _turn.acquire(timeout=_WAIT_FOR_TURN_S), time.thread_time()
        try:
            if stepped := self._step(reached):
                self._stopped.wait(min(time.thread_time() - began, _LONGEST_REST_S))
            return stepped
        finally:
            if has_turn:
                _turn.release()
