"""One start of the workflow, in a process of its own."""

import asyncio
import inspect
import os
import signal
import traceback
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from deedlog.aio import Memory as AsyncMemory
from deedlog.events import errors
from deedlog.events.values import describe
from deedlog.memory.memory import Memory
from deedlog.testing.crash_points import CrashPoints
from deedlog.testing.mocks import MockState
from deedlog.testing.processes import ChildProcess, flush_output
from deedlog.testing.scenario import Scenario, Trial
from deedlog.testing.trial_environment import (
    TrialEnvironment,
    read_outside_state,
    unmet_expectation,
)
from deedlog.testing.trial_record import BoundaryMark, WorkerEnding, WorkerStart


class Worker:
    """A forked process that runs the workflow once, and kills itself at the trial's boundary.

    The constructor starts the process, and `wait` collects its report from files. The methods from `_work` on run in
    the child.
    """

    def __init__(
        self,
        scenario: Scenario,
        env: TrialEnvironment,
        trial: Trial,
        earlier: Sequence[BoundaryMark],
        folder: Path,
        timeout_s: float,
    ) -> None:
        self._scenario, self._env, self._trial, self._earlier = scenario, env, trial, earlier
        self._folder, self._timeout_s = folder, timeout_s
        self._mocks = MockState(scenario.mocks)
        folder.mkdir()
        (folder / "marks").touch()
        self._child = ChildProcess(self._work, timeout_s)

    def wait(self) -> WorkerStart:
        status = self._child.wait()
        # The piece after the last newline is empty, or was cut off.
        marks = [msgspec.json.decode(line, type=BoundaryMark) for line in self._read("marks").split(b"\n")[:-1]]
        if self._child.has_timed_out:
            where = f", {marks[-1].boundary}" if marks else ""
            ending = WorkerEnding("hung", f"it was still running after {self._timeout_s:g} s{where}")
        elif written := self._read("ending"):
            ending = msgspec.json.decode(written, type=WorkerEnding)
            if state := self._read("mocks"):
                self._mocks.load(state)
        else:
            ending = WorkerEnding("died", f"its process ended with status {status}")
        if ending.outcome == "killed" and status != -signal.SIGKILL:
            ending = WorkerEnding("died", f"its process ended with status {status} instead of being killed")
        return WorkerStart(self._env.now, self._child.pid, status, ending, marks)

    def _read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes() if (self._folder / name).exists() else b""

    def _work(self) -> None:
        try:
            with self._env.open() as self._mem:
                CrashPoints(self._mem, self._earlier, self._on_boundary, self._refuse).install()
                ending = self._run_workflow()
                if self._trial.kill is None:
                    keys, records = [e.key for e in self._mem.effects()], [r.id for r in self._mem.records()]
                    seen = read_outside_state(self._scenario, self._env, keys, records)
                    ending = replace(ending, world=seen, is_as_expected=unmet_expectation(self._scenario) is None)
        except Exception as error:
            ending = _ending_of(error)
        self._save_ending(ending)

    def _run_workflow(self) -> WorkerEnding:
        workflow = self._scenario.workflow
        try:
            if inspect.iscoroutinefunction(workflow) or inspect.iscoroutinefunction(type(workflow).__call__):
                result = _run_async(workflow, self._mem)
            else:
                result = workflow(self._mem)
        except SystemExit as error:
            return _ending_of(error) if error.code else WorkerEnding("returned")
        except BaseException as error:
            return _ending_of(error)
        if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
            self._refuse(
                f"The workflow gave a {type(result).__name__}, which nothing will run. "
                "Give a plain function, or one declared with `async def`."
            )
        return WorkerEnding("returned")

    def _on_boundary(self, mark: BoundaryMark) -> None:
        with (self._folder / "marks").open("ab") as file:
            file.write(msgspec.json.encode(mark) + b"\n")
        if self._trial.reads_files:
            self._env.read_store_files()
        if mark.boundary == self._trial.backup:
            database = self._scenario.database
            self._mem.backup(self._env.backup, restore_point=database.save() if database else None)
            if self._trial.puts_back:
                self._env.copy_store()
        if mark.boundary == self._trial.kill:
            self._save_ending(WorkerEnding("killed", str(mark.boundary)))
            os.kill(os.getpid(), signal.SIGKILL)

    def _refuse(self, reason: str) -> NoReturn:
        """End the worker, because the workflow cannot be drilled.

        An exception would not do: the workflow might catch it.
        """
        self._save_ending(WorkerEnding("unusable", reason))
        os._exit(1)

    def _save_ending(self, ending: WorkerEnding) -> None:
        try:
            (self._folder / "mocks").write_bytes(self._mocks.dump())
        except errors.InvalidInput as error:
            ending = WorkerEnding("unusable", str(error))
        (self._folder / "ending").write_bytes(msgspec.json.encode(ending))
        flush_output()


def _run_async(workflow: Callable[[Any], Any], mem: Memory) -> object:
    async def main() -> object:
        running: Awaitable[object] = workflow(AsyncMemory(mem))
        return await running

    return asyncio.run(main())


def _ending_of(error: BaseException) -> WorkerEnding:
    while isinstance(error, BaseExceptionGroup):  # From a task group.
        error = error.exceptions[0]
    detail = describe(error).encode(errors="backslashreplace").decode()
    if isinstance(error, errors.ApprovalRequired):
        return WorkerEnding("awaits_approval", detail)
    if isinstance(error, errors.Denied):
        return WorkerEnding("denied", detail)
    where = "".join(traceback.format_exception(error)).encode(errors="backslashreplace").decode()
    if isinstance(error, errors.OutcomeUnknown | errors.LeaseHeld):
        wait = getattr(error, "retry_after", None)
        return WorkerEnding("must_wait", detail, None if wait is None else wait.total_seconds(), where)
    return WorkerEnding("raised", detail, None, where)
