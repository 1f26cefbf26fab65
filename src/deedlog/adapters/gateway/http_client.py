"""A server that is reached over streamable HTTP, through the MCP package's transport on a loop of its own."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import jsonrpc_message_adapter

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.jsonrpc import Json, at
from deedlog.adapters.gateway.server_tools import tools_in
from deedlog.events import values

_CLOSE_S = 7
_TURNED_AWAY = (401, 403, 405, 413, 415, 429)


class _Client(httpx2.AsyncClient):
    """Answers a request that certainly did not reach a tool with NOT_SENT. The transport would not tell them apart."""

    has_lost_session = False

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            problem = f"The server cannot be reached ({values.describe(error)})."
        else:
            is_lost = response.status_code == 404 and "mcp-session-id" in request.headers
            if not is_lost and response.status_code not in _TURNED_AWAY:
                return response
            self.has_lost_session |= is_lost
            problem = f"The server refused the request with HTTP {response.status_code} {response.reason_phrase}."
            await response.aclose()
        return httpx2.Response(
            503, json=jsonrpc.response(None, jsonrpc.failure(jsonrpc.NOT_SENT, problem)), request=request
        )


class HttpServer:
    """One connection to the server at `url`. It sends `headers`, and none of the host's."""

    def __init__(
        self, url: str, headers: Mapping[str, str], on_message: Callable[[Json], None], on_end: Callable[[str], None]
    ) -> None:
        self._url, self._headers, self._on_message, self._on_end = url, dict(headers), on_message, on_end
        self._loop, self._outbox = asyncio.new_event_loop(), asyncio.Queue[Json | None]()
        self._version: str | None = None  # What the handshake agreed on.
        self._schemas: dict[str, Json] = {}
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, message: Json | None) -> None:
        with suppress(RuntimeError):  # The connection has ended.
            self._loop.call_soon_threadsafe(self._outbox.put_nowait, message)

    def close(self) -> None:
        self.send(None)
        self._thread.join(_CLOSE_S)

    def _run(self) -> None:
        reason = "The server has ended the session."
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._relay())
        except Exception as error:
            reason = f"The connection to the server failed ({type(error).__name__})."
        finally:
            self._on_end(reason)

    async def _relay(self) -> None:
        timeout, limits = httpx2.Timeout(30, read=None), httpx2.Limits(max_connections=None)
        async with (
            _Client(headers=self._headers, timeout=timeout, limits=limits) as client,
            streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=jsonrpc.MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as (incoming, outgoing),
        ):

            async def read() -> None:
                async for each in incoming:
                    if isinstance(each, SessionMessage):
                        self._receive(each.message.model_dump(by_alias=True, mode="json", exclude_unset=True))
                    if client.has_lost_session:
                        break

            reading = asyncio.create_task(read())
            reading.add_done_callback(lambda _: self._outbox.put_nowait(None))
            while (message := await self._outbox.get()) is not None:
                if prepared := self._prepared(message):
                    await outgoing.send(prepared)
            reading.cancel()

    def _receive(self, message: Json) -> None:
        result = at(message, "result")
        if "serverInfo" in result and isinstance(version := result.get("protocolVersion"), str):
            self._version = version
        self._schemas |= {tool.name: tool.schema for tool in tools_in(result)}
        self._on_message(message)

    def _prepared(self, message: Json) -> SessionMessage | None:
        try:
            typed = jsonrpc_message_adapter.validate_json(values.encode(message), by_name=False)
        except ValueError:
            if jsonrpc.is_request(message):
                refusal = jsonrpc.failure(jsonrpc.NOT_SENT, "The request is not valid JSON-RPC, or not valid Unicode.")
                self._on_message(jsonrpc.response(message["id"], refusal))
            return None
        return SessionMessage(typed, ClientMessageMetadata(headers=self._headers_for(message)))

    def _headers_for(self, message: Json) -> dict[str, str]:
        """With an envelope, the headers repeat parts of the body. They are made here, as an approver may edit that."""
        method, params = str(message.get("method")), at(message, "params")
        if not (envelope := jsonrpc.envelope_of(params)):
            is_agreed = self._version is not None and method != "initialize"
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: str(self._version)} if is_agreed else {}
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: str(envelope[jsonrpc.VERSION]),
            inbound.MCP_METHOD_HEADER: method,
        }
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId")), str):
            headers[inbound.MCP_NAME_HEADER] = name
        headers = {key: inbound.encode_header_value(value) for key, value in headers.items()}
        schema = self._schemas.get(str(name)) if method == "tools/call" else None
        if schema and inbound.find_invalid_x_mcp_header(schema) is None:
            headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), at(params, "arguments"))
        return headers
