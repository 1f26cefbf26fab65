"""What the search indexes of both stores share."""

from collections.abc import Callable, Sequence

from deedlog.events.search import TERM_BYTES, Document, Scope, Term

COLUMNS = ", ".join(f"d.{field}" for field in Document.__struct_fields__)

_MOST_TOKENS = 30_000  # PostgreSQL's tsvector holds 1 MB.


def tokens(document: Document) -> list[str]:
    """Each ends in its owner, so a search reads one user's postings and counts one user's words."""
    owner = document.owner[:TERM_BYTES].hex()
    return [term + owner for term in dict.fromkeys(document.terms.hex(" ", TERM_BYTES).split())][-_MOST_TOKENS:]


def tokens_of(terms: Sequence[Term], scope: Scope, anyone: str) -> list[str]:
    """`anyone` is the store's suffix for "whatever follows"."""
    owners = [anyone] if scope.owners is None else [owner[:TERM_BYTES].hex() for owner in scope.owners]
    return [term.hex() + owner for term in terms for owner in owners]


def within(scope: Scope, blob: Callable[[bytes], str]) -> str:
    """A condition on the documents `d`, made of our own digests and numbers. No index can serve it, on purpose."""
    conditions = [f"d.seq + 0 <= {scope.upto:d}"]
    if scope.owners is not None:
        conditions.append(f"substr(d.owner, 1) IN ({', '.join(map(blob, scope.owners))})")
    if scope.said_by_us is not None:
        conditions.append(f"(d.turn IS NULL OR d.time_us <= {scope.said_by_us:d})")
    if scope.streams is not None:
        ends = ", ".join(f"({blob(stream)}, {upto:d})" for stream, upto in scope.streams.items())
        conditions.append(f"d.seq + 0 <= (SELECT column2 FROM (VALUES {ends}) AS ends WHERE column1 = d.stream)")
    if scope.abandoned:
        spans = f"(VALUES {', '.join(f'({first:d}, {last:d})' for first, last in scope.abandoned)}) AS spans"
        conditions.append(f"NOT EXISTS (SELECT 1 FROM {spans} WHERE d.seq BETWEEN column1 AND column2)")
    return " AND ".join(conditions)


def listed(seqs: Sequence[int]) -> str:
    return ", ".join(f"{seq:d}" for seq in seqs) or "0"
