"""The SearchIndex port on SQLite, with FTS5."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import apsw
from msgspec.structs import astuple

from deedlog.events.errors import DeedlogError, ViewDamaged
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Pairs
from deedlog.events.search_ports import Document, SearchScope, Term, Vector
from deedlog.storage.derived_rows import COLUMNS, cosines, document_tokens, query_tokens, scope_condition, sql_list
from deedlog.storage.sqlite import database
from deedlog.storage.sqlite.derived_database import DerivedDatabase

_VECTORS_AT_ONCE = 2048

_UNTRIED = "FROM documents WHERE seq > (SELECT coalesce(max(seq), 0) FROM vectors)"
_FAILED = "FROM vectors WHERE vector IS NULL"
_COUNT_OWNER = "INSERT INTO owners VALUES (?, ?) ON CONFLICT DO UPDATE SET documents = documents + excluded.documents"
_PUT_VECTOR = """INSERT INTO vectors SELECT seq, owner, ?2 IS NULL, ?2 FROM documents WHERE seq = ?1
    ON CONFLICT DO UPDATE SET failures = failures + excluded.failures, vector = coalesce(excluded.vector, vector)"""
_RENUMBER_TURNS = """UPDATE documents SET turn = anew.turn FROM (
        SELECT seq, row_number() OVER (ORDER BY turn) AS turn FROM documents WHERE stream = ? AND turn IS NOT NULL
    ) AS anew WHERE documents.seq = anew.seq AND documents.turn <> anew.turn"""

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
    CREATE VIRTUAL TABLE postings USING fts5 (
        tokens, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
    CREATE TABLE vectors (seq INTEGER PRIMARY KEY, owner BLOB NOT NULL, failures INTEGER NOT NULL, vector BLOB) STRICT;
    CREATE INDEX vectors_by_owner ON vectors (owner);
    CREATE INDEX vectors_missing ON vectors (failures) WHERE vector IS NULL"""
# Sorting and VACUUM spill to disk, so that memory stays bounded.
_PRAGMAS = "PRAGMA cache_size = -16000; PRAGMA temp_store = FILE; PRAGMA journal_size_limit = 67108864"
_WAIT_FOR_READERS_S = 10.0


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

    def rewrite(self) -> list[str]:
        writer = self._database.writer
        # Until its segments are merged, FTS5 only notes that a row is gone.
        writer.write(
            lambda connection: connection.execute("INSERT INTO postings (postings) VALUES ('optimize'); VACUUM")
        )
        deadline = time.monotonic() + _WAIT_FOR_READERS_S
        while self._path is not None and not writer.write(self._empty_wal):
            if time.monotonic() > deadline:
                return [f"Another process keeps a transaction open on {self._path}, so its old pages are still there."]
            time.sleep(0.01)
        return []

    def describe(self) -> str:
        return "SQLite FTS5" + (", in a temporary file" if self._path is None else "")

    def close(self) -> None:
        self._database.close()

    def _empty_wal(self, connection: apsw.Connection) -> bool:
        busy_handler = self._database.writer.busy_handler
        try:
            busy_handler.waits = False
            return bool(connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0] == 0)
        finally:
            busy_handler.waits = True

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
        query = f"SELECT seq FROM ({each}) GROUP BY seq {rest} ORDER BY sum(weight) DESC, seq DESC LIMIT ?"
        matches = [value for term, weight in weights.items() for value in (weight, _any_of([term], scope) + also)]
        return self._column(query, *matches, limit)

    def around(self, scope: SearchScope, seqs: Sequence[int], turns: int) -> list[Document]:
        query = f"""WITH wanted AS (SELECT value AS seq FROM json_each(?1))
            SELECT {COLUMNS} FROM documents d WHERE d.seq IN (
                SELECT seq FROM wanted UNION ALL
                SELECT n.seq FROM wanted CROSS JOIN documents s USING (seq) CROSS JOIN documents n
                ON n.stream = s.stream AND n.turn BETWEEN s.turn - ?2 AND s.turn + ?2
            ) AND {scope_condition(scope, _blob)}"""
        return [Document(*row) for row in self._execute(query, (f"[{sql_list(seqs)}]", turns))]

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
        query = f"SELECT count(*) FROM (SELECT 1 {_UNTRIED} UNION ALL SELECT 1 {_FAILED} LIMIT ?)"
        return self._column(query, at_most)[0]

    def unembedded(self, limit: int) -> list[int]:
        untried = self._column(f"SELECT seq {_UNTRIED} ORDER BY seq LIMIT ?", limit)
        return untried or self._column(f"SELECT seq {_FAILED} ORDER BY failures, seq LIMIT ?", limit)

    def last_turns(self, streams: Sequence[bytes]) -> dict[bytes, int]:
        query = "SELECT stream, turn FROM documents WHERE stream = ? AND turn IS NOT NULL ORDER BY turn DESC LIMIT 1"
        return dict(self._execute_many(query, [(stream,) for stream in streams]).fetchall())

    def put_state(self, state: bytes) -> None:
        self._execute("REPLACE INTO state VALUES (1, ?)", (state,))

    def add(self, documents: Sequence[Document]) -> None:
        self._execute_many("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", map(astuple, documents))
        self._execute_many(_COUNT_OWNER, Counter(document.owner for document in documents).items())
        postings = ((document.seq, " ".join(document_tokens(document))) for document in documents)
        self._execute_many("INSERT INTO postings (rowid, tokens) VALUES (?, ?)", postings)

    def remove(self, ranges: Pairs) -> None:
        chosen = "FROM documents WHERE seq BETWEEN ? AND ?"
        groups = self._execute_many(f"SELECT stream, owner, count(*) {chosen} GROUP BY 1, 2", ranges).fetchall()
        self._execute_many(f"DELETE FROM postings WHERE rowid IN (SELECT seq {chosen})", ranges)
        self._execute_many("DELETE FROM vectors WHERE seq BETWEEN ? AND ?", ranges)
        self._execute_many(f"DELETE {chosen}", ranges)
        self._execute_many(_COUNT_OWNER, [(owner, -count) for _, owner, count in groups])
        self._execute("DELETE FROM owners WHERE documents <= 0")
        self._execute_many(_RENUMBER_TURNS, {(stream,) for stream, _, _ in groups})

    def put_vectors(self, vectors: Mapping[int, Vector | None]) -> None:
        self._execute_many(_PUT_VECTOR, vectors.items())

    def drop_vectors(self) -> None:
        self._execute("DELETE FROM vectors")

    def clear(self) -> None:
        self._execute("""INSERT INTO postings (postings) VALUES ('delete-all');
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
        return f"postings(?) p CROSS JOIN documents d ON d.seq = p.rowid WHERE {scope_condition(scope, _blob)}"
    return "postings(?) p" + (f" WHERE p.rowid <= {scope.upto:d}" if scope.upto < MAX_SEQ else "")


def _any_of(terms: Sequence[Term], scope: SearchScope) -> str:
    return f"({' OR '.join(query_tokens(terms, scope, '*'))})"


def _blob(data: bytes) -> str:
    return f"x'{data.hex()}'"
