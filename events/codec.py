"""An event with its decoded body, and the encoding of bodies as the bytes that are stored."""

import os
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from hashlib import sha256

import msgspec
from msgspec import Struct

from deedlog.events import (  # noqa: F401  # Importing a type of event registers it.
    control_events,
    conversation_events,
    effect_events,
    fact_events,
    framework_events,
    log_events,
    run_events,
    values,
)
from deedlog.events.bodies import Body, Removed
from deedlog.events.clock import from_us
from deedlog.events.envelope import Draft, Entry
from deedlog.events.errors import CorruptLog, NewerFormat
from deedlog.events.retention import BUSINESS_STREAMS, OF_USER, Retention

_SALT_BYTES = 16
_REMOVED = Removed()
_salts: list[bytes] = []


class Event(Struct, frozen=True, gc=False):
    """One event of the log, with its body decoded."""

    seq: int
    epoch: int
    stream: bytes
    version: int
    type: str
    time_us: int
    body_digest: bytes
    link: bytes
    body: Body

    @property
    def time(self) -> datetime:
        """When the event was recorded."""
        return from_us(self.time_us)

    @property
    def is_erased(self) -> bool:
        """Whether the body has been erased. It is then a placeholder, without the fields of its type."""
        return isinstance(self.body, Removed)


def _concrete(parent: type[Body]) -> Iterator[type[Body]]:
    for child in parent.__subclasses__():
        if "TYPE" in vars(child):
            yield child
        yield from _concrete(child)


BODY_TYPES = {kind.TYPE: kind for kind in _concrete(Body)}


os.register_at_fork(after_in_child=_salts.clear)


def _salt() -> bytes:
    """Drawn in bulk, because each call for randomness gives up the GIL."""
    while True:
        try:
            return _salts.pop()
        except IndexError:
            _salts.extend(os.urandom(_SALT_BYTES * 256).hex(" ", _SALT_BYTES).encode().split())


def draft(stream: bytes, body: Body) -> Draft:
    """Encode a body for appending to `stream`."""
    # The salt keeps a removed body from being guessed from its digest.
    fields = values.encode(body)
    data = b'{"salt":"%b",%b' % (_salt(), fields[1:]) if fields != b"{}" else b'{"salt":"%b"}' % _salt()
    return Draft(stream, body.TYPE, body.SCHEMA, data, sha256(data).digest())


def decode(entry: Entry) -> Event:
    """Check an entry's body against its digest, and decode it."""
    data = entry.body
    if data is None:
        body: Body = _REMOVED
    elif not body_is_intact(entry):
        raise damaged(entry.seq)
    else:
        body = decode_body(entry.type, entry.schema, data)
    return Event(
        entry.seq, entry.epoch, entry.stream, entry.version, entry.type,
        entry.time_us, entry.body_digest, entry.link, body,
    )  # fmt: skip


def decode_body(type_name: str, schema: int, data: bytes) -> Body:
    try:
        return _decoder(type_name, schema)(data)
    except ValueError as error:
        raise CorruptLog(f"A {type_name} event cannot be decoded ({error}). Run `deedlog verify`.") from error


def body_is_intact(entry: Entry) -> bool:
    return isinstance(entry.body, bytes) and sha256(entry.body).digest() == entry.body_digest


def damaged(seq: int) -> CorruptLog:
    """The error for an event that fails a check."""
    return CorruptLog(f"Event {seq} is missing or not as it was written. Run `deedlog verify`.")


@cache
def _decoder(type_name: str, schema: int) -> Callable[[bytes], Body]:
    kind = BODY_TYPES.get(type_name)
    if kind is None or schema > kind.SCHEMA:
        raise NewerFormat(
            f"The log holds an event of type {type_name!r:.80}, schema {schema}, which this version of "
            "deedlog does not know. Nothing was written; upgrade deedlog."
        )
    if schema == kind.SCHEMA:
        return values.decoder(kind)

    def upcast(data: bytes) -> Body:
        fields = values.decode(data)
        for old in range(schema, kind.SCHEMA):
            fields = kind.upcast(old, fields)
        return msgspec.convert(fields, kind)

    return upcast


def retention_of(entry: Entry) -> Retention:
    """What the entry's type declares. A type from a later version counts as whoever's its body names."""
    kind = BODY_TYPES.get(entry.type)
    return kind.RETENTION if kind else OF_USER


def stream_kind(entry: Entry) -> str | None:
    """The kind of stream that the entry's type goes to, such as "conversation"."""
    return getattr(BODY_TYPES.get(entry.type), "STREAM", (None,))[0]


def is_business(entry: Entry) -> bool:
    """Whether an erasure that keeps effects keeps this event."""
    return stream_kind(entry) in BUSINESS_STREAMS
