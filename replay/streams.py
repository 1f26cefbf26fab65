"""The state of one run, effect or record, folded from its own events. Decisions rest on these, never on a view.

The functions at the end read what the log cannot know of an effect: whether its caller is alive, and what its provider
did.
"""

import heapq
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import reduce
from typing import Any, Generic

from deedlog.decisions.outcome_rules import Callers, LookupAnswer
from deedlog.events import codec, values
from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.effect_events import ApprovalRequested, EffectBody, RecordLinked
from deedlog.events.errors import Erased, NotFound, ProviderUnavailable
from deedlog.events.log_events import WHOLE_LOG, ConversationShared, HoldBody, HoldPlaced
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import Provider, look_up
from deedlog.events.run_events import RunCalled
from deedlog.projections import switch_state
from deedlog.projections.effect_state import EFFECTS, Attempt, EffectState, approval_id
from deedlog.projections.projection import State
from deedlog.projections.record_state import RecordState, evolve
from deedlog.projections.retention_state import Hold
from deedlog.projections.rollback_state import RECOVERY, RollbackState
from deedlog.projections.run_state import RUNS, RunState
from deedlog.replay.reader import Reader


class StreamState(Generic[State]):
    """The state of one stream, brought up to date by reading only what is new."""

    def __init__(self, reader: Reader, stream: bytes, what: str, fold: Callable[[State | None, Event], State]) -> None:
        self.stream = stream
        self._reader = reader
        self._what = what
        self._evolve = fold
        self._known: tuple[State | None, int, bytes] = (None, 0, b"")

    def read(self) -> tuple[State | None, int]:
        """The state, and the version to expect when appending what follows from it."""
        state, version, link = self._known
        # The last event known is read again, in case the store has been rolled back under us.
        events = self._reader.stream(self.stream, max(version - 1, 0))
        if version and getattr(next(events, None), "link", None) != link:
            state, version, events = None, 0, self._reader.stream(self.stream)
        for event in events:
            if isinstance(event.body, Removed):
                raise Erased(f"The {self._what} was used, and has been erased. Nothing was done.")
            state, version, link = self._evolve(state, event), event.version, event.link
        self._known = (state, version, link)
        return state, version

    @property
    def last_read(self) -> State | None:
        """The state as the last read found it."""
        return self._known[0]

    def require(self) -> tuple[State, int]:
        state, version = self.read()
        if state is None:
            raise NotFound(f"There is no {self._what}. Nothing was written.")
        return state, version


def effect(reader: Reader, key: str) -> StreamState[EffectState]:
    return StreamState(reader, reader.stream_id("effect", key), f"effect {key!r}", EFFECTS.evolve)


def effect_in(reader: Reader, stream: bytes) -> StreamState[EffectState]:
    """An effect by the id of its stream, for events that must not hold its key."""
    return StreamState(reader, stream, "effect", EFFECTS.evolve)


def run(reader: Reader, name: str) -> StreamState[RunState]:
    return StreamState(reader, reader.stream_id("run", name), f"run {name!r}", RUNS.evolve)


def recovery(reader: Reader) -> StreamState[RollbackState]:
    return StreamState(reader, reader.stream_id("recovery", WHOLE_LOG), "record of rollbacks", RECOVERY.evolve)


def switch(reader: Reader) -> StreamState[switch_state.Pauses]:
    return StreamState(reader, reader.stream_id("switch", WHOLE_LOG), "stop switch", switch_state.evolve)


def key_of_approval(reader: Reader, wanted: str) -> str:
    parts = re.fullmatch(r"ap-([0-9]{1,18})-[0-9a-f]+", wanted) if isinstance(wanted, str) else None
    if parts and (entry := reader.entry(int(parts[1]))):
        event = codec.decode(entry)
        if isinstance(event.body, Removed) and event.type == ApprovalRequested.TYPE and approval_id(event) == wanted:
            raise Erased(f"The approval {wanted} has been erased. Nothing was written.")
        if isinstance(event.body, ApprovalRequested) and approval_id(event) == wanted:
            return event.body.key
    raise NotFound(f"There is no approval {wanted!r:.80}. Nothing was written; see `deedlog list approvals`.")


def result_of(reader: Reader, state: EffectState) -> Any:
    """An effect's result as its function returned it. In `state.result` the secrets are masked."""
    if state.performed_seq is None or not values.holds_mask(state.result):
        return state.result
    entry = reader.entry(state.performed_seq)
    if entry is None or isinstance(body := codec.decode(entry).body, Removed):
        raise Erased(f"The effect {state.key!r} has been performed, and its result has been erased.")
    return getattr(reader.unseal(body), "result", None)


def run_timeline(reader: Reader, name: str) -> list[Event]:
    """A run's events, merged in order with those of the effects that it called."""
    own = list(reader.stream(reader.stream_id("run", name)))
    return _with_effects(reader, own, (event.body.key for event in own if isinstance(event.body, RunCalled)))


def record_timeline(reader: Reader, name: str) -> list[Event]:
    """A record's events, merged in order with those of the effects that are linked to it."""
    own = list(reader.stream(reader.stream_id("record", name)))
    events = _with_effects(reader, own, (event.body.key for event in own if isinstance(event.body, RecordLinked)))
    # After a denial, a key may go on under another record.
    return [event for event in events if not isinstance(event.body, EffectBody) or event.body.record == name]


def record_state(reader: Reader, name: str) -> RecordState | None:
    events = (event for event in record_timeline(reader, name) if not isinstance(event.body, Removed))
    return reduce(evolve, events, None)


def _with_effects(reader: Reader, own: list[Event], keys: Iterable[str]) -> list[Event]:
    effects = [list(reader.stream(reader.stream_id("effect", key))) for key in dict.fromkeys(keys)]
    return list(heapq.merge(own, *effects, key=lambda event: event.seq))


def guests(reader: Reader, conversation: str) -> dict[str, str]:
    """The users with whom a conversation is shared, each with "read" or "write"."""
    shares = (event.body for event in reader.stream(reader.stream_id("sharing", conversation)))
    latest = {body.user: body.access for body in shares if isinstance(body, ConversationShared)}
    return {user: access for user, access in latest.items() if user and access}


def holds(reader: Reader) -> tuple[dict[str, Hold], int]:
    """The legal holds that are in force, by conversation, and the version of their stream."""
    found, version = dict[str, Hold](), 0
    for event in reader.stream(reader.stream_id("hold", WHOLE_LOG)):
        version = event.version
        if isinstance(body := event.body, HoldPlaced):
            found[body.conversation] = Hold(body.conversation, body.by, body.reason, event.seq, event.time)
        elif isinstance(body, HoldBody):
            found.pop(body.conversation, None)
    return found, version


def caller_liveness(liveness_lock: LivenessLock, state: EffectState | None) -> Callers:
    """For each attempt that has not ended, whether the process that made it is alive."""
    return {attempt.number: liveness_lock.liveness(attempt.presence) for attempt in _unended(state)}


def is_lease_held(reader: Reader, locks: LivenessLock, presence: str | None, until: datetime | None) -> bool:
    """Whether the process with the lock `presence` lives. One on another host counts as living `until` a time."""
    if (holder := locks.liveness(presence)) != "unknown":
        return holder == "alive"
    return until is not None and reader.now() < until


def remove_ended_locks(liveness_lock: LivenessLock, before: EffectState | None, after: EffectState | None) -> None:
    """Removes the liveness locks of the attempts that have ended between the two states."""
    for token in {each.presence for each in _unended(before)} - {each.presence for each in _unended(after)}:
        liveness_lock.discard(token)


def ask_provider(reader: Reader, provider: Provider, key: str, arguments: dict[str, Any] | None = None) -> LookupAnswer:
    """Asks the provider what it did under a key. An outage is returned in the answer, not raised."""
    asked_at = reader.now()
    try:
        return LookupAnswer(asked_at, look_up(provider, reader.log.tenant, key, arguments))
    except ProviderUnavailable as error:
        return LookupAnswer(asked_at, error=error)


def _unended(state: EffectState | None) -> list[Attempt]:
    return [attempt for attempt in state.attempts if attempt.status == "started"] if state else []
