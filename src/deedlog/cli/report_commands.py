"""Commands for analysts and for finance: usage and sql-views."""

from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.conversations.usage import Grouping
from deedlog.storage import locations


def usage(
    per: Annotated[Grouping, typer.Option(help="What to sum for.")] = "model",
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Only this conversation's.")] = None,
    run: Annotated[str | None, typer.Option(help="Only this run's.")] = None,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Sum the tokens that models have used."""
    with options.reading(store, tenant, at) as mem:
        found = mem.usage(per=per, user=user, conversation=conversation, run=run)
    rows = (
        (each.name or "(not known)", each.calls, f"{each.input_tokens:,}", f"{each.output_tokens:,}") for each in found
    )
    if json:
        output.say_json(found)
    else:
        output.say_table((per, "calls", "input", "output"), rows, empty="No message says what it has used.")


def sql_views(
    grant: Annotated[
        list[str] | None, typer.Option(metavar="ROLE", help="Let this role read them. May be repeated.")
    ] = None,
    store: options.Store = options.STORE,
    json: options.Json = False,
) -> None:
    """Create read-only SQL views of all tenants' messages, effects and approvals. It needs PostgreSQL's owner role."""
    names = locations.create_report_views(store, grant or [])
    output.say_json(names) if json else output.say(f"These views are up to date: {', '.join(names)}.")
