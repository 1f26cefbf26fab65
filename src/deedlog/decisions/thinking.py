"""Which of Claude's thinking blocks a context may keep.

Anthropic's API binds a block to its prefix: everything that was sent before it in the request that produced it. It
refuses a block behind another prefix, and one whose preceding block is not the one that preceded it then. Leaving
blocks out at the end, or all of them, is always accepted.

So a context looks for the newest reply whose prefix it repeats exactly. Up to that reply it sends the thinking that
was sent then, which the API has accepted once. After that reply it sends none.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from deedlog.decisions.turns import Turn
from deedlog.events import messages, thinking_blocks, values
from deedlog.events.ranges import Pairs, Ranges


class Request(Struct, frozen=True):
    """What a model was sent: the messages in `ranges`, and then every one that was appended after `upto`."""

    upto: int = 0
    ranges: Sequence[tuple[int, int]] = ()
    without_thinking: Sequence[tuple[int, int]] = ()


class History(Protocol):
    @property
    def previous(self) -> Mapping[int, int]:
        """The message before each one that was read, or 0 for the first."""

    @property
    def after_erased(self) -> Container[int]:
        """The messages that follow an erased event."""

    def request_for(self, reply: int) -> Request | None:
        """None if it cannot be known."""


def still_valid(turns: Sequence[Turn], history: History) -> set[int]:
    """The messages that may keep their thinking."""
    thinking = [turn for turn in turns if thinking_blocks.present(turn.message)]
    if not thinking:
        return set()
    order = _Order(turns, history)
    for count in range(len(thinking), 0, -1):
        reply = thinking[count - 1].seq
        # Programs move system messages into the request's `system`, which comes before every block.
        if order.places[reply] < order.last_system:
            break
        if (request := history.request_for(reply)) and order.repeats(request, reply):
            left_out = Ranges(request.without_thinking)
            kept = {turn.seq for turn in thinking[:count] if turn.seq not in left_out}
            if kept.isdisjoint(order.unsendable):
                return kept
    return set()


def left_out(turns: Sequence[Turn], kept: Container[int]) -> Pairs:
    """The messages that lose their thinking, in few ranges, since each context's record holds them."""
    pairs: list[tuple[int, int]] = []
    is_open = False
    for seq in sorted(turn.seq for turn in turns if thinking_blocks.present(turn.message)):
        if seq not in kept:
            pairs.append((pairs.pop()[0] if is_open else seq, seq))
        is_open = seq not in kept
    return pairs


def _unsendable(turns: Sequence[Turn]) -> set[int]:
    """The messages whose thinking is refused behind any prefix."""
    found, is_continued = set(), False
    for turn in reversed(turns):
        message = turn.message
        if not thinking_blocks.is_intact(message) or (thinking_blocks.come_last(message) and not is_continued):
            found.add(turn.seq)
        is_continued = messages.role(message) == "assistant" and (
            is_continued or bool(thinking_blocks.removed(message))
        )
    return found


class _Order:
    """The messages of a context by their places in it."""

    def __init__(self, turns: Sequence[Turn], history: History) -> None:
        self._history = history
        self._seqs = seqs = [seq for turn in turns for seq in turn.seqs]
        self.places = places = {seq: place for place, seq in enumerate(seqs)}
        self.last_system = max(
            (places[turn.seq] for turn in turns if messages.holds_instructions(turn.message)), default=-1
        )
        self.unsendable = _unsendable(turns)
        # A model may have been sent the secret, and the unjoined results, of a message that no context supplied.
        self._altered = {turn.seq for turn in turns if turn.more or values.holds_mask(turn.message)}
        self._run_starts: list[int] = []  # For each place, where its run of consecutive messages starts.
        for place, seq in enumerate(seqs):
            is_next = place and history.previous.get(seq) == seqs[place - 1]
            self._run_starts.append(self._run_starts[-1] if is_next else place)

    def repeats(self, request: Request, reply: int) -> bool:
        """Whether what comes before that reply is exactly what the request held."""
        place = 0
        for first, last in request.ranges:
            end = self.places.get(last, -1)
            if self.places.get(first) != place or end < place or self._run_starts[end] > place:
                return False
            place = end + 1
        if (end := self.places[reply]) < place or self._run_starts[end] > place:
            return False
        since = self._seqs[place : end + 1]
        return (
            self._history.previous.get(since[0], since[0]) <= request.upto < since[0]
            and not any(seq in self._history.after_erased for seq in since)
            and self._altered.isdisjoint(since[:-1])
        )
