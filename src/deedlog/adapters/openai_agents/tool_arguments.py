"""A model's arguments for an existing tool, as the tool's own validation reads them.

Arguments that the tool would refuse are refused before an attempt begins. Afterwards the refusal would look like any
other error, and leave the outcome unknown.
"""

from contextlib import suppress
from typing import Any

from agents import FunctionTool
from agents.function_schema import function_schema
from pydantic import BaseModel, ValidationError

from deedlog.adapters.call_arguments import Problem, in_words, validation_problems
from deedlog.adapters.schema_check import SchemaCheck
from deedlog.events import values
from deedlog.events.errors import InvalidInput


def decoded(text: str) -> object:
    """Raises InvalidInput unless the text is JSON. Some models write nothing for a tool without parameters."""
    try:
        return values.decode(text.strip().encode(errors="replace") or b"{}")
    except (ValueError, RecursionError):
        raise InvalidInput("They are not JSON.") from None


class ToolArguments:
    """Checks the arguments of one function tool."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool
        self._model: type[BaseModel] | None = None
        with suppress(Exception):  # Only a tool that was made from a function has one.
            self._model = function_schema(tool.__wrapped__, strict_json_schema=False).params_pydantic_model

    def checked(self, given: object) -> dict[str, Any]:
        """The arguments that an approval and a key are about. Raises InvalidInput for those that cannot be used."""
        if not isinstance(given, dict):
            raise InvalidInput("They must be an object.")
        if self._model is not None:
            return self._as_parsed(self._model, given)
        # A strict schema calls every argument required, and the model's API has enforced it already.
        if not self._tool.strict_json_schema and (problems := self._schema_problems(given)):
            raise InvalidInput(in_words(problems))
        return given

    def _as_parsed(self, model: type[BaseModel], given: dict[str, Any]) -> dict[str, Any]:
        try:
            parsed = model.model_validate_json(values.encode(given))
        except ValidationError as error:
            raise InvalidInput(validation_problems(error)) from None
        except Exception as error:
            raise InvalidInput(values.describe(error)) from error
        arguments = {}
        for name, field in model.model_fields.items():
            shown, value = field.alias or name, getattr(parsed, name)
            # So "4800" is 4800. Other values stay as written: a set or a secret has no one JSON form.
            is_plain = value is None or type(value) in (bool, int, float, str)
            if shown in given or (is_plain and name not in parsed.model_fields_set and not field.default_factory):
                arguments[shown] = value if is_plain else given[shown]
        is_aliased = any(field.validation_alias not in (None, field.alias) for field in model.model_fields.values())
        return given | arguments if is_aliased else arguments

    def _schema_problems(self, given: dict[str, Any]) -> list[Problem]:
        try:
            return SchemaCheck(self._tool.params_json_schema).all_problems(given)
        except Exception:
            return []  # The schema itself is broken, so only the tool can judge.
