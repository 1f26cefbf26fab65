"""JSON-RPC messages as MCP uses them, and the requests that the gateway makes of its own accord.

Up to the protocol's version 2025-11-25, a connection opens with a handshake, and a server may send requests. From
2026-07-28, each request carries an *envelope* instead: the version and the host's capabilities, in its `_meta`.
"""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from deedlog.events import values
from deedlog.events.limits import MIB

Json = dict[str, Any]
RequestId = str | int

MAX_MESSAGE_BYTES = 64 * MIB
CANCELLED = "notifications/cancelled"
META_PREFIX = "io.modelcontextprotocol/"
VERSION, CAPABILITIES = f"{META_PREFIX}protocolVersion", f"{META_PREFIX}clientCapabilities"

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
CONNECTION_CLOSED = -32000
NOT_SENT = -31000  # The gateway's own code, for a request that certainly did not reach the server.


class Transport(Protocol):
    """One connection to a server. Neither method raises: a failure ends the connection, or answers the request."""

    def send(self, message: Json) -> None: ...

    def close(self) -> None: ...


# Opens a connection, given what to call with each message from the server, and with the reason once it has ended.
Connect = Callable[[Callable[[Json], None], Callable[[str], None]], Transport]


def parse(data: bytes) -> list[Json]:
    """The message in some bytes, or those of a batch. Raises ValueError for anything else."""
    try:
        parsed = values.decode(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    messages = parsed if isinstance(parsed, list) else [parsed]
    if not messages or not all(map(_is_message, messages)):
        raise ValueError("it is JSON, but not JSON-RPC")
    return messages


def _is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if "method" in value:
        return isinstance(value["method"], str) and type(value.get("id", 0)) in (str, int)
    return ("result" in value or "error" in value) and type(value.get("id")) in (str, int, type(None))


def at(value: object, *path: str) -> Json:
    """The object at a path, or an empty one if there is anything else."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def id_in(holder: Json, field: str) -> RequestId | None:
    return found if isinstance(found := holder.get(field), str | int) else None


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def envelope_of(params: Json) -> Json:
    """The envelope among a request's parameters, which is empty if the connection began with a handshake."""
    meta = at(params, "_meta")
    return {key: meta[key] for key in meta if key.startswith(META_PREFIX)} if VERSION in meta else {}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def response(id: RequestId | None, body: Json) -> Json:
    """`body` holds the `result` or the `error`."""
    return {"jsonrpc": "2.0", "id": id} | {key: body[key] for key in ("result", "error") if key in body}


def failure(code: int, words: str) -> Json:
    return {"error": {"code": code, "message": words}}


class OwnRequests:
    """The gateway's own requests to one peer. Their ids are unlike any other's, so no answer is taken for another."""

    def __init__(self, send: Callable[[Json, RequestId | None], object]) -> None:
        self._send, self._prefix, self._numbers = send, f"deedlog-{os.urandom(6).hex()}-", itertools.count(1)
        self._lock = threading.Lock()
        self._open: dict[str, Future[Json]] = {}
        self._ended_because: str | None = None

    def start(self, method: str, params: Json, about: RequestId | None = None) -> tuple[str, Future[Json]]:
        """Send a request, as part of the peer's own request `about`. Gives its id and its future response."""
        id, answer = f"{self._prefix}{next(self._numbers)}", Future[Json]()
        with self._lock:
            if self._ended_because is not None:
                answer.set_result(failure(NOT_SENT, self._ended_because))
                return id, answer
            self._open[id] = answer
        self._send({"jsonrpc": "2.0", "id": id, "method": method, "params": params}, about)
        return id, answer

    def take(self, message: Json) -> bool:
        """Whether a message is the response to one of these requests, which it then completes."""
        if "method" in message or not str(message.get("id")).startswith(self._prefix):
            return False
        if answer := self._open.pop(message["id"], None):
            answer.set_result(message)
        return True

    def cancel(self, id: str, reason: str) -> None:
        if self._open.pop(id, None):
            self._send(notification(CANCELLED, {"requestId": id, "reason": reason}), None)

    def end(self, reason: str) -> None:
        """Fail the open requests, which the peer may have acted on, and any later one, which is not sent."""
        with self._lock:
            self._ended_because = self._ended_because or reason
        for id in list(self._open):
            if answer := self._open.pop(id, None):
                answer.set_result(failure(CONNECTION_CLOSED, reason))
