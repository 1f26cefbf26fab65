"""Which bodies are archived, and which of those a hold keeps in the log."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from deedlog.events import bodies, codec, sessions
from deedlog.events.clock import to_us
from deedlog.events.custody import WHOLE_LOG, HoldBody, HoldPlaced
from deedlog.events.envelope import Entry
from deedlog.events.graphs import GraphCheckpointed, GraphWritten
from deedlog.replay import carrying
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Progress, Reader

# Content alone. Effects, approvals, forks and the events that locate an archive always stay.
_SAID = (bodies.MessageAdded.TYPE, bodies.NoteAdded.TYPE, bodies.SummaryAdded.TYPE)
_OF_AGENTS = (sessions.AgentPaused.TYPE, sessions.AgentFinished.TYPE)
_OF_RUNS = (bodies.StepCompleted.TYPE, bodies.RunCheckpointed.TYPE, *_OF_AGENTS)
_ENDS = (bodies.RunEnded.TYPE, sessions.AgentFinished.TYPE)
_CONTENT = frozenset((*_SAID, *_OF_RUNS, bodies.ReplyChunk.TYPE))
_BEGIN_WORK = (
    bodies.RunStarted,
    bodies.ReplyStarted,
    sessions.AgentBegun,
    bodies.EffectBody,
    GraphCheckpointed,
    GraphWritten,
)


class Hold(Struct, frozen=True):
    conversation: str
    by: str
    reason: str | None
    seq: int
    time: datetime


class Owners:
    """Tells the conversation of a piece of content from envelopes and from events that are never purged."""

    def __init__(self, reader: Reader) -> None:
        self._reader = Reader(reader.bare)
        self._of_stream = lru_cache(10_000)(self._look_up)
        self.has_ended = lru_cache(10_000)(self._has_ended)

    def stream_of_conversation(self, entry: Entry) -> bytes | None:
        return entry.stream if entry.type in _SAID else self._of_stream(entry.stream)

    def _look_up(self, stream: bytes) -> bytes | None:
        first = next(self._reader.stream(stream, first_page=1)).body
        name = getattr(first, "conversation", None) if isinstance(first, _BEGIN_WORK) else None
        return None if name is None else self._reader.stream_id("conversation", name)

    def _has_ended(self, run: bytes) -> bool:
        return self._reader.log.read_stream(run, limit=1, newest_first=True)[0].type in _ENDS


def content(
    reader: Reader, until: datetime | None, conversation: str | None, progress: Progress | None
) -> Iterator[Entry]:
    """The entries whose bodies are still in the log, and which are of that conversation and no newer than `until`."""
    owners, end = Owners(reader), reader.head().seq
    wanted = None if conversation is None else reader.stream_id("conversation", conversation)
    until_us = None if until is None else to_us(until)
    for page in carrying.pages(reader.bare, 0, end):
        for entry in page:
            if entry.body is None or entry.type not in _CONTENT:
                continue
            if not codec.body_is_intact(entry):
                raise codec.damaged(entry.seq)
            is_old = until_us is None or _said_us(entry) <= until_us
            is_wanted = is_old and (wanted is None or owners.stream_of_conversation(entry) == wanted)
            if is_wanted and (entry.type not in _OF_RUNS or owners.has_ended(entry.stream)):
                yield entry
        if progress:
            progress(page[-1].seq, end)


def _said_us(entry: Entry) -> int:
    said = getattr(codec.decode(entry).body, "time", None) if b'"time":' in (entry.body or b"") else None
    return entry.time_us if said is None else to_us(said)


class Holds:
    """As they are now. A purge expects `versions`, so that a hold placed meanwhile stops it."""

    def __init__(self, reader: Reader, owners: Owners | None = None) -> None:
        stream, version = reader.stream_id("hold", WHOLE_LOG), 0
        self.standing: dict[str, Hold] = {}
        for event in reader.stream(stream):
            version = event.version
            if isinstance(body := event.body, HoldPlaced):
                self.standing[body.conversation] = Hold(body.conversation, body.by, body.reason, event.seq, event.time)
            elif isinstance(body, HoldBody):
                self.standing.pop(body.conversation, None)
        self.versions = {stream: version}
        self._owners = owners or Owners(reader)
        # A fork's history includes what it shares with its ancestors.
        self._held_upto: dict[bytes | None, dict[str, int]] = {}
        for name in self.standing:
            for segment in Lineage(reader, name).segments():
                self._held_upto.setdefault(segment.stream, {})[name] = segment.upto_seq

    def on(self, entry: Entry) -> list[str]:
        """The conversations whose holds keep this event."""
        upto = self._held_upto.get(self._owners.stream_of_conversation(entry), {}) if self._held_upto else {}
        return [name for name, last in upto.items() if entry.seq <= last]

    def protect(self, entry: Entry) -> bool:
        return bool(self.on(entry))
