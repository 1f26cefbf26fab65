"""Copying a store, with the same sequence numbers and links."""

from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from deedlog.events import chain, codec
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import InvalidInput, StoreError, StoreNotFound, stopped_partway
from deedlog.events.ports import Log
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.views import BUILT_IN, Views
from deedlog.stores import opening
from deedlog.stores.opening import IN_MEMORY, Location


class Copied(Struct, frozen=True):
    """`behind` counts the events that were appended to the source meanwhile."""

    tenant: str
    copied: int
    head: int
    link: str
    behind: int


def copy(
    source: Location, destination: Location, tenant: str | None = None, *, progress: Progress | None = None
) -> list[Copied]:
    """Copy one tenant, or all. Doing it again, after an interruption or more appends, copies the rest."""
    if IN_MEMORY in (source, destination):
        raise InvalidInput("A copy goes from and to a folder or a postgresql:// URL, not ':memory:'.")
    names = opening.tenants(source) if tenant is None else [tenant]
    if not names:
        raise StoreNotFound("There is no store at the source. Nothing was written.")
    return [_copy_tenant(source, destination, name, progress) for name in names]


def _copy_tenant(source: Location, destination: Location, tenant: str, progress: Progress | None) -> Copied:
    with (
        closing(opening.open_store(source, tenant, "read")) as origin,
        closing(opening.open_store(destination, tenant, "create", identity=origin.log.identity)) as target,
    ):
        start, end = target.log.head(), origin.log.head().seq
        if start.seq == 0 and target.log.identity.log_id != origin.log.identity.log_id:
            raise InvalidInput(
                f"{target.label} holds an empty log of {tenant!r} with another id. Remove it, and copy again."
            )
        try:
            _copy_events(origin.log, target.log, end, progress)
        except StoreError as error:
            raise stopped_partway("copy", error) from error
        target.log.adopt_guard_counts(origin.log.guard_counts())
        reader = Reader(target.log)
        Views(reader, target.views, BUILT_IN).catch_up(BUILT_IN, progress)
        head = reader.head()
        return Copied(tenant, head.seq - start.seq, head.seq, head.link.hex(), max(origin.log.head().seq - head.seq, 0))


def _copy_events(origin: Log, target: Log, end: int, progress: Progress | None) -> None:
    while True:
        head = target.head()
        if not Reader(origin).has_link(head.seq, head.link):
            raise InvalidInput(
                f"The destination's tenant {target.tenant!r} has another history, or has gone on past the source. "
                "Nothing there was changed; copy to a new store."
            )
        # A page is refused if the destination has moved: another copy is running, or a reply was lost.
        if all(_adopt(target, page, end, progress) for page in _whole_batches(origin, head, end)):
            return


def _adopt(log: Log, page: list[Entry], end: int, progress: Progress | None) -> bool:
    if progress:
        progress(page[0].seq - 1, end)
    return log.adopt(page)


def _whole_batches(log: Log, after: Head, end: int) -> Iterator[list[Entry]]:
    """Checked as they go, so damage is not carried over, and never cut inside a batch."""
    seq, link, waiting = after.seq, after.link, list[Entry]()
    while page := log.read(seq, end):
        whole = 0
        for entry in page:
            if entry.seq != seq + 1 or not chain.follows(link, entry) or not codec.body_is_intact(entry):
                raise codec.damaged(seq + 1)
            seq, link = entry.seq, entry.link
            waiting.append(entry)
            whole = len(waiting) if entry.ends_batch else whole
        if whole:
            yield waiting[:whole]
            waiting = waiting[whole:]
    if waiting or seq < end:
        raise codec.damaged(seq + 1)
