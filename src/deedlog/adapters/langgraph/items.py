"""The view behind the store: the current value of each item."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.clock import later
from deedlog.events.codec import Event
from deedlog.events.framework_events import ItemBody, ItemPut, ItemTouched, item_address
from deedlog.projections.projection import Projection, Table, scope

# Namespaces are indexed by this many of their labels.
_INDEXED_LABELS = 2


class Stored(Struct, frozen=True):
    """`put` is None once it has been deleted."""

    put: ItemPut | None
    seq: int
    created_at: datetime
    updated_at: datetime
    touched_at: datetime

    def at(self, now: datetime) -> ItemPut | None:
        minutes = self.put.ttl_minutes if self.put else None
        return None if minutes is not None and now >= later(self.touched_at, timedelta(minutes=minutes)) else self.put


def evolve(state: Stored | None, event: Event) -> Stored:
    if state is not None and isinstance(event.body, ItemTouched):
        return replace(state, touched_at=event.time)
    created_at = state.created_at if state and state.at(event.time) else event.time
    return Stored(
        event.body if isinstance(event.body, ItemPut) else None, event.seq, created_at, event.time, event.time
    )


def statuses_under(prefix: tuple[str, ...]) -> list[str]:
    """None at all means every row."""
    return [_status_of(prefix)] if len(prefix) >= _INDEXED_LABELS else []


def _status_of(namespace: tuple[str, ...]) -> str:
    return scope(item_address(namespace[:_INDEXED_LABELS], ""))


def _keys(event: Event) -> tuple[str, ...]:
    return (event.stream.hex(),) if isinstance(event.body, ItemBody) else ()


ITEMS = Table("items", Stored, _keys, evolve, lambda state: _status_of(state.put.namespace) if state.put else "deleted")
ITEM_VIEW = Projection("langgraph:items", 1, (ITEMS,))
