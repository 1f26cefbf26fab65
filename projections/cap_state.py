"""The table of the totals that caps have counted, from which they are listed. The sums come from the log itself."""

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.control_events import CapCharged
from deedlog.events.effect_terms import Cap
from deedlog.projections.projection import Table, scope


class CapTotal(Struct, frozen=True):
    """One total as its newest charge left it: the caps on it, its user if it has one, and that charge's effect."""

    scope: str
    caps: tuple[Cap, ...]
    user: str | None
    effect: str


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.scope,) if isinstance(event.body, CapCharged) else ()


def _evolve(_: CapTotal | None, event: Event) -> CapTotal:
    if not isinstance(body := event.body, CapCharged):
        raise TypeError(f"{event.type} does not belong to a cap")
    return CapTotal(body.scope, body.caps, body.user, body.effect)


OF_TENANT = "tenant"


def _status(total: CapTotal) -> str:
    return OF_TENANT if total.caps[0].per == "tenant" else scope(total.user or "")


CAPS = Table("caps", CapTotal, _keys, _evolve, _status, is_index=True, about=CapCharged)
