"""One reconciliation: runs every check, and gathers the findings into a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from deedlog.events.callbacks import only_reading
from deedlog.events.errors import ArchiveError, CorruptLog
from deedlog.events.ports import LivenessLock, ViewStore
from deedlog.events.provider import Provider
from deedlog.projections.effect_state import EFFECTS
from deedlog.projections.record_state import BUSINESS_VIEW, RECORDS
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.reconciler import log_checks, mirror
from deedlog.reconciler.effect_checks import EffectChecker
from deedlog.reconciler.findings import Finding, Kind, Report, identify_finding
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.replay.stored_views import BUILT_IN, Views
from deedlog.replay.verification import VerificationProblem
from deedlog.storage.writer import Writer


@dataclass(frozen=True)
class StoreState:
    """What the checks need besides the log. `of_archives` has the problems found by reading the archives again."""

    liveness_lock: LivenessLock
    retention_index: RetentionIndex
    detector: RollbackDetector
    of_archives: Sequence[VerificationProblem]


def reconcile(
    live: Views,
    scratch: ViewStore,
    state: StoreState,
    writer: Writer | None,
    providers: Sequence[Provider],
    mirrors: Sequence[mirror.Mirror],
    since: datetime | None,
    progress: Progress | None,
) -> Report:
    """Run every check, and repair if a writer is given.

    No stored view is trusted: fresh ones are folded in `scratch`.
    """
    reader = live.reader
    with only_reading("the reconciler"):
        source, gaps = reader, list[Finding]()
        try:
            view_findings, fresh = log_checks.check_views(live, scratch, progress)
        except (ArchiveError, CorruptLog) as error:
            # Effects are never purged, so they can still be checked, on the bodies that are left.
            source, view_findings, gaps = (
                Reader(reader.bare),
                [],
                _unreadable_log_findings(reader, state.retention_index, error),
            )
            scratch.reset()
            fresh = Views(source.at(source.head().seq), scratch, BUILT_IN)
        checker = EffectChecker(reader, writer, state.liveness_lock, providers, since)
        checker.run(fresh.states(EXECUTION_VIEW, EFFECTS))
        unlisted = [query.name for query in checker.queries.values() if not query.has_listing]
        found = (
            *gaps,
            *checker.findings,
            *log_checks.check_runs_and_calls(fresh, checker),
            *log_checks.rollback_findings(reader, state.detector, unlisted),
            *log_checks.unfinished_erasures(state.retention_index),
            *log_checks.archive_findings(state.of_archives),
        )
        findings = [identify_finding(reader, each) for each in found]
        disputed = _disputed_keys(findings, checker)
        fresh = Views(source.at(source.head().seq), scratch, BUILT_IN)  # With the repairs just appended.
        for each in mirrors:
            findings += mirror.check_mirror(each, fresh.states(BUSINESS_VIEW, RECORDS), disputed, reader, writer)
        findings += [log_checks.repair_views(live, finding) for finding in view_findings] if writer else view_findings
    severities = {finding.severity for finding in findings if finding.is_open}
    return Report(
        ok=not severities,
        status="problems" if "problem" in severities else "unknown" if severities else "clean",
        seq=fresh.reader.upto,
        checked={
            "effects": checker.checked,
            "receipts": sum(query.receipts for query in checker.queries.values()),
            "records": sum(fresh.count(BUSINESS_VIEW, RECORDS).values()),
            "views": len(live.projections) + len(mirrors),
        },
        findings=findings,
        limits=[limit for query in checker.queries.values() for limit in query.limits()],
    )


def _unreadable_log_findings(
    reader: Reader, retention_index: RetentionIndex, error: ArchiveError | CorruptLog
) -> list[Finding]:
    missing = list(log_checks.missing_bodies(reader, retention_index))
    if isinstance(error, CorruptLog) and not missing:
        raise error
    unchecked = Finding(kind=Kind.VIEW_UNCHECKED, severity="unknown", subject="views", message=str(error))
    return [*missing, unchecked]


def _disputed_keys(findings: Sequence[Finding], checker: EffectChecker) -> dict[str, bool]:
    """The keys of the effects on which a provider does not confirm the log, each with whether that is still open."""
    cited = {seq for finding in findings if finding.is_open for seq in finding.events}
    disputed = {
        key: gone.events[0] in cited for key, gone in checker.absent.items() if gone.kind == Kind.EFFECT_MISSING
    }
    disputed |= {each.subject: True for each in findings if each.kind == Kind.ARGUMENTS_DIFFER and each.is_open}
    return disputed | {key: True for query in checker.queries.values() for key in query.unanswered}
