"""May an effect run, when it could have happened in a part of the log that was lost?"""

from datetime import datetime, timedelta

from msgspec import Struct

from deedlog.decisions.call import Call, Facts, Refuse, Wait, subject_for
from deedlog.decisions.subject import subject_of
from deedlog.events.bodies import Body, EffectReleased, EffectWithheld
from deedlog.events.errors import AlreadyDecided, EffectHeld
from deedlog.events.guards import Guard
from deedlog.events.ports import Liveness
from deedlog.projections.effect import EffectState


class Suspicion(Struct, frozen=True, kw_only=True):
    """Nothing lost began before `lost_after`. `caller` is set if an attempt under this key is known to be lost."""

    rollback_seq: int
    noticed_at: datetime
    lost_after: datetime | None
    caller: Liveness | None


class Hold(Struct, frozen=True):
    """Record these, so that an operator can find the effect, and refuse."""

    bodies: list[Body]
    error: EffectHeld


def decide(
    state: EffectState | None, call: Call, facts: Facts, suspicion: Suspicion | None
) -> Hold | Wait | Refuse | None:
    """None to go ahead. A provider that has a lookup has just been asked, and has no receipt."""
    if suspicion is None or (state is not None and state.released_seq > suspicion.rollback_seq):
        return None
    provider, key = call.provider, call.subject["key"]
    if provider.key_lifetime is not None and suspicion.lost_after is not None:
        age = facts.now - suspicion.lost_after
        if timedelta(0) <= age < provider.key_lifetime - provider.settle:
            return None
    # As with any attempt in doubt, an empty lookup proves nothing while its caller may still act.
    if facts.lookup is not None and not facts.lookup.error and suspicion.caller in (None, "gone"):
        if max(facts.lookup.asked_at - suspicion.noticed_at, timedelta(0)) >= provider.settle:
            return None
        remaining = max(provider.settle - max(facts.now - suspicion.noticed_at, timedelta(0)), timedelta(0))
        if not remaining or remaining < facts.patience:
            return Wait(remaining)
        message = (
            f"The store was rolled back just now, and a request for {key!r} could still be on its way to "
            f"{provider.name}. Nothing was performed; call again in {remaining.total_seconds():.1f} s."
        )
        return Refuse(EffectHeld(message, key=key, retry_after=remaining), Guard.EFFECT_HELD)
    cause = (
        "It is known to have started in a part of the log that was lost."
        if suspicion.caller
        else f"Part of the log was lost, and neither a witness nor {provider.name} can say that it did not happen then."
    )
    message = (
        f"{key!r} is held. {cause} Nothing was performed; check with the provider, and then run "
        "`deedlog release`, or `deedlog settle --performed`."
    )
    is_noted = state is not None and state.is_held
    noted: list[Body] = [] if is_noted else [EffectWithheld(**subject_for(state, call), reason=cause)]
    return Hold(noted, EffectHeld(message, key=key))


def release(state: EffectState, by: str, reason: str) -> list[Body]:
    if state.status == "succeeded":
        raise AlreadyDecided(f"{state.key!r} has been performed, so there is nothing to release. Nothing was written.")
    if state.released_seq == state.seqs[-1]:
        return []
    return [EffectReleased(**subject_of(state), by=by, reason=reason)]
