"""The threads that work for one tenant: jobs that read the whole log, and the watcher that wakes its feeds."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.errors import DeedlogError, StoreUnavailable
from deedlog.events.ports import Log
from deedlog.reconciler.findings import Report, with_acknowledgement, with_findings
from deedlog.replay.reader import Progress, Reader
from deedlog.service import logs

T = TypeVar("T")
_LOOK_S = 0.25
# Under a flood of appends, feeds read in batches and leave the processor to the writers.
_REST_S = 0.02


class JobResult(Struct, Generic[T], frozen=True):
    """How a background job ended, and how many erasures the log had when it began."""

    time: datetime
    erasures: int
    value: T | None
    error: str | None


class BackgroundJob(Generic[T]):
    """One kind of work that may read the whole log. Only one runs at a time, and pages show its last result."""

    def __init__(self, name: str, reader: Reader, closing: threading.Event) -> None:
        self.share_done = 0.0
        self.result: JobResult[T] | None = None
        self._name, self._reader, self._closing = name, reader, closing
        self._running = threading.Lock()
        self._queued: dict[str, threading.Thread] = {}
        self._queueing = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._running.locked() or self.is_queued

    @property
    def is_queued(self) -> bool:
        return bool(self._queued)

    def last(self) -> JobResult[T] | None:
        """The newest result. One may quote the log, so it is dropped after an erasure."""
        if (last := self.result) and last.erasures != self._reader.erasures():
            self.result = None
        return self.result

    def run(self, work: Callable[[Progress], T]) -> T:
        self._running.acquire()
        return self._run_and_release(work)

    def _run_and_release(self, work: Callable[[Progress], T]) -> T:
        self.share_done, erasures = 0.0, 0
        try:
            erasures = self._reader.erasures()
            value = work(self._note_progress)
            self.result = JobResult(self._reader.now(), erasures, value, None)
            return value
        except Exception as error:
            logs.failure(f"{self._name} failed", error, tenant=self._reader.log.tenant)
            cause = str(error) if isinstance(error, DeedlogError) else f"The job raised {type(error).__name__}."
            self.result = JobResult(self._reader.now(), erasures, None, cause)
            raise
        finally:
            self._running.release()

    def start(self, work: Callable[[Progress], T], wait_s: float, *, queue: str | None = None) -> bool:
        """Start the work on a thread. True if it has ended within the wait.

        If other work is running, this is dropped, unless it has a `queue` label. It then runs next, once a label.
        """

        def quietly(label: str | None) -> None:
            if label is not None:
                self._running.acquire()
                with self._queueing:
                    del self._queued[label]
            with suppress(Exception):  # It is kept as the result.
                self._run_and_release(work)

        def begin(label: str | None) -> threading.Thread:
            thread = threading.Thread(target=quietly, args=(label,), name=f"deedlog-{self._name}", daemon=True)
            thread.start()
            return thread

        if self._running.acquire(blocking=False):
            thread = begin(None)
        elif queue is None:
            return self.wait(wait_s)
        else:
            with self._queueing:
                thread = self._queued[queue] = self._queued.get(queue) or begin(queue)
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


class ReconcileJob(BackgroundJob[Report]):
    """Reconciling. Its last result is the report that any process has `saved`, unless this server has a newer one."""

    def __init__(self, reader: Reader, closing: threading.Event, saved: Callable[[], Report | None]) -> None:
        super().__init__("reconcile", reader, closing)
        self._saved = saved

    def last(self) -> JobResult[Report] | None:
        own, saved = super().last(), self._saved()
        if saved and saved.time:
            has_failed = own and own.value is None and own.time >= saved.time
            is_unsaved = own and own.value is not None and (own.value.time or own.time) > saved.time
            if not has_failed and not is_unsaved:
                return JobResult(saved.time, self._reader.erasures(), saved, None)
        if own and own.value is not None:
            found = [with_acknowledgement(self._reader, each) for each in own.value.findings]
            return replace(own, value=with_findings(own.value, found))
        return own


class LogWatcher:
    """Wakes a tenant's feeds when its log has grown. One thread serves them all, and only while there are any."""

    def __init__(self, log: Log, closing: threading.Event) -> None:
        self._log, self._closing = log, closing
        self._head = -1
        self._moved = asyncio.Event()
        self._waiting = 0
        self._is_watched = False

    async def wait_past(self, seq: int, timeout_s: float) -> None:
        """Wait until the log has grown past `seq`. It may return early."""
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
                        loop.call_soon_threadsafe(self._wake, head := now)
                        time.sleep(_REST_S)
                    self._log.wait(head, _LOOK_S)
            except DeedlogError:
                time.sleep(_LOOK_S)  # The feeds meet the same error, and end.
            loop.call_soon_threadsafe(self._stop_watching)

    def _wake(self, head: int) -> None:
        self._head, moved, self._moved = head, self._moved, asyncio.Event()
        moved.set()

    def _stop_watching(self) -> None:
        self._is_watched = False
        self._wake(-1)
