"""Projections: the pure functions that fold events into the rows of a view, whether built in or a user's own."""

import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from hashlib import sha256
from types import UnionType
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from deedlog.events import codec, values
from deedlog.events.bodies import Removed
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput, ViewFailed
from deedlog.events.limits import check_count, check_name
from deedlog.events.values import describe

State = TypeVar("State")


@dataclass(frozen=True)
class Table(Generic[State]):
    """One kind of row in a view. `keys` names the rows that an event touches, and `evolve` gives a row's next state.

    `status` gives the text that rows are filtered by, and `shown` the value that a user gets.
    """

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
    """How one view is made from the log. Raise `version` whenever a fold changes, and the view is built anew."""

    name: str
    version: int
    tables: tuple[Table[Any], ...]

    @property
    def slot(self) -> str:
        """The name under which this version of the view is stored."""
        return f"{self.name}@{self.version}"


def scope(name: str) -> str:
    """A name's hash, to use as the status of an index row. Every store can index it, however long the name is."""
    return sha256(name.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class View:
    """A view of your own, made of two pure functions.

    `key(event)` names the row that an event touches: a string, several, or None. `fold(state, event)`
    returns that row's next state, any JSON value, starting from `initial`. Change `version` whenever
    either function changes, and the view is rebuilt.

    The state passes through JSON after every event. After an erasure, the rows that the erased events touched are
    folded again. The functions get each erased event with a placeholder for its body, and it is passed over if they
    raise on it.
    """

    name: str
    _: KW_ONLY
    key: Callable[[Event], str | Iterable[str] | None]
    fold: Callable[[Any, Event], Any]
    initial: Any = None
    version: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z][\w.-]{0,63}", self.name, re.ASCII):
            raise InvalidInput("A view's name is 1 to 64 letters, digits, '.', '_' or '-', starting with a letter.")
        check_count(self.version, "A view's version")
        values.check(self.initial, "initial")


def _own_copy(event: Event) -> Event:
    """A copy of an event. One decoded event serves every view, and a user's fold may keep or change what it gets."""
    if isinstance(body := event.body, Removed):
        return event
    return replace(event, body=codec.decode_body(body.TYPE, body.SCHEMA, values.encode(body)))


def projection_of(view: View) -> Projection:
    """The projection that runs a user's view, and turns its errors into ViewFailed."""

    def failure(where: str, error: Exception) -> ViewFailed:
        return ViewFailed(
            f"The view {view.name!r} failed {where} ({describe(error)}). The log and the other views are "
            "not affected; mend the view's functions and read it again."
        )

    def keys(event: Event) -> Iterable[str]:
        try:
            named = view.key(event)
            found = () if named is None else (named,) if isinstance(named, str) else named
            return list(dict.fromkeys(check_name(key, "key") for key in found))
        except Exception as error:
            if event.is_erased:
                return ()  # An erasure must not break a view that was written without a thought for one.
            raise failure(f"on event {event.seq}", error) from error

    def evolve(state: tuple[Any] | None, event: Event) -> tuple[Any]:
        # Boxed, because None is a state like any other. It passes through JSON at every event, so that
        # a fold sees the same types wherever a page happens to end.
        before = values.snapshot(view.initial, "initial") if state is None else state[0]
        given = values.snapshot(before, "state") if event.is_erased else before
        try:
            return (values.snapshot(view.fold(given, _own_copy(event)), "state"),)
        except Exception as error:
            if event.is_erased:
                return (before,)
            raise failure(f"on event {event.seq}", error) from error

    table = Table(view.name, tuple[Any], keys, evolve, lambda _: "", shown=lambda state: state[0])
    return Projection(view.name, view.version, (table,))
