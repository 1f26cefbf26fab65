"""Choosing a context: the messages that go to the model, within a budget of tokens.

The budget is spent in this order: the first system message, the newest turn, other system messages, pins, summaries,
and then earlier turns for as long as they fit. Those earlier turns are the "window". Of each kind the newest goes
first. Thinking is chosen last, since it is valid only behind the very messages that it followed.
"""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from deedlog.decisions import thinking_blocks
from deedlog.decisions.context_units import Turn, Unit, needs_neighbours, units
from deedlog.events import messages, values
from deedlog.events.messages import SYSTEM_ROLES, Message
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections.conversation_state import ContextMark


class ModelRequest(Struct, frozen=True):
    """What a model was sent: the messages in `ranges`, and then every one that was appended after `upto`."""

    upto: int = 0
    ranges: Sequence[tuple[int, int]] = ()
    without_thinking: Sequence[tuple[int, int]] = ()


class RequestHistory(Protocol):
    """What is known of the requests that produced a conversation's earlier replies."""

    @property
    def previous(self) -> Mapping[int, int]:
        """The message before each one that was read, or 0 for the first."""

    @property
    def after_erased(self) -> Container[int]:
        """The messages that follow an erased event."""

    def request_for(self, reply: int) -> ModelRequest | None:
        """What the model was sent when it gave this reply. None if that cannot be known."""


class MessageSource(RequestHistory, Protocol):
    """A conversation's messages, read only as far back as they are needed."""

    def turn(self, seq: int) -> Turn:
        """A message or a summary."""

    def newest_first(self) -> Iterator[Turn]: ...

    def back_from(self, seq: int, *, look_ahead: bool) -> Iterator[Turn]:
        """Newest first from that message; with `look_ahead`, from as far past it as a result can be."""


class ContextChoice(Struct, frozen=True):
    """The messages that were chosen, in the order to send them.

    The turns still have their thinking, but `tokens` counts it only for those in `with_thinking`. `orphans` are
    messages that no API would take, and `unmet` are required ones that did not fit.
    """

    turns: list[Turn]
    with_thinking: set[int]
    tokens: int
    orphans: list[int]
    unmet: list[int]


def unit_of(source: MessageSource, seq: int) -> Unit:
    """The unit that the message at `seq` belongs to."""
    found = units(source.back_from(seq, look_ahead=needs_neighbours(source.turn(seq).message)))
    return next(unit for unit in found if seq in unit.seqs)


def choose(
    source: MessageSource, marks: Sequence[ContextMark], budget: int, count_tokens: Callable[[Message], int]
) -> ContextChoice:
    """Chooses a context. `marks` are the conversation's system messages, pins and summaries, oldest first."""
    selection = _Selection(budget, count_tokens)
    system = [mark.seq for mark in marks if mark.kind == "system"]
    pins = {mark.first: mark.kind for mark in marks if mark.kind in ("start", "end", "unpinned")}
    recent = _without_orphans(units(source.newest_first()), selection.orphans)

    def require(seq: int, section: str) -> None:
        turn = source.turn(seq)
        is_alone = section == "system" and not messages.uses_tools(turn.message)
        for unit in _without_orphans(iter([Unit([turn]) if is_alone else unit_of(source, seq)]), selection.orphans):
            selection.require(unit, section)

    for seq in system[:1]:
        require(seq, "system")
    newest = next((unit for unit in recent if not _is_system(unit)), None)
    has_newest = newest is not None and selection.require(newest, "newest")
    for seq in reversed(system[1:]):
        require(seq, "system")
    for seq in sorted((seq for seq, place in pins.items() if place != "unpinned"), reverse=True):
        require(seq, pins[seq])
    summaries: list[ContextMark] = []
    for mark in reversed(marks):
        is_live = mark.kind == "summary" and not any(s.first <= mark.first and mark.last <= s.last for s in summaries)
        if is_live and selection.require(Unit([source.turn(mark.seq)]), "summary"):
            summaries.append(mark)
    window_start = newest.oldest if newest and has_newest else None
    if window_start is not None:
        window_start = _fill_window(selection, source, recent, summaries, window_start)
    turns = _starting_with_user(selection, source, selection.arranged(summaries, window_start))
    kept = thinking_still_valid(turns, source)
    tokens = selection.tokens + sum(
        count_tokens(turn.message) - selection.cost(turn) for turn in turns if turn.seq in kept
    )
    if tokens > budget:
        kept, tokens = set(), selection.tokens
    return ContextChoice(turns, kept, tokens, sorted(selection.orphans), sorted(selection.unmet))


def _starting_with_user(selection: "_Selection", source: MessageSource, turns: list[Turn]) -> list[Turn]:
    """Some APIs want the user to speak first. Adds the message that began the first turn, or drops units for it."""
    rest, dropped, opener = turns, list[Turn](), None
    while first := next((turn for turn in rest if messages.role(turn.message) not in SYSTEM_ROLES), None):
        if selection.section(first) == "summary" or not (need := _user_first(first.message)):
            break
        if opener is None or selection.section(dropped[-1]) != "window":
            earlier = (turn for turn in source.back_from(first.seq, look_ahead=False) if _is_from_user(turn.message))
            if (opener := next(earlier, None)) is None:
                break  # That is how the conversation began.
        if opener in rest or selection.cost(opener) <= selection.room + sum(map(selection.cost, dropped)):
            selection.drop(dropped)
            selection.add(Unit([opener]), "window")
            rest = [turn for turn in rest if turn.seq != opener.seq]
            rest.insert(rest.index(first), opener)
            return rest
        if selection.section(first) == "newest":
            selection.unmet.add(opener.seq)
            if need == "wanted":
                return turns
        dropped += [turn for turn in rest if selection.are_one_unit(first, turn)]
        rest = [turn for turn in rest if not selection.are_one_unit(first, turn)]
    selection.drop(dropped)
    return rest


def _user_first(reply: Message) -> str | None:
    """Whether a user's message is "required" or "wanted" before this reply, at the start of a request.

    Gemini and Converse refuse a request that starts with a reply. A framework's message might go to either.
    """
    if messages.role(reply) != "assistant":
        return None
    is_converse = any(block.keys().isdisjoint(("type", "part_kind")) for block in messages.blocks(reply))
    if reply.get("role") == "model" or is_converse:
        return "required"
    return "wanted" if "role" not in reply and (messages.fields(reply) is not reply or "parts" in reply) else None


def _is_from_user(message: Message) -> bool:
    return messages.role(message) == "user" and not messages.uses_tools(message)


def _fill_window(
    selection: "_Selection", source: MessageSource, recent: Iterator[Unit], summaries: list[ContextMark], reached: int
) -> int:
    """Adds earlier turns, skipping those that a summary stands for. Returns the oldest that is in the window."""
    window_start, skipped = reached, set[int]()
    while (unit := next(recent, None)) is not None:
        oldest, newest = unit.oldest, unit.newest
        if newest >= reached:
            continue  # Reading resumes a little ahead after a skip, and may see these again.
        reached = oldest
        if cover := next((each for each in summaries if each.first <= oldest and newest <= each.last), None):
            if cover.seq not in skipped:
                skipped.add(cover.seq)
                recent = _without_orphans(_units_before_summary(source, cover.first), selection.orphans)
        elif not selection.add(unit, "window"):
            break
        elif not _is_system(unit):
            window_start = oldest
    return window_start


def _units_before_summary(source: MessageSource, to: int) -> Iterator[Unit]:
    # A unit that the skip cuts in two looks orphaned, but the summary covers it anyway.
    return (unit for unit in units(source.back_from(to, look_ahead=True)) if not unit.is_orphan or unit.newest < to)


def _is_system(unit: Unit) -> bool:
    return messages.role(unit.turns[0].message) in SYSTEM_ROLES


def _without_orphans(found: Iterator[Unit], orphans: set[int]) -> Iterator[Unit]:
    for unit in found:
        if unit.is_orphan:
            orphans.update(unit.seqs)
        else:
            yield unit


class _Selection:
    """What has been chosen so far, and what it costs without its thinking."""

    def __init__(self, budget: int, count_tokens: Callable[[Message], int]) -> None:
        self.tokens = 0
        self.orphans: set[int] = set()
        self.unmet: set[int] = set()
        self._budget = budget
        self._count_tokens = count_tokens
        self._chosen: dict[int, tuple[Turn, str, tuple[int, int]]] = {}
        self._costs: dict[int, int] = {}

    @property
    def room(self) -> int:
        return self._budget - self.tokens

    def cost(self, turn: Turn) -> int:
        if turn.seq not in self._costs:
            message = thinking_blocks.removed(turn.message)
            self._costs[turn.seq] = 0 if message is None else self._count_tokens(message)
        return self._costs[turn.seq]

    def section(self, turn: Turn) -> str:
        return self._chosen[turn.seq][1]

    def are_one_unit(self, turn: Turn, other: Turn) -> bool:
        return self._chosen[turn.seq][2][0] == self._chosen[other.seq][2][0]

    def drop(self, turns: list[Turn]) -> None:
        self.unmet.update(turn.seq for turn in turns if self.section(turn) != "window")
        for turn in turns:
            self.tokens -= self.cost(turn)
            del self._chosen[turn.seq]

    def add(self, unit: Unit, section: str) -> bool:
        new = [turn for turn in unit.turns if turn.seq not in self._chosen]
        if (cost := sum(map(self.cost, new))) > self.room:
            return False
        self.tokens += cost
        self._chosen.update((turn.seq, (turn, section, (unit.oldest, index))) for index, turn in enumerate(new))
        self.unmet.difference_update(turn.seq for turn in new)
        return True

    def require(self, unit: Unit, section: str) -> bool:
        """Like `add`, but a unit that does not fit is reported in `unmet`."""
        if not (fits := self.add(unit, section)):
            self.unmet.update(turn.seq for turn in unit.turns if turn.seq not in self._chosen)
        return fits

    def arranged(self, summaries: list[ContextMark], window_start: int | None) -> list[Turn]:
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


def thinking_still_valid(turns: Sequence[Turn], history: RequestHistory) -> set[int]:
    """The messages that may keep Claude's thinking blocks.

    Anthropic's API binds a block to its prefix: everything that was sent before it in the request that produced it. It
    refuses a block behind another prefix, and one whose preceding block is not the one that preceded it then. Leaving
    blocks out at the end, or all of them, is always accepted.

    So this looks for the newest reply whose prefix the context repeats exactly. Up to that reply it keeps the thinking
    that was sent then, which the API has accepted once. After that reply it keeps none.
    """
    thinking = [turn for turn in turns if thinking_blocks.present(turn.message)]
    if not thinking:
        return set()
    order = _ContextOrder(turns, history)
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


def thinking_left_out(turns: Sequence[Turn], kept: Container[int]) -> Pairs:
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


class _ContextOrder:
    """The messages of a context by their places in it."""

    def __init__(self, turns: Sequence[Turn], history: RequestHistory) -> None:
        self._history = history
        self._seqs = seqs = [seq for turn in turns for seq in turn.seqs]
        self.places = places = {seq: place for place, seq in enumerate(seqs)}
        self.last_system = max(
            (places[turn.seq] for turn in turns if messages.has_instructions(turn.message)), default=-1
        )
        self.unsendable = _unsendable(turns)
        # A model may have been sent the secret, and the unjoined results, of a message that no context supplied.
        self._altered = {turn.seq for turn in turns if turn.more or values.holds_mask(turn.message)}
        self._run_starts: list[int] = []  # For each place, where its run of consecutive messages starts.
        for place, seq in enumerate(seqs):
            is_next = place and history.previous.get(seq) == seqs[place - 1]
            self._run_starts.append(self._run_starts[-1] if is_next else place)

    def repeats(self, request: ModelRequest, reply: int) -> bool:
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
