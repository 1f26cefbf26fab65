"""The LangGraph checkpointer. `checkpoint_writer` makes its events, and `checkpoint_reader` reads them back."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, cast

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

from deedlog.adapters import AnyMemory, blocking
from deedlog.adapters.langgraph import breakpoints, checkpoint_reader, checkpoint_writer, thread_import
from deedlog.adapters.langgraph.thread_state import CheckpointKey, ThreadState
from deedlog.adapters.langgraph.thread_store import ThreadStore, User, user_of
from deedlog.events.bodies import Body
from deedlog.events.errors import InvalidInput
from deedlog.memory.runtime import runtime_of


class _AsyncMethods(BaseCheckpointSaver[str]):
    """The async methods of a checkpointer. Each runs its blocking twin on a worker thread."""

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
        with breakpoints.handed_on():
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

    async def aget_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return await asyncio.to_thread(self.get_transcript, config=config, ref=ref)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)


class DeedlogSaver(_AsyncMethods):
    """A checkpointer that stores what each step changed. A thread is the conversation of the same name.

    `user` says whose data it holds, so that `forget(user=…)` finds it: a name, or a function of the run's config.

    Another user's thread raises WrongUser. A checkpoint's own config lacks your keys, so there a KeyError from the
    function means the thread's owner. A copy of a thread belongs to the source's user.

    Of a list that grows, only the new items are stored, and delta and transcript channels are supported. Any other
    channel is stored whole when it changes. So is a pydantic state that goes to a `Send` or a subgraph, if it declares
    its messages as `BaseMessage` and not `AnyMessage`. Equal messages without ids are told apart by their place, so the
    conversation can miss a repeat when one step trims the list back to what it was.

    The 256 threads last used are kept in memory, and checked against the log on every call. Any other is read whole
    once.
    """

    def __init__(self, mem: AnyMemory, *, user: User = None, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._threads = ThreadStore(blocking(mem))  # Shared by the copies that `with_allowlist` makes.
        self.user, self._log_id = user, runtime_of(mem).reader.log.identity.log_id

    def writes_to(self, mem: AnyMemory) -> bool:
        """Whether this stores its threads in the same log as `mem`, through whichever handle."""
        return self._log_id == runtime_of(mem).reader.log.identity.log_id

    def get_next_version(self, current: str | None, channel: None) -> str:
        if isinstance(given := cast(object, current), int | float):
            return cast(str, given + 1)  # A thread that came from a saver with numbers keeps to them.
        # Versions compare as text, so the new one is as wide as the last, which another saver may have padded.
        number = (current or "").partition(".")[0]
        return f"{int(number or 0) + 1:0{len(number) or 10}}.{os.urandom(5).hex()}"

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._reading(config) as thread:
            if not config["configurable"].get("checkpoint_id") and not config["configurable"].get("checkpoint_ns"):
                thread.erased_messages.clear()  # A new run starts from what is left, and may say the same anew.
            key = checkpoint_reader.key_of(config, thread)
            return (
                checkpoint_reader.load_checkpoint(self.serde, thread, thread.checkpoints[key])
                if thread.is_visible(key)
                else None
            )

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        is_of_one = config is not None and "thread_id" in config.get("configurable", {})
        user = user_of(self.user, config) if config and is_of_one else self._fixed_user
        found = checkpoint_reader.list_checkpoints(self.serde, self._threads, user, config, filter or {}, before)
        return islice(found, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        given, whole = config["configurable"], get_serializable_checkpoint_metadata(config, metadata)
        namespace, parent = given.get("checkpoint_ns") or "", given.get("checkpoint_id")
        stops = breakpoints.of_caller()
        is_breakpoint = bool(stops and stops.stop_at(checkpoint, lambda: self.get_tuple(config) if parent else None))

        def draft(thread: ThreadState, user: str | None) -> builtins.list[Body]:
            return checkpoint_writer.CheckpointEncoder(self.serde, thread, namespace, parent).bodies(
                user, checkpoint, whole, new_versions, is_breakpoint=is_breakpoint
            )

        self._threads.write(given["thread_id"], user_of(self.user, config), draft)
        return checkpoint_reader.config_of(given["thread_id"], namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        given = config["configurable"]
        key = (given.get("checkpoint_ns") or "", given["checkpoint_id"])
        self._threads.write(
            given["thread_id"],
            user_of(self.user, config),
            lambda thread, user: checkpoint_writer.task_write_events(
                self.serde, thread, user, key, (task_id, task_path), writes
            ),
        )

    def delete_thread(self, thread_id: str) -> None:
        """Erase the thread, as `forget(conversation=…)` does.

        A run in flight raises Erased. The id can be used again, and copies of the thread stay.
        """
        self._threads.erase(thread_id, self._fixed_user)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Hide the checkpoints of these runs.

        They stay in the log, and delta channels still read them. An index finds their threads, unless the serializer
        encrypts: then every thread is read.
        """
        wanted = {run_ids} if isinstance(run_ids, str) else set(map(str, run_ids))

        def is_of_those(thread: ThreadState, key: CheckpointKey) -> bool:
            return str(checkpoint_reader.load_metadata(self.serde, thread.checkpoints[key]).get("run_id")) in wanted

        for name in self._threads.names(self._fixed_user, wanted) if wanted else ():
            self._threads.hide(name, self._fixed_user, is_of_those)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """The strategy "keep_latest" hides the older checkpoints, and "delete" erases the threads."""
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise InvalidInput(
                f"prune's strategy is 'keep_latest' or 'delete', not {strategy!r:.60}. Nothing was pruned."
            )
        for name in [thread_ids] if isinstance(thread_ids, str) else thread_ids:
            if strategy == "keep_latest":
                self._threads.hide(name, self._fixed_user, lambda thread, key: thread.newest[key[0]] != key[1])
            else:
                self.delete_thread(name)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._threads.copy(str(source_thread_id), str(target_thread_id), self._fixed_user)

    def import_threads(self, source: BaseCheckpointSaver[Any], thread_ids: Iterable[str] | None = None) -> int:
        """Bring threads over from any other checkpointer. Doing it again adds only what is new.

        Pending interrupts come too, a transcript arrives as a plain list, and erased threads are left out. Returns the
        number of checkpoints added.
        """
        return thread_import.import_threads(self, self._threads, self._fixed_user, source, thread_ids)

    async def aimport_threads(self, source: BaseCheckpointSaver[Any], thread_ids: Iterable[str] | None = None) -> int:
        return await asyncio.to_thread(self.import_threads, source, thread_ids)

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        with self._reading(config) as thread:
            return checkpoint_reader.load_transcript(
                self.serde, thread, checkpoint_reader.key_of(config, thread)[0], ref
            )

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._reading(config) as thread:
            key = checkpoint_reader.key_of(config, thread)
            return {channel: checkpoint_reader.delta_history(self.serde, thread, key, channel) for channel in channels}

    @property
    def _fixed_user(self) -> str | None:
        """The user for calls that come without a config."""
        return None if callable(self.user) else self.user

    def _reading(self, config: RunnableConfig) -> AbstractContextManager[ThreadState]:
        return self._threads.reading(config["configurable"]["thread_id"], user_of(self.user, config))
