"""The state of one LangGraph thread, folded from its events and kept current by reading only the new ones."""

import threading
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.message_cache import MessageCache
from deedlog.adapters.langgraph.message_index import MessageIndex
from deedlog.adapters.langgraph.transcript_index import TranscriptIndex
from deedlog.adapters.langgraph.trees import Node, Tree
from deedlog.events import codec
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.envelope import Head
from deedlog.events.errors import Erased
from deedlog.events.framework_events import OF_GRAPH, GraphCheckpointed, GraphPruned, GraphWritten
from deedlog.events.limits import MAX_SEQ
from deedlog.memory.runtime import Runtime
from deedlog.replay.retention_index import RetentionSnapshot

CheckpointKey = tuple[str, str]  # A namespace, and a checkpoint's id.
_FEW_EVENTS = 16


class ChannelValue(Struct, frozen=True, eq=False):
    """A channel's value. A list may start with `{"$same": n}`, the first n items of `earlier`."""

    tree: Tree
    earlier: "ChannelValue | None" = None


class StoredCheckpoint(Struct, frozen=True):
    """A checkpoint's event, with the value of every channel, changed or not."""

    body: GraphCheckpointed
    values: dict[str, ChannelValue]


class TaskWrite(Struct, frozen=True):
    """One value that a task wrote to a channel."""

    path: str
    task: str
    index: int
    channel: str
    tree: Tree


class ThreadState:
    """A thread's checkpoints, pending writes and messages. Take `lock` while using it."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.name = name
        self.lock = threading.RLock()
        # What this process saw before it was erased. A run in flight must not write it back.
        self.erased_messages: set[bytes] = set()
        self.erased_checkpoints: set[CheckpointKey] = set()
        self.erased_origins: set[CheckpointKey] = set()  # The checkpoints whose writes brought those messages.
        self._heeded: RetentionSnapshot | None = None
        self._runtime = runtime
        self._streams = [runtime.reader.stream_id(kind, name) for kind in ("graph", "conversation")]
        self._erasures = -1
        self._read_at: Head | None = None
        self._reset()

    def _reset(self) -> None:
        self.messages = MessageIndex(self._runtime.masker)
        self.message_cache = MessageCache()
        self.checkpoints: dict[CheckpointKey, StoredCheckpoint] = {}
        self.hidden: set[CheckpointKey] = set()
        self.newest: dict[str, str] = {}
        self.transcripts: dict[str, TranscriptIndex] = defaultdict(TranscriptIndex)
        self.owner: str | None = None
        self.was_erased = False
        self._writes: dict[CheckpointKey, dict[tuple[str, int], TaskWrite]] = {}
        self._separate_values: dict[CheckpointKey, dict[str, Tree]] = {}
        self._by_version: dict[tuple[str, str, object], ChannelValue] = {}
        self._ends = [(0, b"")] * len(self._streams)
        self._origins: dict[int, CheckpointKey] = {}  # By the sequence number of each message.
        self._oldest_seq, self._newest_seq = MAX_SEQ, 0

    @property
    def expected(self) -> dict[bytes, int]:
        """Versions that make an append fail if the thread has changed, or anything was erased, since `catch_up`."""
        return {self._streams[0]: self._ends[0][0], self._runtime.reader.erased_stream: self._erasures}

    def catch_up(self) -> None:
        """Fold in whatever has been appended or erased since the last call."""
        reader = self._runtime.reader
        # The live head, even in a replay, because erasures reach replays too.
        if (head := reader.log.head()) != self._read_at:
            is_current = reader.is_live and self._fold_end_of_log(head)
            if not is_current and ((erasures := reader.erasures()) != self._erasures or not self._fold_new()):
                self._read_again(erasures)
            self._read_at = head

    def _read_again(self, erasures: int) -> None:
        """Fold the thread from its start, after an erasure or a restore."""
        messages, checkpoints, origins = set(self.messages.numbers), set(self.checkpoints), self._origins
        was_erasure = erasures > self._erasures
        self._erasures = -1
        self._reset()
        self._fold_new()
        self._erasures = erasures
        if was_erasure:
            self.erased_messages |= messages - self.messages.numbers.keys()
            self.erased_checkpoints |= checkpoints - self.checkpoints.keys()
            self.erased_origins.update(origins[seq] for seq in origins.keys() - self._origins.keys())

    def heed_requests(self) -> RetentionSnapshot:
        """Treat as erased what an erasure has yet to remove. It would take later writes for new, and leave them.

        Gives the snapshot that it went by, which an append has to expect.
        """
        index = self._runtime.retention_index
        if (known := index.last_read) is self._heeded:
            return known
        known = index.read() if known.retention.unfinished() else known  # They may have ended since.
        for erasure in known.retention.unfinished():
            if erasure.event in self._origins:
                self.erased_origins.add(self._origins[erasure.event])
            elif self._oldest_seq < erasure.seq and not erasure.is_inherited and erasure.subject in self._subjects():
                raise Erased(
                    f"The thread {self.name!r} is being erased. Nothing was written; try again when that is done. "
                    "If it was cut off, `deedlog forget --finish` ends it."
                )
        self._heeded = known
        return known

    def _subjects(self) -> set[str]:
        """The subjects of the erasures that take the whole thread."""
        users = filter(None, (self.owner, self._runtime.conversation(self.name).lineage.owner()))
        return {self._streams[1].hex(), *(self._runtime.reader.stream_id("user", user).hex() for user in users)}

    def is_visible(self, key: CheckpointKey) -> bool:
        return key in self.checkpoints and key not in self.hidden

    def visible(self) -> list[CheckpointKey]:
        """The keys of the checkpoints that have not been pruned, newest first."""
        return sorted(self.checkpoints.keys() - self.hidden, key=lambda key: key[::-1], reverse=True)

    def parent_of(self, saved: StoredCheckpoint) -> StoredCheckpoint | None:
        return self.checkpoints.get((saved.body.namespace, saved.body.parent or ""))

    def writes(self, key: CheckpointKey) -> list[TaskWrite]:
        return sorted(self._writes.get(key, {}).values(), key=lambda each: (each.path, each.task, each.index))

    def unchanged_value(
        self, namespace: str, parent: StoredCheckpoint | None, channel: str, version: object
    ) -> ChannelValue | None:
        """The stored value of a channel that has not changed."""
        if parent is not None and version is not None and parent.body.frame["channel_versions"].get(channel) == version:
            return parent.values.get(channel)
        return self._by_version.get((namespace, channel, version))

    def node(self, value: ChannelValue) -> Node:
        if not (wanted := _shared_count(value)):
            return trees.to_node(value.tree, self.messages.node)
        pieces, earlier = [value.tree[1:]], value.earlier
        while wanted and earlier is not None:
            same = _shared_count(earlier)
            pieces.append(earlier.tree[bool(same) :][: max(wanted - same, 0)])
            wanted, earlier = min(wanted, same), earlier.earlier
        return trees.to_node([item for piece in reversed(pieces) for item in piece], self.messages.node)

    def _fold_end_of_log(self, head: Head) -> bool:
        """Catch up in one read if few events are new, as after this thread's own write. False if that is not enough."""
        reader, known = self._runtime.reader, self._read_at
        if known is None or self._newest_seq > known.seq or not 0 < head.seq - known.seq <= _FEW_EVENTS:
            return False
        entries = reader.bare.read(known.seq - 1, head.seq) if known.seq else []
        if len(entries) != head.seq - known.seq + 1 or (entries[0].link, entries[-1].link) != (known.link, head.link):
            return False
        if any(entry.body is None or entry.stream == reader.erased_stream for entry in entries[1:]):
            return False
        for entry in entries[1:]:
            if entry.stream in self._streams:
                self._fold(codec.decode(entry))
        return True

    def _fold_new(self) -> bool:
        """The state is read before the messages, so every message that it refers to is there."""
        for index, stream in enumerate(self._streams):
            version, link = self._ends[index]
            events: Iterator[Event] = self._runtime.reader.stream(stream, max(version - 1, 0))
            if version and getattr(next(events, None), "link", None) != link:
                return False
            for event in events:
                self._fold(event)
        return True

    def _fold(self, event: Event) -> None:
        self.owner = self.owner or (event.body.user if event.stream == self._streams[0] else None)
        match body := self._unsealed(event.body):
            case MessageAdded():
                self.messages.add(body)
                match (body.metadata or {}).get(OF_GRAPH):
                    case {"after": [str(namespace), str(checkpoint)]}:
                        self._origins[event.seq] = (namespace, checkpoint)
            case GraphCheckpointed():
                self._fold_checkpoint(body)
                self._oldest_seq = min(self._oldest_seq, event.seq)
            case GraphWritten(task=None):
                self._separate_values.setdefault((body.namespace, body.checkpoint), {}).update(body.writes[0][1])
            case GraphWritten(task=str(task)):
                known = self._writes.setdefault((body.namespace, body.checkpoint), {})
                for index, write in body.writes:
                    known[task, index] = TaskWrite(body.path, task, index, *next(iter(write.items())))
            case GraphPruned():
                self.hidden.update(body.checkpoints)
                self.newest = dict(reversed(self.visible()))
            case _:
                self.was_erased |= event.type == GraphCheckpointed.TYPE
        self._ends[self._streams.index(event.stream)] = (event.version, event.link)
        self._newest_seq = max(self._newest_seq, event.seq)

    def _unsealed(self, body: Body) -> Body:
        is_foreign = isinstance(body, MessageAdded) and OF_GRAPH not in (body.metadata or {})
        return body if body.sealed is None or is_foreign else self._runtime.reader.unseal(body)

    def _fold_checkpoint(self, body: GraphCheckpointed) -> None:
        namespace, key = body.namespace, (body.namespace, body.checkpoint)
        parent, versions = self.checkpoints.get((namespace, body.parent or "")), body.frame["channel_versions"]
        changed = body.values | self._separate_values.pop(key, {})
        values = {
            name: ChannelValue(tree, parent.values.get(name) if parent else None) for name, tree in changed.items()
        }
        for channel, version in versions.items():
            if channel in values:
                self._by_version[namespace, channel, version] = values[channel]
            elif channel not in body.emptied and (
                unchanged_value := self.unchanged_value(namespace, parent, channel, version)
            ):
                values[channel] = unchanged_value
        for name, stored in body.transcripts.items():
            self.transcripts[namespace].add(name, stored)
        self.checkpoints[key] = StoredCheckpoint(body, values)
        self.hidden.discard(key)
        self.newest[namespace] = max(body.checkpoint, self.newest.get(namespace, ""))
        self.messages.count = max(self.messages.count, body.messages)


def _shared_count(value: ChannelValue) -> int:
    first = value.tree[0] if isinstance(value.tree, list) and value.tree else None
    return int(first["$same"]) if isinstance(first, dict) and "$same" in first else 0
