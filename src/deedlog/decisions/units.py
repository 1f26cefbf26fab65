"""Cutting a conversation into units that a model must get whole or not at all.

A tool call goes with its results, and a reasoning item with the item after it. Messages are read newest
first and only as far back as needed, so the cost does not depend on the conversation's length.
"""

from collections.abc import Iterator

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.messages import Message

# A result is looked for this many messages from its call, and no further.
REACH = 200


class Turn(Struct, frozen=True, gc=False):
    seq: int
    message: Message


class Unit(Struct, frozen=True):
    """Oldest first. An orphan is a call that lacks a result, a result that lacks its call, or what hangs on one."""

    turns: list[Turn]
    is_orphan: bool = False


def needs_neighbours(message: Message) -> bool:
    return messages.uses_tools(message) or message.get("type") == "reasoning"


def units(newest_first: Iterator[Turn]) -> Iterator[Unit]:
    ties, taken, start = _Ties(newest_first), set[int](), 0
    while ties.reaches(start):
        whole: list[int] = []
        index = end = start
        # What stands between a call and its result stays between them.
        while index <= end:
            if index not in taken:
                group, is_orphan = ties.group(index)
                taken.update(group)
                if is_orphan:
                    yield Unit(ties.turns(group), is_orphan=True)
                else:
                    whole += group
                    end = max(end, *group)
            index += 1
        if whole:
            yield Unit(ties.turns(whole))
        start = end + 1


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
            self.reaches(index + 1)  # It may be a reasoning item.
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
