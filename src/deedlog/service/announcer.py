"""The server's notifications: for every tenant of the store, whether or not the server has it open."""

import threading
import time
from contextlib import suppress

from deedlog.events.errors import StoreNotFound
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.notifications import notifier
from deedlog.notifications.destinations import Destination
from deedlog.notifications.notifier import Delivery
from deedlog.service import logs
from deedlog.service.tenants import Tenants

_LOOK_AT_CLOSED_EVERY_S = 60.0


class Announcer:
    """Delivers to one destination. Open tenants are followed closely, and the others are looked at once a minute."""

    def __init__(self, tenants: Tenants, destination: Destination, console_url: str) -> None:
        self._tenants, self._destination, self._console_url = tenants, destination, console_url
        self._deliveries: dict[str, Delivery] = {}
        self._closed: list[str] = []
        self._listed_at: float | None = None

    def advance(self, stopping: threading.Event) -> None:
        try:
            self._follow_open(stopping)
            self._visit_closed(stopping)
        except Exception as error:
            if not stopping.is_set():
                logs.failure("notifying failed", error)

    def _follow_open(self, stopping: threading.Event) -> None:
        earlier, self._deliveries = self._deliveries, {}
        for name in list(self._tenants.open):
            with self._tenants.kept_open(name):
                if (tenant := self._tenants.open.get(name)) and not stopping.is_set():
                    known = earlier.get(name)
                    self._deliveries[name] = known if known and known.mem is tenant.mem else self._delivery(tenant.mem)
                    self._deliveries[name].advance(stopping)

    def _visit_closed(self, stopping: threading.Event) -> None:
        """For a second at most, so that open tenants are not kept waiting. Visiting does not push them out."""
        settings, now = self._tenants.settings, time.monotonic()
        if not self._closed and (self._listed_at is None or now - self._listed_at >= _LOOK_AT_CLOSED_EVERY_S):
            self._listed_at = now
            self._closed = memory.tenants(settings.store)
        while self._closed and not stopping.is_set() and time.monotonic() - now < 1:
            if (name := self._closed.pop()) not in self._tenants.open:
                with (
                    suppress(StoreNotFound),
                    memory.open(
                        settings.store, name, read_only=True, witness=settings.witness, clock=settings.clock
                    ) as mem,
                ):
                    self._delivery(mem).advance(stopping)

    def _delivery(self, mem: Memory) -> Delivery:
        return Delivery(mem, self._destination, self._console_url, self._tenants.settings.providers)


def start_announcing(tenants: Tenants, address: str) -> list[threading.Thread]:
    """Start a thread for each destination. They end when the server closes."""
    url = tenants.settings.public_url or address
    announcers = (Announcer(tenants, each, url) for each in notifier.distinct(tenants.settings.destinations))
    return [notifier.repeat(each.advance, tenants.closing) for each in announcers]
