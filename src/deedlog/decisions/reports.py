"""What a remote caller says of its attempt. No events means "already so"."""

from typing import Any, Literal

from deedlog.decisions.subject import subject_of
from deedlog.events.bodies import AttemptFailed, AttemptSucceeded, AttemptUnknown, Body
from deedlog.events.errors import AlreadyDecided, NotFound
from deedlog.projections.effect import EffectState

REMOTE = "remote:"  # How the presence of a remote caller starts.
Outcome = Literal["succeeded", "not_performed", "unknown"]
TYPES = {"succeeded": AttemptSucceeded.TYPE, "not_performed": AttemptFailed.TYPE, "unknown": AttemptUnknown.TYPE}


def decide(state: EffectState, number: int, outcome: Outcome, result: Any, error: str | None) -> list[Body]:
    attempt = next((each for each in state.attempts if each.number == number), None)
    if attempt is None or not (attempt.presence or "").startswith(REMOTE):
        raise NotFound(f"No go-ahead was given for an attempt {number} at {state.key!r}. Nothing was written.")
    subject, cause = subject_of(state), error or "The caller gave no cause."
    if outcome == "succeeded":
        # However late, and whatever was concluded meanwhile: it has happened.
        return [] if attempt.status == "succeeded" else [AttemptSucceeded(**subject, attempt=number, result=result)]
    if attempt.status == "succeeded" or (attempt.status, outcome) == ("unknown", "not_performed"):
        raise AlreadyDecided(
            f"Attempt {number} at {state.key!r} was already reported as {attempt.status}. Nothing was written."
        )
    if attempt.ended_at is not None and (attempt.status, outcome) != ("failed", "unknown"):
        return []
    return [(AttemptUnknown if outcome == "unknown" else AttemptFailed)(**subject, attempt=number, error=cause)]
