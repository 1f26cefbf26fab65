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
from deedlog.projections.retention_state import Custody
from deedlog.recovery.restore_job import LaterHistory
from deedlog.recovery.witness import Subject, Witness
from deedlog.replay import verification
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import Ledger


class Lesson(Struct, frozen=True):
    """An erasure of another history. `ranges` are those of its events that this log shares."""

    id: str
    about: Subject
    ranges: Ranges
    effects: Sequence[bytes] = ()


def from_other_history(other: Custody, shared: int, reader: Reader, own: Custody) -> Iterator[Lesson]:
    """`shared` is the last event that the two histories have in common."""
    for each in other.erasures.values():
        until = each.time
        if until and each.id not in own.erasures and not each.is_inherited:
            until = _latest(reader.bare, until, min(shared, each.seq))
        yield Lesson(each.id, Subject(each.scope, each.subject, until), each.ranges.between(1, shared))


def _latest(log: Log, time: datetime, upto: int) -> datetime:
    """If the clock was set back, events from before a request bear later times than it does."""
    if (first := log.first_recorded_after(to_us(time))) is None or first > upto:
        return time
    return from_us(max(entry.time_us for page in verification.entry_pages(log, first - 1, upto) for entry in page))


def from_witness(witness: Witness, reader: Reader, own: Custody) -> Iterator[Lesson]:
    for name, about in witness.erasures().items():
        if name not in own.erasures or own.erasures[name].completed_seq is None:
            marks = list(witness.marks(name))
            links = set(marks)
            entries = verification.entries_in(reader.bare, Ranges.of(seq for seq, _ in marks))
            yield Lesson(
                name,
                about,
                Ranges.of(e.seq for e in entries if (e.seq, e.link[:8]) in links),
                witness.erased_effects(name),
            )


def reapply(eraser: Eraser, ledger: Ledger, lessons: Sequence[Lesson], progress: Progress | None) -> int:
    """Records the erasures that are new and applies them to the log. They are left to be finished."""
    known = ledger.read().custody
    new: dict[str, Lesson] = {}
    for lesson in lessons:
        if lesson.id not in known.erasures:
            new.setdefault(lesson.id, lesson)  # A log's own account comes first, and is more exact than a witness's.
    # First, since an erasure that is recorded is never learnt again, and anyone may finish it.
    eraser.fence(dict.fromkeys(stream for each in lessons for stream in each.effects))
    for lesson in new.values():
        eraser.request(lesson.about, None, None, lesson.id)
    given = Ranges(pair for each in lessons for pair in each.ranges.pairs)
    if given - known.erased and not ledger.read().custody.unfinished():
        eraser.request(Subject("archive", ""), None, None)  # Both histories finished it, and the other took more.
    if unfinished := ledger.read().custody.unfinished():
        eraser.apply(unfinished, given, progress)
    return len(new)


def recovered_archive_events(own: Custody, other: Custody, shared: int) -> Iterator[log_events.ArchiveBody]:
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
        self._eraser, self._ledger = eraser, eraser.ledger

    def recover_erasures(self, later: LaterHistory, progress: Progress | None) -> int:
        lessons, ledger = list[Lesson](), self._ledger
        for other, shared in later.histories:
            if learnt := list(recovered_archive_events(ledger.read().custody, other, shared)):
                self.writer.append(learnt)
            lessons += from_other_history(other, shared, self.reader, ledger.read().custody)
        own = ledger.read().custody
        # The backup lacks bodies that were purged after the offset.
        if purged := later.purged - own.purged:
            self.writer.append([log_events.BodiesPurged(ranges=purged.pairs)])
        for witness in later.witnesses:
            lessons += from_witness(witness, self.reader, own)
        count = reapply(self._eraser, ledger, lessons, progress)
        self._eraser.fence(later.erased_streams)
        return count + bool(self._eraser.learn_from_archives(progress))

    def finish_erasures(self, progress: Progress | None) -> list[str]:
        try:
            self._eraser.finish(progress, tells_witness=False)
        except ErasureUnfinished as error:
            return list(error.receipt.pending)
        return self._eraser.clear_copies_of_erased()
