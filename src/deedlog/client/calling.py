"""The effect protocol from the agent's side. The function runs here, and only on a go-ahead."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from deedlog.client.transport import Transport, path
from deedlog.effects.declaration import BoundCall, Declaration
from deedlog.effects.remote_caller import LOOKUP_LIFETIME
from deedlog.events.callbacks import is_cancellation, resolve
from deedlog.events.errors import DeedlogError, Erased, NotPerformed, ProviderUnavailable
from deedlog.events.provider import look_up
from deedlog.events.values import describe, to_json
from deedlog.projections.effect_state import EffectState
from deedlog.service import requests
from deedlog.service.problems import ServiceError, error_of
from deedlog.service.responses import Next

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
