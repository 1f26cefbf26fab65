"""Async twins of what goes on for a while: subscriptions, and a reply's writer and followers."""

import asyncio
from typing import Generic, Self, TypeVar

from deedlog.aio.bridge import on_own_thread
from deedlog.aio.offload import Twin, offload
from deedlog.conversations import streaming
from deedlog.projections.reply import ReplyState
from deedlog.replay import replies, subscription

T = TypeVar("T")


class Feed(Generic[T]):
    """Cancelling a wait for the next item loses none."""

    def __init__(self, blocking: subscription.Feed[T]) -> None:
        self._blocking = blocking

    def stop(self) -> None:
        self._blocking.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while (item := self._blocking._take()) is None:
            if self._blocking._stopped:
                raise StopAsyncIteration
            await on_own_thread(self._blocking._fetch)
        return item


class Follower(Feed[replies.Chunk]):
    _blocking: replies.Follower

    @property
    def state(self) -> ReplyState | None:
        return self._blocking.state


class ReplyWriter(Twin[streaming.ReplyWriter]):
    def __init__(self, blocking: streaming.ReplyWriter) -> None:
        self.id = blocking.id
        self._blocking = blocking

    @property
    def text(self) -> str:
        return self._blocking.text

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await asyncio.to_thread(self._blocking.__exit__, kind, error, traceback)

    async def write(self, text: str) -> None:
        self._blocking.write(text)

    flush = offload(streaming.ReplyWriter.flush)
    finish = offload(streaming.ReplyWriter.finish)
    cancel = offload(streaming.ReplyWriter.cancel)
