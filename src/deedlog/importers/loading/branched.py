"""Loading a tree: its main branch as the conversation, and every other branch as a fork.

A line that is stored stays where it is. So if the main branch has moved since the last import, it is the new part
that becomes a fork. A fork is named after its first line, which is how the next import finds it.
"""

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, count, islice

from msgspec import Struct

from deedlog.events.bodies import MessageAdded, NoteAdded
from deedlog.events.event import Event
from deedlog.events.items import Item, NewMessage, NewNote
from deedlog.importers.loading.writing import Loaded, batches, describe, refuse_if_erased
from deedlog.importers.transcript import Branched
from deedlog.importers.tree import ROOT, id_of, key_of
from deedlog.memory.conversation import Conversation
from deedlog.memory.memory import Memory
from deedlog.replay.reader import Progress
from deedlog.writer.writer import retrying

_OPENING_EVENTS = 32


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
                first = next((item for _, item in _items(events) if isinstance(item, NewMessage)), None)
                if first and (id := id_of(first)):
                    found.setdefault(id, state.id)
        return found


class _Branch(Struct):
    chat: Conversation
    version: int
    last_message: int  # Its sequence number. Whatever follows an earlier one has to fork.


def load(mem: Memory, transcript: Branched, openings: Openings, progress: Progress) -> Loaded:
    chat, tree, loaded = mem.conversation(transcript.id), transcript.tree, Loaded(transcript.id)
    if transcript.may_resume and not chat.version():
        _resume(mem, transcript, openings)
    retrying(lambda: _Merge(mem, transcript, loaded, progress).run())
    describe(chat, transcript.metadata, bool(loaded.added or loaded.notes))
    loaded.present = sum(tree.is_message) - loaded.added
    return loaded


def _resume(mem: Memory, transcript: Branched, openings: Openings) -> None:
    """Starts the session as a fork of the one whose lines it copies or follows."""
    tree, name = transcript.tree, transcript.resumes
    if name is None and tree.first_message_id is not None:
        name = openings.conversations.setdefault(tree.first_message_id, transcript.id)
    if name is None or name == transcript.id:
        return
    origin, at = mem.conversation(name), 0
    refuse_if_erased(origin)  # This session holds copies of its lines.
    for seq, item in _items(origin._events()):
        if (id := id_of(item)) and (id == tree.outside_parent or tree.has(tree.key_of_stored(item))):
            at = seq
    if at:
        origin.fork(transcript.id, at=at)


class _Merge:
    def __init__(self, mem: Memory, transcript: Branched, loaded: Loaded, progress: Progress) -> None:
        self._mem, self._transcript, self._loaded, self._progress = mem, transcript, loaded, progress
        self._tree = tree = transcript.tree
        self._branches: list[_Branch] = []
        self._names: set[str] = set()
        # Where each node is stored. No event has the sequence number 0.
        self._seqs, self._homes = array("q", [0]) * len(tree), array("i", [0]) * len(tree)
        self._start = 0  # What the tree's first line follows.
        self._done = 0

    def run(self) -> None:
        tree, main = self._tree, self._mem.conversation(self._transcript.id)
        tree.forget_matches()
        existed = bool(version := main.version())
        self._open(main, version, main._events())
        for position, node in enumerate(tree.order):
            if self._seqs[node]:
                continue
            parent = tree.parents[node]
            home, at = (0, self._start) if parent == ROOT else (self._homes[parent], self._seqs[parent])
            is_heir = position == 0 if parent == ROOT else tree.heirs[parent] == node
            name = self._fork_name(node)
            is_forked = existed and bool(self._mem.conversation(name).version())
            carries_on = is_heir and at >= self._branches[home].last_message
            if is_forked or not (carries_on or self._is_only_notes(node)):
                fork = self._mem.conversation(name) if is_forked else self._branches[home].chat.fork(name, at=at)
                self._loaded.forks += not is_forked
                home = self._open(fork, fork.version(), _own_events(fork), at)
            self._write(home, node)

    def _fork_name(self, first: int) -> str:
        """Lines without ids can be equal, and then so would their forks' names be."""
        name = f"{self._transcript.id}~{key_of(self._tree.item(first)).hex()[:12]}"
        names = chain([name], (f"{name}-{number}" for number in count(2)))
        return next(each for each in names if each not in self._names)

    def _open(self, chat: Conversation, version: int, events: Iterable[Event], at: int = 0) -> int:
        """Finds the nodes that a branch holds already."""
        refuse_if_erased(chat)
        home, branch = len(self._branches), _Branch(chat, version, at)
        self._branches.append(branch)
        self._names.add(chat.id)
        for seq, item in _items(events):
            if isinstance(item, NewMessage):
                branch.last_message = seq
            if (node := self._tree.match(self._tree.key_of_stored(item))) is not None:
                self._place(node, home, seq)
            elif self._tree.outside_parent is not None and not home and id_of(item) == self._tree.outside_parent:
                self._start = seq
        return home

    def _write(self, home: int, first: int) -> None:
        branch, nodes = self._branches[home], self._run(first)
        for batch in batches(map(self._tree.item, self._run(first))):
            result = branch.chat.extend(batch, expected_version=branch.version)
            branch.version = result.version
            # Taken before any is placed, since a run ends at a node that is.
            for seq, node in enumerate(list(islice(nodes, len(batch))), result.first_seq):
                self._place(node, home, seq)
                if self._tree.is_message[node]:
                    branch.last_message = seq
                    self._loaded.added += 1
                else:
                    self._loaded.notes += 1

    def _place(self, node: int, home: int, seq: int) -> None:
        self._homes[node], self._seqs[node] = home, seq
        self._done += 1
        if self._done % 5000 == 0:
            self._progress(self._done, len(self._tree))

    def _run(self, node: int) -> Iterator[int]:
        while node != ROOT and not self._seqs[node]:
            yield node
            node = self._tree.heirs[node]

    def _is_only_notes(self, first: int) -> bool:
        """Claude Code puts summaries and late progress reports anywhere. They are not worth a fork."""
        return self._transcript.may_resume and not any(self._tree.is_message[node] for node in self._run(first))


def _own_events(chat: Conversation, first_page: int = 256) -> Iterator[Event]:
    """Without those that it inherits, which would be read again for each fork."""
    return chat._parts.reader.stream(chat._scribe.lineage.stream, first_page=first_page)


def _items(events: Iterable[Event]) -> Iterator[tuple[int, Item]]:
    for event in events:
        if isinstance(body := event.body, MessageAdded):
            yield event.seq, NewMessage(body.message, body.time, body.metadata)
        elif isinstance(body, NoteAdded):
            yield event.seq, NewNote(body.data, body.time)
