"""Writing, rewriting and deleting archive objects, each under a claim in the log.

A claim is an ArchiveRequested event. It is appended before the archive is touched, so whatever a killed process has
left in an archive is known, and an erasure can find it.

The appends here use `retrying`, not `Writer.transact`: they expect exactly the versions of one RetentionSnapshot, and
confirm no earlier commit when the claim has been lost.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from deedlog.archives import archive_reader
from deedlog.archives.archive_reader import ArchiveReader, Records
from deedlog.events import log_events
from deedlog.events.clock import later
from deedlog.events.errors import ArchiveError, VersionConflict
from deedlog.events.guards import Guard
from deedlog.events.limits import MAX_NOTE_CHARS
from deedlog.events.log_events import ArchiveConfirmed
from deedlog.events.ports import ArchiveTarget, LivenessLock
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import ArchiveCopy, Place
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Reader
from deedlog.replay.retention_index import RetentionIndex, RetentionSnapshot
from deedlog.replay.streams import is_lease_held
from deedlog.storage.writer import Writer, retrying

# Longer than a target's time-outs and retries together. It matters only for a claim made on another host.
_LEASE = timedelta(minutes=30)

_WAIT_FOR_ARCHIVERS_S = 10.0


class ArchiveWriter:
    """Writes and deletes single objects, and records each step in the log.

    A method that takes a `snapshot` raises VersionConflict, having done nothing, if the snapshot is out of date.
    """

    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        retention_index: RetentionIndex,
        archive_reader: ArchiveReader,
        liveness_lock: LivenessLock,
    ) -> None:
        self.reader, self.writer = reader, writer
        self.retention_index, self.archive_reader = retention_index, archive_reader
        self._liveness_lock = liveness_lock

    def write(
        self,
        snapshot: RetentionSnapshot,
        place: Place,
        targets: Sequence[ArchiveTarget],
        records: Records,
        ranges: Ranges,
    ) -> bool:
        """Writes an object to each target, reads it back and confirms it in the log.

        Returns False if an erasure came between, and the object was deleted again.
        """
        name, data = place[1], archive_reader.encode_object(records)
        with self._claim(snapshot, place, ranges) as claim:
            try:
                for target in targets:
                    target.put(name, data)
                    _check_read_back(target, name, target.get(name), records)
            except ArchiveError as error:
                self._fail_claim(place, claim, error)
                with suppress(ArchiveError, VersionConflict):  # The next run tries again.
                    self._drop_failed(place)
                raise
            if retrying(lambda: self._confirm(place, claim, ranges)):
                return True
            self._fail_claim(place, claim, ArchiveError("Some of its bodies were erased meanwhile."))
        retrying(lambda: self._drop_failed(place, ranges))
        return False

    def drop(self, snapshot: RetentionSnapshot, copy: ArchiveCopy) -> None:
        """Deletes an object, and checks that it is gone."""
        place = (copy.target, copy.name)
        with self._claim(snapshot, place, copy.ranges, to_drop=True) as claim:
            try:
                self._delete(copy)
            except ArchiveError as error:
                self._fail_claim(place, claim, error)
                raise
            self._end_claim(place, claim, log_events.ArchiveDropped(target=copy.target, name=copy.name))

    def is_claimed(self, copy: ArchiveCopy) -> bool:
        """Whether some process may be writing or deleting this copy now."""
        return copy.status == "requested" and is_lease_held(
            self.reader, self._liveness_lock, copy.presence, copy.lease_until
        )

    def note_failure(self, place: Place, error: ArchiveError) -> None:
        seq = self.writer.append([_failed(place, error)]).seq
        self.writer.count(Guard.ARCHIVE_REFUSED, seq)

    @contextmanager
    def _claim(
        self, snapshot: RetentionSnapshot, place: Place, ranges: Ranges, *, to_drop: bool = False
    ) -> Iterator[int]:
        earlier = snapshot.retention.copies.get(place)
        with self._liveness_lock.hold() as token:
            request = log_events.ArchiveRequested(
                target=place[0],
                name=place[1],
                ranges=ranges.pairs,
                lease_until=later(self.reader.now(), _LEASE),
                presence=token,
                to_drop=to_drop,
            )
            try:
                claim = self.writer.append([request], expected=snapshot.versions).seq
                self._liveness_lock.discard(earlier.presence if earlier else None)
                yield claim
            except (ArchiveError, VersionConflict):
                self._liveness_lock.discard(token)
                raise
            # After any other error the claim is still open, and the unlocked file proves it abandoned.
            self._liveness_lock.discard(token)

    def _confirm(self, place: Place, claim: int, ranges: Ranges) -> bool:
        snapshot = self.retention_index.read()
        if not _has_claim(snapshot, place, claim) or ranges & snapshot.retention.erased:
            return False
        confirmed = log_events.ArchiveConfirmed(target=place[0], name=place[1], ranges=ranges.pairs)
        self.writer.append([confirmed], expected=snapshot.versions)
        return True

    def _fail_claim(self, place: Place, claim: int, error: ArchiveError) -> None:
        if seq := self._end_claim(place, claim, _failed(place, error)):
            self.writer.count(Guard.ARCHIVE_REFUSED, seq)

    def _end_claim(self, place: Place, claim: int, ending: log_events.ArchiveObjectBody) -> int | None:
        def once() -> int | None:
            snapshot = self.retention_index.read()
            return (
                self.writer.append([ending], expected=snapshot.versions).seq
                if _has_claim(snapshot, place, claim)
                else None
            )

        return retrying(once)

    def _drop_failed(self, place: Place, ranges: Ranges | None = None) -> None:
        """Deletes a failed copy. With `ranges`, also one that another process dropped while we were writing it."""
        snapshot = self.retention_index.read()
        unrecorded = ranges and ArchiveCopy(target=place[0], name=place[1], status="failed", ranges=ranges, seq=0)
        if (copy := snapshot.retention.copies.get(place) or unrecorded) and copy.status == "failed":
            self.drop(snapshot, copy)

    def _delete(self, copy: ArchiveCopy) -> None:
        failures, is_found = [], False
        for target in self.archive_reader.places_of(copy):
            try:
                if isinstance(target, ArchiveError):
                    raise target
                # A place that it may have moved to is only touched if it is there.
                if target.location == copy.target or target.get(copy.name) is not None:
                    target.delete(copy.name)
                    if target.get(copy.name) is not None:
                        raise ArchiveError(f"{target.location} still has {copy.name}, which it reported as deleted.")
                    is_found = True
            except ArchiveError as error:
                failures.append((error, not isinstance(target, ArchiveError) and target.location != copy.target))
        for failure, is_elsewhere in failures:
            if is_elsewhere or not is_found:
                raise failure


def _has_claim(snapshot: RetentionSnapshot, place: Place, claim: int) -> bool:
    copy = snapshot.retention.copies.get(place)
    return copy is not None and (copy.status, copy.seq) == ("requested", claim)


def _failed(place: Place, error: ArchiveError) -> log_events.ArchiveFailed:
    return log_events.ArchiveFailed(target=place[0], name=place[1], error=str(error)[:MAX_NOTE_CHARS])


def _check_read_back(target: ArchiveTarget, name: str, data: bytes | None, sent: Records) -> None:
    if data is None:
        raise ArchiveError(f"{target.location} reported success, but stored nothing under {name}.")
    found = archive_reader.decode_object(data)
    if lacking := [seq for digest, (seq, _) in sent.items() if digest not in found]:
        raise ArchiveError(
            f"{target.location} gave back a partial or altered copy of {name}: {len(lacking):,} of its {len(sent):,} "
            f"bodies are missing or changed, the first being that of event {lacking[0]}."
        )
    if data != archive_reader.encode_object(sent):
        raise ArchiveError(f"{target.location} gave back an altered copy of {name}.")


class ArchiveRewriter:
    """Removes erased bodies from archives, and cleans up what interrupted work has left there.

    An object is never changed in place. What remains of it is written under its twin's name and confirmed, and only
    then is the old one deleted. Which twin to keep is decided by reading both, never by the log alone: a restored log
    may be out of date, and the object may be another history's only copy. Every step expects a snapshot that is up to
    date, so two rewriters cannot get in each other's way.

    After `run`, `failures` says which objects were not cleared, and `targets` which archives were changed.
    """

    def __init__(self, archive_writer: ArchiveWriter, is_wanted: Callable[[ArchiveCopy], bool]) -> None:
        self.failures: dict[Place, str] = {}
        self.targets: set[str] = set()
        self.objects = 0
        self._archive_writer, self._is_wanted = archive_writer, is_wanted

    def run(self, *, waits: bool) -> None:
        """Works until no wanted copy is left. With `waits`, a copy that another process has claimed is waited for."""
        deadline = time.monotonic() + _WAIT_FOR_ARCHIVERS_S * waits
        while wanted := self._wanted(snapshot := self._archive_writer.retention_index.read()):
            if (copy := next((each for each in wanted if not self._is_busy(snapshot, each)), None)) is not None:
                try:
                    with suppress(VersionConflict):
                        self._step(snapshot, copy)
                except ArchiveError as error:
                    self.failures |= dict.fromkeys(_places(copy), f"The archive {copy.target} was not cleared. {error}")
            elif time.monotonic() < deadline:
                time.sleep(0.05)
            elif waits:
                self.failures |= {(c.target, c.name): f"An archiver is still writing to {c.target}." for c in wanted}
            else:
                return

    def _wanted(self, snapshot: RetentionSnapshot) -> list[ArchiveCopy]:
        return [
            copy
            for place, copy in snapshot.retention.copies.items()
            if place not in self.failures and self._is_wanted(copy)
        ]

    def _is_busy(self, snapshot: RetentionSnapshot, copy: ArchiveCopy) -> bool:
        return any(self._archive_writer.is_claimed(each) for each in _twins(snapshot, copy).values())

    def _step(self, snapshot: RetentionSnapshot, copy: ArchiveCopy) -> None:
        """Takes one step towards a single clean twin: confirms the best one, rewrites it, or deletes the other."""
        archive_writer, erased, twins = self._archive_writer, snapshot.retention.erased, _twins(snapshot, copy)
        ranges = Ranges.union(known.ranges for known in twins.values())
        seqs = {entry.body_digest: entry.seq for entry in entries_in(archive_writer.reader.bare, ranges)}
        targets, stored = archive_writer.archive_reader.read_everywhere(copy)
        if archive_writer.retention_index.read().links != snapshot.links:
            return
        present = {
            name: Ranges.of(seq for digest, seq in seqs.items() if digest in records)
            for name, records in stored.items()
        }
        lacking = {name: ranges - erased - there for name, there in present.items()}
        cleared = {name: _without_erased(records, seqs, ranges, erased) for name, records in stored.items()}
        # The most complete twin, and of two such the one that has nothing left to erase.
        best = min(stored, key=lambda name: (len(lacking[name]), cleared[name] != stored[name]), default=None)
        is_needed = any(
            each.status == "confirmed" and (not each.is_suspect or ranges & snapshot.retention.purged)
            for each in twins.values()
        )
        if best is None or lacking[best]:
            if not is_needed:
                self._drop(snapshot, copy)
                return
            if best is None:
                raise ArchiveError(f"{copy.name} is not there. It may be on a disk that is not mounted.")
            if lacking[best] & snapshot.retention.purged:
                raise ArchiveError(f"{best} has rotted, and rewriting it would destroy what might be mended.")
        known, other, is_clear = twins.get(best), archive_reader.twin_name(best), cleared[best] == stored[best]
        # A damaged line stays on the record until it is gone, or its event's erasure would pass this object by.
        kept = present[best] - erased if is_clear else ranges
        if (
            known is None
            or known.status != "confirmed"
            or known.is_suspect
            or (is_clear and other not in twins and other not in stored)
        ):
            to_confirm = _ranges_to_confirm(kept, ranges & erased, other in stored)
            confirmed = ArchiveConfirmed(target=copy.target, name=best, ranges=to_confirm)
            archive_writer.writer.append([confirmed], expected=snapshot.versions)
        elif not is_clear:
            archive_writer.write(snapshot, (copy.target, other), targets, cleared[best], present[best] - erased)
        else:
            self._drop(
                snapshot,
                twins.get(other) or ArchiveCopy(target=copy.target, name=other, status="failed", ranges=ranges, seq=0),
            )

    def _drop(self, snapshot: RetentionSnapshot, copy: ArchiveCopy) -> None:
        self._archive_writer.drop(snapshot, copy)
        self.targets.add(copy.target)
        self.objects += 1


def _ranges_to_confirm(kept: Ranges, erased: Ranges, has_twin: bool) -> list[tuple[int, int]]:
    """While the other twin exists, the erased ranges stay on the record, to say that there is work to do."""
    return (kept | erased if has_twin else kept).pairs


def _without_erased(records: Records, seqs: dict[bytes, int], ranges: Ranges, erased: Ranges) -> Records:
    """The records with the erased bodies replaced by marks.

    Damaged lines are dropped too, since no later erasure would look for them. A line outside `ranges` belongs to
    another history, and is kept.
    """
    others = {digest for digest, (seq, _) in records.items() if seq not in ranges} - {archive_reader.UNREADABLE}
    kept = {digest: record for digest, record in records.items() if digest in seqs or digest in others}
    return kept | {digest: (seq, archive_reader.ERASED) for digest, seq in seqs.items() if seq in erased}


def _places(copy: ArchiveCopy) -> list[Place]:
    return [(copy.target, copy.name), (copy.target, archive_reader.twin_name(copy.name))]


def _twins(snapshot: RetentionSnapshot, copy: ArchiveCopy) -> dict[str, ArchiveCopy]:
    return {place[1]: known for place in _places(copy) if (known := snapshot.retention.copies.get(place))}
