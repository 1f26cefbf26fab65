"""One effect as the log has it, against the receipts that its provider has. Pure."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from deedlog.decisions.evidence import Callers
from deedlog.events.bodies import AttemptStarted, EffectSettled, ReceiptFound
from deedlog.events.custody import StreamErased
from deedlog.events.provider import Receipt, differing_arguments
from deedlog.projections.effect import EffectState
from deedlog.reconciler.findings import Finding, Kind


def about(state: EffectState, kind: Kind, receipts: Sequence[Receipt], message: str, **more: Any) -> Finding:
    return Finding(kind=kind, subject=state.key, message=message, events=state.seqs, receipts=tuple(receipts), **more)


def check(state: EffectState, receipts: Sequence[Receipt], callers: Callers, now: datetime) -> Iterator[Finding]:
    key, provider = repr(state.key), state.provider
    seen = list({receipt.id: receipt for receipt in (*state.receipts, *receipts)}.values())
    if state.status != "succeeded" and state.doubts:
        yield _in_doubt(state, seen, callers, now)
    elif state.status != "succeeded" and seen:
        in_log = f"has it as {state.status}" if state.seqs else "has never heard of it"
        yield about(state, Kind.UNRECORDED_EFFECT, seen, f"{provider} has performed {key}, and the log {in_log}.")
    elif state.status == "held":
        message = f"{key} is held, because it may have happened in a part of the log that was lost."
        yield about(state, Kind.EFFECT_HELD, seen, message, severity="unknown")
    if len(seen) > 1:
        yield about(state, Kind.DUPLICATE_EFFECT, seen, f"{provider} has performed {key} {len(seen)} times.")
    elif state.repeats:
        yield _repeated(state, seen)
    differing = {receipt.id: differing_arguments(state.arguments or {}, receipt.arguments) for receipt in seen}
    if names := sorted({name for names in differing.values() for name in names}):
        wrong = [receipt for receipt in seen if differing[receipt.id]]
        asked = "approved" if state.needs_approval else "requested"
        message = f"{provider} has performed {key} with other values than were {asked}: {', '.join(names)}."
        yield about(state, Kind.ARGUMENTS_DIFFER, wrong, message)
    if (seen or state.status == "succeeded") and (lack := _lack_of_approval(state)):
        yield about(state, Kind.UNAPPROVED_EFFECT, seen, f"{key} was performed, and {lack}.")


def of_erased(state: EffectState, receipts: Sequence[Receipt], types: set[str]) -> Iterator[Finding]:
    key, provider = repr(state.key), state.provider
    if len(receipts) > 1:
        yield about(state, Kind.DUPLICATE_EFFECT, receipts, f"{provider} has performed {key} {len(receipts)} times.")
    # A fence alone is what a restore has left of an effect that was erased in the lost part.
    if (
        receipts
        and types != {StreamErased.TYPE}
        and not types & {AttemptStarted.TYPE, ReceiptFound.TYPE, EffectSettled.TYPE}
    ):
        message = f"{provider} has performed {key}, which was erased before any attempt."
        yield about(state, Kind.UNAPPROVED_EFFECT, receipts, message)


def _repeated(state: EffectState, seen: Sequence[Receipt]) -> Finding:
    """For providers that cannot show their receipts, the log's own account of the attempts is all there is."""
    is_certain = any(each not in state.doubts for each in state.repeats)
    numbers = ", ".join(str(each.number) for each in state.repeats)
    message = (
        f"An attempt at {state.key!r} that was taken to have done nothing did perform it, and it "
        f"{'was' if is_certain else 'may have been'} performed again by attempt {numbers}."
    )
    return about(state, Kind.DUPLICATE_EFFECT, seen, message, severity="problem" if is_certain else "unknown")


def _in_doubt(state: EffectState, seen: Sequence[Receipt], callers: Callers, now: datetime) -> Finding:
    key = repr(state.key)
    if all(callers.get(each.number) == "alive" and now < each.lease_until for each in state.doubts):
        return about(state, Kind.UNKNOWN_OUTCOME, seen, f"{key} is being performed now.", severity="notice")
    if seen:
        message = f"The log does not know how {key} ended. {state.provider} has performed it."
        return about(state, Kind.UNKNOWN_OUTCOME, seen, message)
    message = f"{key} may or may not have happened, and no receipt was found."
    return about(state, Kind.UNKNOWN_OUTCOME, seen, message, severity="unknown")


def _lack_of_approval(state: EffectState) -> str | None:
    if state.digest is None:
        return "the log holds no request or approval for it"
    if not state.needs_approval:
        return None
    if (approval := state.approval) is None:
        return "the log holds no approval for it"
    return None if approval.status == "granted" else f"its approval {approval.id} is {approval.status}"
