"""Publishes a store's log to a topic. The relay only reads the log, so neither it nor Kafka can delay an append."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import closing

from msgspec import Struct

from deedlog.events.clock import backoff
from deedlog.events.errors import InvalidInput, NotFound, StoreUnavailable, TopicUnavailable, stopped_partway
from deedlog.memory.health import RelayStatus, relay_statuses
from deedlog.recovery.keyrings import KeyringFile
from deedlog.recovery.signatures import FilePath
from deedlog.relay import clients, sender, tenant_relay
from deedlog.relay.address import Address
from deedlog.relay.sender import Sender
from deedlog.relay.tenant_pool import TenantPool
from deedlog.relay.tenant_relay import TenantRelay
from deedlog.relay.topic import Topic, address_of
from deedlog.replay import relay_marks
from deedlog.storage.locations import Location

Report = Callable[[str], None]

_LEAST_IDLE_S, _MOST_IDLE_S = 0.02, 0.25
_LIST_TENANTS_S = 2.0
_RECONNECT_S = 1.0
_logger = logging.getLogger("deedlog")


class Published(Struct, frozen=True, kw_only=True):
    """One tenant's result. `seq` is its last event on the topic, and `events` counts those that this call added."""

    tenant: str
    events: int
    seq: int
    error: str | None = None


def publish(
    store: Location,
    topic: Topic | str,
    tenant: str | None = None,
    *,
    once: bool = False,
    keyring: FilePath | None = None,
    start_over: bool = False,
    stop: threading.Event | None = None,
    report: Report = _logger.warning,
) -> list[Published]:
    """Relay one tenant, or all, to a topic: each event once and in order, until `stop` is set.

    It waits out outages, and says so through `report`. With `once` it ends at the heads that it found, and raises
    TopicUnavailable instead of waiting. The chain is checked first, and purged bodies are read from their archives. A
    tenant that fails does not stop the others.

    `keyring` is a file, in a folder that exists, to which each tenant's secret is synced before its first event is
    published. A restore needs it. `start_over` lets one `tenant`, whose log has gone another way than the topic,
    replace its history there, and implies `once`.
    """
    # A relay that followed with `start_over` would be restarted with it, and wipe the topic after the next restore.
    address, once = address_of(topic), once or start_over
    clients.library()
    if start_over and tenant is None:
        raise InvalidInput("Starting over removes a history from the topic, so name the tenant. Nothing was written.")
    with closing(TenantPool(store, tenant)) as tenants:
        ring = None if keyring is None else KeyringFile(keyring)
        publisher = _Publisher(
            address, tenants, lambda name: TenantRelay(name, tenants, address, ring, report, start_over), once
        )
        publisher.run(stop or threading.Event(), report)
    return [Published(tenant=f.name, events=f.events, seq=f.seq, error=f.error) for f in publisher.relays.values()]


def retire(store: Location, topic: Topic | str, tenant: str | None = None) -> list[str]:
    """Record that a topic has been deleted, so that `doctor` and erasures stop naming it. Returns the tenants."""
    name, retired = address_of(topic).name, []
    with closing(TenantPool(store, tenant)) as tenants:
        for each in tenants.heads():
            if name in relay_marks.read(log := tenants.runtime(each).store.log):
                relay_marks.note(log, name, relay_marks.RETIRED)
                retired.append(each)
    if not retired:
        raise NotFound(f"The store knows of no relay to a topic {name}. Nothing was written.")
    return retired


def statuses(store: Location, topic: Topic | str, tenant: str | None = None) -> dict[str, RelayStatus]:
    """Each tenant's relay status, read from the store alone. Tenants that no relay has seen yet are left out."""
    name = address_of(topic).name
    with closing(TenantPool(store, tenant, mode="read")) as tenants:
        found = {
            each: at for each in tenants.heads() for at in relay_statuses(tenants.runtime(each)) if at.topic == name
        }
    if not found:
        raise NotFound(f"The store knows of no relay to a topic {name}.")
    return found


class _Publisher:
    """The relay's main loop: it connects, lets each tenant send in turn, and reconnects after an outage."""

    def __init__(
        self, address: Address, tenants: TenantPool, make_relay: Callable[[str], TenantRelay], once: bool
    ) -> None:
        self.relays: dict[str, TenantRelay] = {}
        self._address, self._tenants, self._make_relay, self._once = address, tenants, make_relay, once
        self._name, self._has_claimed, self._listed_at = os.urandom(8).hex().encode(), False, 0.0

    def run(self, stop: threading.Event, report: Report) -> None:
        is_down = False
        while not stop.is_set():
            try:
                self._list_tenants()  # Before connecting, so that the lag shows even if the broker never answers.
                with sender.connect(self._address, self._name, self._has_claimed) as connected:
                    for news in ["Relaying again."] * is_down + connected.limits.warnings * (not self._has_claimed):
                        report(news)
                    is_down, self._has_claimed = False, True
                    return self._serve(connected, stop)
            except (TopicUnavailable, StoreUnavailable) as error:
                if self._once:
                    raise stopped_partway("relay", error) from None
                if not is_down:
                    report(f"{error} The relay keeps trying.")
                is_down = True
                stop.wait(_RECONNECT_S)
        return None

    def _serve(self, connected: Sender, stop: threading.Event) -> None:
        for relay in self.relays.values():
            relay.resume(connected)
        connected.close_old_segments()
        pauses = backoff(_LEAST_IDLE_S, _MOST_IDLE_S)
        while not stop.is_set():
            if not self._once and time.monotonic() - self._listed_at > _LIST_TENANTS_S:
                self._list_tenants()
                connected.close_old_segments()
            if all(each.is_stopped or (self._once and not each.is_due()) for each in self.relays.values()):
                break
            if self._round(connected):
                pauses = backoff(_LEAST_IDLE_S, _MOST_IDLE_S)
            else:
                stop.wait(next(pauses))
        for relay in self.relays.values():
            relay.save_progress(at_once=True)

    def _round(self, connected: Sender) -> bool:
        """Let each due tenant send. They share transactions, since a commit costs as much as some hundred events."""
        due = [f for f in self.relays.values() if f.is_due(is_hot=not self._once and f.name in self._tenants.open)]
        has_sent = False
        for relay in due:
            relay.send_next(connected, self._once)
            has_sent |= connected.uncommitted_bytes > 0
            if connected.uncommitted_bytes >= tenant_relay.TRANSACTION_BYTES:
                connected.commit()
        connected.commit()
        for relay in due:
            relay.count_committed(connected)
        for relay in self.relays.values():
            relay.save_progress()
        return has_sent

    def _list_tenants(self) -> None:
        for name, head in self._tenants.heads().items():
            if name not in self.relays:
                self.relays[name] = self._make_relay(name)
            self.relays[name].observe_head(head)
        self._listed_at = time.monotonic()
