"""Lossless conversion between LangGraph's MessagePack and JSON, so that state can be read, masked and searched.

A *node* is decoded MessagePack whose extension types are still encoded. A *tree* is a node's JSON form, in which a key
that starts with "$" tags whatever JSON lacks. Only LangGraph's serializer turns objects into nodes and back.

A message is a node of one of three forms: an object, a plain dict, or a *dumped* object, which is only its fields. Each
message is stored once, as a `message.added` event, and trees refer to it by number.
"""

import base64
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2
from msgspec.msgpack import Ext

from deedlog.events.message_input import NewMessage

_CLASSES = {"human": "HumanMessage", "ai": "AIMessage", "system": "SystemMessage", "tool": "ToolMessage"}
MISSING = object()  # Where a message has been erased.
ERASED = "[erased]"
_PLACEHOLDER_ID = "deedlog-erased-"
Node = Any
Tree = Any
# Returns the number of a stored message. Among equal messages, it prefers the one with the given number.
Numbering = Callable[[Node, int], int | None]
_TAGS = frozenset(("$ext", "$message", "$messages", "$dumped", "$bytes", "$float", "$map", "$opaque", "$same"))
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
_ROLES |= {kind: kind for kind in ("system", "tool", "function", "chat")}


def fields_of(node: object) -> dict[str, Any]:
    """The fields of a pydantic object or a dict. Any other node has none."""
    if isinstance(node, Ext) and node.code == EXT_PYDANTIC_V2:
        node = msgspec.msgpack.decode(node.data)[2]
    return node if isinstance(node, dict) else {}


def is_dumped(node: object) -> bool:
    """Whether a node is only a message's fields, as happens inside a pydantic model such as a forwarded state."""
    if not isinstance(node, dict) or "additional_kwargs" not in node or "role" in node:
        return False
    return isinstance(kind := node.get("type"), str) and kind in _CLASSES


def as_object(fields: dict[str, Any]) -> Ext:
    """The message object that has these dumped fields."""
    parts = [f"langchain_core.messages.{fields['type']}", _CLASSES[fields["type"]], fields, "model_validate_json"]
    return Ext(EXT_PYDANTIC_V2, msgspec.msgpack.encode(parts))


def contains_message(tree: object) -> bool:
    """Whether a tree holds a copy of a message or a tool call, and not just its number."""
    if isinstance(tree, dict):
        is_message = "content" in tree and ("role" in tree or "additional_kwargs" in tree)
        if is_message or ("id" in tree and ("args" in tree or "function" in tree)):
            return True
        tree = list(tree.values())
    return isinstance(tree, list) and any(map(contains_message, tree))


def repair_tool_pairs(nodes: Iterable[Any]) -> list[list[Any]]:
    """For each node, what to put in its place: itself, nothing, or placeholders for erased tool results.

    A model's API refuses a tool call without its result, and a result without its call. An erasure can leave either.
    """
    slots: list[list[Any]] = []
    gaps: list[list[Any]] = []
    asking, unanswered = None, list[str]()

    def close() -> None:
        for index, call in enumerate(unanswered if gaps else ()):
            gaps[min(index, len(gaps) - 1)].append(_placeholder(asking, call))
        gaps.clear()

    for node in nodes:
        slot: list[Any] = []
        slots.append(slot)
        if node is MISSING:
            gaps.append(slot)
        elif not isinstance(answered := (fields := fields_of(node)).get("tool_call_id"), str):
            close()
            asking, unanswered = node, _call_ids(fields)
            slot.append(node)
        elif answered in unanswered:
            unanswered.remove(answered)
            slot.append(node)
        elif not gaps:
            slot.append(node)  # It had no call before any erasure, so it stays.
    close()
    return slots


def is_placeholder(node: object) -> bool:
    if isinstance(node, Ext):
        return _PLACEHOLDER_ID.encode() in bytes(node.data) and str(fields_of(node).get("id")).startswith(
            _PLACEHOLDER_ID
        )
    return isinstance(node, dict) and node.get("role") == "tool" and node.get("content") == ERASED


def _call_ids(fields: dict[str, Any]) -> list[str]:
    calls = fields.get("tool_calls")
    found = (each.get("id") for each in calls if isinstance(each, dict)) if isinstance(calls, list) else ()
    return [each for each in found if isinstance(each, str)]


def _placeholder(asking: object, call: str) -> Any:
    """A result for a tool call whose real result was erased, in the same form as the calling message."""
    if isinstance(asking, dict) and not is_dumped(asking):
        return {"role": "tool", "tool_call_id": call, "content": ERASED}
    id = f"{_PLACEHOLDER_ID}{fields_of(asking).get('id')}-{call}"
    fields = ToolMessage(ERASED, tool_call_id=call, id=id).model_dump()
    return as_object(fields) if isinstance(asking, Ext) else fields


class Opaque(msgspec.Struct, frozen=True):
    """A value that a serializer encoded in a format of its own, such as an encrypted one."""

    kind: str
    data: bytes


def serialize(serde: SerializerProtocol, value: object) -> Node:
    kind, data = serde.dumps_typed(value)
    return None if kind == "null" else msgspec.msgpack.decode(data) if kind == "msgpack" else Opaque(kind, bytes(data))


def deserialize(serde: SerializerProtocol, node: Node) -> Any:
    if isinstance(node, Opaque):
        return serde.loads_typed((node.kind, node.data))
    return None if node is None else serde.loads_typed(("msgpack", msgspec.msgpack.encode(node)))


def to_tree(node: Node, number_of: Numbering | None = None) -> Tree:
    """Convert a node. A message that `number_of` knows becomes a reference, so erasing it leaves no copy."""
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
        return {"$opaque": node.kind, "of": _base64(node.data)}
    if isinstance(node, bytes):
        return {"$bytes": _base64(node)}
    return {"$float": str(node)} if isinstance(node, float) and not math.isfinite(node) else node


def list_tree(numbered: Iterable[tuple[int | None, Node]], number_of: Numbering) -> list[Tree]:
    """Convert a list. Consecutive messages become one range, so a long history takes no more room than a short one."""
    items: list[Tree] = []
    run: list[int] = []
    for number, node in numbered:
        tag = "$dumped" if is_dumped(node) else "$messages"
        if number is None:
            items.append(to_tree(node, number_of))
            run = []
        elif run and run[1] == number - 1 and tag in items[-1]:
            run[1] = number
        else:
            items.append({tag: (run := [number, number])})
    return items


def to_node(tree: Tree, message: Callable[[int], Node | None] = lambda _: None) -> Node:
    """Convert a tree, looking messages up by number. A message that has been erased is left out of its list."""
    if isinstance(tree, list):
        nodes = list(items_of(tree, message))
        has_gaps = any(node is MISSING for node in nodes)
        return [node for slot in repair_tool_pairs(nodes) for node in slot] if has_gaps else nodes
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
    """The nodes of a list, with MISSING for each message that has been erased."""
    for item in tree:
        if isinstance(item, dict) and "$messages" in item:
            first, last = item["$messages"]
            yield from (MISSING if node is None else node for node in map(message, range(first, last + 1)))
        elif isinstance(item, dict) and "$dumped" in item:
            first, last = item["$dumped"]
            yield from (fields_of(node) or MISSING for node in map(message, range(first, last + 1)))
        else:
            yield to_node(item, message)


def is_message_range(item: Tree) -> bool:
    return isinstance(item, dict) and ("$messages" in item or "$dumped" in item)


def message_numbers(tree: Tree) -> list[int] | None:
    """The numbers of the messages in a list, or None if the tree holds anything else."""
    if not isinstance(tree, list) or not all(isinstance(item, dict) and "$messages" in item for item in tree):
        return None
    return [number for item in tree for number in range(item["$messages"][0], item["$messages"][1] + 1)]


def _numbered(nodes: Iterable[Node], number_of: Numbering) -> Iterator[tuple[int | None, Node]]:
    number = None
    for node in nodes:
        message = as_object(node) if is_dumped(node) else node
        yield (number := number_of(message, (number or 0) + 1)), node


def _hashable(key: Node) -> Node:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def as_message(tree: Tree) -> NewMessage | None:
    """The tree as a message that the rest of deedlog can read, or None. Its metadata lets `message_tree` undo this."""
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


def message_tree(message: dict[str, Any], about: dict[str, Any]) -> Tree:
    if (rest := about.get("object")) is None:
        return message
    return {"$ext": EXT_PYDANTIC_V2, "of": [*rest[:2], rest[2] | {"content": message["content"]}, *rest[3:]]}
