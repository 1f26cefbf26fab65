"""Watching the effects that programs make outside a worker, because a program's death leaves no event."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from deedlog.events import effect_events
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.codec import Event
from deedlog.events.ports import LivenessLock
from deedlog.projections.effect_state import EffectState

_QUIET = timedelta(seconds=60)
_STEPS = (
    effect_events.AttemptStarted,
    effect_events.AttemptSucceeded,
    effect_events.AttemptFailed,
    effect_events.AttemptUnknown,
)


class AttemptWatch:
    """Says when to ask whether an effect's program has finished its work.

    That is at once if its attempt raised or its process died. Otherwise it is a minute after the program's last step.
    """

    def __init__(self, locks: LivenessLock) -> None:
        self._locks = locks
        # By key: the event, when to ask, and the lock that a running attempt holds.
        self._watched: dict[str, tuple[int, datetime, str | None]] = {}

    def begin(self, effect: EffectState) -> None:
        """Watch an effect that was in doubt before the worker started."""
        for attempt in effect.doubts[-1:]:
            is_running = attempt.status == "started"
            self._watched[effect.key] = (attempt.seq, attempt.started_at + _QUIET * is_running, attempt.presence)

    def note(self, event: Event) -> None:
        body = event.body
        if isinstance(body, _STEPS) or (isinstance(body, effect_events.ApprovalDecided) and body.is_inline):
            quiet = _QUIET * (not isinstance(body, effect_events.AttemptUnknown))
            self._watched[body.key] = (event.seq, event.time + quiet, getattr(body, "presence", None))

    def due(self, clock: Callable[[], datetime]) -> Iterator[tuple[str, int]]:
        """The key and the event of each effect to ask about. It is watched until the caller has dealt with it."""
        now = clock() if self._watched else UNIX_EPOCH
        for key, (seq, when, presence) in list(self._watched.items()):
            caller = self._locks.liveness(presence) if presence else "unknown"
            if caller == "gone" or (when <= now and caller != "alive"):
                yield key, seq
                del self._watched[key]

    def read_up_to(self, seq: int) -> int:
        """How far a next worker need not read again."""
        return min([seq, *(watched[0] - 1 for watched in self._watched.values())])
