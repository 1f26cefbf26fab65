"""Listings: what a table's rows are listed and looked up by, and the entry that an index keeps for each item.

An entry holds an item's whole history of statuses and terms, so one index answers for every offset.
"""

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Generic, TypeVar

from msgspec import Struct

from deedlog.projections.projection import Table

Item = TypeVar("Item")

# Ends the stored status of an item that time alone can move to another status.
MAY_LAPSE = "?"
NOBODY = ""  # The user under whom threads and events are found that have none. No user has the empty name.
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


def term_of(lookup: str, value: str) -> str:
    """A term, which stands for a lookup and its value in an index. It is short, however long the value is."""
    return b64encode(sha256(f"{lookup}:{value}".encode(errors="surrogatepass")).digest()[:12]).decode()


@dataclass(frozen=True, eq=False)
class Listing(Generic[Item]):
    """One kind of item that can be listed. An item is a row of `table`, or one of a row's `parts`, and has a status.

    An item's position is the event that made it, and one event may make only one. Changing a listing changes the rows
    of its table's view, so that view then needs a higher version.
    """

    name: str
    table: Table[Any]
    statuses: tuple[str, ...]
    _: KW_ONLY
    # For each filter, the values that an item is found under. None is left out.
    lookups: Mapping[str, Callable[[Item], Iterable[str | None]]] = field(default_factory=dict)
    # The lookups that have few values. The index keeps a count for each value.
    counted: tuple[str, ...] = ()  # Those whose values have fewer items come first.
    # A row's newest event. Without it, a row is always folded again to be shown at an offset.
    last_seq: Callable[[Any], int] | None = None
    # A row's items by id. A row never loses one.
    parts: Callable[[Any], Mapping[str, Item]] | None = None
    # A part's status in the index, given its row too. One of the `unlisted` is found only by a list of every status.
    status: Callable[[Any, Any], str] = lambda _, part: part.status
    unlisted: tuple[str, ...] = ()
    # When an item began, if that need not be when its first event was recorded.
    time: Callable[[Item], datetime] | None = None
    # The statuses that time can end, each with the one that follows it, and the test of a row's item at a time.
    lapses: Mapping[str, str] = field(default_factory=dict)
    has_lapsed: Callable[[Any, Item, datetime], bool] = lambda *_: False
    # For rows that have very many events. While this value of a row stays the same, so do its status and lookups.
    signature: Callable[[Any], object] | None = None
    # The kind of such a row's stream. Snapshots of the row are kept, so an offset costs only a part of the stream.
    long_stream: str | None = None

    @property
    def all_statuses(self) -> tuple[str, ...]:
        return (*self.statuses, *self.unlisted)

    def items(self, key: str, state: Any) -> Mapping[str, Item]:
        return self.parts(state) if self.parts else {key: state}

    def stored_status(self, state: Any, item: Any) -> str:
        status = self.status(state, item) if self.parts else self.table.status(state)
        return status + MAY_LAPSE if status in self.lapses and self.has_lapsed(state, item, _END_OF_TIME) else status

    def values(self, item: Item) -> list[tuple[str, str]]:
        """The pairs of lookup and value that an item is found under."""
        return [(name, value) for name, of in self.lookups.items() for value in of(item) if value is not None]


class ListEntry(Struct, array_like=True, gc=False):
    """What an index keeps of one item. `key` names its row.

    `steps` are the events at which its status or its terms changed, each with the status from then on. `terms` gives
    the events at which each term began and ceased to apply, in turn. `counted` are its present terms that are counted.
    """

    key: str
    time_us: int
    steps: list[tuple[int, str]]
    terms: dict[str, list[int]]
    counted: list[str]

    @property
    def position(self) -> int:
        return self.steps[0][0]

    @property
    def status(self) -> str:
        return self.steps[-1][1]

    def status_at(self, seq: int) -> str:
        return next(status for since, status in reversed(self.steps) if since <= seq)

    def has_term_at(self, term: str, seq: int) -> bool:
        return sum(change <= seq for change in self.terms.get(term, ())) % 2 == 1

    def advance(self, seq: int, status: str, terms: Iterable[str]) -> None:
        """Records how the item stands after the event `seq`, if that is news."""
        changed = {term for term, changes in self.terms.items() if len(changes) % 2}.symmetric_difference(terms)
        for term in sorted(changed):
            self.terms.setdefault(term, []).append(seq)
        if changed or not self.steps or status != self.status:
            self.steps.append((seq, status))
