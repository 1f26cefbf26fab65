"""Fetching what is worth scoring. Its amount depends on the limit, and not on the size of the store."""

from collections.abc import Sequence
from datetime import UTC, datetime, time

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.clock import to_us
from deedlog.events.search import TERM_BYTES, Document, Scope, SearchReader, Term, Vector
from deedlog.recall.documents import ANYTHING, FACT, Digests
from deedlog.recall.query import Query, Word

NEIGHBOURS = 2
SEEDS = 60

_FEW = 10
_MOST_BRIDGES = 24
# A word that more documents than this hold does not tie two of them together.
_BRIDGE_UP_TO = 5


class Candidates(Struct, frozen=True):
    """`linked` were reached by a second hop."""

    documents: list[Document]
    cosines: dict[int, float]
    linked: set[int]


def gather(
    session: SearchReader,
    scope: Scope,
    query: Query,
    vector: Vector | None,
    digests: Digests,
    limit: int,
    ended: Sequence[int] | None,
) -> Candidates:
    """`ended` names facts that may be retired, and is None if the scope has no facts."""
    wanted = max(SEEDS, 2 * limit)
    by_words = session.best(scope, query.sought, wanted)
    seeds = list(by_words)
    if len(by_words) == wanted:
        # There are more, and what matters for another reason than its words must not be crowded out.
        if ended and len(set(ended).intersection(by_words)) > _FEW:
            seeds += session.best(scope, query.sought, wanted, without=ended)
        if ended is not None:
            for without in (ended, ()) if ended else ((),):
                seeds += session.best(scope, query.sought, max(_FEW, limit), [digests.term(FACT)], without)
        if query.days:
            seeds += session.best(scope, query.sought, wanted // 2, query.days)
    if query.days:
        seeds += session.best(scope, dict.fromkeys(query.days, 1), wanted // 2, [mark for mark, _ in query.speakers])
    elif query.spans and not query.sought and scope.said_by_us is None:
        seeds += _latest_in(session, scope, query, digests, wanted)
    if vector is not None:
        seeds += session.nearest(scope, vector, wanted // 2)
    documents = {document.seq: document for document in session.around(scope, seeds, NEIGHBOURS)} if seeds else {}

    more: list[int] = []
    for part in query.parts if len(by_words) == wanted else ():
        if not any(all(word.term in each.terms for word in part if word.count) for each in documents.values()):
            more += session.best(scope, _sought(part), _FEW // 2)
    first = next((documents[seq] for seq in by_words if seq in documents and seq not in (ended or ())), None)
    linked = _second_hop(session, scope, query, first) if first else []
    if more := [seq for seq in more + linked if seq not in documents]:
        documents |= {document.seq: document for document in session.around(scope, more, NEIGHBOURS)}
    cosines = session.cosines(list(documents), vector) if vector is not None and documents else {}
    return Candidates(sorted(documents.values(), key=lambda document: document.seq), cosines, set(linked))


def _second_hop(session: SearchReader, scope: Scope, query: Query, first: Document) -> list[int]:
    """What holds the words that the best match lacks, and shares a rare word of its own with it."""
    if not (lacking := _sought([word for word in query.words if word.term not in first.terms])):
        return []
    own = (first.terms[at : at + TERM_BYTES] for at in range(0, first.length * TERM_BYTES, TERM_BYTES))
    others = [term for term in dict.fromkeys(own) if term not in query.sought][:_MOST_BRIDGES]
    counts = session.counts(scope, others, _BRIDGE_UP_TO + 1)
    bridges = [term for term, count in zip(others, counts, strict=True) if 1 < count <= _BRIDGE_UP_TO]
    return session.best(scope, lacking, 2, bridges) if bridges else []


def _latest_in(session: SearchReader, scope: Scope, query: Query, digests: Digests, limit: int) -> list[int]:
    """For a query that is only a long span, such as "last year"."""
    end = to_us(datetime.combine(max(span.last for span in query.spans), time.max, UTC))
    return session.best(replace(scope, said_by_us=end), {digests.term(ANYTHING): 1}, limit)


def _sought(words: list[Word]) -> dict[Term, int]:
    return {word.term: round(100 * word.weight) for word in words if word.count}
