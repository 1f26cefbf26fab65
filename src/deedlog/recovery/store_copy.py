"""Copying a store, with the same sequence numbers and links."""

from contextlib import closing

from msgspec import Struct

from deedlog.events import codec
from deedlog.events.envelope import Entry
from deedlog.events.errors import InvalidInput, StoreError, StoreNotFound, stopped_partway
from deedlog.events.log_events import BodiesReturned, ErasureApplied
from deedlog.events.ports import BodyChanges, Log
from deedlog.events.ranges import Pairs, Ranges
from deedlog.recovery.witness_locations import checked_witness
from deedlog.replay import erased_rows
from deedlog.replay.entries import absent_bodies, entries_in, entry_pages, whole_batches
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.replay.stored_views import BUILT_IN, Views
from deedlog.replay.verification import gone_without_cause
from deedlog.storage import locations
from deedlog.storage.locations import IN_MEMORY, Location
from deedlog.storage.store import Store


class Copied(Struct, frozen=True):
    """The result of copying one tenant. `behind` counts the events that were appended to the source meanwhile."""

    tenant: str
    copied: int
    head: int
    link: str
    behind: int


def copy(
    source: Location, destination: Location, tenant: str | None = None, *, progress: Progress | None = None
) -> list[Copied]:
    """Copy one tenant, or all, between folders and PostgreSQL, keeping sequence numbers, links, keys and guard counts.

    It checks the chain as it goes, and never writes over another history. Doing it again, after an interruption or more
    appends, copies the rest and applies later erasures.
    """
    if IN_MEMORY in (source, destination):
        raise InvalidInput("A copy goes from and to a folder or a postgresql:// URL, not ':memory:'.")
    names = locations.tenants(source) if tenant is None else [tenant]
    if not names:
        raise StoreNotFound("There is no store at the source. Nothing was written.")
    return [_copy_tenant(source, destination, name, progress) for name in names]


def _copy_tenant(source: Location, destination: Location, tenant: str, progress: Progress | None) -> Copied:
    with (
        closing(locations.open_store(source, tenant, "read")) as origin,
        checked_witness(source, origin),
        closing(locations.open_store(destination, tenant, "create", identity=origin.log.identity)) as target,
    ):
        start = target.log.head()
        if start.seq == 0 and target.log.identity.log_id != origin.log.identity.log_id:
            raise InvalidInput(
                f"{target.label} holds an empty log of {tenant!r} with another id. Remove it, and copy again."
            )
        try:
            _copy_keys(origin, target)
            absent = _copy_events(origin.log, target.log, progress)
            _copy_keys(origin, target)  # One may have been made meanwhile.
        except StoreError as error:
            raise stopped_partway("copy", error) from error
        target.log.adopt_guard_counts(origin.log.guard_counts())
        _finish_copy(target, absent, start.seq)
        head = target.log.head()
        return Copied(tenant, head.seq - start.seq, head.seq, head.link.hex(), max(origin.log.head().seq - head.seq, 0))


def _copy_keys(origin: Store, target: Store) -> None:
    known = target.keys.read()
    for text in origin.keys.read():
        if text not in known:
            target.keys.add(text)


def _copy_events(origin: Log, target: Log, progress: Progress | None) -> Ranges:
    """Returns the bodies that were absent. If some are removed meanwhile, it copies the event that says why."""
    retention_index, absent, end = RetentionIndex(origin), Pairs(), origin.head().seq
    while True:
        head = target.head()
        if not Reader(origin).has_link(head.seq, head.link):
            raise InvalidInput(
                f"The destination's tenant {target.tenant!r} has another history, or has gone on past the source. "
                "Nothing there was changed; copy to a new store."
            )
        for page in whole_batches(entry_pages(origin, head.seq, end), head, end):
            if progress:
                progress(page[0].seq - 1, end)
            if not target.adopt(page, _body_changes(origin, page)):
                break  # The destination has moved: another copy is running, or a reply was lost.
            absent += absent_bodies(page).pairs
        else:
            if retention_index.read().retention.changed_at <= end:
                return Ranges(absent)
            end = origin.head().seq


def _body_changes(origin: Log, page: list[Entry]) -> BodyChanges:
    """What these events did to bodies that an earlier run has copied. A purge is not repeated."""
    changes: dict[int, bytes | None] = {}
    for body in (codec.decode(e).body for e in page if e.type in (ErasureApplied.TYPE, BodiesReturned.TYPE)):
        if isinstance(body, ErasureApplied):
            changes |= dict.fromkeys(Ranges(body.ranges))
        elif isinstance(body, BodiesReturned):
            returned = entries_in(origin, Ranges(body.ranges))
            changes |= {entry.seq: entry.body for entry in returned if codec.body_is_intact(entry)}
    return changes


def _finish_copy(target: Store, absent: Ranges, start: int) -> None:
    """Checks that every absent body is accounted for, clears erased content, and builds the views."""
    retention, reader = RetentionIndex(target.log).read().retention, Reader(target.log)
    if gone := gone_without_cause(target.log, absent, retention):
        raise codec.damaged(gone.pairs[0][0])
    if start and retention.erased:
        erased_rows.drop_outdated_views(target.views, reader)
        target.log.compact()
        target.views.compact()
    if not retention.purged:  # Else the views are left to the first reader, who may have to name the archives.
        Views(reader, target.views, BUILT_IN).catch_up(BUILT_IN)
