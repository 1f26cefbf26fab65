"""Forked child processes. They report through files, so a child killed halfway cannot leave its parent waiting."""

import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

POLL_S = 0.004


class ChildProcess:
    """A forked process that runs `work`, and is killed after `timeout_s`.

    With `leads_group`, the processes that the child has started are killed along with it.
    """

    def __init__(self, work: Callable[[], object], timeout_s: float, *, leads_group: bool = False) -> None:
        flush_output()  # Or the child would print it again.
        self.pid = os.fork()
        if not self.pid:
            _run_in_child(work, leads_group)
        if leads_group:
            with suppress(OSError):  # Both sides set it, since either may run first.
                os.setpgid(self.pid, self.pid)
        self.status: int | None = None
        self.has_timed_out = False
        self._leads_group = leads_group
        self._deadline = time.monotonic() + timeout_s

    def has_ended(self) -> bool:
        if self.status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.status = os.waitstatus_to_exitcode(status)
                self._kill_group()
            elif time.monotonic() > self._deadline:
                self.has_timed_out = True
                self.kill()
        return self.status is not None

    def wait(self) -> int:
        while not self.has_ended():
            time.sleep(POLL_S)
        return self.status or 0

    def kill(self) -> None:
        if self.status is None:
            self._kill_group()
            os.kill(self.pid, signal.SIGKILL)
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def _kill_group(self) -> None:
        if self._leads_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _run_in_child(work: Callable[[], object], leads_group: bool) -> NoReturn:
    status = 1
    gc.freeze()  # A collection would copy every inherited page, and run the parent's finalizers.
    try:
        if leads_group:
            os.setpgid(0, 0)
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        flush_output()
        os._exit(status)  # The parent's exit handlers and fixtures are not ours to run.
