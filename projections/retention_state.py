"""The retention state: which bodies have left the log, by an erasure or to an archive, and where the copies are."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from deedlog.events import log_events
from deedlog.events.codec import Event
from deedlog.events.ranges import Pairs, Ranges

Place = tuple[str, str]  # A target, and the name of an object there.


class ArchiveCopy(Struct, frozen=True, kw_only=True):
    """An object that an archive holds, or may hold. `ranges` are the bodies that it was given."""

    target: str
    name: str
    status: str  # "requested", "confirmed" or "failed"
    ranges: Ranges
    seq: int
    lease_until: datetime | None = None
    presence: str | None = None
    # It has failed a later check. It may only have been out of reach, and may be the only copy.
    is_suspect: bool = False


class Erasure(Struct, frozen=True, kw_only=True):
    """One request to forget, and the events that it has taken so far.

    `scope` and `subject` say what is forgotten. With `is_inherited` it was first made in a history that a rollback
    lost, and spares what was recorded after `time`. `planned` are the events that it has found and may not have taken
    yet. `event`, `guest_in`, `kept` and `unfinished` are as in its events.
    """

    id: str
    scope: str
    subject: str
    seq: int
    time: datetime | None = None
    is_inherited: bool = False
    ranges: Ranges = field(default_factory=Ranges)
    completed_seq: int | None = None
    beyond_reach: tuple[str, ...] = ()
    guest_in: tuple[int, ...] = ()
    event: int | None = None
    kept: tuple[tuple[str, int], ...] = ()
    unfinished: tuple[int, ...] = ()
    planned: Ranges = field(default_factory=Ranges)

    @property
    def kind(self) -> str:
        """The scope, such as "user", whether or not effects are kept."""
        return self.scope.removesuffix(log_events.KEEPING_EFFECTS)

    @property
    def keeps_effects(self) -> bool:
        return self.scope != self.kind


class RetentionState(Struct, frozen=True, kw_only=True):
    """The erasures and archive copies of one log.

    `rewritten_at` is the newest event that erased bodies or put them back; `changed_at` counts purges too, and
    `returned_at` only putting back.
    """

    erased: Ranges = field(default_factory=Ranges)
    purged: Ranges = field(default_factory=Ranges)
    copies: dict[Place, ArchiveCopy] = {}
    erasures: dict[str, Erasure] = {}
    rewritten_at: int = 0
    changed_at: int = 0
    returned_at: int = 0

    def confirmed(self) -> list[ArchiveCopy]:
        return [copy for copy in self.copies.values() if copy.status == "confirmed"]

    def archived(self) -> Ranges:
        return Ranges.union(copy.ranges for copy in self.confirmed())

    def accounted_for(self) -> Ranges:
        """The bodies that may rightly be missing from the log."""
        return self.erased | (self.purged & self.archived())

    def unfinished(self) -> list[Erasure]:
        return [erasure for erasure in self.erasures.values() if erasure.completed_seq is None]


def evolve(state: RetentionState, events: Iterable[Event]) -> RetentionState:
    """The state after these events. It takes many at once, so that its tables are copied once."""
    copies, erasures = dict(state.copies), dict(state.erasures)
    erased, purged = Pairs(), Pairs()
    still_purged, returned_at = state.purged, state.returned_at
    rewritten_at, changed_at = state.rewritten_at, state.changed_at
    for event in events:
        match body := event.body:
            case log_events.ErasureRequested():
                erasures[body.erasure] = Erasure(
                    id=body.erasure,
                    scope=body.scope,
                    subject=body.subject,
                    seq=event.seq,
                    time=body.until or event.time,
                    is_inherited=body.until is not None,
                    event=body.event,
                )
            case log_events.ErasureApplied():
                erased += body.ranges
                if known := erasures.get(body.erasure):
                    erasures[body.erasure] = replace(
                        known,
                        ranges=known.ranges | Ranges(body.ranges),
                        guest_in=known.guest_in + body.guest_in,
                        kept=known.kept + body.kept,
                        unfinished=known.unfinished + body.unfinished,
                        planned=known.planned | Ranges(body.later),
                    )
                rewritten_at = changed_at = event.seq
            case log_events.ErasureCompleted() if known := erasures.get(body.erasure):
                erasures[body.erasure] = replace(known, completed_seq=event.seq, beyond_reach=tuple(body.beyond_reach))
            case log_events.BodiesPurged():
                purged += body.ranges
                changed_at = event.seq
            case log_events.BodiesReturned():
                still_purged, purged = (still_purged | Ranges(purged)) - Ranges(body.ranges), []
                returned_at = rewritten_at = changed_at = event.seq
            case log_events.ArchiveObjectBody():
                _evolve_copy(copies, body, event.seq)
    return RetentionState(
        erased=state.erased | Ranges(erased),
        purged=still_purged | Ranges(purged),
        copies=copies,
        erasures=erasures,
        rewritten_at=rewritten_at,
        changed_at=changed_at,
        returned_at=returned_at,
    )


def _evolve_copy(copies: dict[Place, ArchiveCopy], body: log_events.ArchiveObjectBody, seq: int) -> None:
    place = (body.target, body.name)
    if isinstance(body, log_events.ArchiveConfirmed | log_events.ArchiveRequested):
        copy = ArchiveCopy(target=body.target, name=body.name, status="confirmed", ranges=Ranges(body.ranges), seq=seq)
        if isinstance(body, log_events.ArchiveRequested):
            copy = replace(copy, status="requested", lease_until=body.lease_until, presence=body.presence)
        copies[place] = copy
    elif isinstance(body, log_events.ArchiveDropped):
        copies.pop(place, None)
    elif (known := copies.get(place)) is not None:
        is_confirmed = known.status == "confirmed"
        copies[place] = replace(known, is_suspect=True) if is_confirmed else replace(known, status="failed")


class Hold(Struct, frozen=True):
    """A person's order that a conversation must not be purged or erased."""

    conversation: str
    by: str
    reason: str | None
    seq: int
    time: datetime
