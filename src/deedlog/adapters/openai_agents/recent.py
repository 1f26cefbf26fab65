"""A session's newest items, kept between reads. Each read asks the log what has changed, and gets its own copies.

Why what is kept is still right: what a session shows before an item depends only on the log up to that item, which
its link stands for, and on erasures. So a read goes back from the newest item only until it meets a link that it knows.
"""

from bisect import bisect_left
from itertools import islice

from msgspec import Struct

from deedlog.adapters.openai_agents import history
from deedlog.adapters.openai_agents.history import Shown
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import values
from deedlog.events.envelope import Head
from deedlog.events.limits import MAX_SEQ, MIB
from deedlog.events.messages import Message
from deedlog.events.ports import Log
from deedlog.replay.lineage import Lineage

_MOST_BYTES_KEPT = 8 * MIB
_BYTES_BESIDE_EACH_ITEM = 150
_USUAL_NEW_ITEMS = 8
# Decoding more than this would hold up an event loop.
_MOST_ITEMS_AT_ONCE = 256
_MOST_BYTES_AT_ONCE = MIB // 8


class _Kept(Struct, frozen=True):
    """Never changed, so threads share it without a lock. `is_whole` if the session has no older items."""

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

    def bounded(self) -> "_Kept":
        start, excess = 0, sum(map(len, self.encoded)) + len(self.seqs) * _BYTES_BESIDE_EACH_ITEM - _MOST_BYTES_KEPT
        while excess > 0:
            excess -= len(self.encoded[start]) + _BYTES_BESIDE_EACH_ITEM
            start += 1
        if not start:
            return self
        return _Kept(self.head, self.erasure, False, self.seqs[start:], self.links[start:], self.encoded[start:])


class Recent:
    def __init__(self) -> None:
        self._kept = _Kept()
        self._has_read = False

    def read_at_once(self, log: Log, limit: int | None) -> list[Message] | None:
        """None, unless it is short and the log says without delay that nothing has changed."""
        kept = self._kept
        count = MAX_SEQ if limit is None else limit
        if kept.head is None or not kept.covers(count) or not kept.is_quick_to_decode(count):
            return None
        return kept.newest(count) if log.head_at_once() == kept.head else None

    def read(self, chat_writer: ConversationWriter, limit: int | None) -> list[Message]:
        """Oldest first."""
        if not self._has_read:
            self._has_read = True  # Many sessions live for one read, and keeping its items would only cost them.
            return _unkept(chat_writer.readable(), limit)
        reader, kept, count = chat_writer.lineage.reader, self._kept, MAX_SEQ if limit is None else min(limit, MAX_SEQ)
        head = reader.log.head()  # Of the present even in a replay, which erasures reach too.
        if head == kept.head and kept.covers(count):
            return kept.newest(count)
        lineage = chat_writer.readable()
        last_erasure = reader.bare.read_stream(reader.erased_stream, limit=1, newest_first=True)
        erasure = last_erasure[0].link if last_erasure else b""
        if erasure != kept.erasure:
            self._kept = kept = _Kept()
        watched = Lineage(reader, lineage.name)
        new, known = _newer_than(kept, watched, count)
        if watched.skipped:
            # Which outputs have lost their calls depends on the window, so none with an erased item is kept.
            return _unkept(lineage, limit)
        whole = _Kept(
            head,
            erasure,
            kept.is_whole if known else len(new) < count,
            kept.seqs[:known] + [each.seq for each in new],
            kept.links[:known] + [each.link for each in new],
            kept.encoded[:known] + [values.encode(each.message) for each in new],
        )
        self._kept = whole.bounded()
        return whole.newest(count) if known else [each.message for each in new]


def _unkept(lineage: Lineage, limit: int | None) -> list[Message]:
    return [each.message for each in history.for_model(lineage, limit)]


def _newer_than(kept: _Kept, lineage: Lineage, count: int) -> tuple[list[Shown], int]:
    """Up to `count` items, oldest first, and how many of those kept come just before them."""
    expecting = min(count, _USUAL_NEW_ITEMS) if kept.links and kept.covers(count) else count
    shown, new = islice(history.newest_first(lineage, expecting), count), list[Shown]()
    for each in shown if kept.links else ():
        index = bisect_left(kept.seqs, each.seq)
        if kept.links[index : index + 1] == [each.link] and (kept.is_whole or len(new) + index + 1 >= count):
            return new[::-1], index + 1
        new.append(each)
    return [*new, *shown][::-1], 0
