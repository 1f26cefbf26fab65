"""Commands for a conversation's forks, and for what a model was given: fork, tree, compare, context and why."""

import re
import shutil
import sys
from contextlib import redirect_stdout
from itertools import zip_longest
from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.conversations.message_pages import StoredMessage
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.limits import MAX_NAME_BYTES
from deedlog.service.formatting import brief, compact, in_one_line, plural

ConversationId = Annotated[str, typer.Argument(metavar="CONVERSATION", help="A conversation's id.")]

_DEEPEST_INDENT = 20


def fork(
    conversation: ConversationId,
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
    conversation: ConversationId,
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
    left: ConversationId,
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


def context(
    conversation: ConversationId,
    seq: Annotated[
        int | None, typer.Argument(metavar="SEQ", help="A recorded context; the newest if left out.")
    ] = None,
    budget: Annotated[int | None, typer.Option(min=0, help="Instead, what so many tokens would hold now.")] = None,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Reproduce exactly what a model was given, and check it against the recorded hash."""
    if seq is not None and budget is not None:
        raise InvalidInput("Give a recorded context or --budget, not both.")
    with options.reading(store, tenant, at) as mem:
        chat = mem.conversation(conversation)
        if not chat.version():
            raise NotFound(f"There is no conversation {conversation!r:.200}. See `deedlog list`.")
        if budget is not None:
            found = chat.context(budget)
        elif (seq := seq or next((event.seq for event in reversed(chat.contexts())), None)) is None:
            raise NotFound(f"{conversation!r} has no recorded context. Try --budget.")
        else:
            found = chat.supplied(seq)
    if json:
        output.say_json(found)
        return
    origin = f"Context {found.seq}, matching its recorded hash" if found.seq else "Not recorded"
    say(f"{origin}: {plural(len(found.messages), 'message')}, {plural(found.tokens, 'token')}, {found.digest[:16]}.")
    for label, seqs in (
        ("Did not fit", found.unmet),
        ("Orphans, left out", found.orphans),
        ("Joined to the result before", found.joined),
        ("Without their thinking", found.without_thinking),
    ):
        if seqs:
            say(f"{label}: {', '.join(map(str, seqs))}.")
    for at_seq, message in zip(found.seqs, found.messages, strict=True):
        output.say_message(at_seq, message)


def why(
    about: Annotated[
        str | None,
        typer.Argument(metavar="WHAT", help="A message's sequence number, some of its words, or an effect key."),
    ] = None,
    key: Annotated[str | None, typer.Option(help="Take this as an effect key, even one that the log lacks.")] = None,
    text: Annotated[str | None, typer.Option(help="Take this as words, even if it is a number.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Where the agent forgot; else the message's own.")] = None,
    context: Annotated[
        int | None, typer.Option(min=1, metavar="SEQ", help="Judge by this recorded context, not the newest.")
    ] = None,
    at: options.At = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Answer "why did the agent forget this?", and show the events behind the answer."""
    if sum(each is not None for each in (about, key, text)) != 1:
        raise InvalidInput("Give one of: a sequence number or some words, --key, --text.")
    providers = options.load_app(app, store, tenant).providers
    with options.reading(store, tenant, at) as mem:
        message: int | str | None = text
        if about and re.fullmatch("[0-9]{1,18}", about):
            message = int(about)
        elif about and about.isprintable() and len(about.encode()) <= MAX_NAME_BYTES and mem.effect(about):
            key = about
        elif about is not None:
            message = about
        with redirect_stdout(sys.stderr):
            found = mem.why(message, key=key, conversation=conversation, context=context, providers=providers)
        if json:
            output.say_json(found)
            return
        say(f"{found.verdict.replace('_', ' ').upper()}: {found.message}")
        output.say_events(next(mem.at(seq).events(last=1)) for seq in found.events)
        say(*(f"receipt {each.id} {brief(compact(each.arguments))}" for each in found.receipts))
