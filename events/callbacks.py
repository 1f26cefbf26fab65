"""Calling users' functions, sync or async, and keeping those that only read from starting an effect."""

import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from deedlog.events.errors import EffectForbidden, InvalidInput

# --- Lets blocking code call users' functions without caring whether they are async.
#
# There is one implementation of each protocol, and it blocks. `deedlog.aio` runs it on a thread and
# sets `awaiter`, which sends awaitables back to the caller's event loop.


class Awaiter(Protocol):
    def wait_for(self, awaitable: Awaitable[Any], *, shielded: bool) -> Any: ...

    def raise_if_cancelled(self) -> None: ...


awaiter: ContextVar[Awaiter | None] = ContextVar("deedlog_awaiter", default=None)


def stop_if_cancelled() -> None:
    """A thread cannot be cancelled, so it has to ask before it starts anything new."""
    if bridge := awaiter.get():
        bridge.raise_if_cancelled()


def resolve(value: Any, *, shielded: bool = False) -> Any:
    """The value itself or, if it is awaitable, its result. A shielded one outlives its caller's cancellation."""
    if not isinstance(value, Awaitable):
        return value
    refuse_inside_event_loop()
    if bridge := awaiter.get():
        return bridge.wait_for(value, shielded=shielded)

    import asyncio  # Slow to import, and most programs never get here.

    async def wait() -> Any:
        return await value

    return asyncio.run(wait())


def refuse_inside_event_loop() -> None:
    if (asyncio := sys.modules.get("asyncio")) is None:
        return
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise InvalidInput(
        "An async function cannot be awaited by a blocking call inside an event loop. "
        "Open the store with deedlog.aio.open."
    )


def is_cancellation(error: BaseException) -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


# --- Reading never acts: users' code that deedlog calls while reading cannot start an effect.

_activity: ContextVar[str | None] = ContextVar("deedlog_only_reading", default=None)


@contextmanager
def only_reading(activity: str) -> Iterator[None]:
    token = _activity.set(activity)
    try:
        yield
    finally:
        _activity.reset(token)


def refuse_if_only_reading() -> None:
    if activity := _activity.get():
        raise EffectForbidden(f"An effect cannot be called from {activity}. Nothing was performed.")
