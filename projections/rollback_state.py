"""The rollback state: the times that a log has gone back, and the witness that watches it."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import log_events
from deedlog.events.codec import Event
from deedlog.projections.projection import Table


class Rollback(Struct, frozen=True, kw_only=True):
    """One time that the log went back. `source` is the backup that was restored, or else who noticed."""

    seq: int
    epoch: int
    time: datetime
    is_restore: bool
    source: str
    lost_seq: int | None
    lost_after: datetime | None
    witness: str | None


class RollbackState(Struct, frozen=True, kw_only=True):
    """A log's rollbacks, with the attempts and denials that they are known to have lost, and its named witness."""

    rollbacks: tuple[Rollback, ...] = ()
    released_seq: int = 0
    lost_attempts: frozenset[str] = frozenset()
    lost_denials: frozenset[str] = frozenset()
    instances: frozenset[str | None] = frozenset()  # Those of the server that a rollback has been recorded for.
    witness: str | None = None
    witness_location: str | None = None
    retired: tuple[str | None, ...] = ()

    def unvouched(self, witness: str | None) -> list[Rollback]:
        """The rollbacks that this witness did not watch and nobody has released. Any effect may be lost in them."""
        open_ones = (each for each in self.rollbacks if each.seq > self.released_seq)
        return [each for each in open_ones if witness is None or each.witness != witness]


def evolve(state: RollbackState | None, event: Event) -> RollbackState:
    state = state or RollbackState()
    match body := event.body:
        case log_events.StoreRestored() | log_events.RollbackNoticed():
            rollback = Rollback(
                seq=event.seq,
                epoch=event.epoch,
                time=event.time,
                is_restore=isinstance(body, log_events.StoreRestored),
                source=body.source if isinstance(body, log_events.StoreRestored) else body.seen_by,
                lost_seq=body.lost_seq,
                lost_after=body.lost_after,
                witness=body.witness,
            )
            state = replace(state, rollbacks=(*state.rollbacks, rollback))
            if isinstance(body, log_events.RollbackNoticed):
                return replace(state, instances=state.instances | {body.instance})
            return replace(
                state,
                lost_attempts=state.lost_attempts.union(body.lost_attempts),
                lost_denials=state.lost_denials.union(body.lost_denials),
            )
        case log_events.RollbackReleased():
            return replace(state, released_seq=event.seq)
        case log_events.WitnessAttached():
            return replace(state, witness=body.witness, witness_location=body.location)
        case log_events.WitnessRetired():
            return replace(state, witness=None, witness_location=None, retired=(*state.retired, state.witness))
    return state


RECOVERY = Table("recovery", RollbackState, lambda _: (), evolve, lambda _: "")
