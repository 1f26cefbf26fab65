from datetime import timedelta
from typing import Any, Literal

from litestar.params import FromQuery, JSONBody
from msgspec import UNSET

from deedlog.effects import run_writer
from deedlog.events import values
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import check_name, check_optional_note
from deedlog.memory.handles import Run, with_masks
from deedlog.projections.run_state import RunState
from deedlog.replay.paging import Page
from deedlog.service import requests
from deedlog.service.responses import Done, Leased, LoggedEvent, RunDetail, Saved, StepResult, logged
from deedlog.service.routes import AGENTS, At, Flag, Limit, Moment, Name, Request, Text, paging, reads, writes, zoned


class _NotDone(BaseException):
    """No Exception, which would be recorded as the step's failure."""


def run_of(request: Request, name: str, data: requests.InRun) -> Run:
    run = request.caller.run_to_write(name, data.conversation, data.user)
    run._run_writer.token = data.lease
    return run


@reads("/runs")
def list_runs(
    request: Request,
    status: FromQuery[Literal["running", "completed", "failed", "cancelled"] | None] = None,
    user: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    at: At = None,
) -> Page[RunState]:
    """In the order that they began."""
    user, where = request.caller.as_user(user), paging(limit, after, before, from_end)
    with request.caller.at(at) as mem:
        return mem.page_runs(status=status, user=user, since=zoned(since), until=zoned(until), **where)


@writes("PUT", "/runs/{run:str}", AGENTS)
def start_run(request: Request, run: Name, data: JSONBody[requests.InRun]) -> RunDetail:
    """Start it, unless it has started. Any other write starts it too."""
    (started := run_of(request, run, data))._run_writer.start()
    return _detail(request, started if request.caller.token.role == "agent" else with_masks(started))


@reads("/runs/{run:str}")
def get_run(request: Request, run: Name, at: At = None, unsealed: Flag = False) -> RunDetail:
    """How it stands, with its effects, its steps' results and its newest checkpoint.

    An agent gets the secrets that the program saved in those, and so does an admin with `unsealed`. Others get masks.
    """
    role = request.caller.token.role
    with request.caller.at(at) as mem:
        found = request.caller.run(run, mem)
        return _detail(request, found if role == "agent" or (unsealed and role in AGENTS) else with_masks(found))


@reads("/runs/{run:str}/timeline")
def get_timeline(request: Request, run: Name, at: At = None) -> list[LoggedEvent]:
    """Its own events and those of its effects, in order."""
    with request.caller.at(at) as mem:
        return [logged(each) for each in request.caller.run(run, mem).timeline() if request.caller.sees(each.body.user)]


@writes("POST", "/runs/{run:str}/steps", AGENTS)
def record_step(request: Request, run: Name, data: JSONBody[requests.Step]) -> StepResult:
    """Ask for a step's recorded result, or record it. The first result stands."""

    def given(*_: Any, **__: Any) -> Any:
        if data.result is UNSET:
            raise _NotDone
        return data.result

    if data.result is not UNSET:
        values.check(data.result, "result")
    writer, name = run_of(request, run, data)._run_writer, check_name(data.step, "step's name")
    try:
        return StepResult(True, run_writer.run_step(writer, name, given, data.args, data.kwargs or {}))
    except _NotDone:
        return StepResult(False)


@writes("POST", "/runs/{run:str}/checkpoints", AGENTS)
def save_checkpoint(request: Request, run: Name, data: JSONBody[requests.Checkpoint]) -> Saved:
    """Save any JSON value to resume from."""
    return Saved(run_of(request, run, data).checkpoint(data.state, key=request.key))


@writes("POST", "/runs/{run:str}/lease", AGENTS)
def take_lease(request: Request, run: Name, data: JSONBody[requests.TakeLease]) -> Leased:
    """Take or renew the sole right to write to the run. Send the answer as `lease` with every later write."""
    (held := run_of(request, run, data)).lease(data.owner, duration=timedelta(seconds=data.duration))
    return Leased(str(held._run_writer.token))


@writes("POST", "/runs/{run:str}/release", AGENTS)
def release_lease(request: Request, run: Name, data: JSONBody[requests.InRun]) -> Done:
    """Give the lease back."""
    run_of(request, run, data).release()
    return Done()


@writes("POST", "/runs/{run:str}/end", AGENTS)
def end_run(request: Request, run: Name, data: JSONBody[requests.End]) -> Done:
    """From then on its recorded results can be reused, but it does nothing new."""
    if data.result is not None and data.status != "completed":
        raise InvalidInput("Only a run that is completed takes a result. Nothing was written.")
    values.check(data.result, "result")
    run_of(request, run, data)._run_writer.end(data.status, data.result, check_optional_note(data.reason, "reason"))
    return Done()


def _detail(request: Request, run: Run) -> RunDetail:
    if (state := run.state()) is None:
        raise NotFound(f"The run {run.id!r} had not begun at that offset.")
    effects = [request.caller.own_effect(each) for each in run.effects() if request.caller.sees(each.user)]
    return RunDetail(
        state=state, effects=effects, steps=run.steps(), checkpoint=run.last_checkpoint(), result=run.result()
    )
