from collections.abc import Sequence
from datetime import datetime

from deedlog.events.ports import Presence, ViewStore
from deedlog.events.provider import Provider
from deedlog.events.reading import only_reading
from deedlog.projections.business import BUSINESS_VIEW, RECORDS
from deedlog.projections.effect import EFFECTS
from deedlog.projections.execution import EXECUTION_VIEW
from deedlog.reconciler import acknowledging, ledger_checks, mirror, view_checks
from deedlog.reconciler.effect_audit import EffectAudit
from deedlog.reconciler.findings import Finding, Kind, Report
from deedlog.replay.reader import Progress
from deedlog.replay.views import BUILT_IN, Views
from deedlog.writer.writer import Writer


def reconcile(
    live: Views,
    scratch: ViewStore,
    presence: Presence,
    writer: Writer | None,
    providers: Sequence[Provider],
    mirrors: Sequence[mirror.Mirror],
    since: datetime | None,
    progress: Progress | None,
) -> Report:
    """Repairs if it is given a writer. It trusts no stored view, and folds its own in `scratch`."""
    reader = live.reader
    with only_reading("the reconciler"):
        of_views, truth = view_checks.check(live, scratch, progress)
        audit = EffectAudit(reader, writer, presence, providers, since)
        audit.run(truth.states(EXECUTION_VIEW, EFFECTS))
        findings = [
            acknowledging.identify(reader, each) for each in (*audit.findings, *ledger_checks.check(truth, audit))
        ]
        disputed = _disputed_keys(findings, audit)
        truth = Views(reader.at(reader.head().seq), scratch, BUILT_IN)  # With the evidence just appended.
        for each in mirrors:
            findings += mirror.check(each, truth.states(BUSINESS_VIEW, RECORDS), disputed, reader, writer)
        findings += [view_checks.repair(live, finding) for finding in of_views] if writer else of_views
    severities = {finding.severity for finding in findings if finding.is_open}
    return Report(
        ok=not severities,
        status="problems" if "problem" in severities else "unknown" if severities else "clean",
        seq=truth.reader.upto,
        checked={
            "effects": audit.checked,
            "receipts": sum(survey.receipts for survey in audit.surveys.values()),
            "records": sum(truth.count(BUSINESS_VIEW, RECORDS).values()),
            "views": len(live.projections) + len(mirrors),
        },
        findings=findings,
        limits=[limit for survey in audit.surveys.values() for limit in survey.limits()],
    )


def _disputed_keys(findings: Sequence[Finding], audit: EffectAudit) -> dict[str, bool]:
    """The keys whose provider does not bear the log out, each with whether that is still open."""
    cited = {seq for finding in findings if finding.is_open for seq in finding.events}
    disputed = {key: gone.events[0] in cited for key, gone in audit.absent.items() if gone.kind == Kind.EFFECT_MISSING}
    disputed |= {each.subject: True for each in findings if each.kind == Kind.ARGUMENTS_DIFFER and each.is_open}
    return disputed | {key: True for survey in audit.surveys.values() for key in survey.unanswered}
