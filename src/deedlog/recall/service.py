"""What one open memory keeps for recall. Its replays share it."""

import weakref
from collections.abc import Callable

from deedlog.events.search import SearchIndex
from deedlog.recall import erasing
from deedlog.recall.background import Background
from deedlog.recall.indexing import Indexer
from deedlog.recall.ledgers import Ledgers
from deedlog.recall.results import Recalled
from deedlog.recall.searching import Request, Search
from deedlog.recall.settings import Recall
from deedlog.recall.status import IndexStatus, lag, status
from deedlog.recall.vectors import Vectors
from deedlog.replay.reader import Progress, Reader
from deedlog.stores.store import Store


class RecallService:
    """Making one reads and creates nothing. `reader` is of the present."""

    def __init__(
        self,
        store: Store,
        reader: Reader,
        settings: Recall,
        masked: Callable[[str], str],
        on_repair: Callable[[int], None],
    ) -> None:
        self.settings = settings
        self.ledgers = Ledgers()
        self._reader = reader
        self._stored: SearchIndex = store.search
        if store.views_access == "read":
            self._indexer = Indexer(reader, store.scratch_search(), settings.policy)
        else:
            self._indexer = Indexer(reader, store.search, settings.policy, on_repair, store.scratch_search)
        self._vectors = Vectors(self._indexer, settings.embedder, masked) if settings.embedder else None
        self._background = Background(self._vectors) if self._vectors and settings.background else None
        if self._background:
            self._background.start()
            weakref.finalize(self, self._background.stop)

    def search(self, reader: Reader, asked: Request) -> Recalled:
        if self._background:
            self._background.start()
        return Search(reader, self._indexer, self.ledgers, self._vectors, asked).run()

    def index(self, *, rebuild: bool, progress: Progress | None) -> IndexStatus:
        if rebuild:
            self._indexer.start_anew()
        self._indexer.read(lambda *_: None, progress)
        if self._vectors:
            self._vectors.doubt()
            self._vectors.fill(progress)
        return status(self._indexer, self._vectors)

    def lag(self) -> int:
        """How many events the next search would have to index first."""
        return lag(self._indexer)

    def status(self) -> IndexStatus:
        """Of the store's own index, for a role that can only read it."""
        is_own = self._indexer.index is self._stored or self._indexer.index.exists()
        return status(self._indexer if is_own else Indexer(self._reader, self._stored), self._vectors)

    def scrub(self) -> list[str]:
        """Call it after an erasure. Gives a sentence for whatever may remain."""
        self.ledgers.forget()
        indexes = dict.fromkeys((self._stored, self._indexer.index))
        return [left for index in indexes for left in erasing.scrub(self._reader, index)]

    def close(self) -> None:
        if self._background:
            self._background.stop()
        if self._indexer.index is not self._stored:
            self._indexer.index.close()
