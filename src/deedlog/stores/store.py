from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deedlog.events.errors import StoreNotFound
from deedlog.events.ports import Log, Presence, ViewStore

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
    presence: Presence
    scratch_views: Callable[[], ViewStore]

    def close(self) -> None:
        self.views.close()
        self.log.close()


def not_found(label: object, tenant: str, others: list[str]) -> StoreNotFound:
    if others:
        return StoreNotFound(f"The store {label} has no tenant {tenant!r}. It has: {', '.join(others[:20])}.")
    return StoreNotFound(f"There is no store at {label}. Nothing was created.")
