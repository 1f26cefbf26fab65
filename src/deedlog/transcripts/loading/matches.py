"""Matches: which node of a tree each stored line came from."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from deedlog.events import values
from deedlog.events.bodies import MessageAdded, NoteAdded
from deedlog.events.codec import Event
from deedlog.events.message_input import Item, NewMessage, NewNote
from deedlog.transcripts.identity import id_of, key_of, may_be_versions, own_time, says_the_same, time_key_of
from deedlog.transcripts.tree import ROOT, Tree

_OTHER_VERSION = "other_version"


class Matches:
    """Is shown the stored lines in their order, and remembers which versions of each node are among them."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._stored = bytearray(len(tree))  # Whether the version that holds is stored.
        self._is_matched = bytearray(len(tree))
        self._others: set[tuple[int, int]] = set()
        self._last = ROOT

    def match(self, stored: Item) -> int | None:
        """The node whose place the stored line has, if any."""
        if isinstance(stored, NewNote) and is_other_version(stored):
            version = NewMessage(stored.data["message"], stored.time, stored.data.get("line"))
            if isinstance(version.message, dict) and isinstance(version.metadata, dict):
                self._mark(self._find(version, is_version=True), version)
                return None
        node = self._find(stored, is_version=False)
        self._mark(node, stored)
        if node is not None:
            self._is_matched[node], self._last = True, node
        return node

    def match_repeat(self, stored: Item, node: int | None) -> int | None:
        """For a line that was stored again after a rewind. `node` is that of the line that it repeats, if known."""
        if node is None:
            return self.match(stored)
        self._mark(node, stored)
        return node

    def is_stored(self, node: int) -> bool:
        """Whether the version that holds is in the log, if only as a note or on an abandoned branch."""
        return bool(self._stored[node])

    def missing_versions(self) -> Iterator[tuple[int, Item]]:
        """Each with its node."""
        changed = (node for node in range(len(self._tree)) if self._is_matched[node] > self._stored[node])
        for node in sorted({*changed, *self._tree.with_other_versions()}):
            holding, *others = self._tree.versions(node)
            if self._is_matched[node] > self._stored[node]:
                yield node, holding
            yield from ((node, each) for n, each in enumerate(others, 1) if (node, n) not in self._others)

    def _mark(self, node: int | None, stored: Item) -> None:
        for number, version in enumerate(() if node is None else self._tree.versions(node)):
            if node is not None and says_the_same(stored, version):
                self._stored[node] |= not number
                self._others.update([(node, number)] if number else ())

    def _find(self, stored: Item, is_version: bool) -> int | None:
        tree, id = self._tree, id_of(stored)
        named = [] if id is None else sorted(tree.find_all(id), key=self._is_matched.__getitem__)
        for is_alike in (says_the_same, may_be_versions):
            for node in named:
                if any(is_alike(stored, each) for each in tree.versions(node)):
                    return node
        for node in self._alike(stored, key_of):
            is_free = is_version or not self._is_matched[node]
            if is_free and (id is None or not tree.has_id[node] or own_time(stored) is not None):
                return node
        for node in self._alike(stored, time_key_of) if values.holds_mask(stored) else ():
            is_free = (is_version or not self._is_matched[node]) and (id is None or not tree.has_id[node])
            if is_free and any(says_the_same(stored, each) for each in tree.versions(node)):
                return node
        return None

    def _alike(self, stored: Item, key: Callable[[Item], bytes]) -> Iterator[int]:
        """Lines without ids can be equal, and then the next one after the last match is meant."""
        starts = ((self._last, 1), (self._last, 64), (ROOT, 1000))
        return chain.from_iterable(self._tree.find_alike(stored, key, after, most) for after, most in starts)


def is_other_version(item: Item) -> bool:
    return isinstance(item, NewNote) and item.data.get("type") == _OTHER_VERSION and "message" in item.data


def as_note(version: Item) -> NewNote:
    """Keeps what a line said at another time, out of the conversation's messages."""
    if isinstance(version, NewNote):
        return version
    return NewNote({"type": _OTHER_VERSION, "message": version.message, "line": version.metadata or {}}, version.time)


def items_in(events: Iterable[Event]) -> Iterator[tuple[int, Item]]:
    return ((event.seq, item) for event in events if (item := item_in(event)) is not None)


def item_in(event: Event) -> Item | None:
    if isinstance(body := event.body, MessageAdded):
        return NewMessage(body.message, body.time, body.metadata)
    return NewNote(body.data, body.time) if isinstance(body, NoteAdded) else None
