"""A small MCP server and a small MCP host that run in this process, for drilling the gateway.

They exchange the protocol's own messages, so the gateway cannot tell them from peers at the end of a pipe.
"""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.host_session import HostSession
from deedlog.adapters.gateway.jsonrpc import Connect, Json, OwnRequests, Transport, at
from deedlog.events import values

_TIMEOUT_S = 60


class LocalServer:
    """A server whose `tools` are as `tools/list` gives them. `call` gives the response to a call's parameters."""

    def __init__(self, tools: list[Json], call: Callable[[Json], Json], name: str = "desk") -> None:
        self.tools, self.call, self.name = tools, call, name
        self.received: list[Json] = []
        self.connections: list[ServerConnection] = []

    def connect(self, on_message: Callable[[Json], None], on_end: Callable[[str], None]) -> Transport:
        self.connections.append(connection := ServerConnection(self, on_message, on_end))
        return connection


class ServerConnection:
    """One connection to a `LocalServer`. Each call runs on a thread of its own."""

    def __init__(self, server: LocalServer, on_message: Callable[[Json], None], on_end: Callable[[str], None]) -> None:
        self._server, self.say, self.end = server, on_message, on_end

    def send(self, message: Json) -> None:
        self._server.received.append(message := values.decode(values.encode(message)))
        if message.get("method") == "tools/call":
            threading.Thread(target=contextvars.copy_context().run, args=(self._answer, message), daemon=True).start()
        elif jsonrpc.is_request(message):
            self._answer(message)

    def close(self) -> None:
        self.end("The server has stopped.")

    def _answer(self, request: Json) -> None:
        server, params = self._server, at(request, "params")
        if request["method"] == "tools/call":
            try:
                body = server.call(params)
            except Exception as error:
                body = text_result(values.describe(error), isError=True)
        elif request["method"] == "initialize":
            info = {"name": server.name, "version": "1"}
            agreed = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
            body = {"result": agreed}
        else:
            body = {"result": {"tools": server.tools} if request["method"] == "tools/list" else {}}
        self.say(values.decode(values.encode(jsonrpc.response(request["id"], body))))


def text_result(text: str, **more: Any) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], **more}}


class LocalHost:
    """A host. With `elicit`, which gives the person's answer to a form, it says that it can ask them.

    With `has_envelope` it speaks version 2026-07-28, and otherwise it makes a handshake.
    """

    def __init__(
        self, connect: Connect, elicit: Callable[[Json], Json] | None = None, *, has_envelope: bool = False
    ) -> None:
        self.elicit, self.notifications = elicit, list[Json]()
        self.requests = OwnRequests(lambda message, _: self.transport.send(message))
        self.transport = connect(self._receive, self.requests.end)
        capabilities: Json = {"elicitation": {}} if elicit else {}
        self._envelope = {jsonrpc.VERSION: "2026-07-28", jsonrpc.CAPABILITIES: capabilities} if has_envelope else {}
        if not has_envelope:
            info = {"name": "host", "version": "1"}
            self.request("initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo=info)
            self.transport.send(jsonrpc.notification("notifications/initialized", {}))

    def start(self, method: str, **params: Any) -> tuple[str, Future[Json]]:
        meta = self._envelope | params.get("_meta", {})
        return self.requests.start(method, params | {"_meta": meta} if meta else params)

    def request(self, method: str, **params: Any) -> Json:
        return self.start(method, **params)[1].result(_TIMEOUT_S)

    def call(self, name: str, arguments: Json, **more: Any) -> Json:
        """The last response to a call, after any rounds of questions."""
        of_round: Json = {}
        while True:
            answer = self.request("tools/call", name=name, arguments=arguments, **more, **of_round)
            if (result := at(answer, "result")).get("resultType") != "input_required" or self.elicit is None:
                return answer
            given = {key: self.elicit(each["params"]) for key, each in at(result, "inputRequests").items()}
            of_round = {"inputResponses": given, "requestState": result.get("requestState")}

    def close(self) -> None:
        self.transport.close()

    def _receive(self, message: Json) -> None:
        if message.get("method") == "elicitation/create" and self.elicit:
            self.transport.send(jsonrpc.response(message["id"], {"result": self.elicit(message["params"])}))
        elif not self.requests.take(message):
            self.notifications.append(message)


class GatewayConnection:
    """A host's connection to a gateway in this process. `partial(GatewayConnection, gateway, user)` is a `Connect`."""

    def __init__(
        self, gateway: Gateway, user: str | None, on_message: Callable[[Json], None], on_end: Callable[[str], None]
    ) -> None:
        def deliver(message: Json, _: object) -> bool:
            on_message(message)
            return True

        session = HostSession(gateway, user, deliver, lambda _: None)
        self._session, self._on_end = session, on_end

    def send(self, message: Json) -> None:
        self._session.receive(message)

    def close(self) -> None:
        self._session.close()
        self._on_end("The gateway has stopped.")


def status_of(response: Json) -> str | None:
    """What the gateway says that a call has come to."""
    return at(response, "result", "_meta").get("deedlog/status")


WAITING = ("awaiting_approval", "in_progress", "unknown", "blocked", "unavailable")
