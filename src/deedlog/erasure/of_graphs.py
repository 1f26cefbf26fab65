"""What a graph's events hold of a message that is erased."""

from collections.abc import Iterable, Iterator
from typing import Any

from deedlog.events import codec, values
from deedlog.events.bodies import MessageAdded
from deedlog.events.envelope import Entry
from deedlog.events.graphs import INPUT, OF_GRAPH, GraphWritten


def holding(added: MessageAdded, thread: Iterable[Entry]) -> Iterator[Entry]:
    """A graph's state refers to a message, but the input and the writes that brought it hold it whole."""
    if not isinstance(about := (added.metadata or {}).get(OF_GRAPH), dict):
        return
    content = None if added.message.get("tool_calls") else added.message.get("content")
    text = values.encode(content)[1:-1] if isinstance(content, str) else b""
    fields = about["object"][2] | {"content": added.message.get("content")} if "object" in about else added.message
    for entry in thread:
        if entry.type == GraphWritten.TYPE and entry.body is not None and text in entry.body:
            written = codec.decode(entry).body
            if isinstance(written, GraphWritten) and (_brought(written, about) or _holds(written.writes, fields)):
                yield entry


def _brought(written: GraphWritten, about: dict[str, Any]) -> bool:
    """There it may have been in any form, such as a bare string."""
    is_a_channels_value = written.task is None and INPUT not in written.writes[0][1]
    return not is_a_channels_value and [written.namespace, written.checkpoint] == about.get("after")


def _holds(tree: object, fields: dict[str, Any]) -> bool:
    """A write can arrive before the checkpoint that stores its message, or be made again by a replay."""
    if isinstance(tree, dict):
        is_alike = "content" in tree and tree["content"] == fields.get("content")
        if is_alike and tree.get("id") is not None and tree["id"] == fields.get("id"):
            return True
        # Without an id, a copy cannot be told from an equal message, whose write then goes too.
        calls = fields.get("tool_calls") or []
        if is_alike and tree.get("id") is None and (tree.get("tool_calls") or []) == calls:
            return True
        if isinstance(calls, list) and tree in calls:  # An agent sends each call to its tools by itself.
            return True
        tree = list(tree.values())
    return isinstance(tree, list | tuple) and any(_holds(each, fields) for each in tree)
