import asyncio
from datetime import datetime
from typing import Self

from deedlog.aio.batcher import Batcher
from deedlog.aio.bridge import on_own_thread
from deedlog.aio.offload import Twin, offload
from deedlog.events.event import Event
from deedlog.events.messages import Message
from deedlog.memory import conversation, record, run, stored_view
from deedlog.replay import subscription
from deedlog.writer.writer import Appended


class Conversation(Twin[conversation.Conversation]):
    def __init__(self, blocking: conversation.Conversation, batcher: Batcher) -> None:
        self.id = blocking.id
        self._blocking = blocking
        self._batcher = batcher

    async def append(
        self,
        message: Message,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store one message. If the task is cancelled meanwhile it may still be stored, so give a key."""
        blocking, checked = self._blocking, (conversation.checked(message, "message"),)
        if not blocking._has_begun:
            return await asyncio.to_thread(blocking._add, checked, key, time, expected_version)
        batch = blocking._stage(checked, key, time, expected_version)
        return await self._batcher.commit(blocking._parts.writer, batch, key)

    extend = offload(conversation.Conversation.extend)
    describe = offload(conversation.Conversation.describe)
    close = offload(conversation.Conversation.close)
    messages = offload(conversation.Conversation.messages)
    metadata = offload(conversation.Conversation.metadata)
    tool_calls = offload(conversation.Conversation.tool_calls)
    timeline = offload(conversation.Conversation.timeline)
    state = offload(conversation.Conversation.state)
    version = offload(conversation.Conversation.version)


class Run(Twin[run.Run]):
    def __init__(self, blocking: run.Run) -> None:
        self.id = blocking.id
        self._blocking = blocking

    call = offload(run.Run.call, calls_users_code=True)
    step = offload(run.Run.step, calls_users_code=True)
    checkpoint = offload(run.Run.checkpoint)
    lease = offload(run.Run.lease)
    release = offload(run.Run.release)
    complete = offload(run.Run.complete)
    fail = offload(run.Run.fail)
    cancel = offload(run.Run.cancel)
    state = offload(run.Run.state)
    last_checkpoint = offload(run.Run.last_checkpoint)
    result = offload(run.Run.result)
    steps = offload(run.Run.steps)
    effects = offload(run.Run.effects)
    timeline = offload(run.Run.timeline)


class Record(Twin[record.Record]):
    def __init__(self, blocking: record.Record) -> None:
        self.id = blocking.id
        self._blocking = blocking

    state = offload(record.Record.state)
    timeline = offload(record.Record.timeline)


class StoredView(Twin[stored_view.StoredView]):
    def __init__(self, blocking: stored_view.StoredView) -> None:
        self.name = blocking.name
        self._blocking = blocking

    get = offload(stored_view.StoredView.get)
    rows = offload(stored_view.StoredView.rows)
    digest = offload(stored_view.StoredView.digest)


class Subscription:
    """Cancelling a wait for the next event loses none."""

    def __init__(self, blocking: subscription.Subscription) -> None:
        self._blocking = blocking

    def stop(self) -> None:
        self._blocking.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while (event := self._blocking._take()) is None:
            if self._blocking._stopped:
                raise StopAsyncIteration
            await on_own_thread(self._blocking._fetch)
        return event
