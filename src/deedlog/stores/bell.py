from threading import Condition

from deedlog.stores import forking


class Bell:
    """Wakes this process's subscribers when the log has grown."""

    def __init__(self) -> None:
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._rung = Condition()
        self._listeners = 0
        self._seq = 0

    def ring(self, seq: int) -> None:
        self._seq = seq
        if self._listeners:
            with self._rung:
                self._rung.notify_all()

    def wait(self, after: int, timeout_s: float) -> None:
        with self._rung:
            self._listeners += 1
            try:
                if self._seq <= after:
                    self._rung.wait(timeout_s)
            finally:
                self._listeners -= 1
                # Each ring ends one round of waiting, so a log that was put back cannot make this spin.
                if not self._listeners:
                    self._seq = min(self._seq, after)
