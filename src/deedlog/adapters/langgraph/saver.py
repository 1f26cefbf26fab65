"""A LangGraph checkpointer."""

import asyncio
import builtins
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef

from deedlog.adapters.langgraph import deltas, drafting, importing, listing, loading
from deedlog.adapters.langgraph.offloading import OffloadingSaver
from deedlog.adapters.langgraph.thread import Place, Thread
from deedlog.adapters.langgraph.threads import Threads
from deedlog.adapters.langgraph.users import User, user_of
from deedlog.adapters.memories import AnyMemory, blocking
from deedlog.events.bodies import Body
from deedlog.events.errors import InvalidInput


class DeedlogSaver(OffloadingSaver):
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
            place = loading.place_of(config, thread)
            return loading.checkpoint(self.serde, thread, thread.saved[place]) if thread.is_visible(place) else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        is_of_one = config is not None and "thread_id" in config.get("configurable", {})
        user = user_of(self._user, config) if config and is_of_one else self._fixed_user
        found = listing.checkpoints(self.serde, self._threads, user, config, filter or {}, before)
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

        def draft(thread: Thread, user: str | None) -> builtins.list[Body]:
            return drafting.CheckpointDraft(self.serde, thread, namespace, parent).bodies(
                user, checkpoint, whole, new_versions
            )

        self._threads.write(given["thread_id"], user_of(self._user, config), draft)
        return loading.config_of(given["thread_id"], namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        given = config["configurable"]
        place = (given.get("checkpoint_ns") or "", given["checkpoint_id"])
        self._threads.write(
            given["thread_id"],
            user_of(self._user, config),
            lambda thread, user: drafting.writes(self.serde, thread, user, place, (task_id, task_path), writes),
        )

    def delete_thread(self, thread_id: str) -> None:
        """Erases it, as `forget(conversation=…)` does."""
        self._threads.erase(thread_id, self._fixed_user)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Hides their checkpoints."""
        wanted = {run_ids} if isinstance(run_ids, str) else set(map(str, run_ids))

        def is_of_those(thread: Thread, place: Place) -> bool:
            return str(loading.metadata(self.serde, thread.saved[place]).get("run_id")) in wanted

        for name in self._threads.names(self._fixed_user) if wanted else ():
            self._threads.hide(name, self._fixed_user, is_of_those)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """The strategy "keep_latest" hides the older checkpoints, and "delete" erases the threads."""
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise InvalidInput(f"The strategy is 'keep_latest' or 'delete', not {strategy!r:.60}.")
        for name in [thread_ids] if isinstance(thread_ids, str) else thread_ids:
            if strategy == "keep_latest":
                self._threads.hide(name, self._fixed_user, lambda thread, place: thread.newest[place[0]] != place[1])
            else:
                self.delete_thread(name)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._threads.copy(str(source_thread_id), str(target_thread_id), self._fixed_user)

    def import_threads(self, source: BaseCheckpointSaver[Any], thread_ids: Iterable[str] | None = None) -> int:
        """Bring threads over from any other checkpointer. Doing it again adds only what is new.

        Returns the number of checkpoints added.
        """
        return importing.import_threads(self, self._threads, self._fixed_user, source, thread_ids)

    async def aimport_threads(self, source: BaseCheckpointSaver[Any], thread_ids: Iterable[str] | None = None) -> int:
        return await asyncio.to_thread(self.import_threads, source, thread_ids)

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        with self._reading(config) as thread:
            return loading.transcript(self.serde, thread, loading.place_of(config, thread)[0], ref)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._reading(config) as thread:
            place = loading.place_of(config, thread)
            return {channel: deltas.history(self.serde, thread, place, channel) for channel in channels}

    @property
    def _fixed_user(self) -> str | None:
        """For the calls that come without a config."""
        return None if callable(self._user) else self._user

    def _reading(self, config: RunnableConfig) -> AbstractContextManager[Thread]:
        return self._threads.reading(config["configurable"]["thread_id"], user_of(self._user, config))
