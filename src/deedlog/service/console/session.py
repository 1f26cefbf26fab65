"""Signing in and out, and the files that every page needs."""

import re
from functools import cache
from importlib.resources import files

from litestar import Response
from litestar.params import FromQuery

from deedlog.events.errors import NotFound
from deedlog.service.console.renderer import Html, page, render, see_other
from deedlog.service.middleware import COOKIE, AuthMiddleware, is_cross_origin, read_form
from deedlog.service.routes import Name, Request, route

_SESSION_S = 12 * 3600
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


@route("GET", "/signin", None)
async def sign_in_by_link(request: Request, token: FromQuery[str] = "") -> Html:
    # Another site must not be able to sign someone in under its own token, unasked.
    if not token or is_cross_origin(request):
        return render(request, "signin", cause=None, then="/", given=token)
    return await _sign_in(request, token, "/")


@route("POST", "/signin", None)
async def sign_in(request: Request) -> Html:
    await read_form(request)
    then = request.fields.get("then", "")
    is_ours = re.fullmatch(r"/(?!/)[\w%./?&=+~-]*", then, re.ASCII)
    return await _sign_in(request, request.fields.get("token", "").strip(), then if is_ours else "/")


@page("/signout", method="POST")
async def sign_out() -> Html:
    (response := see_other("/signin")).delete_cookie(COOKIE)
    return response


@route("GET", "/assets/{name:str}", None)
async def asset(name: Name) -> Response[bytes]:
    if name not in _ASSETS:
        raise NotFound("There is no such file.")
    return Response(_read(name), media_type=_ASSETS[name])


async def _sign_in(request: Request, secret: str, then: str) -> Html:
    auth: AuthMiddleware = request.app.state["auth"]
    await auth.identify(request, secret)
    is_https = "https" in (request.scope["scheme"], request.header(b"x-forwarded-proto"))
    # Lax, so that an address that someone has shared opens signed in.
    (response := see_other(then)).set_cookie(
        COOKIE, secret, max_age=_SESSION_S, httponly=True, samesite="lax", secure=is_https
    )
    return response


@cache
def _read(name: str) -> bytes:
    return files(__package__).joinpath("assets", name).read_bytes()
