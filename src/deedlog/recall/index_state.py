"""The search index's own record: how far it has got, and how it was built."""

import msgspec
from msgspec import Struct

from deedlog.events.errors import ViewDamaged
from deedlog.events.ports import LogPosition
from deedlog.events.search_ports import SearchReader, SearchWriter, Vector
from deedlog.recall.configuration import IndexPolicy

# The index's format. Raise this number whenever the same event would give another document.
LAYOUT = 9


class IndexedModel(Struct, frozen=True):
    """The embedding model whose vectors the index holds.

    `sample` is the model's vector for a fixed sentence, which tells models of one name apart. `floor` is its cosine for
    unrelated sentences. `filling` is a random id that changes each time the vectors are thrown away.
    """

    name: str
    sample: Vector
    floor: float
    filling: str


class IndexState(Struct, frozen=True):
    """How far the index has got, and how it was built. It is saved in the same transaction as the rows it describes.

    Every event up to `at` is indexed. `erasures` counts the erasures applied, and `erased` is the last of them, which
    may lie beyond `at`.
    """

    layout: int
    policy: IndexPolicy
    at: LogPosition
    erased: LogPosition
    erasures: int
    model: IndexedModel | None = None
    # Why the embedder last failed as a whole, and why it refused some texts.
    outage: str | None = None
    refusal: str | None = None
    # A random id that changes each time the index is started anew.
    build: str = ""
    # The newest event that was indexed out of turn, for one user's search.
    ahead: LogPosition | None = None
    # The parts that were last indexed out of turn, by their ids, and the offset up to which each is whole.
    ready: dict[str, int] = {}
    # While an erasure is partly applied, the sequence number to go on from.
    erasing_from: int | None = None

    @property
    def newest(self) -> int:
        """No document has a higher sequence number."""
        return max(self.at.seq, self.ahead.seq if self.ahead else 0)


_decode = msgspec.json.Decoder(IndexState).decode


def load_state(session: SearchReader) -> IndexState | None:
    try:
        return None if (stored := session.state()) is None else _decode(stored)
    except (ValueError, TypeError) as error:
        raise ViewDamaged("The search index's own record is damaged. Run `deedlog index --rebuild`.") from error


def save_state(session: SearchWriter, state: IndexState) -> None:
    session.put_state(msgspec.json.encode(state))
