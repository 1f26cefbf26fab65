"""Whether an event was made from others that are being erased: a summary, a context, a pin, a fact."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Sequence
from functools import lru_cache

from deedlog.events import bodies, codec, sessions
from deedlog.events.envelope import Entry
from deedlog.events.ranges import Ranges
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

TOLD = (bodies.MessageAdded.TYPE, bodies.SummaryAdded.TYPE)
WITH_SOURCES = {name for name, body in codec.BODY_TYPES.items() if "sources" in body.__struct_fields__}
_OF_SESSIONS = (sessions.SessionCompacted.TYPE, sessions.AgentPaused.TYPE, sessions.AgentFinished.TYPE)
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
            case sessions.SessionCompacted():
                return self._covers(body.conversation, [(body.after + 1, entry.seq)])
            case sessions.AgentSaved():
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
