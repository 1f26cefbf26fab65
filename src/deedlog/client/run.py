import os
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict, replace

from deedlog.client.calling import RemoteCall
from deedlog.client.transport import T, Transport, path
from deedlog.effects.declaration import Effect, declaration_of
from deedlog.events import values
from deedlog.events.callbacks import refuse_if_only_reading, refuse_inside_event_loop, resolve
from deedlog.events.errors import EffectForbidden, InvalidInput
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import RunState
from deedlog.service import requests
from deedlog.service.responses import Done, Leased, RunDetail, Saved, StepResult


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
