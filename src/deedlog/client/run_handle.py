"""The client's runs, with their twin for asyncio, and the agent's side of the protocol for effects."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from deedlog.aio import HandleTwin, offload
from deedlog.client.transport import T, Transport
from deedlog.decisions.undo_rules import UndoReport
from deedlog.effects import undo
from deedlog.effects.attempt_runner import recordable
from deedlog.effects.call_span import traced
from deedlog.effects.caller import Outcome
from deedlog.effects.declaration import BoundCall, Declaration, Effect, declaration_of
from deedlog.effects.remote_caller import LOOKUP_LIFETIME
from deedlog.events import values
from deedlog.events.callbacks import (
    is_cancellation,
    refuse_if_only_reading,
    refuse_inside_event_loop,
    resolve,
    stop_if_cancelled,
)
from deedlog.events.errors import DeedlogError, EffectForbidden, Erased, InvalidInput, ProviderUnavailable
from deedlog.events.provider import Receipt, look_up
from deedlog.events.values import describe
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import RunState
from deedlog.service import operations, requests
from deedlog.service.operations import Operation
from deedlog.service.problems import ServiceError, error_of
from deedlog.service.responses import LoggedEvent, Next, RunDetail
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Secrets


class RemoteCall:
    """One call of an effect through the service. The function runs in this process, and only on a go-ahead."""

    def __init__(self, transport: Transport, tenant: Callable[[], str], effect: Declaration, bound: BoundCall) -> None:
        self._transport, self._tenant, self._effect, self._bound = transport, tenant, effect, bound

    def make(self, run: str, in_run: requests.InRun) -> Outcome:
        body, lookup = self._request_body(in_run), None
        deadline = time.monotonic() + self._effect.wait.total_seconds()
        while True:
            stop_if_cancelled()
            request = replace(body, lookup=lookup, nonce=os.urandom(16).hex())
            instruction = self._transport.call(operations.CALL_EFFECT, run, body=request)
            lookup = None
            match instruction:
                case Next(next="done"):
                    status = instruction.status or "succeeded"
                    return self._outcome(instruction.result, instruction.edits, status, is_replayed=True)
                case Next(next="perform", attempt=int(attempt)):
                    return self._perform(attempt, instruction)
                case Next(next="lookup", ticket=str(ticket)):
                    lookup = self._look_up_in_time(ticket, instruction.edits)
                case Next(next="report", attempt=int(attempt)):
                    self._report(attempt, "not_performed", error="The go-ahead did not reach its caller.")
                case Next(next="wait", why=why) if why is not None:
                    error, left = error_of(why), deadline - time.monotonic()
                    pause = _POLL_S if why.title == "EffectInProgress" else why.retry_after
                    if pause is None or pause >= left:
                        raise error
                    time.sleep(pause)
                case _:
                    raise ServiceError("The service's instruction cannot be understood. Nothing was performed.")

    def _request_body(self, in_run: requests.InRun) -> requests.Call:
        effect, bound, provider = self._effect, self._bound, self._effect.provider
        return requests.Call(
            **asdict(in_run),
            key=bound.key,
            tool=effect.name,
            provider=requests.ProviderTerms(
                name=provider.name,
                has_lookup=provider.lookup is not None,
                key_lifetime=None if provider.key_lifetime is None else requests.seconds(provider.key_lifetime),
                settle=requests.seconds(provider.settle),
                proves_absence=provider.proves_absence,
            ),
            arguments=bound.arguments,
            approval=bound.needs_approval,
            approval_lifetime=None if effect.approval_lifetime is None else requests.seconds(effect.approval_lifetime),
            record=bound.record,
            attempt_lease=requests.seconds(effect.lease),
            rule=bound.rule,
            exclude_requester=bound.excludes_requester,
            caps=effect.caps,
            money=bound.money,
            undo=effect.spec.undo,
            undoes=bound.undoes,
            only_resolves=bound.only_resolves,
        )

    def _look_up_in_time(self, ticket: str, edits: dict[str, Any]) -> requests.LookedUp:
        started, most_s = time.monotonic(), LOOKUP_LIFETIME.total_seconds()
        found = self._look_up(ticket, edits)
        if time.monotonic() - started >= most_s:  # The service would ask again, for ever.
            raise ProviderUnavailable(
                f"The lookup of {self._effect.provider.name!r} took over {most_s:g} s, so its answer is too old to "
                "act on. This call performed nothing; call again later."
            )
        return found

    def _look_up(self, ticket: str, edits: dict[str, Any]) -> requests.LookedUp:
        try:
            found = look_up(self._effect.provider, self._tenant(), self._bound.key, self._bound.lookup_arguments(edits))
        except ProviderUnavailable as error:
            return requests.LookedUp(ticket=ticket, receipts=(), error=describe(error.__cause__ or error))
        receipts = map(found_receipt, found)
        return requests.LookedUp(ticket=ticket, receipts=tuple(receipts))

    def _perform(self, attempt: int, go_ahead: Next) -> Outcome:
        try:
            called = self._effect.invoke(self._bound, go_ahead.edits, go_ahead.provider_key, go_ahead.is_corrected)
            result, is_pending = recordable(resolve(called, shielded=True))
        except BaseException as error:
            performed = self._after_error(error, attempt)
            return self._outcome(performed.result, go_ahead.edits, performed.status)
        state = self._report(attempt, status := "pending" if is_pending else "succeeded", result=result)
        # The first result stands. If ours is that one, its caller gets it as the function gave it, unmasked.
        if state is not None and state.performed_seq != state.seqs[-1] and state.is_performed_as(attempt):
            result, status = state.result, state.status
        return self._outcome(result, go_ahead.edits, status)

    def _outcome(self, result: Any, edits: dict[str, Any], status: str, *, is_replayed: bool = False) -> Outcome:
        return Outcome(result=result, key=self._bound.key, is_replayed=is_replayed, edits=edits, status=status)

    def _after_error(self, error: BaseException, attempt: int) -> EffectState:
        if is_cancellation(error):
            # A thread that the task was waiting for may live on and pay, and a report would say that nothing can.
            raise error
        failure = self._effect.certain_failure(error, self._bound.key)
        if not isinstance(error, Exception):
            with suppress(DeedlogError):
                self._report(attempt, "unknown", error=describe(error))
            raise error
        state = self._report(attempt, "not_performed" if failure else "unknown", error=describe(error))
        if state and state.is_performed_as(attempt):
            return state
        if failure and not (state and state.doubts):
            failure.key = self._bound.key
            raise failure
        raise self._effect.unknown(
            self._bound.key, f"raised {describe(error)}, and may or may not have happened"
        ) from error

    def _report(
        self, attempt: int, outcome: Any, *, result: Any = None, error: str | None = None
    ) -> EffectState | None:
        """None if the effect has been erased meanwhile."""
        body = requests.Outcome(outcome=outcome, result=result, error=error)
        try:
            return self._transport.call(operations.REPORT_OUTCOME, self._bound.key, attempt, body=body)
        except Erased:
            return None
        except DeedlogError as failure:
            raise self._effect.unknown(
                self._bound.key, f"was begun, but its outcome could not be recorded ({failure})"
            ) from failure


def found_receipt(receipt: Receipt) -> requests.FoundReceipt:
    return requests.FoundReceipt(
        id=receipt.id, arguments=receipt.arguments, result=receipt.result, status=receipt.status
    )


def _masked(value: Any) -> Any:
    """By the default policy, since only the service knows its own."""
    return Masker(Secrets()).mask(value)[0]


_POLL_S = 0.1


class Run:
    """As `deedlog.Run`, through the service."""

    def __init__(self, transport: Transport, tenant: Callable[[], str], id: str, in_run: requests.InRun) -> None:
        self.id = id
        self._transport, self._tenant, self._in_run = transport, tenant, in_run
        self._own = transport.within(id, user=in_run.user)
        self._owner = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"
        self._called: dict[Declaration, None] = {}

    def call(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Any:
        """Perform the effect in this process, unless it has been performed; either way, return its result."""
        return self.perform(effect, *args, **kwargs).result

    def perform(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Outcome:
        """As `call`, but it also says whether the result is replayed, and what an approver has edited."""
        self._refuse_unless_acting()
        if not isinstance(effect, Effect):
            raise InvalidInput("run.call takes a function declared with @deedlog.effect. For others, use run.step.")
        self._called[declared := declaration_of(effect)] = None
        return self._call(declared, declared.bind(args, kwargs))

    def undo(self, *effects: Effect, reason: str | None = None) -> UndoReport:
        """Compensate the run's effects in this process, newest first and each at most once."""
        self._refuse_unless_acting()
        known, body = (
            [*self._called, *undo.declarations_of(effects)],
            requests.Undo(**asdict(self._in_run), reason=reason),
        )
        return undo.undo(lambda: self._post(operations.UNDO_RUN, body), self._call, known)

    def withdraw(self, key: str, *, reason: str | None = None) -> bool:
        body = requests.Withdraw(**asdict(self._in_run), key=key, reason=reason)
        return bool(self._post(operations.WITHDRAW_APPROVAL, body).value)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and record its result, or return the one recorded under `name`. No error is recorded."""
        values.check({"args": args, "kwargs": kwargs}, "step")
        body = requests.Step(**asdict(self._in_run), step=name, args=args, kwargs=kwargs)
        if (found := self._post(operations.RECORD_STEP, body)).done:
            return found.result
        result = values.snapshot(resolve(function(*args, **kwargs)), f"The result of step {name!r}")
        return self._post(operations.RECORD_STEP, replace(body, result=result)).result

    def checkpoint(self, state: Any, *, key: str | None = None) -> int:
        values.check(state, "state")
        return self._post(operations.SAVE_CHECKPOINT, requests.Checkpoint(**asdict(self._in_run), state=state), key).seq

    def resume(self, at: int | None = None) -> Any:
        return self._post(operations.RESUME_RUN, requests.Resume(**asdict(self._in_run), at=at)).value

    def lease(self, owner: str | None = None, *, duration: timedelta = timedelta(seconds=60)) -> None:
        body = requests.TakeLease(
            **asdict(self._in_run), owner=owner or self._owner, duration=requests.seconds(duration)
        )
        self._in_run = replace(self._in_run, lease=self._post(operations.TAKE_LEASE, body).lease)

    def release(self) -> None:
        self._post(operations.RELEASE_LEASE, self._in_run)
        self._in_run = replace(self._in_run, lease=None)

    def complete(self, result: Any = None) -> None:
        values.check(result, "result")
        self._post(operations.END_RUN, requests.End(**asdict(self._in_run), status="completed", result=result))

    def fail(self, reason: str | None = None) -> None:
        self._post(operations.END_RUN, requests.End(**asdict(self._in_run), status="failed", reason=reason))

    def cancel(self, reason: str | None = None) -> None:
        self._post(operations.END_RUN, requests.End(**asdict(self._in_run), status="cancelled", reason=reason))

    def state(self) -> RunState | None:
        return found.state if (found := self._detail()) else None

    def steps(self) -> dict[str, Any]:
        return found.steps if (found := self._detail(unsealed=True)) else {}

    def effects(self) -> list[EffectState]:
        return found.effects if (found := self._detail()) else []

    def last_checkpoint(self) -> Any:
        return found.checkpoint if (found := self._detail(unsealed=True)) else None

    def result(self) -> Any:
        return found.result if (found := self._detail(unsealed=True)) else None

    def timeline(self) -> list[LoggedEvent]:
        return self._own.find(operations.GET_TIMELINE) or []

    def _refuse_unless_acting(self) -> None:
        refuse_if_only_reading()
        if self._transport.offset is not None:
            raise EffectForbidden("An effect cannot be called from a replay. Nothing was performed.")

    def _call(self, declared: Declaration, bound: BoundCall) -> Outcome:
        if declared.is_async and not bound.only_resolves:
            refuse_inside_event_loop()
        call = partial(RemoteCall(self._transport, self._tenant, declared, bound).make, self.id, self._in_run)
        return traced(call, declared, bound, conversation=self._in_run.conversation, masked=_masked)

    def _detail(self, **query: bool) -> RunDetail | None:
        return self._own.find(operations.GET_RUN, query=query)

    def _post(self, operation: Operation[T], body: requests.InRun, key: str | None = None) -> T:
        return self._transport.call(operation, self.id, body=body, key=key)


class AsyncRun(HandleTwin[Run]):
    """`Run` for asyncio."""

    call = offload(Run.call, calls_users_code=True)
    perform = offload(Run.perform, calls_users_code=True)
    undo = offload(Run.undo, calls_users_code=True)
    withdraw = offload(Run.withdraw)
    step = offload(Run.step, calls_users_code=True)
    checkpoint = offload(Run.checkpoint)
    resume = offload(Run.resume)
    lease = offload(Run.lease)
    release = offload(Run.release)
    complete = offload(Run.complete)
    fail = offload(Run.fail)
    cancel = offload(Run.cancel)
    state = offload(Run.state)
    steps = offload(Run.steps)
    effects = offload(Run.effects)
    last_checkpoint = offload(Run.last_checkpoint)
    result = offload(Run.result)
    timeline = offload(Run.timeline)
