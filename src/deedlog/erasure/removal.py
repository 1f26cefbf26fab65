"""Removal: taking the selected bodies out of the log and the views, in commits that keep nobody waiting for long.

A long stream goes in pieces, from its end, so what is left of it is at each moment a state that it once had. The first
commit lists what the later ones will take, because what led to those events may be gone by the time an interrupted
erasure is resumed.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct, field
from msgspec.structs import replace

from deedlog.erasure.body_fetcher import BodyFetcher
from deedlog.erasure.posting_table import Posting
from deedlog.erasure.postings import PostingMaker
from deedlog.erasure.selection import Selected, Selector
from deedlog.erasure.subject_index import SubjectIndex
from deedlog.events import codec, log_events
from deedlog.events.conversation_events import ConversationForked
from deedlog.events.envelope import ID_BYTES, Batch, Conflict
from deedlog.events.errors import VersionConflict, ViewDamaged
from deedlog.events.ports import ViewStore
from deedlog.events.ranges import Ranges
from deedlog.replay import erased_rows
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer

# The number of streams in a commit starts low, and is then adjusted so that a commit takes about this long.
_COMMIT_S, _FIRST_STREAMS, _MOST_STREAMS, _MOST_EVENTS = 0.1, 12, 256, 1000
_PIECE_EVENTS = 1000


class _Commit(Struct):
    """The streams that one commit removes events from or closes, and those events.

    With `is_partial`, it has a piece of one stream, and more of that stream goes later.
    """

    streams: list[bytes] = []
    seqs: list[int] = []
    is_partial: bool = False


class Remover:
    """Removes what a selector has found."""

    def __init__(self, reader: Reader, writer: Writer, views: ViewStore, index: SubjectIndex) -> None:
        self._reader, self._writer, self._views, self._index = reader, writer, views, index

    def remove(
        self, erasure: str, found: Selected, selector: Selector, heed_requests: Callable[[], dict[bytes, int]]
    ) -> None:
        """`heed_requests` gives the versions under which a conversation's owner may be written back."""
        to_fence, left_over = set(found.to_fence), set[Posting]()
        for number, commit in enumerate(self._commits(found)):
            ranges = Ranges.of(commit.seqs)
            applied = log_events.ErasureApplied(erasure=erasure, ranges=ranges.pairs)
            if number == 0:
                later = tuple((found.ranges - ranges).pairs)
                applied = replace(applied, guest_in=tuple(found.guest_in), kept=tuple(found.kept))
                applied = replace(applied, unfinished=tuple(found.unfinished), later=later)
            emptied = () if commit.is_partial else commit.streams
            owners = [found.to_keep_owners[stream] for stream in emptied if stream in found.to_keep_owners]
            drafts = self._writer.prepare([applied, *owners], None, None).drafts
            drafts += (codec.draft(each, log_events.StreamErased()) for each in commit.streams if each in to_fence)
            to_fence.difference_update(commit.streams)
            expected = selector.expected | (heed_requests() if owners else {})
            # With a key, so that it can be sent again without knowing whether it went through.
            batch = Batch(drafts, drafts[0].body_digest[:ID_BYTES], expected or None)
            traces = self._traces(ranges, selector.fetcher)
            # Until a stream's last piece, the rest of it mostly gives the same postings, and is not read to find out.
            postings, left_over = traces.postings | left_over, set()
            if commit.is_partial:
                left_over = {each for each in postings if each[1] in commit.streams}
            self._commit(batch, ranges, replace(traces, postings=postings - left_over))
        with suppress(ViewDamaged):  # The erasure meets that again when it clears the views.
            erased_rows.refold_postponed(self._views, self._reader)

    def _commits(self, found: Selected) -> Iterator[_Commit]:
        """The newest streams go first, so that a conversation goes after its forks and what else refers to it."""
        commit, most_streams = _Commit(), _FIRST_STREAMS
        for stream in reversed(dict.fromkeys([*found.by_stream, *found.to_fence])):
            seqs = sorted(found.by_stream.get(stream, ()))
            is_full = len(commit.streams) >= most_streams or len(commit.seqs) + len(seqs) > _MOST_EVENTS
            if is_full and commit.streams:
                began = time.monotonic()
                yield commit
                factor = _COMMIT_S / max(time.monotonic() - began, _COMMIT_S / 2)
                commit, most_streams = _Commit(), min(int(len(commit.streams) * factor) + 1, _MOST_STREAMS)
            while len(seqs) > _PIECE_EVENTS:
                yield _Commit([stream], seqs[-_PIECE_EVENTS:], is_partial=True)
                del seqs[-_PIECE_EVENTS:]
            commit.streams.append(stream)
            commit.seqs += seqs
        yield commit

    def _commit(self, batch: Batch, ranges: Ranges, traces: "_Traces") -> None:
        def amend() -> None:
            if isinstance(self._reader.log.amend(batch, dict.fromkeys(ranges)), Conflict):
                raise VersionConflict

        change = self._index.plan_removal(ranges, traces.postings, traces.forks)
        try:
            with self._views.writing() as session:
                amend()
                self._index.note_erased(session, change)
                erased_rows.refold_erased(session, self._reader, ranges, traces.touched)
        except ViewDamaged:
            self._views.reset()
            amend()

    def _traces(self, ranges: Ranges, fetcher: BodyFetcher) -> "_Traces":
        """What the events have left in the views and the index. It has to be read while they have their bodies."""
        traces, maker = _Traces(), PostingMaker(self._reader)
        for entry in map(fetcher.with_body, entries_in(self._reader.bare, ranges)):
            if entry.type == ConversationForked.TYPE:
                traces.forks.add(entry.stream)
            if codec.body_is_intact(entry):
                traces.postings |= maker.postings([entry])
                if traces.touched is not None:
                    erased_rows.note_erased_keys(traces.touched, codec.decode(entry))
            elif not fetcher.is_erased(entry):  # Otherwise another erasure has dealt with its traces.
                traces.touched = None
        return traces


class _Traces(Struct):
    """What some events have left outside the log.

    `touched` names the rows of views to fold again, and is None if a body could not be read to tell.
    """

    touched: erased_rows.Touched | None = field(default_factory=dict)
    postings: set[Posting] = set()
    forks: set[bytes] = set()
