"""Signing in, with a token or through OpenID Connect, and signing out. The files that every page needs are here too."""

import asyncio
import hmac
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Annotated
from urllib.parse import parse_qs, parse_qsl, urlencode, urlsplit

from litestar import Response
from litestar.params import FromQuery, QueryParameter

from deedlog.events.errors import MissingExtra, NotFound, StoreNotFound
from deedlog.service import sessions, tokens
from deedlog.service.console.renderer import Html, own_address, page, render, see_other
from deedlog.service.middleware import COOKIE, AuthMiddleware, is_cross_origin, read_form
from deedlog.service.problems import Forbidden, NotAuthenticated
from deedlog.service.routes import Name, Request, route
from deedlog.service.settings import Settings

if TYPE_CHECKING:
    from deedlog.service.oidc import IdentityProvider

# It holds a sign-in's state while the browser is at the provider, so that any server can finish it.
_FLOW_COOKIE, _FLOW_S = "deedlog-signin", 900
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


def identity_provider(settings: Settings) -> "IdentityProvider | None":
    if settings.oidc is None or settings.public_url is None:
        return None
    try:
        from deedlog.service.oidc import IdentityProvider
    except ImportError as error:
        raise MissingExtra(
            f"OpenID Connect needs the 'oidc' extra ({error}). In a clone: pip install '.[oidc]'"
        ) from error
    return IdentityProvider(settings.oidc, settings.public_url)


def form(
    request: Request, status: int = 200, *, cause: str = "", then: str = "/", given: str = "", typed: str | None = None
) -> Html:
    """The sign-in page. `typed` is what a refused form held, and None if no form was refused."""
    has_oidc = request.tenants.settings.oidc is not None
    return render(request, "signin", status, cause=cause, then=then, given=given, typed=typed, has_oidc=has_oidc)


@route("GET", "/signin", None)
async def sign_in_by_link(request: Request, token: FromQuery[str] = "") -> Html:
    # Another site must not be able to sign someone in under its own token, unasked.
    if not token or is_cross_origin(request):
        return form(request, given=token)
    return await _sign_in(request, token, "/")


@route("POST", "/signin", None)
async def sign_in(request: Request) -> Html:
    await read_form(request)
    return await _sign_in(request, request.fields.get("token", "").strip(), own_address(request.fields.get("then")))


@route("GET", "/signin/oidc", None)
def go_to_provider(request: Request, then: FromQuery[str] = "/") -> Html:
    address, flow = _provider(request).begin()
    response = see_other(address)
    _set_cookie(request, response, _FLOW_COOKIE, urlencode(flow | {"then": own_address(then)}), _FLOW_S)
    return response


@route("GET", "/signin/oidc/callback", None)
def return_from_provider(
    request: Request,
    code: FromQuery[str] = "",
    sent_state: Annotated[str, QueryParameter(name="state")] = "",
    error: FromQuery[str] = "",
) -> Html:
    provider, flow = _provider(request), dict(parse_qsl(request.cookies.get(_FLOW_COOKIE, "")))
    then, is_whole = own_address(flow.get("then")), flow.keys() >= {"state", "nonce", "code_verifier"}
    try:
        if error or not code:
            cause = error if error.isidentifier() else "it gave no code"
            raise NotAuthenticated(f"The sign-in provider did not sign you in ({cause:.40}).")
        if not is_whole or not hmac.compare_digest(flow["state"].encode(), sent_state.encode()):
            raise NotAuthenticated("That sign-in took too long, or began in another browser or tab. Try again.")
        person = provider.finish(code, flow)
        name = _choose_tenant(request, person.roles, then)
        with request.tenants.kept_open(name):
            tenant, issuer = request.tenants.get(name), provider.issuer
            secret = tenant.session_store.start(
                tenant.runtime.writer, name=person.name, role=person.roles[name], issuer=issuer, subject=person.subject
            )
    except StoreNotFound:
        response = form(request, 403, cause="Your role is in a tenant that this store does not have.")
    except (NotAuthenticated, Forbidden) as refusal:
        response = form(request, 403 if isinstance(refusal, Forbidden) else 401, cause=str(refusal), then=then)
    else:
        response = _signed_in(request, secret, then)
    response.delete_cookie(_FLOW_COOKIE)
    return response


@page("/signout", method="POST")
def sign_out(request: Request) -> Html:
    tenant = request.caller.tenant
    tenant.session_store.end(tenant.runtime.writer, tokens.digest_of(request.scope["state"]["secret"]))
    (response := see_other("/signin")).delete_cookie(COOKIE)
    return response


@route("GET", "/assets/{name:str}", None)
async def asset(name: Name) -> Response[bytes]:
    if name not in _ASSETS:
        raise NotFound("There is no such file.")
    return Response(_read(name), media_type=_ASSETS[name])


def _provider(request: Request) -> "IdentityProvider":
    provider: IdentityProvider | None = request.app.state["oidc"]
    if provider is None:
        raise NotFound("This server has no sign-in provider.")
    return provider


def _choose_tenant(request: Request, roles: dict[str, str], then: str) -> str:
    """The one that the link names, or else the server's own, or else the first in which the person has a role."""
    home = request.tenants.settings.home
    wanted = parse_qs(urlsplit(then).query).get("tenant", [home if home in roles else min(roles)])[0]
    if wanted not in roles:
        raise Forbidden(f"You have no role in the tenant {wanted!r:.70}. Ask whoever runs this server.")
    return wanted


async def _sign_in(request: Request, token: str, then: str) -> Html:
    auth: AuthMiddleware = request.app.state["auth"]
    try:
        caller = await auth.identify(request, token or "none")
    except NotAuthenticated as refusal:
        return form(request, 401, cause=str(refusal), then=then)
    secret = await asyncio.to_thread(caller.tenant.session_store.start, caller.runtime.writer, token=caller.token.id)
    return _signed_in(request, secret, then)


def _signed_in(request: Request, secret: str, then: str) -> Html:
    _set_cookie(request, response := see_other(then), COOKIE, secret, int(sessions.LIFETIME.total_seconds()))
    return response


def _set_cookie(request: Request, response: Html, name: str, value: str, seconds: int) -> None:
    is_https = "https" in (request.scope["scheme"], request.header(b"x-forwarded-proto"))
    is_https |= request.tenants.settings.public_url == f"https://{request.header(b'host')}"
    # Lax, so that an address that someone has shared opens signed in.
    response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="lax", secure=is_https)


@cache
def _read(name: str) -> bytes:
    return files(__package__).joinpath("assets", name).read_bytes()
