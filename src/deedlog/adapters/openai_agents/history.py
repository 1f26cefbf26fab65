"""The items of a session: the messages of its conversation that have not been popped, cleared or compacted."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from agents.memory.session_settings import SessionSettings, resolve_session_limit
from msgspec import Struct

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import message_input, values
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import MessageAdded, StateMessageAdded
from deedlog.events.envelope import Head
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.framework_events import SessionBody, SessionCompacted, SessionTrimmed
from deedlog.events.limits import MAX_SEQ, MIB
from deedlog.events.messages import Message, answered_ids, calls
from deedlog.events.ports import PAGE_EVENTS, Log
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import Transaction

_MOST_BYTES_KEPT = 8 * MIB
_BYTES_BESIDE_EACH_ITEM = 150
_USUAL_NEW_ITEMS = 8
# Decoding more than this would hold up an event loop.
_MOST_ITEMS_AT_ONCE = 256
_MOST_BYTES_AT_ONCE = MIB // 8


class SessionItem(Struct, frozen=True, gc=False):
    """A message, with the sequence number and chain link of its event."""

    seq: int
    message: Message
    link: bytes = b""


def limit_of(given: int | None, settings: SessionSettings | None) -> int | None:
    """The number of items to read, or None for all. A negative limit means all, as in the SDK's own session."""
    if (limit := resolve_session_limit(given, settings)) is not None and type(limit) is not int:
        raise InvalidInput(f"A session's limit is a whole number or None, not {limit!r:.40}.")
    return None if limit is None or limit < 0 else limit


def newest_first(lineage: Lineage, expecting: int = PAGE_EVENTS) -> Iterator[SessionItem]:
    """The session's items. Hidden messages are jumped over, not read."""
    events = lineage.newest_first(expecting)
    while (event := next(events, None)) is not None:
        if type(body := event.body) is MessageAdded:
            yield SessionItem(
                event.seq, (body if body.sealed is None else lineage.reader.unseal(body)).message, event.link
            )
        elif isinstance(body, SessionBody):
            if (start := lineage.place(body.after)) is None:
                return
            events = lineage.newest_first(expecting, start)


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
        if erasures not in (None, transaction.erasures) and next(chat_writer.lineage.erased(), None):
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


class _CachedItems(Struct, frozen=True):
    """An immutable copy of the newest items, so threads need no lock. `is_whole` means that none are older."""

    head: Head | None = None
    erasure: bytes = b""
    is_whole: bool = False
    seqs: list[int] = []
    links: list[bytes] = []
    encoded: list[bytes] = []

    def covers(self, count: int) -> bool:
        return self.is_whole or count <= len(self.links)

    def is_quick_to_decode(self, count: int) -> bool:
        start = max(len(self.encoded) - count, 0)
        is_few = len(self.encoded) - start <= _MOST_ITEMS_AT_ONCE
        return is_few and sum(map(len, self.encoded[start:])) <= _MOST_BYTES_AT_ONCE

    def newest(self, count: int) -> list[Message]:
        found: list[Message] = values.decode(b"[%b]" % b",".join(self.encoded[max(len(self.encoded) - count, 0) :]))
        return found

    def bounded(self) -> "_CachedItems":
        start, excess = 0, sum(map(len, self.encoded)) + len(self.seqs) * _BYTES_BESIDE_EACH_ITEM - _MOST_BYTES_KEPT
        while excess > 0:
            excess -= len(self.encoded[start]) + _BYTES_BESIDE_EACH_ITEM
            start += 1
        if not start:
            return self
        return _CachedItems(self.head, self.erasure, False, self.seqs[start:], self.links[start:], self.encoded[start:])


class ItemCache:
    """A session's newest items, cached between reads. Each read checks the log, and gets its own copies.

    The items before a given one depend only on erasures and on the log up to that item, which its chain link stands
    for. So a read goes back from the newest item only until it meets a link that is in the cache.
    """

    def __init__(self) -> None:
        self._cached = _CachedItems()
        self._has_read = False

    def read_if_unchanged(self, log: Log, limit: int | None) -> list[Message] | None:
        """The cached items, if they are few and the log can say without blocking that nothing has changed."""
        cached = self._cached
        count = MAX_SEQ if limit is None else limit
        if cached.head is None or not cached.covers(count) or not cached.is_quick_to_decode(count):
            return None
        return cached.newest(count) if log.head_at_once() == cached.head else None

    def read(self, chat_writer: ConversationWriter, limit: int | None) -> list[Message]:
        """The newest `limit` items, oldest first. This may block."""
        if not self._has_read:
            self._has_read = True  # Many sessions live for one read, and caching would only slow them.
            return _read_uncached(chat_writer.readable(), limit)
        reader, cached, count = (
            chat_writer.lineage.reader,
            self._cached,
            MAX_SEQ if limit is None else min(limit, MAX_SEQ),
        )
        head = reader.log.head()  # The live head, even in a replay, because erasures reach replays too.
        if head == cached.head and cached.covers(count):
            return cached.newest(count)
        lineage = chat_writer.readable()
        last_erasure = reader.bare.read_stream(reader.erased_stream, limit=1, newest_first=True)
        erasure = last_erasure[0].link if last_erasure else b""
        if erasure != cached.erasure:
            self._cached = cached = _CachedItems()
        watched = Lineage(reader, lineage.name)
        new, known = _newer_than(cached, watched, count)
        if watched.skipped:
            # Which outputs have lost their calls depends on the window, so one with an erased item is not cached.
            return _read_uncached(lineage, limit)
        whole = _CachedItems(
            head,
            erasure,
            cached.is_whole if known else len(new) < count,
            cached.seqs[:known] + [each.seq for each in new],
            cached.links[:known] + [each.link for each in new],
            cached.encoded[:known] + [values.encode(each.message) for each in new],
        )
        self._cached = whole.bounded()
        return whole.newest(count) if known else [each.message for each in new]


def _read_uncached(lineage: Lineage, limit: int | None) -> list[Message]:
    return [each.message for each in for_model(lineage, limit)]


def _newer_than(cached: _CachedItems, lineage: Lineage, count: int) -> tuple[list[SessionItem], int]:
    """Up to `count` items that are not cached, oldest first, and how many cached items come just before them."""
    expecting = min(count, _USUAL_NEW_ITEMS) if cached.links and cached.covers(count) else count
    shown, new = islice(newest_first(lineage, expecting), count), list[SessionItem]()
    for each in shown if cached.links else ():
        index = bisect_left(cached.seqs, each.seq)
        if cached.links[index : index + 1] == [each.link] and (cached.is_whole or len(new) + index + 1 >= count):
            return new[::-1], index + 1
        new.append(each)
    return [*new, *shown][::-1], 0
