"""Commands for forks."""

import shutil
from itertools import zip_longest
from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.conversations.message_pages import StoredMessage
from deedlog.service.formatting import brief, in_one_line, plural

Name = Annotated[str, typer.Argument(metavar="CONVERSATION", help="A conversation's id.")]

_DEEPEST_INDENT = 20


def fork(
    conversation: Name,
    name: Annotated[str, typer.Argument(metavar="NEW", help="The fork's id.")],
    at: Annotated[
        int | None, typer.Option(metavar="SEQ", help="The last message to share; the newest if left out.")
    ] = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Start a conversation that shares another's history up to a message."""
    with options.writing(store, tenant) as mem:
        state = mem.conversation(conversation).fork(name, at=at).state()
    output.say_json(state) if json or state is None else say(
        f"{name} goes on from {state.parent} at {state.forked_at}."
    )


def tree(
    conversation: Name,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Show all the forks that a conversation is related to."""
    with options.reading(store, tenant, at) as mem:
        branches = mem.conversation(conversation).tree()
    if json:
        output.say_json(branches)
        return
    for branch in branches:
        state, depth = branch.conversation, branch.depth
        indent = "  " * min(depth, _DEEPEST_INDENT) + f"({depth}) " * (depth > _DEEPEST_INDENT)
        size = (
            f"from {state.forked_at}, then {plural(state.messages, 'message')}"
            if depth
            else plural(state.messages, "message")
        )
        say(f"{indent}{state.id}  ({size}){'  <-' * (state.id == conversation)}")


def compare(
    left: Name,
    right: Annotated[str, typer.Argument(metavar="OTHER", help="The one to compare it with.")],
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Show two branches side by side, from where they part."""
    from rich.cells import set_cell_size

    with options.reading(store, tenant, at) as mem:
        found = mem.conversation(left).compare(right)
    if json:
        output.say_json(found)
        return
    columns = max(shutil.get_terminal_size().columns, 40)
    width = (columns - 3) // 2
    say(f"Last shared: {_line(found.shared, columns - 13)}" if found.shared else "They share no message.", "")
    rows = [(_line(one, width), _line(other, width)) for one, other in zip_longest(found.left, found.right)]
    for one, other in [(left, right), ("-" * width, "-" * width), *rows]:
        say(f"{set_cell_size(output.safe(one), width)} | {other}".rstrip())


def _line(item: StoredMessage | None, width: int) -> str:
    return brief(f"[{item.seq}] {in_one_line(item.message)}", width) if item else ""
