from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from deedlog.events.envelope import Head
from deedlog.events.errors import StoreNotFound, StoreUnavailable
from deedlog.events.ports import KeyStore, LivenessLock, Log, Timeline, ViewStore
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
    presence: LivenessLock
    scratch_views: Callable[[], ViewStore]
    # `views_access` holds for the search index too.
    search: SearchIndex
    scratch_search: Callable[[], SearchIndex]
    keys: KeyStore
    # Where the store is, however that was spelled and whoever logs in. None if it does not outlast the process.
    address: str | None = None
    timeline: Timeline | None = None

    def names(self) -> list[str]:
        """Its label, and then whatever else tells it from a copy of itself."""
        instance = self.timeline.instance() if self.timeline else None
        return list(dict.fromkeys(filter(None, (self.label, self.address, instance))))

    def close(self) -> None:
        self.search.close()
        self.views.close()
        self.log.close()


@dataclass(frozen=True)
class Staging:
    """A log being built aside. `swap_in` makes it the tenant's in one step, and drops what was there.

    It is given the head at which the log that it replaces must still be, or None if that cannot be read.
    `keep_aside` copies that log's files or rows into a folder, as they are. `address` is that of the real store.
    """

    store: Store
    swap_in: Callable[[Head | None], None]
    keep_aside: Callable[[Path], None]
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
