"""Turns the checkpoints and writes that LangGraph hands over into events that record only what is new."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import msgspec
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT
from langgraph.checkpoint.serde.types import RESUME
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.message_index import MessageNumberer, Numbered
from deedlog.adapters.langgraph.thread_state import CheckpointKey, StoredCheckpoint, ThreadState
from deedlog.adapters.langgraph.transcript_types import TranscriptRef, TranscriptWrite, is_ref, is_write, pointer_to
from deedlog.adapters.langgraph.trees import Node, Tree
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import StateMessageAdded
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.framework_events import INPUT, GraphCheckpointed, GraphWritten


def task_write_events(
    serde: SerializerProtocol,
    thread: ThreadState,
    user: str | None,
    key: CheckpointKey,
    task: tuple[str, str],
    given: Sequence[tuple[str, Any]],
) -> list[Body]:
    """The events for a task's writes.

    `task` is its id and path. If a task writes again, its first ordinary writes are kept and its special ones are
    replaced.
    """
    if key in thread.erased_checkpoints:
        raise _erased(thread)
    if any(channel == RESUME for channel, _ in given):
        thread.erased_origins.discard(key)  # A new run starts there, and has writes of its own.
    elif key in thread.erased_origins:
        return []  # LangGraph does not wait for these, so they can come after the message that they hold was erased.
    taken = {write.index for write in thread.writes(key) if write.task == task[0] and write.index >= 0}
    indexed = ((WRITES_IDX_MAP.get(channel, index), channel, value) for index, (channel, value) in enumerate(given))
    number_of = MessageNumberer(thread.messages, thread.erased_messages, key).number_of
    new = [
        (index, {name: trees.to_tree(thread.message_cache.serialize(serde, value), number_of)})
        for index, name, value in indexed
        if index not in taken
    ]
    values.check(new, "A task's writes")
    body = GraphWritten(
        conversation=thread.name,
        user=user,
        namespace=key[0],
        checkpoint=key[1],
        task=task[0],
        path=task[1],
        writes=new,
    )
    return [body] if new else []


class CheckpointEncoder:
    """Builds the events for one checkpoint: its new messages, and the channels that differ from its parent's."""

    def __init__(self, serde: SerializerProtocol, thread: ThreadState, namespace: str, parent: str | None) -> None:
        self._serde, self._thread, self._namespace, self._parent_id = serde, thread, namespace, parent
        self._parent = thread.checkpoints.get((namespace, parent or ""))
        self._numberer = MessageNumberer(thread.messages, thread.erased_messages, (namespace, parent))

    def bodies(
        self,
        user: str | None,
        checkpoint: Checkpoint,
        metadata: Mapping[str, Any],
        new_versions: Mapping[str, object],
        *,
        is_breakpoint: bool = False,
    ) -> list[Body]:
        thread, key, given = self._thread, (self._namespace, checkpoint["id"]), checkpoint["channel_values"]
        if self._parent_id is not None and self._parent is None and thread.was_erased:
            thread.erased_checkpoints.add(key)
            raise _erased(thread)
        transcripts = self._transcripts(given, new_versions, thread.checkpoints.get(key))
        if transcripts is None:
            return []
        self._number_delta_messages(given, new_versions, metadata)
        versions = checkpoint["channel_versions"]
        nodes = {
            channel: self._node(value)
            for channel, value in given.items()
            if channel in new_versions
            or not thread.unchanged_value(self._namespace, self._parent, channel, versions.get(channel))
        }
        # Lists first: they store the new messages, which other values then refer to.
        numbered = {channel: self._number(channel, node) for channel, node in nodes.items()}
        changed = {channel: self._tree(channel, node, numbered[channel]) for channel, node in nodes.items()}
        values.check(changed, "A checkpoint's channels")
        names: dict[str, Any] = {"conversation": thread.name, "user": user}
        where: dict[str, Any] = {**names, "namespace": key[0], "checkpoint": key[1]}
        run = {"run": str(metadata["run_id"])} if metadata.get("run_id") else {}  # For the sums of token usage.
        found: list[Body] = [
            StateMessageAdded(**names, message=new.message, metadata=(new.metadata or {}) | run)
            for new in self._numberer.new
        ]
        for channel in [name for name, tree in changed.items() if name == INPUT or trees.contains_message(tree)]:
            # A separate event can be erased along with a message that it copies, while the checkpoint stays.
            found.append(GraphWritten(**where, writes=[(0, {channel: changed.pop(channel)})]))
        frame = {name: value for name, value in checkpoint.items() if name not in ("id", "channel_values")}
        saved = GraphCheckpointed(
            **where,
            parent=self._parent_id,
            frame=values.snapshot(frame, "A checkpoint"),
            metadata=trees.to_tree(trees.serialize(self._serde, metadata)),
            values=changed,
            emptied=[channel for channel in new_versions if channel not in given],
            transcripts=transcripts,
            messages=self._numberer.count,
            is_breakpoint=is_breakpoint,
        )
        return [*found, saved]

    def _node(self, value: object) -> Node:
        if is_write(value):
            value = pointer_to(value)
        return self._thread.message_cache.serialize(self._serde, value)

    def _number(self, channel: str, node: Node) -> Numbered | None:
        """Number the messages in a channel. Returns None unless the channel holds a list."""
        if isinstance(node, Ext) and node.code == EXT_DELTA_SNAPSHOT:
            inner = msgspec.msgpack.decode(node.data)
            return self._numberer.number(inner) if isinstance(inner, list) else None
        if not isinstance(node, list) or channel == INPUT:
            return None
        parent = self._parent
        if parent is None or channel not in parent.values:
            return self._numberer.number(node)

        def is_elsewhere(number: int) -> bool:
            others = (value.tree for name, value in parent.values.items() if name != channel)
            return number > parent.body.messages or any(
                number in (trees.message_numbers(each) or ()) for each in others
            )

        return self._numberer.number_after(node, trees.message_numbers(parent.values[channel].tree) or (), is_elsewhere)

    def _tree(self, channel: str, node: Node, numbered: Numbered | None) -> Tree:
        number_of = self._numberer.number_of
        if numbered is None:
            return trees.to_tree(node, number_of)
        if isinstance(node, Ext):
            return {"$ext": node.code, "of": trees.list_tree(numbered, number_of)}
        if same := all(number is None for number, _ in numbered) and self._shared_with_parent(channel, node):
            return [{"$same": same}, *trees.list_tree(numbered[same:], number_of)]
        return trees.list_tree(numbered, number_of)

    def _shared_with_parent(self, channel: str, items: list[Node]) -> int:
        earlier = self._parent.values.get(channel) if self._parent else None
        if earlier is None or not isinstance(earlier.tree, list):
            return 0
        if any(map(trees.is_message_range, earlier.tree)):
            return 0
        # Compared as bytes, since 1, 1.0 and True are equal.
        pairs = zip(
            map(msgspec.msgpack.encode, self._thread.node(earlier)), map(msgspec.msgpack.encode, items), strict=False
        )
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _number_delta_messages(
        self, given: Mapping[str, Any], new_versions: Mapping[str, object], metadata: Mapping[str, Any]
    ) -> None:
        """A delta channel has no value of its own, so its messages are those in the writes that it has applied."""
        deltas = {
            name
            for name in metadata.get("counters_since_delta_snapshot") or ()
            if name in new_versions and name not in given
        }
        for write in self._thread.writes((self._namespace, self._parent_id or "")):
            if write.channel in deltas:
                node = trees.to_node(write.tree, self._thread.messages.node)
                self._numberer.number(node if isinstance(node, list) else [node], are_new=True)

    def _transcripts(
        self, given: Mapping[str, Any], new_versions: Mapping[str, object], stored: StoredCheckpoint | None
    ) -> dict[str, Any] | None:
        """The new entries of each transcript. Returns None for a replayed checkpoint, which stores nothing."""
        pointers = {name: TranscriptWrite(v.transcript_id, v.head, v.head) for name, v in given.items() if is_ref(v)}
        written = pointers | {name: value for name, value in given.items() if is_write(value)}
        known = self._thread.transcripts[self._namespace]
        if stored is not None and written:
            for channel, write in written.items():
                known.check_replay(write, self._pointer(stored, channel))
            return None
        if len({write.transcript_id for write in written.values()}) < len(written):
            raise InvalidInput("A transcript is written twice in one checkpoint. Nothing was written.")
        heads = dict(filter(None, (self._pointer(self._parent, channel) for channel in written)))
        added = {}
        for channel, write in written.items():
            known.check(write, heads, is_versioned=channel in new_versions)
            if write.entries or known.head(write.transcript_id) < 0:
                nodes = [trees.serialize(self._serde, entry.value) for entry in write.entries]
                stored_as = (
                    trees.to_tree(node) if number is None else {"$message": number}
                    for number, node in self._numberer.number(nodes)
                )
                entries = [(entry.message_id, tree) for entry, tree in zip(write.entries, stored_as, strict=True)]
                added[write.transcript_id] = {
                    "parent": write.parent_transcript_id,
                    "shared": write.fork_seq or 0,
                    "entries": entries,
                }
        return added

    def _pointer(self, saved: StoredCheckpoint | None, channel: str) -> TranscriptRef | None:
        value = saved.values.get(channel) if saved else None
        found = trees.deserialize(self._serde, self._thread.node(value)) if value else None
        return found if is_ref(found) else None


def _erased(thread: ThreadState) -> Erased:
    return Erased(
        f"The thread {thread.name!r} was erased while this run was under way. Nothing was written; start a new run."
    )
