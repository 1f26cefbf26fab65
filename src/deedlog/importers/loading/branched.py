"""Loading a tree: its main branch as the conversation, and every other branch as a fork.

A line that is stored stays where it is, and is never stored twice. The newest lines of the main branch always go to
the end of the conversation, so that its id names the latest state.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain, count, islice

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.event import Event
from deedlog.events.items import Item, NewMessage
from deedlog.importers.identity import id_of, name_of
from deedlog.importers.loading.matches import Matches, as_note, items_in
from deedlog.importers.loading.writing import Loaded, batches, describe, refuse_if_erased
from deedlog.importers.transcript import Branched
from deedlog.importers.tree import ROOT
from deedlog.memory.conversation import Conversation
from deedlog.memory.memory import Memory
from deedlog.replay.reader import Progress
from deedlog.writer.writer import retrying

_OPENING_EVENTS = 32
_FORK_SUFFIX = re.compile(r"~[0-9a-f]{12}(-\d+)?")
_MAIN = 0


class Openings:
    """Which conversation starts with which line. A resumed session starts with copies of another's lines."""

    def __init__(self, mem: Memory) -> None:
        self._mem = mem

    @cached_property
    def conversations(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for state in self._mem.conversations():
            if state.parent is None:
                events = islice(_own_events(self._mem.conversation(state.id), first_page=2), _OPENING_EVENTS)
                first = next((item for _, item in items_in(events) if isinstance(item, NewMessage)), None)
                if first and (id := id_of(first)):
                    found.setdefault(id, state.id)
        return found


class _Branch(Struct):
    """A stored conversation that holds some of the tree."""

    chat: Conversation
    version: int
    last_message: int  # Its sequence number.
    last_time: datetime | None = None


def load(mem: Memory, transcript: Branched, loaded: Loaded, openings: Openings, progress: Progress) -> None:
    chat, tree = mem.conversation(transcript.id), transcript.tree
    if transcript.may_resume and not chat.version():
        _resume(mem, transcript, openings)
    retrying(lambda: _Merge(mem, transcript, loaded, progress).run())
    describe(chat, transcript.metadata, bool(loaded.added or loaded.notes))
    loaded.present = sum(tree.is_message) - loaded.added


def _resume(mem: Memory, transcript: Branched, openings: Openings) -> None:
    """Starts the session as a fork of the one whose lines it copies or follows."""
    tree, name = transcript.tree, transcript.resumes
    if name is None and tree.first_message_id is not None:
        name = openings.conversations.setdefault(tree.first_message_id, transcript.id)
    if name is None or name == transcript.id:
        return
    origin, at, matches = mem.conversation(name), 0, Matches(tree)
    refuse_if_erased(origin)  # This session holds copies of its lines.
    for seq, item in items_in(origin._events()):
        id = id_of(item)
        is_copied = (id or isinstance(item, NewMessage)) and matches.match(item) is not None
        if is_copied or (id and id == tree.outside_parent):
            at = seq
    if at:
        origin.fork(transcript.id, at=at)


class _Merge:
    """One attempt to add what the log lacks of a tree."""

    def __init__(self, mem: Memory, transcript: Branched, loaded: Loaded, progress: Progress) -> None:
        self._mem, self._transcript, self._loaded, self._progress = mem, transcript, loaded, progress
        self._tree = tree = transcript.tree
        self._matches = Matches(tree)
        self._branches: list[_Branch] = []
        self._homes_by_name: dict[str, int] = {}
        # Where each node is stored. No event has the sequence number 0.
        self._seqs, self._homes = array("q", [0]) * len(tree), array("i", [0]) * len(tree)
        self._start = 0  # What the tree's first line follows.
        self._done = 0

    def run(self) -> None:
        tree, existed = self._tree, self._open_stored()
        main = tree.order[: tree.main_length]
        stored = (position for position, node in enumerate(main, 1) if self._seqs[node] and tree.is_message[node])
        first_new = max(stored, default=0)
        carries_on = not existed or self._carries_on(main[:first_new], main[first_new:])
        for position, node in enumerate(tree.order):
            if self._seqs[node]:
                continue
            if existed:  # A fork that was forgotten is found only by its name.
                refuse_if_erased(self._mem.conversation(self._fork_name(tree.item(node))))
            parent = tree.parents[node]
            home, at = self._place_of(parent)
            if first_new <= position < len(main) and carries_on:
                home = _MAIN
            elif any(tree.is_message[each] for each in self._run(node)):  # Notes alone are not worth a fork.
                is_heir = home != _MAIN and parent != ROOT and tree.heirs[parent] == node
                if not (is_heir and at >= self._branches[home].last_message):
                    home = self._fork(home, at, tree.item(node))
            self._write_run(home, node)
        for node, version, holds in self._matches.missing_versions():
            self._write_version(node, version, holds and carries_on)

    def _open_stored(self) -> bool:
        id = self._transcript.id
        main = self._mem.conversation(id)
        self._open(main, version := main.version(), main._events())
        if version:
            family = (each.conversation.id for each in main.tree())
            forks = (name for name in family if name.startswith(id) and _FORK_SUFFIX.fullmatch(name, len(id)))
            for chat in map(self._mem.conversation, dict.fromkeys(chain(forks, self._transcript.former_ids))):
                if own_version := chat.version():
                    self._open(chat, own_version, _own_events(chat))
        return bool(version)

    def _carries_on(self, stored: "array[int]", new: "array[int]") -> bool:
        """Whether the end of the main branch is the session's latest state. If so, says where the log differs."""
        tree, main = self._tree, self._branches[_MAIN]
        last = max((self._seqs[node] for node in stored if self._homes[node] == _MAIN), default=self._start)
        said = array("i", (node for node in chain(stored, new) if tree.is_message[node]))
        if main.last_message > last:
            newest = tree.item(said[-1]).time if said else None
            if newest < main.last_time if newest and main.last_time else not self._transcript.is_live:
                return False
        has_news = bool(said) and not self._seqs[said[-1]]
        elsewhere = [self._homes[node] for node in said if self._homes[node] != _MAIN]
        abandoned = (self._homes[n] == _MAIN and self._seqs[n] > last for n in tree.order[tree.main_length :])
        if elsewhere and (has_news or self._homes[said[-1]] != _MAIN):
            self._loaded.warning = (
                f"the conversation {main.chat.id!r} lacks {len(elsewhere):,} of its messages, which an earlier import "
                f"put in {self._branches[elsewhere[-1]].chat.id!r} or beside it; a new tenant would get them all"
            )
        elif has_news and main.last_message > last and any(abandoned):
            self._loaded.warning = (
                f"the conversation {main.chat.id!r} has gone back to event {last}; "
                "the messages that were stored after that stay, and the new ones follow them"
            )
        return True

    def _fork_name(self, first: Item) -> str:
        return f"{self._transcript.id}~{name_of(first)[:12]}"

    def _fork(self, home: int, at: int, first: Item) -> int:
        """Lines without ids can be equal, and then so would their forks' names be. A killed import leaves one empty."""
        name = self._fork_name(first)
        for each in chain([name], (f"{name}-{number}" for number in count(2))):
            if (found := self._homes_by_name.get(each)) is None:
                break
            if self._branches[found].version == 1:
                return found
        chat = self._branches[home].chat.fork(each, at=at)
        self._loaded.forks += 1
        return self._open(chat, 1, ())

    def _open(self, chat: Conversation, version: int, events: Iterable[Event]) -> int:
        """Finds the nodes that a branch holds already."""
        refuse_if_erased(chat)
        home, branch = len(self._branches), _Branch(chat, version, 0)
        self._branches.append(branch)
        self._homes_by_name[chat.id] = home
        for seq, item in items_in(events):
            if isinstance(item, NewMessage):
                branch.last_message, branch.last_time = seq, item.time
            if (node := self._matches.match(item)) is not None:
                if not self._seqs[node]:
                    self._place(node, home, seq)
            elif self._tree.outside_parent is not None and home == _MAIN and id_of(item) == self._tree.outside_parent:
                self._start = seq
        return home

    def _write_run(self, home: int, first: int) -> None:
        nodes = self._run(first)
        for batch in batches(map(self._tree.item, self._run(first))):
            # Taken before any is placed, since a run ends at a node that is.
            for seq, node in enumerate(list(islice(nodes, len(batch))), self._write(home, batch)):
                self._place(node, home, seq)

    def _write_version(self, node: int, version: Item, is_newer: bool) -> None:
        """A stored line cannot be replaced. What was said anew is a fork; a shortened tool result is not worth one."""
        if is_newer and isinstance(version, NewMessage) and messages.role(version.message) != "tool":
            refuse_if_erased(self._mem.conversation(self._fork_name(version)))
            self._write(self._fork(*self._place_of(self._tree.parents[node]), version), [version])
        else:
            self._write(self._homes[node], [as_note(version)])

    def _write(self, home: int, items: list[Item]) -> int:
        branch = self._branches[home]
        result = branch.chat.extend(items, expected_version=branch.version)
        branch.version = result.version
        for seq, item in enumerate(items, result.first_seq):
            if isinstance(item, NewMessage):
                branch.last_message = seq
                self._loaded.added += 1
            else:
                self._loaded.notes += 1
        return result.first_seq

    def _place_of(self, node: int) -> tuple[int, int]:
        return (_MAIN, self._start) if node == ROOT else (self._homes[node], self._seqs[node])

    def _place(self, node: int, home: int, seq: int) -> None:
        self._homes[node], self._seqs[node] = home, seq
        self._done += 1
        if self._done % 5000 == 0:
            self._progress(self._done, len(self._tree))

    def _run(self, node: int) -> Iterator[int]:
        while node != ROOT and not self._seqs[node]:
            yield node
            node = self._tree.heirs[node]


def _own_events(chat: Conversation, first_page: int = 256) -> Iterator[Event]:
    """Without those that it inherits, which would be read again for each fork."""
    return chat._parts.reader.stream(chat._scribe.lineage.stream, first_page=first_page)
