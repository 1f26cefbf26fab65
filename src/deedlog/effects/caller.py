"""Calling an effect: deciding whether it may run, and committing the start of an attempt if so.

Why an effect happens at most once: its function is called only after the caller has committed the start of an attempt,
at the very version of the effect's stream that the decision was taken on. If several callers decide on one version,
only one of them commits. The others read again, and find an attempt whose outcome is in doubt.
"""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import call_rules, refusals, rollback_rules, run_rules
from deedlog.decisions.outcome_rules import EffectFields, LookupAnswer
from deedlog.effects.attempt_runner import AttemptRunner, CommitStart, TellWitness
from deedlog.effects.controls import Controls
from deedlog.effects.declaration import BoundCall, Declaration, EffectSpec
from deedlog.effects.run_writer import RunSnapshot, RunWriter
from deedlog.events import effect_events, run_events, values
from deedlog.events.bodies import Body
from deedlog.events.callbacks import stop_if_cancelled
from deedlog.events.effect_terms import ApprovalTerms
from deedlog.events.errors import (
    ApprovalRequired,
    Erased,
    InvalidInput,
    NotPerformed,
    SecretRefused,
    VersionConflict,
    WitnessUnavailable,
    WrongUser,
)
from deedlog.events.guards import Guard
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import Provider, outside_key
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import UNDO_BEGUN
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.replay import streams

_WITNESS_POLL = timedelta(milliseconds=200)


class Outcome(Struct, frozen=True, kw_only=True):
    """What a call of an effect came to.

    `is_replayed` says that this call performed nothing, because the effect had happened before. `edits` are the
    arguments that an approver changed, with the values that it ran with. `status` is "succeeded", "pending" while the
    provider is still at work, or "undone".
    """

    result: Any
    key: str
    is_replayed: bool
    edits: dict[str, Any] = {}
    status: str = "succeeded"


class CallServices(Struct, frozen=True):
    """The parts of an open tenant that every call of an effect needs."""

    locks: LivenessLock
    detector: RollbackDetector
    controls: Controls


class _Reading(NamedTuple):
    """What one move is decided on: the call, its run, and its effect's `state` at the stream's `version`."""

    call: call_rules.Call
    circumstances: call_rules.Circumstances
    snapshot: RunSnapshot
    state: EffectState | None
    version: int


class Caller(ABC):
    """One call of an effect. It reads the log, asks `call_rules` for the next move, makes it, and reads again.

    A subclass says where the function runs: in this process, or in a client of the service.
    """

    def __init__(
        self,
        run_writer: RunWriter,
        services: CallServices,
        spec: EffectSpec,
        bound: BoundCall,
    ) -> None:
        self._run_writer = run_writer
        self._reader, self._writer = run_writer.reader, run_writer.writer
        self._locks, self._detector, self._controls = services.locks, services.detector, services.controls
        self._spec, self._bound = spec, bound
        outside_key(self._reader.log.tenant, bound.key)  # Refuses a key that could not be sent.
        self._refuse_secret_in_names()
        self._folded = streams.effect(self._reader, bound.key)
        self._own_digest = self._digest = self._reader.log.identity.value_digest(
            [spec.provider.name, spec.name, bound.key, bound.arguments]
        )
        self._lookups: dict[int, LookupAnswer] = {}
        self._was_found = False

    def call(self) -> Outcome:
        deadline = time.monotonic() + self._spec.wait.total_seconds()
        is_forward = self._bound.undoes is None and not self._bound.only_resolves
        while True:
            stop_if_cancelled()
            snapshot = self._run_writer.snapshot(is_forward=is_forward)
            state, version = self._folded.read()
            self._digest = state.digest if state and state.digest and self._stands_for(state) else self._own_digest
            self._inspect(state)
            call = self._as_call(snapshot)
            circumstances = call_rules.Circumstances(
                now=self._reader.now(),
                callers=streams.caller_liveness(self._locks, state),
                lookup=self._lookups.get(version),
                time_left=timedelta(seconds=min(max(deadline - time.monotonic(), 0), 1e9)),
            )
            decide = call_rules.decide_resolution if self._bound.only_resolves else call_rules.decide
            reading = _Reading(call, circumstances, snapshot, state, version)
            with suppress(_LostRace):
                if answer := self._carry_out(decide(state, call, circumstances), reading):
                    return self._outcome(answer)

    def _stands_for(self, state: EffectState) -> bool:
        """Whether this call is the recorded one all the same, as when it repeats that with the approver's edits."""
        if self._bound.only_resolves:
            return True
        is_same_tool = (state.tool, state.provider) == (self._spec.name, self._spec.provider.name)
        is_edited = bool(state.edits) and is_same_tool
        return is_edited and values.canonical(state.arguments) == values.canonical(self._bound.arguments)

    def _outcome(self, answer: call_rules.Answer) -> Outcome:
        outcome = Outcome(result=answer.result, key=self._bound.key, is_replayed=answer.is_replayed)
        state = self._folded.last_read
        return replace(outcome, edits=state.edits, status=state.status) if state and state.is_performed else outcome

    def _carry_out(self, move: call_rules.Move, reading: _Reading) -> call_rules.Answer | None:
        call, _, snapshot, state, version = reading
        match move:
            case call_rules.AskProvider():
                self._lookups = {version: self._look_up(call.provider, version)}
            case call_rules.Wait(span):
                time.sleep(span.total_seconds())
                self._lookups = {}
            case call_rules.Append(noted, guard):
                if (state is None or state.digest is None) and self._detector.is_anothers(
                    self._folded.stream, snapshot.user
                ):
                    raise refusals.other_user(call.subject["key"])
                seq = self._commit(noted, snapshot, version)
                streams.remove_ended_locks(self._locks, state, self._folded.read()[0])
                if guard:
                    self._was_found = True
                    self._writer.count(guard, seq)
            case call_rules.AskApproval() | call_rules.Perform() if snapshot.refusal:
                is_doubtful = state and state.is_in_doubt and isinstance(snapshot.refusal, NotPerformed)
                raise refusals.not_retried(state, snapshot.refusal) if state and is_doubtful else snapshot.refusal
            case call_rules.AskApproval() | call_rules.Perform():
                return self._proceed(move, reading)
            case call_rules.Answer():
                if state and state.is_performed and not state.attempts and not self._bound.only_resolves:
                    self._controls.charge_found(self._writer, state, call, self._spec)
                self._acknowledge(None if self._was_found else Guard.EFFECT_REUSED, snapshot, state, version)
                return call_rules.Answer(streams.result_of(self._reader, state)) if state else move
            case call_rules.Refuse(ApprovalRequired()) if state and state.approval and self._was_denied():
                self._commit([rollback_rules.repeated_denial(state, state.approval)], snapshot, version)
            case call_rules.Refuse(WrongUser() as error, Guard() as guard):
                self._writer.count(guard, state.seqs[-1] if state else 0)  # No link, or the run would show the effect.
                raise error
            case call_rules.Refuse(error, guard):
                self._acknowledge(guard, snapshot, state, version)
                raise error
        return None

    def _proceed(
        self, move: call_rules.AskApproval | call_rules.Perform, reading: _Reading
    ) -> call_rules.Answer | None:
        """Ask for approval or make an attempt, unless a lost part of the log may hold an attempt or a denial."""
        call, circumstances, snapshot, state, version = reading
        is_asking, rollback_check = isinstance(move, call_rules.AskApproval), None
        try:
            rollback_check = self._detector.check_before_attempt(
                self._writer, self._folded.stream, self._digest, call_rules.approval_for(state, call)
            )
        except WitnessUnavailable as error:
            if not is_asking and not circumstances.time_left:
                raise WitnessUnavailable(f"{error} Nothing was performed; call again once it is back.") from error
        possibly_lost = rollback_check.possibly_lost if rollback_check else None
        reviewed = rollback_rules.review_approval(
            move, state, call, circumstances.now, rollback_check.lost_decision if rollback_check else None
        )
        # Asking does no harm, but nobody should be asked about what the witness has seen start.
        is_harmless = not isinstance(reviewed, call_rules.Perform) and possibly_lost and not possibly_lost.caller
        hold = rollback_rules.decide_hold(state, call, circumstances, None if is_harmless else possibly_lost)
        if isinstance(hold, rollback_rules.HoldEffect):
            opening = [body for body in move.bodies if not isinstance(body, effect_events.ApprovalRequested)]
            seq = self._commit(noted, snapshot, version) if (noted := [*opening, *hold.bodies]) else None
            self._writer.count(Guard.EFFECT_HELD, seq or (state.seqs[-1] if state else 0))
            raise hold.error
        if hold is not None:
            return self._carry_out(hold, reading)
        if isinstance(reviewed, call_rules.Append):
            return self._carry_out(reviewed, reading)
        if rollback_check and rollback_check.rollbacks:
            self._uphold_lost_stops(state)
        reused = {} if self._bound.undoes or (state and state.doubts) else self._check_reused(snapshot)
        checked = self._controls.review(reviewed, state, call, self._spec, circumstances, self._locks)
        if isinstance(checked.move, call_rules.Refuse | call_rules.Wait):
            return self._carry_out(checked.move, reading)
        if isinstance(checked.move, call_rules.AskApproval):
            self._commit(checked.move.bodies, snapshot, version)
            raise refusals.approval_required(self._folded.require()[0].approvals[-1])
        if self._bound.only_asks:
            return call_rules.Answer(None, is_replayed=False)
        if rollback_check is None:
            return self._carry_out(call_rules.Wait(min(circumstances.time_left, _WITNESS_POLL)), reading)
        snapshot = replace(snapshot, expected=snapshot.expected | reused | rollback_check.expected | checked.expected)
        subject, before = call_rules.fields_for(state, call), [*checked.move.bodies, *checked.bodies]
        by_run = None if subject["run"] == self._run_writer.name else self._run_writer.name
        forward_run = None if self._bound.undoes else self._run_writer.name
        return self._attempt(
            subject,
            len(state.attempts) + 1 if state else 1,
            call_rules.edits_for(state, call),
            lambda started: self._commit(
                [*before, replace(started, by_run=by_run, origin=self._bound.origin)], snapshot, version
            ),
            lambda seq, token: self._detector.sync_attempt(
                self._writer, self._folded.stream, seq, token, rollback_check, forward_run, subject["user"]
            ),
        )

    def _check_reused(self, snapshot: RunSnapshot) -> dict[bytes, int]:
        """Raise if another run is taking back what this one went on from. Gives those runs' versions, to expect."""
        expected = {}
        for key in snapshot.state.reused if snapshot.state else ():
            with suppress(Erased):
                effect = streams.effect(self._reader, key).require()[0]
                performer = streams.run(self._reader, effect.performed_by or "")
                run, expected[performer.stream] = performer.read()
                if run and run.status in UNDO_BEGUN:
                    raise refusals.rests_on_undone(effect)
        return expected

    def _uphold_lost_stops(self, state: EffectState | None) -> None:
        """After a rollback, the witness may know of a pause, or of this run's end, that the log has lost."""
        self._detector.repeat_lost_pauses(self._writer)
        if self._bound.undoes is None and (how := self._detector.lost_stop(self._run_writer.folded.stream)):
            stopped = run_rules.stopped(self._run_writer.name, how)
            raise refusals.not_retried(state, stopped) if state and state.is_in_doubt else stopped

    def _was_denied(self) -> bool:
        """An approval that still waits performs nothing, so it need not wait for a witness that is down."""
        with suppress(WitnessUnavailable):
            return self._detector.is_denied(self._folded.stream, self._digest)
        return False

    @abstractmethod
    def _attempt(
        self, subject: EffectFields, number: int, edits: dict[str, Any], commit: CommitStart, witness: TellWitness
    ) -> call_rules.Answer:
        """Commit the attempt's start, tell the witness, and only then have the effect performed."""

    def _look_up(self, provider: Provider, version: int) -> LookupAnswer:
        return streams.ask_provider(
            self._reader, provider, self._bound.key, self._bound.lookup_arguments(self._edits())
        )

    def _edits(self) -> dict[str, Any]:
        state = self._folded.last_read
        return state.edits if state and state.digest == self._digest else {}

    def _is_corrected(self) -> bool:
        """Whether other arguments were tried under this key. They came to nothing, or this call could not go on."""
        state, own = self._folded.last_read, (self._digest, self._edits())
        return state is not None and any(each.digest and (each.digest, each.edits) != own for each in state.attempts)

    def _inspect(self, state: EffectState | None) -> None:  # noqa: B027
        """A hook to refuse a call or stop early. In process, whoever has the store may call any key."""

    def _refuse_secret_in_names(self) -> None:
        """Keys and records are stored as they are, so a template must not put a secret argument into one."""
        names, masker = f"{self._bound.key} {self._bound.record}", self._writer.masker
        used = {name: text for name, text in self._bound.arguments.items() if isinstance(text, str) and text in names}
        if used and (kinds := masker.mask(used)[1]):
            raise SecretRefused(
                f"The key or record of {self._spec.name} is made from a secret ({', '.join(kinds)}). "
                "Nothing was performed; make it from an id.",
                kinds=kinds,
            )

    def _as_call(self, snapshot: RunSnapshot) -> call_rules.Call:
        effect, bound = self._spec, self._bound
        return call_rules.Call(
            subject=EffectFields(
                key=bound.key,
                provider=effect.provider.name,
                tool=effect.name,
                record=bound.record,
                run=self._run_writer.name,
                conversation=snapshot.conversation,
                user=snapshot.user,
            ),
            provider=effect.provider,
            arguments=bound.arguments,
            digest=self._digest,
            needs_approval=bound.needs_approval,
            approval_lifetime=effect.approval_lifetime,
            rule=self._rule(snapshot),
            awaits_pending=snapshot.state is not None and snapshot.state.status == "undoing",
            money=bound.money,
            undo=effect.undo,
            undoes=self._checked_undoes(snapshot),
        )

    def _rule(self, snapshot: RunSnapshot) -> ApprovalTerms:
        rule, starter = self._bound.rule, snapshot.state.started_by if snapshot.state else None
        if not self._bound.excludes_requester:
            return rule
        if not (excluded := (*rule.excluded, *filter(None, [snapshot.user, starter]))):
            raise InvalidInput(
                f"{self._spec.name} may not be approved by whoever asked for it, and this run has no user. "
                "Nothing was performed; give the run a user, or name the requester in `exclude_requester`."
            )
        return replace(rule, excluded=excluded)

    def _checked_undoes(self, snapshot: RunSnapshot) -> str | None:
        """A call gets past a run's undo only if it is the compensation that one of the run's effects named."""
        if (key := self._bound.undoes) is not None:
            run, original = snapshot.state, streams.effect(self._reader, key).read()[0]
            is_named = original and original.is_performed and original.undo == self._spec.name
            if not (run and run.status in UNDO_BEGUN and key in run.effects and is_named):
                raise InvalidInput(f"{self._spec.name} is not due to undo {key!r} in this run. Nothing was performed.")
        return key

    def _acknowledge(self, guard: Guard | None, snapshot: RunSnapshot, state: EffectState | None, version: int) -> None:
        """Leave a trace of a call that changes nothing: in its run, and in the guards' counts."""
        if state is not None and state.digest == self._digest and self._link_to_run(snapshot):
            self._commit([], snapshot, version)
        if guard is not None:
            self._writer.count(guard, state.seqs[-1] if state else 0)

    def _link_to_run(self, snapshot: RunSnapshot) -> list[Body]:
        key, undoes, run = self._bound.key, self._bound.undoes, snapshot.state
        is_linked = run and key in run.effects and (undoes is None or run.compensations.get(undoes) == key)
        name, effect = self._run_writer.name, self._folded.last_read
        is_reused = bool(effect and effect.is_performed and effect.undo and effect.performed_by != name)
        is_reused &= not (run and key in run.reused)
        if snapshot.refusal or (is_linked and not is_reused) or self._bound.only_resolves:
            return []
        called = run_events.RunCalled(run=name, user=snapshot.user, key=key, undoes=undoes, is_reused=is_reused)
        return [*snapshot.opening, called]

    def _commit(self, batch: list[Body], snapshot: RunSnapshot, version: int) -> int:
        # The run's version is expected too, so nothing starts after its end or under a lost lease.
        expected = snapshot.expected | {self._folded.stream: version}
        try:
            return self._writer.append([*self._link_to_run(snapshot), *batch], expected=expected).seq
        except VersionConflict:
            raise _LostRace from None


class LocalCaller(Caller):
    """A call of an effect whose function runs in this process."""

    def __init__(
        self,
        run_writer: RunWriter,
        services: CallServices,
        effect: Declaration,
        bound: BoundCall,
        spec: EffectSpec | None = None,
    ) -> None:
        super().__init__(run_writer, services, spec or effect.spec, bound)
        self._effect = effect

    def _attempt(
        self, subject: EffectFields, number: int, edits: dict[str, Any], commit: CommitStart, witness: TellWitness
    ) -> call_rules.Answer:
        attempt = AttemptRunner(
            self._run_writer, self._locks, self._folded, self._effect, self._bound, self._is_corrected()
        )
        return attempt.make(subject, number, edits, commit, witness)


class _LostRace(Exception):
    """Another writer committed first. It is not a VersionConflict, which the effect's own function might raise."""
