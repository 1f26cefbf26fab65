"""Async twins of blocking methods, with their signatures and docstrings."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from deedlog.aio.bridge import on_own_thread

Blocking = TypeVar("Blocking")
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Opened = TypeVar("Opened", bound=AbstractAsyncContextManager[Any])


class Twin(Generic[Blocking]):
    _blocking: Blocking


def offload(
    method: Callable[Concatenate[Blocking, Parameters], Result], *, calls_users_code: bool = False
) -> Callable[Concatenate[Any, Parameters], Coroutine[Any, Any, Result]]:
    async def twin(self: Twin[Blocking], /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        work = functools.partial(method, self._blocking, *args, **kwargs)
        return await (on_own_thread(work) if calls_users_code else asyncio.to_thread(work))

    functools.update_wrapper(twin, method)
    return twin


class Opening(Generic[Opened]):
    """Await it, or use it in `async with`."""

    def __init__(self, open_it: Callable[[], Opened]) -> None:
        self._open_it = open_it

    async def __aenter__(self) -> Opened:
        self._opened = await asyncio.to_thread(self._open_it)
        return self._opened

    async def __aexit__(self, *details: Any) -> None:
        await self._opened.__aexit__(*details)

    def __await__(self) -> Generator[Any, None, Opened]:
        return self.__aenter__().__await__()
