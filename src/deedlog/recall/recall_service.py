"""The recall service of an open memory, and the status that it reports to `doctor`."""

import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.codec import Event
from deedlog.events.errors import ReadOnly, ViewDamaged
from deedlog.events.search_ports import SearchIndex
from deedlog.projections.listing import NOBODY, term_of
from deedlog.recall import documents, embedders, indexer
from deedlog.recall.configuration import Recall
from deedlog.recall.fact_writer import FactReader
from deedlog.recall.index_state import load_state
from deedlog.recall.index_writer import SLICE_EVENTS
from deedlog.recall.indexer import Indexer
from deedlog.recall.results import Recalled
from deedlog.recall.searcher import Search, SearchRequest, current_time
from deedlog.recall.vectors import EmbeddingThread, VectorIndexer
from deedlog.replay.event_queries import EventQueries
from deedlog.replay.paging import Cursors, Period
from deedlog.replay.reader import Progress, Reader
from deedlog.storage import fork_safety
from deedlog.storage.store import Store


class Dependency(Struct, frozen=True, kw_only=True):
    """An embedder or extractor that recall relies on. `ok` is None unless it was probed."""

    name: str
    location: str
    ok: bool | None = None
    detail: str = ""


class IndexStatus(Struct, frozen=True, kw_only=True):
    """The state of the search index.

    `lag` counts the events not indexed yet, and `backlog` the documents that wait for a vector.
    """

    engine: str
    lag: int
    documents: int = 0
    model: str | None = None
    backlog: int = 0
    degraded: str | None = None


class RecallService:
    """The indexer, the embedder's thread and the cached facts of one open memory, which its replays share.

    The constructor reads and creates nothing in the store. `reader` reads the present.
    """

    def __init__(
        self,
        store: Store,
        reader: Reader,
        settings: Recall,
        masked: Callable[[str], str],
        on_repair: Callable[[int], None],
    ) -> None:
        self.settings = settings
        self.fact_reader = FactReader()
        self._reader = reader
        self._stored: SearchIndex = store.search
        is_reader = store.views_access == "read"
        index, fallback = (store.scratch_search(), None) if is_reader else (store.search, store.scratch_search)
        self._indexer = Indexer(reader, index, settings.policy, on_repair, fallback, background=settings.background)
        weakref.finalize(self, self._indexer.close)
        self._vectors = VectorIndexer(self._indexer, settings.embedder, masked) if settings.embedder else None
        self._background = EmbeddingThread(self._vectors) if self._vectors and settings.background else None
        if self._background:
            self._background.start()
            weakref.finalize(self, self._background.stop)
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._catching_up = threading.Lock()

    def search(self, reader: Reader, queries: EventQueries, request: SearchRequest, after: str | None) -> Recalled:
        """One page of hits. A cursor holds its place among the hits, and the offset that the first page was read at."""
        if self._background:
            self._background.start()
        now, start, offset = current_time(reader), 0, reader.head().seq

        def cursors(start: int) -> Cursors:
            asked = (request.text, request.user, request.all_users, request.conversation, str(request.on))
            return Cursors(reader, ["recall", *asked, request.history, start])

        if after is not None:
            place, _, position = after.partition(".") if isinstance(after, str) else ("", "", "")
            start = int(place) if place.isdecimal() and len(place) < 10 else 0
            offset = cursors(start).seq_of(position)
        users_events, request = partial(self._users_events, queries), replace(request, start=start, offset=offset)
        then = reader if after is None else reader.at(offset)
        found, has_more = Search(then, now, self._indexer, self.fact_reader, self._vectors, users_events, request).run()

        def cursor(start: int) -> str:
            return f"{start}.{cursors(start).make(offset)}"

        previous = cursor(max(start - request.limit, 0)) if start else None
        return replace(found, next=cursor(start + request.limit) if has_more and offset else None, previous=previous)

    def _users_events(self, queries: EventQueries, user: str | None, after: int, upto: int) -> Iterator[Event]:
        terms = [[term_of("user", user or NOBODY)], [term_of("type", each.TYPE) for each in documents.INDEXED]]
        events = queries.candidates(self._reader, terms, Period(None, None), range(after + 1, upto + 1), SLICE_EVENTS)
        with self._catching_up:  # The views may have to catch up first, which one thread does for all.
            first = list(islice(events, 1))
        return (each for each in chain(first, events) if each.body.user == user)

    def index(self, *, rebuild: bool, progress: Progress | None) -> IndexStatus:
        """Index every event so far, and embed the backlog."""
        if rebuild:
            self._indexer.restart()
        self._indexer.complete(progress)
        if self._vectors:
            self._vectors.forget_model()
            self._vectors.fill(progress)
        return _index_status(self._indexer, self._vectors)

    def status(self) -> IndexStatus:
        """The status of the index, found without building it.

        A role that can only read gets that of the store's own.
        """
        is_own = self._indexer.index is self._stored or self._indexer.index.exists()
        return _index_status(self._indexer if is_own else Indexer(self._reader, self._stored), self._vectors)

    def scrub(self) -> list[str]:
        """Remove erased content from the indexes and the cache. Returns a sentence for whatever may remain."""
        self.fact_reader.clear_cache()
        indexes = dict.fromkeys((self._stored, self._indexer.index))
        return [left for index in indexes for left in indexer.scrub_index(self._reader, index)]

    def close(self) -> None:
        if self._background:
            self._background.stop()
        self._indexer.close()
        if self._indexer.index is not self._stored:
            self._indexer.index.close()


def dependencies(settings: Recall, *, probe: bool) -> list[Dependency]:
    """The embedder, and an extractor that is a function. Nothing is sent to the embedder unless `probe` is set."""
    found = []
    if embedder := settings.embedder:
        ok, detail = None, ""
        if probe:
            try:
                ok, detail = True, f"{len(embedders.identify_model(embedder).sample):,} wide"
            except embedders.EmbedderFailed as error:
                ok, detail = False, str(error)
        found.append(Dependency(name=f"embedder {embedder.name}", location=embedder.location, ok=ok, detail=detail))
    if callable(extractor := settings.extractor):
        name = getattr(extractor, "__qualname__", type(extractor).__name__)
        found.append(Dependency(name=f"extractor {name}", location="your function", detail="called only by extract"))
    return found


def _index_status(indexer: Indexer, vectors: VectorIndexer | None) -> IndexStatus:
    index, found, size, backlog = indexer.index, None, 0, 0
    trouble = (vectors.outage.cause if vectors else None) or (indexer.builder.failure if indexer.builder else None)
    try:
        if index.exists():
            with index.reading() as session:
                if found := load_state(session):
                    size = session.size(None)
                    backlog = session.backlog() if vectors or found.model or found.outage else 0
    except ViewDamaged:
        trouble = "The search index was found damaged. The next search builds it anew from the log."
    except ReadOnly as error:
        trouble = f"The search index cannot be used, so each process builds a temporary one. {error}"
    engine, head = index.describe(), indexer.reader.head().seq
    if found is None or not indexer.writer.is_usable(found):
        return IndexStatus(engine=engine, lag=head, degraded=trouble)
    model = f"{found.model.name}, {len(found.model.sample):,} wide" if found.model else None
    if vectors and found.model and found.model.name != vectors.embedder.name:
        backlog = size
        trouble = trouble or f"The vectors are those of {found.model.name!r}, and have to be made anew."
    return IndexStatus(
        engine=engine,
        lag=head - found.at.seq,
        documents=size,
        model=model,
        backlog=backlog,
        degraded=trouble or found.outage or (found.refusal if backlog else None),
    )
