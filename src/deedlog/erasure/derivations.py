"""Finding the events that were made from others that are being erased."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from deedlog.events import bodies, codec, framework_events, values
from deedlog.events.bodies import MessageAdded
from deedlog.events.envelope import Entry
from deedlog.events.framework_events import INPUT, OF_GRAPH, GraphWritten
from deedlog.events.ranges import Ranges
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

# --- What a graph's events hold of a message that is erased.


def graph_events_holding(added: MessageAdded, thread: Iterable[Entry]) -> Iterator[Entry]:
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


# --- Whether an event was made from others that are being erased: a summary, a context, a pin, a fact.

TOLD = (bodies.MessageAdded.TYPE, bodies.SummaryAdded.TYPE)
WITH_SOURCES = {name for name, body in codec.BODY_TYPES.items() if "sources" in body.__struct_fields__}
_OF_SESSIONS = (
    framework_events.SessionCompacted.TYPE,
    framework_events.AgentPaused.TYPE,
    framework_events.AgentFinished.TYPE,
)
_ABOUT_MESSAGES = (bodies.SummaryAdded.TYPE, bodies.MessagePinned.TYPE, bodies.ContextSupplied.TYPE, *_OF_SESSIONS)


class Derivations:
    """It is told of each event that goes, before it is asked about any later one."""

    def __init__(self, reader: Reader, is_gone: Callable[[int], bool]) -> None:
        self._reader, self._is_gone = reader, is_gone
        self._told: dict[bytes, list[int]] = {}
        self._segments = lru_cache(4096)(lambda conversation: list(Lineage(reader, conversation).segments()))

    def note_gone(self, entry: Entry) -> None:
        if entry.type in TOLD:
            insort(self._told.setdefault(entry.stream, []), entry.seq)

    def note_applied(self, erased: Ranges) -> None:
        """A later summary was checked against this erasure when it was written."""
        self._told = {stream: [seq for seq in told if seq not in erased] for stream, told in self._told.items()}

    def may_rest_on_messages(self, entry: Entry) -> bool:
        return bool(self._told) and entry.type in _ABOUT_MESSAGES

    def is_derived(self, entry: Entry, data: bytes) -> bool:
        if entry.type == bodies.ReplyEnded.TYPE:
            return self._is_gone(entry.seq - 1) and is_completion(codec.decode_body(entry.type, entry.schema, data))
        if entry.type in WITH_SOURCES:
            sources = getattr(codec.decode_body(entry.type, entry.schema, data), "sources", None) or ()
            return any(map(self._is_gone, sources))
        if not self.may_rest_on_messages(entry):
            return False
        match body := codec.decode_body(entry.type, entry.schema, data):
            case bodies.SummaryAdded():
                return self._covers(body.conversation, [(body.first, body.last)]) or self._may_cover(body)
            case bodies.ContextSupplied():
                return self._covers(body.conversation, body.ranges)
            case bodies.MessagePinned():
                return self._is_gone(body.target)
            case framework_events.SessionCompacted():
                return self._covers(body.conversation, [(body.after + 1, entry.seq)])
            case framework_events.AgentSaved():
                return self._covers(body.conversation, [(body.rests_on_from, entry.seq)])
        return False

    def _may_cover(self, summary: bodies.SummaryAdded) -> bool:
        """Once a fork's origin is erased, nothing says whose messages its summary stood for. In doubt it goes."""
        oldest = self._segments(summary.conversation)[-1]
        (origin,) = self._reader.log.read_stream(oldest.stream, limit=1)
        if origin.type != bodies.ConversationForked.TYPE or origin.body is not None:
            return False
        last = min(summary.last, origin.seq)
        return any(bisect_left(told, summary.first) < bisect_right(told, last) for told in self._told.values())

    def _covers(self, conversation: str, ranges: Sequence[tuple[int, int]]) -> bool:
        for segment in self._segments(conversation):
            told = self._told.get(segment.stream, [])
            for first, last in ranges if told else ():
                if (index := bisect_left(told, first)) < len(told) and told[index] <= min(last, segment.upto_seq):
                    return True
        return False


def is_completion(body: bodies.Body | None) -> bool:
    """A completed reply's message is the event just before its end."""
    return isinstance(body, bodies.ReplyEnded) and body.status == "completed"
