"""The outbox: what one destination has yet to be told about one tenant.

The log is the queue. A note beside the views says how far it has been read, and which of its events and of the saved
findings are still to be sent. A message leaves the note only after it was accepted, or once nobody is needed any more.
If the note is lost or is of another history, all that needs somebody now is sent again, so nothing is ever skipped.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.effect_events import ApprovalRequested, AttemptStarted, EffectWithheld
from deedlog.events.envelope import Head
from deedlog.events.errors import Erased, ViewDamaged
from deedlog.memory import health
from deedlog.memory.runtime import Runtime
from deedlog.notifications.composer import Composer, Notification
from deedlog.notifications.destinations import Destination, NotDelivered
from deedlog.projections.effect_state import EFFECTS, IN_DOUBT, EffectState
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.reconciler.findings import Finding, Kind, Report
from deedlog.reconciler.saved_passes import SavedPasses
from deedlog.replay import streams
from deedlog.replay.entries import entries_between
from deedlog.replay.notes import Notes

# A caller that dies records nothing, so it is each start that has to be followed up.
_NEWS = {each.TYPE for each in (ApprovalRequested, AttemptStarted, EffectWithheld)}
_ANNOUNCED_FROM_LOG = (Kind.UNKNOWN_OUTCOME, Kind.EFFECT_HELD)
_CLEARS_BY_ITSELF = (Kind.EFFECT_MISSING, Kind.COMPLETED_WITHOUT_EFFECT)  # While its severity is "unknown".
_LEASE = timedelta(seconds=60)
_SAVE_EVERY_S = 1.0
# One message that is always refused must not hold up the rest, and a dead address is not tried for each.
_FAILURES_IN_A_ROW = 2

Item = int | str  # An event's sequence number, or a finding's mark.


class Announced(Struct, frozen=True):
    """A finding that is queued or sent: its message's id, and what the pass that found it was `against`."""

    id: str
    against: list[str]


class OutboxState(Struct, frozen=True, kw_only=True):
    """The note of one destination. While a process sends, it holds a lease, and `holder` names its liveness lock."""

    head: Head
    queue: list[Item]
    findings: dict[str, Announced] = {}
    lease_until: datetime | None = None
    holder: str | None = None
    is_failing: bool = False


class _Overtaken(Exception):
    """Another process has changed the note, and goes on in our place."""


class Outbox:
    """Delivers one tenant's notifications to one destination. Findings come from the passes `against` these things."""

    def __init__(self, runtime: Runtime, destination: Destination, console_url: str, against: list[str]) -> None:
        self._runtime, self._reader, self._destination = runtime, runtime.reader, destination
        self._against, self._composer = against, Composer(runtime.reader.log.tenant, console_url)
        self._notes = Notes(runtime.reader, runtime.store.views, "notifier", OutboxState)
        self._key = _note_key(runtime, destination)
        self._stored: OutboxState | None = None
        self._report: Report | None = None

    @property
    def is_idle(self) -> bool:
        """Whether no event can be waiting. There may be a new report."""
        return self._stored is not None and not self._stored.queue and self._stored.head == self._reader.head()

    def deliver(self, is_stopping: Callable[[], bool]) -> None:
        """Send what can be sent now, unless another process is doing so. Raises NotDelivered."""
        try:
            self._stored = self._notes.read().get(self._key)
        except ViewDamaged:
            self._runtime.store.views.reset()
            self._stored = None
        if self._stored and self._is_leased(self._stored):
            return
        state = self._with_findings(self._with_events(self._stored))
        queue = dict.fromkeys(state.queue)
        with suppress(_Overtaken):
            if next(self._due(state, queue), None) is None:
                self._save(replace(state, queue=list(queue), lease_until=None, holder=None, is_failing=False))
                return
            locks, earlier = self._runtime.store.liveness_lock, state.holder
            with locks.hold() as holder:
                try:
                    self._send(replace(state, holder=holder), queue, is_stopping)
                finally:
                    locks.discard(holder)
                    locks.discard(earlier)

    def _send(self, state: OutboxState, queue: dict[Item, None], is_stopping: Callable[[], bool]) -> None:
        saved_at, failures, failure = None, 0, None
        for item, notification in self._due(state, queue):
            if is_stopping() or failures == _FAILURES_IN_A_ROW:
                break
            if saved_at is None or time.monotonic() - saved_at >= _SAVE_EVERY_S:
                self._save(replace(state, queue=list(queue), lease_until=self._reader.now() + _LEASE))
                saved_at = time.monotonic()
            del queue[item]
            try:
                self._destination.send(notification)
                failures = 0
            except NotDelivered as error:
                queue[item], failures, failure = None, failures + 1, error  # It goes to the back.
        self._save(replace(state, queue=list(queue), lease_until=None, holder=None, is_failing=failure is not None))
        if failure:
            raise failure

    def _is_leased(self, state: OutboxState) -> bool:
        if state.lease_until is None or not timedelta(0) < state.lease_until - self._reader.now() <= _LEASE:
            return False
        return self._runtime.store.liveness_lock.liveness(state.holder) != "gone"

    def _save(self, state: OutboxState) -> None:
        if state != self._stored:
            with self._notes.editing() as session:
                if self._notes.read(session).get(self._key) != self._stored:
                    raise _Overtaken
                self._notes.put(session, self._key, state)
            self._stored = state

    def _with_events(self, state: OutboxState | None) -> OutboxState:
        head = self._reader.head()
        if (
            state is None
            or state.head.epoch != head.epoch
            or not self._reader.has_link(state.head.seq, state.head.link)
        ):
            waiting = self._runtime.views.states(EXECUTION_VIEW, EFFECTS, ["awaiting_approval", "held", *IN_DOUBT])
            seqs = (seq for effect in waiting for seq in effect.seqs if seq <= head.seq)
            news = (each.seq for each in map(self._reader.envelope, seqs) if each and each.type in _NEWS)
            return OutboxState(head=head, queue=list(news))
        entries = entries_between(self._reader.bare, state.head.seq, head.seq)
        return replace(state, head=head, queue=[*state.queue, *(each.seq for each in entries if each.type in _NEWS)])

    def _with_findings(self, state: OutboxState) -> OutboxState:
        passes = SavedPasses(self._reader, self._runtime.store.views)
        if (saved := passes.newest(self._against)) is None:
            self._report = None
            return state
        groups = [marks for group in saved.report.causes() if (marks := list(map(_mark, _worth_telling(group))))]
        still_open = {mark for marks in groups for mark in marks}
        # Only a pass against the same things can tell that a finding has gone.
        known = {
            mark: each
            for mark, each in state.findings.items()
            if mark in still_open or (each.against != saved.against and passes.of(each.against))
        }
        queue = [item for item in state.queue if isinstance(item, int) or item in known]
        for marks in groups:
            if new := [mark for mark in marks if mark not in known]:
                message_id = self._id([new[0], str(saved.report.time)])
                known |= dict.fromkeys(new, Announced(message_id, saved.against))
                queue.append(new[0])
        self._report = passes.report(saved) if any(isinstance(item, str) for item in queue) else None
        return replace(state, queue=queue, findings=known)

    def _due(self, state: OutboxState, queue: dict[Item, None]) -> Iterator[tuple[Item, Notification]]:
        """The items that need somebody now, each written just before it is sent. Those that never will are dropped."""
        findings = {_mark(each): each for each in self._report.findings} if self._report else {}
        erasures = self._reader.erasures()
        for item in list(queue):
            if isinstance(item, int):
                notification, may_come = self._of_event(item)
            elif (finding := findings.get(item)) is None or self._reader.erasures() != erasures:
                notification, may_come = None, True
            elif finding.is_open:
                found_at = (self._report and self._report.time) or self._reader.now()
                notification, may_come = self._composer.finding(state.findings[item].id, finding, found_at), True
            else:
                notification, may_come = None, False
            if notification:
                yield item, notification
            elif not may_come:
                del queue[item]

    def _of_event(self, seq: int) -> tuple[Notification | None, bool]:
        """The notification that an event calls for now, and whether it may yet call for one."""
        entry, effect = self._reader.envelope(seq), None
        with suppress(Erased):
            effect = streams.effect_in(self._reader, entry.stream).read()[0] if entry else None
        if entry is None or effect is None:
            return None, False
        message_id = self._id(entry.link.hex())
        if entry.type == ApprovalRequested.TYPE:
            approval = effect.approval
            if approval and approval.seq == seq and effect.status == "awaiting_approval":
                is_waiting = effect.standing_of(approval, self._reader.now()) == "waiting"
                return (self._composer.approval(message_id, effect, approval) if is_waiting else None), False
        elif _is_cause_of_doubt(effect, seq, entry.type):
            if effect.doubts and health.is_in_progress(self._runtime, effect):
                return None, True
            return self._composer.outcome(message_id, effect, effect.updated_at or self._reader.now()), False
        return None, False

    def _id(self, about: object) -> str:
        return f"msg_{self._reader.log.identity.value_digest(['notification', about])[:24]}"


def failing(runtime: Runtime, destinations: Sequence[Destination]) -> int:
    """How many of the destinations did not accept one of this tenant's notifications when they were last tried."""
    states = Notes(runtime.reader, runtime.store.views, "notifier", OutboxState).read()
    return sum(states[key].is_failing for key in (_note_key(runtime, each) for each in destinations) if key in states)


def _note_key(runtime: Runtime, destination: Destination) -> str:
    return runtime.reader.log.identity.value_digest(["destination", destination.address])


def _is_cause_of_doubt(effect: EffectState, seq: int, type: str) -> bool:
    """Whether the effect is in doubt because of this event. Further attempts under one doubt are no news."""
    if type == EffectWithheld.TYPE:
        return effect.status == "held" and effect.released_seq < seq
    return effect.is_in_doubt and bool(effect.doubts) and effect.doubts[0].seq == seq


def _worth_telling(findings: Iterable[Finding]) -> Iterator[Finding]:
    for each in findings:
        is_early = each.kind in _CLEARS_BY_ITSELF and each.severity == "unknown"
        if each.is_open and each.kind not in _ANNOUNCED_FROM_LOG and not is_early:
            yield each


def _mark(finding: Finding) -> str:
    """Tells one finding from all others, and holds no content."""
    return f"{finding.cause} {finding.kind} {finding.id}"
