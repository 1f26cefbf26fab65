"""Between LangGraph's MessagePack and JSON, without loss, so that state can be read, masked and searched for.

Its serializer alone makes and rebuilds objects. What JSON lacks is tagged with a key that starts with "$".
"""

import base64
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from langgraph.checkpoint.serde.base import SerializerProtocol
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import pairing, shapes
from deedlog.adapters.langgraph.pairing import MISSING

# A node is MessagePack, decoded but for its extensions. A tree is its JSON form.
Node = Any
Tree = Any

# Gives the number of a message that is stored already. Of equal ones, it prefers the one with the number given.
Numbering = Callable[[Node, int], int | None]

_TAGS = frozenset(("$ext", "$message", "$messages", "$dumped", "$bytes", "$float", "$map", "$opaque", "$same"))


class Opaque(msgspec.Struct, frozen=True):
    """What a serializer gave in a form of its own, such as an encrypted one."""

    kind: str
    data: bytes


def node_of(serde: SerializerProtocol, value: object) -> Node:
    kind, data = serde.dumps_typed(value)
    return None if kind == "null" else msgspec.msgpack.decode(data) if kind == "msgpack" else Opaque(kind, bytes(data))


def value_of(serde: SerializerProtocol, node: Node) -> Any:
    if isinstance(node, Opaque):
        return serde.loads_typed((node.kind, node.data))
    return None if node is None else serde.loads_typed(("msgpack", msgspec.msgpack.encode(node)))


def to_tree(node: Node, number_of: Numbering | None = None) -> Tree:
    """The messages that `number_of` knows are only referred to, so that erasing one leaves no copy."""
    if type(node) is str or node is None:
        return node
    if isinstance(node, list | tuple):
        return list_tree(_numbered(node, number_of), number_of) if number_of else [to_tree(each) for each in node]
    if number_of and (number := number_of(node, 0)) is not None:
        return {"$message": number}
    if isinstance(node, dict):
        if all(isinstance(key, str) and key not in _TAGS for key in node):
            return {key: to_tree(item, number_of) for key, item in node.items()}
        return {"$map": [[to_tree(key), to_tree(item, number_of)] for key, item in node.items()]}
    if isinstance(node, Ext):
        return {"$ext": node.code, "of": to_tree(msgspec.msgpack.decode(node.data), number_of)}
    if isinstance(node, Opaque):
        return {"$opaque": node.kind, "of": _text(node.data)}
    if isinstance(node, bytes):
        return {"$bytes": _text(node)}
    return {"$float": str(node)} if isinstance(node, float) and not math.isfinite(node) else node


def list_tree(numbered: Iterable[tuple[int | None, Node]], number_of: Numbering) -> list[Tree]:
    """Messages that follow each other become one run, so a list of them costs the same however long it is."""
    items: list[Tree] = []
    run: list[int] = []
    for number, node in numbered:
        tag = "$dumped" if shapes.is_dumped(node) else "$messages"
        if number is None:
            items.append(to_tree(node, number_of))
            run = []
        elif run and run[1] == number - 1 and tag in items[-1]:
            run[1] = number
        else:
            items.append({tag: (run := [number, number])})
    return items


def to_node(tree: Tree, message: Callable[[int], Node | None] = lambda _: None) -> Node:
    """A message that has been erased drops out of its list."""
    if isinstance(tree, list):
        nodes = list(items_of(tree, message))
        has_gaps = any(node is MISSING for node in nodes)
        return [node for place in pairing.paired(nodes) for node in place] if has_gaps else nodes
    if not isinstance(tree, dict):
        return tree
    match next(iter(tree), None):
        case "$ext":
            return Ext(tree["$ext"], msgspec.msgpack.encode(to_node(tree["of"], message)))
        case "$message":
            return message(tree["$message"])
        case "$bytes":
            return base64.b64decode(tree["$bytes"])
        case "$float":
            return float(tree["$float"])
        case "$map":
            return {_hashable(to_node(key)): to_node(item, message) for key, item in tree["$map"]}
        case "$opaque":
            return Opaque(tree["$opaque"], base64.b64decode(tree["of"]))
    return {key: to_node(item, message) for key, item in tree.items()}


def items_of(tree: list[Tree], message: Callable[[int], Node | None]) -> Iterator[Node]:
    for item in tree:
        if isinstance(item, dict) and "$messages" in item:
            first, last = item["$messages"]
            yield from (MISSING if node is None else node for node in map(message, range(first, last + 1)))
        elif isinstance(item, dict) and "$dumped" in item:
            first, last = item["$dumped"]
            yield from (shapes.fields_of(node) or MISSING for node in map(message, range(first, last + 1)))
        else:
            yield to_node(item, message)


def is_run(item: Tree) -> bool:
    return isinstance(item, dict) and ("$messages" in item or "$dumped" in item)


def only_messages(tree: Tree) -> list[int] | None:
    """Their numbers, if it is a list of nothing else."""
    if not isinstance(tree, list) or not all(isinstance(item, dict) and "$messages" in item for item in tree):
        return None
    return [number for item in tree for number in range(item["$messages"][0], item["$messages"][1] + 1)]


def _numbered(nodes: Iterable[Node], number_of: Numbering) -> Iterator[tuple[int | None, Node]]:
    number = None
    for node in nodes:
        message = shapes.as_object(node) if shapes.is_dumped(node) else node
        yield (number := number_of(message, (number or 0) + 1)), node


def _hashable(key: Node) -> Node:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
