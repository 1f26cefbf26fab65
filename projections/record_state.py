"""The business view: what happened in the world, by business record."""

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.effect_events import EffectBody, RecordBody, RecordRepaired
from deedlog.events.provider import Receipt
from deedlog.projections import effect_state
from deedlog.projections.effect_state import UNFINISHED, EffectState
from deedlog.projections.projection import Projection, Table


class RecordState(Struct, frozen=True):
    """One business record, such as an order, with the effects on it by key."""

    id: str
    status: str  # "pending" while any effect is, then "settled"
    effects: dict[str, EffectState]
    repairs: int
    first_seq: int
    last_seq: int

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for each in self.effects.values() for receipt in each.receipts]

    def succeeded(self, tool: str | None = None) -> list[EffectState]:
        """The effects that have happened and still stand; those of one tool, if it is named."""
        done = (each for each in self.effects.values() if each.status == "succeeded")
        return [each for each in done if tool is None or each.tool == tool]


def evolve(state: RecordState | None, event: Event) -> RecordState:
    body = event.body
    state = state or RecordState(_keys(event)[0], "settled", {}, 0, event.seq, event.seq)
    effects = state.effects
    if isinstance(body, EffectBody):
        effects = {**effects, body.key: effect_state.evolve(effects.get(body.key), event)}
    status = "pending" if any(each.status in UNFINISHED for each in effects.values()) else "settled"
    repairs = state.repairs + isinstance(body, RecordRepaired)
    return RecordState(state.id, status, effects, repairs, state.first_seq, event.seq)


def _keys(event: Event) -> tuple[str, ...]:
    body = event.body
    return (body.record,) if isinstance(body, (EffectBody, RecordBody)) and body.record is not None else ()


RECORDS = Table("records", RecordState, _keys, evolve, lambda state: state.status, about=EffectBody | RecordBody)
BUSINESS_VIEW = Projection("business", 3, (RECORDS,))
