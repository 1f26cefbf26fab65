"""Reading what the store has saved: a conversation's newest save, and the chain of entries that leads to a head."""

from collections.abc import Iterator

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.framework_events import HistoryEntry, HistoryEntryAdded, HistorySaved
from deedlog.replay.reader import Reader

_FIRST_PAGE = 32


class Save(Struct, frozen=True):
    """A save and its event."""

    event: Event
    body: HistorySaved

    @property
    def history_seq(self) -> int:
        """The event at which the conversation's messages were last made to agree with the saved history."""
        return self.body.details_of or self.event.seq


class Link(Struct, frozen=True):
    """An entry, and the event that first held its message. That is None if the message has been erased."""

    entry: HistoryEntry
    event: Event | None


def newest_save(reader: Reader, conversation: str) -> Save | None:
    events = reader.stream_newest_first(reader.stream_id("conversation", conversation), 4)
    return next((Save(each, each.body) for each in events if isinstance(each.body, HistorySaved)), None)


def conversation_of(reader: Reader, entry_id: str) -> str | None:
    first = next(reader.stream(reader.stream_id("entry", entry_id), first_page=1), None)
    return first.body.conversation if first and isinstance(first.body, HistoryEntryAdded) else None


def chain(reader: Reader, head_id: str | None) -> Iterator[Link]:
    """The entries from `head_id` back. It ends early where a fork's parent has been forgotten."""
    wanted = head_id
    while wanted is not None and (conversation := conversation_of(reader, wanted)) is not None:
        # An entry and its message are older than the entry after it, so one pass from the end finds them all.
        began_with, due = wanted, list[HistoryEntry]()
        for event in reader.stream_newest_first(reader.stream_id("conversation", conversation), _FIRST_PAGE):
            for entry in reversed(event.body.entries) if isinstance(event.body, HistorySaved) else ():
                if entry.id == wanted:
                    due.append(entry)
                    wanted = entry.parent
            if due and due[0].version == event.version:
                yield Link(due.pop(0), event if isinstance(event.body, MessageAdded) else None)
            if wanted is None and not due:
                return
        if wanted == began_with:
            return
