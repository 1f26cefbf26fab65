"""deedlog for asyncio: the same calls under the same names.

Each class here is a twin: it wraps a blocking object, and `offload` runs that object's methods on a thread. The async
client is made in the same way.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, Unpack, cast

from deedlog.archives.archive_reader import TargetLocation
from deedlog.conversations import reply_writer
from deedlog.effects.workflow import Workflow
from deedlog.events import message_input
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.codec import Event
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.events.message_input import AnyMessage
from deedlog.memory import conversation_handle, memory, run_handle, view_handles
from deedlog.memory.memory import Memory as Blocking
from deedlog.memory.runtime import runtime_of
from deedlog.projections.conversation_state import ReplyState
from deedlog.projections.projection import View
from deedlog.recall.configuration import Recall
from deedlog.replay import subscriptions
from deedlog.replay.event_filters import Filters
from deedlog.storage import async_commit
from deedlog.storage.locations import Location
from deedlog.storage.masking.policy import Action, Secrets
from deedlog.storage.writer import Appended

__all__ = ["Conversation", "Memory", "Run", "open"]

T = TypeVar("T")
Wrapped = TypeVar("Wrapped")
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Opened = TypeVar("Opened", bound=AbstractAsyncContextManager[Any])
Writer = TypeVar("Writer", bound="_BlockingReplyWriter")

_ITEMS_PER_THREAD_CALL = 256


class Twin(Generic[Wrapped]):
    """The async side of a blocking object."""

    def __init__(self, blocking: Wrapped) -> None:
        self._blocking = blocking


class HandleTwin(Twin[Wrapped]):
    """The twin of something that has an `id`."""

    def __init__(self, blocking: Wrapped) -> None:
        super().__init__(blocking)
        self.id: str = vars(blocking)["id"]


def offload(
    method: Callable[Concatenate[Wrapped, Parameters], Result], *, calls_users_code: bool = False
) -> Callable[Concatenate[Any, Parameters], Coroutine[Any, Any, Result]]:
    """An async method with the signature and docstring of a blocking one.

    One that `calls_users_code` gets a thread of its own, and what that code returns is awaited on the caller's loop.
    """

    async def twin(self: Twin[Wrapped], /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        work = functools.partial(method, self._blocking, *args, **kwargs)
        return await (on_own_thread(work) if calls_users_code else asyncio.to_thread(work))

    functools.update_wrapper(twin, method)
    return twin


async def iterate(begin: Callable[[], Iterator[T]]) -> AsyncIterator[T]:
    """The items of a blocking iterator that ends, read on a thread in batches."""
    items = await asyncio.to_thread(begin)
    while batch := await asyncio.to_thread(lambda: list(islice(items, _ITEMS_PER_THREAD_CALL))):
        for item in batch:
            yield item


class Opening(Generic[Opened]):
    """Something that is opened on a thread. Await it, or use it in `async with`."""

    def __init__(self, open_it: Callable[[], Opened]) -> None:
        self._open_it = open_it

    async def __aenter__(self) -> Opened:
        self._opened = await asyncio.to_thread(self._open_it)
        return self._opened

    async def __aexit__(self, *details: Any) -> None:
        await self._opened.__aexit__(*details)

    def __await__(self) -> Generator[Any, None, Opened]:
        return self.__aenter__().__await__()


class Feed(Generic[T]):
    """An async iterator that waits for what is not written yet. Cancelling a wait loses no item."""

    def __init__(self, blocking: subscriptions.Feed[T]) -> None:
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
        while (item := self._blocking.take()) is None:
            if self._blocking.is_stopped:
                raise StopAsyncIteration
            await on_own_thread(self._blocking.fetch)
        return item


class Follower(Feed[subscriptions.Chunk]):
    """A feed of one reply's chunks. Once it has ended, `state` says how."""

    @property
    def state(self) -> ReplyState | None:
        return cast(subscriptions.ReplyFeed, self._blocking).state


class _BlockingReplyWriter(Protocol):
    """What the reply writers of a memory and of a client have in common."""

    @property
    def text(self) -> str: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...


class ReplyTwin(HandleTwin[Writer]):
    """The base of the async reply writers. Leaving `async with` finishes the reply."""

    @property
    def text(self) -> str:
        return self._blocking.text

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await asyncio.to_thread(self._blocking.__exit__, kind, error, traceback)


class ReplyWriter(ReplyTwin[reply_writer.ReplyWriter]):
    """Writes one streamed reply, for asyncio."""

    async def write(self, text: str) -> None:
        self._blocking.write(text)

    flush = offload(reply_writer.ReplyWriter.flush)
    finish = offload(reply_writer.ReplyWriter.finish)
    cancel = offload(reply_writer.ReplyWriter.cancel)


class Conversation(HandleTwin[conversation_handle.Conversation]):
    """`deedlog.Conversation` for asyncio."""

    async def append(
        self,
        message: AnyMessage | message_input.Item,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store one message. If the task is cancelled meanwhile it may still be stored, so give a key."""
        chat_writer, checked = (
            conversation_handle.conversation_writer_of(self._blocking),
            (message_input.checked(message, time, "message"),),
        )
        done = chat_writer.has_begun and await async_commit.commit(
            chat_writer.writer(), chat_writer.stage(checked, key, expected_version)
        )
        return done or await asyncio.to_thread(chat_writer.add, checked, key, expected_version)

    async def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        return Conversation(await asyncio.to_thread(self._blocking.fork, id, at=at))

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = reply_writer.FLUSH_EVERY,
        abandon_after: timedelta = reply_writer.ABANDON_AFTER,
    ) -> Opening[ReplyWriter]:
        """Await it, or use it in `async with`."""
        options: dict[str, Any] = {"role": role, "flush_every": flush_every, "abandon_after": abandon_after}
        return Opening(lambda: ReplyWriter(self._blocking.stream(id, **options)))

    def follow(self, id: str, *, after: int = 0) -> Follower:
        return Follower(self._blocking.follow(id, after=after))

    page = offload(conversation_handle.Conversation.page)
    tree = offload(conversation_handle.Conversation.tree)
    compare = offload(conversation_handle.Conversation.compare)
    reply = offload(conversation_handle.Conversation.reply)
    cancel_reply = offload(conversation_handle.Conversation.cancel_reply)
    context = offload(conversation_handle.Conversation.context)
    contexts = offload(conversation_handle.Conversation.contexts)
    supplied = offload(conversation_handle.Conversation.supplied)
    pin = offload(conversation_handle.Conversation.pin)
    unpin = offload(conversation_handle.Conversation.unpin)
    correct = offload(conversation_handle.Conversation.correct)
    summarize = offload(conversation_handle.Conversation.summarize)
    extend = offload(conversation_handle.Conversation.extend)
    describe = offload(conversation_handle.Conversation.describe)
    close = offload(conversation_handle.Conversation.close)
    messages = offload(conversation_handle.Conversation.messages)
    metadata = offload(conversation_handle.Conversation.metadata)
    tool_calls = offload(conversation_handle.Conversation.tool_calls)
    timeline = offload(conversation_handle.Conversation.timeline)
    state = offload(conversation_handle.Conversation.state)
    version = offload(conversation_handle.Conversation.version)


class Run(HandleTwin[run_handle.Run]):
    """`deedlog.Run` for asyncio."""

    call = offload(run_handle.Run.call, calls_users_code=True)
    perform = offload(run_handle.Run.perform, calls_users_code=True)
    undo = offload(run_handle.Run.undo, calls_users_code=True)
    withdraw = offload(run_handle.Run.withdraw)
    step = offload(run_handle.Run.step, calls_users_code=True)
    resume = offload(run_handle.Run.resume)
    checkpoint = offload(run_handle.Run.checkpoint)
    lease = offload(run_handle.Run.lease)
    release = offload(run_handle.Run.release)
    complete = offload(run_handle.Run.complete)
    fail = offload(run_handle.Run.fail)
    cancel = offload(run_handle.Run.cancel)
    state = offload(run_handle.Run.state)
    last_checkpoint = offload(run_handle.Run.last_checkpoint)
    result = offload(run_handle.Run.result)
    steps = offload(run_handle.Run.steps)
    effects = offload(run_handle.Run.effects)
    timeline = offload(run_handle.Run.timeline)


class Record(HandleTwin[view_handles.Record]):
    """A business record for asyncio."""

    state = offload(view_handles.Record.state)
    timeline = offload(view_handles.Record.timeline)


class StoredView(Twin[view_handles.StoredView]):
    """A view for asyncio."""

    @property
    def name(self) -> str:
        return self._blocking.name

    get = offload(view_handles.StoredView.get)
    rows = offload(view_handles.StoredView.rows)
    digest = offload(view_handles.StoredView.digest)


class Memory(Twin[Blocking]):
    """`deedlog.Memory` for asyncio. Getting a handle is no coroutine; reading and writing are."""

    def __init__(self, blocking: Blocking) -> None:
        self._runtime = runtime_of(blocking)
        self.tenant = blocking.tenant
        super().__init__(blocking)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._runtime.may_write:
            await async_commit.finish(self._runtime.writer)
        await asyncio.to_thread(self._blocking.close)

    @property
    def head(self) -> int:
        """The newest sequence number. This one small read blocks; `position` does not."""
        return self._blocking.head

    def at(self, offset: int | datetime) -> "Memory":
        """A read-only memory as it was then. The offset is checked by the first read."""
        return Memory(Blocking(self._runtime.at(offset)))

    def conversation(self, id: str, *, user: str | None = None) -> Conversation:
        return Conversation(self._blocking.conversation(id, user=user))

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> Run:
        return Run(self._blocking.run(id, conversation=conversation, user=user))

    async def start(
        self,
        workflow: Workflow | str,
        id: str,
        /,
        *,
        user: str | None = None,
        conversation: str | None = None,
        **arguments: Any,
    ) -> Run:
        """Record a run for a worker to carry out, and give its handle."""
        options = {"user": user, "conversation": conversation, **arguments}
        return Run(await asyncio.to_thread(lambda: self._blocking.start(workflow, id, **options)))

    def record(self, id: str) -> Record:
        return Record(self._blocking.record(id))

    def view(self, name: str) -> StoredView:
        return StoredView(self._blocking.view(name))

    def subscribe(self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]) -> Feed[Event]:
        return Feed(self._blocking.subscribe(after=after, epoch=epoch, **filters))

    def events(self, *, after: int = 0, last: int | None = None, **filters: Unpack[Filters]) -> AsyncIterator[Event]:
        return iterate(lambda: self._blocking.events(after=after, last=last, **filters))

    position = offload(Blocking.position)
    effect = offload(Blocking.effect)
    approval = offload(Blocking.approval)
    conversations = offload(Blocking.conversations)
    runs = offload(Blocking.runs)
    effects = offload(Blocking.effects)
    observed = offload(Blocking.observed)
    records = offload(Blocking.records)
    approvals = offload(Blocking.approvals)
    replies = offload(Blocking.replies)
    page_conversations = offload(Blocking.page_conversations)
    page_runs = offload(Blocking.page_runs)
    page_effects = offload(Blocking.page_effects)
    page_approvals = offload(Blocking.page_approvals)
    page_records = offload(Blocking.page_records)
    page_events = offload(Blocking.page_events)
    why = offload(Blocking.why, calls_users_code=True)
    counts = offload(Blocking.counts)
    usage = offload(Blocking.usage)
    digests = offload(Blocking.digests)
    changes = offload(Blocking.changes)
    verify = offload(Blocking.verify)
    sign_head = offload(Blocking.sign_head)
    evidence = offload(Blocking.evidence)
    approve = offload(Blocking.approve)
    deny = offload(Blocking.deny)
    revoke = offload(Blocking.revoke)
    settle = offload(Blocking.settle)
    add_receipt = offload(Blocking.add_receipt)
    pause = offload(Blocking.pause)
    unpause = offload(Blocking.unpause)
    pauses = offload(Blocking.pauses)
    caps = offload(Blocking.caps)
    rotate_key = offload(Blocking.rotate_key)
    reconcile = offload(Blocking.reconcile, calls_users_code=True)
    last_report = offload(Blocking.last_report)
    acknowledge = offload(Blocking.acknowledge)
    rebuild = offload(Blocking.rebuild)
    release = offload(Blocking.release)
    rollbacks = offload(Blocking.rollbacks)
    retire_witness = offload(Blocking.retire_witness)
    backup = offload(Blocking.backup)
    archive = offload(Blocking.archive)
    unarchive = offload(Blocking.unarchive)
    hold = offload(Blocking.hold)
    lift_hold = offload(Blocking.lift_hold)
    holds = offload(Blocking.holds)
    forget = offload(Blocking.forget)
    finish_erasures = offload(Blocking.finish_erasures)
    guards = offload(Blocking.guards)
    doctor = offload(Blocking.doctor)
    remember = offload(Blocking.remember)
    retract = offload(Blocking.retract)
    recall = offload(Blocking.recall)
    facts = offload(Blocking.facts)
    extract = offload(Blocking.extract, calls_users_code=True)
    index = offload(Blocking.index)
    notes = offload(Blocking.notes)
    export_notes = offload(Blocking.export_notes)


def open(
    store: Location,
    tenant: str = DEFAULT_TENANT,
    *,
    views: Iterable[View] = (),
    read_only: bool = False,
    create: bool = True,
    clock: Callable[[], datetime] | None = None,
    witness: Location | None = None,
    archives: Iterable[TargetLocation] = (),
    secrets: Secrets | Action | None = None,
    recall: Recall | None = None,
) -> Opening[Memory]:
    """As `deedlog.open`.

    Await each call, except those that only give a handle. `events`, `subscribe` and `follow` are async iterators, and
    `stream` is used in `async with`. `mem.head` is the one read that blocks, so use `await mem.position()` instead.
    """
    return Opening(
        lambda: Memory(
            memory.open(
                store,
                tenant,
                views=views,
                read_only=read_only,
                create=create,
                clock=clock,
                witness=witness,
                archives=archives,
                secrets=secrets,
                recall=recall,
            )
        )
    )
