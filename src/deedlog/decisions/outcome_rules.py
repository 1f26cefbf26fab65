"""The rules for deciding how an attempt ended: from receipts, from the time that has passed, or from its caller's
report.

Callers of effects and the reconciler share them. A rule gives the events to append, and none if there is nothing new.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict

from msgspec import Struct

from deedlog.events.bodies import Body
from deedlog.events.effect_events import (
    AttemptFailed,
    AttemptSucceeded,
    AttemptUnknown,
    EffectSettled,
    ReceiptFound,
    RecordLinked,
)
from deedlog.events.errors import AlreadyDecided, NotFound
from deedlog.events.ports import Liveness
from deedlog.events.provider import Provider, Receipt
from deedlog.projections.effect_state import EffectState

Callers = Mapping[int, Liveness]  # By attempt number, for the attempts that have not ended.
REMOTE = "remote:"  # How the presence of a remote caller starts.
Outcome = Literal["succeeded", "pending", "not_performed", "unknown"]
REPORT_TYPES = {
    "succeeded": AttemptSucceeded.TYPE,
    "pending": AttemptSucceeded.TYPE,
    "not_performed": AttemptFailed.TYPE,
    "unknown": AttemptUnknown.TYPE,
}


class EffectFields(TypedDict):
    """The names that every event of an effect repeats."""

    key: str
    provider: str
    tool: str | None
    record: str | None
    run: str | None
    conversation: str | None
    user: str | None


def fields_of(state: EffectState) -> EffectFields:
    return EffectFields(
        key=state.key,
        provider=state.provider,
        tool=state.tool,
        record=state.record,
        run=state.run,
        conversation=state.conversation,
        user=state.user,
    )


class LookupAnswer(Struct, frozen=True):
    """A provider's answer to a lookup. It counts only if it was asked after the effect's state was read."""

    asked_at: datetime
    receipts: Sequence[Receipt] = ()
    error: Exception | None = None


def note_gone_callers(state: EffectState, callers: Callers) -> list[Body]:
    """End the attempts whose callers have died. Nobody knows when that was, so `settle` counts from now."""
    return [
        AttemptUnknown(**fields_of(state), attempt=number, error="The caller ended without recording an outcome.")
        for number, liveness in callers.items()
        if liveness == "gone"
    ]


def note_receipts(state: EffectState | None, subject: EffectFields, receipts: Sequence[Receipt]) -> list[Body]:
    found = (
        ReceiptFound(**subject, id=r.id, arguments=r.arguments, result=r.result, status=r.status) for r in receipts
    )
    return [*link_record(state, subject), *found]


def news_among(state: EffectState, receipts: Sequence[Receipt]) -> list[Receipt]:
    """The receipts that the log does not have, or has with an earlier status."""
    known = {receipt.id: receipt for receipt in state.receipts}
    return [each for each in receipts if each.id not in known or each.is_ahead_of(known[each.id])]


def link_record(state: EffectState | None, subject: EffectFields) -> list[Body]:
    record = subject["record"]
    if record is None or (state is not None and state.record == record):
        return []
    return [RecordLinked(record=record, key=subject["key"], user=subject["user"])]


def time_to_settle(state: EffectState, provider: Provider, now: datetime) -> timedelta | None:
    """How long until an empty lookup proves that nothing happened. None if it cannot, or a caller may still act."""
    ends = [attempt.ended_at for attempt in state.doubts]
    if provider.lookup is None or not provider.proves_absence or None in ends:
        return None
    waited = max(now - max(end for end in ends if end is not None), timedelta(0))
    return max(provider.settle - waited, timedelta(0))


def note_nothing_happened(state: EffectState, provider: Provider, lookup: LookupAnswer) -> list[Body]:
    """Rule the attempts out, if a lookup found nothing at least `settle` after the last of them ended."""
    if lookup.error or lookup.receipts or time_to_settle(state, provider, lookup.asked_at) != timedelta(0):
        return []
    reason = f"{provider.name} has no receipt, {provider.settle.total_seconds():g} s or more after the caller ended."
    return [EffectSettled(**fields_of(state), performed=False, reason=reason)]


def key_is_honoured(state: EffectState, provider: Provider, now: datetime) -> bool:
    """Whether the provider would still recognise the key, so that another attempt is safe.

    Its clock for a key starts with the first use, and a retry may take `settle` to land.
    """
    if provider.key_lifetime is None:
        return False
    age = now - state.attempts[0].started_at
    return timedelta(0) <= age < provider.key_lifetime - provider.settle


def decide_report(state: EffectState, number: int, outcome: Outcome, result: Any, error: str | None) -> list[Body]:
    """Record what a client of the service says of its own attempt."""
    attempt = next((each for each in state.attempts if each.number == number), None)
    if attempt is None or not (attempt.presence or "").startswith(REMOTE):
        raise NotFound(f"No go-ahead was given for an attempt {number} at {state.key!r}. Nothing was written.")
    subject, cause = fields_of(state), error or "The caller gave no cause."
    if outcome in ("succeeded", "pending"):
        # However late, and whatever was concluded meanwhile: it has happened.
        ended = AttemptSucceeded(**subject, attempt=number, result=result, is_pending=outcome == "pending")
        return [] if attempt.status == "succeeded" else [ended]
    if attempt.status == "succeeded" or (attempt.status, outcome) == ("unknown", "not_performed"):
        raise AlreadyDecided(
            f"Attempt {number} at {state.key!r} was already reported as {attempt.status}. Nothing was written."
        )
    if attempt.ended_at is not None and (attempt.status, outcome) != ("failed", "unknown"):
        return []
    return [(AttemptUnknown if outcome == "unknown" else AttemptFailed)(**subject, attempt=number, error=cause)]
