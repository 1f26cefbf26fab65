"""The subject index, which says where in the log a user or a conversation appears. It is kept with the views.

It only spares an erasure from reading the whole log. It is used if it proves to be of this history, with these erasures
and undamaged, and the events that it lags by are read from the log. Otherwise it is built anew, or left aside.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from deedlog.erasure.posting_table import SLOT, IndexDamaged, Posting, PostingTable
from deedlog.erasure.postings import ORPHANS, PostingMaker, seq_of
from deedlog.events import codec
from deedlog.events.errors import ArchiveError, CorruptLog, NewerFormat, ReadOnly, StoreFull, ViewDamaged
from deedlog.events.log_events import StreamErased
from deedlog.events.ports import LogPosition, ViewStore, ViewWriter
from deedlog.events.ranges import Ranges
from deedlog.replay.entries import entries_between, entry_pages, stream_entries
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex

_MOST_LAG_IN_MEMORY = 50_000

# The first three stop the index at an event whose body cannot be read. The others keep it from being stored.
_UNREADABLE = (ArchiveError, CorruptLog, NewerFormat)
_OBSTACLES = (*_UNREADABLE, ReadOnly, StoreFull, ViewDamaged)

Lookup = Callable[[Collection[bytes]], set[bytes]]


class IndexChange(Struct):
    """What a removal changes in the index, going by the events up to `seq`. `in_use` are streams that keep events."""

    seq: int
    unwanted: set[Posting]
    forks: set[bytes]
    in_use: set[bytes]


class SubjectIndex:
    """One log's subject index. `reader` reads the present, and fetches purged bodies."""

    def __init__(self, reader: Reader, retention_index: RetentionIndex, views: ViewStore, *, may_write: bool) -> None:
        self._retention_index = retention_index
        self._reader, self._views, self._may_write = reader, views, may_write

    def reached(self) -> int:
        """The last event that the stored index covers, or 0 if it cannot be used."""
        with suppress(*_OBSTACLES):
            with self._views.reading() as session:
                table = PostingTable.stored(session)
            return table.at.seq if table and self._is_usable(table, self._last_removals()[0][1]) else 0
        return 0

    def catch_up(self, progress: Progress | None = None, go_on: Callable[[], bool] = lambda: True) -> int:
        """Index the events so far, and give the last that is covered. It stops where it cannot read or write."""
        end, reached = self._reader.head().seq, self.reached()
        with suppress(*_OBSTACLES):
            while self._may_write and reached < end and go_on():
                reached = self.reached() if (added := self._add_page(reached, end)) is None else added
                if progress and reached < end:
                    progress(reached, end)
        return reached

    def lookup(self, end: int, progress: Progress | None) -> Lookup | None:
        """A function from keys to all their targets up to the event `end`. None if the log has to be read instead.

        The function raises IndexDamaged if its answer might be short.
        """
        reached, recent = self.catch_up(progress), dict[bytes, set[bytes]]()
        if end - reached > _MOST_LAG_IN_MEMORY:
            return None
        try:
            for page in entry_pages(self._reader.log, reached, end):
                for key, target in PostingMaker(self._reader).postings(page):
                    recent.setdefault(key, set()).add(target)
        except _UNREADABLE:
            return None

        def targets(keys: Collection[bytes]) -> set[bytes]:
            stored = self._stored_targets(keys, reached) if reached else set()
            return stored.union(*(recent.get(key, ()) for key in keys))

        return targets

    def discard(self) -> None:
        if self._may_write:
            with suppress(*_OBSTACLES), self._views.writing() as session:
                session.drop(SLOT)

    def plan_removal(self, going: Ranges, postings: set[Posting], forks: set[bytes]) -> IndexChange | None:
        """What removing these events will change. Their streams may be long, so this is done before taking any lock.

        `postings` are the events' own, which go unless others give them too. `forks` are the streams that lose their
        origin. None if a body cannot be read to tell.
        """
        change, maker = IndexChange(self._reader.head().seq, set(postings), forks, set()), PostingMaker(self._reader)
        gone = self._retention_index.read().retention.erased | going
        for stream in forks | {target for _, target in postings if seq_of(target) is None}:
            doubtful = {each for each in postings if each[1] == stream}
            entries = stream_entries(self._reader, stream)
            left = (each for each in entries if each.type != StreamErased.TYPE and each.seq not in gone)
            while (doubtful or stream not in change.in_use) and (some := list(islice(left, 64))):
                change.in_use.add(stream)
                try:
                    needed = maker.postings(some) if all(each.body is not None for each in some) else set(doubtful)
                except _UNREADABLE:
                    return None
                change.unwanted -= needed
                doubtful -= needed
        return change

    def note_erased(self, session: ViewWriter, change: IndexChange | None) -> None:
        """Make the change that was planned for the newest removal. `session` must have begun before that removal.

        An index that is not carried forward here is dropped with the views that are out of date.
        """
        (count, newest), (_, previous) = self._last_removals()
        if not change or (table := PostingTable.stored(session)) is None or not self._is_usable(table, previous):
            return
        with suppress(IndexDamaged, *_UNREADABLE):
            # Events that have been indexed since the plan was made may need some of the postings after all.
            newer = list(entries_between(self._reader.log, change.seq, table.at.seq))
            table.remove(change.unwanted - PostingMaker(self._reader).postings(newer))
            in_use = change.in_use | {entry.stream for entry in newer}
            table.add([(ORPHANS, stream) for stream in change.forks if stream in in_use or table.targets([stream])])
            table.erased_link = newest
            self._save(session, table, count)

    def _add_page(self, after: int, end: int) -> int | None:
        """Gives how far the index has got, which is 0 if it had to begin again. None if an erasure came between."""
        (count, erased_link), _ = self._last_removals()
        if not (page := self._reader.log.read(after, end)) or page[-1].seq != after + len(page):
            raise codec.damaged(after + 1)
        postings = PostingMaker(self._reader).postings(page)
        with self._views.writing() as session:
            # No erasure is under way while this session lasts.
            if self._last_removals()[0][1] != erased_link:
                return None
            if (table := PostingTable.stored(session)) is None or not self._is_usable(table, erased_link):
                session.drop(SLOT)
                table = PostingTable.empty(session, LogPosition(0, b""), erased_link)
            if not after <= table.at.seq < page[-1].seq:
                return table.at.seq
            try:
                table.add(postings)
            except IndexDamaged:
                session.drop(SLOT)
                return 0
            table.at = LogPosition(page[-1].seq, page[-1].link)
            self._save(session, table, count)
        return page[-1].seq

    def _save(self, session: ViewWriter, table: PostingTable, erasures: int) -> None:
        """The slot's checkpoint stays at the log's start, so that it is never taken for a sign of a rollback."""
        table.save(session, LogPosition(0, self._reader.log.identity.first_link, erasures))

    def _stored_targets(self, keys: Collection[bytes], reached: int) -> set[bytes]:
        with suppress(ViewDamaged), self._views.reading() as session:
            if (table := PostingTable.stored(session)) and table.at.seq >= reached:
                return table.targets(keys)
        raise IndexDamaged

    def _is_usable(self, table: PostingTable, erased_link: bytes) -> bool:
        return table.erased_link == erased_link and self._reader.has_link(table.at.seq, table.at.link)

    def _last_removals(self) -> list[tuple[int, bytes]]:
        """The version and the link of the log's last removal, and of the one before."""
        found = self._reader.bare.read_stream(self._reader.erased_stream, limit=2, newest_first=True)
        return [*((each.version, each.link) for each in found), *[(0, self._reader.log.identity.first_link)] * 2][:2]
