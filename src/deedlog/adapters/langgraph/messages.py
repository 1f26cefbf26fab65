"""A thread's messages. Each is stored once, in the conversation, and its state refers to it by number."""

import json
from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import msgspec
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.trees import Node, Tree
from deedlog.events import values
from deedlog.events.bodies import MessageAdded
from deedlog.events.graphs import OF_GRAPH
from deedlog.events.items import NewMessage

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

    def __init__(self, masked: Callable[[Any], Any]) -> None:
        self.count = 0
        self.numbers: dict[bytes, list[int]] = {}
        self._digests: dict[bytes, bytes] = {}  # By a message's bytes, so that most are never decoded again.
        self.in_order: list[tuple[int, Node]] = []
        self.digests_in_order: list[bytes] = []
        self._masked = masked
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
            if (found := as_message(trees.to_tree(node))) is None:
                return None
            self._digests[data] = _digest(_tree_of(self._masked(found.message), self._masked(found.metadata)))
        return self._digests[data]


class Arrivals:
    """Numbers the messages of one checkpoint. `new` holds those that have to be stored with it."""

    def __init__(self, shelf: Shelf, erased: set[bytes], after: tuple[str, str | None]) -> None:
        self.count = shelf.count
        self.new: list[NewMessage] = []
        self._shelf, self._erased, self._after = shelf, erased, after
        self._numbers: dict[bytes, list[int]] = {}

    def number(self, nodes: list[Node], *, are_new: bool = False) -> list[tuple[int | None, Node]]:
        """Messages without ids can be equal, so the second of them is another message than the first."""
        # Nearly always they are the stored messages in their order, and then a few more.
        known_start = self._shelf.in_order[: 0 if are_new else len(nodes)]
        start = len(known_start) if nodes[: len(known_start)] == [node for _, node in known_start] else 0
        seen, numbered = (
            Counter(self._shelf.digests_in_order[:start]),
            list[tuple[int | None, Node]](known_start[:start]),
        )
        for node in nodes[start:]:
            if (digest := self._shelf.digest_of(node)) is None:
                numbered.append((None, node))
                continue
            known = self._numbers.get(digest) or self._shelf.numbers.get(digest, [])
            if not known and digest in self._erased:
                numbered.append((0, node))  # A run in flight still has it. No message has this number.
                continue
            if seen[digest] >= len(known) or (are_new and isinstance(node, dict)):
                known = self._numbers[digest] = [*known, self._store(node)]
            numbered.append((known[seen[digest]], node))
            seen[digest] += 1
        return numbered

    def number_of(self, node: Node, preferred: int) -> int | None:
        if (digest := self._shelf.digest_of(node)) is None:
            return None
        if known := self._numbers.get(digest) or self._shelf.numbers.get(digest):
            return preferred if preferred in known else known[0]
        return 0 if digest in self._erased else None

    def _store(self, node: Node) -> int:
        self.count += 1
        if (found := as_message(trees.to_tree(node))) is not None:
            # `after` is the checkpoint whose writes brought it, and which an erasure must clear too.
            about = {"number": self.count, "after": self._after, **(found.metadata or {})}
            self.new.append(NewMessage(found.message, metadata={OF_GRAPH: about}))
        return self.count


def _digest(tree: Tree) -> bytes:
    return sha256(values.canonical(tree)).digest()
