"""Throwing views away and folding them anew."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from deedlog.events.errors import StoreUnavailable, ViewDamaged, ViewFailed
from deedlog.projections.projection import Projection
from deedlog.replay import folding
from deedlog.replay.reader import Progress
from deedlog.replay.views import Views, lost_slot


class Rebuilt(Struct, frozen=True):
    """`matches_live` is None if there was no readable live view at the same offset to compare with."""

    view: str
    seq: int
    digest: str
    matches_live: bool | None


def rebuild(views: Views, projections: Sequence[Projection], progress: Progress | None = None) -> list[Rebuilt]:
    """Builds beside the live views and then swaps, so readers are served throughout."""
    try:
        return _rebuild(views, projections, progress)
    except ViewDamaged:
        views.store.reset()
        return _rebuild(views, projections, progress)


def _rebuild(views: Views, projections: Sequence[Projection], progress: Progress | None) -> list[Rebuilt]:
    reader, store = views.reader, views.store
    beside = {f"{projection.slot}+rebuild": projection for projection in projections}
    with store.writing() as session:
        for slot in beside:
            session.drop(slot)
        live = session.checkpoints()
    target = reader.head().seq
    comparable = {
        projection.slot: projection
        for projection in projections
        if (at := live.get(projection.slot)) and at.seq and reader.has_link(at.seq, at.link)
    }
    if comparable:
        with suppress(ViewDamaged, ViewFailed):
            folding.advance(reader, store, comparable, target)
    results = []
    for _ in range(5):
        folding.advance(reader, store, beside, target, progress)
        with store.writing() as session:
            found = session.checkpoints()
            if not all(slot in found and found[slot].seq >= target for slot in beside):
                continue  # Another rebuild has started over, or finished and taken ours.
            for slot, projection in beside.items():
                digest = folding.digest(session, slot)
                matches = None
                if projection.slot in comparable and found.get(projection.slot) == found[slot]:
                    matches = digest == folding.digest(session, projection.slot)
                session.rename(slot, projection.slot)
                session.drop(lost_slot(projection))
                results.append(Rebuilt(projection.name, found[slot].seq, digest, matches))
        return results
    raise StoreUnavailable("Other rebuilds keep replacing this one. Let them finish, and try again.")
