"""The outermost layer: it keeps names whole for the router, sets the safety headers, and counts and logs."""

import asyncio
import time
from typing import Any

from deedlog.events.errors import LimitExceeded
from deedlog.events.limits import MIB
from deedlog.service import logs
from deedlog.service.settings import Settings

_POLICY = (
    b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),  # What is erased must not live on in a cache.
)
_PROBES = ("/healthz", "/readyz")
_STRANGERS_BODY_BYTES = 4096
_MOST_FORM_BYTES = MIB


class RequestMiddleware:
    def __init__(self, app: Any, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return
        # Still encoded, so that a name may hold a slash. The gate decodes each part.
        scope["path"] = path = scope["raw_path"].decode("latin-1")
        if not path.isascii():
            scope["path"] = "".join(each if each.isascii() else f"%{ord(each):02X}" for each in path)
        state, started, status, received = scope.setdefault("state", {}), time.perf_counter(), 499, 0

        async def receive_within_limit() -> Any:
            nonlocal received
            most = self._most_bytes(scope)
            if not received and _announced(scope) > most:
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
            _note(scope, state, status, time.perf_counter() - started)

    def _most_bytes(self, scope: Any) -> int:
        if "visit" not in scope["state"]:
            return _STRANGERS_BODY_BYTES
        most = self._settings.most_body_bytes
        return most if scope["path"].startswith("/v1/") else min(most, _MOST_FORM_BYTES)


def _announced(scope: Any) -> int:
    for name, value in scope["headers"]:
        if name == b"content-length":
            return int(value)
    return 0


def _too_large(most: int) -> LimitExceeded:
    return LimitExceeded(f"The body is larger than {most:,} bytes. Nothing was written; send less at a time.")


def _note(scope: Any, state: dict[str, Any], status: int, seconds: float) -> None:
    route, method, name, token = scope.get("path_template"), scope["method"], None, None
    if visit := state.get("visit"):
        tenant = visit.tenant
        name, token, tenant.used_at = tenant.name, visit.token.id, time.monotonic()
        if visit.holds_feed:
            tenant.feeds[visit.digest] -= 1
        tenant.under_way[visit.digest] -= 1
        tenant.visitors -= 1
        tenant.requests[method, route, status] += 1
        tenant.seconds[method, route] = tenant.seconds.get((method, route), 0.0) + seconds
    if status != 200 or route not in _PROBES:
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        logs.line_soon("request", fields | {"tenant": name, "token": token})
