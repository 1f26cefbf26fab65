"""Carries out the moves that `decisions.call` gives, for one call of an effect.

Why it happens at most once: the function is called only after this caller has committed the start of
an attempt at the very version of the key's stream that the decision was taken on. Of any callers that
decide on one version, one commits. The others read again, and find an attempt in doubt.
"""

import time
from datetime import timedelta
from typing import Any

from deedlog.decisions import call as rules
from deedlog.decisions import refusals
from deedlog.decisions.evidence import Lookup
from deedlog.decisions.subject import Subject
from deedlog.effects.effect import Bound, Effect
from deedlog.effects.journal import Journal, Standing
from deedlog.events import bodies
from deedlog.events.awaiting import is_cancellation, resolve, stop_if_cancelled
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.errors import (
    CommitUnknown,
    DeedlogError,
    NotPerformed,
    OutcomeUnknown,
    VersionConflict,
)
from deedlog.events.guards import Guard
from deedlog.events.ports import Presence
from deedlog.events.provider import outside_key
from deedlog.events.salvage import describe, salvage
from deedlog.projections.effect import EffectState
from deedlog.replay import inquiry, streams


class Caller:
    def __init__(self, journal: Journal, presence: Presence, effect: Effect, bound: Bound) -> None:
        self._journal = journal
        self._reader, self._writer = journal.reader, journal.writer
        self._presence = presence
        self._effect, self._bound = effect, bound
        self._outside_key = outside_key(self._reader.log.tenant, bound.key)
        self._folded = streams.effect(self._reader, bound.key)
        self._digest = self._reader.log.identity.value_digest(
            [effect.provider.name, effect.name, bound.key, bound.arguments]
        )
        self._lookups: dict[int, Lookup] = {}
        self._was_found = False

    def call(self) -> Any:
        deadline = time.monotonic() + self._effect.wait.total_seconds()
        while True:
            stop_if_cancelled()
            standing = self._journal.standing()
            state, version = self._folded.read()
            call = self._as_call(standing)
            facts = rules.Facts(
                now=self._reader.now(),
                callers=inquiry.callers(self._presence, state),
                lookup=self._lookups.get(version),
                patience=timedelta(seconds=min(max(deadline - time.monotonic(), 0), 1e9)),
            )
            try:
                if answer := self._make(rules.decide(state, call, facts), call, standing, state, version):
                    return answer.result
            except _LostRace:
                continue

    def _make(
        self, move: rules.Move, call: rules.Call, standing: Standing, state: EffectState | None, version: int
    ) -> rules.Answer | None:
        match move:
            case rules.AskProvider():
                self._lookups = {version: inquiry.ask(self._reader, call.provider, self._bound.key)}
            case rules.Wait(span):
                time.sleep(span.total_seconds())
                self._lookups = {}
            case rules.Note(noted, guard):
                seq = self._commit(noted, standing, version)
                inquiry.forget_ended(self._presence, state, self._folded.read()[0])
                if guard:
                    self._was_found = True
                    self._writer.count(guard, seq)
            case rules.AskApproval() | rules.Perform() if standing.refusal:
                raise standing.refusal
            case rules.AskApproval(asked):
                self._commit(asked, standing, version)
                raise refusals.approval_required(self._folded.require()[0].approvals[-1])
            case rules.Perform(opening):
                number = len(state.attempts) + 1 if state else 1
                return self._attempt(opening, rules.subject_for(state, call), number, standing, version)
            case rules.Answer():
                self._acknowledge(None if self._was_found else Guard.EFFECT_REUSED, standing, state, version)
                return move
            case rules.Refuse(error, guard):
                self._acknowledge(guard, standing, state, version)
                raise error
        return None

    def _as_call(self, standing: Standing) -> rules.Call:
        effect, bound = self._effect, self._bound
        return rules.Call(
            subject=Subject(
                key=bound.key,
                provider=effect.provider.name,
                tool=effect.name,
                record=bound.record,
                run=self._journal.name,
                conversation=standing.conversation,
                user=standing.user,
            ),
            provider=effect.provider,
            arguments=bound.arguments,
            digest=self._digest,
            needs_approval=bound.needs_approval,
            approval_lifetime=effect.approval_lifetime,
        )

    def _acknowledge(self, guard: Guard | None, standing: Standing, state: EffectState | None, version: int) -> None:
        """Leave a trace of a call that changes nothing: in its run, and in the guards' counts."""
        if state is not None and state.digest == self._digest and self._link(standing):
            self._commit([], standing, version)
        if state is not None and guard is not None:
            self._writer.count(guard, state.seqs[-1])

    def _link(self, standing: Standing) -> list[Body]:
        key = self._bound.key
        if standing.refusal or (standing.state is not None and key in standing.state.effects):
            return []
        return [*standing.opening, bodies.RunCalled(run=self._journal.name, user=standing.user, key=key)]

    def _commit(self, batch: list[Body], standing: Standing, version: int) -> int:
        # The run's version is expected too, so nothing starts after its end or under a lost lease.
        expected = standing.expected | {self._folded.stream: version}
        try:
            return self._writer.append([*self._link(standing), *batch], expected=expected).seq
        except VersionConflict:
            raise _LostRace from None

    def _attempt(
        self, opening: list[Body], subject: Subject, number: int, standing: Standing, version: int
    ) -> rules.Answer:
        with self._presence.hold() as token:
            lease_until = later(self._reader.now(), self._effect.lease)
            started = bodies.AttemptStarted(**subject, attempt=number, lease_until=lease_until, presence=token)
            try:
                self._commit([*opening, started], standing, version)
            except (_LostRace, DeedlogError) as error:
                if not isinstance(error, CommitUnknown):
                    self._presence.forget(token)
                raise
            try:
                # Cancelling a payment that is under way would only lose its outcome.
                result = resolve(self._effect._invoke(self._bound.arguments, self._outside_key), shielded=True)
            except BaseException as error:
                state = self._after_error(error, subject, number, token)
            else:
                state = self._end(bodies.AttemptSucceeded(**subject, attempt=number, result=salvage(result)), token)
        return rules.Answer(state.result)

    def _after_error(self, error: BaseException, subject: Subject, number: int, token: str | None) -> EffectState:
        """Raises, unless the effect is known by now to have succeeded."""
        if is_cancellation(error):
            # A thread that the task was waiting for may live on and pay, so the caller has not "returned".
            self._presence.keep(token)
            raise error
        # One that has left an inner `run.call` speaks only of that effect.
        if isinstance(error, NotPerformed) and error.key in (None, self._bound.key):
            state = self._end(bodies.AttemptFailed(**subject, attempt=number, error=describe(error)), token)
            if state.status == "succeeded":
                return state
            if state.doubts:
                raise self._unknown("did nothing this time, but an earlier attempt may have") from error
            error.key = self._bound.key
            raise error
        state = self._end(bodies.AttemptUnknown(**subject, attempt=number, error=describe(error)), token)
        if not isinstance(error, Exception):
            raise error
        if state.status != "succeeded":
            raise self._unknown(f"raised {describe(error)}, so it may or may not have happened") from error
        return state

    def _end(self, outcome: Body, token: str | None) -> EffectState:
        """What happened is recorded whatever else has been written since, so no version is expected."""
        try:
            self._writer.append([outcome])
            self._presence.forget(token)
            return self._folded.require()[0]
        except DeedlogError as error:
            raise self._unknown(f"was called, but its outcome could not be recorded ({error})") from error

    def _unknown(self, what_happened: str) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"{self._effect.name} under the key {self._bound.key!r} {what_happened}. "
            "Calling it again is safe: it is repeated only once that cannot do it twice.",
            key=self._bound.key,
        )


class _LostRace(Exception):
    """Not VersionConflict itself, which the effect's own function might raise."""
