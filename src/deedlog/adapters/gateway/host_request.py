"""A host's request that the gateway answers itself, and the two ways of putting a question to the host meanwhile."""

import os
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from typing import Any

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.jsonrpc import Json, OwnRequests, RequestId, at

_NEXT_ROUND_S = 600
OWN_STATE = "deedlog-"  # How every `requestState` of the gateway's begins.
QUESTION = "deedlog-question"

# Sends the host a message that belongs to its request with this id, if to any. False if the host is not there.
Send = Callable[[Json, RequestId | None], bool]


class Host:
    """The host of one session. `capabilities` are from its handshake, if it made one."""

    def __init__(self, send: Send) -> None:
        self.send, self.requests = send, OwnRequests(send)
        self.capabilities: Json = {}
        self.open: dict[RequestId, HostRequest] = {}
        self.awaited: dict[str, tuple[HostRequest, Future[None]]] = {}  # By the state that the next round will carry.
        self.has_left: Future[None] = Future()

    def leave(self) -> None:
        """The host sends nothing more, so no question will be answered."""
        self.requests.end("The host has disconnected.")
        _signal(self.has_left)

    def continue_with(self, message: Json) -> bool:
        """Whether a request is the next round of one that waits for it. That one then takes it over."""
        params = at(message, "params")
        request, arrived = self.awaited.get(state := str(params.get("requestState")), (None, None))
        if (
            not request
            or not arrived
            or any(params.get(key) != request.params.get(key) for key in ("name", "arguments"))
        ):
            return False
        if self.awaited.pop(state, None) is None:
            return False
        request.begin_round(message)
        _signal(arrived)
        return True


class HostRequest:
    """One request. If the server needs input, it lasts over several rounds, each with its own id and parameters."""

    def __init__(self, host: Host, message: Json) -> None:
        self._host = host
        self.cancelled: Future[None] = Future()
        self.begin_round(message)

    def begin_round(self, message: Json) -> None:
        self.id: RequestId | None = message["id"]
        self.params = at(message, "params")
        self.envelope = jsonrpc.envelope_of(self.params)
        self._host.open[message["id"]] = self

    @property
    def can_show_form(self) -> bool:
        capabilities = at(self.envelope, jsonrpc.CAPABILITIES) if self.envelope else self._host.capabilities
        return isinstance(modes := capabilities.get("elicitation"), dict) and ("form" in modes or "url" not in modes)

    def cancel(self) -> None:
        _signal(self.cancelled)

    def reply(self, body: Json) -> bool:
        """Answer with a `result` or an `error`. False if the host has stopped waiting for it, or may have."""
        id, self.id = self.id, None
        if id is None:
            return False
        if self._host.open.get(id) is self:
            del self._host.open[id]
        is_there = not self._host.has_left.done()
        return not self.cancelled.done() and self._host.send(jsonrpc.response(id, body), id) and is_there

    def ask(self, method: str, params: Json) -> Json:
        """Send the host a request, as a server may after a handshake. Its result is empty unless the host gives one."""
        id, answer = self._host.requests.start(method, params, self.id)
        if not self.wait_for(answer):
            self._host.requests.cancel(id, "The call was cancelled.")
            return {}
        return at(answer.result(), "result")

    def show_form(self, form: Json) -> Json:
        """Ask the person, in the way of the host's version, and wait. The result is empty unless the host gives one."""
        if not self.envelope:
            return self.ask("elicitation/create", form)
        return at(self.params, "inputResponses", QUESTION) if self.next_round(asking_for(form)) else {}

    def next_round(self, input_required: Json) -> bool:
        """Pass on the server's request for input, and wait until the host comes back with it. False if it does not."""
        state, arrived = f"{OWN_STATE}{os.urandom(16).hex()}", Future[None]()
        self._host.awaited[state] = self, arrived
        if self.reply({"result": input_required | {"requestState": state}}):
            wait([arrived, self.cancelled, self._host.has_left], _NEXT_ROUND_S, FIRST_COMPLETED)
        if self._host.awaited.pop(state, None):
            return False
        arrived.result()
        return True

    def wait_for(self, answer: Future[Any]) -> bool:
        """False if the request is cancelled first."""
        wait([answer, self.cancelled], return_when=FIRST_COMPLETED)
        return answer.done()


def asking_for(form: Json) -> Json:
    """The result that has a host show a form, and come back with the answer."""
    asked = {QUESTION: {"method": "elicitation/create", "params": form}}
    return {"resultType": "input_required", "inputRequests": asked}


def _signal(future: Future[None]) -> None:
    with suppress(InvalidStateError):
        future.set_result(None)
