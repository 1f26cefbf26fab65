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
    resumed_from: int = 0


def rebuild(
    views: Views, projections: Sequence[Projection], progress: Progress | None = None, *, restart: bool = False
) -> list[Rebuilt]:
    """Builds beside the live views and then swaps, so readers are served throughout.

    It goes on from where an earlier rebuild was cut off, unless told to `restart`.
    """
    beside = {f"{projection.slot}+rebuild": projection for projection in projections}
    try:
        return _rebuild(views, beside, progress, restart)
    except ViewDamaged:
        views.store.reset()
        return _rebuild(views, beside, progress, restart)
    except ViewFailed:
        with views.store.writing() as session:  # Its functions are about to be changed.
            for slot in beside:
                session.drop(slot)
        raise


def _rebuild(views: Views, beside: dict[str, Projection], progress: Progress | None, restart: bool) -> list[Rebuilt]:
    reader, store, projections = views.reader, views.store, beside.values()
    with store.writing() as session:
        live, erasures = session.checkpoints(), reader.erasures()
        for slot in beside.keys() & live.keys():
            left = live[slot]
            if restart or left.erasures != erasures or not reader.has_link(left.seq, left.link):
                session.drop(slot)
                del live[slot]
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
        erasures = folding.advance(reader, store, beside, target, progress)
        with store.writing() as session:
            found = session.checkpoints()
            if not folding.has_reached(session, beside, target, erasures):
                continue  # Another rebuild has started over, or finished and taken ours.
            for slot, projection in beside.items():
                digest = folding.digest(session, slot)
                matches = None
                if projection.slot in comparable and found.get(projection.slot) == found[slot]:
                    matches = digest == folding.digest(session, projection.slot)
                session.rename(slot, projection.slot)
                session.drop(lost_slot(projection))
                began = live[slot].seq if slot in live else 0
                results.append(Rebuilt(projection.name, found[slot].seq, digest, matches, began))
        return results
    raise StoreUnavailable("Other rebuilds keep replacing this one. Let them finish, and try again.")
