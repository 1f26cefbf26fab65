"""An event as JSON, and as one line for people."""

from collections.abc import Iterable
from typing import Any

from deedlog.cli.output import say, say_block
from deedlog.events import bodies, messages
from deedlog.events.codec import Event
from deedlog.service.formatting import brief, compact, detail, moment, subject


def as_json(event: Event) -> dict[str, Any]:
    return {
        "seq": event.seq,
        "epoch": event.epoch,
        "time": event.time,
        "type": event.type,
        "stream": event.stream.hex(),
        "version": event.version,
        "link": event.link.hex(),
        "body": None if isinstance(event.body, bodies.Removed) else event.body,
    }


def say_events(events: Iterable[Event]) -> None:
    for event in events:
        about = f"{subject(event)}  {brief(detail(event))}"
        say(f"{event.seq:>5}  {moment(event.time)}  {event.type:<22}  {about}".rstrip())


def say_message(seq: int, message: messages.Message) -> None:
    say("", f"[{seq}] {messages.role(message)}")
    if text := messages.text(message):
        say_block(text, "    ")
    for call in messages.calls(message):
        say(f"  > calls {call.name} {call.arguments if isinstance(call.arguments, str) else compact(call.arguments)}")
