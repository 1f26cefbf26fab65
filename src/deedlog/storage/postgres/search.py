"""The SearchIndex port on PostgreSQL."""

import threading
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import hypot
from typing import Any

import psycopg
from msgspec.structs import astuple

from deedlog.events.errors import DeedlogError, ViewDamaged
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Pairs
from deedlog.events.search_ports import Document, SearchScope, Term, Vector
from deedlog.storage import fork_safety
from deedlog.storage.derived_rows import (
    COLUMNS,
    NO_TRIM,
    document_tokens,
    query_tokens,
    scope_condition,
    sql_list,
    untrimmed_condition,
)
from deedlog.storage.postgres import connection, schema
from deedlog.storage.postgres.connection import Address, Connection
from deedlog.storage.postgres.pool import Pool
from deedlog.storage.postgres.views import BEGIN_READING, BEGIN_RESETTING, BEGIN_WRITING

_TABLES = _STATE, _OWNERS, _DOCUMENTS, _VECTORS = tuple(
    f"deedlog_views.search_{name}" for name in ("state", "owners", "documents", "vectors")
)
_PGVECTOR = """SELECT extnamespace::regnamespace::text FROM pg_extension
    WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')"""
_COUNT_OWNERS = f"""INSERT INTO {_OWNERS} AS o SELECT %s, * FROM unnest(%b::bytea[], %s::bigint[])
    ON CONFLICT (tenant, owner) DO UPDATE SET documents = o.documents + excluded.documents"""
_ADD = f"""INSERT INTO {_DOCUMENTS}
    SELECT %s, seq, owner, stream, turn, time_us, traits, length, terms, array_to_tsvector(string_to_array(tokens, ' '))
    FROM unnest(%s::bigint[], %b::bytea[], %b::bytea[], %s::bigint[], %s::bigint[], %s::integer[], %s::integer[],
        %b::bytea[], %b::text[]) AS given (seq, owner, stream, turn, time_us, traits, length, terms, tokens)
    ON CONFLICT DO NOTHING RETURNING seq"""
_REMOVED_AT_ONCE, _NEXT_ROWS = 500, 200

_LOCK_SEARCH = int.from_bytes(b"find")

# GIN is read only by bitmap scans, which the log's connections switch off.
_PLANNING = "SET LOCAL enable_bitmapscan = on"


class PostgresSearch:
    """One tenant's search index, in the schema `deedlog_views`."""

    def __init__(self, pool: Pool, tenant_id: int) -> None:
        self._pool = pool
        self._id = tenant_id
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._one_writer = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator["_Session"]:
        with self._pool.transaction(f"{BEGIN_READING}; {_PLANNING}", _translate) as connection:
            yield _Session(connection, self._id)

    @contextmanager
    def writing(self) -> Iterator["_Session"]:
        begin = f"{BEGIN_WRITING}; {_PLANNING}; SELECT pg_advisory_xact_lock({_LOCK_SEARCH}, {self._id})"
        # One thread waits at the server, so that the rest do not use up the connections that appends need.
        with self._one_writer, self._pool.transaction(begin, _translate, writes=True) as connection:
            yield _Session(connection, self._id)

    def exists(self) -> bool:
        with self.reading() as session:
            return session.has_tables()

    def reset(self) -> None:
        with self._pool.transaction(BEGIN_RESETTING, _translate, writes=True) as connection:
            schema.make_views(connection)
        with self.writing() as session:
            session.clear()

    def flush(self) -> list[str]:
        """Only make the removals durable. The log's maintenance clears the dead rows of the whole schema."""
        with self._pool.transaction("BEGIN", _translate, writes=True) as connection:
            # Our commits do not wait for the disk. This one does, and so takes the removals before it along.
            connection.execute("SET LOCAL synchronous_commit = on", prepare=False)
            connection.execute("UPDATE deedlog_views.search_state SET state = state WHERE tenant = %s", (self._id,))
        return []

    def describe(self) -> str:
        with self.reading() as session:
            return f"PostgreSQL text search, {'with' if session.pgvector_schema else 'without'} pgvector"

    def close(self) -> None:
        """Nothing to do: the log owns the pool."""


class _Session:
    """Reads and writes the search index inside one transaction.

    The columns have no statistics, so each query leaves the planner one index to use: "+ 0" hides the others.
    """

    def __init__(self, connection: Connection, tenant_id: int) -> None:
        self._connection = connection
        self._id = tenant_id
        self._pgvector: list[str] | None = None
        self._mine = f"tenant = {tenant_id:d}"
        self._also_mine = f"tenant + 0 = {tenant_id:d}"
        self._own_documents = f"(SELECT * FROM {_DOCUMENTS} WHERE {self._also_mine})"
        # Every document up to the newest row of the vectors has a row there.
        self._newest_tried = f"SELECT coalesce(max(seq), 0) FROM {_VECTORS} WHERE {self._mine}"
        self._untried = f"FROM {_DOCUMENTS} WHERE {self._mine} AND seq > ({self._newest_tried}) AND {NO_TRIM}"
        self._failed = f"FROM {_VECTORS} WHERE {self._mine} AND vector IS NULL"

    @property
    def pgvector_schema(self) -> str | None:
        # Not a cached_property, whose one lock in Python 3.11 would let one tenant's query stall another's.
        if self._pgvector is None:
            self._pgvector = self._column(_PGVECTOR)
        return next(iter(self._pgvector), None)

    def has_tables(self) -> bool:
        return any(self._column("SELECT to_regclass(name) IS NOT NULL FROM unnest(%s::text[]) name", list(_TABLES)))

    def state(self) -> bytes | None:
        return next(iter(self._column(f"SELECT state FROM {_STATE} WHERE {self._mine}")), None)

    def size(self, owners: Sequence[bytes] | None) -> int:
        chosen = "" if owners is None else f"AND owner IN ({', '.join(map(_blob, owners))})"
        return int(self._column(f"SELECT coalesce(sum(documents), 0) FROM {_OWNERS} WHERE {self._mine} {chosen}")[0])

    def counts(self, scope: SearchScope, terms: Sequence[Term], at_most: int = MAX_SEQ) -> list[int]:
        query = f"""SELECT (SELECT count(*) FROM (SELECT {self._matching(scope, "wanted::tsquery")} LIMIT %s) AS found)
            FROM unnest(%s::text[]) WITH ORDINALITY AS given (wanted, place) ORDER BY place"""
        return self._column(query, at_most, [_any_of([term], scope) for term in terms])

    def best(
        self,
        scope: SearchScope,
        weights: Mapping[Term, int],
        limit: int,
        among: Sequence[Term] = (),
        without: Sequence[int] = (),
    ) -> list[int]:
        if not weights:
            return []
        wanted = _any_of(list(weights), scope) + (f" & {_any_of(among, scope)}" if among else "")
        weight = " + ".join(f"(tokens @@ '{_any_of([t], scope)}')::integer * {w:d}" for t, w in weights.items())
        query = f"""SELECT seq, stream, turn {self._matching(scope, "%s::tsquery")}
            AND seq + 0 NOT IN ({sql_list(without)}) ORDER BY {weight} DESC, seq DESC"""
        if scope.checks_trims:
            # The OFFSET keeps the sorting inside, so that only the best few are checked.
            query = f"SELECT * FROM ({query} OFFSET 0) d WHERE {untrimmed_condition(scope, _blob, self._own_documents)}"
        return [seq for seq, _, _ in self._rows(f"{query} LIMIT %s", wanted, limit)]

    def following(self, scope: SearchScope, term: Term, after: int, limit: int) -> list[int]:
        # A common term is among the very next rows, and GIN would first fetch every row that has it.
        rows = f"SELECT * FROM {_DOCUMENTS} WHERE {self._mine} AND seq > %s ORDER BY seq LIMIT {_NEXT_ROWS:d}"
        has_term, wanted = f"tokens @@ %s::tsquery AND {scope_condition(scope, _blob)}", _any_of([term], scope)
        marked = self._rows(f"SELECT seq, {has_term} FROM ({rows}) d ORDER BY seq", wanted, after)
        found = [seq for seq, is_match in marked if is_match]
        if len(found) >= limit or len(marked) < _NEXT_ROWS:
            return found[:limit]
        query = f"SELECT seq {self._matching(scope, '%s::tsquery')} AND seq + 0 > %s ORDER BY seq + 0 LIMIT %s"
        return self._column(query, wanted, after, limit)

    def neighbours(self, seqs: Sequence[int], turns: int) -> list[tuple[int, int]]:
        beside = f"SELECT seq FROM {_DOCUMENTS} WHERE {self._also_mine} AND stream = s.stream"
        return self._rows(f"""WITH seeds AS MATERIALIZED (
                SELECT seq, stream, turn FROM {_DOCUMENTS} WHERE {self._mine} AND seq IN ({sql_list(seqs)}))
            SELECT s.seq, n.seq FROM seeds s, LATERAL (
                ({beside} AND turn BETWEEN 1 AND s.turn - 1 ORDER BY turn DESC LIMIT {turns:d})
                UNION ALL ({beside} AND turn > s.turn ORDER BY turn LIMIT {turns:d})
            ) n WHERE s.turn > 0""")

    def documents(self, scope: SearchScope, seqs: Sequence[int]) -> list[Document]:
        query = f"""SELECT {COLUMNS} FROM unnest(%s::bigint[]) AS wanted (seq), {self._document("wanted")}
            WHERE {NO_TRIM} AND {scope_condition(scope, _blob)}
            AND {untrimmed_condition(scope, _blob, self._own_documents)}"""
        return [Document(*row) for row in self._rows(query, list(set(seqs)))]

    def nearest(self, scope: SearchScope, vector: Vector, limit: int) -> list[int]:
        mine = f"v.{self._mine}"
        if scope.owners is not None:
            mine = f"v.{self._also_mine} AND v.owner IN ({', '.join(map(_blob, scope.owners))})"
        narrow = f"JOIN {self._document('v')} ON {scope_condition(scope, _blob)}" if scope.is_narrow else ""
        query = f"""SELECT v.seq FROM {_VECTORS} v {narrow} WHERE {mine} AND v.seq + 0 <= {scope.upto:d}
            AND vector IS NOT NULL ORDER BY {self._cosine(vector)} DESC, v.seq DESC LIMIT %s"""
        return self._column(query, limit)

    def cosines(self, seqs: Sequence[int], vector: Vector) -> dict[int, float]:
        chosen = f"{self._mine} AND seq IN ({sql_list(seqs)}) AND vector IS NOT NULL"
        return dict(self._rows(f"SELECT seq, {self._cosine(vector)} FROM {_VECTORS} WHERE {chosen}"))

    def backlog(self, at_most: int = MAX_SEQ) -> int:
        query = f"SELECT count(*) FROM (SELECT {self._untried} UNION ALL SELECT {self._failed} LIMIT %s) AS waiting"
        return int(self._column(query, at_most)[0])

    def unembedded(self, limit: int) -> list[int]:
        untried = self._column(f"SELECT seq {self._untried} ORDER BY seq LIMIT %s", limit)
        return untried or self._column(f"SELECT seq {self._failed} ORDER BY failures, seq LIMIT %s", limit)

    def put_state(self, state: bytes) -> None:
        query = f"INSERT INTO {_STATE} VALUES (%s, %s) ON CONFLICT (tenant) DO UPDATE SET state = excluded.state"
        self._execute(query, self._id, state)

    def add(self, documents: Sequence[Document]) -> None:
        if not documents:
            return
        columns = map(list, zip(*map(astuple, documents), strict=True))
        added = set(self._column(_ADD, self._id, *columns, [" ".join(document_tokens(each)) for each in documents]))
        new = [each for each in documents if each.seq in added and not each.is_trim]
        self._count_owners(Counter(each.owner for each in new))
        self._execute(
            f"""INSERT INTO {_VECTORS} SELECT %s, seq, owner, 0 FROM unnest(%s::bigint[], %b::bytea[])
            AS given (seq, owner) WHERE seq < ({self._newest_tried})""",
            *(self._id, [each.seq for each in new], [each.owner for each in new]),
        )

    def remove(self, ranges: Pairs) -> bool:
        seqs = self._column(
            f"""SELECT seq FROM unnest(%s::bigint[], %s::bigint[]) AS r (low, high), LATERAL (
                SELECT seq FROM {_DOCUMENTS} WHERE {self._mine} AND seq BETWEEN low AND high ORDER BY seq LIMIT %s
            ) d LIMIT %s""",
            *([low for low, _ in ranges], [high for _, high in ranges], _REMOVED_AT_ONCE, _REMOVED_AT_ONCE),
        )
        chosen = f"{self._mine} AND seq IN ({sql_list(seqs)})"
        self._execute(f"DELETE FROM {_VECTORS} WHERE {chosen}")
        gone = self._rows(f"DELETE FROM {_DOCUMENTS} WHERE {chosen} RETURNING owner, {NO_TRIM}")
        owners = Counter(owner for owner, is_counted in gone if is_counted)
        self._count_owners({owner: -count for owner, count in owners.items()})
        emptied = f"{self._mine} AND owner = ANY(%b::bytea[]) AND documents <= 0"
        self._execute(f"DELETE FROM {_OWNERS} WHERE {emptied}", list(owners))
        return len(seqs) < _REMOVED_AT_ONCE

    def put_vectors(self, vectors: Mapping[int, Vector | None]) -> None:
        newest = f"SELECT max(seq + 0) FROM {_DOCUMENTS} WHERE {self._mine} AND seq IN ({sql_list(list(vectors))})"
        self._execute(f"INSERT INTO {_VECTORS} SELECT tenant, seq, owner, 0 {self._untried} AND seq < ({newest})")
        self._execute(
            f"""INSERT INTO {_VECTORS} AS v SELECT tenant, d.seq, owner, (given.vector IS NULL)::integer, vector::real[]
            FROM unnest(%s::bigint[], %s::text[]) AS given (seq, vector), {self._document("given")}
            ON CONFLICT (tenant, seq) DO UPDATE
            SET failures = v.failures + excluded.failures, vector = coalesce(excluded.vector, v.vector)""",
            list(vectors),
            [vector and _unit_array(vector) for vector in vectors.values()],
        )

    def drop_vectors(self) -> None:
        self._execute(f"DELETE FROM {_VECTORS} WHERE {self._mine}")

    def clear(self) -> None:
        for table in _TABLES:
            self._execute(f"DELETE FROM {table} WHERE {self._mine}")

    def _matching(self, scope: SearchScope, query: str) -> str:
        return f"FROM {_DOCUMENTS} d WHERE tokens @@ {query} AND {self._also_mine} AND {scope_condition(scope, _blob)}"

    def _document(self, of: str) -> str:
        return f"LATERAL (SELECT * FROM {_DOCUMENTS} WHERE {self._mine} AND seq = {of}.seq OFFSET 0) d"

    def _cosine(self, vector: Vector) -> str:
        """The SQL for the cosine with `vector`. Stored vectors have length 1, so it is the inner product."""
        wanted = f"'{_unit_array(vector)}'::real[]"
        if at := self.pgvector_schema:
            return f"{at}.inner_product(vector::{at}.vector, {wanted}::{at}.vector)".replace("%", "%%")
        return f"(SELECT sum(a * b)::float8 FROM (SELECT unnest(vector) a, unnest({wanted}) b) AS pairs)"

    def _count_owners(self, changes: Mapping[bytes, int]) -> None:
        self._execute(_COUNT_OWNERS, self._id, list(changes), list(changes.values()))

    def _execute(self, query: str, *parameters: object) -> Any:
        # Never prepared: a plan that suited a table while it was empty would be kept as it grows.
        return self._connection.execute(query, parameters, binary=True, prepare=False)

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return list(self._execute(query, *parameters).fetchall())

    def _column(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self._rows(query, *parameters)]


def _any_of(terms: Sequence[Term], scope: SearchScope) -> str:
    return f"({' | '.join(query_tokens(terms, scope, ':*'))})"


def _blob(data: bytes) -> str:
    return f"decode('{data.hex()}', 'hex')"


def _unit_array(vector: Vector) -> str:
    length = hypot(*(numbers := array("b", vector)))
    return f"{{{','.join(f'{number / length:.7g}' for number in numbers)}}}"


def _translate(address: Address, error: psycopg.Error) -> DeedlogError:
    found = connection.views_error(address, error)
    # Our own statements break no constraint, unless the tables disagree with each other.
    if isinstance(found, ViewDamaged) or isinstance(error, psycopg.IntegrityError | psycopg.DataError):
        message = address.message_of(error)
        return ViewDamaged(f"The search index in {address} is damaged ({message}). Run `deedlog index --rebuild`.")
    return found
