"""Keeps the search index up to date with the log. Any number of processes may do so at once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.errors import ReadOnly, StoreFull, StoreUnavailable, ViewDamaged
from deedlog.events.log_events import ErasureApplied
from deedlog.events.ports import LogPosition
from deedlog.events.search_ports import Document, SearchIndex, SearchReader, SearchWriter, Vector
from deedlog.recall.configuration import IndexPolicy
from deedlog.recall.documents import Digests
from deedlog.replay.reader import Progress, Reader

# The index's format. Raise this number whenever the same event would give another document.
LAYOUT = 2

T = TypeVar("T")

_TRIES = 8


class IndexedModel(Struct, frozen=True):
    """The embedding model whose vectors the index holds.

    `sample` is the model's vector for a fixed sentence, which tells models of one name apart. `floor` is its cosine for
    unrelated sentences. `filling` is a random id that changes each time the vectors are thrown away.
    """

    name: str
    sample: Vector
    floor: float
    filling: str


class IndexState(Struct, frozen=True):
    """How far the index has got, and how it was built. It is saved in the same transaction as the rows it describes.

    `at` is the last event indexed. `erasures` counts the erasures applied, and `erased` is the last of them, which may
    lie beyond `at`.
    """

    layout: int
    policy: IndexPolicy
    at: LogPosition
    erased: LogPosition
    erasures: int
    model: IndexedModel | None = None
    # Why the embedder last failed as a whole, and why it refused some texts.
    outage: str | None = None
    refusal: str | None = None


_decode = msgspec.json.Decoder(IndexState).decode


def load_state(session: SearchReader) -> IndexState | None:
    try:
        return None if (stored := session.state()) is None else _decode(stored)
    except (ValueError, TypeError) as error:
        raise ViewDamaged("The search index's own record is damaged. Run `deedlog index --rebuild`.") from error


def save_state(session: SearchWriter, state: IndexState) -> None:
    session.put_state(msgspec.json.encode(state))


class Indexer:
    """Brings a search index up to the head of the log, and rebuilds an index that cannot be trusted.

    `reader` always reads the present, so that a search at an old offset knows of later erasures.
    """

    def __init__(
        self,
        reader: Reader,
        index: SearchIndex,
        policy: IndexPolicy | None = None,
        on_repair: Callable[[int], None] = lambda _: None,
        fallback: Callable[[], SearchIndex] | None = None,
    ) -> None:
        self.reader = reader
        self.index = index
        self.digests = Digests(reader.log.identity)
        self._policy = policy
        self._on_repair = on_repair
        self._fallback = fallback

    def read(self, query: Callable[[SearchReader, IndexState], T], progress: Progress | None = None) -> T:
        """Run `query` on an index that holds everything appended so far. `query` must not read the log."""
        head = self.reader.head()
        for _ in range(_TRIES):
            try:
                with self.index.reading() as session:
                    state = load_state(session)
                    is_current = state and state.at == LogPosition(head.seq, head.link) and state.erased.seq <= head.seq
                    if state and is_current and self._has_our_settings(state):
                        return query(session, state)
                reached = self._advance(head.seq, progress)
                with self.index.reading() as session:
                    state = load_state(session)
                    # Another process may have restarted the index since.
                    if reached and state and state.at.seq >= head.seq and self._has_our_settings(state):
                        return query(session, state)
            except ViewDamaged:
                self._reset()
                self._on_repair(head.seq)
            except (StoreFull, ReadOnly) as error:
                self._fall_back(error)
        raise StoreUnavailable(
            "The search index keeps being started anew while it is read. Give every process the same IndexPolicy, "
            "or run `deedlog doctor`."
        )

    def is_usable(self, state: IndexState) -> bool:
        """Whether the index was built from this history, in the way that this process would build it."""
        return self._has_our_settings(state) and self._is_of_this_history(state)

    def apply_erasures(self) -> None:
        """Remove what has been erased, without indexing anything. An index that cannot be trusted is emptied."""
        with self.index.writing() as session:
            state = load_state(session)
            if state is None or not self._is_of_this_history(state):
                session.clear()
            else:
                save_state(session, self._erase(session, state))

    def restart(self) -> None:
        """Empty the index, but keep its policy, which this process may not have been told."""
        policy = None
        with suppress(ViewDamaged), self.index.reading() as session:
            policy = state.policy if (state := load_state(session)) else None
        self._reset()
        self._start(policy)

    def _has_our_settings(self, state: IndexState) -> bool:
        return state.layout == LAYOUT and self._policy in (None, state.policy)

    def _is_of_this_history(self, state: IndexState) -> bool:
        return all(self.reader.has_link(at.seq, at.link) for at in (state.at, state.erased))

    def _advance(self, target: int, progress: Progress | None) -> bool:
        """Index the events up to `target`. Returns False if another process restarted the index meanwhile."""
        state = self._start()
        while state.at.seq < target:
            erased_before = self.reader.erasures()
            if not (events := self.reader.page(state.at.seq, target)):
                raise codec.damaged(state.at.seq + 1)
            documents = [found for event in events if (found := self.digests.document(event, state.policy))]
            with self.index.writing() as session:
                stored = load_state(session)
                if not stored or stored.at.seq < state.at.seq or stored.policy != state.policy:
                    return False
                if stored.layout != LAYOUT or not self._is_of_this_history(stored):
                    return False
                # Erasure wins: if there was one since the page was read, the page is read again.
                state = stored if self.reader.erasures() == stored.erasures else self._erase(session, stored)
                if state.erasures == erased_before and state.at.seq < events[-1].seq:
                    _add(session, [document for document in documents if document.seq > state.at.seq])
                    state = replace(state, at=LogPosition(events[-1].seq, events[-1].link))
                save_state(session, state)
            if progress:
                progress(min(state.at.seq, target), target)
        return True

    def _start(self, earlier: IndexPolicy | None = None) -> IndexState:
        with self.index.reading() as session:
            state = load_state(session)
        if state and self.is_usable(state):
            return state
        with self.index.writing() as session:
            if (state := load_state(session)) and self.is_usable(state):
                return state
            session.clear()
            start = LogPosition(0, self.reader.log.identity.first_link)
            policy = self._policy or (state.policy if state else earlier) or IndexPolicy()
            fresh = IndexState(LAYOUT, policy, start, start, 0)
            for last in self.reader.stream_newest_first(self.reader.erased_stream, 1):
                fresh = replace(fresh, erased=LogPosition(last.seq, last.link), erasures=last.version)
                break
            save_state(session, fresh)
        if state and not self._is_of_this_history(state):
            self._on_repair(state.at.seq)
        return fresh

    def _erase(self, session: SearchWriter, state: IndexState) -> IndexState:
        for event in self.reader.stream(self.reader.erased_stream, state.erasures):
            if not isinstance(event.body, ErasureApplied):
                raise codec.damaged(event.seq)
            session.remove(event.body.ranges)
            # An embedder's complaint may quote what it was given.
            state = replace(state, erased=LogPosition(event.seq, event.link), erasures=event.version, refusal=None)
        return state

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


def _add(session: SearchWriter, documents: list[Document]) -> None:
    said = [document for document in documents if document.turn is not None]
    turns = session.last_turns(list({document.stream for document in said}))
    for document in said:
        document.turn = turns[document.stream] = turns.get(document.stream, 0) + 1
    session.add(documents)


def scrub_index(reader: Reader, index: SearchIndex) -> list[str]:
    """Apply every erasure to an index that exists, and rewrite its storage. Returns a sentence for whatever may remain.

    This needs no embedder, no policy and no archived body. Taking the write lock waits out an indexer or embedder that
    checked for erasures just before this erasure, and any later one sees it.
    """
    try:
        if not index.exists():
            return []
        try:
            Indexer(reader, index).apply_erasures()
            return index.rewrite()
        except ViewDamaged:
            index.reset()
            return index.rewrite()
    except (ReadOnly, StoreFull) as error:
        return [f"The search index could not be rewritten. {error}"]
