"""What every request passes before it reaches its handler.

`RequestMiddleware` is outermost: it keeps names whole for the router, limits the body, sets the safety headers, and
counts and logs. `AuthMiddleware` then checks the token, its role and its rate, and a form's origin, before the body
is read.
"""

import asyncio
import hmac
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from deedlog.events.errors import DeedlogError, InvalidInput, LimitExceeded, StoreNotFound, StoreUnavailable
from deedlog.events.limits import MIB, check_optional_name
from deedlog.service import logs, sessions, thread_pool, tokens
from deedlog.service.problems import Forbidden, NotAuthenticated, RateLimited
from deedlog.service.request_context import UNKNOWN_TOKEN, RequestContext
from deedlog.service.routes import OWNED, AccessRule, Request, refuse_repeated_fields
from deedlog.service.settings import Settings
from deedlog.service.tenants import Tenants

_POLICY = (
    b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),  # What is erased must not live on in a cache.
)
_PROBES = ("/healthz", "/readyz")
_MOST_ANONYMOUS_BODY_BYTES = 4096
_MOST_FORM_BYTES = MIB
_MOST_FORM_FIELDS = 200
_MOST_BUCKETS = 100_000
COOKIE = "deedlog"
# Each unknown token costs a read of the store, so those from one address are limited.
_UNKNOWN_TOKENS_PER_SECOND = 50


class RequestMiddleware:
    """The outermost layer of the application, which sees every request and response."""

    def __init__(self, app: Any, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return
        thread_pool.lane.set(thread_pool.ANONYMOUS)  # It may be left from the connection's last request.
        # Still encoded, so that a name may hold a slash. AuthMiddleware decodes each part.
        scope["path"] = path = scope["raw_path"].decode("latin-1")
        if not path.isascii():
            scope["path"] = "".join(each if each.isascii() else f"%{ord(each):02X}" for each in path)
        state, started, status, received = scope.setdefault("state", {}), time.perf_counter(), 499, 0

        async def receive_within_limit() -> Any:
            nonlocal received
            most = self._most_bytes(scope)
            if not received and _content_length(scope) > most:
                raise _too_large(most)
            message = await receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise _too_large(most)
            return message

        async def send_with_headers(message: Any) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            if message.get("more_body"):
                # A feed's reader that takes nothing is dropped. It can resume where it was.
                async with asyncio.timeout(self._settings.stall_s):
                    await send(message)
            else:
                await send(message)

        try:
            await self._app(scope, receive_within_limit, send_with_headers)
        except Exception as error:
            logs.failure("answer cut off", error.__cause__ or error)
        finally:
            _count_and_log(scope, state, status, time.perf_counter() - started)

    def _most_bytes(self, scope: Any) -> int:
        if "caller" not in scope["state"]:
            return _MOST_ANONYMOUS_BODY_BYTES
        most = self._settings.most_body_bytes
        return most if scope["path"].startswith("/v1/") else min(most, _MOST_FORM_BYTES)


def _content_length(scope: Any) -> int:
    for name, value in scope["headers"]:
        if name == b"content-length":
            return int(value)
    return 0


def _too_large(most: int) -> LimitExceeded:
    return LimitExceeded(f"The body is larger than {most:,} bytes. Nothing was written; send less at a time.")


def _count_and_log(scope: Any, state: dict[str, Any], status: int, seconds: float) -> None:
    route, method, name, token = scope.get("path_template"), scope["method"], None, None
    if caller := state.get("caller"):
        tenant = caller.tenant
        name, token, tenant.used_at = tenant.name, caller.token.id, time.monotonic()
        if caller.has_feed:
            tenant.feeds[caller.digest] -= 1
        tenant.active_by_token[caller.digest] -= 1
        tenant.active_requests -= 1
        tenant.requests[method, route, status] += 1
        tenant.seconds[method, route] = tenant.seconds.get((method, route), 0.0) + seconds
    if status != 200 or route not in _PROBES:
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        logs.line_soon("request", fields | {"tenant": name, "token": token})


class RateLimiter:
    """A token bucket for each name, which holds two seconds' worth of requests. Only the event loop uses it."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._size, self._clock = per_second, max(2 * per_second, 1), clock
        self._levels: dict[str, tuple[float, float]] = {}

    def take(self, name: str) -> None:
        now = self._clock()
        level, then = self._levels.get(name) or (self._size, now)
        if (level := min(level + (now - then) * self._rate, self._size)) < 1:
            raise RateLimited(
                f"The caller has sent more than {self._rate:g} requests a second. Nothing was done; slow down.",
                retry_after=timedelta(seconds=(1 - level) / self._rate),
            )
        if len(self._levels) >= _MOST_BUCKETS:
            self._levels.clear()
        self._levels[name] = (level - 1, now)


class AuthMiddleware:
    """Admits a request or refuses it, by its route's `AccessRule`. It sets `request.caller`."""

    def __init__(self, tenants: Tenants) -> None:
        self._tenants = tenants
        self._by_token = RateLimiter(tenants.settings.requests_per_second)
        self._by_address = RateLimiter(_UNKNOWN_TOKENS_PER_SECOND)

    async def admit(self, request: Request) -> None:
        rule: AccessRule | None = request.route_handler.opt.get("rule")
        if rule is None:
            return
        # A cookie counts only on pages, so no other site can make a browser call the API.
        if rule.is_page:
            caller = await self._resume_session(request, secret := request.cookies.get(COOKIE, ""))
        else:
            caller = await self.identify(request, secret := _bearer(request), may_be_stale=rule.rechecks_token)
        request.caller = caller
        request.scope["state"]["secret"] = secret
        if caller.token.role not in rule.roles:
            raise Forbidden(
                f"This call takes the role {' or '.join(rule.roles)}, and this token's is {caller.token.role}. "
                "Nothing was done."
            )
        if rule.tenant_wide and caller.user is not None:
            raise Forbidden(
                "This call concerns the whole tenant, and this token is bound to one user. Nothing was done."
            )
        if rule.is_page and request.method == "POST":
            await read_form(request)
            if not hmac.compare_digest(request.fields.get("csrf", "").encode(), csrf_token(secret).encode()):
                raise Forbidden("That form is not from this session. Nothing was done; load the page again.")
            _refuse_unknown(request.fields.keys() - {"csrf"}, rule.fields, "field of this form")
            _refuse_unknown(request.query_params, (), "parameter here")
        elif rule.is_write or request.method == "POST":
            await _refuse_unread_body(request)
        if request.scope["query_string"] and not rule.is_page:
            _read_query(request)
        if rule.reads_whole_log == "always" or (rule.reads_whole_log != "never" and "at" in request.query_params):
            thread_pool.lane.set(thread_pool.whole_log_lane(caller.tenant.name))
        if "%" in request.scope["path"]:
            request.scope["path_params"] = {name: _decoded(each) for name, each in request.path_params.items()}

    async def identify(self, request: Request, secret: str, *, may_be_stale: bool = False) -> RequestContext:
        if (name := tokens.tenant_of(secret)) is None:
            raise NotAuthenticated(UNKNOWN_TOKEN if secret else "Send a token, as `Authorization: Bearer TOKEN`.")
        thread_pool.lane.set(name)
        self._tenants.in_use.append(name)
        try:
            return await self._authenticate(request, name, tokens.digest_of(secret), may_be_stale)
        finally:
            self._tenants.in_use.remove(name)

    async def _authenticate(self, request: Request, name: str, digest: str, may_be_stale: bool) -> RequestContext:
        tenant = self._tenants.open.get(name)
        token_cache = tenant.token_store.last_read if tenant else None
        known = token_cache.tokens.get(digest) if token_cache else None
        if known:
            self._by_token.take(digest)
        else:
            self._by_address.take(request.client.host if request.client else "")
        if may_be_stale and tenant and token_cache and known and known.epoch == token_cache.epoch:
            caller = RequestContext(tenant, token_cache, digest)
        else:
            caller = await asyncio.to_thread(self._read_token, name, digest, is_known=known is not None)
        return self._count_in(request, caller)

    async def _resume_session(self, request: Request, secret: str) -> RequestContext:
        try:
            if (name := sessions.tenant_of(secret)) is None:
                raise NotAuthenticated(sessions.ENDED if secret or request.method == "POST" else sessions.NOT_BEGUN)
            thread_pool.lane.set(name)
            digest, tenant = tokens.digest_of(secret), self._tenants.open.get(name)
            if not (is_known := tenant is not None and digest in tenant.session_store.seen):
                self._by_address.take(request.client.host if request.client else "")
            with self._tenants.kept_open(name):
                caller = await asyncio.to_thread(self._read_token, name, digest, is_known=is_known, is_session=True)
                self._by_token.take(caller.digest)
                self._count_in(request, caller)
        except NotAuthenticated:
            with suppress(DeedlogError):  # The page that says so gives back what was typed.
                await read_form(request)
            raise
        if (wanted := request.query_params.get("tenant", name)) != name:
            # Two tenants may use one key for different payments.
            raise NotAuthenticated(f"That link is for the tenant {wanted!r:.70}, and you are signed in to {name!r}.")
        return caller

    def _count_in(self, request: Request, caller: RequestContext) -> RequestContext:
        self._check_share(caller)
        caller.tenant.active_by_token[caller.digest] += 1
        caller.tenant.active_requests += 1
        request.scope["state"]["caller"] = caller
        return caller

    def _check_share(self, caller: RequestContext) -> None:
        """Of the connections that are left free, a token may hold as many, and a tenant three times as many.

        An eighth of all is kept for newcomers.
        """
        tenant, held = caller.tenant, sum(each.active_requests for each in list(self._tenants.open.values()))
        free = self._tenants.settings.most_connections * 7 // 8 - held
        if (is_token := tenant.active_by_token[caller.digest] >= free) or tenant.active_requests >= 3 * free:
            raise RateLimited(
                f"This {'token' if is_token else 'tenant'} has its share of the server's connections in use. "
                "Nothing was done; try again.",
                retry_after=timedelta(seconds=1),
            )

    def _read_token(self, name: str, digest: str, *, is_known: bool, is_session: bool = False) -> RequestContext:
        try:
            tenant = self._tenants.get(name)
            token_cache = tenant.token_store.read()
        except StoreNotFound:
            raise NotAuthenticated(UNKNOWN_TOKEN) from None
        except DeedlogError as error:
            if is_known:
                raise
            logs.failure("tenant unavailable", error)  # Its message names the store, so the caller gets another.
            raise StoreUnavailable("The store cannot be read now. Nothing was written; try again.") from None
        if is_session:
            token_cache, digest = tenant.session_store.identify(digest, token_cache)
        return RequestContext(tenant, token_cache, digest)


def csrf_token(secret: str) -> str:
    """What a form must send to show that it comes from a page of this session."""
    return hmac.new(secret.encode(), b"form", sha256).hexdigest()


def is_cross_origin(request: Request) -> bool:
    """Another port of this host is another origin too, although it shares our cookies."""
    if site := request.header(b"sec-fetch-site"):
        return site not in ("same-origin", "none")
    try:
        return (origin := request.header(b"origin")) is not None and urlsplit(origin).netloc != request.header(b"host")
    except ValueError:
        return True


async def read_form(request: Request) -> None:
    """Sets `request.fields`. A form from another origin is refused."""
    if is_cross_origin(request):
        raise Forbidden("That form was sent from another site. Nothing was done.")
    try:
        text = (await request.body()).decode()
        fields = parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=_MOST_FORM_FIELDS)
    except ValueError:
        raise InvalidInput("The body is not one of this console's forms. Nothing was done.") from None
    # An error's page gets a new request object, and the same state.
    request.fields = request.scope["state"]["fields"] = refuse_repeated_fields(fields)


def _read_query(request: Request) -> None:
    """A misspelt filter must not pass for none, which would give every user's rows."""
    known = request.route_handler.parsed_fn_signature.parameters.keys() - {"request", "data", *request.path_params}
    if OWNED & request.path_params.keys():
        known.add("user")
        request.caller.named_user = check_optional_name(request.query_params.get("user"), "user")
    _refuse_unknown(request.query_params, known, "parameter here")


async def _refuse_unread_body(request: Request) -> None:
    takes_one = "data" in request.route_handler.parsed_fn_signature.parameters
    if not takes_one and b"".join((await request.body()).split()) not in (b"", b"{}", b"null"):
        raise InvalidInput("This route takes no fields in its body. Nothing was done.")


def _refuse_unknown(given: Iterable[str], known: Collection[str], what: str) -> None:
    """A known name may be a pattern, such as "edit.*"."""
    if unknown := [name for name in given if not any(fnmatchcase(name, each) for each in known)]:
        choices = ", ".join(sorted(known)) or "none"
        raise InvalidInput(f"{min(unknown)!r:.80} is not a {what}. Nothing was done; it takes: {choices}.")


def _bearer(request: Request) -> str:
    scheme, _, secret = (request.header(b"authorization") or "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _decoded(part: Any) -> Any:
    try:
        return unquote(part, errors="strict") if isinstance(part, str) else part
    except UnicodeDecodeError:
        raise InvalidInput("A name in the address is not UTF-8. Nothing was done.") from None
