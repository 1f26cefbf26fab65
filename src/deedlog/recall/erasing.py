"""What erasure asks of recall."""

from deedlog.events.errors import ReadOnly, StoreFull, ViewDamaged
from deedlog.events.search import SearchIndex
from deedlog.recall.indexing import Indexer
from deedlog.replay.reader import Reader


def scrub(reader: Reader, index: SearchIndex) -> list[str]:
    """Apply every erasure to an index that exists, and rewrite it. Gives a sentence for whatever may remain.

    It needs no embedder, no policy and no archived body. Taking the write lock waits out an indexer or embedder
    that checked for erasures just before this one, and any later one sees it.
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
