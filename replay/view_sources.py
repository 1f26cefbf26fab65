"""The sources of a user's own view: which events have touched which of its rows.

An erasure may run in a process that lacks the view's code. With the sources it can still remove exactly the rows that
erased events touched. It notes them as stale, and the view's next reader folds just those again.

The log is cut into blocks. A source row has one bit for each event of a block that touched one key. Each block also has
a checksum, so an erasure can tell that it has found every row, and otherwise drops the view.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any
from zlib import crc32

from msgspec import Struct

from deedlog.events import codec, values
from deedlog.events.codec import Event
from deedlog.events.errors import ViewDamaged
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import LogPosition, Row, ViewReader, ViewStore, ViewWriter
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections.projection import Table, scope
from deedlog.replay.entries import entries_in
from deedlog.replay.index_rows import Source, decoded, rows_between
from deedlog.replay.reader import Reader

TABLES = _SOURCES, _BLOCKS, _STALE_KEYS, _ERASED = "view:sources", "view:blocks", "view:stale", "view:erased"

_BLOCK = 128
_MOST_BLOCKS = 1000  # Searching more would keep the other views' readers waiting.

_decode_source: Callable[[bytes], tuple[str, str]] = values.decoder(tuple[str, str])
_decode_block: Callable[[bytes], tuple[int, int]] = values.decoder(tuple[int, int])
_decode_pairs: Callable[[bytes], Pairs] = values.decoder(Pairs)


class _Bits(Struct, frozen=True):
    """The events of the block at `start` that touched the row `key`."""

    start: int
    key: str
    mask: int

    @classmethod
    def of(cls, row: Row) -> "_Bits":
        return decoded(lambda state: cls(row.first_seq, (found := _decode_source(state))[0], int(found[1], 16)), row)

    def row(self) -> Row:
        return Row(_SOURCES, _name(self.start, self.key), self.start, scope(self.key), self._state())

    def checksum(self) -> int:
        return crc32(self._state()) if self.mask else 0

    def seqs(self) -> Iterator[int]:
        return (self.start + offset for offset in range(_BLOCK) if self.mask >> offset & 1)

    def _state(self) -> bytes:
        return values.encode([self.key, f"{self.mask:x}"])


def rows_for(session: ViewReader, slot: str, touches: Iterable[tuple[str, Event]], after: int, upto: int) -> list[Row]:
    """The rows to write for the events after `after`. A view that was begun without sources goes on without."""
    if not _covers(session, slot, after):
        return []
    starts = range(_start(after + 1), upto + 1, _BLOCK)
    return _with_added(session, slot, touches, {start: min(start + _BLOCK - 1, upto) for start in starts})


def remove_touched(session: ViewWriter, slot: str, at: LogPosition, erased: Ranges, erasures: int) -> bool:
    """Remove the rows that these events touched, and leave the view stale. False if it has to be dropped instead.

    A stale view's checkpoint has the negative of the count of erasures, so nothing takes it for up to date.
    """
    erased = erased.between(1, at.seq)
    masks = {start: sum(1 << seq - start for seq in seqs) for start, seqs in groupby(erased, _start)}
    if len(masks) > _MOST_BLOCKS or not (at.seq and _covers(session, slot, at.seq)):
        return False
    blocks, changed = _blocks(session, slot, masks), list[_Bits]()
    for start, mask in masks.items():
        found = list(map(_Bits.of, rows_between(session, slot, Source(_SOURCES, (), start), start)))
        if start not in blocks or sum(each.checksum() for each in found) != blocks[start][1]:
            return False
        left = [_Bits(start, each.key, each.mask & ~mask) for each in found]
        blocks[start] = blocks[start][0], sum(each.checksum() for each in left)
        changed += (new for old, new in zip(found, left, strict=True) if new != old)
    keys, stale = {each.key for each in changed}, LogPosition(at.seq, at.link, -erasures)
    session.remove(slot, slot.partition("@")[0], list(keys))
    session.remove(slot, _SOURCES, [_name(each.start, each.key) for each in changed if not each.mask])
    session.remove(slot, _STALE_KEYS, list(map(scope, keys)))
    rows = [each.row() for each in changed if each.mask] + _block_rows(blocks)
    # The digest of a key that only erased events had would show that it was there.
    still_there = (scope(key) for key in keys if session.page(slot, _SOURCES, [scope(key)], (0, ""), 1))
    rows += (Row(_STALE_KEYS, digest, 0, "", b"null") for digest in still_there)
    session.put(slot, [*rows, Row(_ERASED, str(erasures), erasures, "", values.encode(erased.pairs))], stale)
    return True


def mend(reader: Reader, store: ViewStore, slot: str, table: Table[Any], at: LogPosition) -> None:
    """Fold a stale view's removed rows again. The log is read without the views' lock, however many events that is."""
    with store.reading() as session:
        stale = {name: [*rows_between(session, slot, Source(name), MAX_SEQ)] for name in (_STALE_KEYS, _ERASED)}
    erased = Ranges(pair for row in stale[_ERASED] for pair in decoded(_decode_pairs, row))
    # A view is given erased events too, and may key them by their envelopes.
    touches = [(key, event) for event in _events(reader, erased) for key in table.keys(event)]
    sources: dict[str, list[int]] = {}
    for key, event in touches:
        sources.setdefault(key, []).append(event.seq)
    with store.reading() as session:
        for digest in {row.key for row in stale[_STALE_KEYS]} | set(map(scope, sources)):
            for bits in map(_Bits.of, rows_between(session, slot, Source(_SOURCES, [digest]), MAX_SEQ)):
                sources.setdefault(bits.key, []).extend(bits.seqs())
    rows = [_folded(reader, table, key, Ranges.of(seqs)) for key, seqs in sources.items()]
    with store.writing() as session:
        if session.checkpoints().get(slot) == at and reader.erasures() == -at.erasures:
            session.remove(slot, table.name, list(sources))
            for name, found in stale.items():
                session.remove(slot, name, [row.key for row in found])
            rows += _with_added(session, slot, touches, {})
            session.put(slot, rows, LogPosition(at.seq, at.link, -at.erasures))


def _folded(reader: Reader, table: Table[Any], key: str, seqs: Ranges) -> Row:
    state = None
    for event in _events(reader, seqs):
        state = table.evolve(state, event)
    return Row(table.name, key, seqs.pairs[0][0], table.status(state), values.encode(state))


def _events(reader: Reader, seqs: Ranges) -> Iterator[Event]:
    return map(codec.decode, entries_in(reader.log, seqs))


def _with_added(
    session: ViewReader, slot: str, touches: Iterable[tuple[str, Event]], covered: dict[int, int]
) -> list[Row]:
    """The rows that record these touches. `covered` has, by block, the last event that has now been folded."""
    masks: dict[tuple[int, str], int] = {}
    for key, event in touches:
        place = _start(event.seq), key
        masks[place] = masks.get(place, 0) | 1 << event.seq % _BLOCK
    blocks = _blocks(session, slot, {*covered, *(start for start, _ in masks)})
    stored = session.get(slot, _SOURCES, [_name(start, key) for start, key in masks if start in blocks])
    earlier = {(each.start, each.key): each for each in map(_Bits.of, stored)}
    blocks |= {start: (upto, blocks.get(start, (0, 0))[1]) for start, upto in covered.items()}
    rows = []
    for (start, key), mask in masks.items():
        if start not in blocks:
            raise ViewDamaged("A stored row of a view's sources is missing. Run `deedlog rebuild`.")
        old = earlier.get((start, key)) or _Bits(start, key, 0)
        rows.append((new := _Bits(start, key, old.mask | mask)).row())
        blocks[start] = blocks[start][0], blocks[start][1] + new.checksum() - old.checksum()
    return rows + _block_rows(blocks)


def _covers(session: ViewReader, slot: str, seq: int) -> bool:
    """Whether sources have been kept for every event up to `seq`."""
    return seq == 0 or _blocks(session, slot, [_start(seq)]).get(_start(seq), (0, 0))[0] == seq


def _blocks(session: ViewReader, slot: str, starts: Iterable[int]) -> dict[int, tuple[int, int]]:
    """For each block, the last of its events that has been folded, and the sum of its rows' checksums."""
    return {row.first_seq: decoded(_decode_block, row) for row in session.get(slot, _BLOCKS, list(map(str, starts)))}


def _block_rows(blocks: dict[int, tuple[int, int]]) -> list[Row]:
    return [Row(_BLOCKS, str(start), start, "", values.encode(block)) for start, block in blocks.items()]


def _start(seq: int) -> int:
    return seq - seq % _BLOCK


def _name(start: int, key: str) -> str:
    return f"{start}.{scope(key)}"
