"""A deedlog log as an `eventsourcing` recorder.

Notifications carry every event of the log under its sequence number. deedlog's own events have their
type as topic. An application's aggregate events share the log, its chain and its order.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, takewhile
from typing import Any
from uuid import UUID

import msgspec
from eventsourcing import persistence
from eventsourcing.application import Application
from eventsourcing.persistence import ApplicationRecorder, Mapper, Notification, StoredEvent, Subscription
from msgspec.structs import replace

from deedlog.events import codec, values
from deedlog.events.bodies import Body, Removed
from deedlog.events.clock import from_us
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput, StoreError, VersionConflict
from deedlog.events.framework_events import AggregateRecorded
from deedlog.events.limits import DEFAULT_TENANT, MAX_SEQ, MAX_VALUE_BYTES, check_name
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.replay.reader import Reader

__all__ = ["DeedlogApplication", "DeedlogEvent", "DeedlogRecorder"]

_OWN_STREAM = "deedlog:"


class DeedlogRecorder(ApplicationRecorder):
    """A recorder that stores aggregate events in a memory's log.

    An aggregate's versions may start anywhere, and must then go up by one.

    The stock recorders of eventsourcing 9.5.6 cannot give a chain, or an order without gaps for each tenant. That for
    SQLite is tied to Python's own `sqlite3`, which may have the WAL-reset bug, and has no subscriptions. That for
    PostgreSQL locks the whole table, and leaves gaps after a rollback.
    """

    def __init__(self, mem: Memory) -> None:
        self._mem, self._runtime = mem, runtime_of(mem)
        self._reader = self._runtime.reader

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int]:
        bodies = [_body(stored) for stored in stored_events]
        if not bodies:
            return []
        with _as_persistence_errors():
            expected: dict[bytes, int] = {}
            following: dict[str, int] = {}
            for body in bodies:
                name = body.originator_id
                if name not in following:
                    stream = self._reader.stream_id("aggregate", name)
                    expected[stream], newest = self._newest(stream)
                    following[name] = body.originator_version if newest is None else newest + 1
                if body.originator_version != following[name]:
                    raise persistence.IntegrityError(
                        f"The next version of {name!r} is {following[name]}, not {body.originator_version}."
                    )
                following[name] += 1
            appended = self._runtime.writer.append(list(map(self._sealed, bodies)), expected=expected)
        return list(range(appended.first_seq, appended.seq + 1))

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        name = str(originator_id)
        with _as_persistence_errors():
            if name.startswith(_OWN_STREAM):
                stream, shift = bytes.fromhex(name.removeprefix(_OWN_STREAM)), 0
            else:
                stream = self._reader.stream_id("aggregate", name)
                version, newest = self._newest(stream)
                shift = version - (newest or 0)
            after = 0 if gt is None else max(gt + shift, 0)
            upto = MAX_SEQ if lte is None else max(lte + shift, 0)
            if desc:
                events = self._reader.stream_newest_first(stream, limit or MAX_SEQ, upto)
            else:
                events = self._reader.stream(stream, after)
            wanted = islice(takewhile(lambda event: after < event.version <= upto, events), limit)
            return [StoredEvent(*_fields(event, self._reader)) for event in wanted]

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        after = max((start or 0) - inclusive_of_start, 0)
        found: list[Notification] = []
        with _as_persistence_errors():
            while len(found) < limit:
                upto = min(MAX_SEQ if topics else after + limit - len(found), MAX_SEQ if stop is None else stop)
                if not (page := self._reader.page(after, upto)):
                    break
                found += (each for each in _notifications(page, self._reader) if not topics or each.topic in topics)
                after = page[-1].seq
        return found[:limit]

    def max_notification_id(self) -> int | None:
        with _as_persistence_errors():
            return self._mem.head or None

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> Subscription[ApplicationRecorder]:
        return _Subscription(self, self._mem, gt, topics)

    def _sealed(self, body: AggregateRecorded) -> Body:
        """The state is bytes, which the writer does not look into. Without sealing, a mask would only corrupt it."""
        secret_filter = self._runtime.writer.secret_filter
        if secret_filter.masker.secrets.action != "mask":
            return body
        masked, kinds = secret_filter.masker.mask(body.state.decode(errors="replace"))
        return secret_filter.apply(body, replace(body, state=masked.encode(), masked=tuple(kinds))) if kinds else body

    def _newest(self, stream: bytes) -> tuple[int, int | None]:
        """The stream's version, and the aggregate's."""
        for event in self._reader.stream_newest_first(stream, 1):
            if not isinstance(event.body, AggregateRecorded):
                raise codec.damaged(event.seq)
            return event.version, event.body.originator_version
        return 0, None


class _Subscription(Subscription[ApplicationRecorder]):
    """A live subscription to the log's events, as notifications."""

    def __init__(self, recorder: DeedlogRecorder, mem: Memory, gt: int | None, topics: Sequence[str]) -> None:
        super().__init__(recorder, gt, topics)
        self._reader, self._events = runtime_of(mem).reader, mem.subscribe(after=gt or 0)

    def stop(self) -> None:
        super().stop()
        self._events.stop()

    def __next__(self) -> Notification:
        with _as_persistence_errors():
            for notification in _notifications(self._events, self._reader):
                if not self._topics or notification.topic in self._topics:
                    return notification
        raise StopIteration


@dataclass(frozen=True)
class DeedlogEvent:
    """One of deedlog's own events, as a projection receives it."""

    originator_id: str
    originator_version: int
    timestamp: datetime
    type: str
    body: Body


class _Mapper(Mapper[Any]):
    """A mapper that also turns deedlog's own events into `DeedlogEvent` objects."""

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        if not str(stored_event.originator_id).startswith(_OWN_STREAM):
            return super().to_domain_event(stored_event)
        state, kind = values.decode(stored_event.state), codec.BODY_TYPES[stored_event.topic]
        body = Removed() if state["body"] is None else msgspec.convert(state["body"], kind)
        position = str(stored_event.originator_id), stored_event.originator_version
        return DeedlogEvent(*position, from_us(state["time_us"]), stored_event.topic, body)


class DeedlogApplication(Application[Any]):
    """An application on the store that DEEDLOG_STORE and DEEDLOG_TENANT name, in `env` or the environment."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        settings = self.construct_env(self.name, env)
        if not (store := settings.get("DEEDLOG_STORE")):
            raise InvalidInput("Set DEEDLOG_STORE, in the application's env or in the environment.")
        self.memory = memory.open(store, settings.get("DEEDLOG_TENANT") or DEFAULT_TENANT)
        super().__init__(env)

    def construct_recorder(self) -> ApplicationRecorder:
        return DeedlogRecorder(self.memory)

    def construct_mapper(self) -> Mapper[Any]:
        return self.factory.mapper(transcoder=self.construct_transcoder(), mapper_class=_Mapper)

    def close(self) -> None:
        super().close()
        self.memory.close()


def _body(stored: StoredEvent) -> AggregateRecorded:
    name = check_name(str(stored.originator_id), "originator's id")
    if name.startswith(_OWN_STREAM):
        raise persistence.ProgrammingError("deedlog's own streams are written only through deedlog.")
    if len(stored.state) > MAX_VALUE_BYTES:
        raise persistence.DataError(f"An event's state may hold {MAX_VALUE_BYTES:,} bytes.")
    return AggregateRecorded(
        originator_id=name,
        originator_version=stored.originator_version,
        topic=stored.topic,
        state=stored.state,
        is_uuid=isinstance(stored.originator_id, UUID),
    )


def _notifications(events: Iterable[Event], reader: Reader) -> Iterator[Notification]:
    return (Notification(*_fields(event, reader), id=event.seq) for event in events)


def _fields(event: Event, reader: Reader) -> tuple[UUID | str, int, str, bytes]:
    if isinstance(body := event.body, AggregateRecorded):
        originator = UUID(body.originator_id) if body.is_uuid else body.originator_id
        return originator, body.originator_version, body.topic, reader.unseal(body).state
    state = values.encode({"time_us": event.time_us, "body": None if isinstance(body, Removed) else body})
    return _OWN_STREAM + event.stream.hex(), event.version, event.type, state


@contextmanager
def _as_persistence_errors() -> Iterator[None]:
    try:
        yield
    except VersionConflict as error:
        raise persistence.IntegrityError(str(error)) from error
    except StoreError as error:
        raise persistence.OperationalError(str(error)) from error
