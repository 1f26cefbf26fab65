from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deedlog.events.ports import Log, Presence, ViewStore

# "create" makes the store and the tenant if need be; the others need both to be there.
Mode = Literal["create", "write", "read"]


@dataclass(frozen=True)
class Store:
    """The ports of one tenant in one store."""

    label: str  # Safe to print: it never holds a password.
    log: Log
    views: ViewStore
    presence: Presence
    scratch_views: Callable[[], ViewStore]

    def close(self) -> None:
        self.views.close()
        self.log.close()
