"""Pages of results, and the signed cursors and tokens that lead from one request to the next.

Anything can be paged that is ordered by a sequence number that never changes. New items only come after the old ones,
so a walk in either direction meets each item once.
"""

import base64
import hmac
import math
import struct
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import islice
from typing import Any, Generic, TypedDict, TypeVar

from msgspec import Struct

from deedlog.events import values
from deedlog.events.clock import in_utc, to_us
from deedlog.events.errors import InvalidCursor, InvalidInput
from deedlog.events.limits import MAX_PAGE_ITEMS, check_count
from deedlog.replay.reader import Reader

_POSITION = struct.Struct(">qq8s")  # Epoch, sequence number, the start of the link.
_SIGNATURE_BYTES = 12

T = TypeVar("T")

# Yields items with their sequence numbers. Its arguments are a sequence number to start past (None: from the very
# end), a direction (True: newest first), and how many items are wanted.
Walk = Callable[[int | None, bool, int], Iterable[tuple[int, T]]]


class Page(Struct, Generic[T], frozen=True):
    """One page of results, with `items` oldest first.

    Give `next` as `after=`, or `previous` as `before=`; None is the end. `resume` is like `next`, but is there at the
    end too, for asking later what has been added. `total` counts the items of all pages, if that was asked for.
    """

    items: list[T]
    next: str | None
    previous: str | None
    resume: str | None
    total: int | None = None


class Paging(TypedDict, total=False):
    """The keyword arguments that choose a page."""

    limit: int
    after: str | None
    before: str | None
    from_end: bool


class Period:
    """A span of time, from `since` up to but not including `until`. Either end may be open."""

    def __init__(self, since: datetime | None, until: datetime | None) -> None:
        self._since, self._until = (None if moment is None else in_utc(moment) for moment in (since, until))
        self.query = [str(self._since), str(self._until)]
        self.is_open = since is None and until is None
        self._since_us = -math.inf if since is None else to_us(since)
        self._until_us = math.inf if until is None else to_us(until)

    def holds(self, time_us: int) -> bool:
        return self._since_us <= time_us < self._until_us

    def meets(self, earliest_us: int, latest_us: int) -> bool:
        """Whether it holds any time from the one to the other."""
        return self._since_us <= latest_us and earliest_us < self._until_us

    def __contains__(self, time: datetime) -> bool:
        return (self._since is None or self._since <= time) and (self._until is None or time < self._until)


def not_in_history(reader: Reader, who: str, seq: int, epoch: int) -> InvalidCursor:
    """The error for a position that this log does not have. `who` begins the sentence."""
    is_lost = reader.log.head().epoch > epoch
    cause = ": it was lost when the store was restored or rolled back" * is_lost
    return InvalidCursor(f"{who} an event {seq} that this history does not hold{cause}. Start again.")


class Cursors:
    """Makes and reads opaque cursors. One names an event, and fits only the query, tenant and history it came from."""

    def __init__(self, reader: Reader, query: object) -> None:
        self._reader = reader
        self._query = query

    def make(self, seq: int) -> str:
        head = self._reader.head_at(seq)
        position = _POSITION.pack(head.epoch, seq, head.link)
        return base64.urlsafe_b64encode(position + self._signature(position)).decode()

    def seq_of(self, cursor: object) -> int:
        try:
            data = base64.b64decode(cursor, b"-_", validate=True) if isinstance(cursor, str) else b""
        except ValueError:
            data = b""
        position, signature = data[: _POSITION.size], data[_POSITION.size :]
        if not hmac.compare_digest(signature, self._signature(position)):
            raise InvalidCursor("The cursor is not from this query and tenant. Keep the filters, or start again.")
        epoch, seq, link = _POSITION.unpack(position)
        entry = self._reader.envelope(seq)
        if entry is None or entry.epoch != epoch or not entry.link.startswith(link):
            raise not_in_history(self._reader, "The cursor points at", seq, epoch)
        return int(seq)

    def _signature(self, position: bytes) -> bytes:
        digest = self._reader.log.identity.value_digest(["cursor", position.hex(), self._query])
        return bytes.fromhex(digest)[:_SIGNATURE_BYTES]


def page(
    reader: Reader,
    query: object,
    walk: Walk[T],
    *,
    limit: int = 50,
    after: str | None = None,
    before: str | None = None,
    from_end: bool = False,
) -> Page[T]:
    """One page of what `walk` yields. `query` describes the filters, and the cursors are valid only for those."""
    if not 0 < check_count(limit, "limit") <= MAX_PAGE_ITEMS:
        raise InvalidInput(f"A page holds 1 to {MAX_PAGE_ITEMS:,} items, not {limit}.")
    if after is not None and (before is not None or from_end):
        raise InvalidInput("A page goes forward from `after`, or back from `before` or the end, not both.")
    cursors, backward = Cursors(reader, query), from_end or before is not None
    cursor = before if backward else after
    found = list(islice(walk(None if cursor is None else cursors.seq_of(cursor), backward, limit + 1), limit + 1))
    has_more, found = len(found) > limit, found[:limit][:: -1 if backward else 1]
    if not found:
        return Page([], None, None, after)
    has_older, has_newer = (has_more, cursor is not None) if backward else (cursor is not None, has_more)
    last = cursors.make(found[-1][0])
    return Page(
        [item for _, item in found], last if has_newer else None, cursors.make(found[0][0]) if has_older else None, last
    )


def sign_state(reader: Reader, purpose: list[Any], fields: list[Any]) -> str:
    """Signs state that a remote caller carries to its next request, so that any server can take that request."""
    text = base64.urlsafe_b64encode(values.encode(fields)).decode()
    return f"{text}.{_state_signature(reader, purpose, text)}"


def read_signed_state(reader: Reader, purpose: list[Any], token: str) -> list[Any] | None:
    """The fields that `sign_state` was given. None unless the token was signed in this log for the same purpose."""
    text, _, given = token.partition(".")
    if not token.isascii() or not hmac.compare_digest(given, _state_signature(reader, purpose, text)):
        return None
    return list(values.decode(base64.urlsafe_b64decode(text)))


def _state_signature(reader: Reader, purpose: list[Any], text: str) -> str:
    return reader.log.identity.value_digest(["ticket", purpose, text])[:32]
