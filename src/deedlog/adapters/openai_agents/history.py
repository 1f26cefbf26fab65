"""The messages of a conversation that its session shows."""

from collections.abc import Iterator, Sequence
from itertools import islice

from agents.memory.session_settings import SessionSettings, resolve_session_limit
from msgspec import Struct

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import message_input
from deedlog.events.bodies import Body, MessageAdded, StateMessageAdded
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.framework_events import Hiding, SessionCompacted, SessionTrimmed
from deedlog.events.limits import MAX_SEQ
from deedlog.events.messages import Message, answered_ids, calls
from deedlog.events.ports import PAGE_EVENTS
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import retrying


class Shown(Struct, frozen=True, gc=False):
    seq: int
    message: Message
    link: bytes = b""


def limit_of(given: int | None, settings: SessionSettings | None) -> int | None:
    """A negative limit is none, as in the SDK's own session."""
    if (limit := resolve_session_limit(given, settings)) is not None and type(limit) is not int:
        raise InvalidInput(f"A session's limit is a whole number or None, not {limit!r:.40}.")
    return None if limit is None or limit < 0 else limit


def newest_first(lineage: Lineage, expecting: int = PAGE_EVENTS) -> Iterator[Shown]:
    """What is hidden is jumped over, not read."""
    events = lineage.newest_first(expecting)
    while (event := next(events, None)) is not None:
        if type(body := event.body) is MessageAdded:
            yield Shown(event.seq, (body if body.sealed is None else lineage.reader.unseal(body)).message, event.link)
        elif isinstance(body, Hiding):
            if (start := lineage.place(body.after)) is None:
                return
            events = lineage.newest_first(expecting, start)


def newest(lineage: Lineage, limit: int | None = None) -> list[Shown]:
    """Oldest first."""
    count = MAX_SEQ if limit is None else min(max(limit, 0), MAX_SEQ)
    return list(islice(newest_first(lineage, count), count))[::-1]


def for_model(lineage: Lineage, limit: int | None) -> list[Shown]:
    watched = Lineage(lineage.reader, lineage.name)
    found = newest(watched, limit)
    return without_orphans(found) if watched.skipped else found


def without_orphans(found: Sequence[Shown]) -> list[Shown]:
    """A model's API refuses an output whose call has been erased, and would refuse it on every later turn."""
    made = {call.id for each in found for call in calls(each.message)}
    return [each for each in found if made.issuperset(answered_ids(each.message))]


def added(
    chat_writer: ConversationWriter, messages: Sequence[Message], metadata: dict[str, str] | None = None
) -> list[Body]:
    names = chat_writer.names()
    return [
        StateMessageAdded(**names, message=message_input.check_object(each, f"items[{i}]"), metadata=metadata)
        for i, each in enumerate(messages)
    ]


def pop(chat_writer: ConversationWriter) -> Message | None:
    def once() -> Message | None:
        expected = standing(chat_writer)
        if not (last := newest(chat_writer.readable(), 2)):
            return None
        # It points at the item that is left, so that a read needs one jump however many pops there were.
        _trim(chat_writer, last[0].seq if len(last) == 2 else 0, expected)
        return last[-1].message

    return retrying(once)


def clear(chat_writer: ConversationWriter) -> None:
    def once() -> None:
        expected = standing(chat_writer)
        if newest(chat_writer.readable(), 1):
            _trim(chat_writer, 0, expected)

    retrying(once)


def replace(
    chat_writer: ConversationWriter,
    tail: Sequence[Shown] | None,
    replacement: Sequence[Message],
    erasures: int | None = None,
) -> bool:
    """In one commit. False if the session no longer ends with `tail`; None stands for whatever it holds."""

    def once() -> bool:
        reader, after = chat_writer.lineage.reader, 0
        expected = standing(chat_writer) | {reader.erased_stream: reader.erasures()}
        if tail is not None:
            now = newest(chat_writer.readable(), len(tail) + 1)
            if [each.seq for each in now[-len(tail) :]] != [each.seq for each in tail]:
                return False
            after = now[0].seq if len(now) > len(tail) else 0
        elif erasures not in (None, expected[reader.erased_stream]) and next(chat_writer.lineage.erased(), None):
            raise Erased(
                f"The compaction of {chat_writer.lineage.name!r} may have been made from a message that has been "
                "erased. Nothing was written; compact it again."
            )
        marker = SessionCompacted(**chat_writer.names(), after=after)
        chat_writer.writer().append([marker, *added(chat_writer, replacement)], expected=expected)
        return True

    return retrying(once)


def standing(chat_writer: ConversationWriter) -> dict[bytes, int]:
    return {chat_writer.lineage.stream: chat_writer.lineage.reader.version(chat_writer.lineage.stream)}


def _trim(chat_writer: ConversationWriter, after: int, expected: dict[bytes, int]) -> None:
    trimmed = SessionTrimmed(**chat_writer.names(), after=after)
    chat_writer.writer().append([trimmed], expected=expected)
