import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import datetime
from itertools import islice
from typing import Self, Unpack

from deedlog.aio import batcher
from deedlog.aio.feeds import Feed
from deedlog.aio.handles import Conversation, Record, Run, StoredView
from deedlog.aio.offload import Opening, Twin, offload
from deedlog.archives.shelves import TargetLocation
from deedlog.events.event import Event
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.masking.policy import Action, Secrets
from deedlog.memory import opening
from deedlog.memory.memory import Memory as Blocking
from deedlog.memory.selection import Filters
from deedlog.projections.custom import View
from deedlog.recall.settings import Recall
from deedlog.stores.opening import Location

_EVENTS_PER_HOP = 256


class Memory(Twin[Blocking]):
    """`deedlog.Memory` for asyncio. Getting a handle is no coroutine; reading and writing are."""

    def __init__(self, blocking: Blocking) -> None:
        self.tenant = blocking.tenant
        self._blocking = blocking

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._blocking._parts.may_write:
            await batcher.finish(self._blocking._parts.writer)
        await asyncio.to_thread(self._blocking.close)

    @property
    def head(self) -> int:
        """The newest sequence number. This one small read blocks; `position` does not."""
        return self._blocking.head

    def at(self, offset: int | datetime) -> "Memory":
        """A read-only memory as it was then. The offset is checked by the first read."""
        return Memory(Blocking(self._blocking._parts.at(offset)))

    def conversation(self, id: str, *, user: str | None = None) -> Conversation:
        return Conversation(self._blocking.conversation(id, user=user))

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> Run:
        return Run(self._blocking.run(id, conversation=conversation, user=user))

    def record(self, id: str) -> Record:
        return Record(self._blocking.record(id))

    def view(self, name: str) -> StoredView:
        return StoredView(self._blocking.view(name))

    def subscribe(self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]) -> Feed[Event]:
        return Feed(self._blocking.subscribe(after=after, epoch=epoch, **filters))

    async def events(
        self, *, after: int = 0, last: int | None = None, **filters: Unpack[Filters]
    ) -> AsyncIterator[Event]:
        found = await asyncio.to_thread(lambda: self._blocking.events(after=after, last=last, **filters))
        while page := await asyncio.to_thread(lambda: list(islice(found, _EVENTS_PER_HOP))):
            for event in page:
                yield event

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
    page_events = offload(Blocking.page_events)
    why = offload(Blocking.why, calls_users_code=True)
    counts = offload(Blocking.counts)
    digests = offload(Blocking.digests)
    changes = offload(Blocking.changes)
    verify = offload(Blocking.verify)
    sign_head = offload(Blocking.sign_head)
    evidence = offload(Blocking.evidence)
    approve = offload(Blocking.approve)
    deny = offload(Blocking.deny)
    revoke = offload(Blocking.revoke)
    settle = offload(Blocking.settle)
    rotate_key = offload(Blocking.rotate_key)
    reconcile = offload(Blocking.reconcile, calls_users_code=True)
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
    """As `deedlog.open`."""
    return Opening(
        lambda: Memory(
            opening.open(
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
