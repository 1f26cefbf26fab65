"""The ports of the search index. The index holds numbers and keyed digests, and never text or names."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Pairs

TERM_BYTES = 6

# A keyed digest of a word, TERM_BYTES long.
Term = bytes
# One signed byte for each dimension. Only its direction counts.
Vector = bytes

# The one trait that a store reads. Bulk documents can be searched apart, so that they crowd no others out.
BULK = 1
# The turn of a tool's call or result, which has no place in the dialogue.
NO_TURN = 0


class Document(Struct, gc=False):
    """A message, a fact, or a trim, by which a session hides its newest messages.

    `turn` orders the messages of `stream`, and may have gaps. It is None for a fact. For a trim it is negative: the
    trim hides the messages from sequence number `-turn` up to itself. No read gives or counts a trim.

    `terms` is the document's terms end to end, and `length` counts its words.
    """

    seq: int
    owner: bytes
    stream: bytes
    turn: int | None
    time_us: int
    traits: int
    length: int
    terms: bytes

    @property
    def is_trim(self) -> bool:
        return self.turn is not None and self.turn < 0


class SearchScope(Struct, frozen=True):
    """Which documents exist, for one search. None sets no bound. `said_by_us` binds only messages."""

    owners: Sequence[bytes] | None
    upto: int = MAX_SEQ
    said_by_us: int | None = None
    # Each stream, and the last sequence number of it that counts.
    streams: Mapping[bytes, int] | None = None
    abandoned: Sequence[tuple[int, int]] = ()  # Ranges of messages in those streams that do not count.
    bulk: bool | None = None  # Whether terms are looked for only in bulk documents, or only in the others.
    # `documents` always leaves out what a trim hides. Having `best` do so too takes longer.
    checks_trims: bool = False

    @property
    def is_narrow(self) -> bool:
        return self.said_by_us is not None or self.streams is not None


class SearchReader(Protocol):
    """One consistent snapshot of the index."""

    def state(self) -> bytes | None: ...

    def size(self, owners: Sequence[bytes] | None) -> int: ...

    def counts(self, scope: SearchScope, terms: Sequence[Term], at_most: int = MAX_SEQ) -> list[int]:
        """How many documents hold each term."""

    def best(
        self,
        scope: SearchScope,
        weights: Mapping[Term, int],
        limit: int,
        among: Sequence[Term] = (),
        without: Sequence[int] = (),
    ) -> list[int]:
        """The documents whose terms weigh most, the newer of equals first. Each holds one of `among`, if given."""

    def following(self, scope: SearchScope, term: Term, after: int, limit: int) -> list[int]:
        """The first documents after a sequence number that hold the term, in order."""

    def neighbours(self, seqs: Sequence[int], turns: int) -> list[tuple[int, int]]:
        """Pairs of one of `seqs` and a message up to `turns` before or after it, in any scope and in no order."""

    def documents(self, scope: SearchScope, seqs: Sequence[int]) -> list[Document]:
        """Those of `seqs` that are in the scope and that no trim in the scope hides, in no order."""

    def nearest(self, scope: SearchScope, vector: Vector, limit: int) -> list[int]:
        """By cosine, exactly."""

    def cosines(self, seqs: Sequence[int], vector: Vector) -> dict[int, float]:
        """Of those that have a vector."""

    def backlog(self, at_most: int = MAX_SEQ) -> int:
        """How many documents have no vector."""

    def unembedded(self, limit: int) -> list[int]:
        """Those never tried, oldest first; or, if there are none, those that have failed least often."""


class SearchWriter(SearchReader, Protocol):
    """The only writer of the tenant's index until its transaction ends."""

    def put_state(self, state: bytes) -> None: ...

    def add(self, documents: Sequence[Document]) -> None:
        """In any order from call to call. One that is there already is passed over."""

    def remove(self, ranges: Pairs) -> bool:
        """Remove some documents in the ranges, with their terms and vectors, quickly. True if none is left."""

    def put_vectors(self, vectors: Mapping[int, Vector | None]) -> None:
        """None records a failure, and replaces no vector. A number that is no document is passed over."""

    def drop_vectors(self) -> None: ...

    def clear(self) -> None: ...


class SearchIndex(Protocol):
    """One tenant's search index. It is derived from the log, so losing it loses nothing. Damage raises ViewDamaged."""

    def reading(self) -> AbstractContextManager[SearchReader]: ...

    def writing(self) -> AbstractContextManager[SearchWriter]: ...

    def exists(self) -> bool:
        """Asking creates nothing."""

    def reset(self) -> None:
        """Throw it all away, however damaged."""

    def flush(self) -> list[str]:
        """Make removals durable, and drop the journal's copies. Gives a sentence for whatever may remain."""

    def describe(self) -> str:
        """What does the searching, for `doctor`."""

    def close(self) -> None: ...
