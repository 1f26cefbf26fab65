"""What can be appended to a conversation, besides a bare message."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import values
from deedlog.events.clock import in_utc
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MAX_BATCH_EVENTS, check_batch_length
from deedlog.events.messages import Message
from deedlog.events.sdk_messages import AnyMessage, as_json

Place = Literal["start", "end"]


class NewMessage(Struct, frozen=True):
    """A message with when it was said, and with fields of your own that never reach a model."""

    message: Message
    time: datetime | None = None
    metadata: dict[str, Any] | None = None
    pin: Place | None = None


class NewNote(Struct, frozen=True):
    """Part of a conversation's history that is no message, such as a change of model."""

    data: dict[str, Any]
    time: datetime | None = None


Item = NewMessage | NewNote


def check_object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a dict, not {type(value).__name__}. Nothing was written.")
    values.check(value, what)
    return value


def check_message(given: AnyMessage, what: str) -> Message:
    return as_json(given, what)[0]


def check_place(place: object) -> None:
    if place not in ("start", "end"):
        raise InvalidInput(f"A pin goes at the 'start' or the 'end', not {place!r:.60}. Nothing was written.")


def checked(given: AnyMessage | Item, time: datetime | None, what: str) -> Item:
    """`time` is for an item that has none of its own."""
    if isinstance(given, (NewMessage, NewNote)) and given.time is not None:
        time = given.time
    time = None if time is None else in_utc(time)
    if isinstance(given, NewNote):
        return NewNote(check_object(given.data, what), time)
    if not isinstance(given, NewMessage):
        message, beside = as_json(given, what)
        return NewMessage(message, time, beside)
    if given.pin is not None:
        check_place(given.pin)
    message, beside = as_json(given.message, what)
    metadata = beside if given.metadata is None else check_object(given.metadata, f"{what}.metadata")
    return NewMessage(message, time, metadata, given.pin)


def all_checked(given: Iterable[AnyMessage | Item], time: datetime | None) -> list[Item]:
    if isinstance(given, dict | str) or hasattr(given, "model_dump") or not isinstance(given, Iterable):
        raise InvalidInput("extend takes a list of messages. Nothing was written; use append for one.")
    taken = list(islice(given, MAX_BATCH_EVENTS + 1))
    check_batch_length(len(taken))
    return [checked(each, time, f"messages[{index}]") for index, each in enumerate(taken)]
