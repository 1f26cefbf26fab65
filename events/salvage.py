"""Recording what an outside system answered, which is too late to refuse."""

import math
from typing import Any

import msgspec

from deedlog.events import values
from deedlog.events.limits import MAX_NOTE_CHARS


def salvage(value: object) -> Any:
    """The nearest JSON value. Decimals, dates, dataclasses and models convert; the rest is described."""
    try:
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=_plain)
        return values.snapshot(_finite(plain), "It")
    except Exception as error:
        return {"unrecordable": type(value).__name__, "because": describe(error)}


def describe(error: BaseException) -> str:
    text = str(error)
    return (f"{type(error).__name__}: {text}" if text else type(error).__name__)[:MAX_NOTE_CHARS]


def _plain(value: object) -> object:
    for kind in (str, int, float):
        if isinstance(value, kind):
            return values.decode(values.encode(value))
    for method in ("model_dump", "to_dict"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    return repr(value)


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
