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


class Chore(Generic[T]):
    def __init__(self, name: str, reader: Reader, closing: threading.Event) -> None:
        self.share_done = 0.0
        self._name, self._reader, self._closing = name, reader, closing
        self._running = threading.Lock()
        self._last: Finished[T] | None = None

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def last(self) -> Finished[T] | None:
        """A result may quote the log, so an erasure takes it too."""
        if (last := self._last) and last.erasures != self._reader.erasures():
            self._last = None
        return self._last

    def run(self, work: Callable[[Progress], T]) -> T:
        with self._running:
            self.share_done, erasures = 0.0, self._reader.erasures()
            try:
                value = work(self._note_progress)
            except Exception as error:
                logs.failure(f"{self._name} failed", error, tenant=self._reader.log.tenant)
                cause = str(error) if isinstance(error, DeedlogError) else f"It raised {type(error).__name__}."
                self._last = Finished(self._reader.now(), erasures, None, cause)
                raise
            self._last = Finished(self._reader.now(), erasures, value, None)
            return value

    def start(self, work: Callable[[Progress], T], wait_s: float) -> bool:
        """Unless one is running. True if it has ended within the wait."""

        def quietly() -> None:
            with suppress(Exception):  # It is kept as the result.
                self.run(work)

        if self.is_running:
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
