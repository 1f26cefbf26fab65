from typing import Annotated

import typer

from deedlog.cli import options
from deedlog.cli.user_app import load_app
from deedlog.memory import opening
from deedlog.recall.settings import Recall


def mcp(
    user: Annotated[str | None, typer.Option(envvar="DEEDLOG_USER", help="Whose memory it is.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
) -> None:
    """Serve one user's memory to an MCP host, over standard input and output."""
    from deedlog.adapters.mcp import serve

    recall = next((part for part in load_app(app, store, tenant) if isinstance(part, Recall)), None)
    with opening.open(store, tenant, recall=recall) as mem:
        serve(mem, user)
