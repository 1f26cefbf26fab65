"""Handlers for effects that a remote agent performs, and for business records."""

from dataclasses import replace
from datetime import timedelta

from litestar.params import JSONBody
from msgspec import structs

from deedlog.effects import remote_caller
from deedlog.effects.declaration import BoundCall, EffectSpec, checked_arguments
from deedlog.events.errors import (
    ApprovalRequired,
    InvalidInput,
    NotFound,
    OutcomeUnknown,
    ProviderUnavailable,
    WitnessUnavailable,
)
from deedlog.events.limits import check_name, check_optional_name
from deedlog.events.provider import Provider, Receipt, outside_key
from deedlog.events.values import to_json
from deedlog.memory.run_handle import run_writer_of
from deedlog.projections.effect_state import EffectState
from deedlog.projections.record_state import RecordState
from deedlog.replay import streams
from deedlog.service import operations, requests
from deedlog.service.api import runs
from deedlog.service.problems import problem_of
from deedlog.service.responses import LoggedEvent, Next, logged
from deedlog.service.routes import (
    At,
    Name,
    Request,
    Seq,
    handles,
)
from deedlog.service.settings import Settings


@handles(operations.CALL_EFFECT)
def call_effect(request: Request, run: Name, data: JSONBody[requests.Call]) -> Next:
    """Ask to start an effect, which runs in your own process. The answer's `next` says what to do.

    - `perform`: do it once, with any `edits`, sending `provider_key` to the provider. Then report the outcome of
      `attempt`. This go-ahead is given only once.
    - `lookup`: ask the provider about `provider_key`. Within 60 s, send this call again with the `ticket` and the
      `receipts` under `lookup`.
    - `wait`: ask again later. `why` names an approval, another caller, an unknown outcome or a hold.
    - `report`: a request with this `nonce` has had the go-ahead for `attempt`. If that never reached you, report
      `not_performed`, and ask again with a new nonce.
    - `done`: the effect has happened, and `result` is what it gave.

    The `nonce` takes the place of the Idempotency-Key. Make it at random, never store or derive it, and repeat it only
    to resend a request that got no answer. Without one, a lost go-ahead leaves the outcome unknown.

    If the server's `--app` has a provider of this name, its terms count over yours, and the server calls its lookup.
    """
    caller, runtime = request.caller, request.caller.runtime
    terms = EffectSpec(
        name=check_name(data.tool, "tool"),
        provider=_provider(caller.tenant.settings, data.provider),
        approval_lifetime=_span(data.approval_lifetime),
        lease=timedelta(seconds=data.attempt_lease),
        wait=timedelta(0),
        caps=data.caps,
        undo=data.undo,
    )
    bound = _bound_call(data, caller.token.name)
    sent = outside_key(caller.tenant.name, bound.key)
    answered = _lookup_answer(bound.key, data.lookup) if data.lookup else None
    run_writer, nonce = run_writer_of(runs.run_of(request, run, data)), check_optional_name(data.nonce, "nonce")
    remote = remote_caller.RemoteCaller(run_writer, runtime.call_services, terms, bound, nonce)
    try:
        instruction = runtime.while_open(lambda: remote.instruct(answered, caller.own_effect))
    except (ApprovalRequired, OutcomeUnknown, ProviderUnavailable, WitnessUnavailable) as error:
        return Next(next="wait", provider_key=sent, why=problem_of(error))
    if outcome := instruction.outcome:
        return Next(next="done", provider_key=sent, result=outcome.result, edits=outcome.edits, status=outcome.status)
    return Next(
        next=instruction.next,
        provider_key=sent,
        attempt=instruction.attempt,
        ticket=instruction.ticket,
        edits=instruction.edits,
        is_corrected=instruction.is_corrected,
    )


@handles(operations.REPORT_OUTCOME)
def report_outcome(request: Request, key: Name, attempt: Seq, data: JSONBody[requests.Outcome]) -> EffectState:
    """Say how an attempt ended, once you will do nothing more for it. Repeat this until it is answered."""
    is_success = data.outcome in ("succeeded", "pending")
    if data.result is not None and not is_success:
        raise InvalidInput("Only a success takes a result. Nothing was written.")
    runtime, name = request.caller.runtime, check_name(key, "key")
    result = to_json(data.result)  # It has happened, so it is too late to refuse.
    check = request.caller.own_effect
    state = remote_caller.report(
        runtime.reader, runtime.writer, name, attempt, data.outcome, result=result, error=data.error, check=check
    )
    # The caller has its own result. One that came first has to be given to it.
    is_own = is_success and state.performed_seq == state.seqs[-1]
    return check(state) if is_own else structs.replace(check(state), result=streams.result_of(runtime.reader, state))


@handles(operations.GET_EFFECT)
def get_effect(request: Request, key: Name, at: At = None) -> EffectState:
    """An effect's request, approvals, attempts and receipts."""
    with request.caller.at(at) as mem:
        return request.caller.effect(key, mem)


@handles(operations.GET_RECORD_TIMELINE)
def get_record_timeline(request: Request, record: Name, at: At = None) -> list[LoggedEvent]:
    """A record's own events and those of its effects, in order."""
    with request.caller.at(at) as mem:
        return [logged(each) for each in mem.record(record).timeline()]


@handles(operations.GET_RECORD)
def get_record(request: Request, record: Name, at: At = None) -> RecordState:
    """A thing in the world, such as an order, and the effects on it."""
    with request.caller.at(at) as mem:
        if (state := mem.record(record).state()) is None:
            raise NotFound(f"There is no record {record!r:.200}.")
        return state


def _bound_call(data: requests.Call, requester: str) -> BoundCall:
    rule = data.rule
    if not 1 <= rule.approvers <= (len(rule.allowed) if rule.allowed is not None else rule.approvers):
        raise InvalidInput(f"The rule's {rule.approvers} approvers could never be found. Nothing was written.")
    if data.record is None and any(cap.per == "record" for cap in data.caps):
        raise InvalidInput("A cap for each record needs `record`. Nothing was written.")
    return BoundCall(
        key=check_name(data.key, "key"),
        record=check_optional_name(data.record, "record"),
        arguments=checked_arguments(data.tool, data.arguments),
        needs_approval=data.approval,
        rule=structs.replace(rule, excluded=(*rule.excluded, requester)) if data.exclude_requester else rule,
        excludes_requester=data.exclude_requester,
        money=data.money,
        undoes=data.undoes,
        only_resolves=data.only_resolves,
    )


def _lookup_answer(key: str, lookup: requests.LookedUp) -> remote_caller.Answered:
    found = [
        Receipt(key, check_name(each.id, "receipt's id"), each.arguments, each.result, status=each.status)
        for each in lookup.receipts
    ]
    return remote_caller.Answered(lookup.ticket, found, lookup.error)


def _provider(settings: Settings, terms: requests.ProviderTerms) -> Provider:
    declared = Provider(
        terms.name,
        key_lifetime=_span(terms.key_lifetime),
        settle=timedelta(seconds=terms.settle),
        proves_absence=terms.proves_absence,
    )
    known = next((each for each in settings.providers if each.name == terms.name), declared)
    return replace(known, lookup=remote_caller.at_the_caller) if known.lookup is None and terms.has_lookup else known


def _span(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)
