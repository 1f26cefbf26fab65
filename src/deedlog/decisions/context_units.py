"""Cutting a conversation into units that a model must get whole or not at all.

A tool call goes with its results, a program with the calls that it made, and a reasoning item with the rest of its
turn. Messages are read newest first and only as far back as needed, so the cost does not depend on the conversation's
length.

Three changes make a stored message fit to send: joining results, removing thinking and removing an id. A context's
record names the messages that were changed, and `as_sent` rebuilds it from that. So what these changes do to a message
is part of the stored format.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from msgspec import Struct

from deedlog.decisions import thinking_blocks
from deedlog.events import messages
from deedlog.events.message_types import CALLS, RESULTS
from deedlog.events.messages import SYSTEM_ROLES, Message, Part

# The Responses API takes these without an id, and then does not ask for the reasoning that led to them.
_ID_IS_OPTIONAL = ("message", "function_call", "custom_tool_call")

# A result is looked for this many steps from its call, and no further. See `is_step`.
REACH = 200
# Items without a role that can be what a reasoning item led to.
_MAY_BE_OUTPUT = ("agent_message", "item_reference")


class Turn(Struct, frozen=True, gc=False):
    """One message of a context, with its sequence number. `more` names the later results that were joined to it."""

    seq: int
    message: Message
    more: tuple[int, ...] = ()

    @property
    def seqs(self) -> tuple[int, ...]:
        return (self.seq, *self.more)


def can_join(result: Message, following: Message) -> bool:
    """Whether the second is more of the same answer, as when ChatGPT gives one message for each page that it read."""
    if not all(
        each.get("role") == "tool" and isinstance(each.get("content"), str | list) for each in (result, following)
    ):
        return False
    if any("toolCallId" in block for block in messages.blocks(following)):
        return False  # Its blocks name calls of their own.
    names = ((result.get(name), following.get(name)) for name in ("tool_call_id", "name"))
    return all(first is None or second in (None, first) for first, second in names)


def joined(result: Turn, following: Turn) -> Turn:
    """Two results as one, because APIs take exactly one result for a call."""
    first, second = result.message["content"], following.message["content"]
    are_texts = isinstance(first, str) and isinstance(second, str)
    content = f"{first}\n\n{second}" if are_texts else _as_blocks(first) + _as_blocks(second)
    return Turn(result.seq, result.message | {"content": content}, (*result.more, following.seq))


def cut_from_reasoning(turns: Iterable[Turn], after_erased: Container[int]) -> list[int]:
    """The Responses items that an erased message may have been the reasoning for. Their ids would ask for it."""
    found, is_cut = [], False
    for turn in turns:
        if is_cut or turn.seq in after_erased:
            is_cut = messages.role(turn.message) == "assistant" and turn.message.get("type") != "reasoning"
        if is_cut and "id" in turn.message and turn.message.get("type") in _ID_IS_OPTIONAL:
            found.append(turn.seq)
    return found


def as_sent(
    turns: Iterable[Turn], to_join: Container[int], without_thinking: Container[int], without_id: Container[int]
) -> list[Turn]:
    """The turns as they go to the model, with each of the three changes applied to the messages named for it."""
    sent: list[Turn] = []
    for turn in turns:
        if turn.seq in to_join:
            sent[-1] = joined(sent[-1], turn)
            continue
        message = thinking_blocks.removed(turn.message) if turn.seq in without_thinking else turn.message
        if message is not None:
            if turn.seq in without_id:
                message = {name: value for name, value in message.items() if name != "id"}
            sent.append(Turn(turn.seq, message, turn.more))
    return sent


def _as_blocks(content: str | list[Any]) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] * bool(content)


class Unit(Struct, frozen=True):
    """Messages that are sent together or not at all, in the order to send them.

    An orphan is a unit that no API takes: a call without its result, the reverse, or something that depends on either.
    """

    turns: list[Turn]
    is_orphan: bool = False

    @property
    def seqs(self) -> list[int]:
        return [seq for turn in self.turns for seq in turn.seqs]

    @property
    def oldest(self) -> int:
        return self.turns[0].seq

    @property
    def newest(self) -> int:
        return max(self.seqs)


def needs_neighbours(message: Message) -> bool:
    """Whether the message may belong to a unit with other messages."""
    return messages.uses_tools(message) or messages.role(message) not in ("user", *SYSTEM_ROLES)


def is_step(parts: list[Part], neighbour: list[Part]) -> bool:
    """Whether a message counts towards the distance between a call and its result.

    Results, parallel calls and a program's calls do not, since one turn can have any number of them.
    """
    for part in parts:
        if (
            part.kind in RESULTS
            or part.parent
            or (part.kind in CALLS and any(each.kind in CALLS for each in neighbour))
        ):
            return False
    return True


def units(newest_first: Iterator[Turn]) -> Iterator[Unit]:
    """The units of a conversation, newest first."""
    graph, taken, start = _MessageGraph(newest_first), set[int](), 0
    while graph.reaches(start):
        whole: list[list[Turn]] = []
        index = end = start
        # What was said between a call and its result belongs to their unit.
        while index <= end:
            if index not in taken:
                group = graph.group(index)
                taken.update(group)
                if graph.is_orphan(group):
                    yield Unit([graph.nodes[each].turn for each in group], is_orphan=True)
                else:
                    whole += graph.runs(group)
                    end = max(end, *group)
            index += 1
        if whole:
            yield Unit(whole[0] if len(whole) == 1 else _in_sending_order(whole))
        start = end + 1


def _in_sending_order(runs: list[list[Turn]]) -> list[Turn]:
    """APIs want results straight after their call, so what came between goes after. Parallel calls stay put."""
    said = sorted((turn for run in runs for turn in run), key=lambda turn: turn.seq)
    is_parallel = {b.seq for a, b in pairwise(said) if _shares_its_turn(a.message) and _shares_its_turn(b.message)}
    ranks: dict[int, int] = {}
    before = {b.seq: a.seq for a, b in pairwise(said)}
    for rank, run in enumerate(sorted(runs, key=lambda run: run[0].seq)):
        if run[0].seq in is_parallel:
            rank = ranks[before[run[0].seq]]
        ranks |= {turn.seq: rank for turn in run}
    return sorted(said, key=lambda turn: ranks[turn.seq])


def _shares_its_turn(message: Message) -> bool:
    """Responses items and Anthropic's messages can spread one turn's calls over several. Other APIs cannot."""
    own = messages.fields(message)
    return bool(messages.calls(message)) and own.keys().isdisjoint(("tool_calls", "function_call", "parts"))


@dataclass(slots=True)
class _Node:
    """One message in the graph, with the messages that it is linked to and what it still lacks."""

    turn: Turn
    role: str
    parts: list[Part]
    steps: int  # From the newest message.
    linked: list[int] = field(default_factory=list)
    calls_wanted: int = 0  # How many older calls it needs that have not been found.
    is_broken: bool = False  # Something that must follow it does not, or it cannot be sent at all.
    is_waiting: bool = False  # It holds a call that the API itself has yet to answer.
    is_late: bool = False  # It answers a call that the conversation did not wait for.
    continues: bool = False  # It is more of the result before it.

    @property
    def is_reasoning(self) -> bool:
        return self.turn.message.get("type") == "reasoning"

    @property
    def is_output(self) -> bool:
        return self.role == "assistant" and not self.is_reasoning


class _MessageGraph:
    """Links the messages that belong together. A message's index is its distance from the newest."""

    def __init__(self, newest_first: Iterator[Turn]) -> None:
        self.nodes: list[_Node] = []
        self._source = newest_first
        # By the key of a call that has not been read yet: its results, and the calls that came from it.
        self._results: dict[str, list[int]] = {}
        self._children: dict[str, list[int]] = {}

    def reaches(self, index: int) -> bool:
        while len(self.nodes) <= index and (turn := next(self._source, None)) is not None:
            self._take(turn)
        return index < len(self.nodes)

    def group(self, start: int) -> list[int]:
        """The indexes of everything that is linked to the message at `start`, oldest first."""
        group, seen, read_to = [start], {start}, -1
        for index in group:
            # The turn may begin with a reasoning item.
            read_to = max(read_to, index)
            while self.reaches(read_to + 1) and self.nodes[read_to].is_output and self._is_near(index):
                read_to += 1
            self._find_calls(index)
            if index and self.nodes[index].role == self.nodes[index - 1].role == "tool":
                self._find_calls(index - 1)  # It may be more of this result.
            for other in self.nodes[index].linked:
                if other not in seen:
                    seen.add(other)
                    group.append(other)
        return sorted(group, reverse=True)

    def is_orphan(self, group: list[int]) -> bool:
        nodes = self.nodes
        if any(nodes[index].is_broken or nodes[index].calls_wanted for index in group):
            return True
        waiting = next((index for index in group if nodes[index].is_waiting), None)
        if waiting is None:
            return False
        # The API answers it in the next reply, but only if its turn is still the one in progress.
        is_last = all(node.role in SYSTEM_ROLES for node in nodes[: group[-1]])
        return not is_last or any(node.role == "user" for node in nodes[:waiting])

    def runs(self, group: list[int]) -> list[list[Turn]]:
        """The turns that are sent one after another. A late result stays where it was said."""
        runs: list[list[Turn]] = [[]]
        for node in (self.nodes[index] for index in group):
            if node.continues:
                runs[0][-1] = joined(runs[0][-1], node.turn)
            elif node.is_late:
                runs.append([node.turn])
            else:
                runs[0].append(node.turn)
        return runs

    def _is_near(self, index: int) -> bool:
        """Whether the oldest message read so far is within reach of that one."""
        return self.nodes[-1].steps - self.nodes[index].steps <= REACH

    def _find_calls(self, index: int) -> None:
        node = self.nodes[index]
        while node.calls_wanted and self._is_near(index) and self.reaches(len(self.nodes)):
            pass
        older = self.nodes[index + 1] if node.calls_wanted and self.reaches(index + 1) else None
        if older and not older.is_late and can_join(older.turn.message, node.turn.message):
            node.calls_wanted, node.continues = 0, True
            self._link(index + 1, index)

    def _take(self, turn: Turn) -> None:
        index, message = len(self.nodes), turn.message
        parts, newer = messages.parts(message), self.nodes[-1] if index else None
        node = _Node(turn, messages.role(message), parts, newer.steps + is_step(parts, newer.parts) if newer else 0)
        self.nodes.append(node)
        if node.is_reasoning:
            self._take_reasoning(index)
        elif node.role == "assistant" and messages.is_empty(message):
            node.is_broken = True
        elif node.role == "assistant" and not (newer and newer.role == "assistant"):
            node.is_broken = thinking_blocks.removed(message) is None
        for part in reversed(parts):
            if part.kind in CALLS:
                self._take_call(index, part)
            elif part.kind in RESULTS:
                self._results.setdefault(part.key, []).append(index)
                node.calls_wanted += 1
            elif part.kind == "trigger" and newer:
                node.is_broken = True
            if part.parent:
                self._children.setdefault(part.parent, []).append(index)
                node.calls_wanted += 1

    def _take_reasoning(self, index: int) -> None:
        nodes = self.nodes
        follower = nodes[index - 1]
        if not index or not (follower.role == "assistant" or follower.turn.message.get("type") in _MAY_BE_OUTPUT):
            nodes[index].is_broken = True
            return
        self._link(index, newer := index - 1)
        # It also belongs to the rest of what the model put out in that turn.
        while newer and nodes[newer].is_output and nodes[newer - 1].is_output and self._is_near(newer - 1):
            self._link(index, newer := newer - 1)

    def _take_call(self, index: int, call: Part) -> None:
        node = self.nodes[index]
        # Ids repeat in real traffic. The nearest result with this one is the answer.
        waiting = self._results.get(call.key, [])
        results = [waiting.pop()] if waiting and self._is_near(waiting[-1]) else []
        children = [child for child in self._children.pop(call.key, ()) if self._is_near(child)]
        for newer in (*results, *children):
            self._link(index, newer)
            self.nodes[newer].calls_wanted -= 1
        if results:
            self.nodes[results[0]].is_late = call.is_async
        elif call.kind == "server_call" or (call.kind == "program" and children):
            node.is_waiting = True
        elif not call.is_async:
            node.is_broken = True

    def _link(self, index: int, newer: int) -> None:
        self.nodes[index].linked.append(newer)
        self.nodes[newer].linked.append(index)
