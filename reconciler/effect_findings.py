"""The findings that follow from one effect's state and its provider's receipts. Nothing here reads or writes."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from deedlog.decisions.outcome_rules import Callers
from deedlog.events.effect_events import AttemptStarted, EffectSettled, ReceiptFound
from deedlog.events.log_events import StreamErased
from deedlog.events.provider import Provider, Receipt, differing_arguments, is_keyless
from deedlog.projections.effect_state import EffectState
from deedlog.reconciler.findings import Finding, Kind


def effect_finding(state: EffectState, kind: Kind, receipts: Sequence[Receipt], message: str, **more: Any) -> Finding:
    about: dict[str, Any] = {"key": state.key, "run": state.run, "record": state.record, "source": state.provider}
    about |= more
    return Finding(kind=kind, subject=state.key, message=message, events=state.seqs, receipts=tuple(receipts), **about)


def is_by_hand(provider: Provider | None, state: EffectState) -> bool:
    """Whether a person did this at a provider where that is declared normal."""
    return provider is not None and provider.by_hand and is_keyless(state.key)


def compare_effect(
    state: EffectState, provider: Provider | None, receipts: Sequence[Receipt], callers: Callers, now: datetime
) -> Iterator[Finding]:
    """Compare one effect with its provider's receipts, and with those that the log has taken in."""
    seen = _newest(state.receipts, receipts)
    standing = [receipt for receipt in seen if not receipt.is_void]
    if is_by_hand(provider, state):
        if state.seqs:
            yield from _unrecorded_status(state, seen)
        return
    lack = _lack_of_approval(state) if standing or (state.is_performed and not seen) else None
    if state.doubts and not state.is_performed:
        yield _in_doubt(state, seen, callers, now)
    elif standing and not state.is_performed and not lack:
        message = f"{state.provider} has performed {state.key!r}, and the log has it as {state.status}."
        yield effect_finding(state, Kind.UNRECORDED_EFFECT, seen, message)
    elif state.status == "held" and not seen:
        message = f"{state.key!r} is held, because it may have happened in a part of the log that was lost."
        yield effect_finding(state, Kind.EFFECT_HELD, seen, message, severity="unknown")
    if seen and not standing:
        yield from _reversed(state, seen)
    elif state.is_performed:
        yield from _unrecorded_status(state, seen)
        if all(each.status == "pending" for each in standing) if standing else state.status == "pending":
            message = f"{state.provider} has taken {state.key!r} on, and has yet to finish it."
            yield effect_finding(state, Kind.EFFECT_PENDING, seen, message, severity="notice")
    yield from _too_much_or_other(state, standing)
    if lack:
        unheard = f"{state.provider} has performed {state.key!r}, and the log has never heard of it."
        message = f"{state.key!r} was performed, and {lack}." if state.seqs else unheard
        yield effect_finding(state, Kind.UNAPPROVED_EFFECT, standing, message)


def _newest(recorded: Sequence[Receipt], given: Sequence[Receipt]) -> list[Receipt]:
    """One receipt for each id: the provider's, unless the log has a later status for it."""
    found = {receipt.id: receipt for receipt in recorded}
    found |= {each.id: each for each in given if each.id not in found or not found[each.id].is_ahead_of(each)}
    return list(found.values())


def _reversed(state: EffectState, seen: Sequence[Receipt]) -> Iterator[Finding]:
    # An undo is meant to reverse it, and of what nobody asked for here, nothing is left.
    if state.digest is not None and (state.undone_by is None or seen[-1].status == "failed"):
        how = "has failed" if seen[-1].status == "failed" else "has been reversed"
        message = f"{state.provider} took {state.key!r} on, and it {how} since. Nothing of it stands."
        message += f" It was undone all the same, by {state.undone_by!r}." * bool(state.undone_by)
        yield effect_finding(state, Kind.EFFECT_REVERSED, seen, message)
    else:
        yield from _unrecorded_status(state, seen)


def _unrecorded_status(state: EffectState, seen: Sequence[Receipt]) -> Iterator[Finding]:
    """A notice if the provider has finished or voided what the log has as pending or succeeded."""
    statuses = {receipt.status for receipt in seen}
    status = next((each for each in ("succeeded", "pending") if each in statuses), "reversed")
    if seen and state.status in ("pending", "succeeded") and status not in (state.status, "pending"):
        message = f"{state.provider} has {state.key!r} as {status}, and the log has it as {state.status}."
        yield effect_finding(state, Kind.UNRECORDED_EFFECT, seen, message, severity="notice")


def _too_much_or_other(state: EffectState, standing: Sequence[Receipt]) -> Iterator[Finding]:
    differing = {each.id: differing_arguments(state.arguments or {}, each.arguments) for each in standing}
    wrong = [receipt for receipt in standing if differing[receipt.id]]
    names = ", ".join(sorted({name for names in differing.values() for name in names}))
    other = f"other values than were {'approved' if state.needs_approval else 'requested'}: {names}."
    done = f"{state.provider} has performed {state.key!r}"
    if len(standing) > 1:
        detail = f" Of those, {len(wrong)} had {other}" * bool(wrong)
        yield effect_finding(state, Kind.DUPLICATE_EFFECT, standing, f"{done} {len(standing)} times.{detail}")
    elif state.repeats:
        yield _repeated(state, standing)
    # If one receipt is right, the others are one finding already.
    if wrong and len(wrong) == len(standing):
        yield effect_finding(state, Kind.ARGUMENTS_DIFFER, wrong, f"{done} with {other}")


def erased_effect_findings(state: EffectState, receipts: Sequence[Receipt], types: set[str]) -> Iterator[Finding]:
    """What a provider's receipts show of an effect of which only the `types` of its events are left."""
    key, provider, receipts = repr(state.key), state.provider, [each for each in receipts if not each.is_void]
    if len(receipts) > 1:
        yield effect_finding(
            state, Kind.DUPLICATE_EFFECT, receipts, f"{provider} has performed {key} {len(receipts)} times."
        )
    # A `StreamErased` event alone is what a restore has left of an effect that was erased in the lost part.
    if (
        receipts
        and types != {StreamErased.TYPE}
        and not types & {AttemptStarted.TYPE, ReceiptFound.TYPE, EffectSettled.TYPE}
    ):
        message = f"{provider} has performed {key}, which was erased before any attempt."
        yield effect_finding(state, Kind.UNAPPROVED_EFFECT, receipts, message)


def _repeated(state: EffectState, seen: Sequence[Receipt]) -> Finding:
    """A duplicate that the log's own attempts show. For a provider that shows no receipts, those are all there is."""
    is_certain = any(each not in state.doubts for each in state.repeats)
    numbers = ", ".join(str(each.number) for each in state.repeats)
    message = (
        f"An attempt at {state.key!r} that was taken to have done nothing did perform it, and it "
        f"{'was' if is_certain else 'may have been'} performed again by attempt {numbers}."
    )
    return effect_finding(state, Kind.DUPLICATE_EFFECT, seen, message, severity="problem" if is_certain else "unknown")


def _in_doubt(state: EffectState, seen: Sequence[Receipt], callers: Callers, now: datetime) -> Finding:
    key = repr(state.key)
    if all(callers.get(each.number) == "alive" and now < each.lease_until for each in state.doubts):
        return effect_finding(state, Kind.UNKNOWN_OUTCOME, seen, f"{key} is being performed now.", severity="notice")
    if seen:
        message = f"The log does not know how {key} ended. {state.provider} has performed it."
        return effect_finding(state, Kind.UNKNOWN_OUTCOME, seen, message)
    message = f"{key} may or may not have happened, and no receipt was found."
    return effect_finding(state, Kind.UNKNOWN_OUTCOME, seen, message, severity="unknown")


def _lack_of_approval(state: EffectState) -> str | None:
    if state.digest is None:
        return "the log holds no request or approval for it"
    if not state.needs_approval:
        return None
    if (approval := state.approval) is None:
        return "the log holds no approval for it"
    return None if approval.status == "granted" else f"its approval {approval.id} is {approval.status}"
