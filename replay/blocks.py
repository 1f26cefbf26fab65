"""Blocks: summaries of what began in each range of sequence numbers, with the earliest and latest time, and counts.

They turn a period into ranges of the log, and give a total without reading the items. Times need not rise with the
sequence numbers, though it is quickest when they do. Blocks have three widths, and a wide one sums up those within it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from deedlog.events import values
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import Row, ViewReader, ViewWriter
from deedlog.replay.index_rows import decoded
from deedlog.replay.paging import Period

LEAF = 256
_CHILDREN = 32
_WIDTHS = (LEAF, LEAF * _CHILDREN, LEAF * _CHILDREN**2)
_TOP = len(_WIDTHS) - 1


class Block(Struct, frozen=True, array_like=True, gc=False):
    """The summary of one range. Times are in microseconds."""

    earliest: int
    latest: int
    counts: dict[str, int]


_decode: Callable[[bytes], Block] = values.decoder(Block)


def leaf_of(seq: int) -> int:
    """The start of the narrowest block that holds a sequence number."""
    return seq - seq % LEAF


def summed(blocks: Iterable[Block]) -> Block:
    blocks, counts = list(blocks), dict[str, int]()
    for block in blocks:
        for name, count in block.counts.items():
            counts[name] = counts.get(name, 0) + count
    kept = {name: count for name, count in sorted(counts.items()) if count}
    return Block(min(each.earliest for each in blocks), max(each.latest for each in blocks), kept)


class Blocks:
    """The blocks of one index, within one transaction."""

    def __init__(self, session: ViewReader, slot: str, index: str) -> None:
        self._session, self._slot, self._table = session, slot, f"{index}:blocks"
        self._known: dict[tuple[int, int], list[tuple[int, Block]]] = {}

    def with_added(self, leaves: Mapping[int, Block]) -> list[Row]:
        """The rows to write, to add to the leaves that begin at these sequence numbers. A count may be negative."""
        added: dict[tuple[int, int], list[Block]] = {}
        for start, block in leaves.items():
            for level, width in enumerate(_WIDTHS):
                added.setdefault((level, start - start % width), []).append(block)
        for row in self._session.get(self._slot, self._table, [_key(*place) for place in added]):
            level, start = map(int, row.key.split("."))
            added[level, start].append(decoded(_decode, row))
        return [self._row(*place, summed(blocks)) for place, blocks in added.items()]

    def replaced(self, session: ViewWriter, leaves: Mapping[int, list[Block]]) -> list[Row]:
        """Removes these leaves and what sums them up. Gives the rows to write, for leaves made of these parts."""
        rows, parts = [], dict(leaves)
        for level in range(len(_WIDTHS)):
            session.remove(self._slot, self._table, [_key(level, start) for start in parts])
            made = {start: summed(blocks) for start, blocks in parts.items() if blocks}
            rows += [self._row(level, start, block) for start, block in made.items()]
            if level < _TOP:
                width = _WIDTHS[level + 1]
                parts = {start - start % width: [] for start in parts}
                for parent, children in parts.items():
                    children += (block for _, block in self._within(level, parent))
                for start, block in made.items():
                    parts[start - start % width].append(block)
        return rows

    def seek(self, period: Period, seq: int, backward: bool, level: int = _TOP, parent: int = 0) -> int | None:
        """The nearest sequence number from `seq` on whose leaf may have something in the period."""
        for start, block in self._within(level, parent)[:: -1 if backward else 1]:
            last = start + _WIDTHS[level] - 1
            if (start > seq if backward else last < seq) or not period.meets(block.earliest, block.latest):
                continue
            if level == 0:
                return min(seq, last) if backward else max(seq, start)
            if (found := self.seek(period, seq, backward, level - 1, start)) is not None:
                return found
        return None

    def split(self, period: Period, upto: int, level: int = _TOP, parent: int = 0) -> tuple[Counter[str], list[int]]:
        """The counts of the blocks that lie wholly in the period and up to `upto`, and the leaves that do in part."""
        counts, leaves = Counter[str](), list[int]()
        for start, block in self._within(level, parent):
            if start > upto or not period.meets(block.earliest, block.latest):
                continue
            if start + _WIDTHS[level] - 1 <= upto and period.holds(block.earliest) and period.holds(block.latest):
                counts.update(block.counts)
            elif level == 0:
                leaves.append(start)
            else:
                inner, partial = self.split(period, upto, level - 1, start)
                counts.update(inner)
                leaves += partial
        return counts, leaves

    def _within(self, level: int, parent: int) -> list[tuple[int, Block]]:
        if (level, parent) not in self._known:
            end, most = (MAX_SEQ, 2**30) if level == _TOP else (parent + _WIDTHS[level + 1], _CHILDREN)
            rows = self._session.page(self._slot, self._table, [str(level)], (parent, ""), most)
            self._known[level, parent] = [(row.first_seq, decoded(_decode, row)) for row in rows if row.first_seq < end]
        return self._known[level, parent]

    def _row(self, level: int, start: int, block: Block) -> Row:
        return Row(self._table, _key(level, start), start, str(level), values.encode(block))


def _key(level: int, start: int) -> str:
    return f"{level}.{start}"
