"""One try at a run: taking its lease, calling its workflow from the top, and recording how far it got."""

import inspect
import logging
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from deedlog.decisions import worker_rules
from deedlog.effects.run_writer import submission
from deedlog.effects.workflow import Workflow
from deedlog.events import errors
from deedlog.events.callbacks import resolve
from deedlog.events.run_events import RunEnded
from deedlog.events.values import describe, to_json
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import run_writer_of
from deedlog.memory.runtime import runtime_of
from deedlog.projections.run_state import OPEN, RunState
from deedlog.replay import streams

_logger = logging.getLogger("deedlog.worker")


class Execution:
    """One worker's try at one run that it has found due."""

    def __init__(self, mem: Memory, workflow: Workflow, seen: RunState, owner: str, lease: timedelta) -> None:
        self._mem, self._runtime, self._workflow, self._seen = mem, runtime_of(mem), workflow, seen
        self._owner, self._lease = owner, lease
        self._run = mem.run(seen.id)
        self._run_writer = run_writer_of(self._run)
        self._presence: str | None = None
        self._ending = threading.Lock()  # Keeps a renewal from taking the lease again just after it was given up.
        self._is_leased = False

    def run(self) -> bool:
        """False if another worker was quicker."""
        locks = self._runtime.store.liveness_lock
        with locks.hold() as self._presence:
            self._is_leased = self._run_writer.take(self._seen, self._owner, self._lease, self._presence)
            if is_taken := self._is_leased:
                locks.discard(self._seen.lease.presence if self._seen.lease else None)
                self._carry_out()
            # After an error the lease may still stand, and then its unlocked file lets the next worker take it at once.
            locks.discard(self._presence)
        return is_taken

    def renew(self) -> None:
        """Extend the lease. If it has been lost, the workflow finds that out at its next write."""
        with self._ending, suppress(errors.DeedlogError):
            if self._is_leased:
                self._run_writer.lease(self._owner, self._lease, self._presence)

    def _carry_out(self) -> None:
        result, failure = None, None
        try:
            result = to_json(self._call())
        except (Exception, SystemExit) as error:
            failure = _cause_among(error)
        if isinstance(failure, errors.RunUndone) or self._state().status == "undoing":
            try:
                self._run.undo()
                failure = None
            except Exception as error:
                failure = error
        with self._ending:
            self._is_leased = False
            # Whoever has taken the run over, or ended it, has the last word.
            with suppress(errors.LeaseHeld, errors.RunFinished):
                try:
                    self._finish(result) if failure is None else self._put_aside(failure)
                except errors.SecretRefused as refused:
                    self._put_aside(refused)

    def _call(self) -> Any:
        reader, workflow = self._runtime.reader, self._workflow
        if (submitted := submission(reader, self._seen)) is None:
            raise errors.Erased(f"What the run {self._seen.id!r} was started with has been erased.")
        run: Any = self._run
        mem: Any = self._mem
        if workflow.is_async:
            from deedlog import aio  # Slow to import, and many workers never need it.

            run, mem = aio.Run(run), aio.Memory(mem)
        begun = _watch_coroutines(run) if workflow.is_async else []
        arguments = reader.unseal(submitted).arguments | ({"mem": mem} if workflow.takes_memory else {})
        result = resolve(workflow.function(run, **arguments), shielded=True)
        if forgotten := [each for each in begun if inspect.getcoroutinestate(each) == inspect.CORO_CREATED]:
            for each in forgotten:
                each.close()
            raise errors.InvalidInput(f"{workflow.name} called a method of its run without `await`.")
        return result

    def _finish(self, result: Any) -> None:
        state = self._state()
        if state.status == "running":
            self._run.complete(result)
        elif state.status == "undone" and result is not None:
            ended = RunEnded(run=state.id, user=state.user, status=state.status, result=result, reason=state.reason)
            self._runtime.writer.append([ended])
        _logger.info("The run %r is %s.", state.id, self._state().status)

    def _put_aside(self, error: BaseException) -> None:
        state, reader = self._state(), self._runtime.reader
        if state.status not in OPEN:
            return
        if worker_rules.is_final(error) and state.status == "running":
            self._run.fail(describe(error))
            _logger.info("The run %r has failed. %s", state.id, self._runtime.masked(describe(error)))
            return
        if (
            self._runtime.detector.lost_stop(self._run_writer.folded.stream) == "cancelled"
            and state.status == "running"
        ):
            self._run.cancel("It was cancelled in a part of the log that was lost.")
            return
        key = getattr(error, "key", None) if isinstance(error, errors.DeedlogError) else None
        awaited = None
        with suppress(errors.Erased):
            awaited = streams.effect(reader, key).read()[0] if key else None
        wait, is_failure = worker_rules.wait_after(error, state, awaited, reader.now())
        self._run_writer.suspend(wait, is_failure=is_failure)
        level = logging.WARNING if is_failure else logging.INFO
        _logger.log(level, "The run %r waits. %s", state.id, self._runtime.masked(wait.reason))

    def _state(self) -> RunState:
        return self._run_writer.folded.require()[0]


def _watch_coroutines(run: Any) -> list[Coroutine[Any, Any, Any]]:
    """The coroutines that the run's methods give from now on. A run must not be completed if one was never awaited."""
    begun: list[Coroutine[Any, Any, Any]] = []

    def watched(method: Callable[..., Coroutine[Any, Any, Any]], /, *args: Any, **kwargs: Any) -> Any:
        begun.append(method(*args, **kwargs))
        return begun[-1]

    for name in ("call", "perform", "step", "undo"):
        setattr(run, name, partial(watched, getattr(run, name)))
    return begun


def _cause_among(error: BaseException) -> BaseException:
    """A task group wraps what its tasks raise, and a run that waits for an approval inside one still only waits."""
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(errors.DeedlogError) or error).exceptions[0]
    return error
