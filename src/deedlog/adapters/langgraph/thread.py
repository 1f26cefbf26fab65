"""One thread, folded from its events and kept up to date by reading only what is new."""

import threading
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.messages import Shelf
from deedlog.adapters.langgraph.prototypes import Prototypes
from deedlog.adapters.langgraph.transcripts import Transcripts
from deedlog.adapters.langgraph.trees import Node, Tree
from deedlog.events import codec
from deedlog.events.bodies import Body, MessageAdded
from deedlog.events.codec import Event
from deedlog.events.envelope import Head
from deedlog.events.framework_events import OF_GRAPH, GraphCheckpointed, GraphPruned, GraphWritten
from deedlog.memory.runtime import Runtime

Place = tuple[str, str]  # A namespace, and a checkpoint's id.
_FEW_EVENTS = 16


class Value(Struct, frozen=True, eq=False):
    """A channel's value. A list may start with `{"$same": n}`, the first n items of `earlier`."""

    tree: Tree
    earlier: "Value | None" = None


class Saved(Struct, frozen=True):
    body: GraphCheckpointed
    values: dict[str, Value]


class Write(Struct, frozen=True):
    path: str
    task: str
    index: int
    channel: str
    tree: Tree


class Thread:
    """Hold `lock` while using it."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.name = name
        self.lock = threading.RLock()
        # What this process knew before an erasure took it. A run in flight must not bring it back.
        self.erased_messages: set[bytes] = set()
        self.erased_checkpoints: set[Place] = set()
        self._runtime = runtime
        self._streams = [runtime.reader.stream_id(kind, name) for kind in ("graph", "conversation")]
        self._erasures = -1
        self._read_at: Head | None = None
        self._start_over()

    def _start_over(self) -> None:
        self.shelf = Shelf(self._runtime.masker)
        self.prototypes = Prototypes()
        self.saved: dict[Place, Saved] = {}
        self.hidden: set[Place] = set()
        self.newest: dict[str, str] = {}
        self.transcripts: dict[str, Transcripts] = defaultdict(Transcripts)
        self.owner: str | None = None
        self.was_erased = False
        self._writes: dict[Place, dict[tuple[str, int], Write]] = {}
        self._apart: dict[Place, dict[str, Tree]] = {}
        self._by_version: dict[tuple[str, str, object], Value] = {}
        self._ends = [(0, b"")] * len(self._streams)
        self._newest_seq = 0

    @property
    def expected(self) -> dict[bytes, int]:
        """For an append that rests on what has been read."""
        return {self._streams[0]: self._ends[0][0], self._runtime.reader.erased_stream: self._erasures}

    def read_on(self) -> None:
        reader = self._runtime.reader
        # The head of the present even in a replay, which erasures reach too.
        if (head := reader.log.head()) != self._read_at:
            is_current = reader.is_live and self._fold_end_of_log(head)
            if not is_current and ((erasures := reader.erasures()) != self._erasures or not self._fold_new()):
                self._read_again(erasures)
            self._read_at = head

    def _read_again(self, erasures: int) -> None:
        """Bodies have been erased, or the store has gone back in time."""
        messages, checkpoints, was_erasure = set(self.shelf.numbers), set(self.saved), erasures > self._erasures
        self._erasures = -1
        self._start_over()
        self._fold_new()
        self._erasures = erasures
        if was_erasure:
            self.erased_messages |= messages - self.shelf.numbers.keys()
            self.erased_checkpoints |= checkpoints - self.saved.keys()

    def is_visible(self, place: Place) -> bool:
        return place in self.saved and place not in self.hidden

    def visible(self) -> list[Place]:
        """Newest first."""
        return sorted(self.saved.keys() - self.hidden, key=lambda place: place[::-1], reverse=True)

    def parent_of(self, saved: Saved) -> Saved | None:
        return self.saved.get((saved.body.namespace, saved.body.parent or ""))

    def writes(self, place: Place) -> list[Write]:
        return sorted(self._writes.get(place, {}).values(), key=lambda each: (each.path, each.task, each.index))

    def carried(self, namespace: str, parent: Saved | None, channel: str, version: object) -> Value | None:
        """The stored value of a channel that has not changed."""
        if parent is not None and version is not None and parent.body.frame["channel_versions"].get(channel) == version:
            return parent.values.get(channel)
        return self._by_version.get((namespace, channel, version))

    def node(self, value: Value) -> Node:
        if not (wanted := _same(value)):
            return trees.to_node(value.tree, self.shelf.node)
        pieces, earlier = [value.tree[1:]], value.earlier
        while wanted and earlier is not None:
            same = _same(earlier)
            pieces.append(earlier.tree[bool(same) :][: max(wanted - same, 0)])
            wanted, earlier = min(wanted, same), earlier.earlier
        return trees.to_node([item for piece in reversed(pieces) for item in piece], self.shelf.node)

    def _fold_end_of_log(self, head: Head) -> bool:
        """In one read, when little has been appended, as after our own write. False if that is not enough."""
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
                self.shelf.add(body)
            case GraphCheckpointed():
                self._fold_checkpoint(body)
            case GraphWritten(task=None):
                self._apart.setdefault((body.namespace, body.checkpoint), {}).update(body.writes[0][1])
            case GraphWritten(task=str(task)):
                known = self._writes.setdefault((body.namespace, body.checkpoint), {})
                for index, write in body.writes:
                    known[task, index] = Write(body.path, task, index, *next(iter(write.items())))
            case GraphPruned():
                self.hidden.update(body.checkpoints)
                self.newest = dict(reversed(self.visible()))
            case _:
                self.was_erased |= event.type == GraphCheckpointed.TYPE
        self._ends[self._streams.index(event.stream)] = (event.version, event.link)
        self._newest_seq = max(self._newest_seq, event.seq)

    def _unsealed(self, body: Body) -> Body:
        is_others = isinstance(body, MessageAdded) and OF_GRAPH not in (body.metadata or {})
        return body if body.sealed is None or is_others else self._runtime.reader.unseal(body)

    def _fold_checkpoint(self, body: GraphCheckpointed) -> None:
        namespace, place = body.namespace, (body.namespace, body.checkpoint)
        parent, versions = self.saved.get((namespace, body.parent or "")), body.frame["channel_versions"]
        changed = body.values | self._apart.pop(place, {})
        values = {name: Value(tree, parent.values.get(name) if parent else None) for name, tree in changed.items()}
        for channel, version in versions.items():
            if channel in values:
                self._by_version[namespace, channel, version] = values[channel]
            elif channel not in body.emptied and (carried := self.carried(namespace, parent, channel, version)):
                values[channel] = carried
        for name, stored in body.transcripts.items():
            self.transcripts[namespace].add(name, stored)
        self.saved[place] = Saved(body, values)
        self.hidden.discard(place)
        self.newest[namespace] = max(body.checkpoint, self.newest.get(namespace, ""))
        self.shelf.count = max(self.shelf.count, body.messages)


def _same(value: Value) -> int:
    first = value.tree[0] if isinstance(value.tree, list) and value.tree else None
    return int(first["$same"]) if isinstance(first, dict) and "$same" in first else 0
