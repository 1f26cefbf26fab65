"""Setting up selectors on one log, and checking with one that its erasures have missed nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from deedlog.erasure.body_fetcher import BodyFetcher
from deedlog.erasure.expiry import find_expired
from deedlog.erasure.selection import Selector
from deedlog.erasure.subject_index import SubjectIndex
from deedlog.events.conversation_events import ConversationForked
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import Erasure, RetentionState
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import Fetch, RetentionIndex
from deedlog.replay.stored_views import Views
from deedlog.replay.verification import VerificationProblem
from deedlog.storage.writer import retrying


@dataclass(frozen=True)
class SelectorFactory:
    """Makes selectors for the log as it is now. `views` are asked only what work is unfinished."""

    reader: Reader
    retention_index: RetentionIndex
    fetch: Fetch
    index: SubjectIndex
    views: Callable[[], Views]

    def selector(self, erasures: Sequence[Erasure], given: Ranges, progress: Progress | None) -> Selector:
        """An erasure by age has to come first, and what it spares is spared by all."""
        fetcher, first = BodyFetcher(self.reader, self.retention_index, self.fetch), erasures[0]
        # After a rollback the log lacks the holds and the activity that spared things, so it is not asked again.
        is_by_age = first.kind == "age" and not first.is_inherited
        expired = find_expired(first, self.views(), fetcher, progress) if is_by_age else None
        return Selector(self.reader, fetcher, erasures, given, self.index, expired)

    def problems(self, *, archives: bool) -> Iterator[VerificationProblem]:
        """For `verify`: what finished erasures have left in the log."""
        if missed := self.missed(archives=archives):
            first = missed.pairs[0][0]
            yield VerificationProblem(
                "erasure",
                first,
                f"Events that an erasure should have taken are still in the log: {len(missed):,}, from event {first} "
                "on. Run `deedlog forget --finish`.",
            )

    def missed(self, *, archives: bool, progress: Progress | None = None) -> Ranges:
        """The events that a finished erasure should have taken, found by reading the whole log without the index."""

        def once() -> Ranges:
            fetcher = BodyFetcher(self.reader, self.retention_index, self.fetch if archives else _refuse)
            finished = [each for each in fetcher.retention.erasures.values() if each.completed_seq]
            if not (named := [each for each in finished if each.kind in ("user", "conversation", "event")]):
                return Ranges()
            found = Selector(self.reader, fetcher, named, Ranges(), takes_doubtful=False).scan(progress).ranges
            # A fork's first event was rightly left, if it had forks of its own at the time.
            entries = entries_in(self.reader.bare, found)
            return Ranges.of(each.seq for each in entries if each.type != ConversationForked.TYPE)

        return retrying(once)


def _refuse(_: RetentionState, entry: Entry) -> bytes:
    raise ArchiveError(f"Event {entry.seq} is in an archive, which was not to be read.")
