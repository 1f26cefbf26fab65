"""The rules for who may write to a run, and when."""

from datetime import datetime

from deedlog.events.errors import InvalidInput, LeaseHeld, RunFinished, RunUndone, WrongUser
from deedlog.projections.run_state import UNDO_BEGUN, RunState


def check_identity(state: RunState, conversation: str | None, user: str | None) -> None:
    if user is not None and state.user != user:
        raise WrongUser(f"The run {state.id!r} was not started for that user. Nothing was written.")
    if conversation is not None and state.conversation != conversation:
        raise InvalidInput(
            f"The run {state.id!r} does not belong to the conversation {conversation!r}. "
            "Nothing was written; give the new run a name of its own."
        )


def check_running(state: RunState, *, is_forward: bool = True) -> None:
    """Raise unless the run may write. While it is being undone, it may write only what is not a step forward."""
    if state.status != "running" and (is_forward or state.status != "undoing"):
        raise stopped(state.id, state.status)


def stopped(name: str, status: str) -> RunFinished:
    if status in UNDO_BEGUN:
        # With a key of its own, it is never taken to speak for an effect whose function let it through.
        return RunUndone(
            f"The run {name!r} is {status}, and takes no step forward. Nothing was done.", key=f"run {name}"
        )
    return RunFinished(f"The run {name!r} is {status}. Nothing was done; start a new run.")


def check_lease(state: RunState, token: str | None, now: datetime) -> None:
    """Raise LeaseHeld unless `token` may write. A holder may go on past its lease's end, until another takes it."""
    lease = state.lease
    if lease is not None and lease.token == token:
        return
    if token is not None:
        raise LeaseHeld(
            f"The lease on the run {state.id!r} has been taken over. Nothing was done; stop working on it.",
            owner=lease.owner if lease else "",
        )
    if lease is not None and now < lease.until:
        raise LeaseHeld(
            f"{lease.owner!r} holds the run {state.id!r} until {lease.until:%Y-%m-%d %H:%M:%S} UTC. Nothing was done.",
            owner=lease.owner,
        )
