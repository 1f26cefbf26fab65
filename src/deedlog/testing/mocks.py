"""Lets a mock that is an ordinary Python object outlive the worker that changed it.

A worker is killed only at a boundary, and writes out the mocks' state just before. Its parent puts that state into
its own copies, in place, so bound methods and globals still see it; the next worker inherits it by `fork`.
Objects are matched by `id`, which a fork preserves.
"""

import io
import logging
import pickle
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from inspect import isroutine
from pathlib import PurePath
from types import MemberDescriptorType, ModuleType
from typing import Any
from uuid import UUID

from msgspec import Struct

from deedlog.effects.declaration import Effect
from deedlog.events.errors import InvalidInput
from deedlog.events.provider import Provider
from deedlog.events.values import describe
from deedlog.reconciler.mirror import Mirror

_VALUES = (str, bytes, int, float, type(None), Decimal, date, timedelta, UUID, PurePath, Struct)
_STATELESS = (type, ModuleType, Enum, logging.Logger, Provider, Mirror, Effect)
_CONTAINERS = (dict, list, set, deque)


class MockState:
    """Carries the state of mock objects from a worker to its parent. Create it before the fork."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._known: dict[int, Any] = {}
        self._holders: list[Any] = []
        pending = list(roots)
        for root in pending:
            if not _holds_state(root):
                raise InvalidInput(
                    f"mocks takes the objects, dicts and lists that hold state, not a {type(root).__name__}."
                )
        while pending:
            pending += self._register(pending.pop())

    def dump(self) -> bytes:
        buffer = io.BytesIO()
        known = self._known

        class Pickler(pickle.Pickler):
            """Refers to known objects by `id`, instead of copying them."""

            def persistent_id(self, value: Any) -> int | None:
                is_local_class = isinstance(value, type) and "<locals>" in value.__qualname__
                return id(value) if id(value) in known or is_local_class else None

        try:
            with warnings.catch_warnings(action="ignore"):
                Pickler(buffer).dump([(each, _items(each), _fields(each)) for each in self._holders])
        except Exception as error:
            raise InvalidInput(
                f"A mock has gained something that cannot be carried out of a killed process ({describe(error)}). "
                "Keep plain data in it, or keep its state in a file and give reset=."
            ) from error
        return buffer.getvalue()

    def load(self, state: bytes) -> None:
        known = self._known

        class Unpickler(pickle.Unpickler):
            """Turns each `id` back into this process's own object."""

            def persistent_load(self, address: Any) -> Any:
                return known[address] if address in known else _class_at(address)

        for holder, items, fields in Unpickler(io.BytesIO(state)).load():
            if items is not None:
                holder.clear()
                holder.extend(items) if isinstance(holder, list | deque) else holder.update(items)
            for name in _fields(holder).keys() - fields.keys():
                object.__delattr__(holder, name)
            for name, value in fields.items():
                object.__setattr__(holder, name, value)

    def _register(self, value: Any) -> Iterable[object]:
        """Note an object's identity, and return the objects that it refers to."""
        if id(value) in self._known or (isinstance(value, _VALUES) and not isinstance(value, Enum)):
            return ()
        if isinstance(value, tuple | frozenset):
            return value
        if _holds_state(value):
            self._known[id(value)] = value
            self._holders.append(value)
            items = _items(value) or ()
            return [*items, *(items.values() if isinstance(items, dict) else ()), *_fields(value).values()]
        if isinstance(value, _STATELESS) or isroutine(value) or not _can_be_copied(value):
            self._known[id(value)] = value
        return ()


def _holds_state(value: object) -> bool:
    if isinstance(value, _VALUES + _STATELESS) or isroutine(value):
        return False
    return isinstance(value, _CONTAINERS) or hasattr(value, "__dict__") or any(_slots(value))


def _items(value: object) -> dict[Any, Any] | list[Any] | None:
    return dict(value) if isinstance(value, dict) else list(value) if isinstance(value, _CONTAINERS) else None


def _fields(value: object) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _slots(value) if hasattr(value, name)} | getattr(
        value, "__dict__", {}
    )


def _slots(value: object) -> Iterator[str]:
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            yield from (name for name, member in vars(kind).items() if isinstance(member, MemberDescriptorType))


def _can_be_copied(value: object) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            pickle.dumps(value)
    except Exception:
        return False
    return True


def _class_at(address: int) -> type:
    """Find a class by its `id`. pickle cannot find a class by name if it was defined inside a test."""
    pending, seen = [object], set[int]()
    while pending:
        if id(kind := pending.pop()) == address:
            return kind
        if id(kind) not in seen:
            seen.add(id(kind))
            pending += type.__subclasses__(kind)
    raise InvalidInput(
        "A mock holds an object of a class that the workflow defined. Define the class outside the workflow."
    )
