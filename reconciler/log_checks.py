"""The checks of the log as a whole: of missing bodies, erasures, archives and rollbacks."""

from collections.abc import Iterable, Iterator

from deedlog.events import effect_events
from deedlog.events.errors import ArchiveError, CorruptLog, WitnessUnavailable
from deedlog.events.log_events import StreamErased
from deedlog.events.ranges import Ranges
from deedlog.projections.rollback_state import Rollback
from deedlog.reconciler.findings import MOST_EVENTS_CITED, Finding, Kind
from deedlog.recovery.lost_effects import effect_key_of
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.recovery.witness import AttemptRecord
from deedlog.replay.entries import absent_bodies, entry_pages
from deedlog.replay.reader import Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.replay.verification import VerificationProblem, gone_without_cause

_ACCOUNTING_FOR_AN_ATTEMPT = {
    each.TYPE
    for each in (
        effect_events.ReceiptFound,
        effect_events.AttemptSucceeded,
        effect_events.EffectSettled,
        effect_events.EffectReleased,
        StreamErased,
    )
}


def unreadable_log(reader: Reader, retention_index: RetentionIndex, error: ArchiveError | CorruptLog) -> list[Finding]:
    """The findings for a log that could not be folded. Damage that is not a missing body is raised."""
    missing = list(_missing_bodies(reader, retention_index))
    if isinstance(error, CorruptLog) and not missing:
        raise error
    unchecked = Finding(kind=Kind.VIEW_UNCHECKED, severity="unknown", subject="views", message=str(error))
    return [*missing, unchecked]


def _missing_bodies(reader: Reader, retention_index: RetentionIndex) -> Iterator[Finding]:
    """Find bodies that have left the log with no erasure or archive to account for them."""
    pages = entry_pages(reader.bare, 0, reader.head().seq)
    absent = Ranges.union(absent_bodies(page) for page in pages)
    if gone := gone_without_cause(reader.bare, absent, retention_index.read().retention):
        cited = tuple(seq for seq, _ in zip(gone, range(MOST_EVENTS_CITED), strict=False))
        message = f"Bodies that are gone, with no erasure or confirmed archive to account for them: {len(gone):,}."
        yield Finding(kind=Kind.BODY_MISSING, subject="log", message=message, events=cited)


def archive_findings(problems: Iterable[VerificationProblem]) -> Iterator[Finding]:
    for each in problems:
        yield Finding(kind=Kind.ARCHIVE_DAMAGED, subject="archive", message=each.message, events=(each.seq or 0,))


def unfinished_erasures(retention_index: RetentionIndex) -> Iterator[Finding]:
    for each in retention_index.read().retention.unfinished():
        message = f"The erasure {each.id} is not finished. Run `deedlog forget --finish`."
        yield Finding(kind=Kind.ERASURE_UNFINISHED, subject=each.id, message=message, events=(each.seq,))


def rollback_findings(
    reader: Reader, detector: RollbackDetector, unlisted: list[str], suspects: Iterable[bytes] | None
) -> Iterator[Finding]:
    """Find history and attempts that a rollback has lost. `unlisted` names the providers that gave no listing.

    The witness is asked only about the streams of `suspects`, or else about every attempt that it has seen.
    """
    metadata = None
    try:
        metadata = detector.metadata()
        if lost := detector.lost_head():
            message = f"The witness has seen an event {lost.seq} that this log does not hold: it has been rolled back."
            yield Finding(kind=Kind.HISTORY_LOST, severity="unknown", subject="witness", message=message)
        for stream, attempt_record in detector.lost_attempts() if suspects is None else _records_of(detector, suspects):
            yield from _lost_attempt(reader, stream, attempt_record)
    except WitnessUnavailable as error:
        yield Finding(kind=Kind.WITNESS_UNCHECKED, severity="unknown", subject="witness", message=str(error))
    unvouched = detector.unvouched(metadata)
    for rollback in detector.recovery().rollbacks:
        yield _history_lost(rollback, unlisted if rollback in unvouched else [])


def _records_of(detector: RollbackDetector, streams: Iterable[bytes]) -> Iterator[tuple[bytes, AttemptRecord]]:
    for stream in streams:
        if detector.witness and (attempt_record := detector.witness.attempt_record(stream)):
            yield stream, attempt_record


def _lost_attempt(reader: Reader, stream: bytes, attempt_record: AttemptRecord) -> Iterator[Finding]:
    newest = reader.bare.read_stream(stream, limit=MOST_EVENTS_CITED, newest_first=True)
    since = (entry for entry in newest if attempt_record.follows_lost or entry.epoch > attempt_record.head.epoch)
    if not any(entry.type in _ACCOUNTING_FOR_AN_ATTEMPT for entry in since):
        key = effect_key_of(reader, stream)
        message = (
            f"The witness saw {repr(key) if key else 'an effect'} start at event {attempt_record.head.seq} of epoch "
            f"{attempt_record.head.epoch}, which is lost, and no receipt for it has been taken in."
        )
        message += " Its key was lost too, and a call under that key will be held." * (key is None)
        yield Finding(kind=Kind.ATTEMPT_LOST, subject=stream.hex(), cause=stream.hex(), key=key, message=message)


def _history_lost(rollback: Rollback, unlisted: list[str]) -> Finding:
    what = f"restored from {rollback.source}" if rollback.is_restore else f"found rolled back by {rollback.source}"
    extent = (
        "How much was lost is not known."
        if rollback.lost_seq is None
        else f"The history before had reached event {rollback.lost_seq} at least."
    )
    blind = f" What {', '.join(unlisted)} did in the lost part cannot be listed." * bool(unlisted)
    # Someone chose a restore. Nobody chose a rollback that the witness or the server had to show.
    is_surprise = not rollback.is_restore and rollback.source != "the stored views"
    return Finding(
        kind=Kind.HISTORY_LOST,
        severity="problem" if is_surprise else "unknown" if unlisted else "notice",
        subject=f"epoch {rollback.epoch}",
        message=f"At event {rollback.seq} the store was {what}. {extent}{blind}",
        events=(rollback.seq,),
    )
