"""Checking what is appended to a conversation: a message, an SDK's message object or a note.

The message objects of openai, anthropic, google-genai, LangChain and Pydantic AI each become the JSON that their own
package takes back. None of those packages is imported: an object is recognised by the module of its class.
"""

import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any, Literal, Protocol

from msgspec import Struct

from deedlog.events import messages, values
from deedlog.events.clock import in_utc
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MAX_BATCH_EVENTS, MAX_DEPTH, check_batch_length
from deedlog.events.message_types import ITEMS
from deedlog.events.messages import Message

_PACKAGES = ("openai.", "anthropic.", "google.genai.", "langchain_core.messages.", "pydantic_ai.messages.")

Place = Literal["start", "end"]


class _Model(Protocol):
    """An SDK's message object that is a Pydantic model."""

    def model_dump(self) -> dict[str, Any]: ...


class _WithParts(Protocol):
    """A message object of Pydantic AI."""

    @property
    def parts(self) -> Any: ...


AnyMessage = Message | _Model | _WithParts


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
    """One valid item to append, with `time` if it has none of its own. `what` names the argument in errors."""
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


def as_json(given: object, what: str) -> tuple[Message, dict[str, Any] | None]:
    """A checked message, and the fields of an SDK's object that no request may carry, such as its usage."""
    if isinstance(given, dict):
        try:
            values.check(given, what)
        except InvalidInput as error:
            if type(error) is not InvalidInput:
                raise
            # As in {"role": "assistant", "content": response.content}.
            values.check(dumped := _with_objects_dumped(given, what, set()), what)
            return dumped, None
        return given, None
    if (package := _package_of(given)) is None:
        raise InvalidInput(
            f"{what} must be a dict or an SDK's message object, not {type(given).__name__}. Nothing was written."
        )
    values.check(message := _dumped(given, package, what), what)
    if messages.role(message) == "unknown" and message.get("type") not in ITEMS:
        raise InvalidInput(
            f"{what} is a {type(given).__name__}, which is not a message. Nothing was written. From a response, "
            "give `choices[0].message`, the items of `output`, or `candidates[0].content`."
        )
    if package != "anthropic.":
        return message, None
    said: Message = {name: message.pop(name) for name in ("role", "content") if name in message}
    return said, message or None


def _package_of(value: object) -> str | None:
    modules = (f"{each.__module__}." for each in type(value).__mro__)
    return next((package for module in modules for package in _PACKAGES if module.startswith(package)), None)


def _dumped(model: Any, package: str, what: str) -> Message:
    try:
        if package == "pydantic_ai.messages.":
            adapter = sys.modules["pydantic_ai.messages"].ModelMessagesTypeAdapter
            dump = adapter.dump_python([model], mode="json", warnings="error")[0]
        elif package == "langchain_core.messages.":
            dump = model.model_dump(mode="json")
        elif package == "google.genai.":
            dump = model.model_dump(mode="json", exclude_none=True)
        else:
            # As these two SDKs send it in a request.
            unsent = getattr(model, "__api_exclude__", None)
            dump = model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=unsent, warnings=False)
            if isinstance(content := getattr(model, "content", None), list):
                dump["content"] = _with_objects_dumped(content, what, set())  # Each block has unsent fields of its own.
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidInput(
            f"{what} holds a {type(model).__name__} that has no form as JSON ({type(error).__name__}). "
            "Nothing was written."
        ) from error
    return dict(dump)


def _with_objects_dumped(value: Any, what: str, within: set[int]) -> Any:
    if len(within) > MAX_DEPTH or id(value) in within:
        return value  # The check that follows refuses it.
    if isinstance(value, dict):
        return {name: _with_objects_dumped(item, what, within | {id(value)}) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_objects_dumped(item, what, within | {id(value)}) for item in value]
    return _dumped(value, package, what) if (package := _package_of(value)) else value
