from typing import Any

from deedlog.events.limits import check_name
from deedlog.memory.parts import Parts


class StoredView:
    """A view, built in or your own. Every read is up to date with the log."""

    def __init__(self, parts: Parts, name: str) -> None:
        self.name = name
        self._parts = parts
        self._projection = parts.views.named(name)
        self._table = self._projection.tables[0]

    def __repr__(self) -> str:
        return f"<view {self.name!r}>"

    def get(self, key: str, default: Any = None) -> Any:
        found = self._parts.views.get(self._projection, self._table, [check_name(key, "key")])
        return self._table.shown(found[key]) if key in found else default

    def rows(self) -> dict[str, Any]:
        """Every row, in the order that they began."""
        return {key: self._table.shown(state) for key, state in self._parts.views.items(self._projection, self._table)}

    def digest(self) -> str:
        """A hash of all its rows. Equal digests mean equal views."""
        return self._parts.views.digest(self._projection)
