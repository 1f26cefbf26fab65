"""A call's arguments on their way to the real tool: what an approver has changed, and why a tool refuses them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from deedlog.effects.tool_rule import Schema, defaults_in

if TYPE_CHECKING:
    from pydantic import ValidationError

Problem = tuple[Iterable[object], str]  # The path to a value, and what is wrong with it.


def edits_in(allowed: Mapping[str, Any], sent: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """The arguments that a rule has `allowed`, where they differ from those that the model `sent` and the defaults."""
    own = {**defaults_in(schema), **sent}
    return {name: value for name, value in allowed.items() if value != own.get(name)}


def in_words(problems: Iterable[Problem]) -> str:
    return "; ".join(f"{'.'.join(map(str, path)) or 'arguments'}: {message}" for path, message in problems)


def validation_problems(error: "ValidationError") -> str:
    return in_words((each["loc"], each["msg"]) for each in error.errors())
