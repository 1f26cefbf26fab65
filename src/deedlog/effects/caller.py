"""Carries out the moves that `decisions.call` gives, for one call of an effect.

Why it happens at most once: the function is called only after this caller has committed the start of
an attempt at the very version of the key's stream that the decision was taken on. Of any callers that
decide on one version, one commits. The others read again, and find an attempt in doubt.
"""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from deedlog.decisions import call as rules
from deedlog.decisions import holds, lost_decisions, refusals
from deedlog.decisions.evidence import Lookup
from deedlog.decisions.subject import Subject
from deedlog.effects.attempt import Attempt, Commit, Witness
from deedlog.effects.effect import Bound, Effect, Terms
from deedlog.effects.journal import Journal, Standing
from deedlog.events import bodies
from deedlog.events.awaiting import stop_if_cancelled
from deedlog.events.bodies import Body
from deedlog.events.errors import (
    ApprovalRequired,
    SecretRefused,
    VersionConflict,
    WitnessUnavailable,
)
from deedlog.events.guards import Guard
from deedlog.events.ports import Presence
from deedlog.events.provider import Provider, outside_key
from deedlog.projections.effect import EffectState
from deedlog.recovery.vigil import Vigil
from deedlog.replay import inquiry, streams

_WITNESS_POLL = timedelta(milliseconds=200)


class Caller(ABC):
    def __init__(self, journal: Journal, presence: Presence, vigil: Vigil, terms: Terms, bound: Bound) -> None:
        self._journal = journal
        self._reader, self._writer = journal.reader, journal.writer
        self._presence, self._vigil = presence, vigil
        self._terms, self._bound = terms, bound
        outside_key(self._reader.log.tenant, bound.key)  # Refuses a key that could not be sent.
        self._refuse_secret_in_names()
        self._folded = streams.effect(self._reader, bound.key)
        self._digest = self._reader.log.identity.value_digest(
            [terms.provider.name, terms.name, bound.key, bound.arguments]
        )
        self._lookups: dict[int, Lookup] = {}
        self._was_found = False

    def call(self) -> Any:
        deadline = time.monotonic() + self._terms.wait.total_seconds()
        while True:
            stop_if_cancelled()
            standing = self._journal.standing()
            state, version = self._folded.read()
            self._inspect(state)
            call = self._as_call(standing)
            facts = rules.Facts(
                now=self._reader.now(),
                callers=inquiry.callers(self._presence, state),
                lookup=self._lookups.get(version),
                patience=timedelta(seconds=min(max(deadline - time.monotonic(), 0), 1e9)),
            )
            try:
                if answer := self._make(rules.decide(state, call, facts), call, facts, standing, state, version):
                    return answer.result
            except _LostRace:
                continue

    def _make(
        self,
        move: rules.Move,
        call: rules.Call,
        facts: rules.Facts,
        standing: Standing,
        state: EffectState | None,
        version: int,
    ) -> rules.Answer | None:
        match move:
            case rules.AskProvider():
                self._lookups = {version: self._look_up(call.provider, version)}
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
            case rules.AskApproval() | rules.Perform():
                return self._proceed(move, call, facts, standing, state, version)
            case rules.Answer():
                self._acknowledge(None if self._was_found else Guard.EFFECT_REUSED, standing, state, version)
                return rules.Answer(streams.result_of(self._reader, state)) if state else move
            case rules.Refuse(ApprovalRequired()) if state and state.approval and self._was_denied():
                self._commit([lost_decisions.denial(state, state.approval)], standing, version)
            case rules.Refuse(error, guard):
                self._acknowledge(guard, standing, state, version)
                raise error
        return None

    def _proceed(
        self,
        move: rules.AskApproval | rules.Perform,
        call: rules.Call,
        facts: rules.Facts,
        standing: Standing,
        state: EffectState | None,
        version: int,
    ) -> rules.Answer | None:
        """Unless it may have happened, or been denied, in a part of the log that was lost."""
        is_asking, clearance = isinstance(move, rules.AskApproval), None
        try:
            approval = state.approval if state and state.digest == self._digest else None
            clearance = self._vigil.clear(self._writer, self._folded.stream, self._digest, approval)
        except WitnessUnavailable as error:
            if not is_asking and not facts.patience:
                raise WitnessUnavailable(f"{error} Nothing was performed; call again once it is back.") from error
        suspicion = clearance.suspicion if clearance else None
        reviewed = lost_decisions.review(move, state, call, facts.now, clearance.lost_decision if clearance else None)
        # Asking does no harm, but nobody should be asked about what the witness has seen start.
        is_harmless = not isinstance(reviewed, rules.Perform) and suspicion and not suspicion.caller
        hold = holds.decide(state, call, facts, None if is_harmless else suspicion)
        if isinstance(hold, holds.Hold):
            opening = [body for body in move.bodies if not isinstance(body, bodies.ApprovalRequested)]
            seq = self._commit(noted, standing, version) if (noted := [*opening, *hold.bodies]) else None
            self._writer.count(Guard.EFFECT_HELD, seq or (state.seqs[-1] if state else 0))
            raise hold.error
        if hold is not None:
            return self._make(hold, call, facts, standing, state, version)
        if isinstance(reviewed, rules.Note):
            return self._make(reviewed, call, facts, standing, state, version)
        if isinstance(reviewed, rules.AskApproval):
            self._commit(reviewed.bodies, standing, version)
            raise refusals.approval_required(self._folded.require()[0].approvals[-1])
        if clearance is None:
            return self._make(rules.Wait(min(facts.patience, _WITNESS_POLL)), call, facts, standing, state, version)
        standing = replace(standing, expected=standing.expected | clearance.expected)
        return self._attempt(
            rules.subject_for(state, call),
            len(state.attempts) + 1 if state else 1,
            lambda started: self._commit([*move.bodies, started], standing, version),
            lambda seq, token: self._vigil.claim(self._writer, self._folded.stream, seq, token, clearance),
        )

    def _was_denied(self) -> bool:
        """An approval that still waits performs nothing, so it need not wait for a witness that is down."""
        with suppress(WitnessUnavailable):
            return self._vigil.is_denied(self._folded.stream, self._digest)
        return False

    @abstractmethod
    def _attempt(self, subject: Subject, number: int, commit: Commit, witness: Witness) -> rules.Answer:
        """Commit its start, tell the witness, and only then have it performed."""

    def _look_up(self, provider: Provider, version: int) -> Lookup:
        return inquiry.ask(self._reader, provider, self._bound.key)

    def _inspect(self, state: EffectState | None) -> None:  # noqa: B027
        """In process, whoever has the store may call any key."""

    def _refuse_secret_in_names(self) -> None:
        """Keys and records are stored as they are, so a template must not put a secret argument into one."""
        names, masker = f"{self._bound.key} {self._bound.record}", self._writer.masker
        used = {name: text for name, text in self._bound.arguments.items() if isinstance(text, str) and text in names}
        if used and (kinds := masker.mask(used)[1]):
            raise SecretRefused(
                f"The key or record of {self._terms.name} is made from a secret ({', '.join(kinds)}). "
                "Nothing was performed; make it from an id.",
                kinds=kinds,
            )

    def _as_call(self, standing: Standing) -> rules.Call:
        effect, bound = self._terms, self._bound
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
        if guard is not None:
            self._writer.count(guard, state.seqs[-1] if state else 0)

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


class LocalCaller(Caller):
    def __init__(self, journal: Journal, presence: Presence, vigil: Vigil, effect: Effect, bound: Bound) -> None:
        super().__init__(journal, presence, vigil, effect._terms, bound)
        self._effect = effect

    def _attempt(self, subject: Subject, number: int, commit: Commit, witness: Witness) -> rules.Answer:
        attempt = Attempt(self._journal, self._presence, self._folded, self._effect, self._bound)
        return attempt.make(subject, number, commit, witness)


class _LostRace(Exception):
    """Not VersionConflict itself, which the effect's own function might raise."""
