import asyncio
from datetime import datetime, timedelta
from typing import Any

from deedlog.aio import batcher
from deedlog.aio.feeds import Follower, ReplyWriter
from deedlog.aio.offload import Opening, Twin, offload
from deedlog.conversations import streaming
from deedlog.events import items
from deedlog.events.sdk_messages import AnyMessage
from deedlog.memory import conversation, record, run, stored_view
from deedlog.writer.writer import Appended


class Conversation(Twin[conversation.Conversation]):
    def __init__(self, blocking: conversation.Conversation) -> None:
        self.id = blocking.id
        self._blocking = blocking

    async def append(
        self,
        message: AnyMessage | items.Item,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store one message. If the task is cancelled meanwhile it may still be stored, so give a key."""
        scribe, checked = self._blocking._scribe, (items.checked(message, time, "message"),)
        done = scribe.has_begun and await batcher.commit(scribe.writer(), scribe.stage(checked, key, expected_version))
        return done or await asyncio.to_thread(scribe.add, checked, key, expected_version)

    async def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        return Conversation(await asyncio.to_thread(self._blocking.fork, id, at=at))

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = streaming.FLUSH_EVERY,
        abandon_after: timedelta = streaming.ABANDON_AFTER,
    ) -> Opening[ReplyWriter]:
        """Await it, or use it in `async with`."""
        options: dict[str, Any] = {"role": role, "flush_every": flush_every, "abandon_after": abandon_after}
        return Opening(lambda: ReplyWriter(self._blocking.stream(id, **options)))

    def follow(self, id: str, *, after: int = 0) -> Follower:
        return Follower(self._blocking.follow(id, after=after))

    page = offload(conversation.Conversation.page)
    tree = offload(conversation.Conversation.tree)
    compare = offload(conversation.Conversation.compare)
    reply = offload(conversation.Conversation.reply)
    cancel_reply = offload(conversation.Conversation.cancel_reply)
    context = offload(conversation.Conversation.context)
    contexts = offload(conversation.Conversation.contexts)
    supplied = offload(conversation.Conversation.supplied)
    pin = offload(conversation.Conversation.pin)
    unpin = offload(conversation.Conversation.unpin)
    correct = offload(conversation.Conversation.correct)
    summarize = offload(conversation.Conversation.summarize)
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
    resume = offload(run.Run.resume)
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
