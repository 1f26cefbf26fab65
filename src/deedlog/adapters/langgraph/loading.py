"""From a folded thread to what LangGraph reads. Each call makes new objects, since LangGraph changes them."""

from typing import Any, cast

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptEntry, _TranscriptRef
from msgspec.msgpack import Ext

from deedlog.adapters.langgraph import pairing, trees
from deedlog.adapters.langgraph.thread import Place, Saved, Thread, Value, Write
from deedlog.adapters.langgraph.trees import Node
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
        for name, stored in saved.values.items()
        # A channel whose whole value was a message that has been erased is empty.
        if (loaded := value(serde, thread, stored)) is not None or stored.tree is None
    }
    pending = nodes(thread, thread.writes((body.namespace, body.checkpoint)))
    frame = values.decode(values.encode(body.frame))
    return CheckpointTuple(
        config=config_of(thread.name, body.namespace, body.checkpoint),
        checkpoint=cast(Checkpoint, {**frame, "id": body.checkpoint, "channel_values": channels}),
        metadata=cast(CheckpointMetadata, metadata(serde, saved)),
        parent_config=config_of(thread.name, body.namespace, body.parent) if body.parent else None,
        pending_writes=[(write.task, write.channel, trees.value_of(serde, node)) for write, node in pending],
    )


def metadata(serde: SerializerProtocol, saved: Saved) -> dict[str, Any]:
    return dict(trees.value_of(serde, trees.to_node(saved.body.metadata)))


def transcript(serde: SerializerProtocol, thread: Thread, namespace: str, ref: _TranscriptRef) -> _Transcript:
    known, entries = thread.transcripts[namespace], []
    stored = known.read(*ref)
    found = [trees.to_node(tree, thread.shelf.node) for _, tree in stored]
    if any(node is None for node in found):
        places = pairing.paired(pairing.MISSING if node is None else node for node in found)
        found = [place[0] if place else None for place in places]
    for seq, ((id, _), node) in enumerate(zip(stored, found, strict=True), 1):
        # Positions must not move, so an erased message leaves a stand-in.
        message = HumanMessage(pairing.ERASED, id=id) if node is None else trees.value_of(serde, node)
        if isinstance(message, ToolMessage) and pairing.is_stand_in(node):
            message.id = id
        entries.append(_TranscriptEntry(seq, id, message))
    return _Transcript(ref.transcript_id, entries, known.head(ref.transcript_id) > ref.head)


def value(serde: SerializerProtocol, thread: Thread, stored: Value) -> Any:
    if (numbers := trees.only_messages(stored.tree)) and isinstance(thread.shelf.node(numbers[0]), Ext):
        found = [thread.shelf.node(number) for number in numbers]
        if all(node is not None for node in found):
            return [thread.prototypes.message(serde, *each) for each in zip(numbers, found, strict=True)]
    return trees.value_of(serde, thread.node(stored))


def nodes(thread: Thread, writes: list[Write]) -> list[tuple[Write, Node]]:
    """A write of nothing but an erased message is left out: a reducer would refuse None."""
    return [
        (write, node)
        for write in writes
        if (node := trees.to_node(write.tree, thread.shelf.node)) is not None or write.tree is None
    ]
