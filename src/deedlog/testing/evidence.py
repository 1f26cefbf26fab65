"""The raw evidence of one trial. It holds what was seen; the gates do the judging."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from deedlog.events.provider import Receipt
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.rollback_state import Rollback
from deedlog.reconciler.findings import Report
from deedlog.recovery.backup_format import BackupVerification
from deedlog.recovery.restore_job import Restored
from deedlog.replay.rebuild import Rebuilt
from deedlog.replay.verification import Verification
from deedlog.testing.plan import Boundary, Trial

Outcome = Literal["returned", "denied", "awaits_approval", "must_wait", "raised", "killed", "died", "hung", "unusable"]


class Mark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A boundary that a worker passed. `took_effect` says that a commit wrote, or that a call returned."""

    boundary: Boundary
    types: tuple[str, ...] = ()
    provider: str | None = None
    key: str | None = None
    took_effect: bool = False
    result: Any = None
    position: tuple[int, str] | None = None


class World(Struct, frozen=True):
    """The outside systems, read directly. A provider that cannot be asked is left out."""

    receipts: dict[str, list[Receipt]] = {}
    mirrors: dict[str, dict[str, Any]] = {}


class Ending(Struct, frozen=True, omit_defaults=True):
    """`world` and `is_as_expected` are how it looked from inside the worker."""

    outcome: Outcome
    detail: str = ""
    wait_s: float | None = None
    traceback: str = ""
    world: World | None = None
    is_as_expected: bool = False


class Start(Struct, frozen=True):
    clock: datetime
    pid: int
    exit_status: int
    ending: Ending
    marks: list[Mark]


class Decision(Struct, frozen=True):
    """As the reviewer remembers it, whatever the log has lost."""

    approval: Approval
    is_granted: bool


class Restore(Struct, kw_only=True):
    artifacts: list[str]
    backup: BackupVerification
    head_before: int
    link_before: str
    approved_before: dict[str, int]
    procedure: list[str] = []
    restored: Restored | None = None
    replaced: BackupVerification | None = None
    backfill: Report | None = None


class Evidence(Struct, kw_only=True):
    """Filled in as the trial goes. `aborted` says why it stopped early, and `refusal` why no trial can work."""

    trial: Trial
    tenant: str = ""
    aborted: str | None = None
    refusal: str | None = None
    missed: list[str] = []
    starts: list[Start] = []
    decisions: list[Decision] = []
    operator: list[str] = []
    restore: Restore | None = None
    revoked: list[str] = []
    returned: list[str] | None = None  # The forgotten conversations that a backup brought back.
    world: World = World()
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
    def marks(self) -> list[Mark]:
        return [mark for start in self.starts for mark in start.marks]

    @property
    def calls(self) -> list[Mark]:
        """The calls of effects' functions that have ended."""
        return [mark for mark in self.marks if mark.provider and mark.boundary.side == "after"]

    @property
    def was_killed(self) -> bool:
        return any(start.ending.outcome == "killed" for start in self.starts)

    @property
    def has_hung(self) -> bool:
        return any(start.ending.outcome == "hung" for start in self.starts)
