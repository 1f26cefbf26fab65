"""Making a call at the server, and judging from its answer whether the tool was performed."""

from concurrent.futures import wait
from typing import Any

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.host_request import HostRequest
from deedlog.adapters.gateway.jsonrpc import Json, OwnRequests, at
from deedlog.adapters.gateway.protected_tool import ProtectedTool
from deedlog.adapters.gateway.tool_results import text_of
from deedlog.effects.tool_rule import current_key
from deedlog.events.errors import NotPerformed

# With these a server turns a request away, to be sent again: for its headers, a capability, its version, or a sign-in
# at a URL. The general codes prove nothing, as servers also give them for errors from deep inside a tool.
_TURNED_AWAY = (jsonrpc.NOT_SENT, -32020, -32021, -32022, -32042)
_OF_ONE_ROUND = ("task", "inputResponses", "requestState")
_HOST_CANCELLED = "The host cancelled the request."


class ToolFailed(Exception):
    """The server did not report a success. The tool may have acted before it failed."""


def forward(server: OwnRequests, request: HostRequest, method: str) -> Json:
    """Pass on a request as it is, and its cancellation too. Gives the response."""
    id, answer = server.start(method, request.params)
    if request.wait_for(answer):
        return answer.result()
    server.cancel(id, _HOST_CANCELLED)
    return jsonrpc.failure(jsonrpc.CONNECTION_CLOSED, _HOST_CANCELLED)


class ServerCall:
    """One attempt at a protected tool. `answer` is the server's last response, or None if it has not been called."""

    def __init__(self, server: OwnRequests, request: HostRequest, tool: ProtectedTool) -> None:
        self._server, self._request, self._tool = server, request, tool
        self.answer: Json | None = None

    @property
    def was_turned_away(self) -> bool:
        return at(self.answer, "error").get("code") in _TURNED_AWAY

    @property
    def has_server_answered(self) -> bool:
        """Whether the server itself has ended the call, and so is done with it."""
        is_lost = at(self.answer, "error").get("code") in (jsonrpc.CONNECTION_CLOSED, jsonrpc.NOT_SENT)
        return bool(self.answer) and not is_lost

    def invoke(self, arguments: dict[str, Any]) -> Json:
        """Call the tool, and give its result. Raises NotPerformed if it certainly did nothing, or else ToolFailed."""
        request, tool = self._request, self._tool
        if request.cancelled.done():
            raise NotPerformed("The host cancelled the call before it began.")
        # Defaults are left to the server. Some that schemas give, such as null, would not be accepted.
        given = at(request.params, "arguments")
        sent = {name: value for name, value in arguments.items() if name in given or value != tool.defaults.get(name)}
        if sent != given and (problem := tool.problem_with(sent)):
            raise NotPerformed(f"The approver's edit does not fit the tool. {problem}")
        self._call(sent, {})
        if self.was_turned_away:
            raise NotPerformed(text_of(self.answer))
        # The tool may have acted before it asks, so all the rounds are one attempt.
        while (result := at(self.answer, "result")).get("resultType") == "input_required":
            if not request.next_round(result):
                raise ToolFailed("The server asked for input, and the host never gave it.")
            state = {"requestState": result["requestState"]} if "requestState" in result else {}
            self._call(sent, state | {"inputResponses": at(request.params, "inputResponses")})
        return self._judged(result)

    def _call(self, arguments: Json, of_round: Json) -> None:
        params = {key: value for key, value in self._request.params.items() if key not in _OF_ONE_ROUND}
        meta: Json = at(params, "_meta") | {"deedlog/key": current_key()}
        if extensions := at(meta, jsonrpc.CAPABILITIES, "extensions"):
            kept = {name: each for name, each in extensions.items() if name != f"{jsonrpc.META_PREFIX}tasks"}
            meta[jsonrpc.CAPABILITIES] = meta[jsonrpc.CAPABILITIES] | {"extensions": kept}
        as_task: Json = {"task": {}} if self._tool.described.needs_task and not self._request.envelope else {}
        self._exchange("tools/call", params | of_round | as_task | {"arguments": arguments, "_meta": meta})
        if as_task and (task := at(self.answer, "result", "task")):
            self._exchange("tasks/result", {"taskId": task.get("taskId")})
            if self.was_turned_away:
                raise ToolFailed(text_of(self.answer))

    def _exchange(self, method: str, params: Json) -> None:
        self.answer = {}
        id, answer = self._server.start(method, params)
        # A server says nothing of a request that is cancelled, so passing that on at once would lose the outcome.
        if not self._request.wait_for(answer) and not wait([answer], self._tool.rule.lease.total_seconds()).done:
            self._server.cancel(id, _HOST_CANCELLED)
            raise ToolFailed("The host cancelled the call, and the server did not finish it.")
        self.answer = answer.result()

    def _judged(self, result: Json) -> Json:
        is_complete = result.get("resultType", "complete") == "complete" and "task" not in result
        is_answer = isinstance((self.answer or {}).get("result"), dict) and not at(self.answer, "error")
        if is_answer and is_complete and not result.get("isError"):
            return {key: value for key, value in result.items() if key not in ("resultType", "_meta")}
        words, texts = text_of(self.answer), self._tool.options.not_performed
        # `not_performed = true` vouches only for what the tool itself reports, and no text for a lost connection.
        if is_complete and self.has_server_answered and any(text in words for text in texts if text or is_answer):
            raise NotPerformed(words)
        raise ToolFailed(words)
