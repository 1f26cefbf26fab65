"""JSON values: what may be stored, how it is encoded, and its canonical form."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from deedlog.events.errors import InvalidInput, LimitExceeded
from deedlog.events.limits import MAX_DEPTH, MAX_INTEGER_BITS, MAX_NOTE_CHARS, MAX_VALUE_BYTES, MIB

T = TypeVar("T")

# A character takes at most 12 bytes (an escaped surrogate pair) and a float 24, counted as 2.
_WORST_BYTES_PER_UNIT = 13
_MASK = re.compile(rb"\[secret:[A-Za-z0-9_.-]{1,64}(?::[0-9a-f]{1,64})?\]")


class _Refusal(Exception):
    """Why a value cannot be stored. `path` gathers its place on the way out of the walk."""

    def __init__(self, problem: str, error: type[InvalidInput] = InvalidInput) -> None:
        self.problem = problem
        self.error = error
        self.path: list[object] = []


class _TooLarge(Exception):
    """Stops the walk over a value as soon as it is known to be past the limit."""


def check(value: object, what: str) -> None:
    """Refuse anything that would not come back from JSON as it went in, naming its path."""
    try:
        least_bytes = _measure(value, 0)
        if least_bytes * _WORST_BYTES_PER_UNIT > MAX_VALUE_BYTES < len(encode(value)):
            raise _TooLarge
    except _TooLarge:
        raise LimitExceeded(
            f"{what} is larger than {MAX_VALUE_BYTES // MIB} MiB as JSON. Nothing was written; "
            "keep large content elsewhere and store a reference to it."
        ) from None
    except _Refusal as refusal:
        steps = [_path_step(step) for step in reversed(refusal.path)]
        path = "".join(steps[:12]) + ("..." if len(steps) > 12 else "")
        raise refusal.error(f"{what}{path} {refusal.problem}. Nothing was written.") from None


def _path_step(step: object) -> str:
    return f".{step:.60}" if isinstance(step, str) and step.isidentifier() else f"[{step!r:.60}]"


def _measure(value: object, depth: int) -> int:
    """A lower bound on the encoded size, which also bounds the time that this walk can take."""
    if isinstance(value, str):
        return len(value) + 2
    if not isinstance(value, dict | list | tuple):
        return _measure_scalar(value)
    if depth >= MAX_DEPTH:
        raise _Refusal(f"is nested more than {MAX_DEPTH} deep, or contains itself", LimitExceeded)
    size = 1
    is_object = isinstance(value, dict)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if is_object:
            if not isinstance(key, str):
                raise _Refusal(f"has a key of type {type(key).__name__}; JSON keys are strings")
            size += len(key) + 3
        try:
            size += len(item) + 3 if type(item) is str else _measure(item, depth + 1) + 1
        except _Refusal as refusal:
            refusal.path.append(key)
            raise
        if size > MAX_VALUE_BYTES:
            raise _TooLarge
    return size


def _measure_scalar(value: object) -> int:
    if value is None:
        return 4
    if isinstance(value, int):
        if value.bit_length() > MAX_INTEGER_BITS:
            raise _Refusal(f"is an integer of more than {MAX_INTEGER_BITS:,} bits", LimitExceeded)
        return 1 + value.bit_length() // 4
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _Refusal(f"is {'NaN' if math.isnan(value) else 'infinite'}, which JSON cannot hold")
        return 3
    raise _Refusal(f"is of type {type(value).__name__}; convert it to a dict, list, string or number")


def _unsubclass(value: object) -> object:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=_unsubclass).encode


def encode(value: object) -> bytes:
    """Compact JSON, with keys in their given order."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        # Half an emoji has no UTF-8 form, but JSON's \u escapes keep it as given.
        text = json.dumps(msgspec.to_builtins(value, enc_hook=_unsubclass), separators=(",", ":"), ensure_ascii=False)
        return text.encode(errors="backslashreplace")


def decoder(kind: type[T] | Any) -> Callable[[bytes], T]:
    """The inverse of `encode`, for one type. It raises ValueError on anything else."""
    fast = msgspec.json.Decoder(kind).decode

    def decode(data: bytes) -> T:
        result: T
        try:
            result = fast(data)
        except msgspec.DecodeError:
            # msgspec refuses the escapes of lone surrogates.
            result = msgspec.convert(json.loads(data), kind)
        return result

    return decode


decode: Callable[[bytes], Any] = decoder(Any)


def snapshot(value: object, what: str) -> Any:
    """A checked copy of a value, exactly as it would be read back. The caller can no longer change it."""
    check(value, what)
    return decode(encode(value))


def normalised(value: Any) -> Any:
    """A value with its keys sorted and its whole floats made integers, since many JSON writers cannot tell 48.0 from
    48.
    """
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {key: normalised(item) for key, item in sorted(value.items())}
    if isinstance(value, list | tuple):
        return [normalised(item) for item in value]
    return value


def canonical(value: object) -> bytes:
    """One byte string per JSON value. Part of the stored format: see docs/reference/format.md."""
    return json.dumps(normalised(value), sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def holds_mask(value: object) -> bool:
    """Whether a secret has been masked somewhere in the value."""
    return _MASK.search(encode(value)) is not None


def between_masks(text: str) -> list[str]:
    """The pieces of text before, between and after its masks."""
    return re.split(_MASK.pattern.decode(), text)


def to_json(value: object) -> Any:
    """The nearest JSON value, for what an outside system answered. It never raises, since by then it is too late to
    refuse.

    Decimals, dates, dataclasses and models are converted, and anything else is described.
    """
    try:
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=_plain)
        return snapshot(_finite(plain), "It")
    except Exception as error:
        return {"unrecordable": type(value).__name__, "because": describe(error)}


def describe(error: BaseException) -> str:
    """An exception's type and message, cut to the length that can be stored."""
    text = str(error)
    return (f"{type(error).__name__}: {text}" if text else type(error).__name__)[:MAX_NOTE_CHARS]


def _plain(value: object) -> object:
    for kind in (str, int, float):
        if isinstance(value, kind):
            return decode(encode(value))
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
