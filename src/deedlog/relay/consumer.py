"""A Kafka consumer that keeps a store's views up to date from the topic.

The events come from the topic. The store says which history is the true one and what has been erased. It also holds
each view's checkpoint, which commits with the view's rows, so an event that is delivered twice is folded once.
"""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from hashlib import sha256
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import codec, envelope
from deedlog.events.codec import Event
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import (
    CorruptLog,
    NotFound,
    ReadOnly,
    StoreError,
    StoreUnavailable,
    TopicUnavailable,
    stopped_partway,
)
from deedlog.events.limits import MAX_SEQ, check_name
from deedlog.events.ports import PAGE_EVENTS
from deedlog.memory.runtime import Runtime, projections_of
from deedlog.projections.projection import Projection, View
from deedlog.relay import clients, topic_admin
from deedlog.relay.address import Address
from deedlog.relay.records import Assembler, Position
from deedlog.relay.tenant_pool import TenantPool
from deedlog.relay.topic import Topic, address_of, read_positions
from deedlog.replay.reader import Reader
from deedlog.replay.stored_views import Views
from deedlog.storage.locations import Location

_RETRY_S = 60.0  # Trying a tenant again may take the whole partition again.
_POLL_MS = 200
_COMMIT_S = 1.0
_RECONNECT_S = 1.0
_logger = logging.getLogger("deedlog")
_SESSION_TIMEOUT_MS = 10_000


class _NeedsEarlierEvents(Exception):
    """A view is further behind than these records: it is new, or an erasure or a restore has dropped it."""


def _fold_into_views(runtime: Runtime, entries: list[Entry], end: Head) -> int:
    """Bring the views to `end`, where the entries end. Returns how many of the entries some view needed."""
    if runtime.store.views_access != "write":
        raise ReadOnly(f"The views in {runtime.store.label} may not be written by this user. Nothing was written.")
    if not runtime.reader.has_link(end.seq, end.link):
        raise CorruptLog(
            f"Event {end.seq:,} on the topic is not in the store: the two hold different histories. It was not folded."
        )
    reader = _TopicReader(runtime, entries, end)
    Views(reader, runtime.store.views, runtime.projections).catch_up(runtime.projections)
    return reader.served


def _damaged(seq: int) -> CorruptLog:
    return CorruptLog(f"Event {seq:,} on the topic is missing, or not as it was written. It was not folded.")


class _TopicReader(Reader):
    """A reader that serves entries from the topic, after checking them against the store's chain."""

    def __init__(self, runtime: Runtime, entries: list[Entry], end: Head) -> None:
        super().__init__(runtime.store.log)
        self.served = 0
        self._retention_index, self._entries, self._end = runtime.retention_index, entries, end

    def head(self) -> Head:
        return self._end

    def page(self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS) -> list[Event]:
        if after < self._end.seq - len(self._entries):
            raise _NeedsEarlierEvents
        wanted = self._entries[len(self._entries) - (self._end.seq - after) :]
        # The topic holds an erased body until the broker has compacted.
        erased, link, events = self._retention_index.read().retention.erased, self.head_at(after).link, []
        for seq, entry in enumerate(wanted, after + 1):
            if entry.seq != seq or not envelope.follows(link, entry):
                raise _damaged(seq)
            if seq not in erased and not codec.body_is_intact(entry):
                raise _damaged(seq)
            events.append(codec.decode(replace(entry, body=None) if seq in erased else entry))
            link = entry.link
        self.served = max(self.served, len(events))
        return events


class _Results:
    """Each tenant's progress and last error. An error is reported once, not on every retry."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.events, self.reached, self.errors = Counter[str](), dict[str, int](), dict[str, str]()
        self._report = report

    def succeeded(self, tenant: str, events: int, seq: int) -> None:
        self.events[tenant] += events
        self.reached[tenant] = seq
        self.errors.pop(tenant, None)

    def failed(self, tenant: str, error: str) -> None:
        if self.errors.get(tenant) != error:
            self._report(f"{tenant}: {error}")
        self.errors[tenant] = error


class _PartitionConsumer:
    """Folds one partition while it is assigned. `relayed` holds its tenants' positions at the time of assignment."""

    def __init__(
        self, tenants: TenantPool, results: _Results, relayed: dict[str, Position], *, is_from_start: bool
    ) -> None:
        self.has_caught_up = False
        self._tenants, self._results, self._relayed = tenants, results, relayed
        self._end = max((at.offset + 1 for at in relayed.values()), default=0)
        self._histories = {name: at.history for name, at in relayed.items()}
        self._retry_at: dict[tuple[str, int], float] = {}
        self._begin(is_from_start)

    @property
    def resume_at(self) -> int | None:
        return self._assembler.resume_at

    def take(self, records: list[Any], offset: int) -> bool:
        """Fold records that end at `offset`. False if the partition has to be read again from its start."""
        found: defaultdict[tuple[str, int], list[Entry]] = defaultdict(list)
        for each in self._assembler.take(records):
            found[each.tenant, each.history].append(each.entry)
            self._histories[each.tenant] = max(each.history, self._histories.get(each.tenant, 0))
        try:
            for (tenant, history), entries in found.items():
                self._fold(tenant, history, entries, Head(entries[-1].seq, entries[-1].epoch, entries[-1].link))
            if not self.has_caught_up and offset >= self._end:
                # A tenant that has gone quiet may have views that were dropped since the group was last here.
                for tenant, at in self._relayed.items():
                    if at.seq > self._seen.get((tenant, at.history), 0):
                        self._fold(tenant, at.history, [], at.head)
                self.has_caught_up = True
        except _NeedsEarlierEvents:
            self._begin(is_from_start=True)
            return False
        return True

    def _begin(self, is_from_start: bool) -> None:
        self._assembler, self._is_from_start, self.has_caught_up = Assembler(), is_from_start, False
        self._seen: dict[tuple[str, int], int] = {}

    def _fold(self, tenant: str, history: int, entries: list[Entry], end: Head) -> None:
        seen = self._seen.get((tenant, history), 0 if self._is_from_start else None)
        self._seen[tenant, history] = end.seq
        if history < self._histories[tenant] or time.monotonic() < self._retry_at.get((tenant, history), 0):
            return
        try:
            first = entries[0].seq if entries else end.seq + 1
            for wanted, entry in enumerate(entries, first):
                if entry.seq != wanted:
                    raise _damaged(wanted)
            if seen is not None and first != seen + 1:
                raise _damaged(seen + 1)
            self._results.succeeded(tenant, _fold_into_views(self._tenants.runtime(tenant), entries, end), end.seq)
        except StoreUnavailable:
            raise
        except StoreError as error:
            self._tenants.release(tenant)  # A restore may have replaced the tenant's store.
            self._retry_at[tenant, history] = time.monotonic() + _RETRY_S
            self._results.failed(tenant, str(error))


class Consumed(Struct, frozen=True, kw_only=True):
    """One tenant's result. Its views have reached `seq`, and this member of the group folded `events` events."""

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

    Each event is checked against the chain and the store, so an erased body that still lies on the topic never gets
    into a view. Rows commit with their checkpoint, so a kill or a rebalance folds nothing twice. For a view that is
    new, or that an erasure has dropped, the partition is read again from its start.
    """
    address, projections = address_of(topic), _chosen(projections_of(views), names)
    slots = sha256(" ".join(sorted(each.slot for each in projections)).encode()).hexdigest()[:12]
    group = f"deedlog.{address.name}.{slots}" if group is None else check_name(group, "group")
    stop, results, is_down = stop or threading.Event(), _Results(report), False
    with closing(TenantPool(store, projections=projections)) as tenants:
        while not stop.is_set():
            try:
                topic_admin.require(address)
                session_ms = address.settings.get("session_timeout_ms", _SESSION_TIMEOUT_MS)
                timing = {"session_timeout_ms": session_ms, "heartbeat_interval_ms": min(session_ms // 4, 3000)}
                with clients.consumer(address, group_id=group, **timing) as consumer:
                    is_down = False
                    _GroupMember(consumer, address, tenants, results).run(stop, once)
                break
            except (TopicUnavailable, StoreUnavailable) as error:
                if once:
                    raise stopped_partway("consumer", error) from None
                if not is_down:
                    report(f"{error} The consumer keeps trying.")
                is_down = True
                stop.wait(_RECONNECT_S)
    return [
        Consumed(
            tenant=name, events=results.events[name], seq=results.reached.get(name, 0), error=results.errors.get(name)
        )
        for name in sorted({*results.reached, *results.errors})
    ]


def _chosen(projections: list[Projection], names: Iterable[str] | None) -> list[Projection]:
    wanted = {names} if isinstance(names, str) else set(names or ())
    known = [each.name for each in projections]
    if strange := sorted(wanted - set(known)):
        raise NotFound(f"There is no view {strange[0]!r:.80}. The views are: {', '.join(known)}.")
    return [each for each in projections if not wanted or each.name in wanted]


class _GroupMember:
    """One member of the consumer group.

    The group's offsets only say where to look first: the views alone know what has been folded.
    """

    def __init__(self, consumer: Any, address: Address, tenants: TenantPool, results: _Results) -> None:
        self._consumer, self._address, self._tenants, self._results = consumer, address, tenants, results
        self._partitions: dict[Any, _PartitionConsumer] | None = None
        self._committed: dict[Any, Any] = {}
        self._is_reassigned = threading.Event()
        consumer.subscribe([address.name], listener=_listener(self._is_reassigned.set))
        # A leader that has not yet heard of the partitions assigns none, which would pass for having caught up.
        clients.call_with_timeout(address, consumer.topics)

    def run(self, stop: threading.Event, once: bool) -> None:
        moved_at = committed_at = time.monotonic()
        while not stop.is_set():
            pages = self._consumer.poll(_POLL_MS)
            if self._is_reassigned.is_set():
                self._is_reassigned.clear()
                self._start_assigned_partitions()  # It seeks, so these pages will come again.
                moved_at = time.monotonic()
                continue
            for partition, assigned in (self._partitions or {}).items():
                if partition in self._consumer.assignment() and not assigned.take(
                    pages.get(partition, []), self._consumer.position(partition, _POLL_MS) or 0
                ):
                    self._consumer.seek(partition, 0)
            if (
                once
                and self._partitions is not None
                and all(assigned.has_caught_up for assigned in self._partitions.values())
            ):
                break
            if pages:
                moved_at = time.monotonic()
            elif once and time.monotonic() - moved_at > max(self._address.timeout_s, 2 * _SESSION_TIMEOUT_MS / 1000):
                raise clients.unavailable(self._address, "the group has not been given the events that were relayed")
            if time.monotonic() - committed_at > _COMMIT_S:
                committed_at = time.monotonic()
                self._commit()
        self._commit()

    def _start_assigned_partitions(self) -> None:
        with clients.consumer(self._address) as looking:
            relayed = read_positions(looking, self._address).tenants
        self._partitions = {}
        for partition in self._consumer.assignment():
            start = self._consumer.committed(partition, timeout_ms=self._address.timeout_s * 1000) or 0
            self._consumer.seek(partition, start)
            own = {name: at for name, at in relayed.items() if at.partition == partition.partition}
            self._partitions[partition] = _PartitionConsumer(self._tenants, self._results, own, is_from_start=not start)

    def _commit(self) -> None:
        kafka = clients.library()
        reached = {partition: assigned.resume_at for partition, assigned in (self._partitions or {}).items()}
        offsets = {each: kafka.OffsetAndMetadata(at, "", -1) for each, at in reached.items() if at is not None}
        if offsets and offsets != self._committed:
            with suppress(kafka.errors.KafkaError):  # In a rebalance. The next owner reads a little again.
                self._consumer.commit(offsets, timeout_ms=2000)
                self._committed = offsets


def _listener(on_assigned: Callable[[], None]) -> Any:
    methods = {"on_partitions_revoked": lambda *_: None, "on_partitions_assigned": lambda *_: on_assigned()}
    return type("Listener", (clients.library().ConsumerRebalanceListener,), methods)()
