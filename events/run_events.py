"""The bodies of events about runs: their steps, checkpoints, leases and ends.

Type names and fields are part of the stored format, which docs/reference/format.md describes.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

from deedlog.events import retention
from deedlog.events.bodies import Body


class RunBody(Body, frozen=True, kw_only=True):
    """The base of the events in a run's own stream."""

    STREAM = ("run", "run")
    run: str


class RunStarted(RunBody, frozen=True, kw_only=True):
    """A run wrote for the first time."""

    TYPE = "run.started"
    RETENTION = retention.OF_WORK
    conversation: str | None = None


class RunSubmitted(RunBody, frozen=True, kw_only=True):
    """A worker is to carry the run out, by calling that workflow. `digest` covers its name and arguments.

    `by` is the holder of the token that started it over HTTP.
    """

    TYPE = "run.submitted"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments",)
    SEALED = ("arguments",)
    workflow: str
    arguments: dict[str, Any]
    digest: str
    by: str | None = None


class RunSuspended(RunBody, frozen=True, kw_only=True):
    """A worker has put the run aside and given up its lease.

    It is taken up again at `until`, or earlier once what it waits `on` is over: the "approval" or the unknown "outcome"
    of the effect `key`, or a "pause" of `tool` at `provider`. With "time", only `until` counts.
    """

    TYPE = "run.suspended"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)
    on: str
    reason: str
    until: datetime | None = None
    key: str | None = None
    tool: str | None = None
    provider: str | None = None
    is_failure: bool = False


class RunUndoing(RunBody, frozen=True, kw_only=True):
    """A run's undo has begun. From here on it only compensates its effects."""

    TYPE = "run.undoing"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)
    reason: str | None = None


class StepCompleted(RunBody, frozen=True, kw_only=True):
    """A step returned. `digest` is that of its arguments, which a repeat must match."""

    TYPE = "step.completed"
    RETENTION = retention.RUN_STATE
    MASKED = ("result",)
    SEALED = ("result",)
    step: str
    digest: str
    result: Any = None


class StepFailed(RunBody, frozen=True, kw_only=True):
    """A step raised. It may be tried again."""

    TYPE = "step.failed"
    RETENTION = retention.OF_WORK
    MASKED = ("error",)
    step: str
    error: str


class RunCheckpointed(RunBody, frozen=True, kw_only=True):
    """A run saved a value to resume from."""

    TYPE = "run.checkpointed"
    RETENTION = retention.RUN_STATE
    MASKED = ("state",)
    SEALED = ("state",)
    state: Any = None


class RunResumed(RunBody, frozen=True, kw_only=True):
    """A run went on from the checkpoint at that sequence number."""

    TYPE = "run.resumed"
    RETENTION = retention.OF_WORK
    checkpoint: int


class RunCalled(RunBody, frozen=True, kw_only=True):
    """A run asked for the effect with this key, perhaps to compensate the one under `undoes`.

    With `is_reused`, it got the result of another run's effect, which that run could still undo. The effect's own
    events are in another stream.
    """

    TYPE = "run.called"
    RETENTION = retention.OF_WORK
    key: str
    undoes: str | None = None
    is_reused: bool = False


class RunLeased(RunBody, frozen=True, kw_only=True):
    """A worker took or renewed the sole right to write to a run. `presence` names a lock that it holds meanwhile."""

    TYPE = "run.leased"
    RETENTION = retention.OF_WORK
    owner: str
    token: str
    until: datetime
    presence: str | None = None


class RunReleased(RunBody, frozen=True, kw_only=True):
    """A worker gave up its lease."""

    TYPE = "run.released"
    RETENTION = retention.OF_WORK


class RunEnded(RunBody, frozen=True, kw_only=True):
    """A run completed, failed, or was cancelled or undone."""

    TYPE = "run.ended"
    RETENTION = replace(retention.OF_WORK, ends_run=True)
    MASKED = ("result", "reason")
    SEALED = ("result",)
    status: str
    result: Any = None
    reason: str | None = None
