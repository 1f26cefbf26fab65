"""What a graph's events hold of a message that is erased."""

from collections.abc import Iterable, Iterator

from deedlog.events import codec, values
from deedlog.events.bodies import MessageAdded
from deedlog.events.envelope import Entry
from deedlog.events.graphs import OF_GRAPH, GraphWritten


def holding(added: MessageAdded, thread: Iterable[Entry]) -> Iterator[Entry]:
    """A graph's state refers to a message, but the input and the writes that brought it hold it whole."""
    if not isinstance(about := (added.metadata or {}).get(OF_GRAPH), dict):
        return
    content = None if added.message.get("tool_calls") else added.message.get("content")
    text = values.encode(content)[1:-1] if isinstance(content, str) else b""
    for entry in thread:
        if entry.type == GraphWritten.TYPE and entry.body is not None and text in entry.body:
            written = codec.decode(entry).body
            if isinstance(written, GraphWritten) and [written.namespace, written.checkpoint] == about.get("after"):
                yield entry
