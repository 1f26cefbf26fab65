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

_OVERVIEW = """\
Each route is a call of deedlog's Python API, and takes a bearer token from `deedlog token create`.

## Requests

Names in a path are percent-encoded, `/` included. Times need a zone, and spans are in seconds. Unknown fields and
parameters are refused, and so is a decision that has one field twice. Large integers are kept exactly, so use a JSON
parser that does the same.

A token that is bound to a user cannot read events about tokens, and is not told how large the log is. Its head is the
newest event that concerns its user, and an offset past the end means the present.

A write may carry a percent-encoded `Idempotency-Key`. Messages, summaries, contexts, pins, sharing, facts, checkpoints
and erasures record it: a retry gives the first answer, and other content under that key gets 409. The other writes
change nothing when they are repeated, unless their description says so.

## Errors

An error is `application/problem+json`. Its `title` is its name in Python, and `details` has its fields.

| Status | Meaning |
|---|---|
| 400 | The input cannot be used. |
| 401, 403 | The token is not good, or does not allow this. |
| 404 | It is not there, or is not this token's. |
| 408, 431 | The request came too slowly, or its head is too large. |
| 409, 410 | There is a conflict or a denial, or it has been erased. |
| 413 | The body is over `--max-body`, or a value is over its limit. |
| 429 | A limit below is reached. See `Retry-After`. |
| 503, 507 | The store is unavailable, or its disk is full. Retry under the same key. |

## Limits

These hold on each server. Time in which the server is busy does not count.

| What | Limit | Past it |
|---|---|---|
| One token's requests | `--rate` a second, after a burst of twice that | 429 |
| Unknown tokens from one address | 50 a second | 429 |
| One token's open feeds | 64 | 429 |
| One token's requests and feeds at once | As many as it leaves free, of seven eighths of the connections | 429 |
| One tenant's | Three times as many as it leaves free | 429 |
| The address and headers, or the trailers | 32 KiB and 128 headers | 431 |
| Sending the head | 10 s from connecting, or from the last answer | 408, or closed if nothing came |
| Sending the body | 10 s, and 1 s more for each KiB that arrives, with no pause of over 30 s | 408 |
| Silence after an answer | 5 s | Closed |
| Taking nothing of an answer or a feed | 30 s | Closed |
| Requests sent ahead of their answers | 32 | Closed |
| Open connections | `--max-connections` | The oldest that has no request with a good token is closed |
"""
_PROBLEM = {
    "description": "A problem. Its `detail` says what happened, and whether anything was written.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


def _parameter(name: str, place: str, description: str) -> dict[str, Any]:
    text = {"type": "string", "minLength": 1, "maxLength": 1024}
    return {"name": name, "in": place, "required": False, "description": description, "schema": text}


@cache
def document() -> bytes:
    config = OpenAPIConfig("deedlog", version("deedlog"), description=_OVERVIEW, use_handler_docstrings=True)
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
