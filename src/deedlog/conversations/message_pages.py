"""A conversation's messages with their places in the log, and pages of them."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Unpack

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.limits import check_choices
from deedlog.replay import paging
from deedlog.replay.lineage import Lineage
from deedlog.replay.paging import Page, Paging, Period


class StoredMessage(Struct, frozen=True):
    """A message with its place in the log. In a fork, `conversation` may be the ancestor that it was appended to."""

    seq: int
    conversation: str
    time: datetime
    message: messages.Message
    metadata: dict[str, Any] | None = None


def stored_messages(events: Iterable[Event]) -> Iterator[StoredMessage]:
    for event in events:
        if isinstance(body := event.body, MessageAdded):
            yield StoredMessage(event.seq, body.conversation, body.time or event.time, body.message, body.metadata)


def page(
    lineage: Lineage,
    role: str | Iterable[str] | None,
    kind: str | Iterable[str] | None,
    period: Period,
    **where: Unpack[Paging],
) -> Page[StoredMessage]:
    """One page of a conversation's messages, filtered by role, kind and time."""
    roles, kinds = check_choices(role, "role"), check_choices(kind, "kind", ("text", "tool_call", "tool_result"))

    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, StoredMessage]]:
        start = None if past is None else lineage.place(past)
        if backward:
            events: Iterator[Event] = (e for e in lineage.newest_first(wanted + 1, start) if e.seq != past)
        else:
            events = lineage.oldest_first(start, wanted)
        for item in stored_messages(events):
            is_of_role = not roles or messages.role(item.message) in roles
            if is_of_role and item.time in period and (not kinds or messages.kind(item.message) in kinds):
                yield item.seq, item

    return paging.page(lineage.reader, ["messages", lineage.name, roles, kinds, period.query], walk, **where)
