"""The lines of one conversation and who follows whom. Their content waits on disk, so there can be millions."""

from array import array
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from hashlib import sha256

from deedlog.events import values
from deedlog.events.items import Item, NewMessage, NewNote
from deedlog.importers import scratch
from deedlog.importers.masked import item_as_masked

ROOT = -1
_UNRESOLVED = -2

_SCHEMA = """
CREATE TABLE keys (key BLOB, is_stored INTEGER, node INTEGER, PRIMARY KEY (key, is_stored, node)) WITHOUT ROWID;
CREATE TABLE ids (id BLOB PRIMARY KEY, node INTEGER) WITHOUT ROWID;
CREATE TABLE waiting (node INTEGER PRIMARY KEY, parent BLOB, line INTEGER);
"""


class Follows(Enum):
    NOTHING = "nothing"
    PREVIOUS = "previous"


def id_of(item: Item) -> str | None:
    fields = item.data if isinstance(item, NewNote) else item.metadata or {}
    found = fields.get("uuid", fields.get("id"))
    return found if isinstance(found, str) and found else None


def key_of(item: Item) -> bytes:
    """What makes a line the same line in another file, or in the log. Copies differ in their other fields."""
    id = id_of(item)
    if isinstance(item, NewNote):
        content: object = item.data if id is None else item.data.get("type")
    else:
        content = [item.message, item.metadata or {}] if id is None else [item.message]
    return sha256(values.canonical([id, content])).digest()[:16]


class Tree:
    """Nodes are numbered as they are added. `finish` settles `parents`, `heirs` and `order`."""

    def __init__(self) -> None:
        self.parents = array("i")
        self.heirs = array("i")  # The child that carries on the node's own branch, or ROOT.
        self.order = array("i")  # The main branch, then the rest; always a parent before its children.
        self.is_message = bytearray()
        self.main_length = 0
        self.first_message_id: str | None = None
        self.outside_parent: str | None = None  # What the first line with an id follows, if that is not here.
        self._is_guess = bytearray()  # Whether a node's parent is only the line before it.
        self._offsets = array("q")
        self._items = scratch.Spool()
        self._index = scratch.database(_SCHEMA)
        self._last: tuple[str | None, int] = (None, ROOT)

    def __len__(self) -> int:
        return len(self.parents)

    def close(self) -> None:
        self._items.close()
        self._index.close()

    def add(self, item: Item, parent: str | Follows, line: int) -> int | None:
        """Nothing for a copy of a line that is already here."""
        node, id, key = len(self), id_of(item), key_of(item)
        if id is not None:
            if self.has(key):
                return None
            if isinstance(parent, str) and self._last[0] is None:
                self.outside_parent = parent
        if isinstance(parent, Follows):
            self.parents.append(ROOT if parent is Follows.NOTHING else node - 1)
        elif (found := self.find(parent)) is not None:
            self.parents.append(found)
        else:
            self.parents.append(_UNRESOLVED)
            self._index.execute("INSERT INTO waiting VALUES (?, ?, ?)", (node, _bytes(parent), line))
        if id is not None:
            self._index.execute("INSERT OR REPLACE INTO ids VALUES (?, ?)", (_bytes(id), node))
            self._last = (id, node)
        if isinstance(item, NewMessage) and self.first_message_id is None:
            self.first_message_id = id
        self._index.execute("INSERT INTO keys VALUES (?, 0, ?)", (key, node))
        self._is_guess.append(parent is Follows.PREVIOUS)
        self._offsets.append(self._items.add(item))
        self.is_message.append(isinstance(item, NewMessage))
        return node

    def find(self, id: str) -> int | None:
        if id == self._last[0]:
            return self._last[1]
        found: int | None = self._index.execute("SELECT node FROM ids WHERE id = ?", (_bytes(id),)).get
        return found

    def key_of_stored(self, item: Item) -> bytes:
        """The key of the line that a stored item came from, though secrets in it have been masked."""
        if self.has(key := key_of(item)) or not values.holds_mask(item):
            return key
        return self._keys_by_masked.get(key, key)

    @cached_property
    def _keys_by_masked(self) -> dict[bytes, bytes]:
        keys = ((key_of(item_as_masked(item)), key_of(item)) for item in map(self.item, range(len(self))))
        return {masked: key for masked, key in keys if masked != key}

    def has(self, key: bytes) -> bool:
        return bool(self._index.execute("SELECT 1 FROM keys WHERE key = ? LIMIT 1", (key,)).get)

    def item(self, node: int) -> Item:
        item: Item = self._items.get(self._offsets[node])
        return item

    def match(self, key: bytes) -> int | None:
        """The first node with this key that has not been matched yet, since lines without ids can be equal."""
        node: int | None = self._index.execute(
            "SELECT node FROM keys WHERE key = ? AND is_stored = 0 ORDER BY node LIMIT 1", (key,)
        ).get
        if node is not None:
            self._index.execute(
                "UPDATE keys SET is_stored = 1 WHERE key = ? AND is_stored = 0 AND node = ?", (key, node)
            )
        return node

    def forget_matches(self) -> None:
        self._index.execute("UPDATE keys SET is_stored = 0 WHERE is_stored")

    def finish(self, leaf: int | None = None, *, is_stated: bool = False) -> Iterator[tuple[int, str]]:
        """The main branch ends at `leaf`, or else at the last node. Yields the line of each gap, and what it is."""
        for node, raw, line in self._index.execute("SELECT node, parent, line FROM waiting"):
            parent = raw.decode(errors="surrogatepass")
            found = self.find(parent)
            self.parents[node] = node - 1 if found is None else found
            if found is None:
                self._is_guess[node] = True
                yield line, f"names the parent {parent!r:.80}, which is not there; it follows the line before it"
        if self.outside_parent is not None and self.find(self.outside_parent) is not None:
            self.outside_parent = None
        rooted, loops = self._sorted()
        if loops:
            yield 0, "has lines that are their own ancestors; each loop was opened at its first line"
        self._choose_heirs(rooted, len(self) - 1 if leaf is None else leaf, is_stated)

    def _sorted(self) -> tuple["array[int]", int]:
        """Without recursion, because chains are long."""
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
                    guess = max((each for each in loop if self._is_guess[each]), default=None)
                    parents[min(loop) if guess is None else guess] = start - 1
                    loops += guess is None
                else:
                    order.extend(reversed(path))
                for each in path:
                    is_done[each] = is_visited[each] = not is_loop
        return order, loops

    def _choose_heirs(self, rooted: "array[int]", leaf: int, is_stated: bool) -> None:
        self.heirs = array("i", [ROOT]) * len(self)
        for node, parent in enumerate(self.parents):
            if parent != ROOT:
                self.heirs[parent] = node
        last = leaf
        while not is_stated and leaf != ROOT and ROOT < self.heirs[leaf] < last:
            leaf = self.heirs[leaf]  # The last line was written after its own children.
        is_main, child = bytearray(len(self)), ROOT
        while leaf != ROOT:
            is_main[leaf], self.heirs[leaf] = True, child
            child, leaf = leaf, self.parents[leaf]
        self.order = array("i", (node for node in rooted if is_main[node]))
        self.main_length = len(self.order)
        self.order.extend(node for node in rooted if not is_main[node])


def _bytes(id: str) -> bytes:
    return id.encode(errors="surrogatepass")
