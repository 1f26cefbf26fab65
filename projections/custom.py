"""Views that users define."""

import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from msgspec.structs import replace

from deedlog.events import codec, values
from deedlog.events.bodies import Removed
from deedlog.events.errors import InvalidInput, ViewFailed
from deedlog.events.event import Event
from deedlog.events.limits import check_count, check_name
from deedlog.events.salvage import describe
from deedlog.projections.projection import Projection, Table


@dataclass(frozen=True)
class View:
    """A view of your own, made of two pure functions.

    `key(event)` names the row that an event touches: a string, several, or None. `fold(state, event)`
    returns that row's next state, any JSON value, starting from `initial`. Change `version` whenever
    either function changes, and the view is rebuilt.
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
    """One decoded event serves every view, and a fold may keep or change what it is given."""
    if isinstance(body := event.body, Removed):
        return event
    return replace(event, body=codec.decode_body(body.TYPE, body.SCHEMA, values.encode(body)))


def projection_of(view: View) -> Projection:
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
