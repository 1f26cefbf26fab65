"""A declared effect as a model's tool: its parameters. The model's arguments are passed on whole, or refused."""

import inspect
from collections.abc import Iterator
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError, create_model
from pydantic.fields import FieldInfo

from deedlog.adapters.call_arguments import validation_problems
from deedlog.effects.declaration import BoundCall, Effect, _is_json, declaration_of
from deedlog.events import values
from deedlog.events.errors import InvalidInput


class ToolParameters:
    """An effect's parameters as a model sees them. Raises InvalidInput for an effect that cannot be a tool."""

    def __init__(self, effect: Effect) -> None:
        self.effect, self.declared = effect, declaration_of(effect)
        self.spec = self.declared.spec
        # Any other default is an object such as a client, and no argument.
        self.shown = [
            each
            for each in self.declared.signature.parameters.values()
            if each.default is each.empty or isinstance(each.default, FieldInfo) or _is_json(each.default)
        ]
        self.defaults = {each.name: each.default for each in self.shown if each.default is not each.empty}
        if any(each.kind is each.VAR_KEYWORD for each in self.shown):
            raise InvalidInput(f"{effect.name} takes **kwargs, which a tool's schema cannot show. Name its parameters.")
        try:
            self.hints = self._hints()
            fields: dict[str, Any] = {
                each.name: (self.hints.get(each.name, Any), ... if each.default is each.empty else each.default)
                for each in self.shown
            }
            self.model: type[BaseModel] = create_model(effect.name, **fields)
        except Exception as error:
            raise self.without_schema(error) from error
        if problem := next(self._problems(), None):
            raise InvalidInput(f"{effect.name} cannot be a tool: {problem}.")

    def bind(self, given: object) -> BoundCall:
        return self.declared.bind((), self.arguments(given))

    def key_of(self, arguments: dict[str, Any]) -> str:
        return self.declared.fill(self.declared.key_template, arguments, "key")

    def is_whole(self, arguments: dict[str, Any]) -> bool:
        return all(each.name in arguments for each in self.shown)

    def without_schema(self, error: Exception) -> InvalidInput:
        return InvalidInput(f"No JSON schema can be made from the parameters of {self.effect.name}: {error}")

    def arguments(self, given: object) -> dict[str, Any]:
        """Validate a model's arguments, and return them as JSON values with the defaults. Raises InvalidInput."""
        values.check(given, "arguments")
        try:
            # Of a field with an alias, LangChain shows the name and the Agents SDK the alias.
            parsed = self.model.model_validate_json(values.encode(given), extra="forbid", by_name=True)
        except ValidationError as error:
            raise InvalidInput(validation_problems(error)) from None
        left_out = self.model.model_fields.keys() - parsed.model_fields_set
        # Defaults inside an argument stay out, since one could differ when the call is made again.
        dumped = parsed.model_dump(mode="json", exclude_unset=True)
        return dumped | parsed.model_dump(mode="json", include=left_out, warnings=False)

    def _hints(self) -> dict[str, Any]:
        """The types of the shown parameters only, since a client's type may be imported just for type checkers."""

        def stand_in() -> None: ...

        stand_in.__annotations__ = {p.name: p.annotation for p in self.shown if p.annotation is not p.empty}
        names = getattr(inspect.unwrap(self.declared.function), "__globals__", {})
        return get_type_hints(stand_in, names, include_extras=True)

    def _problems(self) -> Iterator[str]:
        for each in self.shown:
            if (field := self.model.model_fields.get(each.name)) is None:
                yield f"a schema cannot have the name {each.name!r}. Rename it"
            elif field.default_factory not in (None, list, dict):
                yield f"the default of {each.name!r} could differ when the call is made again. Give a fixed one"
        for part in _parts_of(self.model.__pydantic_core_schema__):
            if hasattr(part.get("cls"), "get_secret_value"):
                yield "arguments reach it as JSON values, and a secret type has none. Use str"
            elif part.get("type") in ("set", "frozenset"):
                yield "the order of a set could differ when the call is made again. Use a list"
            elif part.get("serialization_exclude") is True:
                yield "a field with exclude=True would not reach it"


def _parts_of(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = [part for name, part in schema.items() if name != "default" or schema.get("type") != "default"]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _parts_of(part)
