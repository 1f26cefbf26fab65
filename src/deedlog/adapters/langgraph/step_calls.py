"""The protected calls of one step of a graph, which stop together with one interrupt.

LangGraph runs a message's calls side by side, often as a task each, and refuses a plain resume while several interrupts
are pending. So the calls that must wait are gathered: one task reports them all, and the others stop without a word.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from deedlog.adapters.langgraph.interrupts import Remarks, Wait
from deedlog.adapters.langgraph.node_context import NodeContext

_ARRIVAL_WAIT_S = 2.0  # For a call that never comes, as when another middleware has answered it.
_MOST_STEPS_KEPT = 1024


class StepCalls:
    """What the protected calls of one step share, within one run of the graph."""

    def __init__(self, graph_run: object) -> None:
        self.remarks = Remarks()
        self.reading_resume = threading.Lock()
        self._graph_run = graph_run  # Kept, so that no other object gets its id.
        self._changed = threading.Condition()
        self._tools: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._arrived: set[str] = set()
        self._running = 0
        self._waits: list[Wait] = []
        self._reporter: str | None = None
        self._reporter_must = self._is_closed = False

    @contextmanager
    def running(self, call_id: str, tool: str) -> Iterator[None]:
        """Make one call. Those of one tool take turns, so that a slow one is not taken for an unknown outcome."""
        with self._changed:
            self._arrived.add(call_id)
            self._running += 1
            turn = self._tools[tool]
        try:
            with turn:
                yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def add(self, wait: Wait, task: str, *, must_report: bool) -> bool:
        """Add a wait to the step's interrupt, from inside `running`. False if its task needs an interrupt of its own.

        A task `must_report` if it has an interrupt from an earlier run, which would otherwise stay pending.
        """
        with self._changed:
            if self._is_closed or (must_report and self._reporter_must and task != self._reporter):
                return False
            if self._reporter is None or must_report:
                self._reporter, self._reporter_must = task, must_report
            self._waits.append(wait)
            return True

    def gathered(self, task: str, expected: Collection[str]) -> list[Wait]:
        """The waits that this task is to report, once the expected calls have all been made. Empty for the others."""
        deadline = time.monotonic() + _ARRIVAL_WAIT_S
        with self._changed:
            while task == self._reporter and not self._is_closed:
                if self._running:
                    self._changed.wait()
                    deadline = time.monotonic() + _ARRIVAL_WAIT_S
                elif self._arrived.issuperset(expected) or time.monotonic() >= deadline:
                    self._is_closed = True
                    self._changed.notify_all()
                else:
                    self._changed.wait(deadline - time.monotonic())
            return list(self._waits) if task == self._reporter else []


_steps: dict[tuple[object, ...], StepCalls] = {}
_steps_lock = threading.Lock()


def step_of(context: NodeContext, call_ids: Collection[str]) -> StepCalls:
    """The step that a node belongs to. `call_ids` are those of the model's message."""
    if context.runtime is None or context.execution is None or len(call_ids) < 2:
        return StepCalls(None)
    graph_run = context.runtime.control
    key = (id(graph_run), context.execution.checkpoint_id, *call_ids)
    with _steps_lock:
        if (step := _steps.get(key)) is None:
            step = _steps[key] = StepCalls(graph_run)
            if len(_steps) > _MOST_STEPS_KEPT:
                del _steps[next(iter(_steps))]
        return step
