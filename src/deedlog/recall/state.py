"""What the index says of itself. It is saved in the same transaction as the rows that it describes."""

import msgspec
from msgspec import Struct

from deedlog.events.errors import ViewDamaged
from deedlog.events.ports import Checkpoint
from deedlog.events.search import SearchReader, SearchWriter, Vector
from deedlog.recall.settings import IndexPolicy

# Raise it whenever the same event would give another document.
LAYOUT = 2


class Model(Struct, frozen=True):
    """Whose the vectors are. `sample` is its vector for a fixed sentence, which tells models of one name apart.

    `floor` is its cosine for unrelated sentences. `filling` is new each time that the vectors are thrown away.
    """

    name: str
    sample: Vector
    floor: float
    filling: str


class State(Struct, frozen=True):
    """`erasures` counts those applied, and `erased` is the last of them, which may lie beyond `at`."""

    layout: int
    policy: IndexPolicy
    at: Checkpoint
    erased: Checkpoint
    erasures: int
    model: Model | None = None
    # Why the embedder last failed as a whole, and why it refused some texts.
    outage: str | None = None
    refusal: str | None = None


_decode = msgspec.json.Decoder(State).decode


def load(session: SearchReader) -> State | None:
    try:
        return None if (stored := session.state()) is None else _decode(stored)
    except (ValueError, TypeError) as error:
        raise ViewDamaged("The search index's own record is damaged. Run `deedlog index --rebuild`.") from error


def save(session: SearchWriter, state: State) -> None:
    session.put_state(msgspec.json.encode(state))
