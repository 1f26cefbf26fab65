"""Watching the programs that work outside a worker, because a program's death leaves no event."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from deedlog.events import effect_events
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.codec import Event
from deedlog.events.framework_events import TurnRecorded
from deedlog.events.ports import LivenessLock
from deedlog.projections.effect_state import EffectState

_QUIET = timedelta(seconds=60)
_STEPS = (
    effect_events.AttemptStarted,
    effect_events.AttemptSucceeded,
    effect_events.AttemptFailed,
    effect_events.AttemptUnknown,
)


class LastStep(NamedTuple):
    """The event at `seq` is the last that a program has written about its `work`: an effect's key, or a turn.

    The program holds the lock `presence` while it lives. Where that cannot be seen, it counts as living until `until`.
    """

    work: str | TurnRecorded
    seq: int
    until: datetime
    presence: str | None


class ProgramWatch:
    """Says when to ask whether a program has finished its work.

    That is at once if its attempt raised or its process died. Otherwise it is a minute after its last step on an
    effect, or when its lease on a turn ends.
    """

    def __init__(self, locks: LivenessLock) -> None:
        self._locks = locks
        self._watched: dict[tuple[str, str], LastStep] = {}

    def begin(self, effect: EffectState) -> None:
        """Watch an effect that was in doubt before the worker started."""
        for attempt in effect.doubts[-1:]:
            until = attempt.started_at + _QUIET * (attempt.status == "started")
            self._watched["effect", effect.key] = LastStep(effect.key, attempt.seq, until, attempt.presence)

    def note(self, event: Event) -> None:
        body = event.body
        if isinstance(body, TurnRecorded):
            self._watched.pop(("turn", body.scope), None)
            if body.status == "held" and body.conversation is not None:
                self._watched["turn", body.scope] = LastStep(body, event.seq, body.until or event.time, body.presence)
        elif isinstance(body, _STEPS) or (isinstance(body, effect_events.ApprovalDecided) and body.is_inline):
            until = event.time + _QUIET * (not isinstance(body, effect_events.AttemptUnknown))
            self._watched["effect", body.key] = LastStep(body.key, event.seq, until, getattr(body, "presence", None))

    def due(self, clock: Callable[[], datetime]) -> Iterator[LastStep]:
        """The work to ask about. Each is watched until the caller has dealt with it."""
        now = clock() if self._watched else UNIX_EPOCH
        for name, step in list(self._watched.items()):
            program = self._locks.liveness(step.presence) if step.presence else "unknown"
            if program == "gone" or (step.until <= now and program != "alive"):
                yield step
                del self._watched[name]

    def read_up_to(self, seq: int) -> int:
        """How far a next worker need not read again."""
        return min([seq, *(step.seq - 1 for step in self._watched.values())])
