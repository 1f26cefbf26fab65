"""Choosing what goes to the model, within a budget.

The budget is spent in this order: the first system message, the newest turn, other system messages, pins,
summaries, and then earlier turns for as long as they fit. Of each kind the newest goes first.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from deedlog.decisions.units import Turn, Unit, needs_neighbours, units
from deedlog.events.messages import SYSTEM_ROLES, Message, role
from deedlog.projections.marks import Mark


class Source(Protocol):
    def turn(self, seq: int) -> Turn:
        """A message or a summary."""

    def newest_first(self) -> Iterator[Turn]: ...

    def back_from(self, seq: int, *, look_ahead: bool) -> Iterator[Turn]:
        """Newest first from that message; with `look_ahead`, from as far past it as a result can be."""


class Choice(Struct, frozen=True):
    turns: list[Turn]
    tokens: int
    orphans: list[int]
    unmet: list[int]


def unit_of(source: Source, seq: int) -> Unit:
    found = units(source.back_from(seq, look_ahead=needs_neighbours(source.turn(seq).message)))
    return next(unit for unit in found if any(turn.seq == seq for turn in unit.turns))


def choose(source: Source, marks: Sequence[Mark], budget: int, count_tokens: Callable[[Message], int]) -> Choice:
    """`marks` are oldest first."""
    basket = _Basket(budget, count_tokens)
    system = [mark.seq for mark in marks if mark.kind == "system"]
    pins = {mark.first: mark.kind for mark in marks if mark.kind in ("start", "end", "unpinned")}
    recent = _whole(units(source.newest_first()), basket.orphans)

    for seq in system[:1]:
        basket.insist(Unit([source.turn(seq)]), "system")
    newest = next((unit for unit in recent if not _is_system(unit)), None)
    has_newest = newest is not None and basket.insist(newest, "newest")
    for seq in reversed(system[1:]):
        basket.insist(Unit([source.turn(seq)]), "system")
    for seq in sorted((seq for seq, place in pins.items() if place != "unpinned"), reverse=True):
        for unit in _whole(iter([unit_of(source, seq)]), basket.orphans):
            basket.insist(unit, pins[seq])
    summaries: list[Mark] = []
    for mark in reversed(marks):
        is_live = mark.kind == "summary" and not any(s.first <= mark.first and mark.last <= s.last for s in summaries)
        if is_live and basket.insist(Unit([source.turn(mark.seq)]), "summary"):
            summaries.append(mark)
    window_start = newest.oldest if newest and has_newest else None
    if window_start is not None:
        window_start = _fill(basket, source, recent, summaries, window_start)
    return Choice(basket.arranged(summaries, window_start), basket.tokens, sorted(basket.orphans), sorted(basket.unmet))


def _fill(basket: "_Basket", source: Source, recent: Iterator[Unit], summaries: list[Mark], reached: int) -> int:
    """Adds earlier turns, leaping over what a summary stands for. Gives the oldest that is in the window."""
    window_start, leapt = reached, set[int]()
    while (unit := next(recent, None)) is not None:
        oldest, newest = unit.oldest, unit.newest
        if newest >= reached:
            continue  # A leap starts a little ahead, and may see these again.
        reached = oldest
        if cover := next((each for each in summaries if each.first <= oldest and newest <= each.last), None):
            if cover.seq not in leapt:
                leapt.add(cover.seq)
                recent = _whole(_leap(source, cover.first), basket.orphans)
        elif not basket.add(unit, "window"):
            break
        elif not _is_system(unit):
            window_start = oldest
    return window_start


def _leap(source: Source, to: int) -> Iterator[Unit]:
    # What the leap cuts in two looks orphaned, and is covered anyway.
    return (unit for unit in units(source.back_from(to, look_ahead=True)) if not unit.is_orphan or unit.newest < to)


def _is_system(unit: Unit) -> bool:
    return role(unit.turns[0].message) in SYSTEM_ROLES


def _whole(found: Iterator[Unit], orphans: set[int]) -> Iterator[Unit]:
    for unit in found:
        if unit.is_orphan:
            orphans.update(turn.seq for turn in unit.turns)
        else:
            yield unit


class _Basket:
    def __init__(self, budget: int, count_tokens: Callable[[Message], int]) -> None:
        self.tokens = 0
        self.orphans: set[int] = set()
        self.unmet: set[int] = set()
        self._budget = budget
        self._count_tokens = count_tokens
        self._chosen: dict[int, tuple[Turn, str, tuple[int, int]]] = {}

    def add(self, unit: Unit, section: str) -> bool:
        new = [turn for turn in unit.turns if turn.seq not in self._chosen]
        cost = sum(self._count_tokens(turn.message) for turn in new)
        if self.tokens + cost > self._budget:
            return False
        self.tokens += cost
        self._chosen.update((turn.seq, (turn, section, (unit.oldest, index))) for index, turn in enumerate(new))
        self.unmet.difference_update(turn.seq for turn in new)
        return True

    def insist(self, unit: Unit, section: str) -> bool:
        """For what ought to be there, so that its absence is reported."""
        if not (fits := self.add(unit, section)):
            self.unmet.update(turn.seq for turn in unit.turns if turn.seq not in self._chosen)
        return fits

    def arranged(self, summaries: list[Mark], window_start: int | None) -> list[Turn]:
        """Models attend best to the start and the end. The newest turn stays last, as the one to answer."""
        order = ("system", "start", "summary", "window", "end", "newest")
        covers_from = {mark.seq: (mark.first, 0) for mark in summaries}

        newest_start = min((seq for seq, (_, section, _) in self._chosen.items() if section == "newest"), default=0)

        def place(seq: int) -> tuple[int, tuple[int, int]]:
            _, section, position = self._chosen[seq]
            if section == "system" and window_start is not None and seq > window_start:
                # One that came after the window began keeps its place.
                section = "newest" if seq > newest_start else "window"
            return order.index(section), covers_from.get(seq, position)

        return [self._chosen[seq][0] for seq in sorted(self._chosen, key=place)]
