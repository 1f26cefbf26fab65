"""The items of a session: the messages of its conversation that have not been popped, cleared or compacted."""

from collections.abc import Iterator, Sequence
from itertools import islice

from agents.memory.session_settings import SessionSettings, resolve_session_limit
from msgspec import Struct

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import message_input, values
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded, StateMessageAdded
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.framework_events import SessionBody, SessionCompacted, SessionTrimmed
from deedlog.events.limits import MAX_SEQ
from deedlog.events.messages import Message, answered_ids, calls, role
from deedlog.events.ports import PAGE_EVENTS
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import Transaction


class SessionItem(Struct, frozen=True, gc=False):
    """A message, with the sequence number of its event."""

    seq: int
    message: Message


def limit_of(given: int | None, settings: SessionSettings | None) -> int | None:
    """The number of items to read, or None for all. A negative limit means all, as in the SDK's own session."""
    if (limit := resolve_session_limit(given, settings)) is not None and type(limit) is not int:
        raise InvalidInput(f"A session's limit is a whole number or None, not {limit!r:.40}.")
    return None if limit is None or limit < 0 else limit


def newest_first(lineage: Lineage, expecting: int = PAGE_EVENTS) -> Iterator[SessionItem]:
    """The session's items. Hidden messages are jumped over, not read."""
    for seq, body in _shown(lineage, lineage.newest_first(expecting), expecting):
        yield SessionItem(seq, lineage.reader.unseal(body).message)


def _shown(lineage: Lineage, events: Iterator[Event], expecting: int) -> Iterator[tuple[int, MessageAdded]]:
    while (event := next(events, None)) is not None:
        if type(body := event.body) is MessageAdded:
            yield event.seq, body
        elif isinstance(body, SessionBody):
            if (start := lineage.place(body.after)) is None:
                return
            events = lineage.newest_first(expecting, start)


def newest_with_sizes(lineage: Lineage, count: int, upto_version: int) -> tuple[list[Message], list[int]]:
    """The newest `count` items, oldest first, and about how many bytes each has as JSON."""
    items, sizes, older = lineage.closing_messages(count, upto_version, lineage.reader.unseal)
    left = count - len(items)
    for _, body in islice(_shown(lineage, older, left), left):
        items.append(lineage.reader.unseal(body).message)
        sizes.append(len(values.encode(body)))
    return items[::-1], sizes[::-1]


def newest(lineage: Lineage, limit: int | None = None) -> list[SessionItem]:
    """The newest `limit` items, oldest first."""
    count = MAX_SEQ if limit is None else min(max(limit, 0), MAX_SEQ)
    return list(islice(newest_first(lineage, count), count))[::-1]


def for_model(lineage: Lineage, limit: int | None) -> list[SessionItem]:
    """Like `newest`, without tool outputs whose calls have been erased."""
    watched = Lineage(lineage.reader, lineage.name)
    found = newest(watched, limit)
    return without_orphans(found) if watched.skipped else found


def without_orphans(found: Sequence[SessionItem]) -> list[SessionItem]:
    """Drop each output whose call is missing. A model's API would refuse it on every later turn."""
    made = {call.id for each in found for call in calls(each.message)}
    return [each for each in found if made.issuperset(answered_ids(each.message))]


def messages_without_orphans(messages: Sequence[Message]) -> list[Message]:
    return [each.message for each in without_orphans([SessionItem(0, message) for message in messages])]


def message_events(
    chat_writer: ConversationWriter, messages: Sequence[Message], metadata: dict[str, str] | None = None
) -> list[Body]:
    names = chat_writer.fields()
    return [
        StateMessageAdded(**names, message=message_input.check_object(each, f"items[{i}]"), metadata=metadata)
        for i, each in enumerate(messages)
    ]


def pop(chat_writer: ConversationWriter) -> Message | None:
    """Hide the newest item, and return it."""

    def decide(transaction: Transaction) -> Message | None:
        transaction.version(chat_writer.lineage.stream)
        if not (last := newest(chat_writer.readable(), 2)):
            return None
        # The marker points at the item that is left, so a read needs one jump however many pops there were.
        transaction.append([SessionTrimmed(**chat_writer.fields(), after=last[0].seq if len(last) == 2 else 0)])
        return last[-1].message

    return chat_writer.writer().transact(decide)


def clear(chat_writer: ConversationWriter) -> None:
    """Hide every item."""

    def decide(transaction: Transaction) -> None:
        transaction.version(chat_writer.lineage.stream)
        if newest(chat_writer.readable(), 1):
            transaction.append([SessionTrimmed(**chat_writer.fields(), after=0)])

    chat_writer.writer().transact(decide)


def has_erased(lineage: Lineage) -> bool:
    return next(lineage.erased(), None) is not None


def check_response_is_newer(lineage: Lineage, since: int) -> None:
    """Raise Erased if the response that the model's server has stored may hold a message that has been erased.

    It holds the history as it was when the user last wrote. That has to be after `since`, and after the last erasure.
    """
    erasure = next(lineage.reader.stream_newest_first(lineage.reader.erased_stream, 1), None)
    said = next((each.seq for each in newest_first(lineage, 16) if role(each.message) == "user"), 0)
    if erasure and said < max(since, erasure.seq) and has_erased(lineage):
        raise Erased(
            f"The model's server may still hold a message that has been erased from {lineage.name!r}. Nothing was "
            'compacted; compact it with compaction_mode="input".'
        )


def compact(
    chat_writer: ConversationWriter,
    tail: Sequence[SessionItem] | None,
    replacement: Sequence[Message],
    erasures: int | None,
    *,
    is_whole: bool,
) -> bool:
    """Replace `tail`, or every item if `is_whole`, in one commit. False if the session no longer ends with `tail`.

    `erasures` is their count at the oldest read that the replacement may have been made from. That can be an earlier
    turn's read, because the model's server can compact a response that it has stored.
    """

    def decide(transaction: Transaction) -> bool:
        transaction.version(chat_writer.lineage.stream)
        if erasures not in (None, transaction.erasures) and has_erased(chat_writer.lineage):
            raise Erased(
                f"The compaction of {chat_writer.lineage.name!r} may have been made from a message that has been "
                'erased. Nothing was written; compact it again, with compaction_mode="input".'
            )
        after = 0
        if tail is not None:
            now = [each.seq for each in newest(chat_writer.readable(), len(tail) + 1)]
            if now[-len(tail) :] != [each.seq for each in tail]:
                return False
            after = 0 if is_whole or len(now) == len(tail) else now[0]
        marker = SessionCompacted(**chat_writer.fields(), after=after)
        transaction.append([marker, *message_events(chat_writer, replacement)])
        return True

    return chat_writer.writer().transact(decide)
