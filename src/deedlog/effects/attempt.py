"""One attempt: its start is made durable, the function is called, and how it ended is recorded."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any

from deedlog.decisions.call import Answer
from deedlog.decisions.subject import Subject
from deedlog.effects import pool_jobs
from deedlog.effects.effect import Bound, Effect
from deedlog.effects.journal import Journal
from deedlog.events import bodies, codec
from deedlog.events.awaiting import is_cancellation, resolve
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.custody import StreamErased
from deedlog.events.envelope import Batch
from deedlog.events.errors import CommitUnknown, DeedlogError, Erased, NotPerformed, OutcomeUnknown
from deedlog.events.ports import Presence
from deedlog.events.provider import outside_key
from deedlog.events.salvage import describe, salvage
from deedlog.projections.effect import EffectState
from deedlog.replay.streams import Folded, result_of
from deedlog.writer.writer import Writer, retrying

Commit = Callable[[Body], int]  # Appends the start of an attempt, and gives its sequence number.
Witness = Callable[[int, str | None], None]  # Syncs that number, and the caller's presence, to the witness.


class Attempt:
    def __init__(
        self, journal: Journal, presence: Presence, folded: Folded[EffectState], effect: Effect, bound: Bound
    ) -> None:
        self._reader, self._writer = journal.reader, journal.writer
        self._presence, self._folded = presence, folded
        self._effect, self._bound = effect, bound
        self._ended_seq = 0
        self._earlier_jobs: set[FrameType] | None = None

    def make(self, subject: Subject, number: int, commit: Commit, witness: Witness) -> Answer:
        with ExitStack() as held:
            token = held.enter_context(self._presence.hold())
            lease_until = later(self._reader.now(), self._effect.lease)
            try:
                seq = commit(bodies.AttemptStarted(**subject, attempt=number, lease_until=lease_until, presence=token))
            except Exception as error:
                if not isinstance(error, CommitUnknown):
                    self._presence.forget(token)
                raise
            tell_witness(
                lambda: witness(seq, token),
                lambda cause: self._end(bodies.AttemptFailed(**subject, attempt=number, error=cause), token),
                self._bound.key,
            )
            try:
                result = self._invoke()
            except BaseException as error:
                if jobs := self._jobs_left_by(error):
                    outcome = bodies.AttemptUnknown(**subject, attempt=number, error=describe(error))
                    ending = partial(self._end_after, jobs, outcome, token, held.pop_all())
                    threading.Thread(target=ending, name="deedlog-attempt", daemon=True).start()
                    if isinstance(error, Exception):
                        raise self._unknown("timed out, and a thread that it started may still be at work") from error
                    raise
                return Answer(result_of(self._reader, self._after_error(error, subject, number, token)))
            state = self._end(bodies.AttemptSucceeded(**subject, attempt=number, result=result), token)
        # The first result stands. If ours is that one, its caller gets it without any key being needed.
        return Answer(
            result if state is None or state.performed_seq == self._ended_seq else result_of(self._reader, state)
        )

    def _invoke(self) -> Any:
        key = outside_key(self._reader.log.tenant, self._bound.key)
        if isinstance(result := self._effect._invoke(self._bound.arguments, key), Awaitable):
            self._earlier_jobs = pool_jobs.running()
        # Cancelling a payment that is under way would only lose its outcome.
        return salvage(resolve(result, shielded=True))

    def _jobs_left_by(self, error: BaseException) -> set[FrameType]:
        """An async function that is cancelled or times out stops waiting for its threads, which go on."""
        is_cut_off = is_cancellation(error) or isinstance(error, TimeoutError)
        return pool_jobs.running() - self._earlier_jobs if is_cut_off and self._earlier_jobs is not None else set()

    def _end_after(self, jobs: set[FrameType], outcome: Body, token: str | None, presence: ExitStack) -> None:
        # If the end cannot be recorded, the released lock tells the next caller as much.
        with presence, suppress(OutcomeUnknown):
            pool_jobs.wait_for(jobs)
            self._end(outcome, token)

    def _after_error(self, error: BaseException, subject: Subject, number: int, token: str | None) -> EffectState:
        """Raises, unless the effect is known by now to have succeeded."""
        # One that has left an inner `run.call` speaks only of that effect.
        if isinstance(error, NotPerformed) and error.key in (None, self._bound.key):
            state = self._end(bodies.AttemptFailed(**subject, attempt=number, error=describe(error)), token)
            if state and state.status == "succeeded":
                return state
            if state and state.doubts:
                raise self._unknown("did nothing this time, but an earlier attempt may have") from error
            error.key = self._bound.key
            raise error
        state = self._end(bodies.AttemptUnknown(**subject, attempt=number, error=describe(error)), token)
        if not isinstance(error, Exception):
            raise error
        if state is None or state.status != "succeeded":
            raise self._unknown(f"raised {describe(error)}, so it may or may not have happened") from error
        return state

    def _end(self, outcome: Body, token: str | None) -> EffectState | None:
        """What happened is recorded whatever else has been written since. None if the effect has been erased."""
        stream = self._folded.stream

        def once() -> None:
            try:
                version = self._folded.read()[1]
            except Erased:
                note_for_erased(self._writer, stream, outcome.TYPE)
            else:
                # The version is expected only so that an erasure cannot come between.
                self._ended_seq = self._writer.append([outcome], expected={stream: version}).seq

        try:
            retrying(once)
            self._presence.forget(token)
            return self._folded.require()[0]
        except Erased:
            return None
        except DeedlogError as error:
            raise self._unknown(f"was called, but its outcome could not be recorded ({error})") from error

    def _unknown(self, what_happened: str) -> OutcomeUnknown:
        return self._effect._unknown(self._bound.key, what_happened)


def tell_witness(tell: Callable[[], None], give_up: Callable[[str], object], key: str) -> None:
    try:
        tell()
    except DeedlogError as error:
        give_up(describe(error))
        raise type(error)(f"{error} Nothing was performed; call again later.", key=key) from error


def note_for_erased(writer: Writer, stream: bytes, outcome: str, key_digest: bytes | None = None) -> None:
    """How an attempt ended, without content, when its effect was erased meanwhile."""
    writer.submit([Batch([codec.draft(stream, StreamErased(outcome=outcome))], key_digest)])
