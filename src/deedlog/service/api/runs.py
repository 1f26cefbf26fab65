"""Handlers for runs: steps, checkpoints and leases."""

from datetime import timedelta
from typing import Any

from litestar.params import JSONBody
from msgspec import UNSET

from deedlog.decisions.undo_rules import UndoStep
from deedlog.effects import run_stops, run_writer
from deedlog.effects.workflow import submission_of
from deedlog.events import values
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import check_name, check_optional_note
from deedlog.memory.run_handle import Run, run_writer_of, with_masks
from deedlog.service import operations, requests
from deedlog.service.operations import AGENTS
from deedlog.service.responses import Done, Leased, LoggedEvent, RunDetail, Saved, StepResult, Value, logged
from deedlog.service.routes import (
    At,
    Flag,
    Name,
    Request,
    handles,
)


class _NotDone(BaseException):
    """Says that a step has no recorded result. It is no Exception, which would be recorded as the step's failure."""


def run_of(request: Request, name: str, data: requests.InRun) -> Run:
    """A handle that writes to the run under the request's lease, if the caller may."""
    run = request.caller.run_to_write(name, data.conversation, data.user)
    run_writer_of(run).token = data.lease
    return run


@handles(operations.START_RUN)
def start_run(request: Request, run: Name, data: JSONBody[requests.InRun]) -> RunDetail:
    """Start a run, unless it has started. Any other write starts it too."""
    run_writer_of(started := run_of(request, run, data)).start()
    return _detail(request, started if request.caller.token.role == "agent" else with_masks(started))


@handles(operations.GET_RUN)
def get_run(request: Request, run: Name, at: At = None, unsealed: Flag = False) -> RunDetail:
    """A run's state, with its effects, its steps' results and its newest checkpoint.

    An agent gets the secrets that the program saved in those, and so does an admin with `unsealed`. Others get masks.
    """
    role = request.caller.token.role
    with request.caller.at(at) as mem:
        found = request.caller.run(run, mem)
        return _detail(request, found if role == "agent" or (unsealed and role in AGENTS) else with_masks(found))


@handles(operations.GET_TIMELINE)
def get_timeline(request: Request, run: Name, at: At = None) -> list[LoggedEvent]:
    """A run's own events and those of its effects, in order."""
    with request.caller.at(at) as mem:
        return [logged(each) for each in request.caller.run(run, mem).timeline() if request.caller.sees(each.body.user)]


@handles(operations.RECORD_STEP)
def record_step(request: Request, run: Name, data: JSONBody[requests.Step]) -> StepResult:
    """Ask for a step's recorded result, or record it. The first result stands."""

    def given(*_: Any, **__: Any) -> Any:
        if data.result is UNSET:
            raise _NotDone
        return data.result

    if data.result is not UNSET:
        values.check(data.result, "result")
    writer, name = run_writer_of(run_of(request, run, data)), check_name(data.step, "step's name")
    try:
        return StepResult(True, run_writer.run_step(writer, name, given, data.args, data.kwargs or {}))
    except _NotDone:
        return StepResult(False)


@handles(operations.SAVE_CHECKPOINT)
def save_checkpoint(request: Request, run: Name, data: JSONBody[requests.Checkpoint]) -> Saved:
    """Save any JSON value to resume from."""
    return Saved(run_of(request, run, data).checkpoint(data.state, key=request.key))


@handles(operations.RESUME_RUN)
def resume_run(request: Request, run: Name, data: JSONBody[requests.Resume]) -> Value:
    """Record that the run goes on from a checkpoint, and give that checkpoint's state. A repeat is recorded too."""
    return Value(run_of(request, run, data).resume(data.at))


@handles(operations.TAKE_LEASE)
def take_lease(request: Request, run: Name, data: JSONBody[requests.TakeLease]) -> Leased:
    """Take or renew the sole right to write to the run. Send the answer as `lease` with every later write."""
    (held := run_of(request, run, data)).lease(data.owner, duration=timedelta(seconds=data.duration))
    return Leased(str(run_writer_of(held).token))


@handles(operations.RELEASE_LEASE)
def release_lease(request: Request, run: Name, data: JSONBody[requests.InRun]) -> Done:
    """Give the lease back."""
    run_of(request, run, data).release()
    return Done()


@handles(operations.SUBMIT_RUN)
def submit_run(request: Request, run: Name, data: JSONBody[requests.Submit]) -> Done:
    """Start a run for a worker to carry out. Sending the same again changes nothing."""
    name, arguments = submission_of(data.workflow, data.arguments)
    # A workflow takes these for its run's, so a token that is bound to one user must not name another in them.
    request.caller.as_user(arguments.get("user"))
    if arguments.get("conversation", data.conversation) != data.conversation:
        raise InvalidInput("The arguments name another conversation than the run's. Nothing was written.")
    run_writer_of(run_of(request, run, data)).submit(name, arguments, request.caller.token.name)
    return Done()


@handles(operations.UNDO_RUN)
def undo_run(request: Request, run: Name, data: JSONBody[requests.Undo]) -> UndoStep:
    """Begin or go on with a run's undo. Make the call that the answer asks for, and ask again until it has a report."""
    caller, reason = request.caller, check_optional_note(data.reason, "reason")
    step = run_stops.next_undo_step(run_writer_of(run_of(request, run, data)), caller.runtime.detector, reason)
    for effect in filter(None, (step.in_doubt, step.compensate)):
        caller.own_effect(effect)
    return step


@handles(operations.WITHDRAW_APPROVAL)
def withdraw_approval(request: Request, run: Name, data: JSONBody[requests.Withdraw]) -> Value:
    """Withdraw an approval that the run asked for. The value is false if none could still be used."""
    handle = run_of(request, run, data)
    return Value(handle.withdraw(request.caller.effect(data.key).key, reason=data.reason))


@handles(operations.END_RUN)
def end_run(request: Request, run: Name, data: JSONBody[requests.End]) -> Done:
    """End a run. From then on its recorded results can be reused, but it does nothing new."""
    if data.result is not None and data.status != "completed":
        raise InvalidInput("Only a run that is completed takes a result. Nothing was written.")
    values.check(data.result, "result")
    handle = run_of(request, run, data)
    if data.status == "cancelled":
        handle.cancel(data.reason)
    else:
        run_writer_of(handle).end(data.status, data.result, check_optional_note(data.reason, "reason"))
    return Done()


def _detail(request: Request, run: Run) -> RunDetail:
    if (state := run.state()) is None:
        raise NotFound(f"The run {run.id!r} had not begun at that offset.")
    effects = [request.caller.own_effect(each) for each in run.effects() if request.caller.sees(each.user)]
    return RunDetail(
        state=state, effects=effects, steps=run.steps(), checkpoint=run.last_checkpoint(), result=run.result()
    )
