"""The session for the OpenAI Agents SDK."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any, cast

from agents import Agent, RunResult, TResponseInputItem
from agents.memory import SessionABC, await_session_mutation
from agents.memory.session import _CompactionSnapshot
from agents.memory.session_settings import SessionSettings, coerce_session_settings

from deedlog.adapters import AnyMemory, blocking
from deedlog.adapters.openai_agents import history, runner, sdk_internals
from deedlog.adapters.openai_agents.history import SessionItem
from deedlog.adapters.openai_agents.item_cache import cache_of
from deedlog.adapters.openai_agents.run_driver import RunDriver, scope_of
from deedlog.adapters.openai_agents.run_origin import StoredSession
from deedlog.adapters.openai_agents.run_store import RunStore, UnmaskedState
from deedlog.adapters.openai_agents.session_writes import write
from deedlog.adapters.openai_agents.usage_log import UsageLog, with_usage
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import message_input
from deedlog.events.conversation_events import StateMessageAdded
from deedlog.events.errors import Erased, InvalidInput
from deedlog.events.limits import MAX_SEQ
from deedlog.events.message_input import Item
from deedlog.events.messages import Message
from deedlog.memory.runtime import runtime_of
from deedlog.storage import async_commit

# Checking and hashing more than this would hold up the event loop.
_MOST_ITEMS_ON_THE_LOOP = 32
_FEW = 3

_logger = logging.getLogger("deedlog")


class DeedlogSession(SessionABC, StoredSession):
    """A session whose items are the messages of the conversation `session_id`."""

    def __init__(
        self,
        mem: AnyMemory,
        session_id: str,
        *,
        user: str | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.mem = blocking(mem)
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self.user = user
        self.chat_writer = runtime_of(self.mem).conversation(session_id, user)
        self.chat_writer.message_type = StateMessageAdded
        self._erasures: int | None = None  # As of the oldest read that a compaction may have been made from.
        self._last_compacted: list[SessionItem] | None = None  # The newest item, if any, that a compaction has read.
        self._unmasked: dict[str, UnmaskedState] = {}
        self._refused_at = 0  # The head of the log when a compaction last lost the race with an erasure.
        runner.install()  # Only the runner is told the tokens that a run uses.

    def __repr__(self) -> str:
        return f"<deedlog session {self.session_id!r}>"

    async def run(
        self,
        agent: Agent[Any],
        input: str | list[TResponseInputItem] | None = None,
        *,
        run_id: str,
        decisions: Mapping[str, bool] | None = None,
        **options: Any,
    ) -> RunResult:
        """`Runner.run` with this session, as the deedlog run `run_id`. To resume, call it again with the same id.

        It raises what `run.call` raises, ApprovalRequired above all, and may be called again after any of them.
        `decisions` answers, by call id, for tools that need approval and are no effects. `options` go to the Runner.
        """
        run = self.mem.run(run_id, conversation=self.session_id, user=self.user)
        store = RunStore(run, self.chat_writer, self._unmasked)
        scope = scope_of(self.mem, run, self.session_id, self.user)
        driver = RunDriver(
            store, scope, self.session_settings, agent, input, {} if decisions is None else decisions, options
        )
        with (usage := UsageLog(self.chat_writer, run_id)).listening():
            try:
                return await driver.drive()
            finally:
                if usage.waiting:
                    await write(usage.store_rest)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, or all, oldest first."""
        limit = history.limit_of(limit, self.session_settings)
        if (window := self._take_history_window()) is not None:
            window.limit = limit  # So the Runner knows to drop outputs whose calls are outside it.
        lineage, count = self.chat_writer.lineage, MAX_SEQ if limit is None else min(limit, MAX_SEQ)
        cache, key = cache_of(lineage.reader), (lineage.stream, self.user)
        if found := cache.read_if_unchanged(lineage.reader, key, count):
            await asyncio.sleep(0)  # Or a task that polls would never let the one that it waits for run.
        else:
            found = await asyncio.to_thread(cache.read, self.chat_writer, key, count)
        if self._erasures is None:
            self._erasures = found.erasures
        return _as_items(found.items)

    _windowed_get_items = get_items

    async def _last_items(self) -> tuple[list[Message], int]:
        # This fills the cache for the Runner's own read, which then needs no thread.
        lineage, limit = self.chat_writer.lineage, history.limit_of(None, self.session_settings)
        cache, key = cache_of(lineage.reader), (lineage.stream, self.user)
        count = MAX_SEQ if limit is None else min(max(limit, _FEW), MAX_SEQ)
        found = cache.read_if_unchanged(lineage.reader, key, _FEW)
        found = found or await asyncio.to_thread(cache.read, self.chat_writer, key, count, _FEW)
        return found.items, found.head

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Store all of them, or none. They are on disk when this returns."""
        chat_writer, messages = self.chat_writer, _as_messages(items)
        if not isinstance(given := cast(object, items), list | tuple):
            raise InvalidInput(f"add_items takes a list of items, not {type(given).__name__}. Nothing was written.")
        if not items:
            return
        batch: list[Item] = []
        if chat_writer.has_begun and len(items) <= _MOST_ITEMS_ON_THE_LOOP:
            batch = _checked(chat_writer, messages)
            try:
                if await async_commit.commit(chat_writer.writer(), chat_writer.stage(batch, None, None)):
                    return
            except asyncio.CancelledError:
                await await_session_mutation(async_commit.finish(chat_writer.writer()))  # As in `write`.
                raise
        await write(lambda: chat_writer.add(batch or _checked(chat_writer, messages), None, None))

    async def pop_item(self) -> TResponseInputItem | None:
        """Hide the newest item, and give it. It stays in the conversation."""
        return cast("TResponseInputItem | None", await write(lambda: history.pop(self.chat_writer)))

    async def clear_session(self) -> None:
        """Hide every item. They stay in the conversation; `mem.forget` erases."""
        await write(lambda: history.clear(self.chat_writer))

    # The SDK's compaction looks for the next three methods, which have no public equivalent.

    async def _read_compaction_items(self, limit: int | None, **_: object) -> tuple[list[TResponseInputItem], bool]:
        """The items to compact, and whether they are all that there are.

        Without this the SDK keeps a copy of the history. Once an erasure or another writer has made the copy differ
        from the session, the SDK skips every compaction in silence.
        """
        if sdk_internals.is_about_to_compact_on_server():
            await asyncio.to_thread(history.check_response_is_newer, self.chat_writer.readable(), self._refused_at)
        self._last_compacted = await asyncio.to_thread(lambda: history.newest(self.chat_writer.readable(), 1))
        items = await self.get_items(limit)
        return items, limit is not None and len(items) < limit

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """A manual compaction. Without this, or if it returns False, the SDK clears the session and then adds to it."""
        tail, self._last_compacted = self._last_compacted, None  # None if an outer wrapper did the reading.
        if not await self._compact(tail, items, is_whole=True):
            _logger.warning("A compaction was dropped, because the session changed while it was being made.")
        return True

    async def _get_compaction_snapshot(self, limit: int, **_: object) -> _CompactionSnapshot:
        """What an automatic compaction reads, with the function that stores its result."""
        found = await asyncio.to_thread(lambda: history.newest(self.chat_writer.readable(), limit + 1))
        tail = found[-limit:]
        # Told that there is more, the SDK sends these items, and not the id of a response that may hold an erased one.
        is_whole = len(found) <= limit and not await asyncio.to_thread(history.has_erased, self.chat_writer.lineage)

        async def replace_suffix(start: int, items: list[TResponseInputItem]) -> bool:
            try:
                return bool(tail[start:]) and await self._compact(tail[start:], items, is_whole=False)
            except Erased:
                return False  # The turn itself has succeeded, and the next one compacts again.

        return _CompactionSnapshot(_as_items([each.message for each in tail]), is_whole, replace_suffix)

    async def _compact(
        self, tail: list[SessionItem] | None, items: list[TResponseInputItem], *, is_whole: bool
    ) -> bool:
        erasures, self._erasures = self._erasures, None
        try:
            return await write(
                lambda: history.compact(self.chat_writer, tail, _as_messages(items), erasures, is_whole=is_whole)
            )
        except Erased:
            self._refused_at = (await asyncio.to_thread(self.chat_writer.lineage.reader.head)).seq + 1
            raise


def _checked(chat_writer: ConversationWriter, messages: list[Message]) -> list[Item]:
    return with_usage(chat_writer, message_input.all_checked(messages, None))


def _as_items(messages: list[Message]) -> list[TResponseInputItem]:
    return cast("list[TResponseInputItem]", messages)


def _as_messages(items: list[TResponseInputItem]) -> list[Message]:
    return cast("list[Message]", items)
