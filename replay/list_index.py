"""Writing the index of a listing, in the same transaction as the rows that it lists. `list_queries` reads it.

| Table | One row for | Its status |
|---|---|---|
| NAME:entries | each item: its `ListEntry` | the item's status |
| NAME:by | each term that an item has ever had | the term |
| NAME:by | each status that an item has left, with how late it did | the status and a span |
| NAME:blocks | each block of positions | its level |
| NAME:past | a long row's state, every so many events | the `scope` of its key |

An item that had a status at some offset either still has it, or left it later. If it left within a span of events from
its own position, it began within that span before the offset. So for each of a few spans, a list at an offset reads
only a short stretch of the index.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from deedlog.events import values
from deedlog.events.clock import to_us
from deedlog.events.codec import Event
from deedlog.events.ports import Row, ViewReader, ViewWriter
from deedlog.projections.listing import ListEntry, Listing, term_of
from deedlog.projections.projection import scope
from deedlog.replay.blocks import LEAF, Block, Blocks, leaf_of
from deedlog.replay.index_rows import Source, decoded, rows_between

# Most items settle within this many events. Those get no row for it, since reading so short a stretch is cheap.
SHORT_SPAN = 256
_SPAN_GROWTH = 16
_EVENTS_A_SNAPSHOT = 256

decode_entry: Callable[[bytes], ListEntry] = values.decoder(ListEntry)
# An item's id, and the event at which it left a status. That is None in a term's row.
decode_pointer: Callable[[bytes], tuple[str, int | None]] = values.decoder(tuple[str, int | None])


def entries_table(listing: Listing[Any]) -> str:
    return f"{listing.name}:entries"


def pointers_table(listing: Listing[Any]) -> str:
    return f"{listing.name}:by"


def snapshots_table(listing: Listing[Any]) -> str:
    return f"{listing.name}:past"


def spans(longest: int) -> Iterator[int]:
    """The spans above the short one, up to the first that is as long as `longest`."""
    span = SHORT_SPAN
    while span < longest:
        yield (span := span * _SPAN_GROWTH)


def left_within(status: str, span: int) -> str:
    return f"{status}<{span}"


def count_names(entry: ListEntry) -> list[str]:
    """The counts of a block that an item adds to: that of its status, and of its status with each counted term."""
    return [entry.status, *(f"{entry.status} {term}" for term in entry.counted)]


def entries_in_leaf(session: ViewReader, slot: str, listing: Listing[Any], start: int) -> Iterator[ListEntry]:
    rows = rows_between(session, slot, Source(entries_table(listing), (), start), start + LEAF - 1, 32)
    return (decoded(decode_entry, row) for row in rows)


class IndexUpdate:
    """Collects what some events do to the items of one listing, and gives the index rows to write."""

    def __init__(self, listing: Listing[Any]) -> None:
        self._listing, self._signature, self._has_snapshots = listing, listing.signature, bool(listing.long_stream)
        self._first_seen: dict[str, tuple[str, int]] = {}  # By id: the row's key, and the time.
        self._changes: dict[str, list[tuple[int, str, list[tuple[str, str]]]]] = {}
        self._snapshots: list[Row] = []

    def note(self, key: str, before: Any, state: Any, event: Event) -> None:
        """Call it for each event that touches a row, with the row's state before and after."""
        if self._has_snapshots and not event.version % _EVENTS_A_SNAPSHOT:
            name = f"{event.version}:{key}"
            self._snapshots.append(
                Row(snapshots_table(self._listing), name, event.seq, scope(key), values.encode(state))
            )
        if (signature := self._signature) and before is not None and signature(before) == signature(state):
            return
        listing = self._listing
        for id, item in listing.items(key, state).items():
            change = (event.seq, listing.stored_status(state, item), listing.values(item))
            if (changes := self._changes.get(id)) is None:
                self._first_seen[id] = key, to_us(listing.time(item)) if listing.time else event.time_us
                self._changes[id] = [change]
            elif changes[-1][1:] != change[1:]:
                changes.append(change)

    def rows(self, session: ViewReader, slot: str) -> list[Row]:
        listing, table, rows = self._listing, entries_table(self._listing), list(self._snapshots)
        stored = {row.key: decoded(decode_entry, row) for row in session.get(slot, table, list(self._changes))}
        times: dict[int, list[int]] = {}
        counts: dict[int, dict[str, int]] = {}
        for id, changes in self._changes.items():
            entry = stored.get(id) or ListEntry(*self._first_seen[id], [], {}, [])
            steps, terms, was_counted = len(entry.steps), len(entry.terms), count_names(entry) if entry.steps else []
            pairs, named = None, dict[str, str]()
            for seq, status, found_under in changes:
                if found_under != pairs:
                    pairs, named = found_under, {term_of(name, value): name for name, value in found_under}
                entry.advance(seq, status, named)
            if len(entry.steps) == steps:
                continue
            entry.counted = sorted(term for term, name in named.items() if name in listing.counted)
            rows.append(Row(table, id, entry.position, entry.status, values.encode(entry)))
            rows += _pointers(listing, id, entry, terms, steps)
            times.setdefault(leaf := leaf_of(entry.position), []).append(entry.time_us)
            added = counts.setdefault(leaf, {})
            for names, change in ((was_counted, -1), (count_names(entry), 1)):
                for name in names:
                    added[name] = added.get(name, 0) + change
        leaves = {leaf: Block(min(each), max(each), counts[leaf]) for leaf, each in times.items()}
        return rows + Blocks(session, slot, listing.name).with_added(leaves)


def _pointers(listing: Listing[Any], id: str, entry: ListEntry, terms: int = 0, steps: int = 0) -> Iterable[Row]:
    """The rows that point to an entry, leaving out those for its first `terms` and `steps`."""
    table, position, rows = pointers_table(listing), entry.position, dict[str, Row]()
    for number, term in enumerate(list(entry.terms)[terms:], terms):
        rows[term] = Row(table, f"{position}.{number}", position, term, values.encode((id, None)))
    for step in range(max(steps, 1), len(entry.steps)):
        status, left_at = entry.steps[step - 1][1], entry.steps[step][0]
        if left_at - position > SHORT_SPAN:
            name = left_within(status, max(spans(left_at - position)))
            rows[name] = Row(table, f"{position}.{name}", position, name, values.encode((id, left_at)))
    return rows.values()


def remove_items(session: ViewWriter, slot: str, listing: Listing[Any], states: dict[str, Any]) -> set[int]:
    """Removes what the index has of these rows. Gives the leaves that then have to be summed up again."""
    ids = [id for key, state in states.items() for id in listing.items(key, state)]
    entries = {row.key: decoded(decode_entry, row) for row in session.get(slot, entries_table(listing), ids)}
    session.remove(slot, entries_table(listing), ids)
    pointers = [row.key for id, entry in entries.items() for row in _pointers(listing, id, entry)]
    session.remove(slot, pointers_table(listing), pointers)
    if listing.long_stream and listing.last_seq and states:
        source, last = (
            Source(snapshots_table(listing), list(map(scope, states))),
            map(listing.last_seq, states.values()),
        )
        session.remove(slot, source.table, [row.key for row in rows_between(session, slot, source, max(last))])
    return {leaf_of(entry.position) for entry in entries.values()}


def summed_again(session: ViewWriter, slot: str, listing: Listing[Any], leaves: Sequence[int]) -> list[Row]:
    """The blocks to write in place of these leaves, since a removed item's time cannot be taken out of a summary."""
    parts = {
        start: [
            Block(entry.time_us, entry.time_us, Counter(count_names(entry)))
            for entry in entries_in_leaf(session, slot, listing, start)
        ]
        for start in leaves
    }
    return Blocks(session, slot, listing.name).replaced(session, parts)
