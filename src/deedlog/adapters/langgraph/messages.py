"""A thread's messages. Each is stored once, in the conversation, and its state refers to it by number."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256

import msgspec
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import aligning, pairing, secrets, shapes, trees
from deedlog.adapters.langgraph.message_trees import as_message, tree_of
from deedlog.adapters.langgraph.trees import Node, Tree
from deedlog.events import values
from deedlog.events.bodies import MessageAdded
from deedlog.events.framework_events import OF_GRAPH
from deedlog.events.message_input import NewMessage
from deedlog.storage.masking.masker import Masker

Numbered = list[tuple[int | None, Node]]


class Shelf:
    """The stored messages. One whose secret was destroyed is known both as it was given and as it was masked."""

    def __init__(self, masker: Masker) -> None:
        self.count = 0
        self.numbers: dict[bytes, list[int]] = {}
        self._digests: dict[bytes, bytes] = {}  # By a message's bytes, so that most are never decoded again.
        self.in_order: list[tuple[int, Node]] = []
        self.digests_in_order: list[bytes] = []
        self._destroyer = masker if masker.secrets.action == "destroy" else None
        self._nodes: dict[int, Node] = {}

    def add(self, body: MessageAdded) -> None:
        if isinstance(about := (body.metadata or {}).get(OF_GRAPH), dict) and "number" in about:
            tree = tree_of(body.message, about)
            self._nodes[about["number"]] = node = trees.to_node(tree)
            self.numbers.setdefault(digest := _digest(tree), []).append(about["number"])
            self.count = max(self.count, about["number"])
            if isinstance(node, Ext):
                self.in_order.append((about["number"], node))
                self.digests_in_order.append(digest)
                self._digests[bytes(node.data)] = digest

    @property
    def has_gaps(self) -> bool:
        """Whether any has been erased."""
        return len(self._nodes) < self.count

    def node(self, number: int) -> Node | None:
        return self._nodes.get(number)

    def digest_of(self, node: Node) -> bytes | None:
        """None unless it is a message."""
        if isinstance(node, Ext) and node.code == EXT_PYDANTIC_V2:
            data = bytes(node.data)
        elif isinstance(node, dict) and "role" in node and "content" in node:
            data = msgspec.msgpack.encode(node)
        else:
            return None
        if data not in self._digests:
            if (found := self.message_of(node)) is None:
                return None
            message, about = found.message, found.metadata or {}
            if self._destroyer:
                message, about = (self._destroyer.mask(each)[0] for each in (message, about))
            self._digests[data] = _digest(tree_of(message, about))
        return self._digests[data]

    def message_of(self, node: Node) -> NewMessage | None:
        tree = trees.to_tree(node)
        return as_message(secrets.masked(self._destroyer, tree, set()) if self._destroyer else tree)


class Arrivals:
    """Numbers the messages of one checkpoint. `new` holds those that have to be stored with it."""

    def __init__(self, shelf: Shelf, erased: set[bytes], after: tuple[str, str | None]) -> None:
        self.count = shelf.count
        self.new: list[NewMessage] = []
        self._shelf, self._erased, self._after = shelf, erased, after
        self._numbers: dict[bytes, list[int]] = {}
        self._has_gaps = shelf.has_gaps

    def number(self, nodes: list[Node], *, are_new: bool = False) -> Numbered:
        """Messages without ids can be equal, so the second of them is another message than the first."""
        numbered: Numbered = [] if are_new else [*self._known_start(nodes)]
        seen = Counter(self._shelf.digests_in_order[: (start := len(numbered))])
        for node in nodes[start:]:
            if (digest := self._shelf.digest_of(node)) is None:
                numbered.append((None, node))
                continue
            known = self._known(digest)
            if not known and self._is_erased(node, digest):
                numbered.append((0, node))  # No message has this number.
                continue
            if seen[digest] >= len(known) or (are_new and isinstance(node, dict)):
                known = self._numbers[digest] = [*known, self._store(node)]
            numbered.append((known[seen[digest]], node))
            seen[digest] += 1
        return numbered

    def number_of(self, node: Node, preferred: int) -> int | None:
        if (digest := self._shelf.digest_of(node)) is None:
            return None
        if known := self._known(digest):
            return preferred if preferred in known else known[0]
        return 0 if self._is_erased(node, digest) else None

    def number_after(self, nodes: list[Node], before: Sequence[int], elsewhere: Callable[[int], bool]) -> Numbered:
        """As `number`, for a list that held the messages `before`.

        Once it has been trimmed, what is added to it is new even if it equals a message that has left it,
        unless that is to be had `elsewhere`.
        """
        if not before or any(number >= before[-1] for number, _ in self._known_start(nodes)[-1:]):
            return self.number(nodes)
        digests = [self._shelf.digest_of(node) for node in nodes]
        if (kept := aligning.kept(digests, before, self._known)) is None:
            return self.number(nodes)
        end = max(kept, default=-1) + 1
        numbered = [(kept.get(at, number), node) for at, (number, node) in enumerate(self.number(nodes[:end]))]
        used = {number for number, _ in numbered}
        for node, digest in zip(nodes[end:], digests[end:], strict=True):
            if digest is None or not (known := self._known(digest)) or shapes.fields_of(node).get("id"):
                number = self.number([node])[0][0]
            elif (number := next((n for n in known if n not in used and elsewhere(n)), None)) is None:
                self._numbers[digest] = [*known, number := self._store(node)]
            used.add(number)
            numbered.append((number, node))
        return numbered

    def _known(self, digest: bytes) -> list[int]:
        return self._numbers.get(digest) or self._shelf.numbers.get(digest, [])

    def _known_start(self, nodes: list[Node]) -> list[tuple[int, Node]]:
        """Nearly always they are the stored messages in their order, and then a few more."""
        start = self._shelf.in_order[: len(nodes)]
        return start if nodes[: len(start)] == [node for _, node in start] else []

    def _is_erased(self, node: Node, digest: bytes) -> bool:
        """A run in flight may still have the message, and a later one has what stands in for it."""
        return digest in self._erased or (self._has_gaps and pairing.is_stand_in(node))

    def _store(self, node: Node) -> int:
        self.count += 1
        if (found := self._shelf.message_of(node)) is not None:
            # `after` is the checkpoint whose writes brought it, and which an erasure must clear too.
            about = {"number": self.count, "after": self._after, **(found.metadata or {})}
            self.new.append(NewMessage(found.message, metadata={OF_GRAPH: about}))
        return self.count


def _digest(tree: Tree) -> bytes:
    return sha256(values.canonical(tree)).digest()
