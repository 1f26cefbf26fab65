"""Commands that look back: log (the events), replay (the views at an offset) and diff (what changed between two)."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import msgspec
import typer

from deedlog.cli import options, output, read_commands
from deedlog.cli.output import say
from deedlog.events.errors import InvalidInput
from deedlog.memory.runtime import runtime_of
from deedlog.replay.event_filters import Filters
from deedlog.replay.rebuild import Change
from deedlog.service.formatting import brief, compact, plural

_TABLES = {
    "conversation": ("conversations", "replies"),
    "execution": ("runs", "effects", "attempts"),
    "business": ("records",),
}
_PREVIEW_ROWS = 10
_FIELDS_NOT_DIFFED = ("seqs", "first_seq", "last_seq", "performed_seq", "performed_at", "ended_seq", "digest")


def log(
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Such as message.added, approval or 'attempt.*'.")
    ] = None,
    conversation: Annotated[str | None, typer.Option(help="Only this conversation.")] = None,
    run: Annotated[str | None, typer.Option(help="Only this run.")] = None,
    record: Annotated[str | None, typer.Option(help="Only this business record.")] = None,
    key: Annotated[str | None, typer.Option(help="Only this effect key.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user.")] = None,
    after: Annotated[
        str | None, typer.Option(metavar="OFFSET", help="Start after a sequence number or a time.")
    ] = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=0, help="Only the newest so many.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new events.")] = False,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Print events, oldest first. With --json, one to a line."""
    if follow and at:
        raise InvalidInput("--follow goes on from the head, so it cannot be used with --at.")
    filters = Filters(types=types, conversation=conversation, run=run, record=record, key=key, user=user)
    with options.reading(store, tenant, at) as mem, mem.at(mem.head) as so_far:
        start = 0 if after is None else mem.at(options.parse_offset(after)).head
        for event in so_far.events(after=start, last=last, **filters):
            output.say_json(output.event_json(event)) if json else output.say_events([event])
        sys.stdout.flush()
        for event in mem.subscribe(after=max(start, so_far.head), **filters) if follow else ():
            output.say_json(output.event_json(event)) if json else output.say_events([event])
            sys.stdout.flush()


def replay(
    at: options.At = None,
    view: Annotated[list[str] | None, typer.Option(help="Only this view, and all its rows. May be repeated.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Fold the log up to an offset, and show every view as it was then."""
    with options.reading(store, tenant, at, app) as opened, opened.at(opened.head) as mem:
        chosen = [mem.view(name).name for name in view or [*_TABLES, *read_commands.own_views(mem)]]
        with output.progress_bar("Replaying") as progress, redirect_stdout(sys.stderr):
            stored = runtime_of(mem).views
            stored.catch_up([stored.named(name) for name in chosen], progress)
        (seq, link), digests = mem.position(), {name: mem.view(name).digest() for name in chosen}
        limit = None if json or view else _PREVIEW_ROWS + 1
        tables = {
            name: {kind: read_commands.LISTINGS[kind].fetch(mem, limit) for kind in _TABLES[name]}
            if name in _TABLES
            else {"rows": mem.view(name).rows()}
            for name in chosen
        }
        if json:
            views = {name: {"digest": digests[name], **tables[name]} for name in chosen}
            output.say_json({"seq": seq, "link": link, "views": views})
            return
        say(f"At offset {seq:,} (link {link[:16]})")
        output.say_events(mem.events(last=1))
        for name in chosen:
            say("", f"{name.capitalize()} view (digest {digests[name][:16]})")
            _say_tables(tables[name], limit, seq)


def _say_tables(tables: dict[str, Any], limit: int | None, seq: int) -> None:
    if not any(tables.values()):
        say("Nothing yet.")
    for kind, items in tables.items():
        if kind == "rows":
            read_commands.say_rows(items)
        elif len(items) == limit:
            read_commands.say_listing(kind, items[:-1])
            say(f"... and more: deedlog list {kind} --at {seq}")
        else:
            read_commands.say_listing(kind, items)


def diff(
    start: Annotated[str, typer.Argument(metavar="FROM", help="A sequence number or a time.")],
    end: Annotated[str | None, typer.Argument(metavar="TO", help="The same; the head if left out.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Show what changed in the views between two offsets."""
    with options.reading(store, tenant, app=app) as mem:
        first = mem.at(options.parse_offset(start)).head
        last = mem.head if end is None else mem.at(options.parse_offset(end)).head
        changes = mem.changes(first, last)
    if json:
        output.say_json({"from": first, "to": last, "changes": changes})
        return
    say(f"From {first:,} to {last:,}: {plural(last - first, 'event')}, {plural(len(changes), 'changed row')}.")
    output.say_table(("table", "key", "change"), ((each.table, each.key, _describe_change(each)) for each in changes))


def _describe_change(change: Change) -> str:
    before, after = change.before, change.after
    if not isinstance(after, msgspec.Struct):
        return brief(f"{compact(before)} -> {compact(after)}")
    if before is None:
        return f"new, {getattr(after, 'status', 'with tool calls')}"
    words = []
    for field in after.__struct_fields__:
        old, new = getattr(before, field), getattr(after, field)
        if old != new and field not in _FIELDS_NOT_DIFFED:
            if not isinstance(new, tuple | dict | msgspec.Struct):
                words.append(f"{field} {brief(str(old), 30)} -> {brief(str(new), 30)}")
            elif isinstance(old, tuple) and isinstance(new, tuple) and len(old) != len(new):
                words.append(f"{field} {len(old)} -> {len(new)}")
            else:
                words.append(f"{field} changed")
    return ", ".join(words) or "a further event"
