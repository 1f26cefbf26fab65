"""Adapters that put deedlog under other libraries. Each imports its library, so import only the one that you need."""

from typing import TypeAlias

from deedlog.aio import Memory as AsyncMemory
from deedlog.events.errors import InvalidInput
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of

AnyMemory: TypeAlias = Memory | AsyncMemory


def blocking(mem: AnyMemory) -> Memory:
    """The blocking interface to a memory of either kind."""
    if not isinstance(mem, Memory | AsyncMemory):
        raise InvalidInput(f"An adapter takes what deedlog.open or deedlog.aio.open gives, not {type(mem).__name__}.")
    return mem if isinstance(mem, Memory) else Memory(runtime_of(mem))
