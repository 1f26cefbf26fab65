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
    """A session whose items are the messages of the conversation `session_id`.

    Give `user`, so that `forget(user=…)` finds it. The sessions of one open memory share a cache of 32 MiB of JSON,
    with up to 16 MiB for one session. Every read checks it against the log, and gives new copies. A fork shows the
    session as it was when the fork's last message was added. An output whose call has been erased is left out.

    `OpenAIResponsesCompactionSession` around it compacts in one commit, which is dropped if the items change or a
    message is erased meanwhile. With another wrapper in between, such as `EncryptedSession`, the SDK clears and then
    adds. A kill between the two leaves the session empty, and `DeedlogSession(mem.at(seq), id)` reads it as it was.

    A response on the model's server may still hold an erased message. So after an erasure, automatic compaction sends
    the items instead, and `run_compaction()` from an older response raises Erased: give it `compaction_mode="input"`.

    Under `secrets="destroy"`, a session object keeps its own waiting run's secrets in memory. A plain `Runner.run` then
    refuses to go on after a failed write of an item that held a secret, and skips its rewind before a retry.
    """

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

        It raises what `run.call` raises, ApprovalRequired above all, unless the model is told. The run then stays at
        that call, and `mem.run(run_id).cancel()` gives it up. Resuming twice, even from two processes, adds its items
        once. A run that had finished gives `final_output` and `last_agent`, and no new items. An input guardrail's
        tripwire fails it.

        - `run_id` is unique in the tenant. `input` is optional when resuming, and another one raises KeyConflict.
        - `decisions` is `{call_id: True or False}`, for tools that need approval and are no effects. Anything else
          raises InvalidInput before anything runs. It cannot give deedlog's approval.
        - `options` go to the Runner. Give them on every call, since `context` is not stored. `max_turns` counts the
          whole run.

        Call `run_compaction()` between runs, on a new wrapper: a waiting run whose items are popped, cleared or
        compacted raises RunFinished. Other turns may come between a waiting call and its output, which the Chat
        Completions API may refuse.

        The saved state holds the run's own items, and only points at the history before them, unless a handoff or a
        filter has rewritten that. A finished run's state is archived with its conversation.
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
        found = await asyncio.to_thread(self.chat_writer.read, lambda lineage: history.newest(lineage, limit + 1))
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
