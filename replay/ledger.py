"""The account of the bodies that have left the log, read from the log itself."""

import heapq
from collections.abc import Iterator

from msgspec import Struct

from deedlog.events import codec
from deedlog.events.bodies import Removed
from deedlog.events.custody import WHOLE_LOG
from deedlog.events.event import Event
from deedlog.events.ports import Log
from deedlog.projections import custody
from deedlog.projections.custody import Custody
from deedlog.replay.reader import Reader

# Each may refer to those after it, so reading in this order never finds a reference that dangles.
_KINDS = ("archive", "erased", "erasure")


class Account(Struct, frozen=True):
    """An append that rests on `custody` expects `versions`."""

    custody: Custody
    versions: dict[bytes, int]
    links: dict[bytes, bytes]


class Ledger:
    """Each `read` is up to date, and costs only the events that are new."""

    def __init__(self, log: Log) -> None:
        self._reader = Reader(log)
        self._streams = [log.identity.stream(kind, WHOLE_LOG) for kind in _KINDS]
        self._empty = Account(Custody(), dict.fromkeys(self._streams, 0), {})
        self.last_read = self._empty

    def read(self) -> Account:
        known, log = self.last_read, self._reader.log
        ends = [entry for stream in self._streams for entry in log.read_stream(stream, limit=1, newest_first=True)]
        links = {entry.stream: entry.link for entry in ends}
        if links == known.links:
            return known
        if not all(self._still_holds(known, stream) for stream in known.links):
            known = self._empty
        new = (self._events(end.stream, known.versions[end.stream], end.version) for end in ends)
        state = custody.evolve(known.custody, heapq.merge(*new, key=lambda event: event.seq))
        versions = self._empty.versions | {entry.stream: entry.version for entry in ends}
        self.last_read = account = Account(state, versions, links)
        return account

    def _still_holds(self, known: Account, stream: bytes) -> bool:
        found = self._reader.log.read_stream(stream, after_version=known.versions[stream] - 1, limit=1)
        return bool(found) and found[0].link == known.links[stream]

    def _events(self, stream: bytes, after_version: int, upto_version: int) -> Iterator[Event]:
        for event in self._reader.stream(stream, after_version, upto_version=upto_version):
            if isinstance(event.body, Removed):
                raise codec.damaged(event.seq)
            yield event
