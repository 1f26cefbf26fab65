"""Cutting a conversation into units that a model must get whole or not at all.

A tool call goes with its results, and a reasoning item with the rest of its turn. Messages are read newest
first and only as far back as needed, so the cost does not depend on the conversation's length.
"""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.messages import Message

# A result is looked for this many messages from its call, and no further.
REACH = 200


class Turn(Struct, frozen=True, gc=False):
    seq: int
    message: Message


class Unit(Struct, frozen=True):
    """In the order to send them. An orphan is a call or result without its other half, or what hangs on one."""

    turns: list[Turn]
    is_orphan: bool = False

    @property
    def oldest(self) -> int:
        return self.turns[0].seq

    @property
    def newest(self) -> int:
        return max(turn.seq for turn in self.turns)


def needs_neighbours(message: Message) -> bool:
    return messages.uses_tools(message) or message.get("type") == "reasoning"


def _is_output(message: Message) -> bool:
    return messages.role(message) == "assistant" and message.get("type") != "reasoning"


def units(newest_first: Iterator[Turn]) -> Iterator[Unit]:
    ties, taken, start = _Ties(newest_first), set[int](), 0
    while ties.reaches(start):
        whole: list[list[Turn]] = []
        index = end = start
        # What was said between a call and its result belongs to their unit.
        while index <= end:
            if index not in taken:
                group, is_orphan = ties.group(index)
                taken.update(group)
                if is_orphan:
                    yield Unit(ties.turns(group), is_orphan=True)
                else:
                    whole.append(ties.turns(group))
                    end = max(end, *group)
            index += 1
        if whole:
            yield Unit(_in_sending_order(whole))
        start = end + 1


def _in_sending_order(groups: list[list[Turn]]) -> list[Turn]:
    """APIs want results straight after their call, so what came between goes after. Parallel calls stay put."""
    said = sorted((turn for group in groups for turn in group), key=lambda turn: turn.seq)
    is_parallel = {b.seq for a, b in pairwise(said) if messages.calls(a.message) and messages.calls(b.message)}
    ranks: dict[int, int] = {}
    for rank, group in enumerate(sorted(groups, key=lambda group: group[0].seq)):
        if group[0].seq in is_parallel:
            rank = ranks[max(seq for seq in ranks if seq < group[0].seq)]
        ranks |= {turn.seq: rank for turn in group}
    return sorted(said, key=lambda turn: ranks[turn.seq])


class _Ties:
    """Which messages belong together, by their distance from the newest."""

    def __init__(self, newest_first: Iterator[Turn]) -> None:
        self._source = newest_first
        self._turns: list[Turn] = []
        self._tied: list[list[int]] = []
        self._missing: list[int] = []  # How many things that should follow it do not.
        self._calls_wanted: list[int] = []  # How many of its results have no call yet.
        self._results: dict[str, list[int]] = {}

    def turns(self, indexes: list[int]) -> list[Turn]:
        return [self._turns[index] for index in sorted(indexes, reverse=True)]

    def reaches(self, index: int) -> bool:
        while len(self._turns) <= index and (turn := next(self._source, None)) is not None:
            self._take(turn)
        return index < len(self._turns)

    def group(self, start: int) -> tuple[list[int], bool]:
        group, seen = [start], {start}
        for index in group:
            older = index  # The turn may begin with a reasoning item.
            while self.reaches(older := older + 1) and older < index + REACH and _is_output(self._turns[older].message):
                if not _is_output(self._turns[index].message):
                    break
            while self._calls_wanted[index] and len(self._turns) <= index + REACH and self.reaches(len(self._turns)):
                pass
            for other in self._tied[index]:
                if other not in seen:
                    seen.add(other)
                    group.append(other)
        return group, any(self._missing[index] or self._calls_wanted[index] for index in group)

    def _take(self, turn: Turn) -> None:
        index, message = len(self._turns), turn.message
        self._turns.append(turn)
        self._tied.append([])
        self._missing.append(0)
        self._calls_wanted.append(0)
        if not needs_neighbours(message):
            return
        if message.get("type") == "reasoning":
            self._tie(index, index - 1 if index else None)
            # It also belongs to the rest of what the model put out in that turn.
            for newer in range(index - 1, max(index - REACH, 0), -1):
                if not (_is_output(self._turns[newer].message) and _is_output(self._turns[newer - 1].message)):
                    break
                self._tie(index, newer - 1)
        for call in messages.calls(message):
            # Ids repeat in real traffic. The nearest result with this one is the answer.
            waiting = self._results.get(call.id)
            result = waiting.pop() if waiting and index - waiting[-1] <= REACH else None
            self._tie(index, result)
            if result is not None:
                self._calls_wanted[result] -= 1
        for call_id in messages.answered_ids(message):
            self._results.setdefault(call_id, []).append(index)
            self._calls_wanted[index] += 1

    def _tie(self, index: int, newer: int | None) -> None:
        if newer is None:
            self._missing[index] += 1
        else:
            self._tied[index].append(newer)
            self._tied[newer].append(index)
