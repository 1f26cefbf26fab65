"""Calling an effect: deciding whether it may run, recording the attempt, running the function, and recording its end.

Why an effect happens at most once: its function is called only after the caller has committed the start of an attempt,
at the very version of the effect's stream that the decision was taken on. If several callers decide on one version,
only one of them commits. The others read again, and find an attempt whose outcome is in doubt.
"""

import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import thread
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from types import FrameType
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import call_rules, refusals, rollback_rules
from deedlog.decisions.call_rules import Answer
from deedlog.decisions.outcome_rules import EffectFields, LookupAnswer
from deedlog.effects.declaration import BoundCall, Declaration, EffectSpec
from deedlog.effects.run_writer import RunSnapshot, RunWriter
from deedlog.events import codec, effect_events, run_events
from deedlog.events.bodies import Body
from deedlog.events.callbacks import is_cancellation, resolve, stop_if_cancelled
from deedlog.events.clock import later
from deedlog.events.envelope import Batch
from deedlog.events.errors import (
    ApprovalRequired,
    CommitUnknown,
    DeedlogError,
    Erased,
    NotPerformed,
    OutcomeUnknown,
    SecretRefused,
    VersionConflict,
    WitnessUnavailable,
)
from deedlog.events.guards import Guard
from deedlog.events.log_events import StreamErased
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import Provider, outside_key
from deedlog.events.values import describe, to_json
from deedlog.projections.effect_state import EffectState
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.replay import streams
from deedlog.replay.streams import StreamState, result_of
from deedlog.storage.writer import Transaction, Writer

_POLL_S = 0.02
CommitStart = Callable[[Body], int]  # Appends the start of an attempt, and gives its sequence number.
TellWitness = Callable[[int, str | None], None]  # Syncs that number and the lock's token to the witness.
_WITNESS_POLL = timedelta(milliseconds=200)


def running_pool_jobs() -> set[FrameType]:
    """The jobs that thread pools are running, each known by the pool's frame that calls it.

    Cancelling a task does not stop a thread that it was waiting for, as with `asyncio.to_thread`, and that thread may
    still pay. Python cannot say which task began a job, so all jobs that began during an attempt count as part of it.
    """
    jobs = set()
    for innermost in sys._current_frames().values():  # noqa: SLF001
        frame: FrameType | None = innermost
        while frame is not None:
            if frame.f_code.co_name == "run" and frame.f_globals is vars(thread):
                jobs.add(frame)
            frame = frame.f_back
    return jobs


def wait_for_pool_jobs(jobs: set[FrameType]) -> None:
    while jobs & running_pool_jobs():
        time.sleep(_POLL_S)


class AttemptRunner:
    """Makes one attempt in this process: commits its start, calls the function, and records how it ended."""

    def __init__(
        self,
        run_writer: RunWriter,
        locks: LivenessLock,
        folded: StreamState[EffectState],
        effect: Declaration,
        bound: BoundCall,
    ) -> None:
        self._reader, self._writer = run_writer.reader, run_writer.writer
        self._locks, self._folded = locks, folded
        self._effect, self._bound = effect, bound
        self._ended_seq = 0
        self._earlier_jobs: set[FrameType] | None = None

    def make(self, subject: EffectFields, number: int, commit: CommitStart, witness: TellWitness) -> Answer:
        with ExitStack() as held:
            token = held.enter_context(self._locks.hold())
            lease_until = later(self._reader.now(), self._effect.lease)
            try:
                seq = commit(
                    effect_events.AttemptStarted(**subject, attempt=number, lease_until=lease_until, presence=token)
                )
            except Exception as error:
                if not isinstance(error, CommitUnknown):
                    self._locks.discard(token)
                raise
            tell_witness(
                lambda: witness(seq, token),
                lambda cause: self._end(effect_events.AttemptFailed(**subject, attempt=number, error=cause), token),
                self._bound.key,
            )
            try:
                result = self._invoke()
            except BaseException as error:
                if jobs := self._jobs_left_by(error):
                    outcome = effect_events.AttemptUnknown(**subject, attempt=number, error=describe(error))
                    ending = partial(self._end_after, jobs, outcome, token, held.pop_all())
                    threading.Thread(target=ending, name="deedlog-attempt", daemon=True).start()
                    if isinstance(error, Exception):
                        raise self._unknown("timed out, and a thread that it started may still be at work") from error
                    raise
                return Answer(result_of(self._reader, self._after_error(error, subject, number, token)))
            state = self._end(effect_events.AttemptSucceeded(**subject, attempt=number, result=result), token)
        # The first result stands. If ours is that one, its caller gets it without any key being needed.
        return Answer(
            result if state is None or state.performed_seq == self._ended_seq else result_of(self._reader, state)
        )

    def _invoke(self) -> Any:
        key = outside_key(self._reader.log.tenant, self._bound.key)
        if isinstance(result := self._effect.invoke(self._bound.arguments, key), Awaitable):
            self._earlier_jobs = running_pool_jobs()
        # Cancelling a payment that is under way would only lose its outcome.
        return to_json(resolve(result, shielded=True))

    def _jobs_left_by(self, error: BaseException) -> set[FrameType]:
        """An async function that is cancelled or times out stops waiting for its threads, which go on."""
        is_cut_off = is_cancellation(error) or isinstance(error, TimeoutError)
        return running_pool_jobs() - self._earlier_jobs if is_cut_off and self._earlier_jobs is not None else set()

    def _end_after(self, jobs: set[FrameType], outcome: Body, token: str | None, lock: ExitStack) -> None:
        # If the end cannot be recorded, the released lock tells the next caller as much.
        with lock, suppress(OutcomeUnknown):
            wait_for_pool_jobs(jobs)
            self._end(outcome, token)

    def _after_error(self, error: BaseException, subject: EffectFields, number: int, token: str | None) -> EffectState:
        """Record an attempt that raised. Raises in turn, unless the effect is known by now to have succeeded."""
        # One that has left an inner `run.call` speaks only of that effect.
        if isinstance(error, NotPerformed) and error.key in (None, self._bound.key):
            state = self._end(effect_events.AttemptFailed(**subject, attempt=number, error=describe(error)), token)
            if state and state.status == "succeeded":
                return state
            if state and state.doubts:
                raise self._unknown("did nothing this time, but an earlier attempt may have") from error
            error.key = self._bound.key
            raise error
        state = self._end(effect_events.AttemptUnknown(**subject, attempt=number, error=describe(error)), token)
        if not isinstance(error, Exception):
            raise error
        if state is None or state.status != "succeeded":
            raise self._unknown(f"raised {describe(error)}, so it may or may not have happened") from error
        return state

    def _end(self, outcome: Body, token: str | None) -> EffectState | None:
        """Record the outcome, whatever else has been written since. Gives the new state, or None if it was erased."""
        stream = self._folded.stream

        def record(transaction: Transaction) -> None:
            try:
                transaction.read(self._folded)  # Only so that an erasure cannot come between.
            except Erased:
                note_for_erased(self._writer, stream, outcome.TYPE)
            else:
                self._ended_seq = transaction.append([outcome]).seq

        try:
            self._writer.transact(record)
            self._locks.discard(token)
            return self._folded.require()[0]
        except Erased:
            return None
        except DeedlogError as error:
            raise self._unknown(f"was called, but its outcome could not be recorded ({error})") from error

    def _unknown(self, what_happened: str) -> OutcomeUnknown:
        return self._effect.unknown(self._bound.key, what_happened)


def tell_witness(tell: Callable[[], None], give_up: Callable[[str], object], key: str) -> None:
    """Tell the witness of an attempt that has been committed. If that fails, end the attempt as not performed."""
    try:
        tell()
    except DeedlogError as error:
        give_up(describe(error))
        raise type(error)(f"{error} Nothing was performed; call again later.", key=key) from error


def note_for_erased(writer: Writer, stream: bytes, outcome: str, key_digest: bytes | None = None) -> None:
    """Record how an attempt ended, without content, when its effect was erased while it ran."""
    writer.submit([Batch([codec.draft(stream, StreamErased(outcome=outcome))], key_digest)])


class Caller(ABC):
    """One call of an effect. It reads the log, asks `call_rules` for the next move, makes it, and reads again.

    A subclass says where the function runs: in this process, or in a client of the service.
    """

    def __init__(
        self,
        run_writer: RunWriter,
        locks: LivenessLock,
        detector: RollbackDetector,
        spec: EffectSpec,
        bound: BoundCall,
    ) -> None:
        self._run_writer = run_writer
        self._reader, self._writer = run_writer.reader, run_writer.writer
        self._locks, self._detector = locks, detector
        self._spec, self._bound = spec, bound
        outside_key(self._reader.log.tenant, bound.key)  # Refuses a key that could not be sent.
        self._refuse_secret_in_names()
        self._folded = streams.effect(self._reader, bound.key)
        self._digest = self._reader.log.identity.value_digest(
            [spec.provider.name, spec.name, bound.key, bound.arguments]
        )
        self._lookups: dict[int, LookupAnswer] = {}
        self._was_found = False

    def call(self) -> Any:
        deadline = time.monotonic() + self._spec.wait.total_seconds()
        while True:
            stop_if_cancelled()
            snapshot = self._run_writer.snapshot()
            state, version = self._folded.read()
            self._inspect(state)
            call = self._as_call(snapshot)
            circumstances = call_rules.Circumstances(
                now=self._reader.now(),
                callers=streams.caller_liveness(self._locks, state),
                lookup=self._lookups.get(version),
                time_left=timedelta(seconds=min(max(deadline - time.monotonic(), 0), 1e9)),
            )
            try:
                if answer := self._carry_out(
                    call_rules.decide(state, call, circumstances), call, circumstances, snapshot, state, version
                ):
                    return answer.result
            except _LostRace:
                continue

    def _carry_out(
        self,
        move: call_rules.Move,
        call: call_rules.Call,
        circumstances: call_rules.Circumstances,
        snapshot: RunSnapshot,
        state: EffectState | None,
        version: int,
    ) -> call_rules.Answer | None:
        match move:
            case call_rules.AskProvider():
                self._lookups = {version: self._look_up(call.provider, version)}
            case call_rules.Wait(span):
                time.sleep(span.total_seconds())
                self._lookups = {}
            case call_rules.Append(noted, guard):
                seq = self._commit(noted, snapshot, version)
                streams.remove_ended_locks(self._locks, state, self._folded.read()[0])
                if guard:
                    self._was_found = True
                    self._writer.count(guard, seq)
            case call_rules.AskApproval() | call_rules.Perform() if snapshot.refusal:
                raise snapshot.refusal
            case call_rules.AskApproval() | call_rules.Perform():
                return self._proceed(move, call, circumstances, snapshot, state, version)
            case call_rules.Answer():
                self._acknowledge(None if self._was_found else Guard.EFFECT_REUSED, snapshot, state, version)
                return call_rules.Answer(streams.result_of(self._reader, state)) if state else move
            case call_rules.Refuse(ApprovalRequired()) if state and state.approval and self._was_denied():
                self._commit([rollback_rules.repeated_denial(state, state.approval)], snapshot, version)
            case call_rules.Refuse(error, guard):
                self._acknowledge(guard, snapshot, state, version)
                raise error
        return None

    def _proceed(
        self,
        move: call_rules.AskApproval | call_rules.Perform,
        call: call_rules.Call,
        circumstances: call_rules.Circumstances,
        snapshot: RunSnapshot,
        state: EffectState | None,
        version: int,
    ) -> call_rules.Answer | None:
        """Ask for approval or make an attempt, unless a lost part of the log may hold an attempt or a denial."""
        is_asking, rollback_check = isinstance(move, call_rules.AskApproval), None
        try:
            approval = state.approval if state and state.digest == self._digest else None
            rollback_check = self._detector.check_before_attempt(
                self._writer, self._folded.stream, self._digest, approval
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
            return self._carry_out(hold, call, circumstances, snapshot, state, version)
        if isinstance(reviewed, call_rules.Append):
            return self._carry_out(reviewed, call, circumstances, snapshot, state, version)
        if isinstance(reviewed, call_rules.AskApproval):
            self._commit(reviewed.bodies, snapshot, version)
            raise refusals.approval_required(self._folded.require()[0].approvals[-1])
        if rollback_check is None:
            return self._carry_out(
                call_rules.Wait(min(circumstances.time_left, _WITNESS_POLL)),
                call,
                circumstances,
                snapshot,
                state,
                version,
            )
        snapshot = replace(snapshot, expected=snapshot.expected | rollback_check.expected)
        return self._attempt(
            call_rules.fields_for(state, call),
            len(state.attempts) + 1 if state else 1,
            lambda started: self._commit([*move.bodies, started], snapshot, version),
            lambda seq, token: self._detector.sync_attempt(
                self._writer, self._folded.stream, seq, token, rollback_check
            ),
        )

    def _was_denied(self) -> bool:
        """An approval that still waits performs nothing, so it need not wait for a witness that is down."""
        with suppress(WitnessUnavailable):
            return self._detector.is_denied(self._folded.stream, self._digest)
        return False

    @abstractmethod
    def _attempt(
        self, subject: EffectFields, number: int, commit: CommitStart, witness: TellWitness
    ) -> call_rules.Answer:
        """Commit the attempt's start, tell the witness, and only then have the effect performed."""

    def _look_up(self, provider: Provider, version: int) -> LookupAnswer:
        return streams.ask_provider(self._reader, provider, self._bound.key)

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
        )

    def _acknowledge(self, guard: Guard | None, snapshot: RunSnapshot, state: EffectState | None, version: int) -> None:
        """Leave a trace of a call that changes nothing: in its run, and in the guards' counts."""
        if state is not None and state.digest == self._digest and self._link_to_run(snapshot):
            self._commit([], snapshot, version)
        if guard is not None:
            self._writer.count(guard, state.seqs[-1] if state else 0)

    def _link_to_run(self, snapshot: RunSnapshot) -> list[Body]:
        key = self._bound.key
        if snapshot.refusal or (snapshot.state is not None and key in snapshot.state.effects):
            return []
        return [*snapshot.opening, run_events.RunCalled(run=self._run_writer.name, user=snapshot.user, key=key)]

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
        locks: LivenessLock,
        detector: RollbackDetector,
        effect: Declaration,
        bound: BoundCall,
    ) -> None:
        super().__init__(run_writer, locks, detector, effect.spec, bound)
        self._effect = effect

    def _attempt(
        self, subject: EffectFields, number: int, commit: CommitStart, witness: TellWitness
    ) -> call_rules.Answer:
        attempt = AttemptRunner(self._run_writer, self._locks, self._folded, self._effect, self._bound)
        return attempt.make(subject, number, commit, witness)


class _LostRace(Exception):
    """Another writer committed first. It is not a VersionConflict, which the effect's own function might raise."""
