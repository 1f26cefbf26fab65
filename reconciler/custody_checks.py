"""Bodies that have left the log, and parts of the log that a rollback has lost."""

from collections.abc import Iterable, Iterator

from deedlog.events import bodies
from deedlog.events.custody import StreamErased
from deedlog.events.errors import WitnessUnavailable
from deedlog.events.ranges import Ranges
from deedlog.projections.recovery import Rollback
from deedlog.reconciler.findings import Finding, Kind
from deedlog.recovery.holding import key_of
from deedlog.recovery.vigil import Vigil
from deedlog.recovery.witness import Sighting
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Reader
from deedlog.replay.verify import Problem, gone_without_cause

_MOST_EVENTS_CITED = 50
_ACCOUNTING_FOR_AN_ATTEMPT = {
    each.TYPE
    for each in (
        bodies.ReceiptFound,
        bodies.AttemptSucceeded,
        bodies.EffectSettled,
        bodies.EffectReleased,
        StreamErased,
    )
}


def missing_bodies(reader: Reader, ledger: Ledger) -> Iterator[Finding]:
    pages = carrying.pages(reader.bare, 0, reader.head().seq)
    absent = Ranges(pair for page in pages for pair in carrying.absent(page).pairs)
    if gone := gone_without_cause(reader.bare, absent, ledger.read().custody):
        cited = tuple(seq for seq, _ in zip(gone, range(_MOST_EVENTS_CITED), strict=False))
        message = f"Bodies that are gone, with no erasure or confirmed archive to account for them: {len(gone):,}."
        yield Finding(kind=Kind.BODY_MISSING, subject="log", message=message, events=cited)


def of_archives(problems: Iterable[Problem]) -> Iterator[Finding]:
    for each in problems:
        yield Finding(kind=Kind.ARCHIVE_DAMAGED, subject="archive", message=each.message, events=(each.seq or 0,))


def unfinished_erasures(ledger: Ledger) -> Iterator[Finding]:
    for each in ledger.read().custody.unfinished():
        message = f"The erasure {each.id} is not finished. Run `deedlog forget --finish`."
        yield Finding(kind=Kind.ERASURE_UNFINISHED, subject=each.id, message=message, events=(each.seq,))


def of_rollbacks(reader: Reader, vigil: Vigil, unlisted: list[str]) -> Iterator[Finding]:
    """`unlisted` names the providers that could not list what they have done."""
    charter = None
    try:
        charter = vigil.charter()
        if lost := vigil.lost_head():
            message = f"The witness has seen an event {lost.seq} that this log does not hold: it has been rolled back."
            yield Finding(kind=Kind.HISTORY_LOST, severity="unknown", subject="witness", message=message)
        for stream, sighting in vigil.lost_attempts():
            yield from _lost_attempt(reader, stream, sighting)
    except WitnessUnavailable as error:
        yield Finding(kind=Kind.WITNESS_UNCHECKED, severity="unknown", subject="witness", message=str(error))
    unvouched = vigil.unvouched(charter)
    for rollback in vigil.recovery().rollbacks:
        yield _history_lost(rollback, unlisted if rollback in unvouched else [])


def _lost_attempt(reader: Reader, stream: bytes, sighting: Sighting) -> Iterator[Finding]:
    newest = reader.bare.read_stream(stream, limit=_MOST_EVENTS_CITED, newest_first=True)
    since = (entry for entry in newest if sighting.follows_lost or entry.epoch > sighting.head.epoch)
    if not any(entry.type in _ACCOUNTING_FOR_AN_ATTEMPT for entry in since):
        key = key_of(reader, stream)
        message = (
            f"The witness saw {repr(key) if key else 'an effect'} start at event {sighting.head.seq} of epoch "
            f"{sighting.head.epoch}, which is lost, and no receipt for it has been taken in."
        )
        message += " Its key was lost too, and a call under that key will be held." * (key is None)
        yield Finding(kind=Kind.ATTEMPT_LOST, subject=stream.hex(), message=message)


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
