"""Writing to the log from the SDK's event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from agents.memory import await_session_mutation

T = TypeVar("T")


async def write(work: Callable[..., T], *args: Any) -> T:
    """Write on a worker thread. The SDK expects a cancelled write to be over before the cancellation reaches it."""
    return await await_session_mutation(asyncio.to_thread(work, *args))
