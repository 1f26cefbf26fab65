"""A model's API refuses a tool call without its result, and a result without its call. An erasure can leave either."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import ToolMessage
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import shapes

MISSING = object()  # Where a message has been erased.
ERASED = "[erased]"
_ID = "deedlog-erased-"


def paired(nodes: Iterable[Any]) -> list[list[Any]]:
    """What stands in the place of each: itself, nothing, or results in place of those that were erased."""
    places: list[list[Any]] = []
    gaps: list[list[Any]] = []
    asking, unanswered = None, list[str]()

    def close() -> None:
        for index, call in enumerate(unanswered if gaps else ()):
            gaps[min(index, len(gaps) - 1)].append(_stand_in(asking, call))
        gaps.clear()

    for node in nodes:
        place: list[Any] = []
        places.append(place)
        if node is MISSING:
            gaps.append(place)
        elif not isinstance(answered := (fields := shapes.fields_of(node)).get("tool_call_id"), str):
            close()
            asking, unanswered = node, _calls(fields)
            place.append(node)
        elif answered in unanswered:
            unanswered.remove(answered)
            place.append(node)
        elif not gaps:
            place.append(node)  # No erasure made it so.
    close()
    return places


def is_stand_in(node: object) -> bool:
    if isinstance(node, Ext):
        return _ID.encode() in bytes(node.data) and str(shapes.fields_of(node).get("id")).startswith(_ID)
    return isinstance(node, dict) and node.get("role") == "tool" and node.get("content") == ERASED


def _calls(fields: dict[str, Any]) -> list[str]:
    calls = fields.get("tool_calls")
    found = (each.get("id") for each in calls if isinstance(each, dict)) if isinstance(calls, list) else ()
    return [each for each in found if isinstance(each, str)]


def _stand_in(asking: object, call: str) -> Any:
    """In the form of the message that asked."""
    if isinstance(asking, dict) and not shapes.is_dumped(asking):
        return {"role": "tool", "tool_call_id": call, "content": ERASED}
    id = f"{_ID}{shapes.fields_of(asking).get('id')}-{call}"
    fields = ToolMessage(ERASED, tool_call_id=call, id=id).model_dump()
    return shapes.as_object(fields) if isinstance(asking, Ext) else fields
