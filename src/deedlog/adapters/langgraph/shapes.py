"""The forms that a message takes in LangGraph's MessagePack: an object, a plain dict, or an object's fields."""

from typing import Any

import msgspec
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2
from msgspec.msgpack import Ext

_CLASSES = {"human": "HumanMessage", "ai": "AIMessage", "system": "SystemMessage", "tool": "ToolMessage"}


def fields_of(node: object) -> dict[str, Any]:
    """Of an object or a dict. Anything else has none."""
    if isinstance(node, Ext) and node.code == EXT_PYDANTIC_V2:
        node = msgspec.msgpack.decode(node.data)[2]
    return node if isinstance(node, dict) else {}


def is_dumped(node: object) -> bool:
    """Inside a pydantic model, such as a state that is sent on, a message is only its fields."""
    if not isinstance(node, dict) or "additional_kwargs" not in node or "role" in node:
        return False
    return isinstance(kind := node.get("type"), str) and kind in _CLASSES


def as_object(fields: dict[str, Any]) -> Ext:
    """The message that was dumped to these."""
    parts = [f"langchain_core.messages.{fields['type']}", _CLASSES[fields["type"]], fields, "model_validate_json"]
    return Ext(EXT_PYDANTIC_V2, msgspec.msgpack.encode(parts))


def holds_copy(tree: object) -> bool:
    """Whether a message or a tool call is in it whole, and not by number."""
    if isinstance(tree, dict):
        is_message = "content" in tree and ("role" in tree or "additional_kwargs" in tree)
        if is_message or ("id" in tree and ("args" in tree or "function" in tree)):
            return True
        tree = list(tree.values())
    return isinstance(tree, list) and any(map(holds_copy, tree))
