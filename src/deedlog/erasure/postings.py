"""Postings: what the subject index records of each event.

A posting leads from a key to a target that may have to be erased with it. A key is the digest of a user or a
conversation, or the id of a stream that something was made from. A conversation's digest is its stream's id too. A
target is a whole stream, or one event of a stream that many users share.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from deedlog.erasure import derivations
from deedlog.erasure.posting_table import Posting
from deedlog.events import codec, values
from deedlog.events.codec import stream_kind
from deedlog.events.conversation_events import ConversationForked, SummaryAdded
from deedlog.events.envelope import ID_BYTES, Entry
from deedlog.events.ranges import Ranges
from deedlog.replay.reader import Reader

# The key of forks whose origin is erased. Nothing says whose messages their summaries stand for.
ORPHANS = b"orphans".ljust(ID_BYTES, b".")


class Names(Struct, frozen=True, gc=False):
    """The fields of any body that say whose it is. Decoding only these is quicker than decoding the body."""

    user: str | None = None
    conversation: str | None = None
    repeats: int | None = None
    shared: bool = False
    author: str | None = None


names_in: Callable[[bytes], Names] = values.decoder(Names)


def stands_alone(entry: Entry) -> bool:
    """Whether an event can be judged without the rest of its stream."""
    retention = codec.retention_of(entry)
    is_tied = retention.erased == "with_stream" or retention.is_message or stream_kind(entry) == "conversation"
    return retention.belongs_to == "user" and not is_tied


def seq_of(target: bytes) -> int | None:
    """The event that a target names, or None if it is a stream's id. No digest begins with so many zeros."""
    return None if any(target[:10]) else int.from_bytes(target)


class PostingMaker:
    """Makes the postings of events. It remembers what it has read, so use one only between two erasures."""

    def __init__(self, reader: Reader) -> None:
        self._bare = Reader(reader.bare)
        self._digest = lru_cache(4096)(reader.log.identity.stream)
        self._streams: dict[int, bytes] = {}
        self._stands_alone: dict[str, bool] = {}
        self._is_orphan = lru_cache(4096)(lambda name: derivations.lost_origin(self._bare, name) is not None)

    def postings(self, entries: Iterable[Entry]) -> set[Posting]:
        """Entries without a body give none. Raises CorruptLog or NewerFormat if nobody can tell whose one is."""
        found, seen = set[Posting](), set[tuple[bytes, Names]]()
        for entry in entries:
            self._streams[entry.seq] = entry.stream
            retention = codec.retention_of(entry)
            if entry.body is None or retention.belongs_to == "log":
                continue
            if not codec.body_is_intact(entry):
                raise codec.damaged(entry.seq)
            if (is_alone := self._stands_alone.get(entry.type)) is None:
                codec.decode(entry)  # It refuses a type from a later version, whose postings may be others.
                is_alone = self._stands_alone[entry.type] = stands_alone(entry)
            try:
                target, names = entry.seq.to_bytes(ID_BYTES) if is_alone else entry.stream, names_in(entry.body)
            except ValueError:
                raise codec.damaged(entry.seq) from None
            if (target, names) not in seen:
                seen.add((target, names))
                found.update((key, target) for key in self._keys_of(names) if key != target)
            if retention.made_from == "events" or entry.type in (ConversationForked.TYPE, SummaryAdded.TYPE):
                found.update(each for each in self._of_origins(entry, entry.body, target) if each[0] != each[1])
        return found

    def _keys_of(self, names: Names) -> Iterator[bytes]:
        yield from (self._digest("user", name) for name in (names.user, names.author) if name is not None)
        if names.conversation is not None:
            yield self._digest("conversation", names.conversation)
        yield from self._streams_of([names.repeats] if names.repeats else [])

    def _of_origins(self, entry: Entry, data: bytes, target: bytes) -> Iterator[Posting]:
        body = codec.decode_body(entry.type, entry.schema, data)
        if isinstance(body, ConversationForked):
            yield self._digest("conversation", body.parent), target
        elif not isinstance(body, SummaryAdded):
            yield from ((stream, target) for stream in self._streams_of(Ranges(body.made_from(entry.seq))))
        elif self._is_orphan(body.conversation):
            yield ORPHANS, entry.seq.to_bytes(ID_BYTES)

    def _streams_of(self, seqs: Iterable[int]) -> Iterator[bytes]:
        for seq in seqs:
            if stream := self._streams.get(seq):
                yield stream
            elif source := self._bare.envelope(seq):
                yield source.stream
