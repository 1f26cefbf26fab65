"""Keeps a log and its witness in step, and says what a rollback may have hidden.

Why the witness can vouch for a key: once the log names a witness, an effect is performed only after its
attempt is synced there. So a key that it has not seen was never attempted, whatever the log has lost.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions.holds import Suspicion
from deedlog.events import custody
from deedlog.events.bodies import AttemptStarted, Body
from deedlog.events.clock import from_us
from deedlog.events.envelope import Committed, Head
from deedlog.events.errors import EffectHeld, InvalidInput, NotFound, WitnessUnavailable
from deedlog.events.guards import Guard
from deedlog.events.ports import Presence
from deedlog.projections.recovery import Recovery, Rollback
from deedlog.recovery.holding import hold_lost
from deedlog.recovery.witness import Charter, Sighting, Witness
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer, retrying


class Clearance(Struct, frozen=True):
    """What was known just before an attempt. Its commit expects `expected`, so that this still holds."""

    expected: dict[bytes, int]
    suspicion: Suspicion | None
    sighting: Sighting | None


class Vigil:
    def __init__(
        self, reader: Reader, presence: Presence, witness: Witness | None, seen_by_views: Callable[[], int | None]
    ) -> None:
        self.witness = witness
        self._reader = reader
        self._presence = presence
        self._seen_by_views: Callable[[], int | None] | None = seen_by_views
        self._folded = streams.recovery(reader)

    def recovery(self) -> Recovery:
        return self._folded.read()[0] or Recovery()

    def charter(self) -> Charter | None:
        """That of the witness in use, if there is one. Raises if the log's witness is not at hand."""
        return self._charter(self.recovery())

    def _charter(self, recovery: Recovery) -> Charter | None:
        witness = self.witness
        charter = witness.charter() if witness else None
        if witness and charter and charter.log_id != self._reader.log.identity.log_id:
            raise InvalidInput(
                f"The witness {witness.label} has been watching another log of this tenant. If the store was lost "
                "or wiped, restore it from a backup; a new store needs a new witness."
            )
        if witness and charter and (charter.is_retired or charter.id in recovery.retired):
            raise WitnessUnavailable(f"The witness {witness.label} has been retired. Name a new one.")
        if recovery.witness not in (None, charter and charter.id):
            problem = f"{witness.label} is missing, empty or another one" if witness else "it was not named"
            raise WitnessUnavailable(
                f"This store has the witness {recovery.witness_location}, but {problem}. Name it with witness= or "
                "DEEDLOG_WITNESS; if it is lost for good, run `deedlog retire-witness`."
            )
        return charter

    def unvouched(self, charter: Charter | None) -> list[Rollback]:
        return self.recovery().unvouched(_vouching(charter))

    def lost_head(self) -> Head | None:
        """The witness's head, if the log neither holds it nor has begun a later epoch since."""
        seen = self.witness.head() if self.witness else None
        return seen if seen and self._is_news(seen) else None

    def lost_attempts(self) -> Iterator[tuple[bytes, Sighting]]:
        return lost_attempts(self._reader, self.witness)

    def look(self, writer: Writer) -> Charter | None:
        """Records a rollback that has gone unnoticed, and attaches the witness if it is new."""
        return self._look(writer)[0]

    def _look(self, writer: Writer) -> tuple[Charter | None, Recovery, int]:
        """With the state and the version that its last look began from."""
        while True:
            recovery, version = self._folded.read()
            recovery = recovery or Recovery()
            charter, witness = self._charter(recovery), self.witness
            if witness is None:
                self._ask_the_views(writer, recovery, version)
                return None, recovery, version
            if charter is None:
                witness.found(self._reader.log.identity.log_id)
            elif lost := self.lost_head():
                self._notice(writer, version, lost, charter)
            elif recovery.witness is None:
                self._append(writer, custody.WitnessAttached(witness=charter.id, location=witness.label), version)
            elif not charter.is_complete and not recovery.unvouched(None):
                self._tell_of_earlier_attempts(witness)
                witness.amend_charter(charter, replace(charter, is_complete=True))
            else:
                return charter, recovery, version

    def note_head(self, writer: Writer) -> None:
        while self.witness and self.look(writer):
            seen, head = self.witness.head(), self._reader.head()
            # Looked at after the head is read, or a rollback just now would be written over.
            if seen == head or (not (seen and self._is_news(seen)) and self.witness.move_head(seen, head)):
                return

    def clear(self, writer: Writer, stream: bytes) -> Clearance:
        while True:
            charter, recovery, version = self._look(writer)
            sighting = self.witness.sighting(stream) if self.witness else None
            if charter and sighting and self._is_news(sighting.head):
                self._notice(writer, version, sighting.head, charter)
                continue
            suspicion = self._suspicion(recovery, charter, stream, sighting)
            if self._folded.read()[1] == version:
                return Clearance({self._folded.stream: version}, suspicion, sighting)

    def claim(self, writer: Writer, stream: bytes, seq: int, presence: str | None, clearance: Clearance) -> None:
        """Syncs an attempt to the witness. Of two stores that share one, only one gets a key."""
        if (witness := self.witness) is None:
            return
        self.note_head(writer)
        head, seen, now = self._reader.head_at(seq), clearance.sighting, self._reader.log.now_us()
        while True:
            is_lost = seen is not None and _is_lost(self._reader, seen)
            if is_lost and seen != clearance.sighting:
                raise EffectHeld("Another copy of this store has just started the same effect.", retry_after=None)
            is_superseded = seen is not None and not is_lost and seen.head.seq > seq
            if is_superseded or witness.sight(
                stream, seen, Sighting(head, seen.first_us if seen else now, presence, is_lost)
            ):
                return
            seen = witness.sighting(stream)

    def release_all(self, writer: Writer, by: str, reason: str) -> None:
        def once() -> None:
            recovery, version = self._folded.read()
            if recovery and recovery.unvouched(None):
                writer.append([custody.RollbackReleased(by=by, reason=reason)], expected={self._folded.stream: version})

        retrying(once)

    def retire(self, writer: Writer, by: str, reason: str) -> bool:
        """Whether the witness itself could be told."""
        if (watching := self.recovery().witness) is None:
            raise NotFound("This store has no witness. Nothing was written.")
        writer.append([custody.WitnessRetired(by=by, reason=reason)])
        witness, self.witness = self.witness, None
        # So that it does not vouch for an older backup, which would not know that it had stopped watching.
        with suppress(WitnessUnavailable):
            if witness and (charter := witness.charter()) and charter.id == watching:
                witness.amend_charter(charter, replace(charter, is_retired=True))
                return True
        return False

    def _suspicion(
        self, recovery: Recovery, charter: Charter | None, stream: bytes, sighting: Sighting | None
    ) -> Suspicion | None:
        unvouched = recovery.unvouched(_vouching(charter))
        starts, caller = [each.lost_after for each in unvouched], None
        if sighting and _is_lost(self._reader, sighting):
            starts.append(from_us(sighting.first_us))
            caller = self._presence.liveness(None if sighting.follows_lost else sighting.presence)
        elif stream.hex() in recovery.lost_attempts:
            starts += (each.lost_after for each in recovery.rollbacks)
            caller = "unknown"
        if not starts:
            return None
        newest = recovery.rollbacks[-1] if caller else unvouched[-1]
        lost_after = None if None in starts else min(start for start in starts if start)
        return Suspicion(rollback_seq=newest.seq, noticed_at=newest.time, lost_after=lost_after, caller=caller)

    def _is_news(self, seen: Head) -> bool:
        return not self._reader.has_link(seen.seq, seen.link) and seen.epoch >= self._reader.head().epoch

    def _ask_the_views(self, writer: Writer, recovery: Recovery, version: int) -> None:
        """Without a witness, stored views are the only other memory of the log's head. They are asked once."""
        seq = self._seen_by_views and self._seen_by_views()
        if seq and all(each.lost_seq != seq for each in recovery.rollbacks):
            self._notice(writer, version, Head(seq, 0, b""), None)
        self._seen_by_views = None

    def _notice(self, writer: Writer, version: int, lost: Head, charter: Charter | None) -> None:
        body = custody.RollbackNoticed(
            seen_by="the witness" if charter else "the stored views",
            lost_seq=lost.seq,
            witness=_vouching(charter),
        )
        batch = writer.prepare([body], None, {self._folded.stream: version})
        outcome = self._reader.log.begin_epoch(batch, max(lost.epoch, self._reader.head().epoch) + 1)
        if isinstance(outcome, Committed):
            writer.count(Guard.ROLLBACK_NOTICED, outcome.seq)
            logging.getLogger("deedlog").warning(
                "This store has been rolled back, as %s shows. Effects that may have been lost are held; "
                "run `deedlog backfill`.",
                body.seen_by,
            )
            hold_lost(self._reader, writer, (stream for stream, _ in self.lost_attempts()), outcome.seq)

    def _append(self, writer: Writer, body: Body, version: int) -> None:
        writer.submit([writer.prepare([body], None, {self._folded.stream: version})])

    def _tell_of_earlier_attempts(self, witness: Witness) -> None:
        upto = self._reader.head().seq
        while page := self._reader.bare.read(0, upto, newest_first=True):
            witness.learn_attempts([entry for entry in page if entry.type == AttemptStarted.TYPE])
            upto = page[-1].seq - 1


def lost_attempts(reader: Reader, witness: Witness | None) -> Iterator[tuple[bytes, Sighting]]:
    sightings = witness.sightings() if witness else ()
    return ((stream, sighting) for stream, sighting in sightings if _is_lost(reader, sighting))


def _is_lost(reader: Reader, sighting: Sighting) -> bool:
    return sighting.follows_lost or not reader.has_link(sighting.head.seq, sighting.head.link)


def _vouching(charter: Charter | None) -> str | None:
    """The witness's id, if it knows of every attempt."""
    return charter.id if charter and charter.is_complete else None
