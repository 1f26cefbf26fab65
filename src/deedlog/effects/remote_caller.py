"""Calling an effect whose function runs in a client of the service, which asks before it acts and reports afterwards.

The decisions are the same as in process. Where a local call would ask the provider or run the function, this one stops
and tells the client to. The go-ahead is given once, in the answer to the request that committed the attempt, and is
never repeated. Nothing here can prove that a client is dead, so only its own report, a receipt, an honoured key or a
person ends the doubt about an attempt.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Literal, NoReturn

from msgspec import Struct

from deedlog.decisions import call_rules, outcome_rules
from deedlog.decisions.outcome_rules import EffectFields, LookupAnswer
from deedlog.effects.attempt_runner import CommitStart, TellWitness, note_for_erased, tell_witness
from deedlog.effects.caller import Caller, CallServices, Outcome
from deedlog.effects.declaration import BoundCall, EffectSpec
from deedlog.effects.run_writer import RunWriter
from deedlog.events import effect_events
from deedlog.events.clock import from_us, later, to_us
from deedlog.events.errors import Erased, ProviderUnavailable
from deedlog.events.provider import Provider, Receipt, look_up
from deedlog.projections.effect_state import EffectState
from deedlog.replay import paging, streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

# "Nothing was found" must not be kept and used later.
LOOKUP_LIFETIME = timedelta(seconds=60)


class Instruction(Struct, frozen=True):
    """What the client is to do next: take the result, perform an attempt, ask its provider, or report an attempt."""

    next: Literal["done", "perform", "lookup", "report"]
    outcome: Outcome | None = None
    attempt: int | None = None
    ticket: str | None = None
    edits: dict[str, Any] = {}
    is_corrected: bool = False


class Answered(Struct, frozen=True):
    """What the client's lookup gave, after it was asked with `ticket`."""

    ticket: str
    receipts: Sequence[Receipt]
    error: str | None


def at_the_caller(key: str) -> NoReturn:
    """Stands for a lookup that only the remote caller can make."""
    raise ProviderUnavailable("This lookup is the caller's to make.")


class _Stop(Exception):
    """Leaves the caller's loop with an instruction for the client."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction


class RemoteCaller(Caller):
    """One request from a client to call an effect.

    `nonce` names this request, so that if it is sent again, the client can be told that it has had its go-ahead. The
    idempotency key would not do, because clients rightly keep that across a crash. One that died after paying would
    then be told to report that it had not paid.
    """

    def __init__(
        self,
        run_writer: RunWriter,
        services: CallServices,
        spec: EffectSpec,
        bound: BoundCall,
        nonce: str | None,
    ) -> None:
        super().__init__(run_writer, services, spec, bound)
        digest = self._reader.log.identity.key_digest(self._folded.stream, nonce) if nonce else None
        self._token = f"{outcome_rules.REMOTE}{digest.hex() if digest else ''}"
        self._is_named = digest is not None
        self._answered: Answered | None = None

    def instruct(self, answered: Answered | None, check_owner: Callable[[EffectState], object]) -> Instruction:
        self._answered, self._check = answered, check_owner
        try:
            return Instruction("done", self.call())
        except _Stop as stop:
            return stop.instruction

    def _inspect(self, state: EffectState | None) -> None:
        if state is None:
            return
        self._check(state)
        # At every look, since a request and its resending can be under way together.
        if self._is_named and state.digest == self._digest and not state.is_performed:
            for attempt in state.attempts:
                if attempt.presence == self._token:
                    raise _Stop(Instruction("report", attempt=attempt.number))

    def _look_up(self, provider: Provider, version: int) -> LookupAnswer:
        if provider.lookup is not at_the_caller:
            return super()._look_up(provider, version)
        reader, answered, now = self._reader, self._answered, self._reader.now()
        # It counts only if it was asked for after the very state that it is judged with was read.
        purpose = ["lookup", provider.name, self._bound.key, version, reader.head().epoch]
        signed = paging.read_signed_state(reader, purpose, answered.ticket) if answered else None
        if answered is None or signed is None or abs(now - from_us(signed[0])) > LOOKUP_LIFETIME:
            ticket = paging.sign_state(reader, purpose, [to_us(now)])
            raise _Stop(Instruction("lookup", ticket=ticket, edits=self._edits()))
        self._answered = None
        if answered.error is not None:
            failure = ProviderUnavailable(f"The lookup of {provider.name!r} failed ({answered.error}).")
            return LookupAnswer(from_us(signed[0]), error=failure)
        told = Provider(provider.name, lookup=lambda _: answered.receipts)
        return LookupAnswer(from_us(signed[0]), look_up(told, reader.log.tenant, self._bound.key))

    def _attempt(
        self, subject: EffectFields, number: int, edits: dict[str, Any], commit: CommitStart, witness: TellWitness
    ) -> call_rules.Answer:
        lease_until = later(self._reader.now(), self._spec.lease)
        seq = commit(
            effect_events.AttemptStarted(**subject, attempt=number, lease_until=lease_until, presence=self._token)
        )

        def give_up(cause: str) -> None:
            report(self._reader, self._writer, self._bound.key, number, "not_performed", error=cause)

        tell_witness(lambda: witness(seq, self._token), give_up, self._bound.key)
        raise _Stop(Instruction("perform", attempt=number, edits=edits, is_corrected=self._is_corrected()))


def report(
    reader: Reader,
    writer: Writer,
    key: str,
    attempt: int,
    outcome: outcome_rules.Outcome,
    *,
    result: Any = None,
    error: str | None = None,
    check: Callable[[EffectState], object] = lambda _: None,
) -> EffectState:
    """Record how a client's attempt ended. Sending it twice changes nothing. `check` may refuse, by raising."""
    folded = streams.effect(reader, key)

    def record(transaction: Transaction) -> None:
        check(state := transaction.require(folded))
        if ended := outcome_rules.decide_report(state, attempt, outcome, result, error):
            transaction.append(ended)

    try:
        writer.transact(record)
    except Erased:
        once_only = reader.log.identity.key_digest(folded.stream, f"{attempt} {outcome}")
        note_for_erased(writer, folded.stream, outcome_rules.REPORT_TYPES[outcome], once_only)
        raise
    return folded.require()[0]
