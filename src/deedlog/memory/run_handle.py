"""The handle on a run, `deedlog.Run`. It checks its arguments and delegates to `effects`."""

import copy
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

from deedlog.decisions.run_rules import check_identity
from deedlog.decisions.undo_rules import UndoReport
from deedlog.effects import run_stops, run_writer, undo
from deedlog.effects.call_span import traced
from deedlog.effects.caller import LocalCaller, Outcome
from deedlog.effects.declaration import BoundCall, Declaration, Effect, EffectSpec, declaration_of
from deedlog.effects.run_writer import RunWriter
from deedlog.events import codec, values
from deedlog.events.callbacks import refuse_if_only_reading, refuse_inside_event_loop
from deedlog.events.clock import check_span
from deedlog.events.codec import Event
from deedlog.events.errors import EffectForbidden, Erased, InvalidInput, NotFound
from deedlog.events.limits import check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.run_events import RunCheckpointed, RunEnded, RunResumed, StepCompleted
from deedlog.memory.runtime import Runtime, runtime_of
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import RunState
from deedlog.replay import streams
from deedlog.replay.reader import keep_masks


class Run:
    """A run: one piece of work. To resume it after a crash, run the same code again under the same id.

    Once a run has ended, it still gives recorded results, and raises RunFinished for anything new.
    """

    def __init__(self, runtime: Runtime, name: str, conversation: str | None, user: str | None) -> None:
        self.id = check_name(name, "run's id")
        self._runtime = runtime
        self._conversation = check_optional_name(conversation, "conversation's id")
        self._user = check_optional_name(user, "user")
        self._unseal = runtime.reader.unseal
        self._called: dict[Declaration, None] = {}

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    def call(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Any:
        """Perform the effect, unless it has been performed; either way, return its recorded result.

        It is safe to call again after any crash. A result that is not JSON is recorded as the nearest JSON value, and
        every caller gets that. It raises:

        - ApprovalRequired, Denied, CapReached or EffectsPaused if the effect may not run.
        - NotPerformed if it certainly failed, and EffectReversed if the provider has since reversed it.
        - OutcomeUnknown if it may have happened. That is EffectInProgress while another caller's attempt runs, and may
          be EffectHeld after a rollback.
        - ProviderUnavailable if the `lookup` fails before a first attempt. Nothing is performed.
        - KeyConflict for other arguments under a used key, WrongUser for a key that another user's run has used, and
          Erased, for good, for a key that was forgotten.
        """
        return self.perform(effect, *args, **kwargs).result

    def perform(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Outcome:
        """As `call`, but it also says whether the result is replayed, and what an approver has edited."""
        self._refuse_unless_acting()
        if not isinstance(effect, Effect):
            raise InvalidInput("run.call takes a function declared with @deedlog.effect. For others, use run.step.")
        self._called[declared := declaration_of(effect)] = None
        return call_in(self, declared, declared.bind(args, kwargs))

    def undo(self, *effects: Effect, reason: str | None = None) -> UndoReport:
        """Compensate the run's effects, newest first and each at most once. From now on it takes no step forward.

        The run's unused approvals are withdrawn. Effects that are unknown or pending are looked up first. If the
        provider cannot say, this raises OutcomeUnknown, and compensates nothing until a person has settled it. An
        effect that another run performed, and this one only reused, is left alone. A run that reused an effect which is
        being undone takes no further step either.

        It raises what `call` raises, and is safe to call again after that or after any crash. This process has to have
        imported the effects' declarations. `effects` are needed only if it declares several of one name.
        """
        self._refuse_unless_acting()
        known, why = [*self._called, *undo.declarations_of(effects)], check_optional_note(reason, "reason")
        next_step = partial(run_stops.next_undo_step, self._run_writer, self._runtime.detector, why)
        return undo.undo(next_step, partial(call_in, self), known)

    def withdraw(self, key: str, *, reason: str | None = None) -> bool:
        """Withdraw the approval that the run asked for under this key. False if none could still be used."""
        why = check_optional_note(reason, "reason")
        return run_stops.withdraw(self._run_writer, self._runtime.detector, check_name(key, "key"), why)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and record its result, or return the result that is recorded under `name`.

        A crash in the middle repeats the step, so it must be harmless to repeat.
        """
        return run_writer.run_step(self._run_writer, check_name(name, "step's name"), function, args, kwargs)

    def checkpoint(self, state: Any, *, key: str | None = None) -> int:
        """Save any JSON value to resume from. Returns its sequence number, the same for a retry under `key`."""
        values.check(state, "state")
        return self._run_writer.checkpoint(state, key).seq

    def resume(self, at: int | None = None) -> Any:
        """Go on from the newest checkpoint, or from the one at `at`. Returns its value, or None if there is none.

        Unlike `last_checkpoint` this is recorded, so `why` can tell what the run went back past.
        """
        if at is None and (at := getattr(self.state(), "checkpoint_seq", None)) is None:
            return None
        body = self._body_at(check_count(at, "at"))
        if not isinstance(body, RunCheckpointed) or body.run != self.id:
            raise NotFound(f"Event {at} is not a checkpoint of the run {self.id!r}. Nothing was written.")
        if getattr(self.state(), "status", None) == "running":
            self._run_writer.write(RunResumed, checkpoint=at)
        return body.state

    def lease(self, owner: str | None = None, *, duration: timedelta = timedelta(seconds=60)) -> None:
        """Take or renew the sole right to write to the run, for this handle. Raises LeaseHeld.

        A holder whose lease was taken over can write no more. The same `owner` may take it back after a restart.
        """
        self._run_writer.lease(check_optional_name(owner, "owner"), check_span(duration, "duration"))

    def release(self) -> None:
        """Give up the lease."""
        self._run_writer.release()

    def complete(self, result: Any = None) -> None:
        """End the run, and record its result."""
        values.check(result, "result")
        self._run_writer.end("completed", result=result)

    def fail(self, reason: str | None = None) -> None:
        """End the run as failed."""
        self._run_writer.end("failed", reason=check_optional_note(reason, "reason"))

    def cancel(self, reason: str | None = None) -> None:
        """End the run as cancelled, and withdraw the approvals that it has asked for and not used."""
        run_stops.cancel(self._run_writer, self._runtime.detector, check_optional_note(reason, "reason"))

    def state(self) -> RunState | None:
        """The run's status, lease and counts."""
        state = streams.run(self._runtime.reader, self.id).read()[0]
        if state is not None:
            check_identity(state, self._conversation, self._user)
        return state

    def last_checkpoint(self) -> Any:
        """The newest saved value, or None."""
        state = self.state()
        body = self._body_at(state.checkpoint_seq if state else None)
        return body.state if isinstance(body, RunCheckpointed) else None

    def result(self) -> Any:
        """What `complete` was given, or None."""
        state = self.state()
        body = self._body_at(state.ended_seq if state else None)
        return body.result if isinstance(body, RunEnded) else None

    def steps(self) -> dict[str, Any]:
        """The recorded result of each step, in the order that they finished."""
        return {e.body.step: self._unseal(e.body).result for e in self.timeline() if isinstance(e.body, StepCompleted)}

    def effects(self) -> list[EffectState]:
        """The state of each effect that the run has asked for."""
        state, found = self.state(), []
        for key in state.effects if state else ():
            with suppress(Erased):
                found.append(streams.effect(self._runtime.reader, key).read()[0])
        return [effect for effect in found if effect is not None]

    def timeline(self) -> list[Event]:
        """The run's own events and those of its effects, in order."""
        self.state()
        return streams.run_timeline(self._runtime.reader, self.id)

    def _refuse_unless_acting(self) -> None:
        refuse_if_only_reading()
        if not self._runtime.reader.is_live:
            raise EffectForbidden("An effect cannot be called from a replay. Nothing was performed.")

    def _body_at(self, seq: int | None) -> object:
        entry = self._runtime.reader.entry(seq or 0)
        return self._unseal(codec.decode(entry).body) if entry else None

    @cached_property
    def _run_writer(self) -> RunWriter:
        return self._runtime.run(self.id, self._conversation, self._user)


def run_writer_of(run: Run) -> RunWriter:
    """The writer behind a handle, which holds the handle's lease."""
    return run._run_writer  # noqa: SLF001


def call_in(
    run: Run, declared: Declaration, bound: BoundCall, spec: EffectSpec | None = None, call_id: str | None = None
) -> Outcome:
    """Make a call that is bound already, for code that works out the key itself."""
    refuse_if_only_reading()
    if declared.is_async and not bound.only_resolves:
        refuse_inside_event_loop()
    runtime = runtime_of(run)
    caller = LocalCaller(run_writer := run_writer_of(run), runtime.call_services, declared, bound, spec)
    call = partial(runtime.while_open, caller.call)
    return traced(call, declared, bound, conversation=run_writer.conversation, call_id=call_id, masked=runtime.masked)


def with_masks(run: Run) -> Run:
    """A handle for showing the run to a person: its steps, checkpoint and result have masks."""
    shown = copy.copy(run)
    shown._unseal = keep_masks  # noqa: SLF001
    return shown
