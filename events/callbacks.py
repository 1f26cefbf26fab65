"""Calling users' functions, whether they are async or not, and keeping those that only read from starting an effect.

deedlog's own code is written once, and blocks. `deedlog.aio` runs it on a thread and sets `awaiter`, which sends any
awaitable that a user's function returns back to the caller's event loop.
"""

import sys
from collections.abc import AsyncIterable, Awaitable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from deedlog.events.errors import EffectForbidden, InvalidInput

_activity: ContextVar[str | None] = ContextVar("deedlog_only_reading", default=None)


class Awaiter(Protocol):
    """The event loop of an async caller, as a blocking thread sees it."""

    def wait_for(self, awaitable: Awaitable[Any], *, shielded: bool) -> Any: ...

    def raise_if_cancelled(self) -> None: ...


awaiter: ContextVar[Awaiter | None] = ContextVar("deedlog_awaiter", default=None)


def stop_if_cancelled() -> None:
    """Raise if the async caller was cancelled. A thread cannot be cancelled, so it asks before each new step."""
    if bridge := awaiter.get():
        bridge.raise_if_cancelled()


def resolve(value: Any, *, shielded: bool = False) -> Any:
    """The value itself or, if it is awaitable, its result. A shielded one outlives its caller's cancellation."""
    if not isinstance(value, Awaitable):
        return value
    refuse_inside_event_loop()
    if bridge := awaiter.get():
        return bridge.wait_for(_to_its_end(value), shielded=shielded)

    import asyncio  # Slow to import, and most programs never get here.

    return asyncio.run(_to_its_end(value))


async def _to_its_end(awaitable: Awaitable[Any]) -> Any:
    """An async function that returns another's coroutine without awaiting it has not done its work yet."""
    result = await awaitable
    while isinstance(result, Coroutine):
        result = await result
    return result


async def drained(items: AsyncIterable[Any]) -> list[Any]:
    """All the items of an async iterable, as one awaitable for `resolve`."""
    return [item async for item in items]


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


@contextmanager
def only_reading(activity: str) -> Iterator[None]:
    """Forbid effects inside the block. `activity` names the user's code that runs there, for the error."""
    token = _activity.set(activity)
    try:
        yield
    finally:
        _activity.reset(token)


def refuse_if_only_reading() -> None:
    if activity := _activity.get():
        raise EffectForbidden(f"An effect cannot be called from {activity}. Nothing was performed.")
