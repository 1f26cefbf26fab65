"""The methods of a memory that reconcile, and that acknowledge a finding."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from deedlog.archives.archive_reader import audit
from deedlog.events import tracing
from deedlog.events.clock import check_span, in_utc
from deedlog.events.errors import (
    ArchiveError,
    CorruptLog,
    ErasureUnfinished,
    InvalidInput,
    ReadOnly,
    ViewDamaged,
    ViewFailed,
)
from deedlog.events.limits import check_name, check_note
from deedlog.events.provider import Provider
from deedlog.memory.read_methods import ReadMethods
from deedlog.reconciler import findings
from deedlog.reconciler.findings import Report
from deedlog.reconciler.mirror import Mirror
from deedlog.reconciler.reconciliation import Request, StoreState, names_of, reconcile
from deedlog.reconciler.saved_passes import SavedPasses
from deedlog.reconciler.work_checks import DEFAULT_GRACE
from deedlog.replay.reader import Progress


class ReconcileMethods(ReadMethods):
    """The part of `Memory` that reconciles."""

    def reconcile(
        self,
        *against: Provider | Mirror,
        repair: bool = False,
        full: bool = False,
        since: datetime | None = None,
        archives: bool = False,
        grace: timedelta = DEFAULT_GRACE,
        progress: Progress | None = None,
    ) -> Report:
        """Compare the log with its views, with providers and with mirrors. It never performs an effect.

        A pass checks what has changed or is open, and a share of the rest, which grows with the events since the last
        pass. Listings are read from the last pass on, less their `settle` and a minute for clocks, and stay there while
        they show an open finding that nothing else would show again. When the shares have gone round the log, each
        listing is read whole into memory: at most once a day, unless its provider has no `lookup`.

        - `full` folds the log afresh and checks everything. Only a full pass compares your own views, the indexes
          behind lists, and conversations of over 5,000 events. A pass is full by itself if one share covers the store,
          the first time against these things, after a rollback, while a view or the log is damaged, and if its progress
          is lost or cannot be saved.
        - `repair` records providers' answers, mends views and mirrors, and finishes erasures. A second one changes
          nothing.
        - `since` makes a pass that is not saved. It reads the whole log, hands that time to listings, and leaves out
          effects that ended before it. One that began before it can be checked only by a `lookup`.
        - `archives` reads every archived copy again. Later passes go on doing so while one is damaged.
        - `grace` is how long work may stand still before it is a finding.
        """
        runtime, store = self._runtime, self._runtime.store
        if not runtime.reader.is_live:
            raise ReadOnly("A replay cannot be reconciled, since providers answer only for the present.")
        providers, mirrors = _sorted_out(against)
        request = Request(
            providers=providers,
            mirrors=mirrors,
            writer=runtime.writer if repair else None,
            since=None if since is None else in_utc(since),
            full=full,
            archives=archives,
            grace=check_span(grace, "grace"),
            progress=progress,
        )
        if repair:
            runtime.notice_rollback()
            with suppress(ErasureUnfinished):  # It is then a finding.
                runtime.eraser.finish(progress)
        self._fold_own_writes()
        state = StoreState(
            live=runtime.stored_views,
            scratch_views=store.scratch_views,
            keeps_notes=store.views_access == "write",
            liveness_lock=store.liveness_lock,
            retention_index=runtime.retention_index,
            detector=runtime.detector,
            audit_archives=partial(audit, runtime.reader, runtime.retention_index, runtime.archive_reader),
            masked=runtime.masked,
        )
        with tracing.span("reconcile") as span:
            report = reconcile(state, request)
            if span:
                span.set({"deedlog.outcome": report.status, "deedlog.findings": len(report.findings)})
        if store.views_access == "none":
            report.limits.append("The stored views belong to another user or are read-only, and were not checked.")
        return report

    def last_report(self, *against: Provider | Mirror) -> Report | None:
        """The newest report of any process, against at least these providers and mirrors. Nothing is checked again.

        Acknowledgements are as they are now. After an erasure, findings lack their details until the next pass.

        Reports and progress are kept beside the views, with secrets masked.
        """
        passes = SavedPasses(self._runtime.live_reader, self._runtime.store.views)
        saved = passes.newest(names_of(*_sorted_out(against)))
        return passes.report(saved) if saved else None

    def acknowledge(self, finding_id: str, *, by: str, reason: str) -> None:
        """Take on a finding that no repair can undo. It is still reported, but no longer fails the report."""
        findings.acknowledge(
            self._runtime.reader,
            self._runtime.writer,
            check_name(finding_id, "finding's id"),
            check_name(by, "person's name"),
            check_note(reason, "reason"),
        )

    def _fold_own_writes(self) -> None:
        """Lag behind our own writes is no finding. Damage is, so it must not be mended in passing."""
        for projection in self._runtime.projections if self._runtime.has_written else ():
            with suppress(ViewDamaged, ViewFailed, ReadOnly, ArchiveError, CorruptLog):
                self._runtime.stored_views.advance_if_sound(projection)


def _sorted_out(against: Sequence[Provider | Mirror]) -> tuple[list[Provider], list[Mirror]]:
    providers = [each for each in against if isinstance(each, Provider)]
    mirrors = [each for each in against if isinstance(each, Mirror)]
    if len({each.name for each in providers}) + len(mirrors) != len(against):
        raise InvalidInput("reconcile takes deedlog.Provider and deedlog.Mirror objects, each provider once.")
    return providers, mirrors
