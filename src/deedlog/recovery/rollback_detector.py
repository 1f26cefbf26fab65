"""Detecting that a store has gone back in time, so that no effect is repeated and no denial is lost.

A rollback (a restore, a snapshot, a failover to a replica that was behind) drops the newest events, and an effect that
was performed in the lost part then looks new. A witness is a small record outside the store, which does not go back
with it. It keeps an effect from being repeated like this:

1. Before an attempt, `check_before_attempt` compares the witness with the log. If the witness has a head or an
   attempt that the log lacks, the rollback is recorded, and the effect is reported as possibly lost. The rules in
   `decisions.rollback_rules` then hold it until its outcome is known or a person releases it.
2. The caller appends the attempt to the log, expecting that no rollback was recorded since step 1.
3. `sync_attempt` syncs the attempt to the witness.
4. Only then is the effect's function called.

Once a log names a witness, no effect is performed without step 3. So a key that this witness has not seen was never
attempted, whatever the log has lost: the witness "vouches" for the key. Likewise a revocation is acknowledged only once
the witness has it, so a grant that the witness has, with no denial, still stands.

The default witness is named in no log, and workers may act without it, so it vouches for nothing. After an "unvouched"
rollback, any effect at all may have happened in the lost part.

The appends here use `retrying`, not `Writer.transact`: they expect only the one stream that they read, and confirm no
earlier commit when there is nothing to append.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec import UNSET, Struct
from msgspec.structs import replace

from deedlog.decisions.rollback_rules import LostDecision, PossiblyLostAttempt
from deedlog.events import log_events
from deedlog.events.bodies import Body
from deedlog.events.clock import from_us
from deedlog.events.control_events import EffectsPaused, SwitchBody
from deedlog.events.effect_events import AttemptStarted
from deedlog.events.envelope import Committed, Head
from deedlog.events.errors import EffectHeld, InvalidInput, NotFound, WitnessUnavailable
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock, Timeline
from deedlog.projections.effect_state import Approval
from deedlog.projections.rollback_state import Rollback, RollbackState
from deedlog.recovery.lost_effects import (
    denial_id,
    hold_lost_effects,
    is_attempt_lost,
    lost_attempts,
    repeat_lost_denials,
)
from deedlog.recovery.witness import AttemptRecord, DefaultWitness, PauseRecord, Witness, WitnessMetadata
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer, retrying


class RollbackCheck(Struct, frozen=True):
    """What was known about rollbacks just before an attempt.

    The attempt's commit passes `expected`, so that it fails if a rollback was recorded meanwhile.
    """

    expected: dict[bytes, int]
    possibly_lost: PossiblyLostAttempt | None
    attempt_record: AttemptRecord | None
    lost_decision: LostDecision
    rollbacks: int


class RollbackDetector:
    """Detects rollbacks, from a witness, the server's timeline or the stored views, and records them in the log."""

    def __init__(
        self,
        reader: Reader,
        liveness_lock: LivenessLock,
        named: Witness | None,
        default: DefaultWitness | None,
        timeline: Timeline | None,
        seen_by_views: Callable[[], int | None],
    ) -> None:
        self.named, self.default, self.timeline = named, default, timeline
        self._reader = reader
        self._liveness_lock = liveness_lock
        self._seen_by_views: Callable[[], int | None] | None = seen_by_views
        self._folded = streams.recovery(reader)

    @property
    def witness(self) -> Witness | None:
        return self.named or self.default

    def recovery(self) -> RollbackState:
        return self._folded.read()[0] or RollbackState()

    def metadata(self) -> WitnessMetadata | None:
        """The named witness's metadata, if one is named. Raises if the witness that the log names is not at hand."""
        return self._metadata(self.recovery())

    def _metadata(self, recovery: RollbackState) -> WitnessMetadata | None:
        witness = self.named
        metadata = witness.metadata() if witness else None
        if witness and metadata and metadata.log_id != self._reader.log.identity.log_id:
            raise InvalidInput(
                f"The witness {witness.label} has been watching another log of this tenant. If the store was lost "
                "or wiped, restore it from a backup; a new store needs a new witness."
            )
        if witness and metadata and (metadata.is_retired or metadata.id in recovery.retired):
            raise WitnessUnavailable(f"The witness {witness.label} has been retired. Name a new one.")
        if recovery.witness not in (None, metadata and metadata.id):
            problem = f"{witness.label} is missing, empty or another one" if witness else "it was not named"
            raise WitnessUnavailable(
                f"This store has the witness {recovery.witness_location}, but {problem}. Name it with witness= or "
                "DEEDLOG_WITNESS; if it is lost for good, run `deedlog retire-witness`."
            )
        return metadata

    def unvouched(self, metadata: WitnessMetadata | None) -> list[Rollback]:
        """The unreleased rollbacks for which this witness cannot say which effects were attempted."""
        return self.recovery().unvouched(_id_if_complete(metadata))

    def lost_head(self) -> Head | None:
        """The witness's head, if the log neither holds it nor has begun a later epoch since."""
        seen = self.witness.head() if self.witness else None
        return seen if seen and self._shows_rollback(seen) else None

    def lost_attempts(self) -> Iterator[tuple[bytes, AttemptRecord]]:
        return lost_attempts(self._reader, self.witness)

    def detect(self, writer: Writer) -> WitnessMetadata | None:
        """Records any rollback that is not in the log yet, and attaches the named witness if it is new."""
        return self._detect(writer)[0]

    def _detect(
        self, writer: Writer, *, checks_views: bool = True
    ) -> tuple[WitnessMetadata | None, RollbackState, int]:
        """Also returns the rollback state and the version of its stream, as the last round read them."""
        while True:
            recovery, version = self._folded.read()
            recovery = recovery or RollbackState()
            metadata, witness = self._metadata(recovery), self.named
            if witness and metadata is None:
                witness.create(self._reader.log.identity.log_id)
                continue
            lost, instance = self.lost_head(), self._unrecorded_instance(recovery)
            if lost or instance:
                self._record_rollback(
                    writer, version, "the witness" if lost else "the server", lost, metadata, instance
                )
            elif witness is None or metadata is None:
                if checks_views:
                    self._check_views(writer, recovery, version)
                return None, recovery, version
            elif recovery.witness is None:
                self._append(writer, log_events.WitnessAttached(witness=metadata.id, location=witness.label), version)
            elif not metadata.is_complete and not recovery.unvouched(None):
                self._copy_attempts_to(witness)
                witness.update_metadata(metadata, replace(metadata, is_complete=True))
            else:
                return metadata, recovery, version

    def note_head(self, writer: Writer) -> Head | None:
        """Checks for a rollback, and then writes the log's head to the witness, if there is one. Returns that head."""
        while True:
            self._detect(writer, checks_views=False)  # Opening a store does not open its views.
            if (witness := self.witness) is None:
                return None
            seen, head = witness.head(), self._reader.head()
            # Checked after the log's head is read, or the sign of a rollback just now would be overwritten.
            if seen == head or (not (seen and self._shows_rollback(seen)) and witness.update_head(seen, head)):
                return head

    def note_decision(self, writer: Writer, approval: Approval) -> None:
        """Writes a grant or a denial to the witness, just after the log has recorded it."""
        if approval.status == "denied":
            self.note_head(writer)
            if self.witness:
                self.witness.note_denial(denial_id(self._reader.stream_id("effect", approval.key), approval.digest))
        elif approval.status == "granted" and self.named and self.detect(writer):
            self.named.note_grant(approval.id)

    def note_stops(self, writer: Writer, stops: Iterable[tuple[str, bytes]]) -> None:
        """Writes withdrawals, or the stop of a run, to the witness. See `Witness.note_stop`."""
        self.note_head(writer)
        for how, subject in stops:
            if self.witness:
                self.witness.note_stop(how, subject)

    def lost_stop(self, run_stream: bytes) -> str | None:
        """For a run that the log has as running: "undoing" or "cancelled", if the witness has seen it stop."""
        witness = self.witness
        return next((how for how in ("undoing", "cancelled") if witness and witness.has_stop(how, run_stream)), None)

    def note_pause(self, writer: Writer, switched: SwitchBody, seq: int) -> None:
        """Writes the stop switch's event at `seq` to the witness."""
        self.note_head(writer)
        if self.witness:
            is_paused = isinstance(switched, EffectsPaused)
            self.witness.note_pause(PauseRecord(self._reader.head_at(seq), switched.tool, switched.provider, is_paused))

    def repeat_lost_pauses(self, writer: Writer) -> None:
        """Pauses again what was paused in a part of the log that a rollback has lost."""
        for lost in self.witness.pauses() if self.witness else ():
            if lost.is_paused and not self._reader.has_link(lost.head.seq, lost.head.link):
                reason = "It was paused in a part of the log that was lost."
                paused = EffectsPaused(tool=lost.tool, provider=lost.provider, by="witness", reason=reason)
                self.note_pause(writer, paused, writer.append([paused]).seq)

    def is_denied(self, stream: bytes, digest: str, recovery: RollbackState | None = None) -> bool:
        """Whether the call with this digest was denied, in this history or in one that was lost."""
        name = denial_id(stream, digest)
        is_recorded = name.hex() in (recovery or self.recovery()).lost_denials
        return is_recorded or (self.witness is not None and self.witness.has_denial(name))

    def check_before_attempt(
        self, writer: Writer, stream: bytes, digest: str | None = None, approval: Approval | None = None
    ) -> RollbackCheck:
        """Checks, before an attempt, whether a rollback may have hidden an earlier attempt or a denial.

        `stream` is the effect's stream, `digest` is the call's digest, and `approval` is the one that covers the call.
        """
        while True:
            metadata, recovery, version = self._detect(writer)
            attempt_record = self.witness.attempt_record(stream) if self.witness else None
            if attempt_record and self._shows_rollback(attempt_record.head):
                self._record_rollback(writer, version, "the witness", attempt_record.head, metadata)
                continue
            if attempt_record and self._folded.read()[1] != version:
                continue  # Another process has just recorded the rollback that lost it.
            possibly_lost = self._possibly_lost(recovery, metadata, stream, attempt_record)
            is_denied = digest is not None and self.is_denied(stream, digest, recovery)
            lost: LostDecision = "denied" if is_denied else self._lost_decision(approval, recovery, metadata)
            if self._folded.read()[1] == version:
                return RollbackCheck(
                    {self._folded.stream: version}, possibly_lost, attempt_record, lost, len(recovery.rollbacks)
                )

    def sync_attempt(
        self,
        writer: Writer,
        stream: bytes,
        seq: int,
        token: str | None,
        rollback_check: RollbackCheck,
        run: str | None,
        user: str | None,
    ) -> None:
        """Syncs the attempt at `seq` to the witness. If two stores share a witness, only one of them gets the key."""
        self.note_head(writer)
        if len(self.recovery().rollbacks) != rollback_check.rollbacks:
            raise EffectHeld("The store was rolled back just as this attempt began.", retry_after=None)
        if (witness := self.witness) is None:
            return
        head, seen, now = self._reader.head_at(seq), rollback_check.attempt_record, self._reader.log.now_us()
        run_id, user_id = (
            UNSET if name is None else self._reader.stream_id(kind, name)
            for kind, name in (("run", run), ("user", user))
        )
        while True:
            is_lost = seen is not None and is_attempt_lost(self._reader, seen)
            if is_lost and seen != rollback_check.attempt_record:
                raise EffectHeld("Another copy of this store has just started the same effect.", retry_after=None)
            is_superseded = seen is not None and not is_lost and seen.head.seq > seq
            if is_superseded or witness.record_attempt(
                stream, seen, AttemptRecord(head, seen.first_us if seen else now, token, is_lost, run_id, user_id)
            ):
                return
            seen = witness.attempt_record(stream)

    def is_anothers(self, stream: bytes, user: str | None) -> bool:
        """For an effect whose request the log lacks: whether the witness saw another user attempt it."""
        seen = self.witness.attempt_record(stream) if self.witness and user is not None else None
        return seen is not None and seen.user not in (UNSET, self._reader.stream_id("user", user or ""))

    def has_lost_attempts_of(self, run: str, known: Iterable[str]) -> bool:
        """Whether a rollback has lost an attempt that the run made under a key that is not among the `known`."""
        if not (self.recovery().rollbacks or self.lost_head()):
            return False
        own, found = self._reader.stream_id("run", run), {self._reader.stream_id("effect", key) for key in known}
        return any(seen.run == own and stream not in found for stream, seen in self.lost_attempts())

    def release_all(self, writer: Writer, by: str, reason: str) -> None:
        """Records a person's decision to stop holding effects because of unvouched rollbacks."""

        def once() -> None:
            recovery, version = self._folded.read()
            if recovery and recovery.unvouched(None):
                writer.append(
                    [log_events.RollbackReleased(by=by, reason=reason)], expected={self._folded.stream: version}
                )

        retrying(once)

    def retire(self, writer: Writer, by: str, reason: str) -> bool:
        """Records that the log no longer uses its named witness. Returns whether the witness itself could be told."""
        if (watching := self.recovery().witness) is None:
            raise NotFound("This store has no named witness. Nothing was written.")
        writer.append([log_events.WitnessRetired(by=by, reason=reason)])
        witness, self.named = self.named, None
        # An older backup does not know of the retirement, and the witness must not vouch for it.
        with suppress(WitnessUnavailable):
            if witness and (metadata := witness.metadata()) and metadata.id == watching:
                witness.update_metadata(metadata, replace(metadata, is_retired=True))
                return True
        return False

    def _possibly_lost(
        self,
        recovery: RollbackState,
        metadata: WitnessMetadata | None,
        stream: bytes,
        attempt_record: AttemptRecord | None,
    ) -> PossiblyLostAttempt | None:
        unvouched = recovery.unvouched(_id_if_complete(metadata))
        starts, caller = [each.lost_after for each in unvouched], None
        if attempt_record and is_attempt_lost(self._reader, attempt_record):
            starts.append(from_us(attempt_record.first_us))
            caller = self._liveness_lock.liveness(None if attempt_record.follows_lost else attempt_record.presence)
        elif stream.hex() in recovery.lost_attempts:
            starts += (each.lost_after for each in recovery.rollbacks)
            caller = "unknown"
        if not starts:
            return None
        newest = recovery.rollbacks[-1] if caller else unvouched[-1]
        lost_after = None if None in starts else min(start for start in starts if start)
        return PossiblyLostAttempt(
            rollback_seq=newest.seq, noticed_at=newest.time, lost_after=lost_after, caller=caller
        )

    def _lost_decision(
        self, approval: Approval | None, recovery: RollbackState, metadata: WitnessMetadata | None
    ) -> LostDecision:
        if approval is None or approval.status != "granted":
            return None
        since = [each for each in recovery.rollbacks if each.seq > (approval.decided_seq or 0)]
        is_watched = metadata is not None and all(each.witness == metadata.id for each in since)
        if not since:
            return None
        named = self.named if is_watched else None
        stands = named and named.has_grant(approval.id) and not named.has_stop("withdrawn", approval.id.encode())
        return None if stands else "unknown"

    def _unrecorded_instance(self, recovery: RollbackState) -> str | None:
        """The server's instance is accepted only after its rollback is in the log, so that a kill cannot hide it."""
        instance = self.timeline.unknown_instance() if self.timeline else None
        if self.timeline and instance and instance in recovery.instances:
            self.timeline.accept(instance)
            return None
        return instance

    def _shows_rollback(self, seen: Head) -> bool:
        """Whether the log lacks this head, and has not begun a later epoch to record the loss."""
        return not self._reader.has_link(seen.seq, seen.link) and seen.epoch >= self._reader.head().epoch

    def _check_views(self, writer: Writer, recovery: RollbackState, version: int) -> None:
        """Stored views remember a head too, which counts where no witness is named. They are checked only once."""
        seq = self._seen_by_views and self._seen_by_views()
        told = (
            each.lost_seq == seq or (each.source == "the witness" and (each.lost_seq or 0) > (seq or 0))
            for each in recovery.rollbacks
        )
        if seq and not any(told):
            self._record_rollback(writer, version, "the stored views", Head(seq, 0, b""), None)
        self._seen_by_views = None

    def _record_rollback(
        self,
        writer: Writer,
        version: int,
        seen_by: str,
        lost: Head | None,
        metadata: WitnessMetadata | None,
        instance: str | None = None,
    ) -> None:
        body = log_events.RollbackNoticed(
            seen_by=seen_by, lost_seq=lost.seq if lost else None, witness=_id_if_complete(metadata), instance=instance
        )
        batch = writer.prepare([body], None, {self._folded.stream: version})
        outcome = self._reader.log.begin_epoch(batch, max(lost.epoch if lost else 0, self._reader.head().epoch) + 1)
        if isinstance(outcome, Committed):
            writer.count(Guard.ROLLBACK_NOTICED, outcome.seq)
            logging.getLogger("deedlog").warning(
                "This store has been rolled back, as %s shows. Effects that may have been lost are held; "
                "run `deedlog backfill`.",
                body.seen_by,
            )
            hold_lost_effects(self._reader, writer, (stream for stream, _ in self.lost_attempts()), outcome.seq)
            repeat_lost_denials(self._reader, writer, dict.fromkeys(self.witness.denials() if self.witness else ()))
            self.repeat_lost_pauses(writer)

    def _append(self, writer: Writer, body: Body, version: int) -> None:
        writer.submit([writer.prepare([body], None, {self._folded.stream: version})])

    def _copy_attempts_to(self, witness: Witness) -> None:
        upto = self._reader.head().seq
        while page := self._reader.bare.read(0, upto, newest_first=True):
            witness.record_earlier_attempts([entry for entry in page if entry.type == AttemptStarted.TYPE])
            upto = page[-1].seq - 1


def _id_if_complete(metadata: WitnessMetadata | None) -> str | None:
    """The witness's id, if it has every attempt and so can vouch."""
    return metadata.id if metadata and metadata.is_complete else None
