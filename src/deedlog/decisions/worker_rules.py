"""The rules that a worker goes by: when a run is due, and what a run that has raised is to wait for."""

from datetime import datetime, timedelta
from typing import Any

from deedlog.events import errors
from deedlog.events.clock import UNIX_EPOCH, later
from deedlog.events.ports import Liveness
from deedlog.events.values import describe
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import OPEN, RunState, Wait
from deedlog.projections.switch_state import Pauses

_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(hours=1)
_AT_ONCE = UNIX_EPOCH


def due_at(run: RunState, awaited: EffectState | None, pauses: Pauses, holder: Liveness) -> datetime | None:
    """When a worker may take the run, or None if only a new event can make it due.

    `awaited` is the effect that the run waits for, and `holder` says whether the worker that holds its lease lives.
    """
    if run.status not in OPEN or run.workflow is None:
        return None
    if run.lease is not None:
        # A run that kills every worker that takes it has to back off too.
        retry = later(run.updated_at or run.started_at, pause_after(run.failures)) if run.failures else _AT_ONCE
        return retry if holder == "gone" else max(retry, run.lease.until)
    if run.wait is None or not _is_blocked(run.wait, awaited, pauses):
        return _AT_ONCE
    return run.wait.until


def wait_after(error: BaseException, run: RunState, awaited: EffectState | None, now: datetime) -> tuple[Wait, bool]:
    """What a run that raised this error waits for, and whether that counts as a failure."""
    fields: dict[str, Any] = {"reason": describe(error)}
    retry_after = getattr(error, "retry_after", None) if isinstance(error, errors.DeedlogError) else None
    retry = later(now, pause_after(run.failures + 1) if retry_after is None else retry_after)
    match error:
        case errors.ApprovalRequired():
            expiry = awaited.approval.expires_at if awaited and awaited.approval else None
            return Wait(on="approval", key=error.key, until=expiry, **fields), False
        case errors.EffectsPaused():
            return Wait(on="pause", tool=error.tool, provider=error.provider, **fields), False
        case errors.OutcomeUnknown() if awaited and awaited.is_in_doubt:
            return Wait(on="outcome", key=awaited.key, until=retry, **fields), retry_after is None
    return Wait(on="time", until=retry, **fields), retry_after is None


def is_final(error: BaseException) -> bool:
    """Whether the run has met an answer that no later try can change, so that it has failed."""
    is_never_in_cap = isinstance(error, errors.CapReached) and error.retry_after is None
    return is_never_in_cap or isinstance(error, errors.Denied)


def pause_after(failures: int) -> timedelta:
    return min(_FIRST_PAUSE * (1 << min(failures - 1, 20)), _LONGEST_PAUSE)


def _is_blocked(wait: Wait, awaited: EffectState | None, pauses: Pauses) -> bool:
    match wait.on:
        case "approval":
            return awaited is not None and awaited.status == "awaiting_approval"
        case "outcome":
            return awaited is not None and awaited.is_in_doubt
        case "pause":
            return any(each.covers(wait.tool, wait.provider) for each in pauses)
    return True
