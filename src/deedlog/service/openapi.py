"""The OpenAPI document. Litestar derives it from the handlers; this adds the roles, headers and errors."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

from litestar import Litestar, Router
from litestar.openapi import OpenAPIConfig

from deedlog.events import values
from deedlog.service.api import HANDLERS
from deedlog.service.problems import MEDIA_TYPE
from deedlog.service.routes import OWNED, AccessRule, Request

_PROBLEM = {
    "description": "A problem. Its `detail` says what happened, and whether anything was written.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


def _parameter(name: str, place: str, description: str) -> dict[str, Any]:
    text = {"type": "string", "minLength": 1, "maxLength": 1024}
    return {"name": name, "in": place, "required": False, "description": description, "schema": text}


@cache
def document() -> bytes:
    config = OpenAPIConfig(title="deedlog", version=version("deedlog"), use_handler_docstrings=True)
    routers = [Router("/", route_handlers=each, tags=[tag]) for tag, each in HANDLERS.items()]
    schema = Litestar(
        routers, openapi_config=config, logging_config=None, request_class=Request
    ).openapi_schema.to_schema()
    rules: dict[object, AccessRule] = {
        each.operation_id: each.opt["rule"] for group in HANDLERS.values() for each in group
    }
    for operation in (each for path in schema["paths"].values() for each in path.values()):
        _complete(operation, rules[operation["operationId"]])
    components = schema["components"]
    _mend_tuples(components)
    components["schemas"] = {
        _plain(name): each | {"title": _plain(name)} for name, each in components["schemas"].items()
    }
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    text = values.encode(schema | {"security": [{"token": []}]}).decode()
    return re.sub('(?<="#/components/schemas/)[^"]+', lambda found: _plain(found[0]), text).encode()


def _plain(name: str) -> str:
    """Generated clients keep these names, so they must not follow our modules."""
    page = re.fullmatch(r"Page_.*\.(\w+)_", name)
    return f"{page[1]}Page" if page else name


def _complete(operation: dict[str, Any], rule: AccessRule) -> None:
    operation["summary"] = operation["operationId"].replace("_", " ").capitalize()
    operation["description"] += f"\n\nRoles: {', '.join(rule.roles)}" + ", bound to no user" * rule.tenant_wide + "."
    operation["responses"] = {"200": operation["responses"]["200"], "4XX": _PROBLEM, "5XX": _PROBLEM}
    parameters = operation.setdefault("parameters", [])
    if any(each["in"] == "path" and each["name"] in OWNED for each in parameters):
        parameters.append(_parameter("user", "query", "Whose you take it to be. If it is another's, that is refused."))
    if rule.is_write:
        parameters.append(_parameter("Idempotency-Key", "header", "A retry under the same key has no further effect."))
    if "text/event-stream" in operation["responses"]["200"].get("content", {}):
        parameters.append(_parameter("Last-Event-ID", "header", "The id of the last event that you have."))


def _mend_tuples(node: object) -> None:
    """As arrays of a fixed length, since many tools cannot read prefixItems."""
    if isinstance(node, dict):
        if items := node.pop("prefixItems", None):
            kind = items[0] if all(each == items[0] for each in items) else {"anyOf": items}
            node |= {"items": kind, "minItems": len(items), "maxItems": len(items)}
        node = list(node.values())
    for each in node if isinstance(node, list) else ():
        _mend_tuples(each)
