"""The methods of a memory that reconcile, and that acknowledge a finding."""

from contextlib import closing, suppress
from datetime import datetime

from deedlog.archives.archive_reader import audit
from deedlog.events.clock import in_utc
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
from deedlog.reconciler.reconciliation import StoreState, reconcile
from deedlog.replay.reader import Progress


class ReconcileMethods(ReadMethods):
    """The part of `Memory` that reconciles."""

    def reconcile(
        self,
        *against: Provider | Mirror,
        repair: bool = False,
        since: datetime | None = None,
        archives: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Compare the log with its views, with providers and with mirrors. It never performs an effect.

        `repair` appends evidence, mends views and finishes erasures. `since` leaves out effects that ended
        before then. `archives` reads every archived copy again.
        """
        runtime = self._runtime
        if not runtime.reader.is_live:
            raise ReadOnly("A replay cannot be reconciled, since providers answer only for the present.")
        providers = [each for each in against if isinstance(each, Provider)]
        mirrors = [each for each in against if isinstance(each, Mirror)]
        if len({each.name for each in providers}) + len(mirrors) != len(against):
            raise InvalidInput("reconcile takes deedlog.Provider and deedlog.Mirror objects, each provider once.")
        writer = runtime.writer if repair else None
        if repair:
            runtime.notice_rollback()
            with suppress(ErasureUnfinished):  # It is then a finding.
                runtime.eraser.finish(progress)
        self._fold_own_writes()
        of_archives = list(audit(runtime.reader, runtime.retention_index, runtime.archive_reader)) if archives else []
        around = StoreState(runtime.store.liveness_lock, runtime.retention_index, runtime.detector, of_archives)
        with closing(runtime.store.scratch_views()) as scratch:
            start = None if since is None else in_utc(since)
            report = reconcile(runtime.stored_views, scratch, around, writer, providers, mirrors, start, progress)
        if runtime.store.views_access == "none":
            report.limits.append("The stored views belong to another user or are read-only, and were not checked.")
        return report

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
