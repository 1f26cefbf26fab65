"""A worker's agenda: which runs are due, and when to look at the others again.

The agenda is only a hint, kept in memory and made anew from the log at each start. Whether a run is due is decided from
its own events just before it is taken.
"""

import heapq
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from deedlog.decisions import worker_rules
from deedlog.events import control_events, effect_events, run_events
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.codec import Event
from deedlog.events.errors import Erased
from deedlog.memory.runtime import Runtime
from deedlog.projections.built_in_listings import WORKFLOW_LIST
from deedlog.projections.run_state import OPEN, RunState
from deedlog.replay import streams
from deedlog.replay.list_queries import Query

# A holder's death makes no event, so a leased run is looked at this often.
_LOOK_AT_HOLDER = timedelta(seconds=1)
# The events that can make a run due, besides those of an effect that one waits for.
RUN_NEWS = (run_events.RunSubmitted, run_events.RunSuspended, run_events.RunReleased, run_events.RunUndoing)


class Agenda:
    """The open runs of some workflows, in the order that they fall due. Only one thread may use it."""

    def __init__(self, runtime: Runtime, workflows: Collection[str], *, retries_now: bool) -> None:
        self._runtime, self._reader, self._workflows = runtime, runtime.reader, workflows
        self._times: dict[str, datetime] = {}
        self._heap: list[tuple[datetime, int, str]] = []
        self._pushes = 0  # Keeps runs that are due together in the order that they came.
        self._awaiting: dict[str | None, set[str]] = {}  # By an effect's key. Under None, those that are paused.
        self._is_forced: set[str] = set()
        for _, run in runtime.lists.walk(WORKFLOW_LIST, Query(OPEN)):
            if run.workflow in workflows:
                self.look_again(run.id)
                # A provider may know by now how an effect ended, and asking it does no harm.
                if run.wait and (run.wait.on == "outcome" or (retries_now and run.wait.on == "time")):
                    self._is_forced.add(run.id)

    def note(self, event: Event) -> None:
        match body := event.body:
            case effect_events.EffectBody():
                names = self._awaiting.pop(body.key, set())
            case control_events.SwitchBody():
                names = self._awaiting.pop(None, set())
            case _:
                names = {body.run} if isinstance(body, RUN_NEWS) else set()
        for name in sorted(names):
            self.look_again(name)

    def look_again(self, name: str, when: datetime = UNIX_EPOCH) -> None:
        if name not in self._times or when < self._times[name]:
            self._times[name], self._pushes = when, self._pushes + 1
            heapq.heappush(self._heap, (when, self._pushes, name))

    @property
    def next_time(self) -> datetime | None:
        return self._heap[0][0] if self._heap else None

    def due(self, busy: Collection[str]) -> Iterator[RunState]:
        """The runs that may be taken now. Each leaves the agenda until `look_again` or an event puts it back."""
        now = self._reader.now() if self._heap else UNIX_EPOCH
        while self._heap and self._heap[0][0] <= now:
            when, _, name = heapq.heappop(self._heap)
            if self._times.get(name) == when:
                del self._times[name]
                with suppress(Erased):
                    if name not in busy and (run := self._if_due(name, now)):
                        yield run

    def _if_due(self, name: str, now: datetime) -> RunState | None:
        run = streams.run(self._reader, name).read()[0]
        if run is None or run.workflow not in self._workflows:
            return None
        wait, awaited = run.wait, None
        with suppress(Erased):
            awaited = streams.effect(self._reader, wait.key).read()[0] if wait and wait.key else None
        pauses = self._runtime.controls.pauses() if wait and wait.on == "pause" else ()
        holder = self._runtime.store.liveness_lock.liveness(run.lease.presence) if run.lease else "unknown"
        when = worker_rules.due_at(run, awaited, pauses, holder)
        is_forced = name in self._is_forced and wait is not None
        self._is_forced.discard(name)
        if is_forced or (when is not None and when <= now):
            return run
        if wait and wait.on != "time":
            self._awaiting.setdefault(wait.key, set()).add(name)
        if when is not None:
            self.look_again(name, min(when, now + _LOOK_AT_HOLDER) if run.lease else when)
        return None
