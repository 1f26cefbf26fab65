"""The checks that need no provider: of runs and conversations, stored views, erasures, archives and rollbacks."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from deedlog.events import effect_events
from deedlog.events.errors import ViewDamaged, ViewFailed, WitnessUnavailable
from deedlog.events.log_events import StreamErased
from deedlog.events.ports import LogPosition, ViewStore
from deedlog.events.ranges import Ranges
from deedlog.projections.conversation_state import CONVERSATION_VIEW, CONVERSATIONS
from deedlog.projections.effect_state import EFFECTS, EffectState
from deedlog.projections.projection import Projection
from deedlog.projections.rollback_state import Rollback
from deedlog.projections.run_state import EXECUTION_VIEW, RUNS, RunState
from deedlog.reconciler.effect_checks import EffectChecker
from deedlog.reconciler.findings import Finding, Kind
from deedlog.recovery.rollback_detector import RollbackDetector, effect_key_of
from deedlog.recovery.witness import AttemptRecord
from deedlog.replay import stored_views, verification
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.rebuild import rebuild
from deedlog.replay.retention_index import RetentionIndex
from deedlog.replay.stored_views import BUILT_IN, Views
from deedlog.replay.verification import VerificationProblem, gone_without_cause

_MOST_EVENTS_CITED = 50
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


def check_runs_and_calls(fresh: Views, checker: EffectChecker) -> Iterator[Finding]:
    """Find runs that completed without an effect, and conversations that closed while an effect was pending."""
    pending_by_record: dict[str, list[str]] = {}
    for key, (state, _) in checker.pending.items():
        if state.record is not None:
            pending_by_record.setdefault(state.record, []).append(key)
    explained: set[str] = set()
    reported: set[tuple[str, str]] = set()
    for run in fresh.states(EXECUTION_VIEW, RUNS) if checker.absent or checker.pending else ():
        if run.status == "completed":
            for key in filter(checker.absent.__contains__, run.effects):
                # After a denial, a key may go on under a later run.
                effect = fresh.get(EXECUTION_VIEW, EFFECTS, [key]).get(key)
                if effect is not None and effect.requested_seq < run.last_seq:
                    explained.add(key)
                    yield _completed_without(run, checker.absent[key])
        if checker.pending and run.conversation is not None and run.effects:
            conversation = fresh.get(CONVERSATION_VIEW, CONVERSATIONS, [run.conversation]).get(run.conversation)
            if conversation is None or conversation.status != "closed":
                continue
            for effect in fresh.get(EXECUTION_VIEW, EFFECTS, run.effects).values():
                for key in pending_by_record.get(effect.record or "", [effect.key]):
                    if key not in checker.pending:
                        continue
                    state, still_pending = checker.pending[key]
                    # What was asked for after the close belongs to a later conversation.
                    if state.requested_seq < conversation.last_seq and (conversation.id, key) not in reported:
                        reported.add((conversation.id, key))
                        yield _closed_while_pending(conversation.id, conversation.last_seq, state, still_pending)
    for key, finding in checker.absent.items():
        if key not in explained and finding.kind == Kind.EFFECT_MISSING:
            yield finding


def _completed_without(run: RunState, absence: Finding) -> Finding:
    return replace(
        absence,
        kind=Kind.COMPLETED_WITHOUT_EFFECT,
        subject=run.id,
        message=f"The run {run.id!r} is completed. {absence.message}",
        events=tuple(sorted((*absence.events, run.ended_seq or run.last_seq))),
    )


def _closed_while_pending(conversation: str, closed_seq: int, state: EffectState, still_pending: bool) -> Finding:
    what = f"its record {state.record!r}" if state.record else "its work"
    return Finding(
        kind=Kind.CLOSED_WHILE_PENDING,
        subject=conversation,
        message=f"The conversation {conversation!r} is closed while {what} waits on {state.key!r}.",
        events=tuple(sorted((*state.seqs, closed_seq))),
        receipts=state.receipts,
        repaired=not still_pending,
    )


def check_views(live: Views, scratch: ViewStore, progress: Progress | None) -> tuple[list[Finding], Views]:
    """Compare the stored views with the same views folded afresh from the log.

    Returns the findings, and the fresh views, which are in `scratch` and fixed at the head.
    """
    reader, findings = live.reader, list[Finding]()
    stored: dict[Projection, tuple[LogPosition, str]] = {}
    for projection in live.projections:
        try:
            stored[projection] = _fingerprint(live, projection)
        except ViewDamaged as error:
            findings.append(Finding(kind=Kind.VIEW_DAMAGED, subject=projection.name, message=str(error)))
    head = reader.head().seq  # After the checkpoints, so that none is ahead of it by a race.
    for projection in list(stored):
        if checkpoint := live.seen_elsewhere(projection):
            message = f"The view {projection.name!r} has seen an event {checkpoint.seq} that this log does not hold."
            findings.append(
                _view_finding(projection, Kind.VIEW_FROM_ANOTHER_HISTORY, min(checkpoint.seq, head), message)
            )
            del stored[projection]

    def batch(projection: Projection) -> tuple[int, str]:
        # Built-in views share one pass over the log. A user's may raise, so it has its own.
        return stored[projection][0].seq, "" if projection in BUILT_IN else projection.name

    for (seq, name), group in groupby(sorted(stored, key=batch), key=batch):
        slots, compared = {projection.slot: projection for projection in group}, list[Finding]()
        try:
            erasures = stored_views.advance_views(reader, scratch, slots, seq, progress)
            for projection in slots.values():
                at, digest = stored[projection]
                # A view that has yet to take in an erasure is folded anew by its next read.
                is_current = at.erasures == erasures
                compared += _compare(projection, digest if is_current else None, scratch, seq * is_current, head)
            if name:
                stored_views.advance_views(
                    reader, scratch, slots, head
                )  # A user's view may be behind because it raises.
            findings += compared
        except ViewFailed as error:
            findings.append(Finding(kind=Kind.VIEW_UNCHECKED, severity="unknown", subject=name, message=str(error)))
    fresh = Views(reader.at(head), scratch, BUILT_IN)
    fresh.catch_up(BUILT_IN, progress)
    return findings, fresh


def repair_views(live: Views, finding: Finding) -> Finding:
    """Catch up or rebuild the view that a finding is about, and return the finding as it then stands."""
    projections = [live.named(finding.subject)]
    try:
        if finding.kind == Kind.VIEW_BEHIND:
            live.catch_up(projections)
        elif finding.kind != Kind.VIEW_UNCHECKED:
            rebuild(live, projections)
            live.on_repair(live.reader.head().seq)
    except ViewFailed as error:
        return replace(finding, severity="unknown", message=f"{finding.message} {error}")
    return replace(finding, repaired=finding.kind != Kind.VIEW_UNCHECKED)


def _fingerprint(live: Views, projection: Projection) -> tuple[LogPosition, str]:
    unbuilt = LogPosition(0, live.reader.log.identity.first_link)
    with live.store.reading() as session:
        return session.checkpoints().get(projection.slot, unbuilt), stored_views.view_digest(session, projection.slot)


def _compare(projection: Projection, digest: str | None, scratch: ViewStore, seq: int, head: int) -> Iterator[Finding]:
    with scratch.reading() as session:
        is_right = digest in (None, stored_views.view_digest(session, projection.slot))
    if not is_right:
        message = f"The rows of the view {projection.name!r} are not what the log gives at {seq}."
        yield _view_finding(projection, Kind.VIEW_DAMAGED, seq, message)
    elif seq < head:
        message = f"The view {projection.name!r} is at {seq} of {head}. The next read of it catches up."
        yield replace(_view_finding(projection, Kind.VIEW_BEHIND, seq + 1, message), severity="notice")


def _view_finding(projection: Projection, kind: Kind, seq: int, message: str) -> Finding:
    return Finding(kind=kind, subject=projection.name, message=message, events=(seq,) if seq else ())


def missing_bodies(reader: Reader, retention_index: RetentionIndex) -> Iterator[Finding]:
    """Find bodies that have left the log with no erasure or archive to account for them."""
    pages = verification.entry_pages(reader.bare, 0, reader.head().seq)
    absent = Ranges(pair for page in pages for pair in verification.absent_bodies(page).pairs)
    if gone := gone_without_cause(reader.bare, absent, retention_index.read().retention):
        cited = tuple(seq for seq, _ in zip(gone, range(_MOST_EVENTS_CITED), strict=False))
        message = f"Bodies that are gone, with no erasure or confirmed archive to account for them: {len(gone):,}."
        yield Finding(kind=Kind.BODY_MISSING, subject="log", message=message, events=cited)


def archive_findings(problems: Iterable[VerificationProblem]) -> Iterator[Finding]:
    for each in problems:
        yield Finding(kind=Kind.ARCHIVE_DAMAGED, subject="archive", message=each.message, events=(each.seq or 0,))


def unfinished_erasures(retention_index: RetentionIndex) -> Iterator[Finding]:
    for each in retention_index.read().retention.unfinished():
        message = f"The erasure {each.id} is not finished. Run `deedlog forget --finish`."
        yield Finding(kind=Kind.ERASURE_UNFINISHED, subject=each.id, message=message, events=(each.seq,))


def rollback_findings(reader: Reader, detector: RollbackDetector, unlisted: list[str]) -> Iterator[Finding]:
    """Find history and attempts that a rollback has lost. `unlisted` names the providers that gave no listing."""
    metadata = None
    try:
        metadata = detector.metadata()
        if lost := detector.lost_head():
            message = f"The witness has seen an event {lost.seq} that this log does not hold: it has been rolled back."
            yield Finding(kind=Kind.HISTORY_LOST, severity="unknown", subject="witness", message=message)
        for stream, attempt_record in detector.lost_attempts():
            yield from _lost_attempt(reader, stream, attempt_record)
    except WitnessUnavailable as error:
        yield Finding(kind=Kind.WITNESS_UNCHECKED, severity="unknown", subject="witness", message=str(error))
    unvouched = detector.unvouched(metadata)
    for rollback in detector.recovery().rollbacks:
        yield _history_lost(rollback, unlisted if rollback in unvouched else [])


def _lost_attempt(reader: Reader, stream: bytes, attempt_record: AttemptRecord) -> Iterator[Finding]:
    newest = reader.bare.read_stream(stream, limit=_MOST_EVENTS_CITED, newest_first=True)
    since = (entry for entry in newest if attempt_record.follows_lost or entry.epoch > attempt_record.head.epoch)
    if not any(entry.type in _ACCOUNTING_FOR_AN_ATTEMPT for entry in since):
        key = effect_key_of(reader, stream)
        message = (
            f"The witness saw {repr(key) if key else 'an effect'} start at event {attempt_record.head.seq} of epoch "
            f"{attempt_record.head.epoch}, which is lost, and no receipt for it has been taken in."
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
