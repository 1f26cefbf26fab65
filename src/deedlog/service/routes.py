"""Declares routes, each with who may use it, and reads and writes JSON exactly as the log does."""

import inspect
import json
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, get_type_hints
from urllib.parse import unquote

import litestar
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath, FromQuery, PathParameter, QueryParameter
from litestar.response import Stream
from msgspec import Struct

from deedlog.events import values
from deedlog.events.errors import InvalidInput, LimitExceeded
from deedlog.events.limits import MAX_DEPTH, MAX_PAGE_ITEMS
from deedlog.replay.paging import Paging
from deedlog.service import operations, requests
from deedlog.service.operations import Operation
from deedlog.service.request_context import RequestContext
from deedlog.service.tenants import Tenants

OWNED = {"conversation", "run"}  # A route with one of these in its path takes `?user=`.

When = Literal["never", "at an offset", "always"]
_WHOLE_LOG: dict[Operation[Any], When] = {
    operations.VERIFY: "always",
    operations.RECONCILE: "always",
    operations.EXPLAIN: "always",
    operations.REBUILD_VIEWS: "always",
    operations.UPDATE_INDEX: "always",
    operations.GET_DIGESTS: "always",
    operations.GET_VIEW_DIGEST: "always",
    operations.LIST_CHANGES: "always",
    operations.GET_VIEW_ROWS: "at an offset",
    operations.GET_VIEW_ROW: "at an offset",
    operations.GET_TREE: "at an offset",
}

Name = FromPath[str]
Seq = Annotated[int, PathParameter(ge=0, le=2**53)]
Count = Annotated[int, QueryParameter(ge=0, le=2**53)]
OptionalCount = Annotated[int | None, QueryParameter(ge=0, le=2**53)]
At = Annotated[int | None, QueryParameter(ge=0, le=2**53, description="As it was at this sequence number.")]
Limit = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE_ITEMS // 10)]
Moment = FromQuery[datetime | None]
Text = FromQuery[str | None]
Flag = FromQuery[bool]

_decoders: dict[object, Callable[[bytes], Any]] = {}


class AccessRule(Struct, frozen=True, kw_only=True):
    """Who may use a route. For `tenant_wide` and `rechecks_token`, see `Operation`.

    `fields` are those that a page's form may send, beside its CSRF token.
    """

    roles: tuple[str, ...]
    tenant_wide: bool = False
    is_page: bool = False
    rechecks_token: bool = False
    is_write: bool = False
    fields: tuple[str, ...] = ()
    reads_whole_log: When = "never"  # Such requests get fewer threads: see `thread_pool`.


class Request(litestar.Request[Any, Any, Any]):
    """Litestar's request, with its caller, its Idempotency-Key and strict JSON."""

    caller: RequestContext
    fields: dict[str, str]  # Of a form.

    @property
    def tenants(self) -> Tenants:
        tenants: Tenants = self.app.state["tenants"]
        return tenants

    def header(self, name: bytes) -> str | None:
        for each, value in self.scope["headers"]:
            if each == name:
                return value.decode(errors="surrogateescape")
        return None

    @property
    def key(self) -> str | None:
        """Percent-decoded, since a header cannot hold every key that the log can."""
        given = self.header(b"idempotency-key")
        return unquote(given, errors="surrogateescape") if given and "%" in given else given

    async def json(self) -> Any:
        """Strictly, and keeping large integers and halves of surrogate pairs."""
        kind = self.route_handler.parsed_fn_signature.parameters["data"].annotation
        decode = _decoders.get(kind) or _decoders.setdefault(kind, values.decoder(kind))
        try:
            decoded = decode(body := await self.body())
            if isinstance(decoded, requests.Remark | requests.Justify):
                json.loads(body, object_pairs_hook=refuse_repeated_fields)
            return decoded
        except RecursionError:
            raise LimitExceeded(f"The body is nested more than {MAX_DEPTH} deep. Nothing was written.") from None
        except InvalidInput:
            raise
        except (ValueError, OverflowError) as error:
            raise InvalidInput(f"The body cannot be used: {error!s:.300}. Nothing was written.") from None


class Json(litestar.Response[Any]):
    """A response that is encoded as the log encodes values."""

    def render(self, content: Any, media_type: str, enc_hook: Any = None) -> bytes:
        return content if isinstance(content, bytes) else values.encode(content)


def refuse_repeated_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers keep the last of two fields of one name, and a decision must not rest on that."""
    found: dict[str, Any] = {}
    for name, value in fields:
        if name in found:
            raise InvalidInput(f"The field {name!r:.80} is given twice. Nothing was done.")
        found[name] = value
    return found


def route(method: Any, path: str, rule: AccessRule | None, **options: Any) -> Callable[[Any], HTTPRouteHandler]:
    """Declares any route. Without a `rule` it takes no token. A function that is not async runs on a thread."""

    def declare(function: Any) -> HTTPRouteHandler:
        in_thread = None if inspect.iscoroutinefunction(function) else True
        settings: dict[str, Any] = {"status_code": 200, "operation_id": function.__name__, **options}
        return HTTPRouteHandler(path, http_method=method, sync_to_thread=in_thread, opt={"rule": rule}, **settings)(
            function
        )

    return declare


def handles(operation: Operation[Any]) -> Callable[[Any], HTTPRouteHandler]:
    """Makes the function the route of an operation. It fails on import if the two disagree on types or on `at`."""
    rule = AccessRule(
        roles=operation.roles,
        tenant_wide=operation.tenant_wide,
        rechecks_token=operation.rechecks_token,
        is_write=operation.is_write,
        reads_whole_log=_WHOLE_LOG.get(operation, "never"),
    )
    options = {"media_type": "text/event-stream"} if operation.is_feed else {}

    def declare(function: Any) -> HTTPRouteHandler:
        types = get_type_hints(function)
        expected = operation.body, Stream if operation.is_feed else operation.result, operation.takes_offset
        if (types.get("data"), types["return"], "at" in types) != expected:
            raise TypeError(f"The handler {function.__name__} does not match its operation's body, result or `at`.")
        return route(operation.method, f"/v1{operation.path}", rule, **options)(function)

    return declare


def paging(limit: int, after: str | None, before: str | None, from_end: bool) -> Paging:
    return Paging(limit=limit, after=after, before=before, from_end=from_end)


def zoned(moment: datetime | None) -> datetime | None:
    """Refuses a time that has no zone."""
    if moment is not None and moment.tzinfo is None:
        raise InvalidInput("A time needs a zone, as in 2026-03-01T09:30:00Z.")
    return moment
