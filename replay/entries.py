"""Reading entries as they are stored, without decoding them, for work such as an erasure, a backup or a relay."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from deedlog.events import codec, envelope
from deedlog.events.envelope import Entry, Head
from deedlog.events.limits import MAX_SEQ
from deedlog.events.log_events import BodiesPurged, ErasureApplied
from deedlog.events.ports import PAGE_EVENTS, Log, is_last_page
from deedlog.events.ranges import Ranges
from deedlog.replay.reader import Reader

_NEAR = 32
_REMOVALS = (ErasureApplied.TYPE, BodiesPurged.TYPE)


def entry_pages(log: Log, after: int, end: int) -> Iterator[list[Entry]]:
    while page := log.read(after, end):
        yield page
        after = page[-1].seq


def entries_between(log: Log, after: int, end: int) -> Iterator[Entry]:
    """The entries with `after < seq <= end`."""
    return chain.from_iterable(entry_pages(log, after, end))


def entries_in(log: Log, ranges: Ranges) -> Iterator[Entry]:
    """The entries in `ranges`. Ranges that lie close together are read in one go."""
    spans = Ranges((first, last + _NEAR) for first, last in ranges.pairs)
    found = (entry for first, last in spans.pairs for entry in entries_between(log, first - 1, last - _NEAR))
    return (entry for entry in found if entry.seq in ranges)


def whole_batches(source: Iterable[list[Entry]], after: Head, end: int) -> Iterator[list[Entry]]:
    """Checks entries against the chain, and yields them in pages that never end inside a batch.

    The caller must judge whether an absent body is accounted for.
    """
    seq, link, waiting = after.seq, after.link, list[Entry]()
    for page in source:
        whole = 0
        for entry in page:
            is_intact = entry.body is None or codec.body_is_intact(entry)
            if entry.seq != seq + 1 or not envelope.follows(link, entry) or not is_intact:
                raise codec.damaged(seq + 1)
            seq, link = entry.seq, entry.link
            waiting.append(entry)
            whole = len(waiting) if entry.ends_batch else whole
        if whole:
            yield waiting[:whole]
            waiting = waiting[whole:]
    if waiting or seq < end:
        raise codec.damaged(seq + 1)


def absent_bodies(entries: Iterable[Entry]) -> Ranges:
    return Ranges.of(entry.seq for entry in entries if entry.body is None)


def removed_by(entries: Sequence[Entry]) -> Ranges:
    """The bodies that these entries erase or purge."""
    found = (codec.decode(entry).body for entry in entries if entry.type in _REMOVALS)
    return Ranges(pair for body in found if isinstance(body, ErasureApplied | BodiesPurged) for pair in body.ranges)


def stream_entries(reader: Reader, stream: bytes, upto: int = MAX_SEQ) -> Iterator[Entry]:
    """A stream's entries as they are stored, without fetching purged bodies."""
    version = 0
    while page := reader.bare.read_stream(stream, after_version=version, upto=upto):
        yield from page
        if is_last_page(page, PAGE_EVENTS):
            return
        version = page[-1].version
