"""Work that reads the whole log. One of each kind runs at a time, and pages show its last result."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

from deedlog.events.errors import DeedlogError, StoreUnavailable
from deedlog.replay.reader import Progress, Reader
from deedlog.service import logs

T = TypeVar("T")


class Finished(Struct, Generic[T], frozen=True):
    time: datetime
    erasures: int
    value: T | None
    error: str | None


class BackgroundJob(Generic[T]):
    def __init__(self, name: str, reader: Reader, closing: threading.Event, kept: Finished[T] | None = None) -> None:
        self.share_done = 0.0
        self._name, self._reader, self._closing = name, reader, closing
        self._running = threading.Lock()
        self.kept = kept

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def last(self) -> Finished[T] | None:
        """A result may quote the log, so an erasure takes it too."""
        if (last := self.kept) and last.erasures != self._reader.erasures():
            self.kept = None
        return self.kept

    def run(self, work: Callable[[Progress], T]) -> T:
        self._running.acquire()
        return self._run_and_release(work)

    def _run_and_release(self, work: Callable[[Progress], T]) -> T:
        self.share_done, erasures = 0.0, 0
        try:
            erasures = self._reader.erasures()
            value = work(self._note_progress)
            self.kept = Finished(self._reader.now(), erasures, value, None)
            return value
        except Exception as error:
            logs.failure(f"{self._name} failed", error, tenant=self._reader.log.tenant)
            cause = str(error) if isinstance(error, DeedlogError) else f"It raised {type(error).__name__}."
            self.kept = Finished(self._reader.now(), erasures, None, cause)
            raise
        finally:
            self._running.release()

    def start(self, work: Callable[[Progress], T], wait_s: float) -> bool:
        """Unless one is running. True if it has ended within the wait."""

        def quietly() -> None:
            with suppress(Exception):  # It is kept as the result.
                self._run_and_release(work)

        if not self._running.acquire(blocking=False):
            return self.wait(wait_s)
        (thread := threading.Thread(target=quietly, name=f"deedlog-{self._name}", daemon=True)).start()
        thread.join(wait_s)
        return not thread.is_alive()

    def wait(self, timeout_s: float) -> bool:
        if has_ended := self._running.acquire(timeout=timeout_s):
            self._running.release()
        return has_ended

    def _note_progress(self, done: int, total: int) -> None:
        self.share_done = done / total if total else 0.0
        if self._closing.is_set():
            raise StoreUnavailable("The server is shutting down.")
