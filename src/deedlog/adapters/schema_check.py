"""Checking a call against the JSON schema of a tool that is elsewhere, as on an MCP server."""

from typing import Any

from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
from jsonschema.exceptions import best_match  # type: ignore[import-untyped]
from jsonschema.validators import validator_for  # type: ignore[import-untyped]
from referencing import Registry

from deedlog.adapters.call_arguments import Problem
from deedlog.events.values import describe


class SchemaCheck:
    """Checks values against a JSON schema. It follows no reference that leads outside the schema."""

    def __init__(self, schema: dict[str, Any]) -> None:
        kind = validator_for(schema, Draft202012Validator) if isinstance(schema.get("$schema"), str) else None
        self._validator = (kind or Draft202012Validator)(schema, registry=Registry())

    def all_problems(self, value: object) -> list[Problem]:
        """Raises if the schema itself is broken."""
        return [(each.path, each.message) for each in self._validator.iter_errors(value)]

    def problem_with(self, value: object) -> str | None:
        try:
            found = best_match(self._validator.iter_errors(value))
        except Exception as error:  # The schema is the server's, and may be broken in any way.
            return f"They cannot be checked against the tool's schema ({describe(error):.300})."
        return None if found is None else f"{found.message:.300} (at {found.json_path:.100})."
