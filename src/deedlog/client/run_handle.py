"""X"""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict, replace

from deedlog.client.transport import T, Transport, path
from deedlog.effects.declaration import BoundCall, Declaration, Effect, declaration_of
from deedlog.effects.remote_caller import LOOKUP_LIFETIME
from deedlog.events import values
from deedlog.events.callbacks import is_cancellation, refuse_if_only_reading, refuse_inside_event_loop, resolve
from deedlog.events.errors import DeedlogError, EffectForbidden, Erased, InvalidInput, NotPerformed, ProviderUnavailable
from deedlog.events.provider import look_up
from deedlog.events.values import describe, to_json
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import RunState
from deedlog.service import requests
from deedlog.service.problems import ServiceError, error_of
from deedlog.service.responses import Done, Leased, Next, RunDetail, Saved, StepResult

# --- The effect protocol from the agent's side. The function runs here, and only on a go-ahead.

_POLL_S = 0.1


class RemoteCall:
    def __init__(self, transport: Transport, tenant: Callable[[], str], effect: Declaration, bound: BoundCall) -> None:
        self._transport, self._tenant, self._effect, self._bound = transport, tenant, effect, bound

    def make(self, run: str, in_run: requests.InRun) -> Any:
        asked, lookup = self._asked(in_run), None
        deadline = time.monotonic() + self._effect.wait.total_seconds()
        while True:
            request = replace(asked, lookup=lookup, nonce=os.urandom(16).hex())
            told = self._transport.write(Next, "POST", path("runs", run, "calls"), request)
            lookup = None
            match told:
                case Next(next="done"):
                    return told.result
                case Next(next="perform", attempt=int(attempt)):
                    return self._perform(attempt, told.provider_key)
                case Next(next="lookup", ticket=str(ticket)):
                    lookup = self._look_up_in_time(ticket)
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

    def _asked(self, in_run: requests.InRun) -> requests.Call:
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
            ),
            arguments=bound.arguments,
            approval=bound.needs_approval,
            approval_lifetime=None if effect.approval_lifetime is None else requests.seconds(effect.approval_lifetime),
            record=bound.record,
            attempt_lease=requests.seconds(effect.lease),
        )

    def _look_up_in_time(self, ticket: str) -> requests.LookedUp:
        started, most_s = time.monotonic(), LOOKUP_LIFETIME.total_seconds()
        found = self._look_up(ticket)
        if time.monotonic() - started >= most_s:  # The service would ask again, for ever.
            raise ProviderUnavailable(
                f"The lookup of {self._effect.provider.name!r} took over {most_s:g} s, so its answer is too old to "
                "act on. This call performed nothing; call again later."
            )
        return found

    def _look_up(self, ticket: str) -> requests.LookedUp:
        try:
            found = look_up(self._effect.provider, self._tenant(), self._bound.key)
        except ProviderUnavailable as error:
            return requests.LookedUp(ticket=ticket, receipts=(), error=describe(error.__cause__ or error))
        receipts = (requests.FoundReceipt(id=each.id, arguments=each.arguments, result=each.result) for each in found)
        return requests.LookedUp(ticket=ticket, receipts=tuple(receipts))

    def _perform(self, attempt: int, provider_key: str) -> Any:
        try:
            result = to_json(resolve(self._effect.invoke(self._bound.arguments, provider_key), shielded=True))
        except BaseException as error:
            return self._after_error(error, attempt)
        state = self._report(attempt, "succeeded", result=result)
        # The first result stands. If ours is that one, its caller gets it as the function gave it, unmasked.
        return result if state is None or state.performed_seq == state.seqs[-1] else state.result

    def _after_error(self, error: BaseException, attempt: int) -> Any:
        if is_cancellation(error):
            # A thread that the task was waiting for may live on and pay, and a report would say that nothing can.
            raise error
        is_certain = isinstance(error, NotPerformed) and error.key in (None, self._bound.key)
        if not isinstance(error, Exception):
            with suppress(DeedlogError):
                self._report(attempt, "unknown", error=describe(error))
            raise error
        state = self._report(attempt, "not_performed" if is_certain else "unknown", error=describe(error))
        if state and state.status == "succeeded":
            return state.result
        if isinstance(error, NotPerformed) and is_certain and not (state and state.doubts):
            error.key = self._bound.key
            raise error
        raise self._effect.unknown(
            self._bound.key, f"raised {describe(error)}, and may or may not have happened"
        ) from error

    def _report(
        self, attempt: int, outcome: Any, *, result: Any = None, error: str | None = None
    ) -> EffectState | None:
        """None if the effect has been erased meanwhile."""
        route, told = (
            path("effects", self._bound.key, "attempts", attempt),
            requests.Outcome(outcome=outcome, result=result, error=error),
        )
        try:
            return self._transport.write(EffectState, "PUT", route, told)
        except Erased:
            return None
        except DeedlogError as failure:
            raise self._effect.unknown(
                self._bound.key, f"was begun, but its outcome could not be recorded ({failure})"
            ) from failure


class Run:
    """As `deedlog.Run`, through the service."""

    def __init__(self, transport: Transport, tenant: Callable[[], str], id: str, in_run: requests.InRun) -> None:
        self.id = id
        self._transport, self._tenant, self._in_run = transport, tenant, in_run
        self._route = path("runs", id)
        self._owner = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"

    def call(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Any:
        """Perform the effect in this process, unless it has been performed; either way, return its result."""
        refuse_if_only_reading()
        if self._transport.offset is not None:
            raise EffectForbidden("An effect cannot be called from a replay. Nothing was performed.")
        if not isinstance(effect, Effect):
            raise InvalidInput("run.call takes a function declared with @deedlog.effect. For others, use run.step.")
        if (declared := declaration_of(effect)).is_async:
            refuse_inside_event_loop()
        return RemoteCall(self._transport, self._tenant, declared, declared.bind(args, kwargs)).make(
            self.id, self._in_run
        )

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and record its result, or return the result that is recorded under `name`."""
        values.check({"args": args, "kwargs": kwargs}, "step")
        asked = requests.Step(**asdict(self._in_run), step=name, args=args, kwargs=kwargs)
        if (found := self._post(StepResult, "steps", asked)).done:
            return found.result
        result = values.snapshot(resolve(function(*args, **kwargs)), f"The result of step {name!r}")
        return self._post(StepResult, "steps", replace(asked, result=result)).result

    def checkpoint(self, state: Any, *, key: str | None = None) -> int:
        values.check(state, "state")
        return self._post(Saved, "checkpoints", requests.Checkpoint(**asdict(self._in_run), state=state), key).seq

    def lease(self, owner: str | None = None, *, duration: timedelta = timedelta(seconds=60)) -> None:
        asked = requests.TakeLease(
            **asdict(self._in_run), owner=owner or self._owner, duration=requests.seconds(duration)
        )
        self._in_run = replace(self._in_run, lease=self._post(Leased, "lease", asked).lease)

    def release(self) -> None:
        self._post(Done, "release", self._in_run)
        self._in_run = replace(self._in_run, lease=None)

    def complete(self, result: Any = None) -> None:
        values.check(result, "result")
        self._post(Done, "end", requests.End(**asdict(self._in_run), status="completed", result=result))

    def fail(self, reason: str | None = None) -> None:
        self._post(Done, "end", requests.End(**asdict(self._in_run), status="failed", reason=reason))

    def cancel(self, reason: str | None = None) -> None:
        self._post(Done, "end", requests.End(**asdict(self._in_run), status="cancelled", reason=reason))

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

    def _detail(self, **query: bool) -> RunDetail | None:
        return self._transport.of_user(self._in_run.user).find(RunDetail, self._route, query)

    def _post(self, kind: type[T], action: str, body: requests.InRun, key: str | None = None) -> T:
        return self._transport.write(kind, "POST", f"{self._route}/{action}", body, key)
