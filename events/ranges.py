"""Sets of sequence numbers, kept as ranges."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from deedlog.events.limits import MAX_SEQ

Pairs = list[tuple[int, int]]

_FEW_PAIRS = 256


class Ranges:
    """An immutable set of sequence numbers. `pairs` holds the first and last number of each range, in order."""

    __slots__ = ("pairs",)

    def __init__(self, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self.pairs: Pairs = []
        for first, last in sorted(pairs):
            if self.pairs and first <= self.pairs[-1][1] + 1:
                self.pairs[-1] = (self.pairs[-1][0], max(last, self.pairs[-1][1]))
            elif first <= last:
                self.pairs.append((first, last))

    @classmethod
    def of(cls, seqs: Iterable[int]) -> "Ranges":
        return cls((seq, seq) for seq in seqs)

    @classmethod
    def union(cls, sets: Iterable["Ranges"]) -> "Ranges":
        return cls(pair for each in sets for pair in each.pairs)

    def __contains__(self, seq: int) -> bool:
        index = bisect_right(self.pairs, (seq, MAX_SEQ))
        return index > 0 and seq <= self.pairs[index - 1][1]

    def __iter__(self) -> Iterator[int]:
        return (seq for first, last in self.pairs for seq in range(first, last + 1))

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.pairs)

    def __bool__(self) -> bool:
        return bool(self.pairs)

    def __or__(self, other: "Ranges") -> "Ranges":
        few, many = sorted((self, other), key=lambda each: len(each.pairs))
        if len(few.pairs) > _FEW_PAIRS:
            return Ranges(self.pairs + other.pairs)
        # Each erasure adds a little to all that were before it, so that case does not go through every pair.
        union = Ranges()
        union.pairs = pairs = list(many.pairs)
        for first, last in few.pairs:
            near = slice(max(bisect_right(pairs, (first, 0)) - 1, 0), bisect_right(pairs, (last + 1, MAX_SEQ)))
            pairs[near] = Ranges([*pairs[near], (first, last)]).pairs
        return union

    def __and__(self, other: "Ranges") -> "Ranges":
        few, many = sorted((self, other), key=lambda each: len(each.pairs))
        return Ranges(pair for first, last in few.pairs for pair in many.clipped(first, last))

    def __sub__(self, other: "Ranges") -> "Ranges":
        if not self.pairs:
            return self
        start, end = self.pairs[0][0], self.pairs[-1][1]
        gaps = []
        for first, last in other.clipped(start, end):
            gaps.append((start, first - 1))
            start = last + 1
        return self & Ranges([*gaps, (start, end)])

    def between(self, first: int, last: int) -> "Ranges":
        return Ranges(self.clipped(first, last))

    def clipped(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        start = max(bisect_right(self.pairs, (first, MAX_SEQ)) - 1, 0)
        for low, high in self.pairs[start : bisect_right(self.pairs, (last, MAX_SEQ))]:
            if high >= first:
                yield max(low, first), min(high, last)
