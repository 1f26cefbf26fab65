"""Finding the events that were made from others that are being erased."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from deedlog.events import codec, conversation_events, values
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.envelope import Entry
from deedlog.events.framework_events import INPUT, OF_GRAPH, GraphWritten
from deedlog.events.ranges import Ranges
from deedlog.events.retention import Retention
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader


def graph_events_holding(added: MessageAdded, thread: Iterable[Entry]) -> Iterator[Entry]:
    """The events of a LangGraph thread that hold a copy of a message.

    A checkpoint only refers to a message, but the input and the writes that brought it hold it whole.
    """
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
    """Whether this write is where the message came from. There it may have had any form, such as a bare string."""
    is_a_channels_value = written.task is None and INPUT not in written.writes[0][1]
    return not is_a_channels_value and [written.namespace, written.checkpoint] == about.get("after")


def _holds(tree: object, fields: dict[str, Any]) -> bool:
    """Whether a tree holds the message. A write can come before the checkpoint that stores it, or again in a replay."""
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


def lost_origin(reader: Reader, conversation: str) -> int | None:
    """The erased event by which the oldest known ancestor of a conversation began as a fork, if there is one."""
    *_, oldest = Lineage(reader, conversation).segments()
    (origin,) = reader.bare.read_stream(oldest.stream, limit=1)
    return origin.seq if origin.type == conversation_events.ConversationForked.TYPE and origin.body is None else None


class Derivations:
    """Tells whether an event was made from others that an erasure takes, such as a summary from its messages.

    It has to be told of each event that goes before it is asked about any later one.
    """

    def __init__(self, reader: Reader, is_gone: Callable[[int], bool], *, takes_doubtful: bool) -> None:
        self._reader, self._is_gone, self._takes_doubtful = reader, is_gone, takes_doubtful
        self._messages: dict[bytes, list[int]] = {}
        self._stream_of: dict[int, bytes] = {}
        self._segments = lru_cache(4096)(lambda conversation: list(Lineage(reader, conversation).segments()))

    def note_gone(self, entry: Entry) -> None:
        if codec.retention_of(entry).is_message:
            insort(self._messages.setdefault(entry.stream, []), entry.seq)
            self._stream_of[entry.seq] = entry.stream

    def note_applied(self, erased: Ranges) -> None:
        """Stop tracking what an earlier erasure removed. Later summaries were checked against it when written."""
        for stream in {self._stream_of.pop(seq) for seq in erased if seq in self._stream_of}:
            if left := [seq for seq in self._messages.pop(stream) if seq not in erased]:
                self._messages[stream] = left

    def may_rest_on_messages(self, retention: Retention) -> bool:
        """Whether an event of this kind could be made from a message that is gone."""
        return bool(self._messages) and retention.made_from == "messages"

    def is_derived(self, entry: Entry, retention: Retention, data: bytes) -> bool:
        """Whether the entry, whose body is `data`, was made from an event that is gone."""
        if retention.made_from != "events" and not self.may_rest_on_messages(retention):
            return False
        body = codec.decode_body(entry.type, entry.schema, data)
        ranges = body.made_from(entry.seq)
        if retention.made_from == "events":
            return any(map(self._is_gone, Ranges(ranges)))
        is_covered = self._covers(getattr(body, "conversation", ""), ranges)
        return is_covered or (isinstance(body, conversation_events.SummaryAdded) and self._may_cover(body))

    def _may_cover(self, summary: conversation_events.SummaryAdded) -> bool:
        """Once a fork's origin is erased, nothing says whose messages its summary stood for. In doubt it goes."""
        if not self._takes_doubtful or (origin := lost_origin(self._reader, summary.conversation)) is None:
            return False
        last = min(summary.last, origin)
        return any(bisect_left(gone, summary.first) < bisect_right(gone, last) for gone in self._messages.values())

    def _covers(self, conversation: str, ranges: Sequence[tuple[int, int]]) -> bool:
        for segment in self._segments(conversation):
            gone = self._messages.get(segment.stream, [])
            for first, last in ranges if gone else ():
                if (index := bisect_left(gone, first)) < len(gone) and gone[index] <= min(last, segment.upto_seq):
                    return True
        return False
