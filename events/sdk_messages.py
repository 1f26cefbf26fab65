"""The message objects of openai, anthropic, google-genai, LangChain and Pydantic AI, as JSON.

Each becomes the form that its own package takes back. None of those packages is imported: an object is known by
the module of its class.
"""

import sys
from typing import Any, Protocol

from deedlog.events import messages, values
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MAX_DEPTH
from deedlog.events.message_types import ITEMS
from deedlog.events.messages import Message


class _Model(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


class _WithParts(Protocol):
    @property
    def parts(self) -> Any: ...


AnyMessage = Message | _Model | _WithParts

_PACKAGES = ("openai.", "anthropic.", "google.genai.", "langchain_core.messages.", "pydantic_ai.messages.")


def as_json(given: object, what: str) -> tuple[Message, dict[str, Any] | None]:
    """A checked message, and what an SDK's object says beside it that no request may hold, such as its usage."""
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
