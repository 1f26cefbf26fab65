"""Rebuilding views from the log: to replace the stored ones, or to see what changed between two offsets."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from deedlog.events.callbacks import only_reading
from deedlog.events.errors import InvalidInput, StoreUnavailable, ViewDamaged, ViewFailed
from deedlog.events.ports import ViewStore
from deedlog.projections.projection import Projection
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.stored_views import Views, advance_views, has_reached, lost_slot, view_hashes


class Rebuilt(Struct, frozen=True):
    """The result of rebuilding one view. `matches_live` is None if there was no live view to compare at that offset."""

    view: str
    seq: int
    digest: str
    matches_live: bool | None
    resumed_from: int = 0


def rebuild(
    views: Views, projections: Sequence[Projection], progress: Progress | None = None, *, restart: bool = False
) -> list[Rebuilt]:
    """Builds new views beside the live ones and then swaps them in, so readers are served throughout.

    An interrupted rebuild is resumed, unless `restart` is set.
    """
    beside = {f"{projection.slot}+rebuild": projection for projection in projections}
    try:
        return _rebuild(views, beside, progress, restart)
    except ViewDamaged:
        views.store.reset()
        return _rebuild(views, beside, progress, restart)
    except ViewFailed:
        with views.store.writing() as session:  # The view's code will be fixed, so its rows cannot be resumed.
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
            advance_views(reader, store, comparable, target)
    results = []
    for _ in range(5):
        erasures = advance_views(reader, store, beside, target, progress)
        with store.writing() as session:
            found = session.checkpoints()
            if not has_reached(session, beside, target, erasures):
                continue  # Another rebuild has started over, or finished and taken ours.
            for slot, projection in beside.items():
                hashes = view_hashes(session, slot)
                matches = None
                if projection.slot in comparable and found.get(projection.slot) == found[slot]:
                    matches = hashes == view_hashes(session, projection.slot)
                session.rename(slot, projection.slot)
                session.drop(lost_slot(projection))
                began = live[slot].seq if slot in live else 0
                results.append(Rebuilt(projection.name, found[slot].seq, hashes.rows, matches, began))
        return results
    raise StoreUnavailable("Other rebuilds keep replacing this one. Let them finish, and try again.")


class Change(Struct, frozen=True):
    """One row of a view that differs between two offsets. `before` is None if the row is new."""

    view: str
    table: str
    key: str
    before: Any
    after: Any


def changes(start: Reader, end: Reader, projections: Sequence[Projection], scratch: ViewStore) -> list[Change]:
    """The rows that differ between the two readers' offsets. The views are built in `scratch`."""
    if start.upto > end.upto:
        raise InvalidInput(f"Offset {start.upto} is after {end.upto}. Give the earlier one first.")
    tables = [(projection, table) for projection in projections for table in projection.tables if not table.is_index]
    touched: list[dict[str, None]] = [{} for _ in tables]
    with only_reading("a view"):
        for event in end.events(after=start.upto):
            for keys, (_, table) in zip(touched, tables, strict=True):
                keys.update(dict.fromkeys(table.keys(event)))

    def rows_at(reader: Reader) -> list[dict[str, Any]]:
        views = Views(reader, scratch, projections)
        views.catch_up(projections)
        return [views.get(*pair, list(keys)) for pair, keys in zip(tables, touched, strict=True)]

    found = []
    for (projection, table), keys, before, after in zip(tables, touched, rows_at(start), rows_at(end), strict=True):
        for key in keys:
            old, new = before.get(key), after[key]
            if old != new:
                old = None if old is None else table.shown(old)
                found.append(Change(projection.name, table.name, key, old, table.shown(new)))
    return found
