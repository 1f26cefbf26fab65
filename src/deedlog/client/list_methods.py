"""The client's lists of conversations, replies, runs, effects, approvals and records."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar, Unpack

from deedlog.aio import Twin, offload
from deedlog.client.transport import Transport
from deedlog.events.limits import check_choices
from deedlog.projections import approval_state
from deedlog.projections.approval_state import Approval
from deedlog.projections.conversation_state import ConversationState, ReplyState
from deedlog.projections.effect_state import EffectState
from deedlog.projections.record_state import RecordState
from deedlog.projections.run_state import RunState
from deedlog.replay.paging import Page, Paging
from deedlog.service import operations

Statuses = str | Iterable[str] | None


class ListMethods:
    """The methods of `Client` that list items, with the filters of `deedlog.Memory`.

    A token that is bound to a user gets only that user's items, and no records or replies.
    """

    _transport: Transport

    def conversations(
        self,
        status: Statuses = None,
        *,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[ConversationState]:
        query = _query(status, user=user, since=since, until=until)
        return self._transport.collect(operations.LIST_CONVERSATIONS, query, limit)

    def page_conversations(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        total: bool = False,
        **where: Unpack[Paging],
    ) -> Page[ConversationState]:
        query = _query(status, user=user, since=since, until=until)
        return self._transport.call(operations.LIST_CONVERSATIONS, query={**query, "total": total, **where})

    def runs(
        self,
        status: Statuses = None,
        *,
        user: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[RunState]:
        query = _query(status, user=user, conversation=conversation, since=since, until=until)
        return self._transport.collect(operations.LIST_RUNS, query, limit)

    def page_runs(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        total: bool = False,
        **where: Unpack[Paging],
    ) -> Page[RunState]:
        query = _query(status, user=user, conversation=conversation, since=since, until=until)
        return self._transport.call(operations.LIST_RUNS, query={**query, "total": total, **where})

    def effects(
        self,
        status: Statuses = None,
        *,
        user: str | None = None,
        conversation: str | None = None,
        run: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[EffectState]:
        query = _query(status, user=user, conversation=conversation, run=run, tool=tool, since=since, until=until)
        return self._transport.collect(operations.LIST_EFFECTS, query, limit)

    def page_effects(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        conversation: str | None = None,
        run: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        total: bool = False,
        **where: Unpack[Paging],
    ) -> Page[EffectState]:
        query = _query(status, user=user, conversation=conversation, run=run, tool=tool, since=since, until=until)
        return self._transport.call(operations.LIST_EFFECTS, query={**query, "total": total, **where})

    def approvals(
        self,
        status: Statuses = "waiting",
        *,
        user: str | None = None,
        conversation: str | None = None,
        tool: str | None = None,
        approver: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[Approval]:
        query = _query(
            _every_status(status),
            user=user,
            conversation=conversation,
            tool=tool,
            approver=approver,
            since=since,
            until=until,
        )
        return self._transport.collect(operations.LIST_APPROVALS, query, limit)

    def page_approvals(
        self,
        *,
        status: Statuses = "waiting",
        user: str | None = None,
        conversation: str | None = None,
        tool: str | None = None,
        approver: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        total: bool = False,
        **where: Unpack[Paging],
    ) -> Page[Approval]:
        query = _query(
            _every_status(status),
            user=user,
            conversation=conversation,
            tool=tool,
            approver=approver,
            since=since,
            until=until,
        )
        return self._transport.call(operations.LIST_APPROVALS, query={**query, "total": total, **where})

    def records(
        self,
        status: Statuses = None,
        *,
        user: str | None = None,
        conversation: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[RecordState]:
        query = _query(status, user=user, conversation=conversation, tool=tool, since=since, until=until)
        return self._transport.collect(operations.PAGE_RECORDS, query, limit)

    def page_records(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        conversation: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        total: bool = False,
        **where: Unpack[Paging],
    ) -> Page[RecordState]:
        query = _query(status, user=user, conversation=conversation, tool=tool, since=since, until=until)
        return self._transport.call(operations.PAGE_RECORDS, query={**query, "total": total, **where})

    def replies(
        self,
        status: Statuses = None,
        *,
        user: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[ReplyState]:
        query = _query(status, user=user, conversation=conversation, since=since, until=until)
        return self._transport.call(operations.LIST_REPLIES, query={**query, "limit": limit})


def _query(status: Statuses, **filters: Any) -> dict[str, Any]:
    return {"status": check_choices(status, "status"), **filters}


def _every_status(status: Statuses) -> Statuses:
    """To the service, no status means the approvals that wait."""
    return check_choices(status, "status") or approval_state.STATUSES


Blocking = TypeVar("Blocking", bound=ListMethods)


class AsyncListMethods(Twin[Blocking]):
    """`ListMethods` for asyncio."""

    conversations = offload(ListMethods.conversations)
    page_conversations = offload(ListMethods.page_conversations)
    runs = offload(ListMethods.runs)
    page_runs = offload(ListMethods.page_runs)
    effects = offload(ListMethods.effects)
    page_effects = offload(ListMethods.page_effects)
    approvals = offload(ListMethods.approvals)
    page_approvals = offload(ListMethods.page_approvals)
    records = offload(ListMethods.records)
    page_records = offload(ListMethods.page_records)
    replies = offload(ListMethods.replies)
