"""The check behind /readyz: whether the store can be read, however busy the server is."""

import asyncio
import threading
from collections.abc import Callable

from deedlog.service import thread_pool
from deedlog.service.settings import Settings
from deedlog.storage import locations
from deedlog.storage.store import Store

_PATIENCE_S = 0.05


class ReadinessProbe:
    """Reads the store as a request would. If requests hold every connection, it reads through one of its own."""

    def __init__(self, settings: Settings, read_as_usual: Callable[[], object]) -> None:
        self._settings, self._read_as_usual = settings, read_as_usual
        self._usual: asyncio.Task[object] | None = None  # Probes share it, so that they cannot pile up.
        self._own_store: Store | None = None
        self._opening = threading.Lock()

    async def check(self) -> None:
        """Raises what reading the store raises."""
        thread_pool.lane.set(thread_pool.PROBES)
        if (usual := self._usual) is None or usual.done():
            self._usual = usual = asyncio.create_task(asyncio.to_thread(self._read_as_usual))
            usual.add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody may be waiting by then.
        await asyncio.wait([usual], timeout=_PATIENCE_S)
        await (usual if usual.done() else asyncio.to_thread(self._read_apart))

    def close(self) -> None:
        if self._own_store:
            self._own_store.close()

    def _read_apart(self) -> None:
        given = self._settings
        with self._opening:
            self._own_store = store = self._own_store or locations.open_store(given.store, given.home, "read")
        store.log.head()
