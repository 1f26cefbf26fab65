"""Expiry: what forgetting by age takes.

Content expires if it was recorded, or said, before the cutoff. What only makes sense whole expires once all of it has:
a conversation with its runs and its graph's state, a run, an effect or a reply. A conversation that is still in use
loses its old messages one by one. Nothing under a hold expires, and nor does work that is not finished.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from deedlog.archives.archiver import said_us
from deedlog.archives.holds import Holds
from deedlog.erasure.body_fetcher import BodyFetcher
from deedlog.erasure.postings import names_in
from deedlog.events import codec
from deedlog.events.codec import is_business, stream_kind
from deedlog.events.envelope import Entry
from deedlog.events.log_events import HoldBody
from deedlog.events.ports import PAGE_EVENTS
from deedlog.events.ranges import Ranges
from deedlog.projections.effect_state import EFFECTS, UNFINISHED
from deedlog.projections.retention_state import Erasure
from deedlog.projections.run_state import EXECUTION_VIEW, OPEN, RUNS
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.stored_views import Views


class Expired(Struct, frozen=True):
    """The streams of the conversations that expire whole, and the other events that do.

    `is_spared` tells the events that have to stay even if they were made from those. It holds for as long as the
    streams in `versions` do not change.
    """

    conversations: set[bytes]
    events: Ranges
    is_spared: Callable[[Entry], bool]
    versions: dict[bytes, int]


def find_expired(erasure: Erasure, views: Views, fetcher: BodyFetcher, progress: Progress | None) -> Expired:
    """Reads every event that has not been erased, since a message's own time can be any."""
    reader, cutoff_us = views.reader, int.from_bytes(bytes.fromhex(erasure.subject), signed=True)
    holds, digest = Holds(reader), lru_cache(4096)(reader.stream_id)
    in_use = {*filter(None, holds.conversations()), *_unfinished_work(views)}
    conversation_of: dict[bytes, bytes] = {}
    alone, whole, named = list[int](), dict[bytes, int](), set[bytes]()
    for entry in _unerased(reader, fetcher.retention.erased, progress):
        retention = codec.retention_of(entry)
        if retention.belongs_to == "log" or issubclass(codec.BODY_TYPES.get(entry.type, HoldBody), HoldBody):
            continue
        conversation = entry.stream if (is_own := stream_kind(entry) == "conversation") else None
        if conversation is None and codec.body_is_intact(entry) and (name := names_in(entry.body or b"").conversation):
            conversation = digest("conversation", name)
        if conversation and retention.belongs_to == "conversation":
            conversation_of[entry.stream] = conversation
        if erasure.keeps_effects and is_business(entry):
            continue
        named.update(filter(None, [conversation]))
        if entry.time_us > cutoff_us and said_us(fetcher.with_body(entry)) > cutoff_us:
            in_use.update(filter(None, [entry.stream, conversation]))
        elif retention.erased == "with_stream":
            whole.setdefault(entry.stream, entry.seq)
        elif retention.erased == "alone" and (is_own or conversation not in holds.conversations()):
            alone.append(entry.seq)  # `is_spared` sees to held messages. A fact stays with its held conversation.
    in_use |= {conversation for stream, conversation in conversation_of.items() if stream in in_use}

    def is_spared(entry: Entry) -> bool:
        if holds.in_force and codec.retention_of(entry).erased == "with_stream":
            entry = reader.bare.read_stream(entry.stream, limit=1)[0]  # A hold on any of its events is one on this.
        return holds.protect(entry)

    events = Ranges.of([*alone, *(seq for stream, seq in whole.items() if stream not in in_use)])
    return Expired(named - in_use, events, is_spared, holds.versions)


def _unerased(reader: Reader, erased: Ranges, progress: Progress | None) -> Iterator[Entry]:
    end = reader.head().seq
    for count, entry in enumerate(entries_in(reader.bare, Ranges([(1, end)]) - erased), 1):
        yield entry
        if progress and not count % PAGE_EVENTS:
            progress(entry.seq, end)


def _unfinished_work(views: Views) -> Iterable[bytes]:
    """The streams of the effects that are waiting or in doubt, of their runs, and of the runs that workers owe."""
    stream_id = views.reader.stream_id
    for effect in views.states(EXECUTION_VIEW, EFFECTS, UNFINISHED):
        yield stream_id("effect", effect.key)
        yield from [stream_id("run", effect.run)] if effect.run else []
    yield from (stream_id("run", run.id) for run in views.states(EXECUTION_VIEW, RUNS, OPEN) if run.workflow)
