from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

from deedlog.effects import verdicts
from deedlog.events import values
from deedlog.events.clock import in_utc
from deedlog.events.errors import InvalidInput, ReadOnly, ViewDamaged, ViewFailed
from deedlog.events.guards import Guard, GuardCount
from deedlog.events.limits import check_choices, check_name, check_note, check_optional_note
from deedlog.events.provider import Provider
from deedlog.memory.doctor import Diagnosis, diagnose
from deedlog.memory.history import History
from deedlog.projections.effect import Approval, EffectState
from deedlog.reconciler import acknowledging
from deedlog.reconciler.findings import Report
from deedlog.reconciler.mirror import Mirror
from deedlog.reconciler.reconcile import reconcile
from deedlog.replay.reader import Progress
from deedlog.replay.rebuild import Rebuilt, rebuild
from deedlog.replay.views import BUILT_IN


class Memory(History):
    """One tenant's log and views. Share it freely between threads; it also survives `fork`."""

    def __repr__(self) -> str:
        return f"<deedlog memory {self._parts.store.label!r}, tenant {self.tenant!r}>"

    def approve(self, approval_id: str, *, by: str, reason: str | None = None) -> Approval:
        """Allow one effect, with exactly the arguments shown. Sending this twice changes nothing."""
        return self._decide(approval_id, "approve", by, reason)

    def deny(self, approval_id: str, *, by: str, reason: str | None = None) -> Approval:
        return self._decide(approval_id, "deny", by, reason)

    def revoke(self, approval_id: str, *, by: str, reason: str | None = None) -> Approval:
        """Take back an approval that has not been used. From then on it counts as denied."""
        return self._decide(approval_id, "revoke", by, reason)

    def settle(
        self, key: str, *, performed: bool, by: str, reason: str, result: Any = None, attempt: int | None = None
    ) -> EffectState:
        """Record how an unknown outcome really ended. With `performed=False` it may be tried again.

        `attempt` is the number of the attempt that you checked. It is required once an earlier one was settled.
        """
        if not isinstance(performed, bool) or (result is not None and not performed):
            raise InvalidInput("performed must be True or False, and only True takes a result. Nothing was written.")
        values.check(result, "result")
        parts = self._parts
        return verdicts.settle(
            parts.reader,
            parts.writer,
            parts.store.presence,
            check_name(key, "key"),
            performed=performed,
            attempt=attempt,
            by=check_name(by, "person's name"),
            reason=check_note(reason, "reason"),
            result=result,
        )

    def reconcile(
        self,
        *against: Provider | Mirror,
        repair: bool = False,
        since: datetime | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Compare the ledgers with each other, with providers and with mirrors. It never performs an effect.

        `repair` appends evidence and mends views. `since` leaves out effects that ended before then.
        """
        parts = self._parts
        if not parts.reader.is_live:
            raise ReadOnly("A replay cannot be reconciled, since providers answer only for the present.")
        providers = [each for each in against if isinstance(each, Provider)]
        mirrors = [each for each in against if isinstance(each, Mirror)]
        if len({each.name for each in providers}) + len(mirrors) != len(against):
            raise InvalidInput("reconcile takes deedlog.Provider and deedlog.Mirror objects, each provider once.")
        writer = parts.writer if repair else None
        self._fold_own_writes()
        with closing(parts.store.scratch_views()) as scratch:
            start = None if since is None else in_utc(since)
            presence = parts.store.presence
            report = reconcile(parts.stored_views, scratch, presence, writer, providers, mirrors, start, progress)
        if parts.store.views_access == "none":
            report.limits.append("The stored views belong to another user or are read-only, and were not checked.")
        return report

    def acknowledge(self, finding_id: str, *, by: str, reason: str) -> None:
        """Take on a finding that no repair can undo. It is still reported, but no longer fails the report."""
        acknowledging.acknowledge(
            self._parts.reader,
            self._parts.writer,
            check_name(finding_id, "finding's id"),
            check_name(by, "person's name"),
            check_note(reason, "reason"),
        )

    def rebuild(self, views: str | Iterable[str] | None = None, *, progress: Progress | None = None) -> list[Rebuilt]:
        """Fold the named views, or all, anew from the log, in bounded memory."""
        if self._parts.store.views_access != "write":
            raise ReadOnly("This user or role may not write the stored views. Nothing was rebuilt.")
        live = self._parts.stored_views
        chosen = [live.named(name) for name in check_choices(views, "view's name")] or live.projections
        # A user's view may raise, so each has a pass of its own, after the built-in ones.
        passes = [[each for each in chosen if each in BUILT_IN], *([each] for each in chosen if each not in BUILT_IN)]
        results = []
        for result in (result for each in passes if each for result in rebuild(live, each, progress)):
            results.append(result)
            if result.matches_live is False:
                live.on_repair(result.seq)
        return results

    def guards(self) -> dict[str, GuardCount]:
        """How often each guard has fired. One at 0 has never been put to the test in this store."""
        fired = {each.guard: each for each in self._parts.store.log.guard_counts()}
        return {guard.value: GuardCount(guard.value, 0) for guard in Guard} | fired

    def doctor(self) -> Diagnosis:
        return diagnose(self._parts, lambda: len(self.approvals()), list(self.guards().values()))

    def _decide(self, approval_id: str, action: verdicts.Action, by: str, reason: str | None) -> Approval:
        person, why = check_name(by, "person's name"), check_optional_note(reason, "reason")
        return verdicts.decide_approval(self._parts.reader, self._parts.writer, approval_id, action, person, why)

    def _fold_own_writes(self) -> None:
        """Lag behind our own writes is no finding. Damage is, so it must not be mended in passing."""
        for projection in self._parts.projections if self._parts.has_written else ():
            with suppress(ViewDamaged, ViewFailed, ReadOnly):
                self._parts.stored_views.advance_if_sound(projection)
