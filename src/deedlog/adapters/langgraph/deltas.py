"""What a delta channel is rebuilt from: its last snapshot, and the writes since."""

from itertools import islice
from typing import Any

from langgraph.checkpoint.base import DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from deedlog.adapters.langgraph import loading, pairing, trees
from deedlog.adapters.langgraph.thread import Place, Thread, Value
from deedlog.adapters.langgraph.trees import Node

# A task, and what it wrote. MISSING stands for the writes of a step that have been erased.
_Written = tuple[str, Node]


def history(serde: SerializerProtocol, thread: Thread, place: Place, channel: str) -> DeltaChannelHistory:
    """It goes through hidden checkpoints too, so pruning never empties a delta channel."""
    written: list[_Written] = []
    saved, seed = thread.saved.get(place), None
    while seed is None and saved and (parent := thread.parent_of(saved)):
        own = [each for each in thread.writes((place[0], parent.body.checkpoint)) if each.channel == channel]
        written += reversed([(write.task, node) for write, node in loading.nodes(thread, own)])
        arrived = range(parent.body.messages + 1, saved.body.messages + 1)
        if thread.shelf.has_gaps and any(thread.shelf.node(number) is None for number in arrived):
            written.append(("", pairing.MISSING))
        saved, seed = parent, parent.values.get(channel)
    written.reverse()
    if thread.shelf.has_gaps:
        written = _paired(_items_of(thread, seed), written)
    found: DeltaChannelHistory = {"writes": [(task, channel, trees.value_of(serde, node)) for task, node in written]}
    if seed is not None:
        found["seed"] = loading.value(serde, thread, seed)
    return found


def _paired(seeded: list[Node], written: list[_Written]) -> list[_Written]:
    groups = [node if isinstance(node, list) else [node] for _, node in written]
    places = iter(pairing.paired([*seeded, *(node for group in groups for node in group)])[len(seeded) :])
    result: list[_Written] = []
    for (task, node), group in zip(written, groups, strict=True):
        left = [each for place in islice(places, len(group)) for each in place]
        if left == group:
            result.append((task, node))
        elif left:
            result.append((task, left))
    return result


def _items_of(thread: Thread, seed: Value | None) -> list[Node]:
    tree: Any = seed and seed.tree
    items = tree.get("of") if isinstance(tree, dict) else tree
    return list(trees.items_of(items, thread.shelf.node)) if isinstance(items, list) else []
