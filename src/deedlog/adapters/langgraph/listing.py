"""Choosing the checkpoints that `list` gives."""

from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from deedlog.adapters.langgraph import loading
from deedlog.adapters.langgraph.thread import Place, Thread
from deedlog.adapters.langgraph.threads import Threads


def checkpoints(
    serde: SerializerProtocol,
    threads: Threads,
    user: str | None,
    config: RunnableConfig | None,
    filter: dict[str, Any],
    before: RunnableConfig | None,
) -> Iterator[CheckpointTuple]:
    """Newest first, thread by thread."""
    given = (config or {}).get("configurable", {})
    bound = (before or {}).get("configurable", {}).get("checkpoint_id")

    def is_named(namespace: str, id: str) -> bool:
        is_earlier = not bound or id < bound
        return (
            is_earlier and given.get("checkpoint_ns") in (None, namespace) and given.get("checkpoint_id") in (None, id)
        )

    def load(thread: Thread, place: Place) -> CheckpointTuple | None:
        if not thread.is_visible(place):
            return None
        metadata = loading.metadata(serde, thread.saved[place]) if filter else {}
        passes = all(metadata.get(key) == value for key, value in filter.items())
        return loading.checkpoint(serde, thread, thread.saved[place]) if passes else None

    for name in [given["thread_id"]] if "thread_id" in given else threads.names(user):
        with threads.reading(name, user) as thread:
            places = [place for place in thread.visible() if is_named(*place)]
        for place in places:
            with threads.reading(name, user) as thread:  # Not held while the caller works.
                found = load(thread, place)
            if found:
                yield found
