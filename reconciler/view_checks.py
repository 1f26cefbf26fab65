"""The stored views against the same views folded afresh from the log."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from deedlog.events.errors import ViewDamaged, ViewFailed
from deedlog.events.ports import Checkpoint, ViewStore
from deedlog.projections.projection import Projection
from deedlog.reconciler.findings import Finding, Kind
from deedlog.replay import folding
from deedlog.replay.reader import Progress
from deedlog.replay.rebuild import rebuild
from deedlog.replay.views import BUILT_IN, Views


def check(live: Views, scratch: ViewStore, progress: Progress | None) -> tuple[list[Finding], Views]:
    """The findings, and views in `scratch` that can be trusted, fixed at the head."""
    reader, findings = live.reader, list[Finding]()
    stored: dict[Projection, tuple[Checkpoint, str]] = {}
    for projection in live.projections:
        try:
            stored[projection] = _fingerprint(live, projection)
        except ViewDamaged as error:
            findings.append(Finding(kind=Kind.VIEW_DAMAGED, subject=projection.name, message=str(error)))
    head = reader.head().seq  # After the checkpoints, so that none is ahead of it by a race.
    for projection in list(stored):
        if checkpoint := live.seen_elsewhere(projection):
            message = f"The view {projection.name!r} has seen an event {checkpoint.seq} that this log does not hold."
            findings.append(_about(projection, Kind.VIEW_FROM_ANOTHER_HISTORY, min(checkpoint.seq, head), message))
            del stored[projection]

    def batch(projection: Projection) -> tuple[int, str]:
        # Built-in views share one pass over the log. A user's may raise, so it has its own.
        return stored[projection][0].seq, "" if projection in BUILT_IN else projection.name

    for (seq, name), group in groupby(sorted(stored, key=batch), key=batch):
        slots, compared = {projection.slot: projection for projection in group}, list[Finding]()
        try:
            erasures = folding.advance(reader, scratch, slots, seq, progress)
            for projection in slots.values():
                at, digest = stored[projection]
                # One that has yet to take in an erasure is folded anew by its next read.
                is_current = at.erasures == erasures
                compared += _compare(projection, digest if is_current else None, scratch, seq * is_current, head)
            if name:
                folding.advance(reader, scratch, slots, head)  # It may be behind because it cannot go on.
            findings += compared
        except ViewFailed as error:
            findings.append(Finding(kind=Kind.VIEW_UNCHECKED, severity="unknown", subject=name, message=str(error)))
    truth = Views(reader.at(head), scratch, BUILT_IN)
    truth.catch_up(BUILT_IN, progress)
    return findings, truth


def repair(live: Views, finding: Finding) -> Finding:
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


def _fingerprint(live: Views, projection: Projection) -> tuple[Checkpoint, str]:
    unbuilt = Checkpoint(0, live.reader.log.identity.first_link)
    with live.store.reading() as session:
        return session.checkpoints().get(projection.slot, unbuilt), folding.digest(session, projection.slot)


def _compare(projection: Projection, digest: str | None, scratch: ViewStore, seq: int, head: int) -> Iterator[Finding]:
    with scratch.reading() as session:
        is_right = digest in (None, folding.digest(session, projection.slot))
    if not is_right:
        message = f"The rows of the view {projection.name!r} are not what the log gives at {seq}."
        yield _about(projection, Kind.VIEW_DAMAGED, seq, message)
    elif seq < head:
        message = f"The view {projection.name!r} is at {seq} of {head}. The next read of it catches up."
        yield replace(_about(projection, Kind.VIEW_BEHIND, seq + 1, message), severity="notice")


def _about(projection: Projection, kind: Kind, seq: int, message: str) -> Finding:
    return Finding(kind=kind, subject=projection.name, message=message, events=(seq,) if seq else ())
