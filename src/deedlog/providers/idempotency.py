"""The idempotency keys that one effect uses at an API which stores refusals as well as successes.

Such an API repeats a refusal for as long as it keeps the key, and rejects corrected arguments under it. So an effect
has a fixed series of keys, and every attempt starts with the first. It moves on only from a key that can never perform
the effect: the API has said that it holds an answer there, and that answer is a refusal. An attempt whose outcome is
unknown has therefore stopped at some key, and a retry stops at the same one.

That holds while the API keeps the earlier keys. deedlog counts a provider's `key_lifetime` from an effect's first
attempt, and does not retry an unknown outcome after it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import TypeVar
from urllib.parse import quote

from deedlog.events.errors import DeedlogError, NotPerformed

T = TypeVar("T")

_REPLAY_HEADERS = ("idempotent-replayed", "idempotency-replayed")
_MOST_KEYS = 25
_LONGEST_KEY = 250  # With its number it fits the usual limit of 255.


class RefusalReplayed(DeedlogError):
    """The API has repeated a refusal that it stored under this key, and has not looked at the request anew."""


class KeyTaken(DeedlogError):
    """The API has stored the answer to other arguments under this key. It does not say what that answer was."""


def send_once(key: str, send: Callable[[str], T], *, is_corrected: bool) -> T:
    """Call `send` with the first of an effect's keys that holds no earlier refusal.

    `is_corrected` is the log's word that other arguments were tried under `key`, and came to nothing.
    """
    first = quote(key, safe=":/@")  # A header holds only ASCII. This also escapes "#", so no two series meet.
    first = first if len(first) <= _LONGEST_KEY else sha256(first.encode()).hexdigest()
    last: DeedlogError | None = None
    for number in range(1, _MOST_KEYS + 1):
        try:
            return send(first if number == 1 else f"{first}#{number}")
        except RefusalReplayed as error:
            last = error
        except KeyTaken as error:
            if not is_corrected:
                raise KeyTaken(
                    f"The provider has seen this key with other arguments, which this log does not know of. {error}"
                ) from error
            last = error
    raise NotPerformed(f"It has been refused {_MOST_KEYS} times, and must wait for those keys to expire. {last}")


def is_replay(headers: Mapping[str, str]) -> bool:
    return any(name.lower() in _REPLAY_HEADERS and value.lower() == "true" for name, value in headers.items())


def with_key_parameters(parameters: Iterable[inspect.Parameter]) -> inspect.Signature:
    """The signature of an effect that takes these parameters, and asks deedlog for what `send_once` needs."""
    own = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in ("key", "is_corrected")]
    given = [each for each in parameters if each.name != "key"]
    return inspect.Signature(sorted([*given, *own], key=lambda each: each.kind))
