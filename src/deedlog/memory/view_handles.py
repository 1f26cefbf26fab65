"""The handles that only read: on a business record, and on a view."""

from typing import Any

from deedlog.events.codec import Event
from deedlog.events.limits import check_name
from deedlog.memory.runtime import Runtime
from deedlog.projections.record_state import RecordState
from deedlog.replay import streams


class Record:
    """A business record: a thing in the world, such as an order, and the effects on it."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.id = check_name(name, "record's id")
        self._runtime = runtime

    def __repr__(self) -> str:
        return f"<record {self.id!r}>"

    def state(self) -> RecordState | None:
        return streams.record_state(self._runtime.reader, self.id)

    def timeline(self) -> list[Event]:
        return streams.record_timeline(self._runtime.reader, self.id)


class StoredView:
    """A view, built in or your own. Every read is up to date with the log."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.name = name
        self._runtime = runtime
        self._projection = runtime.views.named(name)
        self._table = self._projection.tables[0]

    def __repr__(self) -> str:
        return f"<view {self.name!r}>"

    def get(self, key: str, default: Any = None) -> Any:
        found = self._runtime.views.get(self._projection, self._table, [check_name(key, "key")])
        return self._table.shown(found[key]) if key in found else default

    def rows(self) -> dict[str, Any]:
        """Every row, in the order that they began."""
        return {
            key: self._table.shown(state) for key, state in self._runtime.views.items(self._projection, self._table)
        }

    def digest(self) -> str:
        """A hash of all the view's rows. Equal digests mean equal views."""
        return self._runtime.views.digest(self._projection)
