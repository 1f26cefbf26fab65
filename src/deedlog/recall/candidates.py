"""Fetches the documents that are worth scoring for a query. Their number does not depend on the size of the store."""

from collections.abc import Sequence
from datetime import UTC, datetime, time
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.clock import to_us
from deedlog.events.search_ports import Document, SearchReader, SearchScope, Vector
from deedlog.recall.documents import FACT, PASSAGE, Digests
from deedlog.recall.query import Query

NEIGHBOURS = 2

_FEW = 10


class Candidates(Struct, frozen=True):
    """The documents to be scored, oldest first.

    `previous` gives the turn before a message, where both were fetched. `has_more` says that a larger fetch would find
    other documents.
    """

    documents: list[Document]
    previous: dict[int, int]
    cosines: dict[int, float]
    has_more: bool


def gather(
    session: SearchReader,
    scope: SearchScope,
    query: Query,
    vector: Vector | None,
    digests: Digests,
    wanted: int,
    ended: Sequence[int] | None,
) -> Candidates:
    """Fetch about `wanted` of the best matches, and their neighbours.

    `ended` names facts that may be retired, and is None if the scope has no facts.
    """
    seeds, has_more = _seeds(session, scope, query, digests, wanted, ended)
    documents, previous = with_neighbours(session, scope, seeds)
    if has_more and not documents.keys() >= set(seeds):  # What a session has cleared took the places of others.
        seeds, has_more = _seeds(session, replace(scope, checks_trims=True), query, digests, wanted, ended)
        documents, previous = with_neighbours(session, scope, seeds)
    cosines: dict[int, float] = {}
    if vector is not None:
        nearest = session.nearest(scope, vector, wanted // 2)
        more, links = with_neighbours(session, scope, nearest)
        documents, previous, has_more = documents | more, previous | links, has_more or len(nearest) == wanted // 2
        cosines = session.cosines(list(documents), vector)
    return Candidates([documents[seq] for seq in sorted(documents)], previous, cosines, has_more)


def with_neighbours(
    session: SearchReader, scope: SearchScope, seqs: list[int]
) -> tuple[dict[int, Document], dict[int, int]]:
    """Some documents and the turns around them, by sequence number; and the turn before each."""
    if not seqs:
        return {}, {}
    pairs = session.neighbours(seqs, NEIGHBOURS)
    found = {document.seq: document for document in session.documents(scope, seqs + [seq for _, seq in pairs])}
    windows = {seed: {seed} for seed in seqs if seed in found}
    for seed, seq in pairs:
        if seed in found and seq in found:
            windows[seed].add(seq)
    return found, {later: earlier for window in windows.values() for earlier, later in pairwise(sorted(window))}


def _seeds(
    session: SearchReader, scope: SearchScope, query: Query, digests: Digests, wanted: int, ended: Sequence[int] | None
) -> tuple[list[int], bool]:
    """The best matches, and whether there are more. Bulk has most words somewhere, so it has a share of its own."""
    brief = replace(scope, bulk=False)
    seeds = session.best(brief, query.sought, wanted)
    if has_more := len(seeds) == wanted:
        # What matters for another reason than its words must not be crowded out.
        if ended and len(set(ended).intersection(seeds)) > _FEW:
            seeds += session.best(brief, query.sought, wanted, without=ended)
        for without in () if ended is None else (ended, ()) if ended else ((),):
            seeds += session.best(brief, query.sought, wanted // 3, [digests.term(FACT)], without)
    bulk = session.best(replace(scope, bulk=True), query.sought, wanted // 2) if query.has_bulk else []
    seeds, has_more = seeds + bulk, has_more or len(bulk) == wanted // 2
    if query.days:
        seeds += session.best(scope, query.sought, wanted // 2, query.days) if has_more else []
        dated = session.best(scope, dict.fromkeys(query.days, 1), wanted // 2, [mark for mark, _ in query.speakers])
    elif query.spans and not query.sought and scope.said_by_us is None:
        # The query is only a long span of time, such as "last year".
        end = to_us(datetime.combine(max(span.last for span in query.spans), time.max, UTC))
        dated = session.best(replace(scope, said_by_us=end), {digests.term(PASSAGE): 1}, wanted // 2)
    else:
        dated = []
    return seeds + dated, has_more or len(dated) == wanted // 2
