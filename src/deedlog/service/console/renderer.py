"""Renders the templates. All that they print is escaped, and characters that hide or reorder text are spelled out."""

import json
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import Response
from litestar.handlers import HTTPRouteHandler
from markupsafe import Markup

from deedlog.events.provider import outside_key
from deedlog.service import formatting
from deedlog.service.middleware import csrf_token
from deedlog.service.operations import APPROVERS, EVERYONE, OVERSEERS
from deedlog.service.routes import AccessRule, Request, route

Html = Response[bytes]

_MISLEADING = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSEEN = ("Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs")
_TONES = {
    "good": ("completed", "succeeded", "settled", "granted", "approved", "clean", "repaired", "intact", "current"),
    "wait": (
        "running",
        "undoing",
        "pending",
        "awaiting_approval",
        "waiting",
        "started",
        "requested",
        "unknown",
        "held",
    ),
    "bad": ("failed", "denied", "reversed", "problem", "problems", "broken", "abandoned", "paused"),
}


def _spelled(char: str) -> str:
    return json.dumps(char)[1:-1] if char != "\x7f" else "\\u007f"


def _visible(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return "" if value is None else value
    return _MISLEADING.sub(lambda found: _spelled(found[0]), value)


def exact(value: object, indent: int | None = None) -> str:
    """As JSON, so 48 and "48" differ, with every character that cannot be seen as its escape."""
    text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent)
    return re.sub("[^\n -~]", lambda found: _spelled(c) if unicodedata.category(c := found[0]) in _UNSEEN else c, text)


def link(*parts: object, **query: object) -> str:
    return with_query("/" + "/".join(quote(str(part), safe="") for part in parts), **query)


def with_query(address: str, **changes: object) -> str:
    """The address with some parameters set. None takes one out."""
    path, _, query = address.partition("?")
    given = {name: value for name, value in (dict(parse_qsl(query)) | changes).items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def own_address(address: str | None, otherwise: str = "/") -> str:
    """An address from a form or a link, if it is one of this console's."""
    return address if address and re.fullmatch(r"/(?!/)[\w%./?&=+~,:@*-]*", address, re.ASCII) else otherwise


def here(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return request.scope["path"] + (f"?{query}" if query else "")


def _when(time: datetime | None) -> str:
    return "" if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    finalize=_visible,
    lstrip_blocks=True,
    trim_blocks=True,
    undefined=StrictUndefined,
)
_templates.globals.update(
    link=link, with_query=with_query, plural=formatting.plural, events=formatting, outside_key=outside_key
)
_templates.filters.update(
    exact=exact,
    name=lambda name: exact(name or "")[1:-1],
    when=_when,
    brief=formatting.brief,
    money=formatting.money,
    number="{:,}".format,
    words=lambda name: str(name).replace("_", " "),
    tone=lambda status: next((tone for tone, statuses in _TONES.items() if status in statuses), "plain"),
)


def page(
    path: str, roles: tuple[str, ...] = EVERYONE, *, method: str = "GET", **rule: Any
) -> Callable[[Any], HTTPRouteHandler]:
    return route(method, path, AccessRule(roles=roles, is_page=True, **rule))


def render(request: Request, template: str, status_code: int = 200, /, **shown: Any) -> Html:
    caller = request.scope["state"].get("caller")
    token = caller.token if caller else None
    common = {
        "token": token,
        "tenant": caller.tenant.name if caller else None,
        "now": caller.runtime.reader.now if caller else None,  # Not called here: the store may be what has failed.
        "csrf": csrf_token(request.scope["state"].get("secret", "")),
        "section": request.scope["path"].split("/")[1],
        "may_decide": token is not None and token.role in APPROVERS,
        "may_oversee": token is not None and token.role in OVERSEERS and token.user is None,
        "follows_decision": request.method == "POST" or "done" in request.query_params,
    }
    text = _templates.get_template(f"{template}.html").render(common | shown)
    return Response(text.encode(errors="backslashreplace"), status_code=status_code, media_type="text/html")


def see_other(address: str) -> Html:
    return Response(b"", status_code=303, media_type="text/html", headers={"location": address})
