"""A member of a consumer group that keeps stored views up to date from the topic."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from hashlib import sha256
from typing import Any

from msgspec import Struct

from deedlog.events.errors import NotFound, StoreUnavailable, TopicUnavailable, stopped_partway
from deedlog.events.limits import check_name
from deedlog.memory.runtime import projections_of
from deedlog.projections.projection import Projection, View
from deedlog.relay import clients, positions, provisioning
from deedlog.relay.address import Address
from deedlog.relay.shares import Share, Tally
from deedlog.relay.tenants import Tenants
from deedlog.relay.topic import Topic, address_of
from deedlog.storage.locations import Location

_POLL_MS = 200
_COMMIT_S = 1.0
_RECONNECT_S = 1.0
_logger = logging.getLogger("deedlog")
_SESSION_TIMEOUT_MS = 10_000


class Consumed(Struct, frozen=True, kw_only=True):
    """The tenant's views have reached `seq`. `events` counts those that this member folded."""

    tenant: str
    events: int
    seq: int
    error: str | None = None


def consume(
    store: Location,
    topic: Topic | str,
    names: Iterable[str] | None = None,
    *,
    views: Iterable[View] = (),
    group: str | None = None,
    once: bool = False,
    stop: threading.Event | None = None,
    report: Callable[[str], None] = _logger.warning,
) -> list[Consumed]:
    """Fold the built-in views and `views`, or only those in `names`, from a topic into the store.

    Callers with the same views form one group, unless it is named, and share the partitions. With `once`, each ends
    when its own have caught up, and raises TopicUnavailable instead of waiting out an outage.
    """
    address, projections = address_of(topic), _chosen(projections_of(views), names)
    slots = sha256(" ".join(sorted(each.slot for each in projections)).encode()).hexdigest()[:12]
    group = f"deedlog.{address.name}.{slots}" if group is None else check_name(group, "group")
    stop, tally, is_down = stop or threading.Event(), Tally(report), False
    with closing(Tenants(store, projections=projections)) as tenants:
        while not stop.is_set():
            try:
                provisioning.require(address)
                session_ms = address.settings.get("session_timeout_ms", _SESSION_TIMEOUT_MS)
                timing = {"session_timeout_ms": session_ms, "heartbeat_interval_ms": min(session_ms // 4, 3000)}
                with clients.consumer(address, group_id=group, **timing) as consumer:
                    is_down = False
                    _Member(consumer, address, tenants, tally).run(stop, once)
                break
            except (TopicUnavailable, StoreUnavailable) as error:
                if once:
                    raise stopped_partway("consumer", error) from None
                if not is_down:
                    report(f"{error} The consumer keeps trying.")
                is_down = True
                stop.wait(_RECONNECT_S)
    return [
        Consumed(tenant=name, events=tally.events[name], seq=tally.reached.get(name, 0), error=tally.errors.get(name))
        for name in sorted({*tally.reached, *tally.errors})
    ]


def _chosen(projections: list[Projection], names: Iterable[str] | None) -> list[Projection]:
    wanted = {names} if isinstance(names, str) else set(names or ())
    known = [each.name for each in projections]
    if strange := sorted(wanted - set(known)):
        raise NotFound(f"There is no view {strange[0]!r:.80}. The views are: {', '.join(known)}.")
    return [each for each in projections if not wanted or each.name in wanted]


class _Member:
    """The group's offsets only say where to look first. What has been folded is known from the views alone."""

    def __init__(self, consumer: Any, address: Address, tenants: Tenants, tally: Tally) -> None:
        self._consumer, self._address, self._tenants, self._tally = consumer, address, tenants, tally
        self._shares: dict[Any, Share] | None = None
        self._committed: dict[Any, Any] = {}
        self._is_reassigned = threading.Event()
        consumer.subscribe([address.name], listener=_listener(self._is_reassigned.set))
        # A leader that has not yet heard of the partitions deals out none, which would pass for having caught up.
        clients.within_time(address, consumer.topics)

    def run(self, stop: threading.Event, once: bool) -> None:
        moved_at = committed_at = time.monotonic()
        while not stop.is_set():
            pages = self._consumer.poll(_POLL_MS)
            if self._is_reassigned.is_set():
                self._is_reassigned.clear()
                self._take_up_shares()  # It seeks, so these pages will come again.
                moved_at = time.monotonic()
                continue
            for partition, share in (self._shares or {}).items():
                if partition in self._consumer.assignment() and not share.take(
                    pages.get(partition, []), self._consumer.position(partition, _POLL_MS) or 0
                ):
                    self._consumer.seek(partition, 0)
            if once and self._shares is not None and all(share.has_caught_up for share in self._shares.values()):
                break
            if pages:
                moved_at = time.monotonic()
            elif once and time.monotonic() - moved_at > max(self._address.timeout_s, 2 * _SESSION_TIMEOUT_MS / 1000):
                raise clients.unavailable(self._address, "the group has not been given the events that were relayed")
            if time.monotonic() - committed_at > _COMMIT_S:
                committed_at = time.monotonic()
                self._commit()
        self._commit()

    def _take_up_shares(self) -> None:
        with clients.consumer(self._address) as looking:
            relayed = positions.read(looking, self._address).tenants
        self._shares = {}
        for partition in self._consumer.assignment():
            start = self._consumer.committed(partition, timeout_ms=self._address.timeout_s * 1000) or 0
            self._consumer.seek(partition, start)
            own = {name: at for name, at in relayed.items() if at.partition == partition.partition}
            self._shares[partition] = Share(self._tenants, self._tally, own, is_from_start=not start)

    def _commit(self) -> None:
        kafka = clients.library()
        reached = {partition: share.resume_at for partition, share in (self._shares or {}).items()}
        offsets = {each: kafka.OffsetAndMetadata(at, "", -1) for each, at in reached.items() if at is not None}
        if offsets and offsets != self._committed:
            with suppress(kafka.errors.KafkaError):  # In a rebalance. The next owner reads a little again.
                self._consumer.commit(offsets, timeout_ms=2000)
                self._committed = offsets


def _listener(on_assigned: Callable[[], None]) -> Any:
    methods = {"on_partitions_revoked": lambda *_: None, "on_partitions_assigned": lambda *_: on_assigned()}
    return type("Listener", (clients.library().ConsumerRebalanceListener,), methods)()
