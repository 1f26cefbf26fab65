"""A conversation's lineage: the events that it shares with its ancestors, followed by its own.

A fork's first event points at the last event that it shares. Sequence numbers only grow along a lineage, so they order
it, and nothing that an ancestor appends later can enter it.

A rewind is an event by which a conversation goes back. From the rewind's offset on, the newest messages and notes are
"abandoned": still in the log, but out of the history. Rewinds are written under numbered keys, so a reader finds them
without reading the conversation.
"""

from collections.abc import Iterator
from itertools import count, islice

from msgspec import Struct

from deedlog.events import codec
from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationForked, ConversationRewound, MessageAdded, owner_of
from deedlog.events.envelope import Entry
from deedlog.events.errors import Erased, NotFound
from deedlog.events.limits import MAX_SEQ
from deedlog.events.messages import Message
from deedlog.events.ports import PAGE_EVENTS
from deedlog.events.ranges import Ranges
from deedlog.replay.message_bodies import messages_in
from deedlog.replay.reader import Reader, Unseal, keep_masks


class Segment(Struct, frozen=True):
    """The part of one conversation that is in a lineage."""

    name: str
    stream: bytes
    upto_version: int = MAX_SEQ
    upto_seq: int = MAX_SEQ


class Lineage:
    """Reads one conversation's history.

    Erased events are left out, and each one that a read meets goes in `skipped`.
    """

    def __init__(self, reader: Reader, name: str, skipped: set[int] | None = None) -> None:
        self.reader = reader
        self.skipped = set() if skipped is None else skipped
        self.name = name
        self.stream = reader.stream_id("conversation", name)
        # Origins never change, so what has been found of them is kept.
        self._parents: dict[bytes, Segment | None] = {}
        self._rewinds: dict[bytes, list[Event]] = {}
        self._abandoned: dict[Segment, Ranges] = {}  # Of the segments that cannot grow.

    def at(self, offset: int) -> "Lineage":
        fixed = Lineage(self.reader.at(offset), self.name, self.skipped)
        # Only what has begun is in there, and a fork's origin is older than the fork.
        fixed._parents = self._parents if fixed.reader.version(self.stream) else {}
        fixed._rewinds = self._rewinds
        return fixed

    def forget_origins(self) -> None:
        """Drops the cached parents and rewinds. Call it after an erasure, since the name may have been used again."""
        self._parents, self._rewinds, self._abandoned = {}, {}, {}

    def segments(self) -> Iterator[Segment]:
        """The conversation's own segment, and then its ancestors', which are looked up only when they are reached."""
        segment: Segment | None = Segment(self.name, self.stream)
        while segment is not None:
            yield segment
            segment = self._parent_of(segment)

    def abandoned(self, since: int = 0) -> Ranges:
        """The events that rewinds have taken out of the history. Those before `since` may be left out."""
        found = Ranges()
        for segment in self.segments():
            if segment.upto_seq < since:
                break
            found = found | more if (more := self._abandoned_in(segment)) else found
        return found

    def first_own_event(self) -> Event | None:
        return next((e for e in self.reader.stream(self.stream, first_page=1) if type(e.body) is not Removed), None)

    def owner(self) -> str | None:
        """The user who owns the conversation. None if it is shared, or has not begun."""
        return owner_of(first.body) if (first := self.first_own_event()) else None

    def own_events(self) -> Iterator[Event]:
        return self._unerased(self.reader.stream(self.stream))

    def oldest_first(self, after: Event | None = None, expecting: int = PAGE_EVENTS) -> Iterator[Event]:
        abandoned = self.abandoned(after.seq if after else 0)
        for event in self.with_abandoned(after, expecting):
            if type(event.body) is ConversationRewound and after is None and abandoned_by(event) - abandoned:
                return  # It was rewound during this read, and what follows does not belong to what has been read.
            if not abandoned or event.seq not in abandoned:
                yield event

    def with_abandoned(self, after: Event | None = None, expecting: int = PAGE_EVENTS) -> Iterator[Event]:
        """Like `oldest_first`, but abandoned events are included."""
        later = []
        for segment in self.segments():
            later.append(segment)
            if after is not None and segment.stream == after.stream:
                break
        for segment in reversed(later):
            start = after.version if after is not None and segment.stream == after.stream else 0
            yield from self._unerased(self.reader.stream(segment.stream, start, expecting, segment.upto_version))

    def newest_first(self, expecting: int, start: Event | None = None) -> Iterator[Event]:
        """From the newest event, or from `start` itself."""
        abandoned = self.abandoned(start.seq) if start else Ranges()
        yield from _not_abandoned(self.back_with_abandoned(expecting, start), abandoned)

    def newest_messages(self, limit: int) -> list[Message]:
        """The newest `limit` messages, oldest first."""
        found, _, older = self.closing_messages(limit)
        rest = (event.body.message for event in older if isinstance(event.body, MessageAdded))
        return [*found, *islice(rest, limit - len(found))][::-1]

    def closing_messages(
        self, limit: int, upto_version: int = MAX_SEQ, unseal: Unseal = keep_masks
    ) -> tuple[list[Message], list[int], Iterator[Event]]:
        """Up to `limit` of the messages that follow every other event, their stored sizes, and the older events.

        All three go from the newest back. Most conversations end in a long series of nothing but messages. No rewind
        comes after those, so they are all in the history, and reading them needs no envelopes.
        """
        found, sizes, version = list[Message](), list[int](), upto_version
        for bodies, before in self.reader.newest_bodies(self.stream, MessageAdded, limit, upto_version):
            found += messages_in(bodies, unseal)
            sizes += map(len, bodies)
            version = before
        expecting = limit - len(found)
        older = (
            event
            for segment in self.segments()
            for event in self.reader.stream_newest_first(
                segment.stream, expecting, version if segment.stream == self.stream else segment.upto_version
            )
        )
        return found, sizes, _not_abandoned(self._unerased(older), Ranges())

    def back_with_abandoned(self, expecting: int, start: Event | None) -> Iterator[Event]:
        for segment in self.segments():
            if start is None:
                upto_version = segment.upto_version
            elif segment.stream == start.stream:
                upto_version, start = start.version, None
            else:
                continue
            yield from self._unerased(self.reader.stream_newest_first(segment.stream, expecting, upto_version))

    def find(self, seq: int) -> Event | None:
        """The event with that sequence number, if it is in this lineage."""
        event = self.place(seq)
        return None if event is None or type(event.body) is Removed or seq in self.abandoned(seq) else event

    def place(self, seq: int) -> Event | None:
        """Like `find`, but an erased or abandoned event is found too."""
        if (entry := self.reader.entry(seq)) is not None:
            for segment in self.segments():
                if seq > segment.upto_seq:
                    break
                if segment.stream == entry.stream:
                    return codec.decode(entry)
        return None

    def erased(self, first: int = 1, last: int = MAX_SEQ) -> Iterator[int]:
        """The erased events in that range, newest first."""
        for segment in self.segments() if self.reader.erasures() else ():
            for event in self.reader.stream_newest_first(segment.stream, 256, segment.upto_version):
                if event.seq < first:
                    return
                if event.seq <= last and type(event.body) is Removed:
                    yield event.seq

    def message(self, seq: int) -> Event:
        """The message at `seq`. Raises if it was erased, or is not in this history."""
        event = self.place(seq) if type(seq) is int else None
        if event is not None and type(event.body) is Removed:
            raise Erased(f"Event {seq} of {self.name!r} has been erased. Nothing was written.")
        if event is None or not isinstance(event.body, MessageAdded) or seq in self.abandoned(seq):
            raise NotFound(f"Event {seq!r:.40} is not a message of {self.name!r}. Nothing was written.")
        return event

    def _abandoned_in(self, segment: Segment) -> Ranges:
        if (found := self._abandoned.get(segment)) is None:
            known, upto = self._rewinds.get(segment.stream, []), min(segment.upto_seq, self.reader.upto)
            self._rewinds[segment.stream] = known = [*known, *read_rewinds(self.reader, segment.stream, len(known))]
            found = Ranges.union(abandoned_by(each) for each in known if each.seq <= upto)
            if upto < MAX_SEQ:
                self._abandoned[segment] = found
        return found

    def _parent_of(self, segment: Segment) -> Segment | None:
        if segment.stream not in self._parents:
            # A fork's first event is never purged, so no archive is needed to find that this is none.
            first = self.reader.bare.read_stream(segment.stream, upto=self.reader.upto, limit=1)
            if not first:
                return None
            parent, is_fork = None, first[0].type == ConversationForked.TYPE
            body = next(self.reader.stream(segment.stream, first_page=1)).body if is_fork else None
            if isinstance(body, ConversationForked) and body.at:
                parent = Segment(
                    body.parent, self.reader.stream_id("conversation", body.parent), body.at_version, body.at
                )
            self._parents[segment.stream] = parent
        return self._parents[segment.stream]

    def _unerased(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            if type(event.body) is Removed:
                self.skipped.add(event.seq)
            else:
                yield event


def _not_abandoned(newest_first: Iterator[Event], abandoned: Ranges) -> Iterator[Event]:
    for event in newest_first:
        if type(event.body) is ConversationRewound:
            abandoned |= abandoned_by(event)
        if not abandoned.pairs or event.seq not in abandoned:
            yield event


def rewind_key(number: int) -> str:
    """The key of a numbered rewind, in the stored format. The NUL keeps it apart from programs' own keys."""
    return f"\0rewind-{number}"


def read_rewinds(reader: Reader, stream: bytes, known: int = 0) -> Iterator[Event]:
    """The rewinds after the first `known`, oldest first, whatever the offset. They may be erased but never purged."""
    for number in count(known + 1):
        if (entry := reader.bare.find_key(stream, reader.log.identity.key_digest(stream, rewind_key(number)))) is None:
            return
        yield codec.decode(entry)


def abandoned_by(event: Event) -> Ranges:
    return Ranges(event.body.abandons if type(event.body) is ConversationRewound else ())


def original_of(reader: Reader, entry: Entry) -> Entry:
    """The event that `entry` repeats, or else `entry` itself. Only a conversation that was rewound has repeats."""
    whole = reader.entry(entry.seq) if any(read_rewinds(reader, entry.stream)) else None
    seq = getattr(codec.decode(whole).body, "repeats", None) if whole else None
    return (reader.envelope(seq) if seq else None) or entry


def adopted_by(reader: Reader, stream: bytes) -> Ranges:
    """If the stream is a fork that a rewind made, the abandoned events that count as the fork's own."""
    first = reader.bare.read_stream(stream, limit=1)
    is_fork = first and first[0].type == ConversationForked.TYPE and codec.body_is_intact(first[0])
    return Ranges(getattr(codec.decode(first[0]).body, "holds", ()) if is_fork else ())
