"""The command `deedlog gateway`, which stands between an MCP host and an MCP server."""

import gc
import ipaddress
import logging
import os
import re
import socket
import threading
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import replace

from deedlog.cli import options, output
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_optional_name
from deedlog.memory import memory
from deedlog.memory.runtime import runtime_of
from deedlog.service.listening import listen
from deedlog.service.tokens import Token, TokenStore, digest_of

if TYPE_CHECKING:
    from deedlog.adapters.gateway.gateway import Gateway
    from deedlog.adapters.gateway.jsonrpc import Connect
    from deedlog.adapters.gateway.stdio import StdioHost

_WEB_ADDRESS = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_HEADER = re.compile(r"([\w-]+): *([!-~](?:[ -~]*[!-~])?) *", re.ASCII)
_POSTGRES_SECRETS = ("PGPASSWORD", "PGPASSFILE", "PGSSLKEY", "PGSSLPASSWORD", "PGSERVICEFILE")


def _over_http(words: str, **more: Any) -> Any:
    return typer.Option(help=words, rich_help_panel="Serving over HTTP", **more)


def gateway(
    rules: Annotated[Path, typer.Option(metavar="FILE", help="The rules, in TOML: a table for each tool.")],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND", help="What starts the server.", show_default=False)
    ] = None,
    url: Annotated[str | None, typer.Option(help="The server's streamable HTTP address, instead of a command.")] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="Sent to --url. DEEDLOG_SERVER_TOKEN gives it a bearer token."),
    ] = None,
    user: Annotated[
        str | None, typer.Option(envvar="DEEDLOG_USER", help="Whose calls they are; your login name if left out.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Names the server, which is otherwise known by its command.")] = None,
    conversation: Annotated[
        str | None, typer.Option(help="Where calls are recorded; mcp:SERVER:USER if left out.")
    ] = None,
    port: Annotated[int | None, _over_http("Serve HTTP instead of stdio. 0 takes any.", min=0, max=65535)] = None,
    host: Annotated[str | None, _over_http("127.0.0.1 if left out. Elsewhere, hosts need a token.")] = None,
    public_url: Annotated[str | None, _over_http("Where a proxy offers it. Hosts then need a token.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    witness: options.Witness = None,
) -> None:
    """Stand in front of an MCP server: record every tool call, and protect those that can change something.

    It connects to the server once before it serves a host, to check the rules against its tools, so the command is run
    once more than without the gateway. It reads the tools again when the server says that they have changed, every
    minute while calls come, and before it uses an approval.

    The server gets this environment without any DEEDLOG_ variable, and without PGPASSWORD and its kin if the store or
    the witness is on PostgreSQL. Whatever it prints that is no message goes to standard error. When it exits, so does
    the gateway, with status 1.

    Over HTTP, each session has its own connection to the server, or its own process, and one user's requests without a
    session share one. There are at most 64, and one that is idle for an hour is closed.
    """
    from deedlog.adapters.gateway.gateway import Gateway
    from deedlog.adapters.gateway.rules_file import read_rules
    from deedlog.adapters.gateway.server_tools import describe_server
    from deedlog.adapters.gateway.stdio import StdioHost

    if port is None and (host or public_url):
        raise InvalidInput("--host and --public-url are for serving over HTTP, which needs --port.")
    if public_url is not None and not _WEB_ADDRESS.fullmatch(public_url):
        raise InvalidInput("--public-url takes an address that begins with https:// or http://.")
    user = check_optional_name(user, "user") or _login_name()
    output.log_to_standard_error("deedlog.gateway")
    connect = _connect(command or (), url, header or (), [store, witness or ""])
    stdio = StdioHost() if port is None else None
    given = options.load_app(app, store, tenant)
    read = read_rules(rules, given.providers, given.effects)
    with nullcontext() if port is None else listen(host or "127.0.0.1", port) as listening:
        server = describe_server(connect)
        server = replace(server, name=name) if name else replace(server, address=url or _address_of(command or ()))
        read.check({each.name: each.schema for each in server.tools.values()})
        with (
            memory.open(store, tenant, witness=witness, views=given.views, recall=given.recall) as mem,
            closing(Gateway(mem, read, connect, server, conversation)) as opened,
        ):
            gc.freeze()  # Or each full collection of garbage walks all that has been imported, while calls wait.
            if stdio:
                _serve_stdio(opened, user, stdio)
            elif listening:
                _serve_http(opened, user, listening, public_url)


def _address_of(command: Sequence[str]) -> list[str]:
    """With whole paths, since `node shop.js` starts another server in each folder."""
    return [os.path.abspath(each) if os.path.isfile(each) or each == "." else each for each in command]


def _login_name() -> str | None:
    with suppress(InvalidInput):
        return options.person(None)
    return None


def _connect(command: Sequence[str], url: str | None, headers: Sequence[str], locations: Sequence[str]) -> "Connect":
    if bool(command) == (url is not None) or (headers and url is None):
        raise InvalidInput("Name the server either by its command, after --, or by --url, which alone takes --header.")
    if url is None:
        from deedlog.adapters.gateway.stdio import ServerProcess

        own = _POSTGRES_SECRETS if any("://" in each for each in locations) else ()
        kept = {key: value for key, value in os.environ.items() if not key.startswith("DEEDLOG_") and key not in own}
        return partial(ServerProcess, command, kept)
    from deedlog.adapters.gateway.http_client import HttpServer

    if not _WEB_ADDRESS.fullmatch(url):
        raise InvalidInput("--url takes an address that begins with https:// or http://.")
    token = os.environ.get("DEEDLOG_SERVER_TOKEN", "").strip()  # An option would show in `ps`.
    found = [_HEADER.fullmatch(each) for each in (*[f"Authorization: Bearer {token}"] * bool(token), *headers)]
    if not all(found):
        raise InvalidInput("--header takes 'Name: value'. That and DEEDLOG_SERVER_TOKEN must be one line of ASCII.")
    return partial(HttpServer, url, {each[1].lower(): each[2] for each in found if each})


def _serve_stdio(opened: "Gateway", user: str | None, host: "StdioHost") -> None:
    """Ends with the host's input, with a signal, or with the server, which a host then starts again."""
    from deedlog.adapters.gateway.host_session import HostSession

    stop, failures = options.stop_on_signal(), list[str]()

    def on_end(reason: str) -> None:
        if not stop.is_set():
            failures.append(reason)
            stop.set()

    def read() -> None:
        try:
            host.read(session.receive)
        finally:
            stop.set()

    with closing(session := HostSession(opened, user, host.send, on_end)):
        threading.Thread(target=read, daemon=True).start()
        stop.wait()
    if failures:
        output.complain(failures[0])
        raise typer.Exit(1)


def _serve_http(opened: "Gateway", user: str | None, listening: socket.socket, public_url: str | None) -> None:
    from deedlog.adapters.gateway.http_endpoint import PATH, Access, Endpoint

    reader, (bound, port) = runtime_of(opened.mem).reader, listening.getsockname()[:2]
    tokens, is_on_loopback = TokenStore(reader), ipaddress.ip_address(bound.partition("%")[0]).is_loopback

    def usable_tokens() -> dict[str, Token]:
        cache, now = tokens.read(), reader.now()
        return {
            digest: token
            for digest, token in cache.tokens.items()
            if token.role in ("agent", "admin") and cache.status(token, now) == "active"
        }

    def user_of(secret: str) -> str | None:
        return token.user or token.name if (token := usable_tokens().get(digest_of(secret))) else None

    if (needs_token := not is_on_loopback or public_url is not None) and not usable_tokens():
        raise InvalidInput("Beyond loopback, hosts need a token. Make one: deedlog token create NAME --role agent")
    access = Access(
        user_of=user_of, user=user, needs_token=needs_token, is_on_loopback=is_on_loopback, public_url=public_url
    )
    stop = options.stop_on_signal()
    logging.getLogger("deedlog.gateway").info(
        "Serving on http://%s:%s%s", f"[{bound}]" if ":" in bound else bound, port, PATH
    )
    Endpoint(opened, access).serve(listening, stop)
