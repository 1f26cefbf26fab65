"""The web application: the routes, the middleware and the error responses, put together.

The routes for whoever runs the server are here too. Of those, only /metrics says anything of a tenant, and only it
takes a token.
"""

import math
from typing import Any

from litestar import Litestar, Response, Router
from litestar.datastructures import State
from litestar.exceptions import HTTPException

from deedlog.events.errors import DeedlogError, InvalidInput, StoreUnavailable
from deedlog.service import api, console, logs, metrics
from deedlog.service.console.problem_pages import problem_page
from deedlog.service.console.signin import identity_provider
from deedlog.service.middleware import AuthMiddleware, RequestMiddleware
from deedlog.service.openapi import document
from deedlog.service.operations import AUDITORS
from deedlog.service.problems import MEDIA_TYPE, Problem, ServiceError, problem_of
from deedlog.service.responses import Done
from deedlog.service.routes import AccessRule, Json, Request, route
from deedlog.service.tenants import Tenants


@route("GET", "/healthz", None)
async def health() -> Done:
    return Done()


@route("GET", "/readyz", None)
async def readiness(request: Request) -> Done:
    tenants = request.tenants
    if tenants.closing.is_set():
        raise StoreUnavailable("The server is shutting down.")
    try:
        await tenants.probe.check()
    except DeedlogError as error:
        logs.failure("not ready", error)
        raise StoreUnavailable("The store cannot be read.") from None
    return Done()


@route("GET", "/openapi.json", None)
def openapi() -> Response[bytes]:
    return Response(document(), media_type="application/json")


@route("GET", "/metrics", AccessRule(roles=AUDITORS, tenant_wide=True))
def get_metrics(request: Request) -> Response[bytes]:
    return Response(metrics.exposition(request.caller.tenant), media_type="text/plain; version=0.0.4")


OPERATOR_HANDLERS = [health, readiness, openapi, get_metrics]


def make_app(tenants: Tenants) -> RequestMiddleware:
    auth = AuthMiddleware(tenants)

    async def admit(request: Any) -> None:
        await auth.admit(request)

    handlers = [*(each for group in api.HANDLERS.values() for each in group), *OPERATOR_HANDLERS, *console.HANDLERS]
    app = Litestar(
        # In one router, or Litestar would wrap a handler for its thread again for each later one on the same path.
        [Router("/", route_handlers=handlers)],
        before_request=admit,
        exception_handlers={
            Exception: _error_response,
            404: _error_response,
            405: _error_response,
            500: _error_response,
        },
        logging_config=None,
        openapi_config=None,
        request_class=Request,
        request_max_body_size=2**62,  # RequestMiddleware has the limit.
        response_class=Json,
        state=State({"tenants": tenants, "auth": auth, "oidc": identity_provider(tenants.settings)}),
    )
    return RequestMiddleware(app, tenants.settings)


def _error_response(request: Any, error: Exception) -> Response[Any]:
    problem, headers = _problem(error), dict(getattr(error, "headers", None) or {})
    if problem.retry_after is not None:
        headers["retry-after"] = str(math.ceil(problem.retry_after))
    if not request.scope["path"].startswith("/v1") and "text/html" in (request.header(b"accept") or ""):
        return problem_page(request, problem, headers)
    if problem.status == 401:
        headers["www-authenticate"] = "Bearer"
    return Json(problem, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)


def _problem(error: Exception) -> Problem:
    if isinstance(error, DeedlogError):
        if (problem := problem_of(error)).status >= 500:
            logs.failure("store failed", error)
        return problem
    if isinstance(error, HTTPException) and error.status_code == 404:
        # Not NotFound, which a client with a wrong base address would take for an empty conversation.
        return problem_of(InvalidInput("There is nothing at that address. The routes are in /openapi.json."), 404)
    if isinstance(error, HTTPException) and error.status_code < 500:
        faults = [f"{each.get('key')}: {each.get('message')}" for each in error.extra or () if isinstance(each, dict)]
        words = "; ".join(faults) or error.detail.partition(" for path ")[0]
        words = "The body is empty, and must be a JSON object" if faults == ["data: 'data'"] else words
        return problem_of(InvalidInput(f"{words:.500}. Nothing was done."), error.status_code)
    if isinstance(error, HTTPException) and error.detail == "client disconnected prematurely":
        return problem_of(InvalidInput("The connection ended before the body did. Nothing was done."))
    logs.failure("unexpected error", error)
    return problem_of(ServiceError("The server failed. Something may have been written; retry under the same key."))
