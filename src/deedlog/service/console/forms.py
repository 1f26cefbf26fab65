"""Fields in which a person types values for a program: an approval's editable arguments, and an effect's result.

A program depends on its values' types. So each field takes the type of an example, and nobody has to write JSON.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.events.provider import outside_key
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.service import formatting
from deedlog.service.console.renderer import exact

_MOST_RESULT_FIELDS = 40
_UNLIKELY_CUT = 10
_SIMPLE = (str, int, float, bool)


class Mistake(InvalidInput):
    """A form was filled in wrongly. The message is for the person who filled it in."""


class Field(Struct, frozen=True):
    """One input. `example` has the type that its value must have, and `text` is what it starts with."""

    name: str
    label: str
    example: Any
    text: str = ""

    @classmethod
    def holding(cls, name: str, label: str, value: Any) -> "Field":
        # Text that a browser would alter, or that hides a character, is edited as JSON.
        if isinstance(value, str) and not value.replace("\n", "").isprintable():
            return cls(name, label, None, exact(value))
        return cls(name, label, value, value if isinstance(value, str) else exact(value))

    @property
    def kind(self) -> str:
        return {bool: "flag", int: "whole", float: "number", str: "text"}.get(type(self.example), "json")

    def is_unchanged(self, sent: Mapping[str, str]) -> bool:
        """Whether a form has this field, with the text that it starts with."""
        return self.name in sent and sent[self.name].replace("\r\n", "\n") == self.text

    def read(self, text: str) -> Any:
        if self.kind == "text":
            return text.replace("\r\n", "\n")
        try:
            value = values.decode(text.encode())
        except (ValueError, RecursionError):
            value = math.nan
        if self.kind == "number" and type(value) is int and abs(value) < 2**53:
            return float(value)
        is_no_number = isinstance(value, float) and not math.isfinite(value)
        if is_no_number or (self.kind != "json" and type(value) is not type(self.example)):
            wanted = {
                "whole": "a whole number, with no point, comma or currency sign",
                "number": "a number such as 12.5, with no comma or currency sign",
                "flag": "true or false",
            }
            raise Mistake(f"{self.label} must be {wanted.get(self.kind, 'written as JSON, as it was before')}.")
        return value


def edit_fields(arguments: Mapping[str, Any], editable: tuple[str, ...]) -> list[Field]:
    return [Field.holding(f"edit.{name}", name, arguments[name]) for name in editable if name in arguments]


def edited_arguments(fields: list[Field], arguments: Mapping[str, Any], sent: Mapping[str, str]) -> dict[str, Any]:
    """Every editable argument, changed or not, so that nobody approves a value that has just taken its place."""
    if unknown := {name for name in sent if name.startswith("edit.")} - {each.name for each in fields}:
        raise Mistake(f"{min(unknown).removeprefix('edit.'):.80} cannot be changed in this request.")
    changed = (each for each in fields if each.name in sent and not each.is_unchanged(sent))
    return {each.label: arguments[each.label] for each in fields} | {e.label: e.read(sent[e.name]) for e in changed}


def unlikely_amount(approval: Approval, edits: Mapping[str, Any]) -> str | None:
    """The edited amount as money, if it is more than before or far less, as when dollars are typed for cents."""
    edited = replace(approval, arguments={**approval.arguments, **edits})
    if approval.amount is None or edited.amount is None or edited.amount == approval.amount:
        return None
    is_likely = approval.amount / _UNLIKELY_CUT < edited.amount < approval.amount
    return None if is_likely else formatting.money(edited)


class ResultForm:
    """The fields for the result of an effect that a person says has happened, shaped like the tool's last result.

    `reference` is for the provider's id of what it did, and `others` for the rest. A tool that returns nothing has
    neither. With no earlier result to go by, the result is {"id": reference}.
    """

    def __init__(self, effect: EffectState, earlier: EffectState | None, tenant: str) -> None:
        example = {"id": ""} if earlier is None else earlier.result
        self.is_guess, self.is_object = earlier is None, isinstance(example, dict)
        self.reference: Field | None = None
        self.others: list[Field] = []
        if not isinstance(example, dict):
            self.reference = None if example is None else Field("result", "The result", example)
            return
        # The example is another call's, so a field is filled in only where it repeats that call's key or an argument.
        known = {name: value for name, value in (effect.arguments or {}).items() if name in example}
        if earlier is not None:
            known = {
                name: value for name, value in known.items() if (earlier.arguments or {}).get(name) == example[name]
            }
            keys = (name for name, value in example.items() if value == outside_key(tenant, earlier.key))
            known |= dict.fromkeys(keys, outside_key(tenant, effect.key))
        new = [name for name, value in example.items() if type(value) in (str, int) and name not in known]
        main = "id" if "id" in example else next((name for name in new if re.search("(?i)id$|ref|number", name)), None)
        self.reference = None if main is None else Field("result", main, example[main])
        for name, value in [(name, value) for name, value in example.items() if name != main][:_MOST_RESULT_FIELDS]:
            field = Field(f"result.{name}", name, value if type(value) in _SIMPLE else None)
            self.others.append(Field.holding(field.name, name, known[name]) if name in known else field)

    def read(self, sent: Mapping[str, str]) -> Any:
        text = sent.get("result", "").strip()
        if text.startswith(("{", "[", '"')) and (self.is_object or self.reference is None):
            return Field("result", "A result that begins with a bracket or a quotation mark", None).read(text)
        if self.reference and not text:
            raise Mistake("Say what the provider gave for it, such as its id there. The program carries on with that.")
        if not self.is_object:
            return self.reference.read(text) if self.reference else None
        typed = ((each, sent.get(each.name, each.text)) for each in self.others)
        rest = {each.label: each.read(text) if text.strip() else None for each, text in typed}
        if self.reference is None and rest and all(value is None for value in rest.values()):
            raise Mistake(f"Fill in the result ({', '.join(rest):.200}). The program carries on with that.")
        return ({self.reference.label: self.reference.read(text)} if self.reference else {}) | rest


def was_pressed(sent: Mapping[str, str], button: str) -> bool:
    if sent.get(button, "yes") != "yes":
        raise InvalidInput(f"The field {button!r} can only be 'yes', or left out. Nothing was done.")
    return button in sent
