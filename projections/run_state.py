"""The state of a run, and the execution view that holds runs and effects."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import run_events
from deedlog.events.codec import Event
from deedlog.projections.cap_state import CAPS
from deedlog.projections.conversation_state import OBSERVED
from deedlog.projections.effect_state import EFFECTS
from deedlog.projections.projection import Projection, Table

OPEN = ("running", "undoing")
UNDO_BEGUN = ("undoing", "undone")
STATUSES = (*OPEN, "completed", "failed", "cancelled", "undone")


class Lease(Struct, frozen=True):
    """One worker's sole right to write to a run, until a time. `presence` names a lock that shows if it still lives."""

    owner: str
    token: str
    until: datetime
    presence: str | None = None


class Wait(Struct, frozen=True, kw_only=True):
    """Why a worker has put a run aside. The fields are those of the event `run.suspended`."""

    on: str
    reason: str
    until: datetime | None = None
    key: str | None = None
    tool: str | None = None
    provider: str | None = None


class RunState(Struct, frozen=True, kw_only=True):
    """What a run has done: its steps, its newest checkpoint, its effects' keys, its lease and its end.

    A run that was started for a worker has a `workflow`. `failures` counts the tries in a row that raised or died.
    `compensations` gives, for each effect that the run has begun to undo, the key of the effect that undoes it.
    """

    id: str
    user: str | None
    conversation: str | None = None
    status: str = "running"  # One of STATUSES.
    reason: str | None = None
    steps: int = 0
    failed_steps: int = 0
    checkpoint_seq: int | None = None
    effects: tuple[str, ...] = ()
    lease: Lease | None = None
    started_at: datetime
    first_seq: int
    last_seq: int
    ended_seq: int | None = None
    updated_at: datetime | None = None
    workflow: str | None = None
    submitted_seq: int | None = None
    wait: Wait | None = None
    failures: int = 0
    compensations: dict[str, str] = {}
    reused: tuple[str, ...] = ()  # The keys of other runs' effects that it went on from, and that they could undo.
    started_by: str | None = None


def evolve(state: RunState | None, event: Event) -> RunState:
    if not isinstance(body := event.body, run_events.RunBody):
        raise TypeError(f"{event.type} does not belong to a run")
    if state is None:
        state = RunState(id=body.run, user=body.user, started_at=event.time, first_seq=event.seq, last_seq=0)
    state = replace(state, last_seq=event.seq, updated_at=event.time)
    match body:
        case run_events.RunStarted():
            return replace(state, conversation=body.conversation)
        case run_events.StepCompleted():
            return replace(state, steps=state.steps + 1)
        case run_events.StepFailed():
            return replace(state, failed_steps=state.failed_steps + 1)
        case run_events.RunCheckpointed():
            return replace(state, checkpoint_seq=event.seq)
        case run_events.RunCalled():
            effects = state.effects if body.key in state.effects else (*state.effects, body.key)
            undoing = {} if body.undoes is None else {body.undoes: body.key}
            reused = (*state.reused, body.key) if body.is_reused else state.reused
            return replace(state, effects=effects, reused=reused, compensations=state.compensations | undoing)
        case run_events.RunSubmitted():
            return replace(state, workflow=body.workflow, submitted_seq=event.seq, started_by=body.by)
        case run_events.RunLeased():
            # A worker that takes over a lease has found that the last one never came back.
            has_died = state.workflow is not None and state.lease is not None and state.lease.token != body.token
            lease = Lease(body.owner, body.token, body.until, body.presence)
            return replace(state, lease=lease, wait=None, failures=state.failures + has_died)
        case run_events.RunSuspended():
            wait = Wait(**{name: getattr(body, name) for name in Wait.__struct_fields__})
            return replace(state, lease=None, wait=wait, failures=state.failures + 1 if body.is_failure else 0)
        case run_events.RunUndoing():
            return replace(state, status="undoing", reason=body.reason, wait=None, ended_seq=None)
        case run_events.RunReleased():
            return replace(state, lease=None)
        case run_events.RunEnded():
            return replace(state, status=body.status, reason=body.reason, lease=None, wait=None, ended_seq=event.seq)
    return state


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.run,) if isinstance(event.body, run_events.RunBody) else ()


RUNS = Table("runs", RunState, _keys, evolve, lambda state: state.status, about=run_events.RunBody)
EXECUTION_VIEW = Projection("execution", 3, (RUNS, EFFECTS, OBSERVED, CAPS))
