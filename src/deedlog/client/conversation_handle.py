"""The client's conversations and streamed replies, each with its twin for asyncio."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal, Self, Unpack

from deedlog import aio
from deedlog.aio import HandleTwin, offload
from deedlog.client.transport import PAGE_ITEMS, Feed, Transport
from deedlog.conversations.context_builder import Context
from deedlog.conversations.forks import Branch, Comparison
from deedlog.conversations.message_pages import StoredMessage
from deedlog.conversations.remote_reply_writer import Dictated
from deedlog.conversations.reply_writer import ABANDON_AFTER, FLUSH_EVERY
from deedlog.events import message_input
from deedlog.events.clock import check_span
from deedlog.events.errors import DeedlogError, InvalidInput, ReplyClosed
from deedlog.events.limits import check_count
from deedlog.events.message_input import AnyMessage, Item, NewMessage, NewNote
from deedlog.events.messages import Message
from deedlog.projections.conversation_state import ConversationState, ObservedCall, ReplyState
from deedlog.replay.paging import Page, Paging
from deedlog.replay.subscriptions import Chunk
from deedlog.service import operations, requests
from deedlog.service.responses import LoggedEvent
from deedlog.storage.writer import Appended


class Conversation:
    """As `deedlog.Conversation`, through the service."""

    def __init__(self, transport: Transport, id: str, user: str | None) -> None:
        self.id = id
        self._transport, self._user = transport.within(id, user=user), user

    def append(
        self,
        message: AnyMessage | Item,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        return self.extend([message], key=key, time=time, expected_version=expected_version)

    def extend(
        self,
        messages: Iterable[AnyMessage | Item],
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store all of the messages, or none."""
        if not (items := message_input.all_checked(messages, time)):  # Here, since JSON would turn a NaN into null.
            return Appended(self._transport.within().call(operations.GET_POSITION).seq, self.version(), 0)
        objects, details = zip(*map(_object_and_details, items), strict=True)
        body = requests.Append(
            messages=list(objects),
            details=list(details) if any(each != requests.MessageDetails() for each in details) else None,
            user=self._user,
            expected_version=expected_version,
        )
        return self._transport.call(operations.APPEND_MESSAGES, body=body, key=key)

    def correct(self, message: AnyMessage, *, key: str | None = None) -> Appended:
        return self.append(NewMessage(message_input.check_message(message, "message"), pin="end"), key=key)

    def page(
        self,
        *,
        role: str | Iterable[str] | None = None,
        kind: str | Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[StoredMessage]:
        query = {"role": role, "kind": kind, "since": since, "until": until, **where}
        page = self._transport.find(operations.LIST_MESSAGES, query=query)
        return Page([], None, None, None) if page is None else page

    def messages(self, *, last: int | None = None) -> list[Message]:
        """Oldest first."""
        found: list[StoredMessage] = []
        before = None
        while limit := PAGE_ITEMS if last is None else min(PAGE_ITEMS, check_count(last, "last") - len(found)):
            page = self.page(limit=limit, before=before, from_end=True)
            found[:0], before = page.items, page.previous
            if before is None:
                break
        return [item.message for item in found]

    def tool_calls(self) -> list[ObservedCall]:
        return self._transport.find(operations.LIST_TOOL_CALLS) or []

    def timeline(self) -> list[LoggedEvent]:
        return self._transport.find(operations.GET_CONVERSATION_TIMELINE) or []

    def state(self) -> ConversationState | None:
        return found.state if (found := self._transport.find(operations.GET_CONVERSATION)) else None

    def version(self) -> int:
        return found.version if (found := self._transport.find(operations.GET_CONVERSATION)) else 0

    def metadata(self) -> dict[str, Any]:
        return found.metadata if (found := self._transport.find(operations.GET_CONVERSATION)) else {}

    def describe(self, metadata: dict[str, Any]) -> None:
        body = requests.Describe(metadata=message_input.check_object(metadata, "metadata"))
        self._transport.call(operations.DESCRIBE_CONVERSATION, body=body)

    def context(self, budget: int, *, record: bool = True, key: str | None = None) -> Context:
        if not record or self._transport.offset is not None:
            return self._transport.call(operations.PREVIEW_CONTEXT, query={"budget": budget})
        return self._transport.call(operations.BUILD_CONTEXT, body=requests.BuildContext(budget=budget), key=key)

    def contexts(self) -> list[LoggedEvent]:
        found, query = list[LoggedEvent](), {"limit": PAGE_ITEMS}
        while True:
            found += (page := self._transport.find(operations.LIST_CONTEXTS, query=query) or [])
            if len(page) < PAGE_ITEMS:
                return found[::-1]
            query["at"] = page[-1].seq - 1

    def supplied(self, seq: int) -> Context:
        return self._transport.call(operations.GET_CONTEXT, check_count(seq, "seq"))

    def pin(self, seq: int, *, place: Literal["start", "end"] = "start") -> None:
        self._transport.call(operations.PIN_MESSAGE, seq, body=requests.Pin(place=place))

    def unpin(self, seq: int) -> None:
        self._transport.call(operations.UNPIN_MESSAGE, seq)

    def summarize(
        self,
        summary: str | AnyMessage,
        *,
        last: int,
        first: int | None = None,
        key: str | None = None,
        read_at: int | None = None,
    ) -> Appended:
        """`read_at` is the client's `head` from before you read the messages. It is needed if some were erased."""
        given = summary if isinstance(summary, str) else message_input.check_message(summary, "summary")
        body = requests.Summarize(summary=given, last=last, first=first, read_at=read_at)
        return self._transport.call(operations.ADD_SUMMARY, body=body, key=key)

    def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        self._transport.call(operations.FORK_CONVERSATION, body=requests.Fork(id=id, at=at))
        return Conversation(self._transport, id, self._user)

    def tree(self) -> list[Branch]:
        return self._transport.call(operations.GET_TREE)

    def compare(self, other: str) -> Comparison:
        return self._transport.call(operations.COMPARE_CONVERSATIONS, other)

    def share(self, user: str, access: Literal["read", "write"] = "read") -> None:
        """Let another user's token read the conversation, or also write to it."""
        self._transport.call(operations.SHARE_CONVERSATION, user, body=requests.Share(access=access))

    def unshare(self, user: str) -> None:
        self._transport.call(operations.UNSHARE_CONVERSATION, user)

    def close(self) -> None:
        self._transport.call(operations.CLOSE_CONVERSATION)

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = FLUSH_EVERY,
        abandon_after: timedelta = ABANDON_AFTER,
    ) -> "ReplyWriter":
        """Start a reply that is saved as it arrives, or resume one."""
        transport, every = self._transport.within(self.id, id, user=self._user), check_span(flush_every, "flush_every")
        seconds = requests.seconds(check_span(abandon_after, "abandon_after"))
        body = requests.StartReply(role=role, user=self._user, abandon_after=seconds)
        return ReplyWriter(transport, id, transport.call(operations.START_REPLY, body=body), every)

    def reply(self, id: str) -> ReplyState | None:
        return self._transport.find(operations.GET_REPLY, id)

    def cancel_reply(self, id: str, reason: str | None = None) -> None:
        self._transport.call(operations.CANCEL_REPLY, id, body=requests.Remark(reason=reason))

    def follow(self, id: str, *, after: int = 0) -> Feed[Chunk]:
        """The reply's chunks after the number `after`, each once, live, until it ends."""
        return self._transport.follow(operations.FOLLOW_REPLY, id, query={"after": after})


class ReplyWriter:
    """Writes one streamed reply through the service.

    As a context manager it finishes the reply. After an exception it saves what it has, to be resumed.
    """

    def __init__(self, transport: Transport, id: str, started: Dictated, flush_every: timedelta) -> None:
        self.id, self._transport, self._at = id, transport, started
        self._flush_every_s = flush_every.total_seconds()
        self._saved, self._unsaved = [started.text or ""], list[str]()
        self._in_doubt, self._flushed_at, self._has_ended = "", time.monotonic(), False

    @property
    def text(self) -> str:
        """Everything written so far, an earlier writer's included."""
        return "".join((*self._saved, self._in_doubt, *self._unsaved))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            with suppress(DeedlogError):
                self.flush()
        elif not self._has_ended:
            self.finish()

    def write(self, text: str) -> None:
        """The text is sent by the first write that comes `flush_every` after the last sending, or by `flush`."""
        if not isinstance(text, str):
            raise InvalidInput(f"A reply is written as text, not {type(text).__name__}. Nothing was written.")
        if self._has_ended:
            raise ReplyClosed("The reply has ended. Nothing more was written to it.", status="completed")
        self._unsaved.append(text)
        if time.monotonic() - self._flushed_at >= self._flush_every_s:
            self.flush()

    def flush(self) -> int:
        """Returns the number of chunks."""
        # A piece that may have arrived is sent again as it was, so that the service knows it for a retry.
        while piece := self._in_doubt or "".join(self._unsaved):
            if not self._in_doubt:
                self._in_doubt, self._unsaved = piece, []
            body = requests.AddText(position=self._at.position, text=piece)
            self._at = self._transport.call(operations.ADD_TEXT, body=body)
            self._saved.append(piece)
            self._in_doubt, self._flushed_at = "", time.monotonic()
        return self._at.chunks

    def finish(self, message: AnyMessage | None = None) -> Appended:
        self.flush()
        whole = None if message is None else message_input.check_message(message, "message")
        body = requests.FinishReply(position=self._at.position, message=whole)
        appended, self._has_ended = self._transport.call(operations.FINISH_REPLY, body=body), True
        return appended

    def cancel(self, reason: str | None = None) -> None:
        self.flush()
        self._transport.call(operations.CANCEL_REPLY, body=requests.Remark(reason=reason))
        self._has_ended = True


class AsyncReplyWriter(aio.ReplyTwin[ReplyWriter]):
    """`ReplyWriter` for asyncio."""

    write = offload(ReplyWriter.write)
    flush = offload(ReplyWriter.flush)
    finish = offload(ReplyWriter.finish)
    cancel = offload(ReplyWriter.cancel)


class AsyncConversation(HandleTwin[Conversation]):
    """`Conversation` for asyncio."""

    async def fork(self, id: str, *, at: int | None = None) -> "AsyncConversation":
        return AsyncConversation(await asyncio.to_thread(self._blocking.fork, id, at=at))

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = FLUSH_EVERY,
        abandon_after: timedelta = ABANDON_AFTER,
    ) -> aio.Opening[AsyncReplyWriter]:
        """Await it, or use it in `async with`."""
        options: dict[str, Any] = {"role": role, "flush_every": flush_every, "abandon_after": abandon_after}
        return aio.Opening(lambda: AsyncReplyWriter(self._blocking.stream(id, **options)))

    def follow(self, id: str, *, after: int = 0) -> aio.Follower:
        return aio.Follower(self._blocking.follow(id, after=after))

    append = offload(Conversation.append)
    extend = offload(Conversation.extend)
    correct = offload(Conversation.correct)
    page = offload(Conversation.page)
    messages = offload(Conversation.messages)
    tool_calls = offload(Conversation.tool_calls)
    timeline = offload(Conversation.timeline)
    state = offload(Conversation.state)
    version = offload(Conversation.version)
    metadata = offload(Conversation.metadata)
    describe = offload(Conversation.describe)
    context = offload(Conversation.context)
    contexts = offload(Conversation.contexts)
    supplied = offload(Conversation.supplied)
    pin = offload(Conversation.pin)
    unpin = offload(Conversation.unpin)
    summarize = offload(Conversation.summarize)
    tree = offload(Conversation.tree)
    compare = offload(Conversation.compare)
    share = offload(Conversation.share)
    unshare = offload(Conversation.unshare)
    close = offload(Conversation.close)
    reply = offload(Conversation.reply)
    cancel_reply = offload(Conversation.cancel_reply)


def _object_and_details(item: Item) -> tuple[Any, requests.MessageDetails]:
    if isinstance(item, NewNote):
        return item.data, requests.MessageDetails(time=item.time, is_note=True)
    return item.message, requests.MessageDetails(time=item.time, metadata=item.metadata, pin=item.pin)
