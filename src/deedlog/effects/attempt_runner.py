"""Making one attempt in this process: committing its start, calling the function, and recording how it ended."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any

from deedlog.decisions.call_rules import Answer
from deedlog.decisions.outcome_rules import EffectFields
from deedlog.effects.declaration import BoundCall, Declaration
from deedlog.effects.pool_jobs import running_pool_jobs, wait_for_pool_jobs
from deedlog.effects.run_writer import RunWriter
from deedlog.events import codec, effect_events
from deedlog.events.bodies import Body
from deedlog.events.callbacks import is_cancellation, resolve
from deedlog.events.clock import later
from deedlog.events.envelope import Batch
from deedlog.events.errors import (
    CommitUnknown,
    DeedlogError,
    Erased,
    OutcomeUnknown,
)
from deedlog.events.log_events import StreamErased
from deedlog.events.ports import LivenessLock
from deedlog.events.provider import Pending, outside_key
from deedlog.events.values import describe, to_json
from deedlog.projections.effect_state import EffectState
from deedlog.replay.streams import StreamState, result_of
from deedlog.storage.writer import Transaction, Writer

# Appends the start of an attempt, and gives its sequence number.
CommitStart = Callable[[effect_events.AttemptStarted], int]
# Syncs that number and the lock's token to the witness.
TellWitness = Callable[[int, str | None], None]


class AttemptRunner:
    """Makes one attempt in this process: commits its start, calls the function, and records how it ended."""

    def __init__(
        self,
        run_writer: RunWriter,
        locks: LivenessLock,
        folded: StreamState[EffectState],
        effect: Declaration,
        bound: BoundCall,
        is_corrected: bool,
    ) -> None:
        self._reader, self._writer = run_writer.reader, run_writer.writer
        self._locks, self._folded = locks, folded
        self._effect, self._bound, self._is_corrected = effect, bound, is_corrected
        self._ended_seq = 0
        self._earlier_jobs: set[FrameType] | None = None

    def make(
        self, subject: EffectFields, number: int, edits: dict[str, Any], commit: CommitStart, witness: TellWitness
    ) -> Answer:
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
                result, is_pending = self._invoke(edits)
            except BaseException as error:
                if jobs := self._jobs_left_by(error):
                    outcome = effect_events.AttemptUnknown(**subject, attempt=number, error=describe(error))
                    ending = partial(self._end_after, jobs, outcome, token, held.pop_all())
                    threading.Thread(target=ending, name="deedlog-attempt", daemon=True).start()
                    if isinstance(error, Exception):
                        raise self._unknown("timed out, and a thread that it started may still be at work") from error
                    raise
                return Answer(result_of(self._reader, self._after_error(error, subject, number, token)), False)
            ended = effect_events.AttemptSucceeded(**subject, attempt=number, result=result, is_pending=is_pending)
            state = self._end(ended, token)
        # The first result stands. If ours is that one, its caller gets it without any key being needed.
        if state is not None and state.performed_seq != self._ended_seq and state.is_performed_as(number):
            result = result_of(self._reader, state)
        return Answer(result, is_replayed=False)

    def _invoke(self, edits: dict[str, Any]) -> tuple[Any, bool]:
        key = outside_key(self._reader.log.tenant, self._bound.key)
        if isinstance(result := self._effect.invoke(self._bound, edits, key, self._is_corrected), Awaitable):
            self._earlier_jobs = running_pool_jobs()
        # Cancelling a payment that is under way would only lose its outcome.
        return recordable(resolve(result, shielded=True))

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
        if failure := self._effect.certain_failure(error, self._bound.key):
            state = self._end(effect_events.AttemptFailed(**subject, attempt=number, error=describe(error)), token)
            if state and state.is_performed_as(number):
                return state
            if state and state.doubts:
                raise self._unknown("did nothing this time, but an earlier attempt may have") from error
            failure.key = self._bound.key
            raise failure
        state = self._end(effect_events.AttemptUnknown(**subject, attempt=number, error=describe(error)), token)
        if not isinstance(error, Exception):
            raise error
        if state is None or not state.is_performed_as(number):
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


def recordable(returned: object) -> tuple[Any, bool]:
    """What a function returned as a JSON value, and whether it said that the effect is still pending."""
    return (to_json(returned.result), True) if isinstance(returned, Pending) else (to_json(returned), False)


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
