"""Candidates: the events that an erasure has to look at, found through the subject index.

They include every event that a scan of the whole log would take, and every event that it would need to decide so. The
selector then applies its rules to them alone. Whatever may be taken leads on to what may have been made from it.
"""

from collections.abc import Iterable

from deedlog.erasure.postings import ORPHANS, seq_of, stands_alone
from deedlog.erasure.subject_index import Lookup
from deedlog.events import codec
from deedlog.events.conversation_events import ReplyEnded
from deedlog.events.effect_events import EffectBody
from deedlog.events.envelope import Entry
from deedlog.events.limits import MIB
from deedlog.events.ranges import Ranges
from deedlog.replay.entries import entries_between, entries_in, stream_entries
from deedlog.replay.reader import Reader

# Candidates are held in memory. An erasure that has more reads the whole log instead.
_MOST_BYTES = 64 * MIB
_ENTRY_BYTES = 500


class TooManyCandidates(Exception):
    """The candidates do not fit in the memory that is allowed for them."""


class Candidates:
    """Gathers the candidates among the events up to `end`."""

    def __init__(self, reader: Reader, lookup: Lookup, end: int) -> None:
        self._reader, self._lookup, self._end = reader, lookup, end
        self._entries: dict[int, Entry] = {}
        self._bytes = 0
        self._keys, self._streams, self._seqs = {ORPHANS}, set[bytes](), set[int]()

    def gather(self, users: Iterable[bytes], conversations: Iterable[bytes], events: Ranges, since: int) -> list[Entry]:
        """The candidates in order, with the records of the removals after the event `since`."""
        self._keys.update(users)
        self._streams.update(conversations)
        self._add_all(events)
        looked_up, read = set[bytes](), set[bytes]()
        while self._keys - looked_up or self._streams - read or self._seqs:
            unread, seqs, self._seqs = self._streams - read, self._seqs, set()
            read |= unread
            self._keys |= unread
            for entry in (entry for stream in unread for entry in stream_entries(self._reader, stream, self._end)):
                self._add(entry)
            self._add_all(Ranges.of(seqs - self._entries.keys()))
            keys = self._keys - looked_up
            looked_up |= keys
            for target in self._lookup(keys) if keys else ():
                self._streams.add(target) if (seq := seq_of(target)) is None else self._seqs.add(seq)
        self._add_removals(since)
        return [self._entries[seq] for seq in sorted(self._entries)]

    def _add_all(self, events: Ranges) -> None:
        for entry in entries_in(self._reader.bare, events.between(1, self._end)):
            self._add(entry)

    def _add(self, entry: Entry) -> None:
        if entry.seq in self._entries:
            return
        self._entries[entry.seq] = entry
        self._bytes += _ENTRY_BYTES + len(entry.body or b"")
        if self._bytes > _MOST_BYTES:
            raise TooManyCandidates
        if (retention := codec.retention_of(entry)).belongs_to != "log":
            (self._keys if stands_alone(entry) else self._streams).add(entry.stream)
        if retention.erased == "with_batch" and not entry.ends_batch:
            self._add_rest_of_batch(entry)
        # These two take along events that come before them, and that no posting leads to.
        kind = codec.BODY_TYPES.get(entry.type)
        if kind and issubclass(kind, ReplyEnded | EffectBody) and codec.body_is_intact(entry):
            body = codec.decode(entry).body
            self._seqs.update(Ranges(body.made_from(entry.seq)))
            if isinstance(body, EffectBody) and body.record is not None:
                self._keys.add(self._reader.stream_id("record", body.record))

    def _add_rest_of_batch(self, first: Entry) -> None:
        for entry in entries_between(self._reader.bare, first.seq, self._end):
            self._seqs.add(entry.seq)
            if entry.ends_batch:
                return

    def _add_removals(self, since: int) -> None:
        for event in Reader(self._reader.bare).stream_newest_first(self._reader.erased_stream, 4):
            if event.seq <= since:
                return
            self._add_all(Ranges.of([event.seq]))
