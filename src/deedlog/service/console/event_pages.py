"""The pages of the log itself: its events as a list, and one event as it is stored."""

from functools import partial

from deedlog.events import envelope, values
from deedlog.events.codec import BODY_TYPES
from deedlog.service.console import message_parts
from deedlog.service.console.list_filters import ListFilter
from deedlog.service.console.renderer import Html, page, render
from deedlog.service.routes import Request, Seq

_FAMILIES = sorted({name.partition(".")[0] for name in BODY_TYPES})


@page("/events")
def events(request: Request) -> Html:
    caller, wanted = request.caller, ListFilter(request)
    types = caller.event_types([family] if (family := wanted.given.get("type")) else None)
    fetch = partial(caller.mem.page_events, user=wanted.user, types=types, since=wanted.since, until=wanted.until)
    return render(request, "events", given=wanted.given, families=_FAMILIES, listed=wanted.page(fetch))


@page("/events/{seq:int}")
def event(request: Request, seq: Seq) -> Html:
    found, reader = request.caller.event(seq), request.caller.runtime.reader
    entry, previous = reader.entry(seq), reader.head_at(seq - 1).link
    message = getattr(found.body, "message", None)
    return render(
        request,
        "event",
        event=found,
        entry=entry,
        previous=previous,
        follows=entry is not None and envelope.follows(previous, entry),
        stored=values.decode(entry.body) if entry and entry.body else None,
        message=message_parts.MessageReader().read(message) if isinstance(message, dict) else None,
        head=None if request.caller.user else reader.head().seq,
    )
