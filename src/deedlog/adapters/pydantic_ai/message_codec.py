"""Pydantic AI's objects as JSON, and back exactly as they were.

Its own JSON forgets the types of what tools return: a model comes back as a dict, and bytes as text. So the places
where that happens are listed beside the JSON, each with its type. A type is only ever looked up among the modules
that the program has imported itself.
"""

import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import lru_cache, reduce
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter
from pydantic_core import to_json

from deedlog.events import messages, values
from deedlog.events.errors import InvalidInput
from deedlog.events.framework_events import TypeAt
from deedlog.events.messages import Message

BASE64 = ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

_PLAIN_MODULES = ("builtins", "datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")
_CONTAINERS = (list, tuple, set, frozenset)
_KEYS = "keys "  # Before the type of a dict's keys.
_NAMES = ("part_kind", "tool_name", "tool_call_id")
_UNRECORDED = "[This could not be recorded.]"

Path = list[int | str]  # Names of fields, and positions. A dict's keys are content, and so stay out of it.


def dump(adapter: TypeAdapter[Any], value: object, what: str) -> tuple[Any, list[TypeAt]]:
    """The JSON of a value, and the types that it loses. Raises InvalidInput unless `load` gives the same value."""
    try:
        data = adapter.dump_python(value, mode="json", warnings="error")
        values.check(data, what)
        types = [(path, _name_of(kind)) for path, kind in _differences(value, load(adapter, data, []), [])]
        lost = next(_differences(value, load(adapter, data, types), []), None) if types else None
    except InvalidInput:
        raise
    except Exception as error:
        raise _inexact(what, values.describe(error)[:300]) from error
    if lost:
        raise _inexact(what, f"its {'.'.join(map(str, lost[0]))} differs")
    return data, types


def load(adapter: TypeAdapter[Any], data: Any, types: list[TypeAt]) -> Any:
    value = adapter.validate_json(values.encode(data))
    for path, name in types:
        value = _with_type(value, path, name)
    return value


def for_record(message: ModelMessage) -> Message:
    """A message's JSON for people and recall. It never raises, since the agent has worked with the message."""
    try:
        data = ModelMessagesTypeAdapter.dump_python([message], mode="json", warnings=False, fallback=repr)[0]
        values.check(data, "message")
    except Exception:
        share = len(message.parts)
        return {"kind": message.kind, "run_id": message.run_id, "parts": [_outline(e, share) for e in message.parts]}
    return dict(data)


def _outline(part: object, share: int) -> Message:
    """A part's names and text, out of a message that is too large or has no form as JSON."""
    outline = {name: getattr(part, name) for name in _NAMES if hasattr(part, name)}
    content = getattr(part, "content", None)
    items = [content] if not isinstance(content, list) else content
    text = "\n".join(each if isinstance(each, str) else _UNRECORDED for each in items)
    most = 1_000_000 // share
    return dict(messages.well_formed(outline | {"content": text[:most] + _UNRECORDED * (len(text) > most)}))


def _inexact(what: str, why: str) -> InvalidInput:
    return InvalidInput(
        f"{what} would not be read back as it is ({why}). Nothing was written; have tools return JSON values, or "
        "Pydantic models and dataclasses that are defined at the top of a module."
    )


def _differences(given: Any, read: Any, path: Path) -> Iterator[tuple[Path, type | tuple[type]]]:
    """Where `read` differs, and the type that is due there, inner places first. A tuple has the type of the keys."""
    if is_dataclass(given) and _is_same_class(given, read):
        for each in fields(given):
            if each.compare:
                yield from _differences(getattr(given, each.name), getattr(read, each.name), [*path, each.name])
    elif type(given) is dict and type(read) is dict and len(given) == len(read):
        is_renamed = given.keys() != read.keys()
        for at, (key, other) in enumerate(zip(given, read, strict=True)):
            yield from _differences(given[key] if is_renamed else given[other], read[other], [*path, at])
        if is_renamed:
            yield path, (type(next(iter(given))),)
    elif type(given) in _CONTAINERS and type(read) in (list, tuple) and len(given) == len(read):
        for at, (one, other) in enumerate(zip(given, read, strict=True)):
            yield from _differences(one, other, [*path, at])
        if type(given) is not type(read):
            yield path, type(given)
    elif type(given) is not type(read) or given != read:
        yield path, type(given)


def _is_same_class(given: object, read: object) -> bool:
    """Pydantic AI narrows some of its own classes as it reads them, such as BinaryContent to BinaryImage."""
    return type(given) is type(read) or (isinstance(read, type(given)) and read.__module__.startswith("pydantic_ai."))


def _name_of(kind: type | tuple[type]) -> str:
    return _KEYS + _name_of(kind[0]) if isinstance(kind, tuple) else f"{kind.__module__}:{kind.__qualname__}"


def _with_type(value: Any, path: Path, name: str) -> Any:
    if not path:
        if name.startswith(_KEYS):
            return {_as_type(key, name.removeprefix(_KEYS)): item for key, item in value.items()}
        return _as_type(value, name)
    if isinstance(step := path[0], str):
        object.__setattr__(value, step, _with_type(getattr(value, step), path[1:], name))
    else:
        key = list(value)[step] if isinstance(value, dict) else step
        value[key] = _with_type(value[key], path[1:], name)
    return value


def _as_type(value: Any, name: str) -> Any:
    module, _, qualified = name.partition(":")
    kind: Any = reduce(lambda outer, part: getattr(outer, part, None), qualified.split("."), sys.modules.get(module))
    if not isinstance(kind, type) or not (
        module in _PLAIN_MODULES or is_dataclass(kind) or issubclass(kind, BaseModel | Enum)
    ):
        raise InvalidInput(
            f"A message holds a {name}, which is no Pydantic model, dataclass or enum at the top of a module that this "
            "program has imported. Nothing was read or written."
        )
    if kind in _CONTAINERS:
        return kind(value)
    return _adapter_of(kind).validate_json(to_json([value], bytes_mode="base64"), by_name=True)[0]


@lru_cache(256)
def _adapter_of(kind: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(list[kind], config=BASE64)
