"""Imports threads from another checkpointer, through the interface that all checkpointers share."""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from deedlog.adapters.langgraph.thread_state import ThreadState
from deedlog.adapters.langgraph.thread_store import ThreadStore
from deedlog.adapters.langgraph.transcript_types import is_ref

Saver = BaseCheckpointSaver[Any]
_ReadThread = Callable[[], AbstractContextManager[ThreadState]]


def import_threads(
    target: Saver, threads: ThreadStore, user: str | None, source: Saver, thread_ids: Iterable[str] | None
) -> int:
    names = [thread_ids] if isinstance(thread_ids, str) else thread_ids
    wanted: list[RunnableConfig | None] = (
        [None] if names is None else [{"configurable": {"thread_id": n}} for n in names]
    )
    # Only their places are kept, since each checkpoint may hold the whole state.
    places = [each.config for config in wanted for each in source.list(config)]
    places.sort(key=lambda config: (str(config["configurable"]["thread_id"]), config["configurable"]["checkpoint_id"]))
    added = 0
    for name, configs in groupby(places, lambda config: config["configurable"]["thread_id"]):
        reading = partial(threads.reading, name, user)
        with reading() as thread:
            is_erased = thread.was_erased or thread.messages.has_gaps
        if is_erased:
            logging.getLogger("deedlog").warning("The thread %r has been erased, so it was not imported again.", name)
            continue
        for found in filter(None, map(source.get_tuple, configs)):
            added += _import_checkpoint(target, reading, source, found)
    return added


def _import_checkpoint(target: Saver, reading: _ReadThread, source: Saver, found: CheckpointTuple) -> bool:
    given, checkpoint = found.config["configurable"], found.checkpoint
    namespace, parent_id = (
        given.get("checkpoint_ns") or "",
        (found.parent_config or {}).get("configurable", {}).get("checkpoint_id"),
    )
    # What the run was configured with is in its metadata, where a function that names the user may look for it.
    own = {"thread_id": given["thread_id"], "checkpoint_ns": namespace}
    config: RunnableConfig = {
        "configurable": {**found.metadata, **own, **({"checkpoint_id": parent_id} if parent_id else {})}
    }
    with reading() as thread:
        is_new, parent = (
            (namespace, checkpoint["id"]) not in thread.checkpoints,
            thread.checkpoints.get((namespace, parent_id or "")),
        )
    if is_new:
        before = parent.body.frame["channel_versions"] if parent else {}
        changed = {
            name: version for name, version in checkpoint["channel_versions"].items() if before.get(name) != version
        }
        for channel, value in checkpoint["channel_values"].items():
            if is_ref(value):  # Its channel takes a plain list too.
                entries = source.get_transcript(config=found.config, ref=cast(Any, value)).entries
                checkpoint["channel_values"][channel] = [entry.value for entry in entries]
        target.put(config, checkpoint, found.metadata, changed)
    config["configurable"]["checkpoint_id"] = checkpoint["id"]
    # The tasks' paths are not given, so made-up ones keep their order.
    for order, (task, writes) in enumerate(groupby(found.pending_writes or (), lambda write: write[0])):
        if is_new or not _has_writes(reading, config, task):
            target.put_writes(config, [write[1:] for write in writes], task, f"{order:06}")
    return is_new


def _has_writes(reading: _ReadThread, config: RunnableConfig, task: str) -> bool:
    given = config["configurable"]
    with reading() as thread:
        return any(write.task == task for write in thread.writes((given["checkpoint_ns"], given["checkpoint_id"])))
