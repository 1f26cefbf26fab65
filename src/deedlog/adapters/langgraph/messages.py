"""A thread's messages. Each is stored once, in the conversation, and its state refers to it by number."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import aligning, pairing, secrets, shapes, trees
from deedlog.adapters.langgraph.trees import Node, Tree
from deedlog.events import values
from deedlog.events.bodies import MessageAdded
from deedlog.events.graphs import OF_GRAPH
from deedlog.events.items import NewMessage
from deedlog.masking.masker import Masker

Numbered = list[tuple[int | None, Node]]

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
_ROLES |= {kind: kind for kind in ("system", "tool", "function", "chat")}


def as_message(tree: Tree) -> NewMessage | None:
    """In the shape that the rest of deedlog reads, with what else is needed to rebuild it as its metadata."""
    if not isinstance(tree, dict):
        return None
    if isinstance(tree.get("role"), str) and "content" in tree:
        return NewMessage(tree, metadata={})
    if tree.get("$ext") != EXT_PYDANTIC_V2 or not isinstance(fields := tree["of"][2], dict):
        return None
    if not isinstance(kind := fields.get("type"), str) or kind not in _ROLES or "additional_kwargs" not in fields:
        return None
    message = {"role": fields.get("role") or _ROLES[kind], "content": fields.get("content")}
    message |= {name: fields[name] for name in ("name", "tool_call_id") if fields.get(name)}
    if calls := fields.get("tool_calls"):
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
            }
            for call in calls
        ]
    rest = [*tree["of"][:2], fields | {"content": None}, *tree["of"][3:]]
    return NewMessage(message, metadata={"object": rest})


def _tree_of(message: dict[str, Any], about: dict[str, Any]) -> Tree:
    if (rest := about.get("object")) is None:
        return message
    return {"$ext": EXT_PYDANTIC_V2, "of": [*rest[:2], rest[2] | {"content": message["content"]}, *rest[3:]]}


class Shelf:
    """The stored messages. One that held a secret is known both as it was given and as it was masked."""

    def __init__(self, masker: Masker) -> None:
        self.count = 0
        self.numbers: dict[bytes, list[int]] = {}
        self._digests: dict[bytes, bytes] = {}  # By a message's bytes, so that most are never decoded again.
        self.in_order: list[tuple[int, Node]] = []
        self.digests_in_order: list[bytes] = []
        self._masker = masker
        self._nodes: dict[int, Node] = {}

    def add(self, body: MessageAdded) -> None:
        if isinstance(about := (body.metadata or {}).get(OF_GRAPH), dict) and "number" in about:
            tree = _tree_of(body.message, about)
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
            message, about = (self._masker.mask(each)[0] for each in (found.message, found.metadata))
            self._digests[data] = _digest(_tree_of(message, about))
        return self._digests[data]

    def message_of(self, node: Node) -> NewMessage | None:
        return as_message(secrets.masked(self._masker, trees.to_tree(node), set()))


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
