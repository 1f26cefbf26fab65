"""Taking entries from one log to another, checked as they go, so that damage is not carried over."""

from collections.abc import Iterable, Iterator, Sequence

from deedlog.events import chain, codec
from deedlog.events.custody import BodiesPurged, ErasureApplied
from deedlog.events.envelope import Entry, Head
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges

_NEAR = 32
_REMOVALS = (ErasureApplied.TYPE, BodiesPurged.TYPE)


def pages(log: Log, after: int, end: int) -> Iterator[list[Entry]]:
    while page := log.read(after, end):
        yield page
        after = page[-1].seq


def entries_in(log: Log, ranges: Ranges) -> Iterator[Entry]:
    """Runs that lie close together are read in one go."""
    spans = Ranges((first, last + _NEAR) for first, last in ranges.pairs)
    found = (entry for first, last in spans.pairs for page in pages(log, first - 1, last - _NEAR) for entry in page)
    return (entry for entry in found if entry.seq in ranges)


def whole_batches(source: Iterable[list[Entry]], after: Head, end: int) -> Iterator[list[Entry]]:
    """Never cut inside a batch. Whether a missing body is accounted for is for the caller to judge."""
    seq, link, waiting = after.seq, after.link, list[Entry]()
    for page in source:
        whole = 0
        for entry in page:
            is_intact = entry.body is None or codec.body_is_intact(entry)
            if entry.seq != seq + 1 or not chain.follows(link, entry) or not is_intact:
                raise codec.damaged(seq + 1)
            seq, link = entry.seq, entry.link
            waiting.append(entry)
            whole = len(waiting) if entry.ends_batch else whole
        if whole:
            yield waiting[:whole]
            waiting = waiting[whole:]
    if waiting or seq < end:
        raise codec.damaged(seq + 1)


def absent(entries: Iterable[Entry]) -> Ranges:
    return Ranges.of(entry.seq for entry in entries if entry.body is None)


def removed_by(entries: Sequence[Entry]) -> Ranges:
    """The bodies that these entries erase or purge."""
    found = (codec.decode(entry).body for entry in entries if entry.type in _REMOVALS)
    return Ranges(pair for body in found if isinstance(body, ErasureApplied | BodiesPurged) for pair in body.ranges)
