"""`deedlog show`: one thing in full, read from its own events."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import typer

from deedlog.cli import event_text, options, output
from deedlog.cli.listing import say_listing
from deedlog.cli.output import say
from deedlog.events import codec
from deedlog.events.bodies import ConversationForked, MessageAdded
from deedlog.events.codec import Event
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.memory.handles import with_masks
from deedlog.memory.memory import Memory
from deedlog.service.formatting import compact

# What --json prints, and how to print it for people.
Shown = tuple[dict[str, Any], Callable[[], None]]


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
        (kind, (data, say_it)), *others = found.items()
        if others:
            output.complain(f"Showing the {kind}. This is also the name of: {', '.join(k for k, _ in others)}.")
        output.say_json({"kind": kind} | data) if json else say_it()


def _conversation(mem: Memory, name: str) -> Shown | None:
    chat = mem.conversation(name)
    if (state := chat.state()) is None:
        return None

    def say_it() -> None:
        say_listing("conversations", [state])
        for event in chat.timeline():
            if isinstance(event.body, MessageAdded):
                event_text.say_message(event.seq, event.body.message)
            elif isinstance(event.body, ConversationForked):
                say("", f"-- {event.body.conversation} forks here --")

    return _fields(state) | {"messages": chat.messages(), "metadata": chat.metadata()}, say_it


def _run(mem: Memory, name: str) -> Shown | None:
    run = mem.run(name)
    if (state := run.state()) is None:
        return None
    run = with_masks(run)
    more = {"steps": run.steps(), "effects": run.effects(), "checkpoint": run.last_checkpoint(), "result": run.result()}
    return _with_timeline(_fields(state) | more, run.timeline(), runs=[state], effects=run.effects())


def _record(mem: Memory, name: str) -> Shown | None:
    record = mem.record(name)
    if (state := record.state()) is None:
        return None
    data = _fields(state) | {"receipts": state.receipts}
    return _with_timeline(data, record.timeline(), records=[state], effects=list(state.effects.values()))


def _effect(mem: Memory, name: str) -> Shown | None:
    if (state := mem.effect(name)) is None:
        return None
    data = _fields(state) | {"retries": state.retries}
    return _with_timeline(data, list(mem.events(key=name)), effects=[state], approvals=list(state.approvals))


def _approval(mem: Memory, name: str) -> Shown | None:
    with suppress(NotFound):
        approval = mem.approval(name)
        return _fields(approval), lambda: say_listing("approvals", [approval])
    return None


def _event(mem: Memory, name: str) -> Shown | None:
    if not re.fullmatch("[0-9]{1,18}", name) or (entry := mem._runtime.reader.entry(int(name))) is None:
        return None
    data = event_text.as_json(codec.decode(entry))
    return data, lambda: output.say_table((), ((field, compact(value)) for field, value in data.items()))


def _with_timeline(data: dict[str, Any], timeline: list[Event], **tables: list[Any]) -> Shown:
    def say_it() -> None:
        for kind, items in tables.items():
            if items:
                say_listing(kind, items)
                say("")
        event_text.say_events(timeline)

    return data | {"timeline": [event_text.as_json(event) for event in timeline]}, say_it


def _fields(state: msgspec.Struct) -> dict[str, Any]:
    return msgspec.structs.asdict(state)


_KINDS = {
    "conversation": _conversation,
    "run": _run,
    "record": _record,
    "effect": _effect,
    "approval": _approval,
    "event": _event,
}
