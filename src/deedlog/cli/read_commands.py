"""`deedlog list` and `deedlog show`, and the tables that other commands share with them.

`show` reads one thing in full, from that thing's own events.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.events import codec
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationForked, MessageAdded
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import with_masks
from deedlog.memory.runtime import runtime_of
from deedlog.projections.approval_state import Approval
from deedlog.projections.built_in_listings import EFFECT_LIST
from deedlog.replay.list_queries import Query
from deedlog.replay.paging import Page
from deedlog.replay.stored_views import BUILT_IN
from deedlog.service.formatting import brief, compact, moment

Statuses = list[str] | None

_DATES = ("since", "until")
_PAGES = ("page", "after", "before", "from_end", "total")

# What --json prints, and how to print it for people.
Shown = tuple[dict[str, Any], Callable[[], None]]


@dataclass(frozen=True)
class Listing:
    """How to fetch one kind of item, which options that takes beside a status and a limit, and how to print it."""

    method: Callable[[Memory], Callable[..., Sequence[Any]]]
    options: tuple[str, ...]
    header: tuple[str, ...]
    row: Callable[[Any], tuple[Any, ...]]

    def fetch(self, mem: Memory, limit: int | None) -> Sequence[Any]:
        """The first items, with no filter given."""
        return self.method(mem)(limit=limit)


def _attempts(mem: Memory, statuses: Statuses = None, limit: int | None = None) -> list[dict[str, Any]]:
    def everything() -> Iterator[dict[str, Any]]:
        for _, effect in runtime_of(mem).lists.walk(EFFECT_LIST, Query()):
            about = {"key": effect.key, "run": effect.run, "tool": effect.tool, "arguments": effect.arguments}
            yield from (about | asdict(attempt) for attempt in effect.attempts)
        for tally in mem.observed() if not statuses or "observed" in statuses else ():
            calls = mem.conversation(tally.conversation).tool_calls()
            yield from (asdict(call) for call in calls if call.conversation == tally.conversation)

    known = ("started", "succeeded", "failed", "unknown", "settled", "observed")
    if wrong := set(statuses or ()) - set(known):
        raise InvalidInput(f"{min(wrong)!r:.60} is not a status of attempts. Use one of: {', '.join(known)}.")
    return list(islice((each for each in everything() if not statuses or each["status"] in statuses), limit))


def _arguments(arguments: object) -> str:
    return brief(arguments if isinstance(arguments, str) else compact(arguments), 80)


def _deciders(approval: Approval) -> str | None:
    return ", ".join(approval.approved_by) if approval.is_open else approval.by


LISTINGS = {
    "conversations": Listing(
        lambda mem: mem.conversations,
        ("user", *_DATES, *_PAGES),
        ("conversation", "user", "status", "messages", "events", "started", "fork of"),
        lambda c: (c.id, c.user, c.status, c.messages, f"{c.first_seq}-{c.last_seq}", moment(c.started_at), c.parent),
    ),
    "replies": Listing(
        lambda mem: mem.replies,
        ("user", "conversation", *_DATES),
        ("conversation", "reply", "status", "chunks", "message"),
        lambda r: (r.conversation, r.id, r.status, r.chunks, r.message_seq),
    ),
    "runs": Listing(
        lambda mem: mem.runs,
        ("user", "conversation", *_DATES, *_PAGES),
        ("run", "user", "status", "conversation", "steps", "effects", "leased to", "started"),
        lambda r: (
            r.id,
            r.user,
            r.status,
            r.conversation,
            r.steps,
            len(r.effects),
            r.lease and r.lease.owner,
            moment(r.started_at),
        ),
    ),
    "effects": Listing(
        lambda mem: mem.effects,
        ("user", "conversation", "run", "tool", *_DATES, *_PAGES),
        ("key", "user", "status", "tool", "provider", "attempts", "receipts", "arguments"),
        lambda e: (
            e.key,
            e.user,
            e.status,
            e.tool,
            e.provider,
            len(e.attempts),
            len(e.receipts),
            _arguments(e.arguments),
        ),
    ),
    "attempts": Listing(
        lambda mem: partial(_attempts, mem),
        (),
        ("seq", "status", "tool", "key or conversation", "arguments"),
        lambda a: (a["seq"], a["status"], a["tool"], a.get("key") or a["conversation"], _arguments(a["arguments"])),
    ),
    "approvals": Listing(
        lambda mem: mem.approvals,
        ("user", "conversation", "tool", "approver", *_DATES, *_PAGES),
        ("approval", "user", "status", "tool", "key", "by", "expires", "arguments"),
        # In full, because this is what the person is agreeing to.
        lambda a: (
            a.id,
            a.user,
            a.status,
            a.tool,
            a.key,
            _deciders(a),
            moment(a.expires_at),
            compact(a.arguments),
        ),
    ),
    "records": Listing(
        lambda mem: mem.records,
        ("user", "conversation", "tool", *_DATES, *_PAGES),
        ("record", "status", "receipts", "repairs", "effects"),
        lambda r: (
            r.id,
            r.status,
            len(r.receipts),
            r.repairs,
            brief(", ".join(f"{e.tool or e.key} {e.status}" for e in r.effects.values())),
        ),
    ),
}


def say_listing(kind: str, items: Sequence[Any], empty: str = "") -> None:
    output.say_table(LISTINGS[kind].header, map(LISTINGS[kind].row, items), empty)


def say_rows(rows: dict[str, Any], empty: str = "") -> None:
    output.say_table(("key", "state"), ((key, brief(compact(state))) for key, state in rows.items()), empty)


def _filter(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Filters")


def _paging(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Pages")


def list_(
    what: Annotated[
        str, typer.Argument(metavar="WHAT", help=f"{', '.join(LISTINGS)}, tenants, or one of your views (with --app).")
    ] = "conversations",
    status: Annotated[list[str] | None, _filter("Only this status. May be repeated, or be `all`.")] = None,
    user: Annotated[str | None, _filter("Only this user's.")] = None,
    conversation: Annotated[str | None, _filter("Only those of this conversation.")] = None,
    run: Annotated[str | None, _filter("Only the effects that this run asked for.")] = None,
    tool: Annotated[str | None, _filter("Only those of the effect with this name.")] = None,
    approver: Annotated[str | None, _filter("Only the approvals that this person has answered.")] = None,
    since: Annotated[str | None, _filter("Only those that began at this time or later.", "TIME")] = None,
    until: Annotated[str | None, _filter("Only those that began before this time.", "TIME")] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=0, max=2**62, help="At most this many, oldest first.")
    ] = None,
    page: Annotated[bool, _paging("Give one page, of 50 or --limit, with its cursors.", "--page")] = False,
    after: Annotated[str | None, _paging("The page after this cursor.", metavar="CURSOR")] = None,
    before: Annotated[str | None, _paging("The page before this cursor.", metavar="CURSOR")] = None,
    from_end: Annotated[bool, _paging("The last page, which has the newest.", "--from-end")] = False,
    total: Annotated[bool, _paging("A page, and the number of items on all pages.", "--total")] = False,
    at: options.At = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """List conversations, replies, runs, effects, attempts, approvals or records."""
    names = {"user": user, "conversation": conversation, "run": run, "tool": tool, "approver": approver}
    filters = _given(**names, since=options.parse_time(since), until=options.parse_time(until))
    paging = _given(page=page, after=after, before=before, from_end=from_end, total=total)
    if what == "tenants":
        _refuse_others(what, filters | paging, ())
        tenants = memory.tenants(store)
        output.say_json(tenants) if json else output.say(*tenants)
        return
    with options.reading(store, tenant, at, app) as mem:
        if what in LISTINGS:
            _refuse_others(what, filters | paging, LISTINGS[what].options)
            is_inbox = what == "approvals" and not status
            statuses = ["waiting"] if is_inbox else None if "all" in (status or ()) else status
            none = "No approvals are waiting." if is_inbox else f"No {what}."
            if paging:
                paging.pop("page", None)
                found = getattr(mem, f"page_{what}")(status=statuses, **filters, **paging, **_given(limit=limit))
                output.say_json(found) if json else _say_page(what, found, none)
            else:
                items = LISTINGS[what].method(mem)(statuses, limit=limit, **filters)
                output.say_json(items) if json else say_listing(what, items, none)
        elif what in (own := own_views(mem)):
            if status:
                raise InvalidInput("The rows of your own views have no status.")
            _refuse_others(what, filters | paging, ())
            with redirect_stdout(sys.stderr):  # A fold that prints must not spoil --json.
                rows = dict(islice(mem.view(what).rows().items(), limit))
            output.say_json(rows) if json else say_rows(rows, "No rows.")
        else:
            raise InvalidInput(f"Cannot list {what!r:.60}. Use one of: {', '.join([*LISTINGS, 'tenants', *own])}.")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _refuse_others(what: str, given: Iterable[str], known: Sequence[str]) -> None:
    def spelled(name: str) -> str:
        return f"--{name.replace('_', '-')}"

    if other := next((name for name in given if name not in known), None):
        rest = f" It takes: {', '.join(map(spelled, known))}." * bool(known)
        raise InvalidInput(f"The list of {what} does not take {spelled(other)}.{rest}")


def _say_page(kind: str, page: Page[Any], empty: str) -> None:
    say_listing(kind, page.items, empty)
    lines = {"In all: {:,}": page.total, "Older: --before {}": page.previous, "Newer: --after {}": page.next}
    if notes := [line.format(value) for line, value in lines.items() if value is not None]:
        say("", *notes)


def own_views(mem: Memory) -> list[str]:
    """The names of the views that `--app` gave."""
    return [projection.name for projection in runtime_of(mem).projections if projection not in BUILT_IN]


def show(
    names: Annotated[
        list[str], typer.Argument(metavar="[KIND] NAME", help="A conversation, run, record, effect, approval or event.")
    ],
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Show one conversation, run, record, effect, approval or event."""
    *kinds, name = names
    if len(kinds) > 1 or (kinds and kinds[0] not in _KINDS):
        raise InvalidInput(f"Give a name, or a kind and a name. The kinds are: {', '.join(_KINDS)}.")
    with options.reading(store, tenant, at) as mem:
        found = {kind: shown for kind in kinds or _KINDS if (shown := _KINDS[kind](mem, name))}
        if not found:
            when = f" at offset {mem.head}" if at else ""
            raise NotFound(f"There is no {kinds[0] if kinds else 'item'} {name!r:.200}{when}. See `deedlog list`.")
        (kind, (data, print_text)), *others = found.items()
        if others:
            output.complain(f"Showing the {kind}. This is also the name of: {', '.join(k for k, _ in others)}.")
        output.say_json({"kind": kind} | data) if json else print_text()


def _conversation(mem: Memory, name: str) -> Shown | None:
    chat = mem.conversation(name)
    if (state := chat.state()) is None:
        return None

    def print_text() -> None:
        say_listing("conversations", [state])
        for event in chat.timeline():
            if isinstance(event.body, MessageAdded):
                output.say_message(event.seq, event.body.message)
            elif isinstance(event.body, ConversationForked):
                say("", f"-- {event.body.conversation} forks here --")

    return asdict(state) | {"messages": chat.messages(), "metadata": chat.metadata()}, print_text


def _run(mem: Memory, name: str) -> Shown | None:
    run = mem.run(name)
    if (state := run.state()) is None:
        return None
    run = with_masks(run)
    more = {"steps": run.steps(), "effects": run.effects(), "checkpoint": run.last_checkpoint(), "result": run.result()}
    return _with_timeline(asdict(state) | more, run.timeline(), runs=[state], effects=run.effects())


def _record(mem: Memory, name: str) -> Shown | None:
    record = mem.record(name)
    if (state := record.state()) is None:
        return None
    data = asdict(state) | {"receipts": state.receipts}
    return _with_timeline(data, record.timeline(), records=[state], effects=list(state.effects.values()))


def _effect(mem: Memory, name: str) -> Shown | None:
    if (state := mem.effect(name)) is None:
        return None
    data = asdict(state) | {"retries": state.retries}
    return _with_timeline(data, list(mem.events(key=name)), effects=[state], approvals=list(state.approvals))


def _approval(mem: Memory, name: str) -> Shown | None:
    with suppress(NotFound):
        approval = mem.approval(name)
        return asdict(approval), lambda: say_listing("approvals", [approval])
    return None


def _event(mem: Memory, name: str) -> Shown | None:
    if not re.fullmatch("[0-9]{1,18}", name) or (entry := runtime_of(mem).reader.entry(int(name))) is None:
        return None
    data = output.event_json(codec.decode(entry))
    return data, lambda: output.say_table((), ((field, compact(value)) for field, value in data.items()))


def _with_timeline(data: dict[str, Any], timeline: list[Event], **tables: list[Any]) -> Shown:
    def print_text() -> None:
        for kind, items in tables.items():
            if items:
                say_listing(kind, items)
                say("")
        output.say_events(timeline)

    return data | {"timeline": [output.event_json(event) for event in timeline]}, print_text


_KINDS = {
    "conversation": _conversation,
    "run": _run,
    "record": _record,
    "effect": _effect,
    "approval": _approval,
    "event": _event,
}
