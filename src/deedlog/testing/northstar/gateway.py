"""Northstar Desk's agent as an MCP host, with the gateway in front of its server and without it.

The host saves its history after every message, and after a crash asks the model again from there. The host, the gateway
and the server are in one process, so a kill takes all three, as it does when the host has started the other two.
"""

import inspect
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.jsonrpc import Json
from deedlog.adapters.gateway.rules_file import Rules, ToolRule
from deedlog.adapters.gateway.server_tools import describe_server
from deedlog.memory.memory import Memory
from deedlog.testing.mcp_peers import WAITING, GatewayConnection, LocalHost, LocalServer, status_of, text_result
from deedlog.testing.northstar.agent import CONVERSATION, REQUEST, USER
from deedlog.testing.northstar.tool_desk import ToolDesk


def run_protected(desk: ToolDesk, mem: Memory) -> None:
    """The host keeps its history in a conversation, so that the drill can check it and a restore puts it back."""
    server, chat = _server(desk), mem.conversation(CONVERSATION, user=USER)
    # The ticket's update is harmless to repeat, as it is for the other agents.
    rules = {tool: ToolRule.of(rule) for tool, rule in desk.rules.items()} | {
        "update_ticket": ToolRule(is_read_only=True)
    }
    with (
        closing(Gateway(mem, Rules(tools=rules), server.connect, describe_server(server.connect))) as gateway,
        closing(LocalHost(partial(GatewayConnection, gateway, USER))) as host,
    ):
        _converse(desk, host, chat.messages(), chat.extend, lambda *_: True)


def run_unprotected(desk: ToolDesk, folder: Path) -> str:
    """The host asks its own user before each payment, as MCP hosts do."""
    file = folder / "history.json"
    history: list[Json] = json.loads(file.read_text()) if file.exists() else []

    def save(_: list[Json]) -> None:
        (draft := file.with_suffix(".draft")).write_text(json.dumps(history))
        draft.replace(file)

    with closing(LocalHost(_server(desk).connect)) as host:
        _converse(desk, host, history, save, lambda tool, given: tool not in desk.tools_to_review or desk.review(given))
    return str(history[-1]["content"])


def _converse(
    desk: ToolDesk,
    host: LocalHost,
    history: list[Json],
    save: Callable[[list[Json]], object],
    allows: Callable[[str, Json], bool],
) -> None:
    """Go on until the model replies, or the gateway says that a call waits."""

    def add(*new: Json) -> None:
        history.extend(new)
        save(list(new))

    if not history:
        add({"role": "user", "content": REQUEST})
    while history[-1]["role"] != "assistant":
        if isinstance(move := desk.next_move([each["content"] for each in history if each["role"] == "tool"]), str):
            add({"role": "assistant", "content": move})
            return
        answer = host.call(*move) if allows(*move) else text_result("The user did not allow it.")
        if status_of(answer) in WAITING:
            return
        id, called = f"call-{len(history)}", {"name": move[0], "arguments": json.dumps(move[1])}
        add(
            {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": called}]},
            {"role": "tool", "tool_call_id": id, "content": answer["result"]["content"][0]["text"]},
        )


def _server(desk: ToolDesk) -> LocalServer:
    functions = {each.__name__: each for each in desk.tools}

    def described(function: Callable[..., object]) -> Json:
        parameters = inspect.signature(function).parameters.values()
        properties = {each.name: {"type": "integer" if each.annotation is int else "string"} for each in parameters}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return {"name": function.__name__, "description": function.__doc__, "inputSchema": schema}

    def call(params: Json) -> Json:
        result = functions[params["name"]](**params["arguments"])
        return text_result(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))

    return LocalServer(list(map(described, functions.values())), call)
