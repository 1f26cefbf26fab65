"""A quick look at a store's health. Unlike `verify` and `reconcile`, it does not read the whole log."""

import platform
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from msgspec import Struct

from deedlog.backups import catalog
from deedlog.events.errors import ViewDamaged, ViewFailed
from deedlog.events.guards import GuardCount
from deedlog.memory import checks, protection
from deedlog.memory.dependencies import dependencies
from deedlog.memory.parts import Parts
from deedlog.projections.effect import EFFECTS, IN_DOUBT, EffectState
from deedlog.projections.execution import EXECUTION_VIEW
from deedlog.recall.status import Dependency, IndexStatus
from deedlog.replay import inquiry, relay_marks
from deedlog.replay.views import BUILT_IN

_MOST_RELAY_DELAY = timedelta(minutes=5)


class RelayStatus(Struct, frozen=True, kw_only=True):
    """As the relay last told the store. `delay_seconds` is how long the oldest event has waited for it.

    With `is_stopped`, the topic holds another history, and so counts as holding none of this one.
    """

    topic: str
    seq: int
    lag: int
    delay_seconds: float
    is_stopped: bool


class Diagnosis(Struct, frozen=True, kw_only=True):
    """`view_lag` is how many events each view was behind before this look.

    `witness` is the named one, or else the default one if that works. `protection` says what each safeguard covers.
    """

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
    relays: list[RelayStatus]
    purged_bodies: int
    erased_bodies: int
    guards: list[GuardCount]
    warnings: list[str]
    protection: list[str] = []
    backups: list[str] = []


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
    relayed = relays(parts)
    warnings += relay_warnings(relayed)
    return Diagnosis(
        relays=relayed,
        held_effects=held,
        epoch=parts.reader.head().epoch,
        witness=protection.witness(parts),
        protection=protection.sentences(parts),
        backups=[str(folder) for folder in catalog.folders(log, [parts.vigil.default])],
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


def relays(parts: Parts) -> list[RelayStatus]:
    """A few small reads of the store. It never reaches for a broker."""
    reader, found = parts.live_reader, []
    for topic, noted in relay_marks.read(reader.bare).items():
        head = reader.head().seq
        seq = noted if 0 <= noted <= head else 0
        oldest = reader.envelope(seq + 1) if seq < head else None
        delay = max(reader.log.now_us() - oldest.time_us, 0) / 1e6 if oldest else 0.0
        found.append(RelayStatus(topic=topic, seq=seq, lag=head - seq, delay_seconds=delay, is_stopped=seq != noted))
    return found


def relay_warnings(found: list[RelayStatus]) -> Iterator[str]:
    for each in found:
        if each.is_stopped:
            yield f"The topic {each.topic} holds another history than this log. `deedlog relay` says how to go on."
        elif each.delay_seconds > _MOST_RELAY_DELAY.total_seconds():
            yield (
                f"The relay to {each.topic} is behind: {each.lag:,} events wait, the oldest for "
                f"{each.delay_seconds // 60:,.0f} minutes. If the topic is gone, run `deedlog relay --retire`."
            )


def _of_recovery(parts: Parts, held: int) -> Iterator[str]:
    yield from (problem.message for problem in checks.beyond_the_log(parts, archives=False))
    if held:
        yield f"Effects held since a rollback: {held:,}. Check each with its provider, and release or settle it."


def is_in_progress(parts: Parts, effect: EffectState) -> bool:
    latest = effect.doubts[-1]
    liveness = inquiry.callers(parts.store.presence, effect).get(latest.number, "gone")
    return liveness != "gone" and parts.reader.now() < latest.lease_until
