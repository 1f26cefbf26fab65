"""The routes for whoever runs the server. Only the metrics say anything of a tenant, and only they take a token."""

from litestar import Response

from deedlog.events.errors import DeedlogError, StoreUnavailable
from deedlog.service import logs, metrics, schema
from deedlog.service.responses import Done
from deedlog.service.routing import AUDITORS, Request, Rule, route


@route("GET", "/healthz", None)
async def health() -> Done:
    return Done()


@route("GET", "/readyz", None)
def readiness(request: Request) -> Done:
    tenants = request.tenants
    if tenants.closing.is_set():
        raise StoreUnavailable("The server is shutting down.")
    try:
        tenants.get(tenants.settings.home).mem.position()
    except DeedlogError as error:
        logs.failure("not ready", error)
        raise StoreUnavailable("The store cannot be read.") from None
    return Done()


@route("GET", "/openapi.json", None)
def openapi() -> Response[bytes]:
    return Response(schema.document(), media_type="application/json")


@route("GET", "/metrics", Rule(roles=AUDITORS, tenant_wide=True))
def figures(request: Request) -> Response[bytes]:
    return Response(metrics.exposition(request.visit.tenant), media_type="text/plain; version=0.0.4")


HANDLERS = [health, readiness, openapi, figures]
