"""One reconciliation, or *pass*: it chooses what to check, runs the checks, and gathers the findings into a report.

A full pass folds the log afresh and checks everything. Any other goes on from the last pass, and checks what has
changed, what is open, what providers have listed since, and a share of the rest. If that meets damage, it turns full.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from deedlog.events.callbacks import only_reading
from deedlog.events.errors import ArchiveError, CorruptLog, ViewDamaged, ViewFailed, WitnessUnavailable
from deedlog.events.ports import LivenessLock, ViewStore
from deedlog.events.provider import Provider
from deedlog.projections.effect_state import EFFECTS, PENDING
from deedlog.projections.projection import Projection
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.reconciler import log_checks, plans, view_checks
from deedlog.reconciler.effect_checks import EffectChecker
from deedlog.reconciler.findings import Finding, Kind, Report, identify_finding, outline, with_findings
from deedlog.reconciler.mirror import Mirror, MirrorChecker
from deedlog.reconciler.provider_query import ProviderQuery
from deedlog.reconciler.saved_passes import ListingPosition, Rotation, SavedPass, SavedPasses
from deedlog.reconciler.subjects import AllSubjects, Subjects
from deedlog.reconciler.work_checks import WorkChecker
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.replay.stored_views import BUILT_IN, Views
from deedlog.replay.verification import VerificationProblem
from deedlog.storage.writer import Writer

# Only a full pass can tell whether one of these still holds.
_OF_FULL_PASS = (Kind.VIEW_DAMAGED, Kind.VIEW_FROM_ANOTHER_HISTORY, Kind.VIEW_UNCHECKED, Kind.BODY_MISSING)
_ONLY_IN_FULL = "Only a full pass checks your own views, the lists' indexes and the rows of very long conversations."


@dataclass(frozen=True, kw_only=True)
class StoreState:
    """What the checks need of the store. `keeps_notes` says whether this process may write beside the views."""

    live: Views
    scratch_views: Callable[[], ViewStore]
    keeps_notes: bool
    liveness_lock: LivenessLock
    retention_index: RetentionIndex
    detector: RollbackDetector
    audit_archives: Callable[[], Iterable[VerificationProblem]]
    masked: Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a pass was asked for. With a `writer`, it repairs."""

    providers: Sequence[Provider]
    mirrors: Sequence[Mirror]
    writer: Writer | None
    since: datetime | None
    full: bool
    archives: bool
    grace: timedelta
    progress: Progress | None


def names_of(providers: Iterable[Provider], mirrors: Iterable[Mirror], views: Iterable[Projection] = ()) -> list[str]:
    """Names what a pass checks against. Only a pass against the same things can go on from it."""
    return sorted(
        [
            *(f"provider {p.name} {p.lookup is not None:d}{p.listing is not None:d}{p.by_hand:d}" for p in providers),
            *(f"mirror {mirror.name}" for mirror in mirrors),
            *(f"view {view.slot}" for view in views if view not in BUILT_IN),
        ]
    )


def reconcile(state: StoreState, request: Request) -> Report:
    """Make one pass, and save it for the next to go on from. One with `since` leaves out too much to be saved."""
    passes = SavedPasses(state.live.reader, state.live.store)
    with only_reading("the reconciler"), ExitStack() as stack:
        current = _Pass(state, request, passes, stack)
        report = current.run()
    if state.keeps_notes and request.since is None:
        passes.save(current.saved(report), current.quotable, state.masked)
    return report


class _Pass:
    """The state of one pass."""

    def __init__(self, state: StoreState, request: Request, passes: SavedPasses, stack: ExitStack) -> None:
        self._state, self._request, self._passes, self._stack = state, request, passes, stack
        self._reader = reader = state.live.reader
        self._began, self._head = reader.now(), reader.head()
        self._against = names_of(request.providers, request.mirrors, state.live.projections)
        self._last = passes.of(self._against) if request.since is None else None
        self._earlier = passes.report(self._last).findings if self._last else []
        self._rotation: Rotation | None = None
        self._gaps: list[Finding] = []
        self._of_views: list[Finding] = []
        share = self._some_subjects(self._last) if self._last and self._may_go_on(self._last) else None
        self._is_full, self._subjects = share is None, share or self._all_subjects()
        queries = map(self._query, request.providers)
        self._effects = EffectChecker(reader, request.writer, state.liveness_lock, queries, request.since)
        self._mirrors = [MirrorChecker(mirror, reader, request.writer) for mirror in request.mirrors]
        self._unfinished: set[tuple[str, str]] = set()

    def run(self) -> Report:
        state, writer, queries = self._state, self._request.writer, self._effects.queries.values()
        self._check_effects()
        work = WorkChecker(self._reader, state.liveness_lock, self._subjects, self._effects, self._request.grace)
        if not self._is_full:
            work.add_related_runs()
        findings = self._identified(
            *self._gaps,
            *self._effects.findings,
            *(finding for query in queries for finding in query.findings()),
            *work.findings(),
            *self._log_findings(),
        )
        self._unfinished = work.unfinished
        disputed = self._disputed_keys(findings)
        findings += self._identified(*(finding for mirror in self._mirrors for finding in mirror.confirm(disputed)))
        of_views = [view_checks.repair_views(state.live, each) for each in self._of_views] if writer else self._of_views
        findings += self._identified(*of_views)
        findings += self._carried(findings)
        report = Report(
            ok=True,
            status="clean",
            seq=self._reader.head().seq,
            checked={
                "effects": self._effects.checked,
                "receipts": sum(query.receipts for query in queries),
                "records": self._subjects.count_records(),
                "views": len(state.live.projections) + len(self._mirrors),
            },
            findings=[],
            limits=[limit for query in queries for limit in query.limits()] + [_ONLY_IN_FULL] * (not self._is_full),
            time=self._began,
            is_full=self._is_full and self._request.since is None,
            covered_at=self._covered_at(),
        )
        return with_findings(report, findings)

    def saved(self, report: Report) -> SavedPass:
        rotation, (began, ended) = self._rotation, self._last_round()
        still_open = [each for each in report.findings if each.is_open]
        return SavedPass(
            against=self._against,
            head=self._head,
            watched=self._watched(report.findings),
            is_backlogged=len(self._unchecked()) > plans.SHARE_EFFECTS,
            rotation=rotation if rotation and rotation.after < rotation.until else None,
            round_began=began,
            round_ended=ended,
            listings=self._listings({each.key for each in still_open}),
            needs_full=any(each.kind in _OF_FULL_PASS and not each.source for each in still_open),
            report=report,
        )

    def quotable(self, finding: Finding) -> Finding:
        """A provider may still know what has been erased here, and that is not written down again."""
        return outline(finding) if finding.key in self._effects.erased else finding

    def _may_go_on(self, last: SavedPass) -> bool:
        if self._request.full or last.needs_full or not self._state.keeps_notes:
            return False
        if self._began < (last.report.time or self._began) or plans.is_small(self._reader, self._head.seq):
            return False
        with suppress(WitnessUnavailable):  # That is a finding.
            return self._state.detector.lost_head() is None
        return True

    def _some_subjects(self, last: SavedPass) -> Subjects | None:
        """What this pass checks, or None if it has met damage."""
        subjects, live = Subjects(self._reader, self._head.seq), self._state.live
        try:
            of_views = view_checks.check_positions(live)
            subjects.add_events(last.head.seq, self._head.seq, is_due=True)
            for stream in [*last.watched, *self._passes.found_since(last)]:
                subjects.add_stream(stream)
            for finding in self._earlier:
                if not finding.subject:  # An outline gets its details back.
                    subjects.add_stream(finding.cause)
            after, rotation = plans.next_share(self._reader, last, self._head.seq, self._began)
            rotation = replace(rotation, after=view_checks.check_rows(live, after, rotation.after))
            subjects.add_events(after, rotation.after, is_due=False)
            subjects.add_effects_of_completed_runs()
        except (ViewDamaged, ViewFailed, ArchiveError, CorruptLog):
            return None
        self._of_views, self._rotation = of_views, rotation
        return subjects

    def _all_subjects(self) -> Subjects:
        """No stored view is trusted: fresh ones are folded in a scratch store."""
        scratch, reader = self._stack.enter_context(closing(self._state.scratch_views())), self._reader
        try:
            self._of_views, fresh = view_checks.check_views(self._state.live, scratch, self._request.progress)
        except (ArchiveError, CorruptLog) as error:
            # Effects are never purged, so they can still be checked, on the bodies that are left.
            self._gaps = log_checks.unreadable_log(reader, self._state.retention_index, error)
            scratch.reset()
            fresh = Views(Reader(reader.bare).at(reader.head().seq), scratch, BUILT_IN)
        return AllSubjects(reader, fresh)

    def _query(self, provider: Provider) -> ProviderQuery:
        since = self._request.since
        if self._last and not self._is_full:
            since = plans.listing_start(provider, self._last, self._began, repairs=self._request.writer is not None)
        query = ProviderQuery(self._reader, provider.name, provider, since, continues=not self._is_full)
        return self._stack.enter_context(closing(query))

    def _check_effects(self) -> None:
        subjects, checker = self._subjects, self._effects
        if self._is_full:
            checker.run(subjects.effects(), subjects.is_due)
        else:
            for query in checker.queries.values():
                if query.only_lists and query.has_listing and query.since is None:
                    # Only a whole listing can show that a receipt is gone.
                    for effect in self._state.live.states(EXECUTION_VIEW, EFFECTS):
                        subjects.add("effect", effect.key if effect.provider == query.name else None)
                for key in query.unclaimed_keys():
                    subjects.add("effect", key)
            self._check_keys(subjects.keys())
        checker.run_on_unclaimed()
        for record in checker.records:
            subjects.add("record", record)
        for mirror in self._mirrors:
            mirror.screen(subjects.records())
        # A mirror is written only on the word of effects that their providers have just confirmed.
        others = {key for mirror in self._mirrors for record in mirror.differing for key in record.effects}
        postponed = {key for query in checker.queries.values() for key in query.postponed}
        others = {key for key in others if key in postponed or not subjects.has_effect(key)}
        for key in others:
            subjects.add("effect", key)
        self._check_keys(sorted(others))
        for finding in self._earlier:
            if finding.key is not None and subjects.has_effect(finding.key):
                subjects.add("run", finding.run)

    def _check_keys(self, keys: Sequence[str]) -> None:
        subjects, checker = self._subjects, self._effects
        for query in checker.queries.values():
            due = filter(None, map(subjects.effect, filter(subjects.is_due, keys)))
            query.list_further(effect for effect in due if effect.provider == query.name)
        checker.run(filter(None, map(subjects.effect, keys)), subjects.is_due)

    def _log_findings(self) -> Iterator[Finding]:
        state, kinds = self._state, {each.kind for each in self._earlier}
        unlisted = [query.name for query in self._effects.queries.values() if not query.has_listing]
        suspects = [bytes.fromhex(each.cause) for each in self._earlier if each.kind == Kind.ATTEMPT_LOST]
        asks_for_all = self._is_full or Kind.WITNESS_UNCHECKED in kinds
        yield from log_checks.rollback_findings(
            self._reader, state.detector, unlisted, None if asks_for_all else suspects
        )
        yield from log_checks.unfinished_erasures(state.retention_index)
        if self._request.archives or Kind.ARCHIVE_DAMAGED in kinds:
            yield from log_checks.archive_findings(state.audit_archives())

    def _identified(self, *findings: Finding) -> list[Finding]:
        found = (identify_finding(self._reader, each) for each in findings)
        return list({(each.cause, each.kind, each.message): each for each in found}.values())

    def _carried(self, found: Sequence[Finding]) -> list[Finding]:
        """The last report's findings that this pass has not checked, or could not."""
        again, unchecked = {(each.cause, each.kind) for each in found}, self._unchecked()
        queries = self._effects.queries.values()
        unchecked |= {self._reader.stream_id("effect", key).hex() for query in queries for key in query.postponed}
        unlisted = {query.name for query in queries if query.listing_failed}
        witness_failed = any(each.kind == Kind.WITNESS_UNCHECKED for each in found)

        def stands(finding: Finding) -> bool:
            if finding.kind == Kind.ATTEMPT_LOST:
                return witness_failed
            if finding.cause in unchecked:
                return True
            if finding.source in unlisted and not self._reader.version(bytes.fromhex(finding.cause)):
                return finding.kind != Kind.PROVIDER_UNCHECKED
            return finding.state == "acknowledged" and not self._is_full and finding.cause not in self._subjects.visited

        candidates = (each for each in self._earlier if each.state not in ("notice", "repaired"))
        return [each for each in candidates if (each.cause, each.kind) not in again and stands(each)]

    def _disputed_keys(self, findings: Sequence[Finding]) -> dict[str, bool]:
        """The keys on which a provider does not confirm the log, each with whether that is still open."""
        checker = self._effects
        still_open = {(each.key, each.kind) for each in findings if each.is_open}
        disputed = {
            key: bool({(key, Kind.EFFECT_MISSING), (key, Kind.COMPLETED_WITHOUT_EFFECT)} & still_open)
            for key, gone in checker.absent.items()
            if gone.kind == Kind.EFFECT_MISSING
        }
        unrecorded = {key for keys in checker.unrecorded.values() for key in keys}
        for key, kind in still_open:
            if key and (kind == Kind.ARGUMENTS_DIFFER or (kind == Kind.EFFECT_REVERSED and key in unrecorded)):
                disputed[key] = True
        return disputed | {key: True for query in checker.queries.values() for key in query.unanswered}

    def _unchecked(self) -> set[str]:
        """The streams of the subjects that a provider or a mirror failed to answer for."""
        names = [("effect", key) for query in self._effects.queries.values() for key in query.unanswered]
        names += [("record", name) for mirror in self._mirrors for name in mirror.unchecked]
        return {self._reader.stream_id(kind, name).hex() for kind, name in names}

    def _watched(self, findings: Sequence[Finding]) -> list[str]:
        names: set[tuple[str, str | None]] = {*self._unfinished}
        names |= {("effect", key) for key, state in self._effects.unperformed.items() if state.status in PENDING}
        # One effect is enough to keep the finding that its provider was not given.
        names |= {("effect", next(iter(query.unchecked), None)) for query in self._effects.queries.values()}
        causes = set[str]()
        for each in findings:
            if each.state not in ("acknowledged", "repaired"):
                names |= {("effect", each.key), ("run", each.run), ("record", each.record)}
                causes.add(each.cause)
        named = {self._reader.stream_id(kind, name).hex() for kind, name in names if name is not None}
        return sorted(named | causes | self._unchecked())

    def _listings(self, open_keys: set[str | None]) -> dict[str, ListingPosition]:
        positions = dict(self._last.listings) if self._last else {}
        for query in self._effects.queries.values():
            if query.has_listing and query.provider:
                unrecorded = self._effects.unrecorded.get(query.name, {})
                positions[query.name] = plans.listing_position(
                    query,
                    query.provider,
                    positions.get(query.name),
                    is_needed=any(needs_listing and key in open_keys for key, needs_listing in unrecorded.items()),
                    has_unrecorded=bool(unrecorded) and self._request.writer is None,
                )
            elif self._is_full:
                positions.pop(query.name, None)
        return positions

    def _last_round(self) -> tuple[datetime, datetime]:
        """When the last finished round began and ended. A full pass is one."""
        if self._last is None or self._rotation is None:
            return self._began, self._began
        if self._rotation.after < self._rotation.until:
            return self._last.round_began, self._last.round_ended
        return self._rotation.began, self._reader.now()

    def _covered_at(self) -> datetime | None:
        queries = self._effects.queries.values()
        is_whole = not self._gaps and not self._unchecked() and not any(any(query.findings()) for query in queries)
        if self._request.since is not None or not is_whole:
            return self._last.report.covered_at if self._last else None
        listed = [] if self._is_full else [each.whole_at for each in self._listings(set()).values()]
        return min([self._last_round()[0], *listed])
