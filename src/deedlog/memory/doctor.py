"""A quick look at a store's health. Unlike `verify` and `reconcile`, it does not read the whole log."""

import platform
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from deedlog.events.errors import ViewDamaged, ViewFailed
from deedlog.events.guards import GuardCount
from deedlog.memory import checks
from deedlog.memory.dependencies import dependencies
from deedlog.memory.parts import Parts
from deedlog.projections.effect import EFFECTS, IN_DOUBT, EffectState
from deedlog.projections.execution import EXECUTION_VIEW
from deedlog.recall.status import Dependency, IndexStatus
from deedlog.replay import inquiry
from deedlog.replay.views import BUILT_IN


class Diagnosis(Struct, frozen=True, kw_only=True):
    """`view_lag` is how many events each view was behind before this look."""

    ok: bool
    store: str
    tenant: str
    head: int
    versions: dict[str, str]
    database: dict[str, Any]
    view_lag: dict[str, int]
    search: IndexStatus
    dependencies: list[Dependency]
    waiting_approvals: int
    effects_in_progress: int
    unknown_effects: int
    held_effects: int
    epoch: int
    witness: str | None
    archives: list[str]
    purged_bodies: int
    erased_bodies: int
    guards: list[GuardCount]
    warnings: list[str]


def diagnose(parts: Parts, waiting_approvals: Callable[[], int], guards: list[GuardCount], probe: bool) -> Diagnosis:
    from importlib.metadata import version  # Slow to import, and needed only here.

    log = parts.store.log
    database = log.describe()
    warnings: list[str] = database.pop("warnings")
    head = parts.reader.head().seq
    try:
        lag = parts.stored_views.lag(parts.projections)
        if lost := next(filter(None, map(parts.stored_views.seen_elsewhere, parts.projections)), None):
            warnings.append(
                f"The views have seen an event {lost.seq} that the log does not hold. Run `deedlog verify`."
            )
    except ViewDamaged:
        lag = {projection.name: head for projection in parts.projections}
        warnings.append("The stored views were found damaged. A reader that may write rebuilds them from the log.")
    for projection in parts.projections[len(BUILT_IN) :]:
        try:
            parts.views.catch_up([projection])
        except ViewFailed as error:
            warnings.append(str(error))
    doubtful = list(parts.views.states(EXECUTION_VIEW, EFFECTS, IN_DOUBT))
    in_progress = sum(is_in_progress(parts, effect) for effect in doubtful)
    if unknown := len(doubtful) - in_progress:
        warnings.append(
            f"Effects with an unknown outcome: {unknown:,}. Run `deedlog reconcile --repair`, or settle them."
        )
    held = parts.views.count(EXECUTION_VIEW, EFFECTS).get("held", 0)
    warnings += _of_recovery(parts, held)
    custody = parts.ledger.read().custody
    search, outside = parts.recall.status(), dependencies(parts, probe=probe)
    if search.degraded:
        warnings.append(f"Recall is degraded. {search.degraded}")
    warnings += [
        each.detail for each in outside if each.ok is False and each.detail not in (search.degraded, *warnings)
    ]
    return Diagnosis(
        held_effects=held,
        epoch=parts.reader.head().epoch,
        witness=parts.vigil.recovery().witness_location,
        archives=sorted({copy.target for copy in custody.confirmed()}),
        purged_bodies=len(custody.purged - custody.erased),
        erased_bodies=len(custody.erased),
        ok=not warnings,
        store=parts.store.label,
        tenant=log.tenant,
        head=head,
        versions={"python": platform.python_version()}
        | {n: version(n) for n in ("deedlog", "eventsourcing", "msgspec")},
        database=database,
        view_lag=lag,
        search=search,
        dependencies=outside,
        waiting_approvals=waiting_approvals(),
        effects_in_progress=in_progress,
        unknown_effects=unknown,
        guards=guards,
        warnings=warnings,
    )


def _of_recovery(parts: Parts, held: int) -> Iterator[str]:
    yield from (problem.message for problem in checks.beyond_the_log(parts, archives=False))
    if held:
        yield f"Effects held since a rollback: {held:,}. Check each with its provider, and release or settle it."


def is_in_progress(parts: Parts, effect: EffectState) -> bool:
    latest = effect.doubts[-1]
    liveness = inquiry.callers(parts.store.presence, effect).get(latest.number, "gone")
    return liveness != "gone" and parts.reader.now() < latest.lease_until
