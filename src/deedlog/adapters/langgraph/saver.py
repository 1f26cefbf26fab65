"""A LangGraph checkpointer."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, cast

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptEntry, _TranscriptRef

from deedlog.adapters.langgraph import drafting, importing, trees
from deedlog.adapters.langgraph.thread import Place, Saved, Thread
from deedlog.adapters.langgraph.threads import Threads
from deedlog.adapters.memories import AnyMemory, blocking
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.errors import InvalidInput
from deedlog.events.graphs import GraphPruned
from deedlog.events.limits import check_optional_name

User = str | Callable[[RunnableConfig], str | None] | None


class DeedlogSaver(BaseCheckpointSaver[str]):
    """Stores what each step changed. A thread is the conversation of the same name.

    `user` says whose data it holds, so that `forget(user=…)` finds it: a name, or a function of the run's config.
    """

    def __init__(self, mem: AnyMemory, *, user: User = None, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._threads = Threads(blocking(mem))  # Shared by the copies that `with_allowlist` makes.
        self._user = user

    def get_next_version(self, current: str | None, channel: None) -> str:
        if isinstance(given := cast(object, current), int | float):
            return cast(str, given + 1)  # A thread that came from a saver with numbers keeps to them.
        # Versions compare as text, so it is as wide as the one before, which another saver may have padded.
        number = (current or "").partition(".")[0]
        return f"{int(number or 0) + 1:0{len(number) or 10}}.{os.urandom(5).hex()}"

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._reading(config) as thread:
            if not config["configurable"].get("checkpoint_id") and not config["configurable"].get("checkpoint_ns"):
                thread.erased_messages.clear()  # A new run starts from what is left, and may say the same anew.
            place = _place(config, thread)
            return self._tuple(thread, thread.saved[place]) if thread.is_visible(place) else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        return islice(self._listed(config, filter or {}, before), None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        given, whole = config["configurable"], get_serializable_checkpoint_metadata(config, metadata)
        namespace, parent = given.get("checkpoint_ns") or "", given.get("checkpoint_id")

        def draft(thread: Thread, user: str | None) -> builtins.list[Body]:
            return drafting.CheckpointDraft(self.serde, thread, namespace, parent).bodies(
                user, checkpoint, whole, new_versions
            )

        self._threads.write(given["thread_id"], self._user_of(config), draft)
        return _config(given["thread_id"], namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        given = config["configurable"]
        place = (given.get("checkpoint_ns") or "", given["checkpoint_id"])
        self._threads.write(
            given["thread_id"],
            self._user_of(config),
            lambda thread, user: drafting.writes(self.serde, thread, user, place, (task_id, task_path), writes),
        )

    def delete_thread(self, thread_id: str) -> None:
        """Erases it, as `forget(conversation=…)` does."""
        with self._threads.reading(thread_id, self._fixed_user) as thread:
            is_there = bool(thread.saved) or self._threads.mem.conversation(thread.name).state() is not None
        if is_there:
            self._threads.mem.forget(conversation=thread.name)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Hides their checkpoints."""
        wanted = set(map(str, run_ids))
        for name in self._own_threads() if wanted else ():
            self._hide(name, lambda thread, place: str(self._metadata(thread.saved[place]).get("run_id")) in wanted)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """The strategy "keep_latest" hides the older checkpoints, and "delete" erases the threads."""
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise InvalidInput(f"The strategy is 'keep_latest' or 'delete', not {strategy!r:.60}.")
        for name in thread_ids:
            if strategy == "keep_latest":
                self._hide(name, lambda thread, place: thread.newest[place[0]] != place[1])
            else:
                self.delete_thread(name)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._threads.copy(str(source_thread_id), str(target_thread_id), self._fixed_user)

    def import_threads(self, source: BaseCheckpointSaver[Any], thread_ids: Iterable[str] | None = None) -> int:
        """Bring threads over from any other checkpointer. Doing it again adds only what is new.

        Returns the number of checkpoints added.
        """
        return importing.import_threads(self, self._reading, source, thread_ids)

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        with self._reading(config) as thread:
            known = thread.transcripts[config["configurable"].get("checkpoint_ns") or ""]
            entries = []
            for seq, (id, tree) in enumerate(known.read(*ref), 1):
                # Positions must not move, so an erased message leaves a stand-in.
                node = trees.to_node(tree, thread.shelf.node)
                value = HumanMessage("[erased]", id=id) if node is None else trees.value_of(self.serde, node)
                entries.append(_TranscriptEntry(seq, id, value))
            return _Transcript(ref.transcript_id, entries, known.head(ref.transcript_id) > ref.head)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """It goes through hidden checkpoints too, so pruning never empties a delta channel."""
        found: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        with self._reading(config) as thread:
            saved, unseeded = thread.saved.get(_place(config, thread)), set(channels)
            while unseeded and saved and (saved := thread.parent_of(saved)):
                for write in reversed(thread.writes((saved.body.namespace, saved.body.checkpoint))):
                    if write.channel in unseeded:
                        found[write.channel]["writes"].append(
                            (write.task, write.channel, self._value(thread, write.tree))
                        )
                for channel in unseeded & saved.values.keys():
                    found[channel]["seed"] = trees.value_of(self.serde, thread.node(saved.values[channel]))
                    unseeded.discard(channel)
        for history in found.values():
            history["writes"].reverse()
        return found

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while page := await asyncio.to_thread(lambda: [*islice(found, 8)]):
            for each in page:
                yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aimport_threads(self, source: BaseCheckpointSaver[Any], thread_ids: Iterable[str] | None = None) -> int:
        return await asyncio.to_thread(self.import_threads, source, thread_ids)

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return await asyncio.to_thread(self.get_transcript, config=config, ref=ref)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    @property
    def _fixed_user(self) -> str | None:
        """For the calls that come without a config."""
        return None if callable(self._user) else self._user

    def _user_of(self, config: RunnableConfig) -> str | None:
        return check_optional_name(self._user(config) if callable(self._user) else self._user, "user")

    def _reading(self, config: RunnableConfig) -> AbstractContextManager[Thread]:
        return self._threads.reading(config["configurable"]["thread_id"], self._user_of(config))

    def _own_threads(self) -> Iterator[str]:
        for name in self._threads.names():
            with self._threads.reading(name, None) as thread:
                is_own = self._fixed_user is None or thread.owner in (None, self._fixed_user)
            if is_own:
                yield name

    def _listed(
        self, config: RunnableConfig | None, filter: dict[str, Any], before: RunnableConfig | None
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable", {})
        bound = (before or {}).get("configurable", {}).get("checkpoint_id")
        user = self._user_of(config) if config and "thread_id" in given else None
        for name in [given["thread_id"]] if "thread_id" in given else self._own_threads():
            with self._threads.reading(name, user) as thread:
                places = thread.visible()
            for place in places:
                is_named = given.get("checkpoint_ns") in (None, place[0]) and given.get("checkpoint_id") in (
                    None,
                    place[1],
                )
                if not is_named or (bound and place[1] >= bound):
                    continue
                with self._threads.reading(name, user) as thread:  # Not held while the caller works.
                    saved = thread.saved[place] if thread.is_visible(place) else None
                    is_wanted = saved and all(self._metadata(saved).get(key) == value for key, value in filter.items())
                    found = self._tuple(thread, saved) if saved and is_wanted else None
                if found:
                    yield found

    def _tuple(self, thread: Thread, saved: Saved) -> CheckpointTuple:
        body = saved.body
        channels = {name: trees.value_of(self.serde, thread.node(value)) for name, value in saved.values.items()}
        frame = values.decode(values.encode(body.frame))  # LangGraph changes it in place.
        writes = thread.writes((body.namespace, body.checkpoint))
        return CheckpointTuple(
            config=_config(thread.name, body.namespace, body.checkpoint),
            checkpoint=cast(Checkpoint, {**frame, "id": body.checkpoint, "channel_values": channels}),
            metadata=cast(CheckpointMetadata, self._metadata(saved)),
            parent_config=_config(thread.name, body.namespace, body.parent) if body.parent else None,
            pending_writes=[(write.task, write.channel, self._value(thread, write.tree)) for write in writes],
        )

    def _metadata(self, saved: Saved) -> dict[str, Any]:
        return dict(trees.value_of(self.serde, trees.to_node(saved.body.metadata)))

    def _value(self, thread: Thread, tree: trees.Tree) -> Any:
        return trees.value_of(self.serde, trees.to_node(tree, thread.shelf.node))

    def _hide(self, name: str, is_unwanted: Callable[[Thread, Place], bool]) -> None:
        def draft(thread: Thread, user: str | None) -> builtins.list[Body]:
            places = [place for place in thread.visible() if is_unwanted(thread, place)]
            return [GraphPruned(conversation=thread.name, user=user, checkpoints=places)] if places else []

        self._threads.write(name, self._fixed_user, draft)


def _place(config: RunnableConfig, thread: Thread) -> Place:
    namespace = config["configurable"].get("checkpoint_ns") or ""
    return namespace, config["configurable"].get("checkpoint_id") or thread.newest.get(namespace, "")


def _config(thread: object, namespace: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}
