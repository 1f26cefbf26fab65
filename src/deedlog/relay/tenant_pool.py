"""The open tenants of a relay or a consumer."""

from collections.abc import Sequence

from deedlog.events.envelope import Head
from deedlog.events.errors import InvalidInput, StoreNotFound
from deedlog.events.limits import check_tenant
from deedlog.memory.runtime import Runtime
from deedlog.projections.projection import Projection
from deedlog.replay.stored_views import BUILT_IN
from deedlog.storage import locations
from deedlog.storage.locations import IN_MEMORY, Location
from deedlog.storage.store import Mode

_MOST_OPEN = 16


class TenantPool:
    """Opens a store's tenants on demand. Only a few stay open at a time, since each holds a connection."""

    def __init__(
        self,
        store: Location,
        only: str | None = None,
        projections: Sequence[Projection] = BUILT_IN,
        mode: Mode = "write",
    ) -> None:
        if store == IN_MEMORY:
            raise InvalidInput("Kafka works with a folder or a postgresql:// URL, not ':memory:'. Nothing was written.")
        self._store, self._only, self._projections = store, only and check_tenant(only), projections
        self._mode = mode
        self.open: dict[str, Runtime] = {}  # The one that was used last comes last.
        if only is not None:
            self.runtime(only)
        elif not locations.tenants(store):
            raise StoreNotFound("There is no store there, or it has no tenant yet. Nothing was written.")

    def heads(self) -> dict[str, Head | None]:
        return {self._only: None} if self._only else locations.heads(self._store)

    def runtime(self, name: str) -> Runtime:
        if (runtime := self.open.pop(name, None)) is None:
            if len(self.open) >= _MOST_OPEN:
                self.release(next(iter(self.open)))
            store = locations.open_store(self._store, name, self._mode)
            runtime = Runtime(store, may_write=False, projections=self._projections)
        self.open[name] = runtime
        return runtime

    def release(self, name: str) -> None:
        if runtime := self.open.pop(name, None):
            runtime.close()

    def close(self) -> None:
        for name in list(self.open):
            self.release(name)
