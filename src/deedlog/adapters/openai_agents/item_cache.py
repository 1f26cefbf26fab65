"""The cache of sessions' newest items, which all the session objects of one memory share.

A web server makes a new session object for each request, so a cache that belonged to the object would never be used.

A session's items depend only on its conversation's history and on erasures. A chain link stands for all the history
before it. So cached items are right as long as the log still has the link of the last event that they were read from,
and its last erasure is the same. Every read checks both, which covers other processes' writes and rollbacks too.
"""

import threading
from collections import OrderedDict
from itertools import islice
from weakref import WeakKeyDictionary

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from deedlog.adapters.openai_agents import history
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import values
from deedlog.events.bodies import Removed
from deedlog.events.conversation_events import ConversationRewound, MessageAdded
from deedlog.events.envelope import Head
from deedlog.events.framework_events import SessionBody
from deedlog.events.limits import MAX_SEQ, MIB
from deedlog.events.messages import Message
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.storage import fork_safety

# These count stored JSON. Decoded, an ordinary item takes up to about three times as much memory.
_MOST_BYTES = 32 * MIB
_MOST_BYTES_OF_A_SESSION = 16 * MIB
_BYTES_BESIDE_A_SESSION = 1000
_USUAL_NEW_EVENTS, _MOST_NEW_EVENTS = 16, 256
_MOST_BYTES_AT_ONCE = MIB // 8  # Copying more than this could hold up an event loop.

# A conversation's stream, and the user who was allowed to read it.
Key = tuple[bytes, str | None]


class ItemsRead(Struct, frozen=True):
    """A session's items, oldest first, and the log's count of erasures and its head from before they were read."""

    items: list[Message]
    erasures: int
    head: int


class _CachedItems(Struct, frozen=True, kw_only=True):
    """One session's newest items. Nothing changes them, so threads need no lock to read them."""

    head: Head  # Of the log, before the items were read.
    erasures: int
    erasure_link: bytes
    version: int  # Of the stream's last event that was read.
    link: bytes
    is_whole: bool  # No item is older than these.
    items: list[Message]  # Oldest first.
    sizes: list[int]
    size: int

    def covers(self, count: int) -> bool:
        return self.is_whole or count <= len(self.items)

    def start(self, count: int) -> int:
        return max(len(self.items) - count, 0)

    def copied(self, count: int) -> ItemsRead:
        # `to_builtins` makes every dict and list anew and shares the strings, which is far quicker than decoding.
        return ItemsRead(to_builtins(self.items[self.start(count) :]), self.erasures, self.head.seq)


class ItemCache:
    """The newest items of the sessions that were read last, up to a size. Threads may share it."""

    def __init__(self) -> None:
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._lock = threading.Lock()
        self._sessions: OrderedDict[Key, _CachedItems] = OrderedDict()
        self._erasure_link = b""
        self._size = 0

    def read_if_unchanged(self, reader: Reader, key: Key, count: int) -> ItemsRead | None:
        """For an event loop: the items, if they are few and the log can say at once that nothing has changed."""
        if not (cached := self._sessions.get(key)) or not cached.covers(count):
            return None
        if sum(cached.sizes[cached.start(count) :]) > _MOST_BYTES_AT_ONCE:
            return None
        return cached.copied(count) if reader.log.head_at_once() == cached.head else None

    def read(self, chat_writer: ConversationWriter, key: Key, count: int, wanted: int = MAX_SEQ) -> ItemsRead:
        """The newest `count` items. All are cached, though the caller may have `wanted` fewer. This may block."""
        wanted = min(count, wanted)
        reader, stream = chat_writer.lineage.reader, chat_writer.lineage.stream
        head = reader.log.head()  # The live head, even in a replay, because erasures reach replays too.
        if (cached := self._sessions.get(key)) and not cached.covers(count):
            cached = None
        if cached and cached.head == head:
            self._put(key, cached)
            return cached.copied(wanted)
        last_erasure = reader.bare.read_stream(reader.erased_stream, limit=1, newest_first=True)
        erasures, erasure_link = (last_erasure[0].version, last_erasure[0].link) if last_erasure else (0, b"")
        self._drop_all_unless(erasure_link)
        if cached and cached.erasure_link == erasure_link and (now := _with_new_items(cached, reader, stream, head)):
            self._put(key, now)
            return now.copied(wanted)

        # The end is fixed before the owner is checked, so that a conversation that begins meanwhile is not read.
        if (last := next(reader.stream_newest_first(stream, 1), None)) is None:
            return ItemsRead([], erasures, head.seq)
        lineage = Lineage(reader, chat_writer.readable().name)
        items, sizes = history.newest_with_sizes(lineage, count, last.version)
        if lineage.skipped:
            # Which outputs have lost their calls depends on `count`, so a read that meets an erasure is not cached.
            return ItemsRead(history.messages_without_orphans(items), erasures, head.seq)
        read = _CachedItems(
            head=head,
            erasures=erasures,
            erasure_link=erasure_link,
            version=last.version,
            link=last.link,
            is_whole=len(items) < count,
            items=items,
            sizes=sizes,
            size=_BYTES_BESIDE_A_SESSION + sum(sizes),
        )
        self._put(key, read)
        return read.copied(wanted)

    def _put(self, key: Key, new: _CachedItems) -> None:
        with self._lock:
            if old := self._sessions.pop(key, None):
                self._size -= old.size
            if new.size <= _MOST_BYTES_OF_A_SESSION and new.erasure_link == self._erasure_link:
                self._sessions[key] = new
                self._size += new.size
            while self._size > _MOST_BYTES and self._sessions:
                self._size -= self._sessions.popitem(last=False)[1].size

    def _drop_all_unless(self, erasure_link: bytes) -> None:
        """After an erasure, let go of every session, so that erased content is not held until its own is read."""
        with self._lock:
            if erasure_link != self._erasure_link:
                self._sessions, self._erasure_link, self._size = OrderedDict(), erasure_link, 0


def _with_new_items(cached: _CachedItems, reader: Reader, stream: bytes, head: Head) -> _CachedItems | None:
    """The cached items and those added since. None if history has changed in another way, or much has been added."""
    events = list(islice(reader.stream(stream, cached.version - 1, _USUAL_NEW_EVENTS), _MOST_NEW_EVENTS))
    if not events or events[0].link != cached.link or len(events) == _MOST_NEW_EVENTS:
        return None
    if any(isinstance(each.body, SessionBody | ConversationRewound | Removed) for each in events[1:]):
        return None
    if not (added := [each.body for each in events[1:] if type(each.body) is MessageAdded]):
        return replace(cached, head=head, version=events[-1].version, link=events[-1].link)
    sizes = [len(values.encode(each)) for each in added]
    return replace(
        cached,
        head=head,
        version=events[-1].version,
        link=events[-1].link,
        items=cached.items + [reader.unseal(each).message for each in added],
        sizes=cached.sizes + sizes,
        size=cached.size + sum(sizes),
    )


_caches: WeakKeyDictionary[Reader, ItemCache] = WeakKeyDictionary()


def cache_of(reader: Reader) -> ItemCache:
    """The cache of the memory that has this reader. It lasts as long as the memory does."""
    return _caches.get(reader) or _caches.setdefault(reader, ItemCache())
