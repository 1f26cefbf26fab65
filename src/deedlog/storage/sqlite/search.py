"""The SearchIndex port on SQLite, with FTS5."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import apsw
from msgspec.structs import astuple

from deedlog.events.errors import DeedlogError, StoreUnavailable, ViewDamaged
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Pairs
from deedlog.events.search_ports import TERM_BYTES, Document, SearchScope, Term, Vector
from deedlog.storage.derived_rows import (
    COLUMNS,
    NO_TRIM,
    cosines,
    document_tokens,
    query_tokens,
    scope_condition,
    sql_list,
    untrimmed_condition,
)
from deedlog.storage.sqlite import database
from deedlog.storage.sqlite.derived_database import DerivedDatabase

_VECTORS_AT_ONCE = 2048
# Removing one term takes some tens of microseconds.
_TERM_BYTES_REMOVED_AT_ONCE = 4096

# Every document up to the newest row of `vectors` has a row there.
_NEWEST_TRIED = "SELECT coalesce(max(seq), 0) FROM vectors"
_UNTRIED = f"FROM documents WHERE seq > ({_NEWEST_TRIED}) AND {NO_TRIM}"
_FAILED = "FROM vectors WHERE vector IS NULL"
_COUNT_OWNER = "INSERT INTO owners VALUES (?, ?) ON CONFLICT DO UPDATE SET documents = documents + excluded.documents"
_PUT_VECTOR = """INSERT INTO vectors SELECT seq, owner, ?2 IS NULL, ?2 FROM documents WHERE seq = ?1
    ON CONFLICT DO UPDATE SET failures = failures + excluded.failures, vector = coalesce(excluded.vector, vector)"""
_NEIGHBOURS = """WITH seeds AS MATERIALIZED (
        SELECT seq, stream, turn FROM json_each(?1) CROSS JOIN documents ON seq = value WHERE turn > 0)
    SELECT s.seq, n.seq FROM seeds s CROSS JOIN documents n ON n.seq IN (
        SELECT seq FROM documents WHERE stream = s.stream AND turn BETWEEN 1 AND s.turn - 1
        ORDER BY turn DESC LIMIT +?2)
    UNION ALL SELECT s.seq, n.seq FROM seeds s CROSS JOIN documents n ON n.seq IN (
        SELECT seq FROM documents WHERE stream = s.stream AND turn > s.turn ORDER BY turn LIMIT +?2)"""

_SCHEMA = """
    CREATE TABLE state (id INTEGER PRIMARY KEY, state BLOB NOT NULL) STRICT;
    CREATE TABLE owners (owner BLOB PRIMARY KEY, documents INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE documents (
        seq INTEGER PRIMARY KEY,
        owner BLOB NOT NULL,
        stream BLOB NOT NULL,
        turn INTEGER,
        time_us INTEGER NOT NULL,
        traits INTEGER NOT NULL,
        length INTEGER NOT NULL,
        terms BLOB NOT NULL) STRICT;
    CREATE INDEX documents_in_turn ON documents (stream, turn);
    CREATE VIRTUAL TABLE tokens USING fts5 (token, content = '', columnsize = 0, detail = none, tokenize = ascii);
    INSERT INTO tokens (tokens, rank) VALUES ('secure-delete', 1);
    CREATE TABLE vectors (seq INTEGER PRIMARY KEY, owner BLOB NOT NULL, failures INTEGER NOT NULL, vector BLOB) STRICT;
    CREATE INDEX vectors_by_owner ON vectors (owner);
    CREATE INDEX vectors_missing ON vectors (failures) WHERE vector IS NULL"""
# Sorting spills to disk, so that memory stays bounded.
_PRAGMAS = "PRAGMA cache_size = -16000; PRAGMA temp_store = FILE; PRAGMA journal_size_limit = 67108864"


class SqliteSearch:
    """One tenant's search index, in its own file. Without a path, in a temporary file that is deleted on closing."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._database = DerivedDatabase(path, _SCHEMA, _PRAGMAS, self._translate)

    @contextmanager
    def reading(self) -> Iterator["_Session"]:
        with self._database.reader().transaction("BEGIN") as connection:
            yield _Session(connection)

    @contextmanager
    def writing(self) -> Iterator["_Session"]:
        with self._database.writer.transaction("BEGIN IMMEDIATE") as connection:
            yield _Session(connection)

    def exists(self) -> bool:
        if self._path is None:
            return self._database.was_opened
        self._database.disconnect()  # The file may have been deleted and made anew since it was opened.
        return any(Path(f"{self._path}{suffix}").exists() for suffix in ("", "-wal"))

    def reset(self) -> None:
        self._database.reset()

    def flush(self) -> list[str]:
        try:
            self._database.scrub()
        except StoreUnavailable as error:
            return [f"The search index's old pages are still there. {error}"]
        return []

    def describe(self) -> str:
        return "SQLite FTS5" + (", in a temporary file" if self._path is None else "")

    def close(self) -> None:
        self._database.close()

    def _translate(self, error: Exception) -> DeedlogError:
        place = self._path or "the temporary folder"
        found = database.views_error(place, error)
        # Our own writes break no constraint, unless the tables disagree with each other.
        if isinstance(error, apsw.ConstraintError) or isinstance(found, ViewDamaged):
            return ViewDamaged(f"The search index in {place} is damaged ({error}). Run `deedlog index --rebuild`.")
        return found


class _Session:
    """Reads and writes the search index inside one transaction."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._execute: Any = connection.execute
        self._execute_many: Any = connection.executemany

    def state(self) -> bytes | None:
        state: bytes | None = self._execute("SELECT state FROM state WHERE id = 1").get
        return state

    def size(self, owners: Sequence[bytes] | None) -> int:
        chosen = "" if owners is None else f"WHERE owner IN ({', '.join('?' * len(owners))})"
        return int(self._execute(f"SELECT total(documents) FROM owners {chosen}", owners).get)

    def counts(self, scope: SearchScope, terms: Sequence[Term], at_most: int = MAX_SEQ) -> list[int]:
        source = _postings(scope) if at_most == MAX_SEQ else f"(SELECT 1 FROM {_postings(scope)} LIMIT {at_most:d})"
        found = self._execute_many(f"SELECT count(*) FROM {source}", [(_any_of([term], scope),) for term in terms])
        return [count for (count,) in found]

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
        also = f" AND {_any_of(among, scope)}" if among else ""
        each = " UNION ALL ".join([f"SELECT ? AS weight, p.rowid AS seq FROM {_postings(scope)}"] * len(weights))
        rest = f"HAVING seq NOT IN ({sql_list(without)})" if without else ""
        query = f"SELECT seq FROM ({each}) GROUP BY seq {rest} ORDER BY sum(weight) DESC, seq DESC"
        if scope.checks_trims:
            # The OFFSET keeps the sorting inside, so that only the best few are checked.
            is_shown = untrimmed_condition(scope, _blob, "documents")
            query = f"""SELECT seq FROM ({query} LIMIT -1 OFFSET 0) ranked
                WHERE (SELECT {is_shown} FROM documents d WHERE d.seq = ranked.seq)"""
        matches = [value for term, weight in weights.items() for value in (weight, _any_of([term], scope) + also)]
        return self._column(f"{query} LIMIT +?", *matches, limit)

    def following(self, scope: SearchScope, term: Term, after: int, limit: int) -> list[int]:
        query = f"SELECT p.rowid FROM {_postings(scope)} AND p.rowid > ? ORDER BY p.rowid LIMIT +?"
        return self._column(query, _any_of([term], scope), after, limit)

    def neighbours(self, seqs: Sequence[int], turns: int) -> list[tuple[int, int]]:
        return list(self._execute(_NEIGHBOURS, (f"[{sql_list(seqs)}]", turns)))

    def documents(self, scope: SearchScope, seqs: Sequence[int]) -> list[Document]:
        query = f"""SELECT {COLUMNS} FROM documents d WHERE d.seq IN (SELECT value FROM json_each(?)) AND {NO_TRIM}
            AND {scope_condition(scope, _blob)} AND {untrimmed_condition(scope, _blob, "documents")}"""
        return [Document(*row) for row in self._execute(query, (f"[{sql_list(seqs)}]",))]

    def nearest(self, scope: SearchScope, vector: Vector, limit: int) -> list[int]:
        owners = "" if scope.owners is None else f"AND v.owner IN ({', '.join(map(_blob, scope.owners))})"
        narrow = (
            f"CROSS JOIN documents d ON d.seq = v.seq AND {scope_condition(scope, _blob)}" if scope.is_narrow else ""
        )
        found = self._compare(f"vectors v {narrow} WHERE v.seq + 0 <= {scope.upto:d} {owners}", vector)
        return [seq for _, seq in heapq.nlargest(limit, found)]

    def cosines(self, seqs: Sequence[int], vector: Vector) -> dict[int, float]:
        return {seq: cosine for cosine, seq in self._compare(f"vectors v WHERE seq IN ({sql_list(seqs)})", vector)}

    def backlog(self, at_most: int = MAX_SEQ) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 {_UNTRIED} UNION ALL SELECT 1 {_FAILED} LIMIT +?)"
        return self._column(query, at_most)[0]

    def unembedded(self, limit: int) -> list[int]:
        untried = self._column(f"SELECT seq {_UNTRIED} ORDER BY seq LIMIT +?", limit)
        return untried or self._column(f"SELECT seq {_FAILED} ORDER BY failures, seq LIMIT +?", limit)

    def put_state(self, state: bytes) -> None:
        self._execute("REPLACE INTO state VALUES (1, ?)", (state,))

    def add(self, documents: Sequence[Document]) -> None:
        given = f"[{sql_list([each.seq for each in documents])}]"
        known = set(self._column("SELECT seq FROM json_each(?) CROSS JOIN documents ON seq = value", given))
        new = sorted((each for each in documents if each.seq not in known), key=lambda each: each.seq)
        self._execute_many("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", map(astuple, new))
        new, newest_tried = [each for each in new if not each.is_trim], self._column(_NEWEST_TRIED)[0]
        late = [(each.seq, each.owner) for each in new if each.seq < newest_tried]
        self._execute_many("INSERT INTO vectors VALUES (?, ?, 0, NULL)", late)
        self._execute_many(_COUNT_OWNER, Counter(each.owner for each in new).items())
        self._execute_many("INSERT INTO tokens (rowid, token) VALUES (?, ?)", map(_tokens_row, new))

    def remove(self, ranges: Pairs) -> bool:
        chosen, room = list[Document](), _TERM_BYTES_REMOVED_AT_ONCE
        rows = self._execute_many(f"SELECT {COLUMNS} FROM documents d WHERE seq BETWEEN ? AND ?", ranges)
        try:
            while room > 0 and (row := next(rows, None)):
                chosen.append(Document(*row))
                room -= len(chosen[-1].terms) + TERM_BYTES
        finally:
            rows.close(force=True)
        for table in ("documents", "vectors"):
            self._execute_many(f"DELETE FROM {table} WHERE seq = ?", [(each.seq,) for each in chosen])
        chosen = [each for each in chosen if not each.is_trim]
        # FTS5 keeps no copy of a row, so it is told the tokens. It removes them from its pages when it flushes.
        self._execute_many(
            "INSERT INTO tokens (tokens, rowid, token) VALUES ('delete', ?, ?)", map(_tokens_row, chosen)
        )
        self._execute("INSERT INTO tokens (tokens) VALUES ('flush')")
        owners = Counter(each.owner for each in chosen)
        self._execute_many(_COUNT_OWNER, [(owner, -count) for owner, count in owners.items()])
        self._execute_many("DELETE FROM owners WHERE owner = ? AND documents <= 0", [(owner,) for owner in owners])
        return room > 0

    def put_vectors(self, vectors: Mapping[int, Vector | None]) -> None:
        if newest := self._column(f"SELECT max(seq) FROM documents WHERE seq IN ({sql_list(list(vectors))})")[0]:
            self._execute(f"INSERT INTO vectors SELECT seq, owner, 0, NULL {_UNTRIED} AND seq < ?", (newest,))
        self._execute_many(_PUT_VECTOR, vectors.items())

    def drop_vectors(self) -> None:
        self._execute("DELETE FROM vectors")

    def clear(self) -> None:
        self._execute("""INSERT INTO tokens (tokens) VALUES ('delete-all');
            DELETE FROM documents; DELETE FROM owners; DELETE FROM vectors; DELETE FROM state""")

    def _column(self, query: str, *parameters: object) -> list[int]:
        return [value for (value,) in self._execute(query, parameters)]

    def _compare(self, source: str, vector: Vector) -> Iterator[tuple[float, int]]:
        with closing(self._execute(f"SELECT v.seq, v.vector FROM {source} AND v.vector IS NOT NULL")) as rows:
            while some := list(islice(rows, _VECTORS_AT_ONCE)):
                seqs, vectors = zip(*some, strict=True)
                if set(map(len, vectors)) != {len(vector)}:
                    raise ViewDamaged("The search index holds a damaged vector. Run `deedlog index --rebuild`.")
                yield from zip(cosines(vectors, vector), seqs, strict=True)


def _postings(scope: SearchScope) -> str:
    """A FROM clause whose one parameter is the match. Tokens name their owner, so most searches need no join."""
    if scope.is_narrow:
        return f"tokens(?) p CROSS JOIN documents d ON d.seq = p.rowid WHERE {scope_condition(scope, _blob)}"
    return "tokens(?) p WHERE " + (f"p.rowid <= {scope.upto:d}" if scope.upto < MAX_SEQ else "true")


def _tokens_row(document: Document) -> tuple[int, str]:
    return document.seq, " ".join(document_tokens(document))


def _any_of(terms: Sequence[Term], scope: SearchScope) -> str:
    return f"({' OR '.join(query_tokens(terms, scope, '*'))})"


def _blob(data: bytes) -> str:
    return f"x'{data.hex()}'"
