"""What a log that has gone back in time must learn again: later erasures, and where later archives are."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from deedlog.archives import archive_reader
from deedlog.erasure.eraser import Eraser
from deedlog.events import log_events
from deedlog.events.clock import UNIX_EPOCH, from_us, to_us
from deedlog.events.errors import ErasureUnfinished
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import RetentionState
from deedlog.recovery.restore_job import LaterHistory
from deedlog.recovery.witness import ErasureSubject, Witness
from deedlog.replay import verification
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex


class RecoveredErasure(Struct, frozen=True):
    """An erasure of another history. `ranges` are those of its events that this log shares."""

    id: str
    about: ErasureSubject
    ranges: Ranges
    effects: Sequence[bytes] = ()


def from_other_history(
    other: RetentionState, shared: int, reader: Reader, own: RetentionState
) -> Iterator[RecoveredErasure]:
    """`shared` is the last event that the two histories have in common."""
    for each in other.erasures.values():
        until = each.time
        if until and each.id not in own.erasures and not each.is_inherited:
            until = _latest(reader.bare, until, min(shared, each.seq))
        yield RecoveredErasure(each.id, ErasureSubject(each.scope, each.subject, until), each.ranges.between(1, shared))


def _latest(log: Log, time: datetime, upto: int) -> datetime:
    """If the clock was set back, events from before a request bear later times than it does."""
    if (first := log.first_recorded_after(to_us(time))) is None or first > upto:
        return time
    return from_us(max(entry.time_us for page in verification.entry_pages(log, first - 1, upto) for entry in page))


def from_witness(witness: Witness, reader: Reader, own: RetentionState) -> Iterator[RecoveredErasure]:
    for name, about in witness.erasures().items():
        if name not in own.erasures or own.erasures[name].completed_seq is None:
            marks = list(witness.marks(name))
            links = set(marks)
            entries = verification.entries_in(reader.bare, Ranges.of(seq for seq, _ in marks))
            yield RecoveredErasure(
                name,
                about,
                Ranges.of(e.seq for e in entries if (e.seq, e.link[:8]) in links),
                witness.erased_effects(name),
            )


def reapply(
    eraser: Eraser,
    retention_index: RetentionIndex,
    recovered_erasures: Sequence[RecoveredErasure],
    progress: Progress | None,
) -> int:
    """Records the erasures that are new and applies them to the log. They are left to be finished."""
    known = retention_index.read().retention
    new: dict[str, RecoveredErasure] = {}
    for recovered in recovered_erasures:
        if recovered.id not in known.erasures:
            new.setdefault(
                recovered.id, recovered
            )  # A log's own account comes first, and is more exact than a witness's.
    # First, since an erasure that is recorded is never learnt again, and anyone may finish it.
    eraser.fence(dict.fromkeys(stream for each in recovered_erasures for stream in each.effects))
    for recovered in new.values():
        eraser.request(recovered.about, None, None, recovered.id)
    given = Ranges(pair for each in recovered_erasures for pair in each.ranges.pairs)
    if given - known.erased and not retention_index.read().retention.unfinished():
        eraser.request(
            ErasureSubject("archive", ""), None, None
        )  # Both histories finished it, and the other took more.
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
            wider = Ranges([*ranges, *(pair for each in known for pair in each.ranges.pairs)])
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
        count = reapply(self._eraser, retention_index, recovered_erasures, progress)
        self._eraser.fence(later.erased_streams)
        return count + bool(self._eraser.learn_from_archives(progress))

    def finish_erasures(self, progress: Progress | None) -> list[str]:
        try:
            self._eraser.finish(progress, tells_witness=False)
        except ErasureUnfinished as error:
            return list(error.receipt.pending)
        return self._eraser.clear_copies_of_erased()
