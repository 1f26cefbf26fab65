import sys
from pathlib import Path
from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.cli.user_app import load_app
from deedlog.events.errors import InvalidInput, MissingExtra
from deedlog.events.limits import MIB
from deedlog.events.provider import Provider
from deedlog.memory import memory
from deedlog.projections.projection import View
from deedlog.recall.settings import Recall
from deedlog.reconciler.mirror import Mirror


def serve(
    host: Annotated[str, typer.Option(help="Anywhere but on loopback, put a proxy with TLS in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8470,
    app: options.App = None,
    reconcile_every: Annotated[str, typer.Option(metavar="AGE", help="With --app; 0 for never.")] = "5m",
    repair: Annotated[bool, typer.Option("--repair", help="Let the scheduled reconciliation repair.")] = False,
    backups: Annotated[
        Path | None, typer.Option(envvar="DEEDLOG_BACKUPS", help="The backup whose state is shown.")
    ] = None,
    max_body: Annotated[int, typer.Option(min=1, max=256, metavar="MIB", help="The largest request.")] = 20,
    rate: Annotated[int, typer.Option(min=1, help="Requests a second for each token.")] = 1000,
    max_open: Annotated[int, typer.Option(min=1, help="Tenants to keep open; each holds connections.")] = 32,
    max_connections: Annotated[int, typer.Option(min=16, max=2**20, help="Clients' connections to keep open.")] = 4096,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: Annotated[
        str, typer.Option(envvar="DEEDLOG_TENANT", help="For the first sign-in and the mirrors. All are served.")
    ] = options.TENANT,
    json: options.Json = False,
) -> None:
    """Serve the HTTP API and the console."""
    try:
        from deedlog.service import logs
        from deedlog.service.server import Server
        from deedlog.service.settings import Settings
    except ImportError as error:
        raise MissingExtra(
            f"Serving needs the 'server' extra ({error}). In a clone: pip install '.[server]'"
        ) from error
    if repair and app is None:
        raise InvalidInput("--repair is for the scheduled reconciliation, which needs --app.")
    every, given = options.span(reconcile_every), load_app(app, store, tenant)
    settings = Settings(
        store=store,
        home=tenant,
        witness=witness,
        backups=backups,
        providers=[each for each in given if isinstance(each, Provider)],
        mirrors=[each for each in given if isinstance(each, Mirror)],
        views=[each for each in given if isinstance(each, View)],
        recall=next((each for each in given if isinstance(each, Recall)), None),
        reconcile_every=every if app and every else None,
        repair=repair,
        most_body_bytes=max_body * MIB,
        requests_per_second=rate,
        most_open_tenants=max_open,
        most_connections=max_connections,
    )
    server = Server(settings, host, port, _operator())
    link = server.first_token and f"{server.address}/signin?token={server.first_token}"

    def announce() -> None:
        if json:
            output.say_json({"address": server.address, "sign_in": link})
        elif link:
            output.say(f"Serving on {server.address}", f"Sign in: {link}", "That token is an admin's, for one day.")
        else:
            output.say(f"Serving on {server.address}", "For a token, run `deedlog token create NAME --role ROLE`.")
        sys.stdout.flush()

    server.on_ready = announce
    logs.take_over_logging()
    server.serve_until_stopped()


def _operator() -> str:
    try:
        return options.person(None)
    except InvalidInput:
        return "operator"


def mcp(
    user: Annotated[str | None, typer.Option(envvar="DEEDLOG_USER", help="Whose memory it is.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
) -> None:
    """Serve one user's memory to an MCP host, over standard input and output."""
    from deedlog.adapters.mcp import serve as serve_mcp

    recall = next((part for part in load_app(app, store, tenant) if isinstance(part, Recall)), None)
    with memory.open(store, tenant, recall=recall) as mem:
        serve_mcp(mem, user)
