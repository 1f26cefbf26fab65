"""Record."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import bodies
from deedlog.events.provider import Receipt
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.rollback_state import Rollback
from deedlog.reconciler.findings import Report
from deedlog.recovery.backup_format import BackupVerification
from deedlog.recovery.restore_job import Restored
from deedlog.replay.rebuild import Rebuilt
from deedlog.replay.verification import Verification
from deedlog.testing.scenario import Boundary, Trial

# --- The raw evidence of one trial. It holds what was seen; the gates do the judging.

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
    """The outside systems, read directly. A provider that cannot be asked is left out."""

    receipts: dict[str, list[Receipt]] = {}
    mirrors: dict[str, dict[str, Any]] = {}


class WorkerEnding(Struct, frozen=True, omit_defaults=True):
    """`world` and `is_as_expected` are how it looked from inside the worker."""

    outcome: WorkerOutcome
    detail: str = ""
    wait_s: float | None = None
    traceback: str = ""
    world: OutsideState | None = None
    is_as_expected: bool = False


class WorkerStart(Struct, frozen=True):
    clock: datetime
    pid: int
    exit_status: int
    ending: WorkerEnding
    marks: list[BoundaryMark]


class ReviewDecision(Struct, frozen=True):
    """As the reviewer remembers it, whatever the log has lost."""

    approval: Approval
    is_granted: bool


class RestoreRecord(Struct, kw_only=True):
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
    """Filled in as the trial goes. `aborted` says why it stopped early, and `refusal` why no trial can work."""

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


# --- Finds a workflow's state boundaries in its clean run, and makes a trial of each.


def boundaries_of(clean: TrialRecord) -> list[BoundaryMark]:
    """Both sides of every call, and of every commit that wrote something."""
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
    marks = boundaries_of(clean)
    for case, mark in zip(_cases(marks), marks, strict=True):
        yield Trial(case=case, name=f"killed {mark.boundary}", kill=mark.boundary)
    # A backup from before a commit holds the same log as one from after the commit before it.
    for mark in marks[:-1]:
        is_after_decision = mark.boundary.side == "before" and bodies.AttemptStarted.TYPE in mark.types
        if mark.position or is_after_decision:
            yield Trial(case="F", name=f"backup from {mark.boundary}", backup=mark.boundary, kill=marks[-1].boundary)


def _cases(marks: list[BoundaryMark]) -> Iterator[str]:
    at_rest = "A"
    for mark in marks:
        is_after = mark.boundary.side == "after"
        if mark.provider:
            at_rest = "E" if is_after else at_rest
            yield "D" if is_after else "C"
        elif bodies.AttemptStarted.TYPE in mark.types:
            yield "C"
        elif any(kind.startswith("attempt.") for kind in mark.types):
            yield "E" if is_after else "D"
        elif is_after and bodies.ApprovalRequested.TYPE in mark.types:
            yield "B"
        else:
            yield at_rest
