"""A server's tools as it lists them, and the first look at a server, which is taken before any host is served."""

import time
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version

from msgspec import Struct

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.jsonrpc import Connect, Json, OwnRequests, at
from deedlog.events.errors import DeedlogError

_START_S = 120  # A server may have to be downloaded first.
_LIST_S = 60
_HANDSHAKE_VERSION, _ENVELOPE_VERSION = "2025-11-25", "2026-07-28"
# A server may offer some tools only to a host that can do these.
_CAPABILITIES: Json = {"elicitation": {}, "sampling": {}, "roots": {}}
_PLAIN_ANSWERS: Json = {"ping": {}, "roots/list": {"roots": []}}


class ServerUnavailable(DeedlogError):
    """The MCP server did not say what tools it has."""


class ServerTool(Struct, frozen=True, kw_only=True):
    """What the gateway needs to know of one tool. `needs_task` says that the server runs it only as a task."""

    name: str
    description: object
    schema: Json
    output_schema: Json | None
    is_read_only: bool
    needs_task: bool


class ServerDescription(Struct, frozen=True):
    """The name that a server gives itself, and its tools. `address` is its command or URL, if that counts."""

    name: str
    tools: dict[str, ServerTool]
    address: object = None


def tools_in(result: Json) -> list[ServerTool]:
    """The tools on one page of `tools/list`."""
    listed = result.get("tools")
    return [
        ServerTool(
            name=each["name"],
            description=each.get("description"),
            schema=at(each, "inputSchema"),
            output_schema=at(each, "outputSchema") or None,
            is_read_only=at(each, "annotations").get("readOnlyHint") is True,
            needs_task=at(each, "execution").get("taskSupport") == "required",
        )
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict) and isinstance(each.get("name"), str)
    ]


def list_tools(requests: OwnRequests, envelope: Json) -> dict[str, ServerTool]:
    """Every page of the server's tools."""
    tools: dict[str, ServerTool] = {}
    params, deadline = {"_meta": envelope} if envelope else {}, time.monotonic() + _LIST_S
    while True:
        answer = _ask(requests, "tools/list", params, deadline - time.monotonic())
        if at(answer, "error").get("code") == jsonrpc.METHOD_NOT_FOUND:
            return tools
        for tool in tools_in(result := _result_of(answer, "tools/list")):
            # Of two tools with one name, nobody knows which a call reaches.
            if tool.name not in tools or not tool.is_read_only:
                tools[tool.name] = tool
        if not (cursor := result.get("nextCursor")):
            return tools
        params = params | {"cursor": cursor}


def describe_server(connect: Connect) -> ServerDescription:
    """Connect, read the server's name and tools, and disconnect.

    A host cannot take this connection over, since a server learns a host's version and capabilities only once.
    """
    requests = OwnRequests(lambda message, _: send(message))
    send: Callable[[Json], None] = lambda _: None  # noqa: E731  # A server may speak before it is connected.

    def on_message(message: Json) -> None:
        if not requests.take(message) and jsonrpc.is_request(message):
            result = _PLAIN_ANSWERS.get(message["method"])
            refusal = jsonrpc.failure(jsonrpc.METHOD_NOT_FOUND, "No host is connected yet.")
            send(jsonrpc.response(message["id"], refusal if result is None else {"result": result}))

    with closing(connect(on_message, requests.end)) as transport:
        send, client = transport.send, {"name": "deedlog-gateway", "version": version("deedlog")}
        opening = {"protocolVersion": _HANDSHAKE_VERSION, "capabilities": _CAPABILITIES, "clientInfo": client}
        if "result" in (answer := _ask(requests, "initialize", opening, _START_S)):
            send(jsonrpc.notification("notifications/initialized", {}))
            envelope, info = {}, at(answer, "result", "serverInfo")
        else:
            envelope = {jsonrpc.VERSION: _ENVELOPE_VERSION, jsonrpc.CAPABILITIES: _CAPABILITIES}
            found = _ask(requests, "server/discover", {"_meta": envelope}, _START_S)
            result = _result_of(found if "result" in found else answer, "initialize")
            info = at(result, "_meta", f"{jsonrpc.META_PREFIX}serverInfo")
        return ServerDescription(str(info.get("name") or "server")[:200], list_tools(requests, envelope))


def _ask(requests: OwnRequests, method: str, params: Json, seconds: float) -> Json:
    id, answer = requests.start(method, params)
    try:
        if seconds > 0:
            return answer.result(seconds)
    except TimeoutError:
        pass
    requests.cancel(id, "It took too long.")
    raise ServerUnavailable(f"The MCP server did not answer {method} in time.")


def _result_of(answer: Json, method: str) -> Json:
    if "result" not in answer:
        raise ServerUnavailable(f"The MCP server did not answer {method}: {at(answer, 'error').get('message')}")
    return at(answer, "result")
