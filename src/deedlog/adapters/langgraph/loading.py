"""From a folded thread to what LangGraph reads. Each call makes new objects, since LangGraph changes them."""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptEntry, _TranscriptRef
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.thread import Place, Saved, Thread, Value, Write
from deedlog.events import values


def place_of(config: RunnableConfig, thread: Thread) -> Place:
    namespace = config["configurable"].get("checkpoint_ns") or ""
    return namespace, config["configurable"].get("checkpoint_id") or thread.newest.get(namespace, "")


def config_of(thread: object, namespace: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}


def checkpoint(serde: SerializerProtocol, thread: Thread, saved: Saved) -> CheckpointTuple:
    body = saved.body
    channels = {
        name: loaded
        for name, value in saved.values.items()
        # A channel whose whole value was a message that has been erased is empty.
        if (loaded := _value(serde, thread, value)) is not None or value.tree is None
    }
    frame = values.decode(values.encode(body.frame))
    return CheckpointTuple(
        config=config_of(thread.name, body.namespace, body.checkpoint),
        checkpoint=cast(Checkpoint, {**frame, "id": body.checkpoint, "channel_values": channels}),
        metadata=cast(CheckpointMetadata, metadata(serde, saved)),
        parent_config=config_of(thread.name, body.namespace, body.parent) if body.parent else None,
        pending_writes=_pending(serde, thread, thread.writes((body.namespace, body.checkpoint))),
    )


def metadata(serde: SerializerProtocol, saved: Saved) -> dict[str, Any]:
    return dict(trees.value_of(serde, trees.to_node(saved.body.metadata)))


def transcript(serde: SerializerProtocol, thread: Thread, namespace: str, ref: _TranscriptRef) -> _Transcript:
    known, entries = thread.transcripts[namespace], []
    for seq, (id, tree) in enumerate(known.read(*ref), 1):
        # Positions must not move, so an erased message leaves a stand-in.
        node = trees.to_node(tree, thread.shelf.node)
        value = HumanMessage("[erased]", id=id) if node is None else trees.value_of(serde, node)
        entries.append(_TranscriptEntry(seq, id, value))
    return _Transcript(ref.transcript_id, entries, known.head(ref.transcript_id) > ref.head)


def delta_history(
    serde: SerializerProtocol, thread: Thread, place: Place, channels: Sequence[str]
) -> dict[str, DeltaChannelHistory]:
    """It goes through hidden checkpoints too, so pruning never empties a delta channel."""
    found: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
    saved, unseeded = thread.saved.get(place), set(channels)
    while unseeded and saved and (saved := thread.parent_of(saved)):
        writes = [each for each in thread.writes((place[0], saved.body.checkpoint)) if each.channel in unseeded]
        for write in reversed(_pending(serde, thread, writes)):
            found[write[1]]["writes"].append(write)
        for channel in unseeded & saved.values.keys():
            found[channel]["seed"] = _value(serde, thread, saved.values[channel])
            unseeded.discard(channel)
    for history in found.values():
        history["writes"].reverse()
    return found


def _value(serde: SerializerProtocol, thread: Thread, value: Value) -> Any:
    if (numbers := trees.only_messages(value.tree)) and isinstance(thread.shelf.node(numbers[0]), Ext):
        nodes = ((number, thread.shelf.node(number)) for number in numbers)
        return [thread.prototypes.message(serde, number, node) for number, node in nodes if node is not None]
    return trees.value_of(serde, thread.node(value))


def _pending(serde: SerializerProtocol, thread: Thread, writes: list[Write]) -> list[tuple[str, str, Any]]:
    """A write of nothing but an erased message is left out: a reducer would refuse None."""
    return [
        (write.task, write.channel, trees.value_of(serde, node))
        for write in writes
        if (node := trees.to_node(write.tree, thread.shelf.node)) is not None or write.tree is None
    ]
