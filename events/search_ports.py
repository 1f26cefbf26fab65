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


class Document(Struct, gc=False):
    """A message or a fact. `turn` counts the indexed messages of `stream` from 1, and is None for a fact.

    `terms` is its terms end to end. The first `length` of them are the words that matter, in their order.
    """

    seq: int
    owner: bytes
    stream: bytes
    turn: int | None
    time_us: int
    traits: int
    length: int
    terms: bytes


class SearchScope(Struct, frozen=True):
    """Which documents exist, for one search. None sets no bound. `said_by_us` binds only messages."""

    owners: Sequence[bytes] | None
    upto: int = MAX_SEQ
    said_by_us: int | None = None
    # Each stream, and the last sequence number of it that counts.
    streams: Mapping[bytes, int] | None = None
    abandoned: Sequence[tuple[int, int]] = ()  # Ranges of messages in those streams that do not count.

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

    def around(self, scope: SearchScope, seqs: Sequence[int], turns: int) -> list[Document]:
        """These documents and those up to `turns` from them, in no order."""

    def nearest(self, scope: SearchScope, vector: Vector, limit: int) -> list[int]:
        """By cosine, exactly."""

    def cosines(self, seqs: Sequence[int], vector: Vector) -> dict[int, float]:
        """Of those that have a vector."""

    def backlog(self, at_most: int = MAX_SEQ) -> int:
        """How many documents have no vector."""

    def unembedded(self, limit: int) -> list[int]:
        """Those never tried, oldest first; or, if there are none, those that have failed least often."""

    def last_turns(self, streams: Sequence[bytes]) -> dict[bytes, int]: ...


class SearchWriter(SearchReader, Protocol):
    """The only writer of the tenant's index until its transaction ends."""

    def put_state(self, state: bytes) -> None: ...

    def add(self, documents: Sequence[Document]) -> None: ...

    def remove(self, ranges: Pairs) -> None:
        """With their terms and vectors. Turns close up, as if these had never been added."""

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

    def rewrite(self) -> list[str]:
        """Leave no bytes of what was removed. Gives a sentence for whatever may remain."""

    def describe(self) -> str:
        """What does the searching, for `doctor`."""

    def close(self) -> None: ...
