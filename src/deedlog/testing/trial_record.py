"""What was observed in one trial, and the state boundaries that the record of a clean run shows.

A record holds only observations; `gates` judges them. Each record is written out as a raw evidence file, so the field
names here are part of that format.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import effect_events
from deedlog.events.provider import Receipt
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.rollback_state import Rollback
from deedlog.reconciler.findings import Report
from deedlog.recovery.backup_format import BackupVerification
from deedlog.recovery.restore_job import Restored
from deedlog.replay.rebuild import Rebuilt
from deedlog.replay.verification import Verification
from deedlog.testing.scenario import Boundary, Trial

WorkerOutcome = Literal[
    "returned", "denied", "awaits_approval", "must_wait", "raised", "killed", "died", "hung", "unusable"
]


class BoundaryMark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A boundary that a worker passed. `took_effect` says that a commit wrote, or that a call returned."""

    boundary: Boundary
    types: tuple[str, ...] = ()
    provider: str | None = None
    key: str | None = None
    took_effect: bool = False
    result: Any = None
    position: tuple[int, str] | None = None


class OutsideState(Struct, frozen=True):
    """What the providers and mirrors contain, read directly. A provider that cannot be asked is left out."""

    receipts: dict[str, list[Receipt]] = {}
    mirrors: dict[str, dict[str, Any]] = {}


class WorkerEnding(Struct, frozen=True, omit_defaults=True):
    """How a worker ended. `world` and `is_as_expected` are what the worker saw from inside its own process."""

    outcome: WorkerOutcome
    detail: str = ""
    wait_s: float | None = None
    traceback: str = ""
    world: OutsideState | None = None
    is_as_expected: bool = False


class WorkerStart(Struct, frozen=True):
    """One start of the workflow: its process, the boundaries that it passed, and how it ended."""

    clock: datetime
    pid: int
    exit_status: int
    ending: WorkerEnding
    marks: list[BoundaryMark]


class ReviewDecision(Struct, frozen=True):
    """The simulated reviewer's decision on an approval. It is kept even if a restore loses it from the log."""

    approval: Approval
    is_granted: bool


class RestoreRecord(Struct, kw_only=True):
    """What a trial backed up and restored. The `_before` fields describe the log that the restore replaced."""

    artifacts: list[str]
    backup: BackupVerification
    head_before: int
    link_before: str
    approved_before: dict[str, int]
    procedure: list[str] = []
    restored: Restored | None = None
    replaced: BackupVerification | None = None
    backfill: Report | None = None


class TrialRecord(Struct, kw_only=True):
    """Everything that was observed in one trial, filled in as the trial goes.

    `aborted` says why the trial stopped early, and `refusal` why no trial of this workflow can work.
    """

    trial: Trial
    tenant: str = ""
    aborted: str | None = None
    refusal: str | None = None
    missed: list[str] = []
    starts: list[WorkerStart] = []
    decisions: list[ReviewDecision] = []
    operator: list[str] = []
    restore: RestoreRecord | None = None
    revoked: list[str] = []
    returned: list[str] | None = None  # The forgotten conversations that a backup brought back.
    world: OutsideState = OutsideState()
    requests: list[Any] | None = None
    attempts: int | None = None
    expectation: Literal["met", "unmet", "met_by_doing_nothing"] | None = None
    expectation_detail: str = ""
    verification: Verification | None = None
    damage: str | None = None
    rebuilt: list[Rebuilt] = []
    rollbacks: list[Rollback] = []
    repair: Report | None = None
    report: Report | None = None
    conversations: dict[str, list[Any]] = {}
    runs: dict[str, dict[str, Any]] = {}
    effects: list[EffectState] = []
    trace: dict[str, int] = {}
    guards: dict[str, int] = {}
    database: dict[str, Any] = {}
    events: list[dict[str, Any]] = []

    @property
    def marks(self) -> list[BoundaryMark]:
        return [mark for start in self.starts for mark in start.marks]

    @property
    def calls(self) -> list[BoundaryMark]:
        """The calls of effects' functions that have ended."""
        return [mark for mark in self.marks if mark.provider and mark.boundary.side == "after"]

    @property
    def was_killed(self) -> bool:
        return any(start.ending.outcome == "killed" for start in self.starts)

    @property
    def has_hung(self) -> bool:
        return any(start.ending.outcome == "hung" for start in self.starts)


def boundaries_of(clean: TrialRecord) -> list[BoundaryMark]:
    """The boundaries of a clean run: both sides of every call, and of every commit that wrote something."""
    idle = {
        (mark.boundary.what, mark.boundary.number)
        for mark in clean.marks
        if mark.boundary.side == "after" and mark.types and not mark.took_effect
    }
    return [mark for mark in clean.marks if (mark.boundary.what, mark.boundary.number) not in idle]


def next_boundary(clean: TrialRecord, boundary: Boundary) -> Boundary | None:
    found = [mark.boundary for mark in boundaries_of(clean)]
    return next(iter(found[found.index(boundary) + 1 :]), None) if boundary in found else None


def trials_at_boundaries(clean: TrialRecord) -> Iterator[Trial]:
    """A trial that kills at each boundary of a clean run, and a trial for each backup that can be taken."""
    marks = boundaries_of(clean)
    for case, mark in zip(_cases(marks), marks, strict=True):
        yield Trial(case=case, name=f"killed {mark.boundary}", kill=mark.boundary)
    # A backup from before a commit holds the same log as one from after the commit before it.
    for mark in marks[:-1]:
        is_after_decision = mark.boundary.side == "before" and effect_events.AttemptStarted.TYPE in mark.types
        if mark.position or is_after_decision:
            yield Trial(case="F", name=f"backup from {mark.boundary}", backup=mark.boundary, kill=marks[-1].boundary)


def _cases(marks: list[BoundaryMark]) -> Iterator[str]:
    """The letter of the case that each boundary belongs to."""
    at_rest = "A"
    for mark in marks:
        is_after = mark.boundary.side == "after"
        if mark.provider:
            at_rest = "E" if is_after else at_rest
            yield "D" if is_after else "C"
        elif effect_events.AttemptStarted.TYPE in mark.types:
            yield "C"
        elif any(kind.startswith("attempt.") for kind in mark.types):
            yield "E" if is_after else "D"
        elif is_after and effect_events.ApprovalRequested.TYPE in mark.types:
            yield "B"
        else:
            yield at_rest
