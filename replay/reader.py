"""Reading events from the log, as it is now or as it was at an offset."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from itertools import takewhile
from typing import Protocol, TypeVar

from deedlog.events import codec
from deedlog.events.bodies import Body
from deedlog.events.clock import from_us, to_us
from deedlog.events.codec import Event
from deedlog.events.envelope import FIRST_EPOCH, Entry, Head
from deedlog.events.errors import CorruptLog, InvalidInput
from deedlog.events.limits import MAX_SEQ, check_count
from deedlog.events.log_events import WHOLE_LOG, ErasureApplied
from deedlog.events.ports import PAGE_EVENTS, Log, is_last_page
from deedlog.events.ranges import Ranges

Offset = int | datetime
Progress = Callable[[int, int], None]

_QUICK_TO_SCAN = 256
_PAGE_BODIES = 500  # A page this small is still in the processor's cache when it is decoded.

B = TypeVar("B", bound=Body)


class Unseal(Protocol):
    """A function that returns a body with its sealed secrets put back."""

    def __call__(self, body: B, /) -> B: ...


def keep_masks(body: B, /) -> B:
    """The `Unseal` that leaves secrets masked."""
    return body


class Reader:
    """Reads and decodes a log's events, up to an offset if it has one.

    `bare` is the same log without the bodies that are in archives, for work that needs only envelopes. Events come with
    their secrets masked. `unseal` gives a body as the program wrote it, and is only for handing back to programs.
    """

    def __init__(
        self,
        log: Log,
        offset: Offset | None = None,
        within: "Reader | None" = None,
        bare: Log | None = None,
        unseal: Unseal | None = None,
    ) -> None:
        self.unseal: Unseal = within.unseal if within else unseal or keep_masks
        self.log = log
        self.bare: Log = within.bare if within else bare or log
        self.is_live = offset is None
        self._offset = offset
        self._within = within
        self._upto: int | None = None
        self._bounded = (b"", 0)

    def at(self, offset: Offset) -> "Reader":
        return Reader(self.log, offset if isinstance(offset, datetime) else check_count(offset, "An offset"), self)

    @property
    def upto(self) -> int:
        """The last sequence number that this reader sees. Found on first use, so that making a reader never blocks."""
        # In Python 3.11 a `cached_property` has one lock for all readers, so a slow store would stall other tenants.
        if self._upto is None:
            self._upto = self._find_upto()
        return self._upto

    def _find_upto(self) -> int:
        if self._offset is None or self._within is None:
            return MAX_SEQ
        end = self._within.head().seq
        if isinstance(self._offset, datetime):
            first_later = self.log.first_recorded_after(to_us(self._offset))
            return end if first_later is None else min(end, first_later - 1)
        if self._offset > end:
            raise InvalidInput(f"There is no offset {self._offset}: the log ends at {end}.")
        return self._offset

    def head(self) -> Head:
        return self.log.head() if self.is_live else self.head_at(self.upto)

    def head_at(self, seq: int) -> Head:
        if seq == 0:
            return Head(0, FIRST_EPOCH, self.log.identity.first_link)
        if (entry := self.envelope(seq)) is None:
            raise codec.damaged(seq)
        return Head(entry.seq, entry.epoch, entry.link)

    def has_link(self, seq: int, link: bytes) -> bool:
        """Whether a position, such as a view's checkpoint, belongs to this history."""
        if seq == 0:
            return link == self.log.identity.first_link
        return (entry := self.envelope(seq)) is not None and entry.link == link

    def now(self) -> datetime:
        return from_us(self.log.now_us())

    def entry(self, seq: int) -> Entry | None:
        return next(iter(self.log.read(seq - 1, seq, 1)), None) if 0 < seq <= self.upto else None

    def envelope(self, seq: int) -> Entry | None:
        """Like `entry`, but a purged body is not fetched from its archive."""
        return next(iter(self.bare.read(seq - 1, seq, 1)), None) if 0 < seq <= self.upto else None

    def erasures(self) -> int:
        """How many times bodies have been erased. An erasure reaches back, so it is the same at every offset."""
        newest = self.bare.read_stream(self.erased_stream, limit=1, newest_first=True)
        return newest[0].version if newest else 0

    def erased_after(self, seq: int) -> Ranges:
        """The events whose bodies were erased after the event `seq` was recorded."""
        later = takewhile(lambda event: event.seq > seq, self.stream_newest_first(self.erased_stream, 16))
        return Ranges(pair for event in later if isinstance(event.body, ErasureApplied) for pair in event.body.ranges)

    @cached_property
    def erased_stream(self) -> bytes:
        return self.stream_id("erased", WHOLE_LOG)

    def page(self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS) -> list[Event]:
        """The events that follow `after`. Empty only at the end."""
        entries = self.log.read(after, min(upto, self.upto), limit)
        for wanted, entry in enumerate(entries, after + 1):
            if entry.seq != wanted:
                raise codec.damaged(wanted)
        return [codec.decode(entry) for entry in entries]

    def events(self, after: int = 0, first_page: int = PAGE_EVENTS) -> Iterator[Event]:
        """The events after `after`, up to the head as it was at the start, however fast others append."""
        end, limit = self.head().seq, min(first_page, PAGE_EVENTS)
        while page := self.page(after, end, limit):
            yield from page
            after, limit = page[-1].seq, min(limit * 4, PAGE_EVENTS)

    def events_newest_first(self, after: int = 0, upto: int = MAX_SEQ, first_page: int = 256) -> Iterator[Event]:
        upto, limit = min(upto, self.upto), min(first_page, PAGE_EVENTS)
        while entries := self.log.read(after, upto, limit, newest_first=True):
            yield from map(codec.decode, entries)
            upto, limit = entries[-1].seq - 1, min(limit * 4, PAGE_EVENTS)

    def stream_id(self, kind: str, name: str) -> bytes:
        return self.log.identity.stream(kind, name)

    def version(self, stream: bytes) -> int:
        bound = self._version_bound(stream)
        newest = self.bare.read_stream(stream, upto_version=bound, upto=self.upto, limit=1, newest_first=True)
        return newest[0].version if newest else 0

    def _version_bound(self, stream: bytes) -> int:
        """A version a little past the offset. Streams are indexed by version, so this spares scanning the rest."""
        if self.is_live:
            return MAX_SEQ
        upto = self.upto  # Fixed before the stream's end is read.
        if self._bounded[0] != stream:
            newest = self.bare.read_stream(stream, limit=1, newest_first=True)
            high = newest[0].version if newest else 0
            low = 0 if newest and newest[0].seq > upto else high
            while high - low > _QUICK_TO_SCAN:
                middle = self.bare.read_stream(stream, after_version=(low + high) // 2, limit=1)[0]
                low, high = (low, middle.version) if middle.seq > upto else (middle.version, high)
            self._bounded = (stream, high)
        bounded = self._bounded  # Another thread may have asked about another stream.
        return bounded[1] if bounded[0] == stream else MAX_SEQ

    def stream(
        self, stream: bytes, after_version: int = 0, first_page: int = PAGE_EVENTS, upto_version: int = MAX_SEQ
    ) -> Iterator[Event]:
        limit, upto_version = min(first_page, PAGE_EVENTS), min(upto_version, self._version_bound(stream))
        while entries := self.log.read_stream(
            stream, after_version=after_version, upto_version=upto_version, upto=self.upto, limit=limit
        ):
            for entry in entries:
                if entry.version != (after_version := after_version + 1):
                    raise _gap(entry)
                yield codec.decode(entry)
            if is_last_page(entries, limit):
                return
            limit = min(limit * 4, PAGE_EVENTS)

    def stream_newest_first(self, stream: bytes, first_page: int, upto_version: int = MAX_SEQ) -> Iterator[Event]:
        limit, wanted = min(first_page, PAGE_EVENTS), None
        upto_version = min(upto_version, self._version_bound(stream))
        while upto_version and (
            entries := self.log.read_stream(
                stream, upto_version=upto_version, upto=self.upto, limit=limit, newest_first=True
            )
        ):
            for entry in entries:
                if wanted is not None and entry.version != wanted:
                    raise _gap(entry)
                wanted = upto_version = entry.version - 1
                yield codec.decode(entry)
            limit = min(limit * 2, PAGE_EVENTS)
        if wanted:
            raise CorruptLog("The first events of a stream are missing. Run `deedlog verify`.")

    def newest_bodies(
        self, stream: bytes, kind: type[Body], count: int, upto_version: int
    ) -> Iterator[tuple[list[bytes], int]]:
        """Up to `count` checked bodies, newest first and not decoded. Each page comes with the version before it.

        It stops at the first event that is not of that kind, or whose body is absent or damaged. The caller goes on
        from there with `stream_newest_first`, which is slower and deals with all of those.
        """
        wanted, left = min(upto_version, self._version_bound(stream)), count
        while wanted and (limit := min(left, _PAGE_BODIES)):
            rows = self.log.read_bodies(
                stream, kind.TYPE, kind.SCHEMA, upto_version=wanted, upto=self.upto, limit=limit
            )
            if left == count:
                wanted = rows[0][0] if rows else 0
            elif not rows:
                raise _gap_at(wanted)
            bodies = []
            for version, digest, body in rows:
                if version != wanted:
                    raise _gap_at(wanted)
                if type(body) is not bytes or sha256(body).digest() != digest:
                    break
                bodies.append(body)
                wanted -= 1
            yield bodies, wanted
            left = left - len(rows) if len(bodies) == len(rows) else 0


def _gap_at(version: int) -> CorruptLog:
    return CorruptLog(f"The event at version {version} of a stream is missing. Run `deedlog verify`.")


def _gap(entry: Entry) -> CorruptLog:
    return CorruptLog(f"Events are missing next to event {entry.seq} in its stream. Run `deedlog verify`.")
