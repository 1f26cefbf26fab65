"""Rewinds: the events by which a conversation goes back, and abandons its newest messages and notes.

A conversation's rewinds are written under numbered keys, so a reader finds them without reading the conversation.
"""

from collections.abc import Iterator
from itertools import count

from deedlog.events import codec
from deedlog.events.bodies import ConversationForked, ConversationRewound
from deedlog.events.envelope import Entry
from deedlog.events.event import Event
from deedlog.events.ranges import Ranges
from deedlog.replay.reader import Reader


def key_of(number: int) -> str:
    """Part of the stored format. The NUL keeps it apart from the keys that programs choose."""
    return f"\0rewind-{number}"


def read(reader: Reader, stream: bytes, known: int = 0) -> Iterator[Event]:
    """Those after the first `known`, oldest first and at any offset. They are never purged, but may be erased."""
    for number in count(known + 1):
        if (entry := reader.bare.find_key(stream, reader.log.identity.key_digest(stream, key_of(number)))) is None:
            return
        yield codec.decode(entry)


def abandoned_by(event: Event) -> Ranges:
    return Ranges(event.body.abandons if type(event.body) is ConversationRewound else ())


def original_of(reader: Reader, entry: Entry) -> Entry:
    """The event that this one repeats, or else itself. Only a conversation that was rewound has repeats."""
    whole = reader.entry(entry.seq) if any(read(reader, entry.stream)) else None
    seq = getattr(codec.decode(whole).body, "repeats", None) if whole else None
    return (reader.envelope(seq) if seq else None) or entry


def held_by(reader: Reader, stream: bytes) -> Ranges:
    """If that conversation is a fork that a rewind made, the abandoned events that count as its own."""
    first = reader.bare.read_stream(stream, limit=1)
    is_fork = first and first[0].type == ConversationForked.TYPE and codec.body_is_intact(first[0])
    return Ranges(getattr(codec.decode(first[0]).body, "holds", ()) if is_fork else ())
