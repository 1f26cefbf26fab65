"""The OpenAPI document. Litestar derives it from the handlers; this adds what the gate and the errors contribute."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, Router
from litestar.openapi import OpenAPIConfig

from deedlog.events import values
from deedlog.service.api import HANDLERS
from deedlog.service.routing import Rule
from deedlog.wire.problems import MEDIA_TYPE, Problem

_PROBLEM = {
    "description": "A problem. Its `detail` says what happened, and whether anything was written.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


def _header(name: str, description: str) -> dict[str, Any]:
    text = {"type": "string", "minLength": 1, "maxLength": 1024}
    return {"name": name, "in": "header", "required": False, "description": description, "schema": text}


@cache
def document() -> bytes:
    config = OpenAPIConfig(title="deedlog", version=version("deedlog"), use_handler_docstrings=True)
    routers = [Router("/", route_handlers=each, tags=[tag]) for tag, each in HANDLERS.items()]
    schema = Litestar(routers, openapi_config=config, logging_config=None).openapi_schema.to_schema()
    rules: dict[object, Rule] = {each.operation_id: each.opt["rule"] for group in HANDLERS.values() for each in group}
    for operation in (each for path in schema["paths"].values() for each in path.values()):
        _complete(operation, rules[operation["operationId"]])
    components = schema["components"]
    components["schemas"] |= msgspec.json.schema_components([Problem], ref_template="#/components/schemas/{name}")[1]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return values.encode(schema | {"security": [{"token": []}]})


def _complete(operation: dict[str, Any], rule: Rule) -> None:
    operation["summary"] = operation["operationId"].replace("_", " ").capitalize()
    operation["description"] += f"\n\nRoles: {', '.join(rule.roles)}" + ", bound to no user" * rule.tenant_wide + "."
    operation["responses"] = {"200": operation["responses"]["200"], "4XX": _PROBLEM, "5XX": _PROBLEM}
    parameters = operation.setdefault("parameters", [])
    if rule.is_write:
        parameters.append(_header("Idempotency-Key", "A retry under the same key has no further effect."))
    if "text/event-stream" in operation["responses"]["200"].get("content", {}):
        parameters.append(_header("Last-Event-ID", "The id of the last event that you have."))
