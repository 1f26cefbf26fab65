"""The gateway as a streamable HTTP server: who may reach it, its sessions, and its responses."""

import asyncio
import ipaddress
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvicorn
from mcp.shared import inbound
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.http_session import HttpSession, Stream
from deedlog.adapters.gateway.jsonrpc import Json, at
from deedlog.events import values
from deedlog.events.errors import DeedlogError

PATH = "/mcp"
_SESSION_HEADER = "mcp-session-id"
_MOST_SESSIONS = 64  # Each may have a process.
_IDLE_S, _IDLE_WHEN_FULL_S, _PING_S = 3600, 10, 15


@dataclass(frozen=True, kw_only=True)
class Access:
    """Who may use the endpoint. `user_of` gives the user of a valid token. `user` is that of a request with none."""

    user_of: Callable[[str], str | None]
    user: str | None
    needs_token: bool
    is_on_loopback: bool
    public_url: str | None = None

    def admits_names(self, host: str, origin: str | None) -> bool:
        """Keeps out a web page, which can send requests to this machine under its own origin or its own host name."""
        public = urlsplit(self.public_url or "")
        own = [f"http://{host}", f"https://{host}", *[f"{public.scheme}://{public.netloc}"] * bool(self.public_url)]
        if origin is not None and origin.lower() not in map(str.lower, own):
            return False
        with suppress(ValueError):
            if (name := urlsplit(f"//{host}").hostname) and name in ("localhost", public.hostname):
                return True
            if not self.is_on_loopback and not self.public_url:
                return True  # Its names are not known here, and a page has no token.
            return ipaddress.ip_address(name or "").is_loopback or not self.is_on_loopback
        return False


class _Refusal(Exception):
    """Ends an HTTP request with a JSON-RPC error."""

    def __init__(self, status: int, words: str, code: int = jsonrpc.INVALID_REQUEST) -> None:
        self.status, self.message = status, jsonrpc.response(None, jsonrpc.failure(code, words))


class Endpoint:
    """The ASGI application."""

    def __init__(self, gateway: Gateway, access: Access) -> None:
        self._gateway, self._access = gateway, access
        self._lock = threading.RLock()
        self._sessions: dict[tuple[str | None, str | None], HttpSession] = {}  # By user, and id unless it is shared.
        self._closing: list[threading.Thread] = []
        self._is_stopping = False

    def serve(self, listening: socket.socket, stop: threading.Event) -> None:
        """Serve until `stop` is set, and then let the calls that are under way end."""
        config = uvicorn.Config(
            self, interface="asgi3", lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=2
        )
        server = uvicorn.Server(config)
        (serving := threading.Thread(target=server.run, args=([listening],), daemon=True)).start()
        while not stop.wait(60):
            self._drop_idle(_IDLE_S)
        with self._lock:
            self._is_stopping = True
            self._drop_idle(-1)
        for each in list(self._closing):
            each.join()
        server.should_exit = True
        serving.join()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await self._handle(request, await self._admitted(request), send)
        except _Refusal as refusal:
            headers = {401: {"www-authenticate": "Bearer"}, 405: {"allow": "GET, POST, DELETE"}}.get(refusal.status)
            await _json(refusal.message, refusal.status, headers)(scope, receive, send)
        except DeedlogError as error:
            await _json(_Refusal(503, str(error), jsonrpc.NOT_SENT).message, 503)(scope, receive, send)
        except ClientDisconnect:
            await Response(status_code=400)(scope, receive, send)

    async def _admitted(self, request: Request) -> str | None:
        """The request's user."""
        headers, access = request.headers, self._access
        if not access.admits_names(headers.get("host", ""), headers.get("origin")):
            raise _Refusal(403, "The Host or the Origin is not this gateway's. Behind a proxy, give --public-url.")
        if request.scope["path"].rstrip("/") != PATH:
            raise _Refusal(404, f"The gateway is at {PATH}.")
        if "authorization" not in headers and not access.needs_token:
            return access.user
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or (user := await asyncio.to_thread(access.user_of, token.strip())) is None:
            raise _Refusal(401, "This needs a valid bearer token, from `deedlog token create NAME --role agent`.")
        return user

    async def _handle(self, request: Request, user: str | None, send: Send) -> None:
        id = request.headers.get(_SESSION_HEADER)
        if request.method == "POST":
            await self._post(request, user, id, send)
        elif request.method == "GET" and id:
            (session := self._session(user, id)).listen(stream := Stream())
            await _respond(request, send, session, stream, {}, is_single=False)
        elif request.method == "DELETE" and id:
            self._drop((user, id), self._session(user, id))
            await Response(status_code=204)(request.scope, request.receive, send)
        else:
            raise _Refusal(405, "Send a POST. Only a session takes a GET or a DELETE.")

    async def _post(self, request: Request, user: str | None, id: str | None, send: Send) -> None:
        messages, headers = await _messages_in(request), {}
        first, version = messages[0], request.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
        if first.get("method") == "initialize" and "id" in first:
            headers[_SESSION_HEADER] = id = os.urandom(16).hex()
            session = await asyncio.to_thread(self._open, user, id)
        elif id is not None:
            session = self._session(user, id)
        elif version in (None, *HANDSHAKE_PROTOCOL_VERSIONS) or len(messages) > 1:
            raise _Refusal(400, "The Mcp-Session-Id header is missing. Begin with `initialize`.")
        elif not jsonrpc.is_request(first):
            # It would name a request by an id that only its own host knows.
            await Response(status_code=202)(request.scope, request.receive, send)
            return
        else:
            _check_envelope(first, request)
            session = self._sessions.get((user, None)) or await asyncio.to_thread(self._open, user, None)
        stream = Stream()
        if all(each.get("method") == "tools/call" for each in messages):
            session.post(messages, stream)  # It only hands them to a worker.
        else:
            await asyncio.to_thread(session.post, messages, stream)
        if requests := sum(map(jsonrpc.is_request, messages)):
            await _respond(request, send, session, stream, headers, is_single=requests == len(messages) == 1)
        else:
            await Response(status_code=202)(request.scope, request.receive, send)

    def _session(self, user: str | None, id: str) -> HttpSession:
        if (session := self._sessions.get((user, id))) is None:
            raise _Refusal(404, "This session has ended. Begin another with `initialize`.")
        return session

    def _open(self, user: str | None, id: str | None) -> HttpSession:
        def on_end() -> None:
            with self._lock:  # Which also waits until the session below has been made.
                self._drop((user, id), session)

        with self._lock:
            if known := self._sessions.get((user, id)):
                return known
            if len(self._sessions) >= _MOST_SESSIONS:
                self._drop_idle(max(_IDLE_WHEN_FULL_S, *(each.idle_seconds for each in self._sessions.values())))
            if self._is_stopping or len(self._sessions) >= _MOST_SESSIONS:
                raise _Refusal(503, f"The gateway is stopping, or has {_MOST_SESSIONS} sessions.", jsonrpc.NOT_SENT)
            self._sessions[user, id] = session = HttpSession(self._gateway, user, on_end, is_shared=id is None)
            return session

    def _drop_idle(self, seconds: float) -> None:
        for key, session in list(self._sessions.items()):
            if session.idle_seconds >= seconds:
                self._drop(key, session)

    def _drop(self, key: tuple[str | None, str | None], session: HttpSession) -> None:
        with self._lock:
            if self._sessions.get(key) is session:
                del self._sessions[key]
                (closing := threading.Thread(target=session.close)).start()
                self._closing = [*filter(threading.Thread.is_alive, self._closing), closing]


async def _messages_in(request: Request) -> list[Json]:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise _Refusal(415, "The Content-Type must be application/json.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > jsonrpc.MAX_MESSAGE_BYTES:
            raise _Refusal(413, f"A message may have {jsonrpc.MAX_MESSAGE_BYTES >> 20} MiB.")
    try:
        return jsonrpc.parse(bytes(body))
    except ValueError as error:
        raise _Refusal(400, f"Not a message: {error}.", jsonrpc.PARSE_ERROR) from None


def _check_envelope(message: Json, request: Request) -> None:
    """The headers must agree with the body. Which versions are spoken is for the server to say."""
    asked = [request.headers[inbound.MCP_PROTOCOL_VERSION_HEADER]]
    found = inbound.classify_inbound_request(message, headers=request.headers, supported_modern_versions=asked)
    if isinstance(found, inbound.InboundLadderRejection):
        (refusal := _Refusal(400, found.message, found.code)).message["id"] = message["id"]
        raise refusal


async def _respond(
    request: Request, send: Send, session: HttpSession, stream: Stream, headers: dict[str, str], *, is_single: bool
) -> None:
    """Answer with JSON if the one response is the first thing to come, and otherwise with a stream of events."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        await disconnect()
        stream.put(None)

    async def disconnect() -> None:
        if cancellations := session.disconnect(stream):
            await asyncio.to_thread(session.post, cancellations, stream)

    watching = asyncio.create_task(watch())
    try:
        message = await _next_in(stream) if is_single else {}
        if message and "method" not in message:
            code = at(message, "error").get("code")
            has_status = session.is_shared and isinstance(code, int) and code != jsonrpc.INVALID_PARAMS
            status = inbound.ERROR_CODE_HTTP_STATUS.get(code, 200) if has_status and code else 200
            await _json(message, status, headers)(request.scope, request.receive, send)
            return
        headers = headers | {
            "content-type": "text/event-stream",
            "cache-control": "no-cache",
            "x-accel-buffering": "no",
        }
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
        while message is not None:
            event = b"event: message\ndata: %b\n\n" % values.encode(message) if message else b": ping\n\n"
            await send({"type": "http.response.body", "body": event, "more_body": True})
            message = await _next_in(stream)
        await send({"type": "http.response.body"})
    finally:
        watching.cancel()
        await disconnect()


async def _next_in(stream: Stream) -> Json | None:
    """The next message, None at the end, or an empty one when it is time to show that the stream is alive."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PING_S):
            return await stream.queue.get()
    return {}


def _json(message: Json, status: int, headers: dict[str, str] | None = None) -> Response:
    return Response(values.encode(message), status, headers, "application/json")
