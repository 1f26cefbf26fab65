"""What every request passes before its body is read: its token, its role, its rate, and for a form its origin."""

import asyncio
import hmac
from collections.abc import Collection, Iterable
from datetime import timedelta
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from deedlog.events.errors import DeedlogError, InvalidInput, StoreNotFound, StoreUnavailable
from deedlog.events.limits import check_optional_name
from deedlog.service import logs, tokens
from deedlog.service.problems import Forbidden, NotAuthenticated, RateLimited
from deedlog.service.rates import Buckets
from deedlog.service.request_context import UNKNOWN_TOKEN, RequestContext
from deedlog.service.routing import OWNED, Request, Rule, once_each
from deedlog.service.tenants import Tenants

COOKIE = "deedlog"
# Each costs a look at the store, and comes from someone who is not known yet.
_STRANGERS_PER_SECOND = 50


class AuthMiddleware:
    def __init__(self, tenants: Tenants) -> None:
        self._tenants = tenants
        self._by_token = Buckets(tenants.settings.requests_per_second)
        self._by_address = Buckets(_STRANGERS_PER_SECOND)

    async def admit(self, request: Request) -> None:
        rule: Rule | None = request.route_handler.opt.get("rule")
        if rule is None:
            return
        # A cookie counts only on pages, so no other site can make a browser call the API.
        secret = request.cookies.get(COOKIE, "") if rule.is_page else _bearer(request)
        request.visit = visit = await self.identify(request, secret, may_be_stale=rule.renews)
        request.scope["state"]["secret"] = secret
        if visit.token.role not in rule.roles:
            raise Forbidden(
                f"That takes the role {' or '.join(rule.roles)}, and this token's is {visit.token.role}. "
                "Nothing was done."
            )
        if rule.tenant_wide and visit.user is not None:
            raise Forbidden("That concerns the whole tenant, and this token is bound to one user. Nothing was done.")
        if rule.is_page and request.method == "POST":
            await read_form(request)
            if not hmac.compare_digest(request.fields.get("seal", "").encode(), form_seal(secret).encode()):
                raise Forbidden("That form is not from this session. Nothing was done; load the page again.")
            _refuse_unknown(request.fields.keys() - {"seal"}, rule.fields, "field of this form")
            _refuse_unknown(request.query_params, (), "parameter here")
        elif rule.is_write or request.method == "POST":
            await _refuse_unread_body(request)
        if request.scope["query_string"] and not rule.is_page:
            _read_query(request)
        if "%" in request.scope["path"]:
            request.scope["path_params"] = {name: _decoded(each) for name, each in request.path_params.items()}

    async def identify(self, request: Request, secret: str, *, may_be_stale: bool = False) -> RequestContext:
        if (name := tokens.tenant_of(secret)) is None:
            raise NotAuthenticated(UNKNOWN_TOKEN if secret else "Send a token, as `Authorization: Bearer TOKEN`.")
        self._tenants.wanted.append(name)
        try:
            return await self._visit(request, name, tokens.digest_of(secret), may_be_stale)
        finally:
            self._tenants.wanted.remove(name)

    async def _visit(self, request: Request, name: str, digest: str, may_be_stale: bool) -> RequestContext:
        tenant = self._tenants.open.get(name)
        ring = tenant.keyring.last_read if tenant else None
        known = ring.tokens.get(digest) if ring else None
        if known:
            self._by_token.take(digest)
        else:
            self._by_address.take(request.client.host if request.client else "")
        if may_be_stale and tenant and ring and known and known.epoch == ring.epoch:
            visit = RequestContext(tenant, ring, digest)
        else:
            visit = await asyncio.to_thread(self._look, name, digest, is_known=known is not None)
        self._check_share(visit)
        visit.tenant.under_way[digest] += 1
        visit.tenant.visitors += 1
        request.scope["state"]["visit"] = visit
        return visit

    def _check_share(self, visit: RequestContext) -> None:
        """A token may hold as many connections as it leaves to other tokens. An eighth of all is kept for newcomers."""
        held = sum(each.visitors for each in list(self._tenants.open.values()))
        if visit.tenant.under_way[visit.digest] >= self._tenants.settings.most_connections * 7 // 8 - held:
            raise RateLimited(
                "This token has its share of the server's connections in use. Nothing was done; try again.",
                retry_after=timedelta(seconds=1),
            )

    def _look(self, name: str, digest: str, *, is_known: bool) -> RequestContext:
        try:
            tenant = self._tenants.get(name)
            ring = tenant.keyring.read()
        except StoreNotFound:
            raise NotAuthenticated(UNKNOWN_TOKEN) from None
        except DeedlogError as error:
            if is_known:
                raise
            logs.failure("tenant unavailable", error)  # Its words name the store, which is no stranger's business.
            raise StoreUnavailable("The store cannot be read now. Nothing was written; try again.") from None
        return RequestContext(tenant, ring, digest)


def form_seal(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", sha256).hexdigest()


def is_from_elsewhere(request: Request) -> bool:
    """Another port of this host is elsewhere too, although it shares our cookies."""
    if site := request.header(b"sec-fetch-site"):
        return site not in ("same-origin", "none")
    try:
        return (origin := request.header(b"origin")) is not None and urlsplit(origin).netloc != request.header(b"host")
    except ValueError:
        return True


async def read_form(request: Request) -> None:
    if is_from_elsewhere(request):
        raise Forbidden("That form was sent from another site. Nothing was done.")
    try:
        text = (await request.body()).decode()
        fields = parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=20)
    except ValueError:
        raise InvalidInput("That is not one of this console's forms. Nothing was done.") from None
    request.fields = once_each(fields)


def _read_query(request: Request) -> None:
    """A misspelt filter must not pass for none, which would give every user's rows."""
    known = request.route_handler.parsed_fn_signature.parameters.keys() - {"request", "data", *request.path_params}
    if OWNED & request.path_params.keys():
        known.add("user")
        request.visit.named = check_optional_name(request.query_params.get("user"), "user")
    _refuse_unknown(request.query_params, known, "parameter here")


async def _refuse_unread_body(request: Request) -> None:
    takes_one = "data" in request.route_handler.parsed_fn_signature.parameters
    if not takes_one and b"".join((await request.body()).split()) not in (b"", b"{}", b"null"):
        raise InvalidInput("This route takes no fields in its body. Nothing was done.")


def _refuse_unknown(given: Iterable[str], known: Collection[str], what: str) -> None:
    if unknown := set(given).difference(known):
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
