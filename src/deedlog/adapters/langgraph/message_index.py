"""A thread's messages. Each is stored once, in the conversation, and the graph's state refers to it by number."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256

import msgspec
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import tree_masking, trees
from deedlog.adapters.langgraph.trees import Node, Tree, as_message, message_tree
from deedlog.events import values
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.framework_events import OF_GRAPH
from deedlog.events.message_input import NewMessage
from deedlog.storage.masking.masker import Masker

Numbered = list[tuple[int | None, Node]]


def _align_with_previous(
    digests: Sequence[bytes | None], before: Sequence[int], known: Callable[[bytes], list[int]]
) -> dict[int, int] | None:
    """The numbers, by position, of the messages that a list has kept from `before`.

    Messages without ids differ only in their positions. Returns None if counting equal messages from the start already
    finds all of `before`.
    """
    if _contains_sequence(_numbers_by_count(digests, known), list(before)):
        return None
    places = {number: place for place, number in enumerate(before)}
    found: dict[int, int] = {}
    start = 0
    for position, digest in enumerate(digests):
        later = (places[number] for number in known(digest or b"") if places.get(number, -1) >= start)
        if (place := min(later, default=None)) is not None:
            found[position], start = before[place], place + 1
    return found


def _numbers_by_count(digests: Sequence[bytes | None], known: Callable[[bytes], list[int]]) -> list[int]:
    seen, numbers = Counter[bytes](), []
    for digest in filter(None, digests):
        numbers += known(digest)[seen[digest] : seen[digest] + 1]
        seen[digest] += 1
    return numbers


def _contains_sequence(numbers: list[int], run: list[int]) -> bool:
    return run[0] in numbers and numbers[numbers.index(run[0]) :][: len(run)] == run


class MessageIndex:
    """A thread's stored messages, by number and by digest.

    A message whose secret was destroyed has the same digest as it was given and as it was masked.
    """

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
            tree = message_tree(body.message, about)
            self._nodes[about["number"]] = node = trees.to_node(tree)
            self.numbers.setdefault(digest := _digest(tree), []).append(about["number"])
            self.count = max(self.count, about["number"])
            if isinstance(node, Ext):
                self.in_order.append((about["number"], node))
                self.digests_in_order.append(digest)
                self._digests[bytes(node.data)] = digest

    @property
    def has_gaps(self) -> bool:
        """Whether any message has been erased."""
        return len(self._nodes) < self.count

    def node(self, number: int) -> Node | None:
        return self._nodes.get(number)

    def digest_of(self, node: Node) -> bytes | None:
        """The digest of a message, or None for any other node."""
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
            self._digests[data] = _digest(message_tree(message, about))
        return self._digests[data]

    def message_of(self, node: Node) -> NewMessage | None:
        tree = trees.to_tree(node)
        return as_message(tree_masking.mask_tree(self._destroyer, tree, set()) if self._destroyer else tree)


class MessageNumberer:
    """Assigns numbers to the messages of one checkpoint. `new` collects those that are not stored yet."""

    def __init__(self, index: MessageIndex, erased: set[bytes], after: tuple[str, str | None]) -> None:
        self.count = index.count
        self.new: list[NewMessage] = []
        self._index, self._erased, self._after = index, erased, after
        self._numbers: dict[bytes, list[int]] = {}
        self._has_gaps = index.has_gaps

    def number(self, nodes: list[Node], *, are_new: bool = False) -> Numbered:
        """Pair each node with its number, or with None if it is no message.

        Messages without ids can be equal, and each occurrence then gets its own number.
        """
        numbered: Numbered = [] if are_new else [*self._known_start(nodes)]
        seen = Counter(self._index.digests_in_order[: (start := len(numbered))])
        for node in nodes[start:]:
            if (digest := self._index.digest_of(node)) is None:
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
        if (digest := self._index.digest_of(node)) is None:
            return None
        if known := self._known(digest):
            return preferred if preferred in known else known[0]
        return 0 if self._is_erased(node, digest) else None

    def number_after(self, nodes: list[Node], before: Sequence[int], elsewhere: Callable[[int], bool]) -> Numbered:
        """Like `number`, for a list that held the messages `before` in the parent checkpoint.

        Once the list has been trimmed, an added message is new even if it equals one that was trimmed away, unless
        `elsewhere` says that the state still has that one.
        """
        if not before or any(number >= before[-1] for number, _ in self._known_start(nodes)[-1:]):
            return self.number(nodes)
        digests = [self._index.digest_of(node) for node in nodes]
        if (kept := _align_with_previous(digests, before, self._known)) is None:
            return self.number(nodes)
        end = max(kept, default=-1) + 1
        numbered = [(kept.get(at, number), node) for at, (number, node) in enumerate(self.number(nodes[:end]))]
        used = {number for number, _ in numbered}
        for node, digest in zip(nodes[end:], digests[end:], strict=True):
            if digest is None or not (known := self._known(digest)) or trees.fields_of(node).get("id"):
                number = self.number([node])[0][0]
            elif (number := next((n for n in known if n not in used and elsewhere(n)), None)) is None:
                self._numbers[digest] = [*known, number := self._store(node)]
            used.add(number)
            numbered.append((number, node))
        return numbered

    def _known(self, digest: bytes) -> list[int]:
        return self._numbers.get(digest) or self._index.numbers.get(digest, [])

    def _known_start(self, nodes: list[Node]) -> list[tuple[int, Node]]:
        """The fast path: a list is nearly always the stored messages in order, and then a few more."""
        start = self._index.in_order[: len(nodes)]
        return start if nodes[: len(start)] == [node for _, node in start] else []

    def _is_erased(self, node: Node, digest: bytes) -> bool:
        """A run in flight may still have the erased message, and a later run has its placeholder."""
        return digest in self._erased or (self._has_gaps and trees.is_placeholder(node))

    def _store(self, node: Node) -> int:
        self.count += 1
        if (found := self._index.message_of(node)) is not None:
            # `after` is the checkpoint whose writes brought it, and which an erasure must clear too.
            about = {"number": self.count, "after": self._after, **(found.metadata or {})}
            self.new.append(NewMessage(found.message, metadata={OF_GRAPH: about}))
        return self.count


def _digest(tree: Tree) -> bytes:
    return sha256(values.canonical(tree)).digest()
