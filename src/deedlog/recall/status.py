"""How recall is doing, for `doctor`. Looking builds nothing and, unless asked to probe, sends nothing."""

from contextlib import suppress

from msgspec import Struct

from deedlog.events.errors import ReadOnly, ViewDamaged
from deedlog.recall import embedding, state
from deedlog.recall.indexing import Indexer
from deedlog.recall.settings import Recall
from deedlog.recall.vectors import Vectors


class Dependency(Struct, frozen=True, kw_only=True):
    """Something outside this process. `ok` is None unless it was probed."""

    name: str
    location: str
    ok: bool | None = None
    detail: str = ""


class IndexStatus(Struct, frozen=True, kw_only=True):
    """`lag` counts the events not indexed yet, and `backlog` the documents that wait for a vector."""

    engine: str
    lag: int
    documents: int = 0
    model: str | None = None
    backlog: int = 0
    degraded: str | None = None


def status(indexer: Indexer, vectors: Vectors | None) -> IndexStatus:
    index, found, documents, backlog = indexer.index, None, 0, 0
    trouble = vectors.outage.cause if vectors else None
    try:
        if index.exists():
            with index.reading() as session:
                if found := state.load(session):
                    documents = session.size(None)
                    backlog = session.backlog() if vectors or found.model or found.outage else 0
    except ViewDamaged:
        trouble = "The search index was found damaged. The next search builds it anew from the log."
    except ReadOnly as error:
        trouble = f"The search index cannot be used, so each process builds a temporary one. {error}"
    engine, head = index.describe(), indexer.reader.head().seq
    if found is None or not indexer.is_sound(found):
        return IndexStatus(engine=engine, lag=head, degraded=trouble)
    model = f"{found.model.name}, {len(found.model.sample):,} wide" if found.model else None
    if vectors and found.model and found.model.name != vectors.embedder.name:
        backlog = documents
        trouble = trouble or f"The vectors are those of {found.model.name!r}, and have to be made anew."
    return IndexStatus(
        engine=engine,
        lag=head - found.at.seq,
        documents=documents,
        model=model,
        backlog=backlog,
        degraded=trouble or found.outage or (found.refusal if backlog else None),
    )


def lag(indexer: Indexer) -> int:
    found = None
    with suppress(ViewDamaged, ReadOnly):
        if indexer.index.exists():
            with indexer.index.reading() as session:
                found = state.load(session)
    return indexer.reader.head().seq - (found.at.seq if found and indexer.is_sound(found) else 0)


def dependencies(settings: Recall, *, probe: bool) -> list[Dependency]:
    found = []
    if embedder := settings.embedder:
        ok, detail = None, ""
        if probe:
            try:
                ok, detail = True, f"{len(embedding.identify(embedder).sample):,} wide"
            except embedding.EmbedderFailed as error:
                ok, detail = False, str(error)
        found.append(Dependency(name=f"embedder {embedder.name}", location=embedder.location, ok=ok, detail=detail))
    if extractor := settings.extractor:
        name = getattr(extractor, "__qualname__", type(extractor).__name__)
        found.append(Dependency(name=f"extractor {name}", location="your function", detail="called only by extract"))
    return found
