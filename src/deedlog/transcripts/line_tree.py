"""The tree of one conversation's lines. Their content is kept on disk, so there can be millions."""

from array import array
from collections.abc import Callable, Iterator
from datetime import datetime

from deedlog.events.message_input import Item, NewMessage
from deedlog.transcripts import scratch
from deedlog.transcripts.line_identity import id_of
from deedlog.transcripts.readability import Readability

ROOT = -1
_UNRESOLVED = -2

_SCHEMA = """
CREATE TABLE ids (id BLOB, node INTEGER, PRIMARY KEY (id, node)) WITHOUT ROWID;
CREATE TABLE keys (key BLOB, node INTEGER, PRIMARY KEY (key, node)) WITHOUT ROWID;
CREATE TABLE waiting (node INTEGER PRIMARY KEY, parent BLOB, previous INTEGER, line INTEGER);
"""


class LineTree:
    """Lines and their parents. A node is the number of a line, in the order in which the lines were added.

    `parents`, `successors` and `order` are valid only after `finish`.
    """

    def __init__(self) -> None:
        self.parents = array("i")
        self.successors = array("i")  # The child that continues the node's own branch, or ROOT.
        self.order = array("i")  # The main branch, then the rest; always a parent before its children.
        self.is_message = bytearray()
        self.has_id = bytearray()
        self.main_length = 0
        self.tip = ROOT  # The line that the next one follows, unless it names another.
        self.first_message_id: str | None = None
        self.outside_parent: str | None = None  # What the first line with an id follows, if that is not here.
        self.readability = Readability()
        self.newest: datetime | None = None
        self.is_guess = bytearray()  # Whether a node's parent is only the line before it.
        self._offsets = array("q")
        self._other_versions: dict[int, list[int]] = {}
        self._items = scratch.Spool()
        self._index = scratch.database(_SCHEMA)
        self._keyed: dict[Callable[[Item], bytes], int] = {}
        self._last: tuple[str | None, int] = (None, ROOT)

    def __len__(self) -> int:
        return len(self.parents)

    def close(self) -> None:
        self._items.close()
        self._index.close()

    def add(self, item: Item, parent: str | int | None, line: int = 0) -> int:
        """Add a line and return its node. `parent` is an id, a node or ROOT, or None for the line before this one."""
        node, id = len(self), id_of(item)
        found = self.find(parent) if isinstance(parent, str) else self.tip if parent is None else parent
        if isinstance(parent, str) and found is None:
            self._index.execute("INSERT INTO waiting VALUES (?, ?, ?, ?)", (node, _bytes(parent), self.tip, line))
            if id is not None and self._last[0] is None:
                self.outside_parent = parent
        self.parents.append(_UNRESOLVED if found is None else found)
        if id is not None:
            self.name(node, id)
        if isinstance(item, NewMessage):
            self.first_message_id = self.first_message_id or id
            self.readability.add(item.message)
        self.is_guess.append(parent is None)
        self._note_time(item)
        self._offsets.append(self._items.add(item))
        self.is_message.append(isinstance(item, NewMessage))
        self.has_id.append(id is not None)
        self.tip = node
        return node

    def name(self, node: int, id: str) -> None:
        """Give a node an id. It can have several."""
        self._index.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (_bytes(id), node))
        self._last = (id, node)

    def add_version(self, node: int, item: Item, is_newer: bool) -> None:
        offset = self._items.add(item)
        self._note_time(item)
        if is_newer:
            offset, self._offsets[node] = self._offsets[node], offset
        self._other_versions.setdefault(node, []).append(offset)

    def move_before(self, node: int, first: int) -> None:
        """Takes the newest lines, from `first` on, off the end and puts them before `node`."""
        above, last = self.parents[node], self.tip
        self.tip = self.parents[first]
        self.parents[first], self.parents[node] = node - 1 if above == _UNRESOLVED else above, last

    def find(self, id: str) -> int | None:
        """The last node with that id."""
        return self._last[1] if id == self._last[0] else next(iter(self.find_all(id)[::-1]), None)

    def find_all(self, id: str) -> list[int]:
        return [node for (node,) in self._index.execute("SELECT node FROM ids WHERE id = ?", (_bytes(id),))]

    def find_alike(self, item: Item, key: Callable[[Item], bytes], after: int, most: int = 64) -> list[int]:
        """The first nodes after a node that have the item's key. Most files never need it, so keys are made here."""
        keys = ((key(self.item(node)), node) for node in range(self._keyed.get(key, 0), len(self)))
        self._index.executemany("INSERT INTO keys VALUES (?, ?)", keys)
        self._keyed[key] = len(self)
        finding = "SELECT node FROM keys WHERE key = ? AND node > ? ORDER BY node LIMIT ?"
        return [node for (node,) in self._index.execute(finding, (key(item), after, most))]

    def item(self, node: int) -> Item:
        item: Item = self._items.get(self._offsets[node])
        return item

    def versions(self, node: int) -> list[Item]:
        """Every version of a line that the files had, the current one first."""
        return [self.item(node), *map(self._items.get, self._other_versions.get(node, ()))]

    def with_other_versions(self) -> set[int]:
        return set(self._other_versions)

    def finish(self, leaf: int | None = None, *, is_stated: bool = False) -> Iterator[tuple[int, str]]:
        """Resolve the parents, and end the main branch at `leaf` or else at the tip.

        Yields the line number and a description of each missing parent or loop.
        """
        for node, raw, previous, line in self._index.execute("SELECT node, parent, previous, line FROM waiting"):
            if self.parents[node] != _UNRESOLVED:
                continue
            parent = raw.decode(errors="surrogatepass")
            found = self.find(parent)
            self.parents[node] = previous if found is None else found
            if found is None:
                self.is_guess[node] = True
                yield line, f"names the parent {parent!r:.80}, which is not there; it follows the line before it"
        if self.outside_parent is not None and self.find(self.outside_parent) is not None:
            self.outside_parent = None
        rooted, loops = self._sorted()
        if loops:
            yield 0, "has lines that are their own ancestors; each loop was opened at its first line"
        self._choose_successors(rooted, self.tip if leaf is None else leaf, is_stated)

    def _note_time(self, item: Item) -> None:
        self.newest = max(filter(None, (self.newest, item.time)), default=None)

    def _sorted(self) -> tuple["array[int]", int]:
        """The nodes with parents first, and the number of loops opened. Chains are too long for recursion."""
        parents, order, loops = self.parents, array("i"), 0
        is_done, is_visited = bytearray(len(self)), bytearray(len(self))
        for start in range(len(self)):
            while not is_done[start]:
                path, node = array("i"), start
                while node != ROOT and not is_visited[node]:
                    is_visited[node] = True
                    path.append(node)
                    node = parents[node]
                is_loop = node != ROOT and not is_done[node]
                if is_loop:
                    # A guess gives way first. All before `start` is rooted, so this cannot make another loop.
                    loop = path[path.index(node) :]
                    guess = max((each for each in loop if self.is_guess[each]), default=None)
                    parents[min(loop) if guess is None else guess] = start - 1
                    loops += guess is None
                else:
                    order.extend(reversed(path))
                for each in path:
                    is_done[each] = is_visited[each] = not is_loop
        return order, loops

    def _choose_successors(self, rooted: "array[int]", leaf: int, is_stated: bool) -> None:
        self.successors = array("i", [ROOT]) * len(self)
        for node, parent in enumerate(self.parents):
            if parent != ROOT:
                self.successors[parent] = node
        last = leaf
        while not is_stated and leaf != ROOT and ROOT < self.successors[leaf] < last:
            leaf = self.successors[leaf]  # The last line was written after its own children.
        is_main, child = bytearray(len(self)), ROOT
        while leaf != ROOT:
            is_main[leaf], self.successors[leaf] = True, child
            child, leaf = leaf, self.parents[leaf]
        self.order = array("i", (node for node in rooted if is_main[node]))
        self.main_length = len(self.order)
        self.order.extend(node for node in rooted if not is_main[node])


def _bytes(id: str) -> bytes:
    return id.encode(errors="surrogatepass")
