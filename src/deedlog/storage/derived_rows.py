"""Helpers that both back ends use to store and query the rows of views and of the search index."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from itertools import chain
from math import hypot
from operator import mul
from typing import Any

from deedlog.events.errors import ViewDamaged
from deedlog.events.ports import Row
from deedlog.events.search_ports import BULK, TERM_BYTES, Document, SearchScope, Term, Vector

COLUMNS = ", ".join(f"d.{field}" for field in Document.__struct_fields__)
NO_TRIM = "coalesce(turn, 0) >= 0"

_MOST_TOKENS = 30_000  # PostgreSQL's tsvector holds 1 MB.


def stored_row(table: Any, key: Any, first_seq: Any, status: Any, state: Any) -> Row:
    """A view's row from the columns that were read. Raises ViewDamaged if a column has the wrong type."""
    if (type(table), type(key), type(first_seq), type(status), type(state)) == (str, bytes, int, str, bytes):
        try:
            return Row(table, key.decode(), first_seq, status, state)
        except UnicodeDecodeError:  # Not `suppress`, which would take as long as all the rest.
            pass
    raise ViewDamaged("A row of a stored view is damaged. Run `deedlog rebuild`.")


def page_clause(position: str, limit: str, backward: bool) -> str:
    """The SQL that orders rows and takes `limit` of those past `position`. Both arguments are placeholders."""
    past, order = ("<", "DESC") if backward else (">", "ASC")
    return f"AND (first_seq, key) {past} {position} ORDER BY first_seq {order}, key {order} LIMIT {limit}"


def key_range(prefix: str) -> tuple[bytes, bytes]:
    """The bounds of the keys that begin with a text. No UTF-8 holds the byte 0xFF."""
    start = prefix.encode(errors="surrogatepass")
    return start, start + b"\xff"


def first_rows(pages: Iterable[Iterable[Row]], limit: int, backward: bool) -> list[Row]:
    """Merge one page for each status into one. Each page is one index walk, so a rare status needs no scan."""
    rows = sorted(chain.from_iterable(pages), key=lambda row: (row.first_seq, row.key.encode()), reverse=backward)
    return rows[:limit]


def document_tokens(document: Document) -> list[str]:
    """A document's terms, each followed by its owner, so that a search reads and counts one user's words.

    A first digit says whether the document is bulk.
    """
    bulk, owner = document.traits & BULK, document.owner[:TERM_BYTES].hex()
    terms = dict.fromkeys(document.terms.hex(" ", TERM_BYTES).split())
    return [f"{bulk:d}{term}{owner}" for term in terms][:_MOST_TOKENS]


def query_tokens(terms: Sequence[Term], scope: SearchScope, anyone: str) -> list[str]:
    """The tokens to search for. `anyone` is the database's wildcard suffix, for a scope without owners."""
    owners = [anyone] if scope.owners is None else [owner[:TERM_BYTES].hex() for owner in scope.owners]
    groups = (False, True) if scope.bulk is None else (scope.bulk,)
    return [f"{bulk:d}{term.hex()}{owner}" for bulk in groups for term in terms for owner in owners]


def scope_condition(scope: SearchScope, blob: Callable[[bytes], str]) -> str:
    """An SQL condition that keeps the documents `d` in the scope. No index can serve it, on purpose.

    It holds only deedlog's own digests and numbers, never a user's text. `blob` writes bytes as an SQL literal.
    """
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


def untrimmed_condition(scope: SearchScope, blob: Callable[[bytes], str], table: str) -> str:
    """An SQL condition that no trim in the scope hides the document `d`. `table` has the tenant's documents."""
    ends = scope.streams or {}
    if ends:  # A fork's trim also hides what the fork shares with its parent.
        rows = ", ".join(f"({blob(stream)}, {upto:d})" for stream, upto in ends.items())
        source = f"(VALUES {rows}) AS ends CROSS JOIN {table} t WHERE t.stream = column1 AND t.seq + 0 <= column2"
    else:
        source = f"{table} t WHERE t.stream = d.stream"
    hides = f"t.turn BETWEEN -d.seq AND -1 AND t.seq + 0 BETWEEN d.seq AND {scope.upto:d}"
    return f"(d.turn IS NULL OR (SELECT 1 FROM {source} AND {hides} LIMIT 1) IS NULL)"


def sql_list(seqs: Sequence[int]) -> str:
    return ", ".join(f"{seq:d}" for seq in seqs) or "0"


def cosines(vectors: Sequence[Vector], query: Vector) -> list[float]:
    """Each vector's cosine similarity to `query`, for a database that cannot compute it. Faster with numpy."""
    if find_spec("numpy") is None:
        return plain_cosines(vectors, query)
    import numpy

    rows = numpy.frombuffer(b"".join(vectors), numpy.int8).reshape(-1, len(query)).astype(numpy.float32)
    wanted = numpy.frombuffer(query, numpy.int8).astype(numpy.float32)
    lengths = numpy.sqrt(numpy.einsum("ij,ij->i", rows, rows)) * numpy.linalg.norm(wanted)
    return list((numpy.einsum("ij,j->i", rows, wanted) / lengths).tolist())


def plain_cosines(vectors: Sequence[Vector], query: Vector) -> list[float]:
    """Like `cosines`, without numpy."""
    wanted = array("b", query).tolist()
    length = hypot(*wanted)
    return [sum(map(mul, row, wanted)) / (hypot(*row) * length) for row in (array("b", each) for each in vectors)]
