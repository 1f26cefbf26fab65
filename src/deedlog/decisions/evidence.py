"""What may be concluded about attempts whose outcome is in doubt. Callers and the reconciler share it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from deedlog.decisions.subject import Subject, subject_of
from deedlog.events.bodies import AttemptUnknown, Body, EffectSettled, ReceiptFound, RecordLinked
from deedlog.events.ports import Liveness
from deedlog.events.provider import Provider, Receipt
from deedlog.projections.effect import EffectState

Callers = Mapping[int, Liveness]  # By attempt number, for the attempts that have not ended.


class Lookup(Struct, frozen=True):
    """A provider's answer. It must have been asked after the state that it is judged with was read."""

    asked_at: datetime
    receipts: Sequence[Receipt] = ()
    error: Exception | None = None


def note_gone_callers(state: EffectState, callers: Callers) -> list[Body]:
    """Nobody knows when such a caller died, so `settle` counts from when this is recorded."""
    return [
        AttemptUnknown(**subject_of(state), attempt=number, error="The caller ended without recording an outcome.")
        for number, liveness in callers.items()
        if liveness == "gone"
    ]


def note_receipts(state: EffectState | None, subject: Subject, receipts: Sequence[Receipt]) -> list[Body]:
    found = [ReceiptFound(**subject, id=r.id, arguments=r.arguments, result=r.result) for r in receipts]
    return [*link_record(state, subject), *found]


def link_record(state: EffectState | None, subject: Subject) -> list[Body]:
    record = subject["record"]
    if record is None or (state is not None and state.record == record):
        return []
    return [RecordLinked(record=record, key=subject["key"], user=subject["user"])]


def time_to_settle(state: EffectState, provider: Provider, now: datetime) -> timedelta | None:
    """How long until an empty lookup proves that nothing happened. None while a caller may still act."""
    ends = [attempt.ended_at for attempt in state.doubts]
    if provider.lookup is None or None in ends:
        return None
    waited = max(now - max(end for end in ends if end is not None), timedelta(0))
    return max(provider.settle - waited, timedelta(0))


def note_nothing_happened(state: EffectState, provider: Provider, lookup: Lookup) -> list[Body]:
    if lookup.error or lookup.receipts or time_to_settle(state, provider, lookup.asked_at) != timedelta(0):
        return []
    reason = f"{provider.name} has no receipt, {provider.settle.total_seconds():g} s or more after the caller ended."
    return [EffectSettled(**subject_of(state), performed=False, reason=reason)]


def key_is_honoured(state: EffectState, provider: Provider, now: datetime) -> bool:
    """The provider's clock for a key starts with its first use, and a retry may take `settle` to land."""
    if provider.key_lifetime is None:
        return False
    age = now - state.attempts[0].started_at
    return timedelta(0) <= age < provider.key_lifetime - provider.settle
