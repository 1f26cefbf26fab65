"""Which bodies have been erased or archived, read from the log itself, and a log that fetches the archived ones."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, CorruptLog
from deedlog.events.limits import MAX_SEQ
from deedlog.events.log_events import WHOLE_LOG
from deedlog.events.ports import PAGE_BYTES, PAGE_EVENTS, BodyRow, Log
from deedlog.events.ranges import Ranges
from deedlog.projections import retention_state
from deedlog.projections.retention_state import RetentionState
from deedlog.replay.reader import Reader

# Each kind of stream may refer to the later kinds, so reading in this order never finds a dangling reference.
_KINDS = ("archive", "erased", "erasure")

# Gives a purged entry's body, checked against its digest, or raises ArchiveError.
Fetch = Callable[[RetentionState, Entry], bytes]


class RetentionSnapshot(Struct, frozen=True):
    """A snapshot of erasure and archive state. Pass `versions` to an append, so that it fails if that has changed."""

    retention: RetentionState
    versions: dict[bytes, int]
    links: dict[bytes, bytes]


class RetentionIndex:
    """Keeps the erasure and archive state of a log. Each `read` is up to date, and costs only the new events."""

    def __init__(self, log: Log) -> None:
        self._reader = Reader(log)
        self._streams = [log.identity.stream(kind, WHOLE_LOG) for kind in _KINDS]
        self._empty = RetentionSnapshot(RetentionState(), dict.fromkeys(self._streams, 0), {})
        self.last_read = self._empty

    def read(self) -> RetentionSnapshot:
        known, log = self.last_read, self._reader.log
        ends = [entry for stream in self._streams for entry in log.read_stream(stream, limit=1, newest_first=True)]
        links = {entry.stream: entry.link for entry in ends}
        if links == known.links:
            return known
        if not all(self._is_still_in_log(known, stream) for stream in known.links):
            known = self._empty
        new = (self._events(end.stream, known.versions[end.stream], end.version) for end in ends)
        state = retention_state.evolve(known.retention, heapq.merge(*new, key=lambda event: event.seq))
        versions = self._empty.versions | {entry.stream: entry.version for entry in ends}
        self.last_read = snapshot = RetentionSnapshot(state, versions, links)
        return snapshot

    def _is_still_in_log(self, known: RetentionSnapshot, stream: bytes) -> bool:
        found = self._reader.log.read_stream(stream, after_version=known.versions[stream] - 1, limit=1)
        return bool(found) and found[0].link == known.links[stream]

    def _events(self, stream: bytes, after_version: int, upto_version: int) -> Iterator[Event]:
        for event in self._reader.stream(stream, after_version, upto_version=upto_version):
            if isinstance(event.body, Removed):
                raise codec.damaged(event.seq)
            yield event


class ArchiveBackedLog:
    """Wraps a log, and fills in purged bodies from their archives. A body that is still None has been erased."""

    def __init__(self, log: Log, retention_index: RetentionIndex, fetch: Fetch) -> None:
        self._log, self._retention_index, self._fetch = log, retention_index, fetch
        self.hidden = Ranges()  # Bodies to read as erased, although a rollback has brought them back.
        # The rest of the port is the log's own, at no cost.
        self.tenant, self.identity = log.tenant, log.identity
        self.append, self.amend, self.begin_epoch, self.adopt = log.append, log.amend, log.begin_epoch, log.adopt
        self.head, self.head_at_once, self.now_us, self.wait = log.head, log.head_at_once, log.now_us, log.wait
        self.first_recorded_after = log.first_recorded_after
        self.count_guard, self.guard_counts = log.count_guard, log.guard_counts
        self.adopt_guard_counts = log.adopt_guard_counts
        self.compact, self.beyond_reach = log.compact, log.beyond_reach
        self.check, self.describe = log.check, log.describe
        self.confirm, self.shorten_reconnect, self.close = log.confirm, log.shorten_reconnect, log.close

    def read(
        self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS, *, newest_first: bool = False
    ) -> list[Entry]:
        return self._whole(self._log.read(after, upto, limit, newest_first=newest_first))

    def read_stream(
        self,
        stream: bytes,
        *,
        after_version: int = 0,
        upto_version: int = MAX_SEQ,
        upto: int = MAX_SEQ,
        limit: int = PAGE_EVENTS,
        newest_first: bool = False,
    ) -> list[Entry]:
        return self._whole(
            self._log.read_stream(
                stream,
                after_version=after_version,
                upto_version=upto_version,
                upto=upto,
                limit=limit,
                newest_first=newest_first,
            )
        )

    def read_bodies(
        self, stream: bytes, type_name: str, schema: int, *, upto_version: int, upto: int, limit: int
    ) -> list[BodyRow]:
        """Purged bodies are left to `read_stream`. So are all, if any is hidden, since a row has no sequence number."""
        rows = self._log.read_bodies(stream, type_name, schema, upto_version=upto_version, upto=upto, limit=limit)
        return [(version, digest, None) for version, digest, _ in rows] if self.hidden.pairs else rows

    def find_key(self, stream: bytes, key_digest: bytes) -> Entry | None:
        entry = self._log.find_key(stream, key_digest)
        return entry and self._whole([entry])[0]

    def _whole(self, entries: list[Entry]) -> list[Entry]:
        entries = self._with_purged(entries)
        if self.hidden.pairs:
            return [replace(entry, body=None) if entry.seq in self.hidden else entry for entry in entries]
        return entries

    def _with_purged(self, entries: list[Entry]) -> list[Entry]:
        erased = self._retention_index.last_read.retention.erased
        if not any(entry.body is None and entry.seq not in erased for entry in entries):
            return entries
        while True:
            snapshot = self._retention_index.read()
            try:
                return self._filled(entries, snapshot.retention)
            except (ArchiveError, CorruptLog):
                # An erasure may have replaced the object that was being fetched.
                if self._retention_index.read().links == snapshot.links:
                    raise

    def _filled(self, entries: Sequence[Entry], retention: RetentionState) -> list[Entry]:
        filled, size = [], 0
        for entry in entries:
            if entry.body is None and entry.seq not in retention.erased:
                entry = replace(
                    entry,
                    body=self._fetch(retention, entry) if entry.seq in retention.purged else self._returned(entry),
                )
            filled.append(entry)
            if (size := size + len(entry.body or b"")) > PAGE_BYTES:
                break
        return filled

    def _returned(self, entry: Entry) -> bytes:
        """A body that is neither erased nor purged: it was brought back since it was read, or the log is damaged."""
        again = self._log.read(entry.seq - 1, entry.seq, 1)
        if not again or again[0].body is None:
            raise codec.damaged(entry.seq)
        return again[0].body
