"""What a back end gives the rest of deedlog: an open store, and a staged store that a restore fills."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from deedlog.events.envelope import Head
from deedlog.events.errors import StoreNotFound, StoreUnavailable
from deedlog.events.ports import DeadRows, KeyStore, LivenessLock, Log, Timeline, ViewStore
from deedlog.events.search_ports import SearchIndex

# "create" makes the store and the tenant if need be; the others need both to be there.
Mode = Literal["create", "write", "read"]


@dataclass(frozen=True)
class Store:
    """The ports of one tenant in one store."""

    label: str  # Safe to print: it never holds a password.
    log: Log
    views: ViewStore
    # With less than "write", reads use scratch views. With "none", `views` is only an empty stand-in.
    views_access: Literal["write", "read", "none"]
    liveness_lock: LivenessLock
    scratch_views: Callable[[], ViewStore]
    # `views_access` holds for the search index too.
    search: SearchIndex
    scratch_search: Callable[[], SearchIndex]
    keys: KeyStore
    # Where the store is, however that was spelled and whoever logs in. None if it does not outlast the process.
    address: str | None = None
    timeline: Timeline | None = None
    dead_rows: DeadRows | None = None  # None if `compact` leaves nothing for later.

    def names(self) -> list[str]:
        """The store's label, followed by whatever else tells the store from a copy of itself."""
        instance = self.timeline.instance() if self.timeline else None
        return list(dict.fromkeys(filter(None, (self.label, self.address, instance))))

    def close(self) -> None:
        self.search.close()
        self.views.close()
        self.log.close()


@dataclass(frozen=True)
class Staging:
    """A new log that a restore builds beside the tenant's current one.

    `swap_in` replaces the current log in one step. Its argument is the head that the current log must still have, or
    None if that log cannot be read. `copy_old_log` copies the current log's files or rows, unchanged, into a folder.
    `address` is the real store's.
    """

    store: Store
    swap_in: Callable[[Head | None], None]
    copy_old_log: Callable[[Path], None]
    address: str


class StoreInUse(StoreUnavailable):
    """A restore has left the old log in place, because a worker has it open or has written to it."""


def in_use(label: object) -> StoreInUse:
    return StoreInUse(f"{label} is in use. It was left as it is; stop its workers, and restore again.")


def staging_lost(label: object) -> StoreUnavailable:
    return StoreUnavailable(f"Another restore or an erasure in {label} has cancelled this restore. Run it again.")


def not_found(label: object, tenant: str, others: list[str]) -> StoreNotFound:
    if others:
        return StoreNotFound(f"The store {label} has no tenant {tenant!r}. It has: {', '.join(others[:20])}.")
    return StoreNotFound(f"There is no store at {label}. Nothing was created.")
