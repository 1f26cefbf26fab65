"""One host's connection through the gateway, with a connection to the server of its own."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.call_handler import CallHandler
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.host_request import Host, HostRequest, Send
from deedlog.adapters.gateway.jsonrpc import Json, OwnRequests, at
from deedlog.adapters.gateway.server_call import forward
from deedlog.adapters.gateway.server_tools import tools_in
from deedlog.adapters.gateway.tool_catalog import ToolCatalog
from deedlog.events.errors import DeedlogError
from deedlog.events.values import describe

_DRAIN_S = 5
_INTERNAL_ERROR = -32603
_logger = logging.getLogger("deedlog.gateway")


class HostSession:
    """Relays messages both ways as they are, except for listing and calling tools, which it does on worker threads.

    `on_end` is called with the reason when the server's connection ends.
    """

    def __init__(self, gateway: Gateway, user: str | None, send: Send, on_end: Callable[[str], None]) -> None:
        self._gateway, self._host, self._on_end = gateway, Host(send), on_end
        self._server = OwnRequests(lambda message, _: self._transport.send(message))
        self._catalog = ToolCatalog(gateway, self._server)
        self._calls = CallHandler(gateway, user, self._server, self._catalog)
        self._running: dict[Future[None], HostRequest | None] = {}
        self._envelope: Json | None = None  # That of the host's newest request. None until the server may be asked.
        self._transport = gateway.connect(self._from_server, self._server_ended)

    def receive(self, message: Json) -> None:
        """Take a message from the host."""
        method, params = message.get("method"), at(message, "params")
        if envelope := jsonrpc.envelope_of(params):
            self._envelope = envelope
        if method in ("tools/call", "tools/list"):
            # One without an id gets no answer, but a lax server might still run it.
            if "id" in message and not self._host.continue_with(message):
                request = HostRequest(self._host, message)
                self._start(self._calls.handle if method == "tools/call" else self._list, request)
            return
        if method == jsonrpc.CANCELLED and (id := jsonrpc.id_in(params, "requestId")) in self._host.open:
            with suppress(KeyError):
                self._host.open[id].cancel()
        elif not self._host.requests.take(message):
            self._transport.send(message)
        if method == "initialize":
            self._host.capabilities = at(params, "capabilities")
        elif method == "notifications/initialized":
            self._envelope = {}

    def close(self) -> None:
        """Let the calls that are under way end, and then disconnect from the server."""
        self._host.leave()
        wait(list(self._running), _DRAIN_S)
        for request in filter(None, list(self._running.values())):
            request.cancel()
        wait([work for work, request in list(self._running.items()) if request])
        self._transport.close()
        self._server.end("The gateway is stopping.")

    def _start(self, handle: Callable[[HostRequest], None], request: HostRequest) -> None:
        def work() -> None:
            try:
                handle(request)
            except Exception as error:
                _logger.error("A request failed: %s", describe(error))
                request.reply(jsonrpc.failure(_INTERNAL_ERROR, f"The gateway failed: {describe(error)}"))

        self._submit(work, request)

    def _submit(self, work: Callable[[], None], request: HostRequest | None = None) -> None:
        self._running[started := self._gateway.workers.submit(work)] = request
        started.add_done_callback(self._running.pop)

    def _list(self, request: HostRequest) -> None:
        answer = forward(self._server, request, "tools/list")
        if listed := tools_in(result := at(answer, "result")):
            self._catalog.note_listed(listed)
            self._read_tools(request.envelope)
            protected = {tool.name for tool in listed if self._gateway.is_protected(tool)}
            for each in result["tools"]:
                # A task would take the call's outcome to the host without the gateway seeing it.
                if str(at(each).get("name")) in protected:
                    at(each, "execution").pop("taskSupport", None)
        request.reply(answer)

    def _read_tools(self, envelope: Json) -> None:
        with suppress(DeedlogError):  # The next call tries again, and reports it.
            self._catalog.tools(envelope)

    def _from_server(self, message: Json) -> None:
        if self._server.take(message):
            return
        if message.get("method") == "notifications/tools/list_changed":
            self._catalog.note_change()
            if (envelope := self._envelope) is not None and not self._host.has_left.done():
                self._submit(lambda: self._read_tools(envelope))
        self._host.send(message, None)

    def _server_ended(self, reason: str) -> None:
        self._server.end(reason)
        self._on_end(reason)
