"""Adapters take either kind of memory."""

from typing import TypeAlias

from deedlog.aio import Memory as AsyncMemory
from deedlog.events.errors import InvalidInput
from deedlog.memory.memory import Memory

AnyMemory: TypeAlias = Memory | AsyncMemory


def blocking(mem: AnyMemory) -> Memory:
    if not isinstance(mem, Memory | AsyncMemory):
        raise InvalidInput(f"An adapter takes what deedlog.open or deedlog.aio.open gives, not {type(mem).__name__}.")
    return mem if isinstance(mem, Memory) else mem._blocking
