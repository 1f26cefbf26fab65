"""Async twins of blocking methods, with their signatures and docstrings."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from deedlog.aio.bridge import on_own_thread

Blocking = TypeVar("Blocking")
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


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
