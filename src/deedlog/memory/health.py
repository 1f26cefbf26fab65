"""A store's health: the report that `doctor` gives, and what `verify` checks outside the log.

It is in `memory` because it asks every other part. Unlike `verify` and `reconcile`, `diagnose` does not read the whole
log.
"""

import os
import platform
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from msgspec import Struct

from deedlog.archives.archive_reader import audit
from deedlog.erasure.eraser import describe_rewrite
from deedlog.events.errors import ArchiveError, CorruptLog, InvalidInput, ViewDamaged, ViewFailed, WitnessUnavailable
from deedlog.events.guards import GuardCount
from deedlog.events.ports import PendingRewrite
from deedlog.memory.runtime import Runtime
from deedlog.projections.effect_state import EFFECTS, IN_DOUBT, EffectState
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.recall import recall_service
from deedlog.recall.recall_service import Dependency, IndexStatus
from deedlog.reconciler.work_checks import count_overdue
from deedlog.recovery import backups
from deedlog.replay import relay_marks, streams
from deedlog.replay.stored_views import BUILT_IN
from deedlog.replay.verification import VerificationProblem

_NEW_INSTANCE = (
    "The server has been recovered, failed over or reloaded since this log was last written, so commits may be lost. "
    "Run `deedlog backfill`."
)
_ADVICE = "Name a witness with DEEDLOG_WITNESS, or point XDG_STATE_HOME at a folder that can be written and lasts."
_MOST_RELAY_DELAY = timedelta(minutes=5)
_MOST_REWRITE_DELAY = timedelta(hours=1)


def problems_beyond_the_log(runtime: Runtime, *, archives: bool) -> Iterator[VerificationProblem]:
    """What is wrong with the erasures, the witness, the server's timeline and, if asked, the archives."""
    try:
        for each in runtime.retention_index.read().retention.unfinished():
            yield VerificationProblem(
                "erasure", None, f"The erasure {each.id} is not finished. Run `deedlog forget --finish`."
            )
        yield from _witness_problems(runtime)
        if (timeline := runtime.store.timeline) and timeline.unknown_instance():
            yield VerificationProblem("other_history", None, _NEW_INSTANCE)
        if archives:
            yield from audit(runtime.live_reader, runtime.retention_index, runtime.archive_reader)
    except CorruptLog as error:
        yield VerificationProblem("database", None, f"Erasures, archives and the witness could not be checked. {error}")


def _witness_problems(runtime: Runtime) -> Iterator[VerificationProblem]:
    try:
        if (runtime.detector.named is None or runtime.detector.metadata()) and (lost := runtime.detector.lost_head()):
            head = runtime.live_reader.head().seq
            kind, seq = ("cut_short", head + 1) if lost.seq > head else ("other_history", lost.seq)
            yield VerificationProblem(
                kind, seq, f"The witness has seen an event {lost.seq} that this log does not hold."
            )
    except WitnessUnavailable as error:
        yield VerificationProblem("witness", None, str(error))


def dependencies(runtime: Runtime, *, probe: bool) -> list[Dependency]:
    """Everything outside the store that a memory relies on. With `probe` each is tried, by reading only."""
    return [
        *_witness(runtime, probe),
        *_archives(runtime, probe),
        *recall_service.dependencies(runtime.recall.settings, probe=probe),
        *([runtime.extraction.dependency(probe=probe)] if runtime.extraction else []),
    ]


def _witness(runtime: Runtime, probe: bool) -> Iterator[Dependency]:
    named = runtime.detector.named
    if (location := named.label if named else runtime.detector.recovery().witness_location) is None:
        return
    ok, detail = None, ""
    if probe and named is None:
        detail = "It was not named, so it was not probed."
    elif probe:
        try:
            runtime.detector.metadata()
            ok = True
        except (WitnessUnavailable, InvalidInput) as error:
            ok, detail = False, str(error)
    yield Dependency(name="witness", location=location, ok=ok, detail=detail)


def _archives(runtime: Runtime, probe: bool) -> Iterator[Dependency]:
    copies = sorted(runtime.retention_index.read().retention.confirmed(), key=lambda copy: copy.seq)
    for number, (location, newest) in enumerate({copy.target: copy for copy in copies}.items(), 1):
        ok, detail = None, ""
        if probe:
            try:
                runtime.archive_reader.check(newest, ())
                ok = True
            except ArchiveError as error:
                ok, detail = False, str(error)
        yield Dependency(name=f"archive {number}", location=location, ok=ok, detail=detail)


def witness_description(runtime: Runtime) -> str | None:
    """Where the witness that is in use is kept."""
    if (named := runtime.detector.recovery().witness_location) is not None:
        return named
    default = runtime.detector.default
    return default.label if default and problem_of_default_witness(runtime) is None else None


def protection_sentences(runtime: Runtime) -> list[str]:
    """Sentences on what would notice if this store were put back from an older copy."""
    if runtime.store.address is None:
        return ["Nothing: the store is in memory, and ends with the process."]
    server = "The server's timeline shows a point-in-time recovery, a failover or a reloaded dump."
    return [_of_witness(runtime), *[server] * (runtime.store.timeline is not None)]


def _of_witness(runtime: Runtime) -> str:
    if (named := runtime.detector.recovery().witness_location) is not None:
        return f"The witness {named} notices a rollback, and no effect runs without it."
    if (problem := problem_of_default_witness(runtime)) is not None:
        return f"No witness is in use here, so this host would not notice a store that was put back. {problem}"
    place = witness_description(runtime)
    return f"The default witness {place} notices a rollback of what this user has seen on this host."


def problem_of_default_witness(runtime: Runtime) -> str | None:
    if (default := runtime.detector.default) is None:
        return f"There is no state folder outside the store. {_ADVICE}"
    has_head, path = default.head() is not None, Path(default.label)
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if default.problem or not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
        return f"{default.problem or f'The default witness {path} cannot be written.'} {_ADVICE}"
    return None if has_head else "The next writer that opens the store here starts the default one."


class RelayStatus(Struct, frozen=True, kw_only=True):
    """How far the log has been relayed to one Kafka topic.

    As the relay last told the store. `delay_seconds` is how long the oldest event has waited for it.

    With `is_stopped`, the topic holds another history, and so counts as holding none of this one.
    """

    topic: str
    seq: int
    lag: int
    delay_seconds: float
    is_stopped: bool


class Diagnosis(Struct, frozen=True, kw_only=True):
    """What `doctor` found.

    `view_lag` is how many events each view was behind before this look.

    `witness` is the named one, or else the default one if that works. `protection` says what each safeguard covers.

    `pending_rewrite` says which of PostgreSQL's files still hold erased rows. `subject_index_lag` is how many events
    the next erasure has to read first.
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
    pending_rewrite: list[str] = []
    subject_index_lag: int = 0


def diagnose(
    runtime: Runtime, waiting_approvals: Callable[[], int], guards: list[GuardCount], probe: bool
) -> Diagnosis:
    from importlib.metadata import version  # Slow to import, and needed only here.

    log = runtime.store.log
    database = log.describe()
    warnings: list[str] = database.pop("warnings")
    head = runtime.reader.head().seq
    try:
        lag = runtime.stored_views.lag(runtime.projections)
        if lost := next(filter(None, map(runtime.stored_views.seen_elsewhere, runtime.projections)), None):
            warnings.append(
                f"The views have seen an event {lost.seq} that the log does not hold. Run `deedlog verify`."
            )
    except ViewDamaged:
        lag = {projection.name: head for projection in runtime.projections}
        warnings.append("The stored views were found damaged. A reader that may write rebuilds them from the log.")
    for projection in runtime.projections[len(BUILT_IN) :]:
        try:
            runtime.views.catch_up([projection])
        except ViewFailed as error:
            warnings.append(str(error))
    doubtful = list(runtime.views.states(EXECUTION_VIEW, EFFECTS, IN_DOUBT))
    in_progress = sum(is_in_progress(runtime, effect) for effect in doubtful)
    if unknown := len(doubtful) - in_progress:
        warnings.append(
            f"Effects with an unknown outcome: {unknown:,}. Run `deedlog reconcile --repair`, or settle them."
        )
    held = runtime.views.count(EXECUTION_VIEW, EFFECTS).get("held", 0)
    approved = runtime.views.states(EXECUTION_VIEW, EFFECTS, ["approved"])
    if overdue := count_overdue(runtime.reader, runtime.store.liveness_lock, approved):
        warnings.append(f"Approved effects that nothing has performed: {overdue:,}. Resume their runs, or revoke them.")
    warnings += _of_recovery(runtime, held)
    retention = runtime.retention_index.read().retention
    search, outside = runtime.recall.status(), dependencies(runtime, probe=probe)
    if search.degraded:
        warnings.append(f"Recall is degraded. {search.degraded}")
    warnings += [
        each.detail for each in outside if each.ok is False and each.detail not in (search.degraded, *warnings)
    ]
    relayed = relay_statuses(runtime)
    warnings += relay_warnings(relayed)
    rewrite = runtime.store.dead_rows.pending() if runtime.store.dead_rows else None
    warnings += _of_rewrite(rewrite)
    return Diagnosis(
        pending_rewrite=describe_rewrite(rewrite),
        subject_index_lag=max(head - runtime.selectors.index.reached(), 0),
        relays=relayed,
        held_effects=held,
        epoch=runtime.reader.head().epoch,
        witness=witness_description(runtime),
        protection=protection_sentences(runtime),
        backups=[str(folder) for folder in backups.known_backups(log, [runtime.detector.default])],
        archives=sorted({copy.target for copy in retention.confirmed()}),
        purged_bodies=len(retention.purged - retention.erased),
        erased_bodies=len(retention.erased),
        ok=not warnings,
        store=runtime.store.label,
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


def relay_statuses(runtime: Runtime) -> list[RelayStatus]:
    """The status of each topic, from a few small reads of the store. No broker is asked."""
    reader, found = runtime.live_reader, []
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


def _of_rewrite(rewrite: PendingRewrite | None) -> Iterator[str]:
    if rewrite and (rewrite.obstacles or rewrite.late_s > _MOST_REWRITE_DELAY.total_seconds()):
        cause = " ".join(rewrite.obstacles) or "No owner has the store open, or an open transaction is in the way."
        yield (
            f"Erased rows have been in PostgreSQL's files since {rewrite.since:%Y-%m-%d %H:%M} UTC. {cause} "
            "Run `deedlog forget --finish` as the owner."
        )


def _of_recovery(runtime: Runtime, held: int) -> Iterator[str]:
    yield from (problem.message for problem in problems_beyond_the_log(runtime, archives=False))
    if held:
        yield f"Effects held since a rollback: {held:,}. Check each with its provider, and release or settle it."


def is_in_progress(runtime: Runtime, effect: EffectState) -> bool:
    """Whether an effect's newest attempt is still running within its lease, as opposed to being of unknown outcome."""
    latest = effect.doubts[-1]
    liveness = streams.caller_liveness(runtime.store.liveness_lock, effect).get(latest.number, "gone")
    return liveness != "gone" and runtime.reader.now() < latest.lease_until
