"""Gives each search an index that holds what the search needs, and has the rest built in the background."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.errors import ReadOnly, StoreFull, StoreUnavailable, ViewDamaged
from deedlog.events.ports import LogPosition
from deedlog.events.search_ports import SearchIndex, SearchReader
from deedlog.recall.configuration import IndexPolicy
from deedlog.recall.documents import Digests
from deedlog.recall.index_builder import IndexBuilder
from deedlog.recall.index_state import IndexState, load_state
from deedlog.recall.index_writer import SLICE_EVENTS, IndexWriter, Restarted
from deedlog.replay.reader import Progress, Reader
from deedlog.storage import fork_safety

T = TypeVar("T")
IndexQuery = Callable[[SearchReader, IndexState], T]

_TRIES = 8
# A reader indexes up to this many slices itself, if that is likely to bring the index up to date.
_SLICES_AT_ONCE = 4
_WAIT_FOR_ALL_S = 2.0


class IndexPart(Struct, frozen=True):
    """The documents that one search needs: those of `owners`, or some of those.

    `name` tells it from other parts. `events` yields the part's events after one offset, up to another or beyond.
    """

    name: str
    owners: Sequence[bytes]
    events: Callable[[int, int], Iterator[Event]]


class Indexer:
    """Reads a search index, after bringing as much of it up to date as the read needs.

    `reader` always reads the present, so that a search at an old offset knows of later erasures. No query may read the
    log. An index that cannot be trusted is started anew.
    """

    def __init__(
        self,
        reader: Reader,
        index: SearchIndex,
        policy: IndexPolicy | None = None,
        on_repair: Callable[[int], None] = lambda _: None,
        fallback: Callable[[], SearchIndex] | None = None,
        *,
        background: bool = False,
    ) -> None:
        self.reader = reader
        self.index = index
        self.digests = Digests(reader.log.identity)
        self.builder = IndexBuilder(self._build_some) if background else None
        self._policy = policy
        self._on_repair = on_repair
        self._fallback = fallback
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._next_slice = threading.RLock()  # Two threads would only index the same slice twice.
        self._part_locks = weakref.WeakValueDictionary[str, threading.Lock]()
        self._finding_lock = threading.Lock()

    @property
    def writer(self) -> IndexWriter:
        return IndexWriter(self.reader, self.index, self.digests, self._policy)

    def read(self, query: IndexQuery[T], progress: Progress | None = None) -> T:
        """Run `query` on the index, without waiting for one that is far behind."""
        return self._read(query, partial(self._catch_up, progress=progress))

    def read_part(self, query: IndexQuery[T], part: IndexPart) -> T:
        """Run `query` on an index that holds all that has been appended to one part."""
        return self._read(query, lambda state, head: self._index_part(self._catch_up(state, head), head, part))

    def read_all(self, query: IndexQuery[T]) -> T:
        """Run `query` on the whole index. If a builder is at work, wait only briefly: `state.at` says how far it is."""

        def wait(state: IndexState, head: int) -> IndexState:
            deadline = time.monotonic() + _WAIT_FOR_ALL_S if self.builder else None
            return self._advance(self._catch_up(state, head), head, None, deadline)

        return self._read(query, wait)

    def complete(self, progress: Progress | None = None) -> None:
        """Index every event so far."""
        self._read(lambda *_: None, partial(self._advance, progress=progress))
        if self.builder:
            self.builder.failure = None

    def restart(self) -> None:
        """Empty the index, but keep its policy."""
        try:
            self.writer.restart()
        except (StoreFull, ReadOnly) as error:
            self._fall_back(error)

    def close(self) -> None:
        if self.builder:
            self.builder.stop()

    def _read(self, query: IndexQuery[T], prepare: Callable[[IndexState, int], IndexState]) -> T:
        head = self.reader.head()
        for _ in range(_TRIES):
            writer = self.writer
            try:
                with self.index.reading() as session:
                    state = load_state(session)
                    is_current = state and state.at == LogPosition(head.seq, head.link) and state.erasing_from is None
                    is_ours = state and max(state.erased.seq, state.newest) <= head.seq
                    if state and is_current and is_ours and writer.has_our_settings(state):
                        return query(session, state)
                prepared = prepare(writer.start(self._on_repair), head.seq)
                if self.builder and (prepared.at.seq < head.seq or prepared.erasing_from is not None):
                    self.builder.wake()
                with self.index.reading() as session:
                    if (state := load_state(session)) and state.build == prepared.build:
                        return query(session, state)
            except Restarted:
                continue
            except ViewDamaged:
                self._reset()
                self._on_repair(head.seq)
            except (StoreFull, ReadOnly) as error:
                self._fall_back(error)
        raise StoreUnavailable(
            "The search index keeps being started anew while it is read. Give every process the same IndexPolicy, "
            "or run `deedlog doctor`."
        )

    def _catch_up(self, state: IndexState, head: int, progress: Progress | None = None) -> IndexState:
        """Index the last few events, and apply a small erasure. More than that is left to the builder."""
        for _ in range(_SLICES_AT_ONCE):
            if 0 < head - state.at.seq <= _SLICES_AT_ONCE * SLICE_EVENTS:
                state = self._add_next(state, head)
                if progress:
                    progress(min(state.at.seq, head), head)
        if state.erasures != self.reader.erasures():
            state = self.writer.erase_some(state)
        return state

    def _advance(
        self, state: IndexState, head: int, progress: Progress | None, deadline: float | None = None
    ) -> IndexState:
        while state.at.seq < head and (deadline is None or time.monotonic() < deadline):
            state = self._add_next(state, head)
            if progress:
                progress(min(state.at.seq, head), head)
        while deadline is None and state.erasing_from is not None:
            state = self.writer.erase_some(state)
        return state

    def _add_next(self, state: IndexState, head: int) -> IndexState:
        """Index one slice; or, if another thread has done so meanwhile, only give the state that it has left."""
        with self._next_slice:
            latest = self._latest(state)
            return self.writer.add_next(latest, head) if latest.at == state.at else latest

    def _index_part(self, state: IndexState, head: int, part: IndexPart) -> IndexState:
        if max(state.at.seq, state.ready.get(part.name, 0)) >= head:
            return state
        with self._finding_lock:
            lock = self._part_locks.setdefault(part.name, threading.Lock())
        with lock:
            state = self._latest(state)
            if (whole := max(state.at.seq, state.ready.get(part.name, 0))) >= head:
                return state
            return self.writer.add_part(state, part.name, part.events(whole, head), part.owners, head)

    def _latest(self, state: IndexState) -> IndexState:
        with self.index.reading() as session:
            if (latest := load_state(session)) is None or latest.build != state.build:
                raise Restarted
        return latest

    def _build_some(self, reached: int | None) -> tuple[int, bool] | None:
        """One step of the builder, which last saw the index at `reached`.

        Gives how far the index is, and whether someone else is moving it on. None if it is complete.
        """

        is_shared = False

        def step(state: IndexState, head: int) -> IndexState:
            nonlocal is_shared
            if state.at.seq >= head:
                return state if state.erasing_from is None else self.writer.erase_some(state)
            is_shared = reached is not None and reached < state.at.seq
            return state if is_shared else self._add_next(state, head)

        head = self.reader.head().seq
        state = self._read(lambda _, state: state, step)
        return (state.at.seq, is_shared) if state.at.seq < head or state.erasing_from is not None else None

    def _reset(self) -> None:
        try:
            self.index.reset()
        except (StoreFull, ReadOnly) as error:
            self._fall_back(error)

    def _fall_back(self, error: StoreFull | ReadOnly) -> None:
        if self._fallback is None:
            raise error
        logging.getLogger("deedlog").warning("Using a temporary search index from now on. %s", error)
        self.index, self._fallback = self._fallback(), None


def scrub_index(reader: Reader, index: SearchIndex) -> list[str]:
    """Apply every erasure to an index that exists, in place. Returns a sentence for whatever may remain.

    This needs no embedder, no policy and no archived body. Taking the write lock waits out an indexer or embedder that
    checked for erasures just before this erasure, and any later one sees it.
    """
    try:
        if not index.exists():
            return []
        try:
            Indexer(reader, index).writer.apply_erasures()
            return index.flush()
        except ViewDamaged:
            index.reset()
            return index.flush()
    except (ReadOnly, StoreFull) as error:
        return [f"The search index could not be cleared. {error}"]
