"""Handling a host's `tools/call`: recording it, finding its tool, and passing it on or protecting it."""

import json
import logging
import os
from functools import cached_property

from deedlog.adapters.gateway import jsonrpc, tool_results
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.host_request import HostRequest
from deedlog.adapters.gateway.jsonrpc import Json, OwnRequests, at
from deedlog.adapters.gateway.protected_call import NewestAnswer, ProtectedCall
from deedlog.adapters.gateway.server_call import forward
from deedlog.adapters.gateway.tool_catalog import ToolCatalog
from deedlog.adapters.tool_caller import FINAL
from deedlog.events.errors import DeedlogError, InvalidInput, SecretRefused
from deedlog.memory.conversation_handle import Conversation

_MOST_RECORDED_CHARS = 1_000_000
_logger = logging.getLogger("deedlog.gateway")


class CallHandler:
    """Handles the calls of one session. A call is on disk before the server hears of it, and so is its result before
    the host does.
    """

    def __init__(self, gateway: Gateway, user: str | None, server: OwnRequests, catalog: ToolCatalog) -> None:
        self._gateway, self._user, self._server, self._catalog = gateway, user, server, catalog
        self._newest: NewestAnswer | None = None

    def handle(self, request: HostRequest) -> None:
        name, arguments = request.params.get("name"), request.params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            request.reply(jsonrpc.failure(jsonrpc.INVALID_PARAMS, "A call takes a name, and an object of arguments."))
            return
        id = f"call_{os.urandom(12).hex()}"
        try:
            conversation = self._conversation_for(request)
            called = {"name": name, "arguments": json.dumps(arguments or {}, ensure_ascii=False)}
            conversation.append(
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [{"id": id, "type": "function", "function": called}],
                }
            )
        except DeedlogError as error:
            request.reply(_completed({"result": _not_made(error)}, request))
            return
        call = None
        try:
            if (tool := self._catalog.find(name, request.envelope)) is None:
                # It is not passed on, as the server might take it for a tool that has a rule under another spelling.
                body = jsonrpc.failure(jsonrpc.INVALID_PARAMS, f"Unknown tool: {name:.200}")
            elif self._gateway.is_protected(tool):
                call = ProtectedCall(
                    self._gateway, self._server, self._catalog, request, conversation.id, self._user, id
                )
                body = _completed(call.make(tool, self._newest), request)
            else:
                body = forward(self._server, request, "tools/call")
        except DeedlogError as error:
            body = _completed({"result": _not_made(error)}, request)
        _record_result(conversation, id, body)
        if call and (turn := call.answered_turn):
            self._newest = NewestAnswer(turn.call, call.is_replayed)
            self._gateway.turns.answer(turn, self._user, lambda: request.reply(body))
        else:
            request.reply(body)
        for work in call.deferred if call else ():
            work()

    def _conversation_for(self, request: HostRequest) -> Conversation:
        named = at(request.params, "_meta").get("deedlog/conversation")
        return self._own_conversation if named is None else self._gateway.mem.conversation(named, user=self._user)

    @cached_property
    def _own_conversation(self) -> Conversation:
        return self._gateway.mem.conversation(self._gateway.conversation_of(self._user), user=self._user)


def _not_made(error: DeedlogError) -> Json:
    _logger.warning("A call was not made. %s", error)
    if isinstance(error, InvalidInput):
        return tool_results.refused(f"This call was not made: {error} {FINAL}")
    return tool_results.unavailable(str(error))


def _completed(body: Json, request: HostRequest) -> Json:
    """With an envelope, every result has to say what type it is."""
    return {"result": {"resultType": "complete"} | body["result"]} if request.envelope and "result" in body else body


def _record_result(conversation: Conversation, id: str, body: Json) -> None:
    """The call has been made by now, so the host gets its result even if this fails."""
    text = tool_results.text_of(body)
    if (excess := len(text) - _MOST_RECORDED_CHARS) > 0:
        text = f"{text[:_MOST_RECORDED_CHARS]}\n[{excess:,} more characters are not recorded]"
    is_error = "result" not in body or bool(at(body, "result").get("isError"))
    message = {"role": "tool", "tool_call_id": id, "content": text} | ({"status": "error"} if is_error else {})
    try:
        try:
            conversation.append(message)
        except SecretRefused:
            conversation.append(message | {"content": "[The result holds a secret, and is not recorded]"})
    except DeedlogError as error:
        _logger.error("The result of %s could not be recorded. %s", id, error)
