"""The MCP package's own host and server, with the gateway between them over streamable HTTP."""

import asyncio
import socket
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Annotated

import httpx
import pytest
import uvicorn
from mcp import Client, types
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from pydantic import BaseModel, Field

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.http_client import HttpServer
from deedlog.adapters.gateway.http_endpoint import Access, Endpoint
from deedlog.adapters.gateway.rules_file import Rules
from deedlog.adapters.gateway.server_tools import ServerUnavailable, describe_server
from deedlog.service.listening import listen
from deedlog.testing.mcp_peers import GatewayConnection, LocalHost, status_of

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
READS = types.ToolAnnotations(read_only_hint=True)
OPENING = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}}
ANYONE = Access(user_of={"good": "bob"}.get, user="ann", needs_token=False, is_on_loopback=True)


class Card(BaseModel):
    card: str


def which_card():
    return Elicit("Which card?", Card)


def wording():
    return Sample([types.SamplingMessage(role="user", content=types.TextContent(text="Word it"))], max_tokens=9)


def roots():
    return ListRoots()


def make_server(paid, began, cancelled):
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    async def refund(
        cents: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Cents"})],
        card: Annotated[Card, Resolve(which_card)],
        said: Annotated[types.CreateMessageResult, Resolve(wording)],
        found: Annotated[types.ListRootsResult, Resolve(roots)],
        ctx: Context,
    ) -> str:
        await ctx.report_progress(cents)
        await ctx.warning("Paying")
        paid.append(cents)
        return f"{cents} {card.card} {said.content.text} {found.roots[0].uri}"

    @server.tool(annotations=READS)
    async def count(to: int, ctx: Context) -> int:
        await ctx.report_progress(to)
        await asyncio.sleep(0.02)
        return to

    @server.tool(annotations=READS)
    async def announce(ctx: Context) -> None:
        await ctx.notify_tools_changed()
        await ctx.session.send_tool_list_changed()

    @server.tool(annotations=READS)
    async def hang() -> None:
        try:
            began.set()
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    server.resource("shop://hours", name="hours")(lambda: "9 to 5")
    server.prompt("greeting")(lambda: "Hello")
    return server


@contextmanager
def served(gateway, access=ANYONE):
    with listen("127.0.0.1", 0) as listening:
        url, stop = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", threading.Event()
        (thread := threading.Thread(target=Endpoint(gateway, access).serve, args=(listening, stop))).start()
        try:
            yield url
        finally:
            stop.set(), thread.join()


@pytest.fixture
def real(in_memory):
    class Real:
        paid, began, cancelled = [], threading.Event(), threading.Event()

    app = make_server(Real.paid, Real.began, Real.cancelled).streamable_http_app()
    with listen("127.0.0.1", 0) as listening, ExitStack() as stack:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        connect = partial(HttpServer, f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", {})
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        Real.stop = lambda: (setattr(server, "should_exit", True), thread.join())
        stack.callback(Real.stop)
        Real.gateway = stack.enter_context(
            closing(Gateway(in_memory, Rules(tools={}), connect, describe_server(connect)))
        )
        yield Real


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_all_that_a_host_and_a_server_can_do_passes_through(real, in_memory, mode):
    progress, logged, changed = [], [], asyncio.Event()

    async def elicit(_, form):
        content = {"approve": True} if "Allow refund on shop?" in form.message else {"card": "visa"}
        return types.ElicitResult(action="accept", content=content)

    async def sample(*_):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="worded"), model="m")

    async def list_roots(_):
        return types.ListRootsResult(roots=[types.Root(uri="file:///shop")])

    async def on_progress(number, *_):
        progress.append(number)

    async def on_log(params):
        logged.append(params.data)

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def session(url):
        callbacks = {"elicitation_callback": elicit, "sampling_callback": sample, "list_roots_callback": list_roots}
        more = {"logging_callback": on_log, "log_level": "info", "message_handler": on_message, "mode": mode}
        async with asyncio.timeout(30), Client(url, **callbacks, **more) as client:
            assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
            assert len((await client.list_tools()).tools) == 4
            assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"
            assert (await client.get_prompt("greeting")).messages[0].content.text == "Hello"
            for _ in range(2):
                result = await client.call_tool("refund", {"cents": 48}, progress_callback=on_progress)
                assert result.structured_content == {"result": "48 visa worded file:///shop"}, result
            if mode == "legacy":
                await client.call_tool("announce"), await changed.wait()
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    await client.call_tool("announce"), await anext(aiter(changes))
            hanging = asyncio.create_task(client.call_tool("hang"))
            assert await asyncio.to_thread(real.began.wait, 10)
            hanging.cancel()
            assert await asyncio.to_thread(real.cancelled.wait, 10)

    with served(real.gateway) as url:
        asyncio.run(session(url))
    assert (real.paid, progress, logged) == ([48], [48], ["Paying"])
    assert [(each.status, each.user) for each in in_memory.effects()] == [("succeeded", "ann")]


@pytest.mark.slow
def test_hosts_that_choose_the_same_ids_each_get_their_own(real):
    async def count(url, to):
        seen = []

        async def on_progress(number, *_):
            seen.append(number)

        async with Client(url) as client:
            return (await client.call_tool("count", {"to": to}, progress_callback=on_progress)).content[0].text, seen

    async def together(url):
        return await asyncio.gather(*(count(url, to) for to in range(3)))

    with served(real.gateway) as url:
        assert asyncio.run(together(url)) == [("0", [0]), ("1", [1]), ("2", [2])]


@pytest.mark.slow
def test_a_server_that_cannot_be_reached_has_certainly_done_nothing(real, in_memory, monkeypatch):
    with closing(LocalHost(partial(GatewayConnection, real.gateway, "ann"), has_envelope=True)) as host:
        host.call("refund", {"cents": 1})
        in_memory.approve(in_memory.approvals()[0].id, by="lee")
        monkeypatch.setattr("deedlog.adapters.gateway.protected_call.ProtectedCall._read_tool_again", lambda _: None)
        real.stop()
        assert (status_of(host.call("refund", {"cents": 1})), in_memory.effects()[0].status) == ("refused", "failed")
    with socket.socket() as closed, pytest.raises(ServerUnavailable, match="cannot be reached"):
        closed.bind(("127.0.0.1", 0))
        describe_server(partial(HttpServer, f"http://127.0.0.1:{closed.getsockname()[1]}/mcp", {}))


def test_the_endpoint_refuses_what_is_not_its_own_hosts(shop):
    with served(shop.gateway()) as url, httpx.Client() as http:

        def status(message=OPENING, **headers):
            return http.post(
                url, json=message, headers={k.replace("_", "-"): v for k, v in headers.items()}
            ).status_code

        assert [status(host="shop.example"), status(origin="http://shop.example"), status(origin="null")] == [403] * 3
        assert [status(authorization="Bearer bad"), status(content_type="text/plain"), status([])] == [401, 415, 400]
        id = http.post(url, json=OPENING, headers={"origin": url.removesuffix("/mcp")}).headers["mcp-session-id"]
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        assert [status(ping), status(ping, mcp_session_id=id, authorization="Bearer good")] == [400, 404]
        batch = http.post(url, json=[ping, ping | {"id": 3}], headers={"mcp-session-id": id})
        assert batch.text.count('"result":{}') == 2
        meta = {jsonrpc.VERSION: "2026-07-28", jsonrpc.CAPABILITIES: {}}
        call = ping | {"method": "tools/call", "params": {"name": "refund", "_meta": meta}}
        assert status(call, mcp_protocol_version="2026-07-28", mcp_method="tools/call", mcp_name="look_up") == 400
        assert http.delete(url, headers={"mcp-session-id": id}).status_code == 204
        assert (status(ping, mcp_session_id=id), shop.calls) == (404, [])


def test_a_session_ends_with_its_server_and_the_call_under_way_is_unknown(shop):
    shop.answers.append(lambda: shop.server.connections[-1].end("It has exited.") or {"result": {}})
    call = OPENING | {"method": "tools/call", "params": {"name": "refund", "arguments": {"order": 1, "cents": 1}}}
    with served(shop.gateway()) as url, httpx.Client() as http:
        http.headers["mcp-session-id"] = http.post(url, json=OPENING).headers["mcp-session-id"]
        assert status_of(http.post(url, json=call).json()) == "unknown"
        http.headers["mcp-session-id"] = http.post(url, json=OPENING).headers["mcp-session-id"]
        assert (status_of(http.post(url, json=call).json()), len(shop.calls)) == ("unknown", 1)


@pytest.mark.parametrize(
    ("is_on_loopback", "public_url", "host", "origin", "admitted"),
    [
        (True, None, "[::1]:80", None, True),
        (True, None, "localhost:80", "http://localhost:81", False),
        (True, None, "rebound.example:80", "http://rebound.example:80", False),
        (True, "https://gw.example", "gw.example", "https://gw.example", True),
        (True, "https://gw.example", "rebound.example", "https://gw.example", False),
        (False, "https://gw.example", "other.example", None, False),
        (False, None, "gw.example", None, True),
        (False, None, "gw.example", "https://other.example", False),
    ],
)
def test_which_hosts_and_origins_are_the_gateways(is_on_loopback, public_url, host, origin, admitted):
    access = Access(user_of=str, user=None, needs_token=True, is_on_loopback=is_on_loopback, public_url=public_url)
    assert access.admits_names(host, origin) == admitted
