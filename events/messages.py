"""The one place that reads role, text and tool calls out of a message, whatever its shape.

It knows OpenAI chat messages, OpenAI Responses items, Anthropic messages and pi's. It never
raises: a shape that it does not know has no text and no calls.
"""

import json
from typing import Any

from msgspec import Struct

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")

_CALL_BLOCKS = ("tool_use", "toolCall")


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: Any


def role(message: Message) -> str:
    """Whatever only carries results counts as "tool", even an Anthropic message from the "user"."""
    stated = message.get("role")
    if stated in ("tool", "toolResult", "function"):
        return "tool"
    if isinstance(stated, str):
        blocks = _blocks(message)
        only_results = blocks and all(block.get("type") == "tool_result" for block in blocks)
        return "tool" if only_results else stated
    shape = _string(message.get("type"))
    if shape.endswith("_output"):
        return "tool"
    return "assistant" if shape.endswith("_call") or shape == "reasoning" else "unknown"


def text(message: Message) -> str:
    return _text_of(message.get("content", message.get("output")))


def calls(message: Message) -> list[Call]:
    found = []
    for item in _objects(message.get("tool_calls")):
        inner = item.get("function", item.get("custom"))
        found.append(_call(item.get("id"), inner if isinstance(inner, dict) else item))
    if isinstance(legacy := message.get("function_call"), dict):
        found.append(_call(legacy.get("name"), legacy))
    if "call_id" in message and _string(message.get("type")).endswith("_call"):
        found.append(_call(message["call_id"], message))
    found += [_call(block.get("id"), block) for block in _blocks(message) if block.get("type") in _CALL_BLOCKS]
    return found


def answered_ids(message: Message) -> list[str]:
    """The ids of the calls that this message holds results for."""
    for field in ("tool_call_id", "toolCallId"):
        if message.get(field) is not None:
            return [_string(message[field])]
    if message.get("role") == "function":
        return [_string(message.get("name"))]
    if "call_id" in message and _string(message.get("type")).endswith("_output"):
        return [_string(message["call_id"])]
    return [_string(b.get("tool_use_id")) for b in _blocks(message) if b.get("type") == "tool_result"]


def uses_tools(message: Message) -> bool:
    if len(message) == 2 and "role" in message and isinstance(message.get("content"), str):
        return False  # The commonest shape by far, and rebuilding asks about every message.
    return bool(calls(message) or answered_ids(message))


def arguments_of(call: Call) -> Any:
    """Some APIs give them as JSON in a string, which may be broken."""
    try:
        return json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments
    except (ValueError, RecursionError):
        return call.arguments


def all_words(message: Message) -> str:
    """Everything in it that a model can read: text, thinking and the arguments of calls."""
    thoughts = (_text_of(block.get("thinking")) for block in _blocks(message))
    arguments = (json.dumps(arguments_of(call), ensure_ascii=False) for call in calls(message))
    return "\n".join((text(message), *thoughts, _text_of(message.get("summary")), *arguments))


def kind(message: Message) -> str:
    return "tool_call" if calls(message) else "tool_result" if answered_ids(message) else "text"


def well_formed(value: Any) -> Any:
    """Joins the halves of a surrogate pair, and replaces a lone one, which no model's API accepts."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return [well_formed(item) for item in value] if isinstance(value, list) else value


def _call(call_id: object, fields: Message) -> Call:
    name = _string(fields.get("name")) or _string(fields.get("type"))
    return Call(_string(call_id), name, fields.get("arguments", fields.get("input")))


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        return _text_of(content.get("text", content.get("content")))
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    return ""


def _blocks(message: Message) -> list[Message]:
    return _objects(message.get("content"))


def _objects(items: object) -> list[Message]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _string(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""
