"""Applying again the erasures that a rollback or a restore has undone, and learning where later archives are.

They are learnt from the log that was replaced, from a backup's manifest or from a witness.
"""

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from deedlog.archives import archive_reader
from deedlog.erasure.eraser import Eraser
from deedlog.events import log_events
from deedlog.events.clock import UNIX_EPOCH, from_us, to_us
from deedlog.events.errors import DeedlogError, ErasureUnfinished
from deedlog.events.log_events import WHOLE_LOG
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import RetentionState
from deedlog.recovery.restore_job import LaterHistory
from deedlog.recovery.witness import ErasureSubject, Witness
from deedlog.replay.entries import entries_between, entries_in
from deedlog.replay.reader import Progress, Reader

_logger = logging.getLogger("deedlog")


class RecoveredErasure(Struct, frozen=True):
    """An erasure that was made in a lost history. `ranges` are those of its events that this log shares."""

    id: str
    about: ErasureSubject
    ranges: Ranges
    effects: Sequence[bytes] = ()


def from_other_history(
    other: RetentionState, shared: int, reader: Reader, own: RetentionState
) -> Iterator[RecoveredErasure]:
    """The erasures of another history. `shared` is the last event that it has in common with this one."""
    for each in other.erasures.values():
        until = each.time
        if until and each.id not in own.erasures and not each.is_inherited:
            until = _latest(reader.bare, until, min(shared, each.seq))
        yield RecoveredErasure(each.id, ErasureSubject(each.scope, each.subject, until), each.ranges.between(1, shared))


def _latest(log: Log, time: datetime, upto: int) -> datetime:
    """The time up to which an erasure reaches. If the clock was set back, earlier events bear later times."""
    if (first := log.first_recorded_after(to_us(time))) is None or first > upto:
        return time
    return from_us(max(entry.time_us for entry in entries_between(log, first - 1, upto)))


def from_witness(witness: Witness, reader: Reader, own: RetentionState) -> Iterator[RecoveredErasure]:
    """The erasures that a witness knows of, and that this log lacks or has not finished."""
    for name, about in witness.erasures().items():
        if name not in own.erasures or own.erasures[name].completed_seq is None:
            marks = list(witness.marks(name))
            links = set(marks)
            entries = entries_in(reader.bare, Ranges.of(seq for seq, _ in marks))
            yield RecoveredErasure(
                name,
                about,
                Ranges.of(e.seq for e in entries if (e.seq, e.link[:8]) in links),
                witness.erased_effects(name),
            )


def reapply(eraser: Eraser, recovered_erasures: Sequence[RecoveredErasure], progress: Progress | None) -> int:
    """Record and apply the erasures that are new, and give their number. `Eraser.finish` does the rest."""
    retention_index = eraser.retention_index
    known = retention_index.read().retention
    new: dict[str, RecoveredErasure] = {}
    for recovered in recovered_erasures:
        if recovered.id not in known.erasures:
            # A log's own account comes first, and is more exact than a witness's.
            new.setdefault(recovered.id, recovered)
    # First, since an erasure that is recorded is never learnt again, and anyone may finish it.
    eraser.fence(dict.fromkeys(stream for each in recovered_erasures for stream in each.effects))
    for recovered in new.values():
        eraser.request(recovered.about, None, None, recovered.id)
    given = Ranges.union(each.ranges for each in recovered_erasures)
    if given - known.erased and not retention_index.read().retention.unfinished():
        # Both histories finished it, and the other took more.
        eraser.request(ErasureSubject("archive", ""), None, None)
    if unfinished := retention_index.read().retention.unfinished():
        eraser.apply(unfinished, given, progress)
    return len(new)


def recovered_archive_events(
    own: RetentionState, other: RetentionState, shared: int
) -> Iterator[log_events.ArchiveBody]:
    """The events that tell this log of objects that the other history has since written or dropped.

    Rewritings need none: either twin's name finds the object, and this log may know of more that is in it.
    """
    for place, copy in own.copies.items():
        later = other.copies.get(place)
        if copy.status == "requested" and copy.seq <= shared and (later is None or later.status != "requested"):
            yield log_events.ArchiveFailed(
                target=copy.target, name=copy.name, error="It ended in the part that was lost."
            )
    for (target, name), copy in sorted(other.copies.items(), key=lambda item: item[1].seq):
        known = [each for twin in (name, archive_reader.twin_name(name)) if (each := own.copies.get((target, twin)))]
        ranges = copy.ranges.between(1, shared).pairs
        if ranges and copy.status == "confirmed" and all(each.status != "confirmed" for each in known):
            wider = Ranges(ranges) | Ranges.union(each.ranges for each in known)
            yield log_events.ArchiveConfirmed(target=target, name=name, ranges=wider.pairs)
        elif ranges and not known:
            yield log_events.ArchiveRequested(target=target, name=name, ranges=ranges, lease_until=UNIX_EPOCH)
    for (target, name), copy in own.copies.items():
        is_gone = not {(target, name), (target, archive_reader.twin_name(name))} & other.copies.keys()
        if is_gone and copy.seq <= shared and not copy.ranges & own.purged:
            yield log_events.ArchiveDropped(target=target, name=name)


class ErasureRecovery:
    """Applies to a restored log the erasures that were made after its backup. It is a restore's `RestoredLog`."""

    def __init__(self, eraser: Eraser) -> None:
        self.reader, self.writer = eraser.reader, eraser.writer
        self._eraser, self._retention_index = eraser, eraser.retention_index

    def recover_erasures(self, later: LaterHistory, progress: Progress | None) -> int:
        recovered_erasures, retention_index = list[RecoveredErasure](), self._retention_index
        for other, shared in later.histories:
            if learnt := list(recovered_archive_events(retention_index.read().retention, other, shared)):
                self.writer.append(learnt)
            recovered_erasures += from_other_history(other, shared, self.reader, retention_index.read().retention)
        own = retention_index.read().retention
        # The backup lacks bodies that were purged after the offset.
        if purged := later.purged - own.purged:
            self.writer.append([log_events.BodiesPurged(ranges=purged.pairs)])
        for witness in later.witnesses:
            recovered_erasures += from_witness(witness, self.reader, own)
        count = reapply(self._eraser, recovered_erasures, progress)
        self._eraser.fence(later.erased_streams)
        return count + bool(self._eraser.learn_from_archives(progress))

    def finish_erasures(self, progress: Progress | None) -> list[str]:
        try:
            self._eraser.finish(progress, tells_witness=False)
        except ErasureUnfinished as error:
            return list(error.receipt.pending)
        return self._eraser.clear_copies_of_erased()


class WitnessSync:
    """Keeps an open log and its witness in step. The heartbeat calls `beat` now and then.

    It tells the witness of the log's head and erasures, and applies again any erasure that only the witness knows.
    """

    def __init__(self, eraser: Eraser) -> None:
        self._eraser = eraser
        self._requests = eraser.reader.stream_id("erasure", WHOLE_LOG)
        self._writes: int | None = None
        self._told: object = None
        self._compared: object = None

    def beat(self) -> None:
        eraser, detector, writes = self._eraser, self._eraser.detector, self._eraser.writer.writes
        # With no witness named, a memory that is idle leaves the store alone.
        if detector.named is None and (writes == self._writes or detector.recovery().witness):
            return
        if (head := eraser.reader.head()) != self._told:
            self._told = detector.note_head(eraser.writer) or head  # The log may have grown meanwhile.
        if (
            detector.witness
            and (now := (eraser.reader.head().epoch, eraser.reader.version(self._requests))) != self._compared
        ):
            self._compare_erasures(detector.witness)
            self._compared = now
        self._writes = writes

    def _compare_erasures(self, witness: Witness) -> None:
        eraser = self._eraser
        witnessed, retention = witness.erasures(), eraser.retention_index.read().retention
        if untold := [each for each in retention.erasures.values() if each.id not in witnessed]:
            eraser.tell_witness(untold)
        if witnessed.keys() - retention.erasures.keys():
            found = list(from_witness(witness, eraser.reader, retention))
            try:
                reapply(eraser, found, None)
                eraser.finish(None)
            except DeedlogError as error:
                _logger.warning("The erasures that the rollback undid have not all been applied again. %s", error)
