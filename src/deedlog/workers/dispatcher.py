"""The worker's loop: it follows the log, and hands each run that is due to a thread."""

import contextvars
import logging
import os
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from queue import SimpleQueue
from typing import TYPE_CHECKING

from deedlog.decisions.worker_rules import pause_after
from deedlog.effects.workflow import Workflow
from deedlog.events import codec, control_events, effect_events
from deedlog.events.callbacks import awaiter, refuse_inside_event_loop
from deedlog.events.clock import backoff, check_span, later
from deedlog.events.envelope import Head
from deedlog.events.errors import Erased, InvalidInput, StoreError, StoreUnavailable
from deedlog.events.framework_events import TurnRecorded
from deedlog.events.values import describe
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.run_state import RunState
from deedlog.workers.adoption import Adoption
from deedlog.workers.agenda import RUN_NEWS, Agenda
from deedlog.workers.execution import Execution

if TYPE_CHECKING:
    from deedlog import aio

_LONGEST_WAIT_S = 0.25
_BUSY_WAIT_S = 0.02
_MARK_EVERY_S = 10.0
_NEWS = frozenset(
    name
    for name, kind in codec.BODY_TYPES.items()
    if issubclass(kind, (*RUN_NEWS, effect_events.EffectBody, control_events.SwitchBody, TurnRecorded))
)

_logger = logging.getLogger("deedlog.worker")


class Worker:
    """Carries out the runs of some workflows, up to `concurrency` at once. Any number of workers may share a store.

    A worker holds a run's lease while it works on it. If it dies, a worker on the same host takes the run over at once,
    and any other after `lease`. With `retry_now`, runs that have failed are tried again without waiting.
    """

    def __init__(
        self,
        mem: "Memory | aio.Memory",
        workflows: Iterable[Workflow],
        *,
        concurrency: int = 8,
        lease: timedelta = timedelta(seconds=60),
        retry_now: bool = False,
    ) -> None:
        self._runtime = runtime_of(mem)
        self._mem, self._reader = Memory(self._runtime), self._runtime.reader
        self._workflows: dict[str, Workflow] = {}
        for each in workflows:
            if not isinstance(each, Workflow):
                raise InvalidInput(f"A worker takes functions declared with @deedlog.workflow, not {each!r:.60}.")
            if self._workflows.setdefault(each.name, each) is not each:
                raise InvalidInput(f"Two workflows are named {each.name}. Give one another `name`.")
        if type(concurrency) is not int or concurrency < 1 or not check_span(lease, "lease"):
            raise InvalidInput("A worker's concurrency and lease must be more than zero.")
        self._runtime.writer  # noqa: B018  # Refuses a memory that cannot write.
        self._concurrency, self._lease, self._retry_now = concurrency, lease, retry_now
        self._owner = f"worker@{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"
        self._adoption = Adoption(self._mem, self._workflows.values())
        self._agenda: Agenda | None = None
        self._position = Head(0, 0, b"")
        self._busy: dict[str, Execution] = {}
        self._ended = SimpleQueue[tuple[str, bool | None]]()  # Whether it was taken, or None after an error.
        self._is_stopping = False
        self._tries = self._marked = 0
        self._renewed_at = self._marked_at = 0.0

    def run(self, *, once: bool = False) -> int:
        """Work until `stop`, or with `once` until nothing more can be done now. Gives the number of tries it made."""
        refuse_inside_event_loop()
        if awaiter.get() is None and any(each.is_async for each in self._workflows.values()):
            import asyncio  # All async workflows share one loop, as their clients expect.

            return asyncio.run(self.run_async(once=once))
        pauses = backoff(0.1, 10)
        try:
            while not self._is_stopping:
                try:
                    if self._poll(once=once):
                        break
                    pauses = backoff(0.1, 10)
                except StoreUnavailable as error:
                    if once:
                        raise
                    _logger.warning("The worker waits for the store. %s", error)
                    self._agenda = None  # It may have lost a run that it was looking at.
                    time.sleep(next(pauses))
        finally:
            self._drain()
        return self._tries

    async def run_async(self, *, once: bool = False) -> int:
        """`run` for asyncio. Async workflows run on the caller's loop, and cancelling it drains as `stop` does."""
        import asyncio

        from deedlog.events.async_bridge import on_own_thread

        working = asyncio.ensure_future(on_own_thread(lambda: self.run(once=once)))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            self.stop()
            await working
            raise

    def stop(self) -> None:
        """Take no more runs. `run` returns when those in hand have ended or been put aside. Any thread may call it."""
        self._is_stopping = True

    def _poll(self, *, once: bool) -> bool:
        """Catch up, start what is due, and wait for news. True if `once` is set and the work is done."""
        was_idle = not self._busy
        agenda = self._read_news()
        self._adoption.look_for_deaths()
        self._collect(agenda)
        self._renew_leases()
        for run in agenda.due(self._busy) if len(self._busy) < self._concurrency else ():
            self._start(run)
            if len(self._busy) >= self._concurrency or self._is_stopping:
                break
        self._mark(every_s=_MARK_EVERY_S)
        if once and was_idle and not self._busy:
            return self._reader.head().seq == self._position.seq or not self._has_news()
        wait_s = _BUSY_WAIT_S if self._busy else _LONGEST_WAIT_S
        if agenda.next_time and not self._busy:
            wait_s = min(max((agenda.next_time - self._reader.now()).total_seconds(), 0), wait_s)
        if not once or self._busy:
            self._reader.log.wait(self._position.seq, wait_s)
        return False

    def _read_news(self) -> Agenda:
        reader, position = self._reader, self._position
        if self._agenda is None or not reader.has_link(position.seq, position.link):  # At the start, or rolled back.
            self._position = reader.head_at(self._adoption.begin(reader.head().seq))
            self._agenda = Agenda(self._runtime, self._workflows, retries_now=self._retry_now)
        end = reader.head().seq
        while self._position.seq < end and (page := reader.bare.read(self._position.seq, end)):
            for entry in page:
                if entry.type in _NEWS and entry.body is not None:
                    self._agenda.note(event := codec.decode(entry))
                    self._adoption.note(event)
            self._position = Head(page[-1].seq, page[-1].epoch, page[-1].link)
        return self._agenda

    def _has_news(self) -> bool:
        return any(entry.type in _NEWS for entry in self._reader.bare.read(self._position.seq))

    def _start(self, run: RunState) -> None:
        execution = Execution(self._mem, self._workflows[run.workflow or ""], run, self._owner, self._lease)

        def work() -> None:
            was_taken = None
            try:
                was_taken = self._runtime.while_open(execution.run)
            except Erased:
                was_taken = False
            except Exception as error:
                _logger.warning("The run %r could not be worked on (%s).", run.id, describe(error))
            finally:
                self._ended.put((run.id, was_taken))

        self._busy[run.id] = execution
        threading.Thread(target=contextvars.copy_context().run, args=(work,), name="deedlog-run").start()

    def _collect(self, agenda: Agenda | None) -> None:
        while not self._ended.empty():
            name, was_taken = self._ended.get()
            del self._busy[name]
            self._tries += bool(was_taken)
            if agenda and was_taken is None:
                agenda.look_again(name, later(self._reader.now(), pause_after(1)))
            elif agenda:
                agenda.look_again(name)

    def _renew_leases(self) -> None:
        if not self._busy:
            self._renewed_at = time.monotonic()
        elif time.monotonic() - self._renewed_at >= self._lease.total_seconds() / 3:
            self._renewed_at = time.monotonic()
            for execution in self._busy.values():
                execution.renew()

    def _mark(self, *, every_s: float = 0) -> None:
        if self._position.seq > self._marked and time.monotonic() - self._marked_at >= every_s:
            self._adoption.mark(self._position.seq)
            self._marked, self._marked_at = self._position.seq, time.monotonic()

    def _drain(self) -> None:
        while self._busy:
            self._renew_leases()
            time.sleep(_BUSY_WAIT_S / 4)
            self._collect(None)
        self._agenda = None
        with suppress(StoreError):
            self._mark()
