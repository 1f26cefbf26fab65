"""`Client`, which is a memory behind `deedlog serve`, and `AsyncClient`, its twin for asyncio."""

import asyncio
import copy
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, Self, TypeVar, Unpack

from deedlog import aio
from deedlog.aio import offload
from deedlog.client.administration import AdministrationMethods, AsyncAdministrationMethods
from deedlog.client.conversation_handle import AsyncConversation, Conversation
from deedlog.client.list_methods import AsyncListMethods, ListMethods
from deedlog.client.run_handle import AsyncRun, Run, found_receipt
from deedlog.client.transport import PAGE_ITEMS, Feed, Transport
from deedlog.effects.spending import CapUse
from deedlog.effects.workflow import Workflow, submission_of
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events import values
from deedlog.events.clock import check_span, in_utc
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_choices
from deedlog.events.provider import Receipt, checked_receipt
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.fact_state import Fact
from deedlog.projections.switch_state import Pause
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.results import Recalled
from deedlog.replay.event_filters import Filters
from deedlog.replay.paging import Page, Paging
from deedlog.service import operations, requests
from deedlog.service.responses import Identity, LoggedEvent

AnyClient = TypeVar("AnyClient", bound="Client")

_TIMEOUT, _RETRY_FOR = timedelta(seconds=60), timedelta(seconds=30)


class Client(ListMethods, AdministrationMethods):
    """A memory behind `deedlog serve`, with the methods of `deedlog.Memory`. Share it freely between threads.

    `token` is DEEDLOG_TOKEN by default, and decisions are recorded under its name. A request that is cut off, or
    told to come back later, is retried for `retry_for`, and a write keeps one key through all of its tries.

    Events' bodies and views' rows come as plain JSON. The client follows no redirect, and takes no proxy from the
    environment.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: timedelta = _TIMEOUT,
        retry_for: timedelta = _RETRY_FOR,
    ) -> None:
        if not (secret := token or os.environ.get("DEEDLOG_TOKEN")):
            raise InvalidInput("The service takes no request without a token. Give one, or set DEEDLOG_TOKEN.")
        self._transport = Transport(url, secret, check_span(timeout, "timeout"), check_span(retry_for, "retry_for"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def identity(self) -> Identity:
        """Whose the token is, and the head of its tenant's log."""
        return self._transport.call(operations.GET_IDENTITY)

    @cached_property
    def tenant(self) -> str:
        return self.identity().tenant

    @property
    def head(self) -> int:
        return self.identity().head if self._transport.offset is None else self._transport.offset

    def position(self) -> tuple[int, str]:
        head = self._transport.call(operations.GET_POSITION)
        return head.seq, head.link

    def at(self, offset: int | datetime) -> Self:
        """A read-only client that sees the log as it was at a sequence number or a time."""
        return _at(self, self._transport.seq_of(offset))

    def conversation(self, id: str, *, user: str | None = None) -> Conversation:
        return Conversation(self._transport, id, user)

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> Run:
        return Run(self._transport, lambda: self.tenant, id, requests.InRun(conversation=conversation, user=user))

    def effect(self, key: str) -> EffectState | None:
        return self._transport.find(operations.GET_EFFECT, key)

    def approval(self, approval_id: str) -> Approval:
        return self._transport.call(operations.GET_APPROVAL, approval_id)

    def start(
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
        name, checked = submission_of(workflow, arguments, user=user, conversation=conversation)
        body = requests.Submit(workflow=name, arguments=checked, user=user, conversation=conversation)
        self._transport.call(operations.SUBMIT_RUN, id, body=body)
        return self.run(id, conversation=conversation, user=user)

    def approve(
        self, approval_id: str, *, reason: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Approval:
        """It is recorded under the token's name."""
        body = requests.Approve(reason=reason, arguments=values.snapshot(dict(arguments or {}), "arguments"))
        return self._transport.call(operations.APPROVE, approval_id, body=body)

    def deny(self, approval_id: str, *, reason: str | None = None) -> Approval:
        return self._transport.call(operations.DENY, approval_id, body=requests.Remark(reason=reason))

    def revoke(self, approval_id: str, *, reason: str | None = None) -> Approval:
        return self._transport.call(operations.REVOKE, approval_id, body=requests.Remark(reason=reason))

    def settle(
        self, key: str, *, performed: bool, reason: str, result: Any = None, attempt: int | None = None
    ) -> EffectState:
        values.check(result, "result")
        body = requests.Settle(performed=performed, reason=reason, result=result, attempt=attempt)
        return self._transport.call(operations.SETTLE_EFFECT, key, body=body)

    def add_receipt(self, receipt: Receipt) -> EffectState:
        return self._transport.call(operations.ADD_RECEIPT, receipt.key, body=found_receipt(checked_receipt(receipt)))

    def pause(self, *, tool: str | None = None, provider: str | None = None, reason: str | None = None) -> list[Pause]:
        return self._transport.call(operations.PAUSE, body=requests.Switch(tool=tool, provider=provider, reason=reason))

    def unpause(
        self, *, tool: str | None = None, provider: str | None = None, reason: str | None = None
    ) -> list[Pause]:
        body = requests.Switch(tool=tool, provider=provider, reason=reason)
        return self._transport.call(operations.UNPAUSE, body=body)

    def caps(self, *, user: str | None = None, limit: int | None = None) -> list[CapUse]:
        return self._transport.call(operations.LIST_CAPS, query={"user": user, "limit": limit})

    def pauses(self) -> list[Pause]:
        return self._transport.call(operations.LIST_PAUSES)

    def release(self, key: str | None = None, *, reason: str) -> None:
        """After a rollback, let a held effect go ahead. Without `key`, all those that no witness saw start."""
        if key is None:
            self._transport.call(operations.RELEASE_EFFECTS, body=requests.Justify(reason=reason))
        else:
            self._transport.call(operations.RELEASE_EFFECT, key, body=requests.Justify(reason=reason))

    def remember(
        self,
        text: str,
        *,
        user: str | None = None,
        topic: str | None = None,
        kind: Literal["fact", "preference", "ruled_out"] = "fact",
        importance: float | None = None,
        sources: int | Iterable[int] = (),
        conversation: str | None = None,
        since: datetime | None = None,
        expires: datetime | None = None,
        replaces: int | Iterable[int] = (),
        key: str | None = None,
    ) -> Remembered:
        values.check(importance, "importance")
        body = requests.Remember(
            text=text,
            user=user,
            topic=topic,
            kind=kind,
            importance=importance,
            sources=_several(sources),
            conversation=conversation,
            since=since and in_utc(since),
            expires=expires and in_utc(expires),
            replaces=_several(replaces),
        )
        return self._transport.call(operations.REMEMBER, body=body, key=key)

    def retract(self, seq: int, *, user: str | None = None) -> Fact:
        return self._transport.call(operations.RETRACT_FACT, seq, query={"user": user})

    def facts(
        self, *, user: str | None = None, topic: str | None = None, on: datetime | None = None, history: bool = False
    ) -> list[Fact]:
        query = {"user": user, "topic": topic, "on": on, "history": history}
        return self._transport.call(operations.LIST_FACTS, query=query)

    def notes(self, *, user: str | None = None) -> dict[str, str]:
        return self._transport.call(operations.GET_NOTES, query={"user": user})

    def extract(self, conversation: str) -> list[Remembered]:
        """Record the facts that the server's extractor finds in a conversation."""
        return self._transport.call(operations.EXTRACT_FACTS, conversation)

    def recall(
        self,
        query: str,
        *,
        user: str | None = None,
        conversation: str | None = None,
        all_users: bool = False,
        limit: int = 10,
        on: datetime | None = None,
        history: bool = False,
        after: str | None = None,
    ) -> Recalled:
        body = requests.Search(
            query=query,
            user=user,
            conversation=conversation,
            all_users=all_users,
            limit=limit,
            on=on and in_utc(on),
            history=history,
            at=self._transport.offset,
            after=after,
        )
        return self._transport.call(operations.RECALL, body=body)

    def forget(
        self,
        *,
        user: str | None = None,
        conversation: str | None = None,
        seq: int | None = None,
        older_than: timedelta | None = None,
        keep_effects: bool | None = None,
        reason: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        override_hold: bool = False,
    ) -> ErasureReceipt:
        body = requests.Forget(
            user=user,
            conversation=conversation,
            seq=seq,
            older_than=None if older_than is None else min(check_span(older_than, "older_than").total_seconds(), 1e13),
            keep_effects=keep_effects,
            reason=reason,
            dry_run=dry_run,
            override_hold=override_hold,
        )
        return self._transport.call(operations.FORGET, body=body, key=key)

    def page_events(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        after: str | None = None,
        before: str | None = None,
        from_end: bool = False,
        **filters: Unpack[Filters],
    ) -> Page[LoggedEvent]:
        where = Paging(limit=limit, after=after, before=before, from_end=from_end)
        return self._transport.call(operations.LIST_EVENTS, query={"since": since, "until": until, **where, **filters})

    def events(self, *, after: int = 0, last: int | None = None, **filters: Unpack[Filters]) -> Iterator[LoggedEvent]:
        """The events that pass every filter, oldest first, up to the head as it is when the first is read."""
        query = {**filters, "types": check_choices(filters.get("types"), "type"), "limit": PAGE_ITEMS, "at": self.head}
        while True:
            yield from (page := self._transport.call(operations.READ_LOG, query=query | {"after": after, "last": last}))
            if len(page) < PAGE_ITEMS:
                return
            after, last = page[-1].seq, None

    def subscribe(self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]) -> Feed[LoggedEvent]:
        """Every event after a sequence number, once and in order, live, also across restarts of the service.

        When resuming, give the `epoch` of the event `after`. If a restore has lost that event, it raises InvalidCursor.
        """
        return self._transport.follow(operations.FOLLOW_EVENTS, query={"after": after, "epoch": epoch, **filters})


class AsyncClient(AsyncListMethods[Client], AsyncAdministrationMethods[Client]):
    """`Client` for asyncio. Getting a handle is no coroutine; reading and writing are."""

    def __init__(
        self, url: str, token: str | None = None, *, timeout: timedelta = _TIMEOUT, retry_for: timedelta = _RETRY_FOR
    ) -> None:
        super().__init__(Client(url, token, timeout=timeout, retry_for=retry_for))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def tenant(self) -> str:
        """The first use blocks for one request; `identity` does not."""
        return self._blocking.tenant

    @property
    def head(self) -> int:
        """This blocks for one request; `position` does not."""
        return self._blocking.head

    def at(self, offset: int | datetime) -> Self:
        """A read-only client that sees the log as it was then. The offset is checked by the first read."""
        vars(past := copy.copy(self))["_blocking"] = _at(self._blocking, offset)
        return past

    def conversation(self, id: str, *, user: str | None = None) -> AsyncConversation:
        return AsyncConversation(self._blocking.conversation(id, user=user))

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> AsyncRun:
        return AsyncRun(self._blocking.run(id, conversation=conversation, user=user))

    async def start(
        self,
        workflow: Workflow | str,
        id: str,
        /,
        *,
        user: str | None = None,
        conversation: str | None = None,
        **arguments: Any,
    ) -> AsyncRun:
        options = {"user": user, "conversation": conversation, **arguments}
        return AsyncRun(await asyncio.to_thread(lambda: self._blocking.start(workflow, id, **options)))

    def events(
        self, *, after: int = 0, last: int | None = None, **filters: Unpack[Filters]
    ) -> AsyncIterator[LoggedEvent]:
        return aio.iterate(lambda: self._blocking.events(after=after, last=last, **filters))

    def subscribe(
        self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]
    ) -> aio.Feed[LoggedEvent]:
        return aio.Feed(self._blocking.subscribe(after=after, epoch=epoch, **filters))

    close = offload(Client.close)
    identity = offload(Client.identity)
    position = offload(Client.position)
    effect = offload(Client.effect)
    approval = offload(Client.approval)
    approve = offload(Client.approve)
    deny = offload(Client.deny)
    revoke = offload(Client.revoke)
    settle = offload(Client.settle)
    add_receipt = offload(Client.add_receipt)
    pause = offload(Client.pause)
    unpause = offload(Client.unpause)
    pauses = offload(Client.pauses)
    caps = offload(Client.caps)
    release = offload(Client.release)
    remember = offload(Client.remember)
    retract = offload(Client.retract)
    facts = offload(Client.facts)
    notes = offload(Client.notes)
    extract = offload(Client.extract)
    recall = offload(Client.recall)
    forget = offload(Client.forget)
    page_events = offload(Client.page_events)


def _at(client: AnyClient, offset: int | datetime) -> AnyClient:
    fields = vars(past := copy.copy(client))
    fields["_transport"] = fields["_transport"].at(offset)
    return past


def _several(given: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,)
