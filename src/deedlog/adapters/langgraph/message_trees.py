"""Between a message in a graph's state and the `message.added` event that stores it."""

import json
from typing import Any

from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2

from deedlog.adapters.langgraph.trees import Tree
from deedlog.events.message_input import NewMessage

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


def tree_of(message: dict[str, Any], about: dict[str, Any]) -> Tree:
    if (rest := about.get("object")) is None:
        return message
    return {"$ext": EXT_PYDANTIC_V2, "of": [*rest[:2], rest[2] | {"content": message["content"]}, *rest[3:]]}
