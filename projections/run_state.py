"""The state of a run, and the execution view that holds runs and effects."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import run_events
from deedlog.events.codec import Event
from deedlog.projections.conversation_state import OBSERVED
from deedlog.projections.effect_state import EFFECTS
from deedlog.projections.projection import Projection, Table, scope


class Lease(Struct, frozen=True):
    """One worker's sole right to write to a run, until a time."""

    owner: str
    token: str
    until: datetime


class RunState(Struct, frozen=True, kw_only=True):
    """What a run has done: its steps, its newest checkpoint, its effects' keys, its lease and its end."""

    id: str
    user: str | None
    conversation: str | None = None
    status: str = "running"  # or "completed", "failed", "cancelled"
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


def evolve(state: RunState | None, event: Event) -> RunState:
    if not isinstance(body := event.body, run_events.RunBody):
        raise TypeError(f"{event.type} does not belong to a run")
    if state is None:
        state = RunState(id=body.run, user=body.user, started_at=event.time, first_seq=event.seq, last_seq=0)
    state = replace(state, last_seq=event.seq)
    match body:
        case run_events.RunStarted():
            return replace(state, conversation=body.conversation)
        case run_events.StepCompleted():
            return replace(state, steps=state.steps + 1)
        case run_events.StepFailed():
            return replace(state, failed_steps=state.failed_steps + 1)
        case run_events.RunCheckpointed():
            return replace(state, checkpoint_seq=event.seq)
        case run_events.RunCalled() if body.key not in state.effects:
            return replace(state, effects=(*state.effects, body.key))
        case run_events.RunLeased():
            return replace(state, lease=Lease(body.owner, body.token, body.until))
        case run_events.RunReleased():
            return replace(state, lease=None)
        case run_events.RunEnded():
            return replace(state, status=body.status, reason=body.reason, lease=None, ended_seq=event.seq)
    return state


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.run,) if isinstance(event.body, run_events.RunBody) else ()


RUNS = Table("runs", RunState, _keys, evolve, lambda state: state.status, about=run_events.RunBody)


def _started_in_conversation(event: Event) -> tuple[str, ...]:
    return (event.body.run,) if type(event.body) is run_events.RunStarted and event.body.conversation else ()


def _conversation(_: str | None, event: Event) -> str:
    return getattr(event.body, "conversation", None) or ""


RUNS_BY_CONVERSATION = Table(
    "runs_by_conversation",
    str,
    _started_in_conversation,
    _conversation,
    scope,
    is_index=True,
    about=run_events.RunStarted,
)


EXECUTION_VIEW = Projection("execution", 2, (RUNS, RUNS_BY_CONVERSATION, EFFECTS, OBSERVED))
