"""The bodies of events about runs: their steps, checkpoints, leases and ends.

Type names and fields are part of the stored format, which docs/format.md describes.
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
    """A run asked for the effect with this key. The effect's own events are in another stream."""

    TYPE = "run.called"
    RETENTION = retention.OF_WORK
    key: str


class RunLeased(RunBody, frozen=True, kw_only=True):
    """A worker took or renewed the sole right to write to a run."""

    TYPE = "run.leased"
    RETENTION = retention.OF_WORK
    owner: str
    token: str
    until: datetime


class RunReleased(RunBody, frozen=True, kw_only=True):
    """A worker gave up its lease."""

    TYPE = "run.released"
    RETENTION = retention.OF_WORK


class RunEnded(RunBody, frozen=True, kw_only=True):
    """A run completed, failed or was cancelled."""

    TYPE = "run.ended"
    RETENTION = replace(retention.OF_WORK, ends_run=True)
    MASKED = ("result", "reason")
    SEALED = ("result",)
    status: str
    result: Any = None
    reason: str | None = None
