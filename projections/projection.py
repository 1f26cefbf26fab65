"""The shape that every view has, built in or a user's own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from types import UnionType
from typing import Any, Generic, TypeVar

from deedlog.events import values
from deedlog.events.event import Event

State = TypeVar("State")


@dataclass(frozen=True)
class Table(Generic[State]):
    """Rows of one kind. `keys` names the rows that an event touches, and `evolve` gives their next state."""

    name: str
    state_type: type[State] | Any
    keys: Callable[[Event], Iterable[str]]
    evolve: Callable[[State | None, Event], State]
    status: Callable[[State], str]
    shown: Callable[[State], Any] = lambda state: state
    # An index only serves lookups. Its status is the `scope` of what it is looked up by.
    is_index: bool = False
    # No other body touches a row, so a page without one need not be offered to `keys`.
    about: type | UnionType = object

    @cached_property
    def decode(self) -> Callable[[bytes], State]:
        return values.decoder(self.state_type)


@dataclass(frozen=True)
class Projection:
    """Raise `version` whenever a fold changes; the stored view is then built anew."""

    name: str
    version: int
    tables: tuple[Table[Any], ...]

    @property
    def slot(self) -> str:
        return f"{self.name}@{self.version}"


def scope(name: str) -> str:
    """A name as a status that every store can index."""
    return sha256(name.encode()).hexdigest()[:32]
