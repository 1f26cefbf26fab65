"""Builds what LangGraph reads from a thread's state. Each call makes new objects, since LangGraph changes them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, cast

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.thread_state import (
    ChannelValue,
    CheckpointKey,
    StoredCheckpoint,
    TaskWrite,
    ThreadState,
)
from deedlog.adapters.langgraph.thread_store import ThreadStore
from deedlog.adapters.langgraph.transcript_types import TranscriptRef, transcript
from deedlog.adapters.langgraph.trees import Node
from deedlog.events import values

# A task, and what it wrote. MISSING stands for the writes of a step that have been erased.
_Written = tuple[str, Node]


def key_of(config: RunnableConfig, thread: ThreadState) -> CheckpointKey:
    """The key of the checkpoint that a config names, or else of the newest in its namespace."""
    namespace = config["configurable"].get("checkpoint_ns") or ""
    return namespace, config["configurable"].get("checkpoint_id") or thread.newest.get(namespace, "")


def config_of(thread: object, namespace: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}


def load_checkpoint(serde: SerializerProtocol, thread: ThreadState, saved: StoredCheckpoint) -> CheckpointTuple:
    body = saved.body
    channels = {
        name: loaded
        for name, stored in saved.values.items()
        # A channel whose whole value was a message that has been erased is empty.
        if (loaded := _load_value(serde, thread, stored)) is not None or stored.tree is None
    }
    pending = _write_nodes(thread, thread.writes((body.namespace, body.checkpoint)))
    frame = values.decode(values.encode(body.frame))
    return CheckpointTuple(
        config=config_of(thread.name, body.namespace, body.checkpoint),
        checkpoint=cast(Checkpoint, {**frame, "id": body.checkpoint, "channel_values": channels}),
        metadata=cast(CheckpointMetadata, load_metadata(serde, saved)),
        parent_config=config_of(thread.name, body.namespace, body.parent) if body.parent else None,
        pending_writes=[(write.task, write.channel, trees.deserialize(serde, node)) for write, node in pending],
    )


def load_metadata(serde: SerializerProtocol, saved: StoredCheckpoint) -> dict[str, Any]:
    return dict(trees.deserialize(serde, trees.to_node(saved.body.metadata)))


def load_transcript(serde: SerializerProtocol, thread: ThreadState, namespace: str, ref: TranscriptRef) -> Any:
    known, entries = thread.transcripts[namespace], []
    stored = known.read(*ref)
    found = [trees.to_node(tree, thread.messages.node) for _, tree in stored]
    if any(node is None for node in found):
        slots = trees.repair_tool_pairs(trees.MISSING if node is None else node for node in found)
        found = [slot[0] if slot else None for slot in slots]
    for seq, ((id, _), node) in enumerate(zip(stored, found, strict=True), 1):
        # Positions must not move, so an erased message leaves a placeholder.
        message = HumanMessage(trees.ERASED, id=id) if node is None else trees.deserialize(serde, node)
        if isinstance(message, ToolMessage) and trees.is_placeholder(node):
            message.id = id
        entries.append((seq, id, message))
    return transcript(ref.transcript_id, entries, has_later_entries=known.head(ref.transcript_id) > ref.head)


def _load_value(serde: SerializerProtocol, thread: ThreadState, stored: ChannelValue) -> Any:
    if (numbers := trees.message_numbers(stored.tree)) and isinstance(thread.messages.node(numbers[0]), Ext):
        found = [thread.messages.node(number) for number in numbers]
        if all(node is not None for node in found):
            return [thread.message_cache.message(serde, *each) for each in zip(numbers, found, strict=True)]
    return trees.deserialize(serde, thread.node(stored))


def _write_nodes(thread: ThreadState, writes: list[TaskWrite]) -> list[tuple[TaskWrite, Node]]:
    """The writes with their nodes. A write of only an erased message is left out, since a reducer would refuse None."""
    return [
        (write, node)
        for write in writes
        if (node := trees.to_node(write.tree, thread.messages.node)) is not None or write.tree is None
    ]


def list_checkpoints(
    serde: SerializerProtocol,
    threads: ThreadStore,
    user: str | None,
    config: RunnableConfig | None,
    filter: dict[str, Any],
    before: RunnableConfig | None,
) -> Iterator[CheckpointTuple]:
    """The checkpoints that match the arguments of the saver's `list`, thread by thread and newest first."""
    given = (config or {}).get("configurable", {})
    bound = (before or {}).get("configurable", {}).get("checkpoint_id")

    def is_named(namespace: str, id: str) -> bool:
        is_earlier = not bound or id < bound
        return (
            is_earlier and given.get("checkpoint_ns") in (None, namespace) and given.get("checkpoint_id") in (None, id)
        )

    def load(thread: ThreadState, key: CheckpointKey) -> CheckpointTuple | None:
        if not thread.is_visible(key):
            return None
        metadata = load_metadata(serde, thread.checkpoints[key]) if filter else {}
        passes = all(metadata.get(name) == value for name, value in filter.items())
        return load_checkpoint(serde, thread, thread.checkpoints[key]) if passes else None

    runs = [run] if isinstance(run := filter.get("run_id"), str) else None
    for name in [given["thread_id"]] if "thread_id" in given else threads.names(user, runs):
        with threads.reading(name, user) as thread:
            keys = [key for key in thread.visible() if is_named(*key)]
        for key in keys:
            with threads.reading(name, user) as thread:  # The lock is released before each yield.
                found = load(thread, key)
            if found:
                yield found


def delta_history(
    serde: SerializerProtocol, thread: ThreadState, key: CheckpointKey, channel: str
) -> DeltaChannelHistory:
    """What a delta channel is rebuilt from: its last snapshot, and the writes since.

    Hidden checkpoints are read too, so pruning never empties a delta channel.
    """
    written: list[_Written] = []
    saved, seed = thread.checkpoints.get(key), None
    while seed is None and saved and (parent := thread.parent_of(saved)):
        own = [each for each in thread.writes((key[0], parent.body.checkpoint)) if each.channel == channel]
        written += reversed([(write.task, node) for write, node in _write_nodes(thread, own)])
        arrived = range(parent.body.messages + 1, saved.body.messages + 1)
        if thread.messages.has_gaps and any(thread.messages.node(number) is None for number in arrived):
            written.append(("", trees.MISSING))
        saved, seed = parent, parent.values.get(channel)
    written.reverse()
    if thread.messages.has_gaps:
        written = _repair_writes(_snapshot_items(thread, seed), written)
    found: DeltaChannelHistory = {"writes": [(task, channel, trees.deserialize(serde, node)) for task, node in written]}
    if seed is not None:
        found["seed"] = _load_value(serde, thread, seed)
    return found


def _repair_writes(seeded: list[Node], written: list[_Written]) -> list[_Written]:
    groups = [node if isinstance(node, list) else [node] for _, node in written]
    slots = iter(trees.repair_tool_pairs([*seeded, *(node for group in groups for node in group)])[len(seeded) :])
    result: list[_Written] = []
    for (task, node), group in zip(written, groups, strict=True):
        left = [each for slot in islice(slots, len(group)) for each in slot]
        if left == group:
            result.append((task, node))
        elif left:
            result.append((task, left))
    return result


def _snapshot_items(thread: ThreadState, seed: ChannelValue | None) -> list[Node]:
    tree: Any = seed and seed.tree
    items = tree.get("of") if isinstance(tree, dict) else tree
    return list(trees.items_of(items, thread.messages.node)) if isinstance(items, list) else []
