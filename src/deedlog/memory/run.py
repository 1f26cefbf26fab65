from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from deedlog.decisions.run import check_identity
from deedlog.effects import steps
from deedlog.effects.caller import LocalCaller
from deedlog.effects.effect import Effect
from deedlog.effects.journal import Journal
from deedlog.events import codec, values
from deedlog.events.awaiting import refuse_inside_event_loop
from deedlog.events.bodies import RunCheckpointed, RunEnded, RunResumed, StepCompleted
from deedlog.events.clock import check_span
from deedlog.events.errors import EffectForbidden, Erased, InvalidInput, NotFound
from deedlog.events.event import Event
from deedlog.events.limits import check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.reading import refuse_if_only_reading
from deedlog.memory.conversation import Conversation
from deedlog.memory.parts import Parts
from deedlog.projections.effect import EffectState
from deedlog.projections.run import RunState
from deedlog.replay import streams
from deedlog.replay.reader import keep_masks


class Run:
    """One piece of work. To resume after a crash, run the same code again under the same id."""

    def __init__(self, parts: Parts, name: str, conversation: str | None, user: str | None) -> None:
        self.id = check_name(name, "run's id")
        self._parts = parts
        self._conversation = check_optional_name(conversation, "conversation's id")
        self._user = check_optional_name(user, "user")
        self._unseal = parts.reader.unseal

    def _masked(self) -> "Run":
        """A handle for showing the run to a person: its steps, checkpoint and result have masks."""
        shown = Run(self._parts, self.id, self._conversation, self._user)
        shown._unseal = keep_masks
        return shown

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    def call(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Any:
        """Perform the effect, unless it has been performed; either way, return its recorded result.

        Safe to call again after any crash. Raises ApprovalRequired, Denied, KeyConflict, OutcomeUnknown,
        NotPerformed or ProviderUnavailable.
        """
        refuse_if_only_reading()
        if not self._parts.reader.is_live:
            raise EffectForbidden("An effect cannot be called from a replay. Nothing was performed.")
        if not isinstance(effect, Effect):
            raise InvalidInput("run.call takes a function declared with @deedlog.effect. For others, use run.step.")
        if effect.is_async:
            refuse_inside_event_loop()
        caller = LocalCaller(
            self._journal, self._parts.store.presence, self._parts.vigil, effect, effect._bind(args, kwargs)
        )
        return self._parts.while_open(caller.call)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and record its result, or return the result that is recorded under `name`.

        A crash in the middle repeats the step, so it must be harmless to repeat.
        """
        return steps.step(self._journal, check_name(name, "step's name"), function, args, kwargs)

    def checkpoint(self, state: Any, *, key: str | None = None) -> int:
        """Save any JSON value to resume from. Returns its sequence number, the same for a retry under `key`."""
        values.check(state, "state")
        return self._journal.checkpoint(state, key).seq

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
            self._journal.write(RunResumed, checkpoint=at)
        return body.state

    def lease(self, owner: str | None = None, *, duration: timedelta = timedelta(seconds=60)) -> None:
        """Take or renew the sole right to write to the run, for this handle. Raises LeaseHeld."""
        self._journal.lease(check_optional_name(owner, "owner"), check_span(duration, "duration"))

    def release(self) -> None:
        """Give up the lease."""
        self._journal.release()

    def complete(self, result: Any = None) -> None:
        """End the run, and record its result."""
        values.check(result, "result")
        self._journal.end("completed", result=result)

    def fail(self, reason: str | None = None) -> None:
        """End the run as failed."""
        self._journal.end("failed", reason=check_optional_note(reason, "reason"))

    def cancel(self, reason: str | None = None) -> None:
        """End the run as cancelled."""
        self._journal.end("cancelled", reason=check_optional_note(reason, "reason"))

    def state(self) -> RunState | None:
        """Its status, lease and counts."""
        state = streams.run(self._parts.reader, self.id).read()[0]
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
        """The states of the effects that it has asked for."""
        state, found = self.state(), []
        for key in state.effects if state else ():
            with suppress(Erased):
                found.append(streams.effect(self._parts.reader, key).read()[0])
        return [effect for effect in found if effect is not None]

    def timeline(self) -> list[Event]:
        """The run's own events and those of its effects, in order."""
        self.state()
        return streams.run_timeline(self._parts.reader, self.id)

    def _body_at(self, seq: int | None) -> object:
        entry = self._parts.reader.entry(seq or 0)
        return self._unseal(codec.decode(entry).body) if entry else None

    @cached_property
    def _journal(self) -> Journal:
        parts = self._parts
        return Journal(parts.reader, parts.writer, self.id, self._conversation, self._user, self._starting_user)

    def _starting_user(self) -> str | None:
        if self._conversation is None:
            return self._user
        return Conversation(self._parts, self._conversation, self._user)._scribe.user()
