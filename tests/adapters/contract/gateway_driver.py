"""An MCP host behind the gateway, in both generations of the protocol. It keeps its own history, in a file."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.rules_file import Rules, ToolRule
from deedlog.adapters.gateway.server_tools import describe_server
from deedlog.adapters.gateway.tool_results import text_of
from deedlog.testing.mcp_peers import WAITING, GatewayConnection, LocalHost, LocalServer, status_of, text_result
from tests.adapters.contract.desk import Driver, Ending

ORDER = {"order": {"type": "integer"}}
REFUND = ORDER | {"cents": {"type": "integer"}, "token": {"type": "string", "default": ""}}
TOOLS = [
    {"name": "refund", "inputSchema": {"type": "object", "properties": REFUND, "required": ["order", "cents"]}},
    {"name": "look_up", "inputSchema": {"type": "object", "properties": ORDER}, "annotations": {"readOnlyHint": True}},
]


class Handshake(Driver):
    name = "gateway-handshake"
    lacks = frozenset({"turns", "history", "context", "approver"})
    has_envelope = False

    def say(self, text, conversation, user):
        history = self._history(conversation)
        self._save(conversation, [*history, {"role": "user", "content": text}])
        return self._run(conversation, user)

    def resume(self, conversation, user):
        return self._run(conversation, user)

    def decide(self, conversation, user, *, approve, arguments=None, approver=None):
        answer = {"action": "accept", "content": {"approve": approve} | (arguments or {})}
        return self._run(conversation, user, lambda _: answer)

    def _run(self, conversation, user, elicit=None):
        desk, history = self.desk, self._history(conversation)
        server = LocalServer(TOOLS, self._serve)
        # A certain failure reaches the gateway as text.
        texts = ("NotPerformed", "KeyError")
        rules = Rules(tools={name: ToolRule.of(rule, not_performed=texts) for name, rule in desk.rules.items()})
        rules.check({each["name"]: each["inputSchema"] for each in TOOLS})
        with (
            closing(Gateway(desk.mem, rules, server.connect, describe_server(server.connect), conversation)) as gateway,
            closing(
                LocalHost(partial(GatewayConnection, gateway, user), elicit, has_envelope=self.has_envelope)
            ) as host,
            ThreadPoolExecutor() as pool,
        ):
            while not isinstance(calls := desk.model.answer(history), str):
                answers = list(pool.map(lambda call: host.call(call.name, call.arguments), calls))
                if any(status_of(each) in WAITING for each in answers):
                    return Ending()
                listed = [{"id": each.id, "function": {"name": each.name}} for each in calls]
                history.append({"role": "assistant", "content": None, "tool_calls": listed})
                for call, answer in zip(calls, answers, strict=True):
                    history.append({"role": "tool", "tool_call_id": call.id, "content": text_of(answer)})
                self._save(conversation, history)
        self._save(conversation, [*history, {"role": "assistant", "content": calls}])
        return Ending(calls)

    def _serve(self, params):
        if params["name"] == "look_up":
            return text_result(self.desk.look_up(**params["arguments"]))
        return text_result(self.desk.refund(**{"token": "", "customer": None} | params["arguments"]))

    def _history(self, conversation):
        file = self.desk.folder / f"host-{conversation}.json"
        return json.loads(file.read_text()) if file.exists() else []

    def _save(self, conversation, history):
        (self.desk.folder / f"host-{conversation}.json").write_text(json.dumps(history))


class Envelope(Handshake):
    name, has_envelope = "gateway-envelope", True


DRIVERS = [Handshake, Envelope]
