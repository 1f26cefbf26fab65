"""The methods of `Memory` that list conversations, runs, effects and the like. They work the same at any offset."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any, Unpack

from msgspec.structs import replace

from deedlog.events.limits import check_choices, check_count, check_name
from deedlog.memory.runtime import Runtime
from deedlog.projections.built_in_listings import (
    APPROVAL_LIST,
    CONVERSATION_LIST,
    EFFECT_LIST,
    OBSERVED_LIST,
    RECORD_LIST,
    REPLY_LIST,
    RUN_LIST,
)
from deedlog.projections.conversation_state import ConversationState, ObservedCalls, ReplyState
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.listing import Item, Listing
from deedlog.projections.record_state import RecordState
from deedlog.projections.run_state import RunState
from deedlog.replay import streams
from deedlog.replay.list_queries import Query
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Progress
from deedlog.replay.stored_views import BUILT_IN

Statuses = str | Iterable[str] | None

_COUNTED = (CONVERSATION_LIST, REPLY_LIST, RUN_LIST, EFFECT_LIST, OBSERVED_LIST, RECORD_LIST)


class ListMethods:
    """The part of `Memory` that lists the rows of the built-in views. An item must pass every filter that is given."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def approval(self, approval_id: str) -> Approval:
        """One request for approval, with its arguments and any decision."""
        reader = self._runtime.reader
        state, _ = streams.effect(reader, streams.key_of_approval(reader, approval_id)).require()
        approval = next(each for each in state.approvals if each.id == approval_id)
        may_lapse = approval.expires_at is not None and reader.is_live
        return replace(approval, status=state.standing_of(approval, reader.now())) if may_lapse else approval

    def conversations(
        self,
        status: Statuses = None,
        *,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[ConversationState]:
        """A summary of each conversation, oldest first. `since` and `until` apply to when it began."""
        query = _query(CONVERSATION_LIST, status, since, until, user=user)
        return self._list(CONVERSATION_LIST, query, limit)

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
        """A page of conversations, in the order that they began. With `total`, it counts those of all pages.

        An item must pass every filter, and `until` is exclusive. Several filters may read as many items as the rarest
        of them has. A filter by time reads the parts of the log that overlap the period, which are wide if old
        conversations were imported out of order. A total by status, time and tool comes from stored counts, and any
        other reads the items that it counts.
        """
        query = _query(CONVERSATION_LIST, status, since, until, user=user)
        return self._runtime.lists.page(CONVERSATION_LIST, query, total, **where)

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
        """The state of each run, oldest first."""
        query = _query(RUN_LIST, status, since, until, user=user, conversation=conversation)
        return self._list(RUN_LIST, query, limit)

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
        """A page of runs, as in `page_conversations`."""
        query = _query(RUN_LIST, status, since, until, user=user, conversation=conversation)
        return self._runtime.lists.page(RUN_LIST, query, total, **where)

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
        """The state of each effect, in the order that they were first asked for."""
        query = _query(EFFECT_LIST, status, since, until, user=user, conversation=conversation, run=run, tool=tool)
        return self._list(EFFECT_LIST, query, limit)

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
        """A page of effects, as in `page_conversations`."""
        query = _query(EFFECT_LIST, status, since, until, user=user, conversation=conversation, run=run, tool=tool)
        return self._runtime.lists.page(EFFECT_LIST, query, total, **where)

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
        """The approvals that wait for a decision, or those of another status. None gives all.

        One that has lapsed is listed as expired at once, even before that is recorded.
        """
        query = _query(
            APPROVAL_LIST, status, since, until, user=user, conversation=conversation, tool=tool, approver=approver
        )
        return self._list(APPROVAL_LIST, query, limit)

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
        """A page of approvals, as in `page_conversations`. `approver` is anyone who has answered one."""
        query = _query(
            APPROVAL_LIST, status, since, until, user=user, conversation=conversation, tool=tool, approver=approver
        )
        return self._runtime.lists.page(APPROVAL_LIST, query, total, **where)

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
        """The state of each business record, oldest first. It is found by any of its effects."""
        query = _query(RECORD_LIST, status, since, until, user=user, conversation=conversation, tool=tool)
        return self._list(RECORD_LIST, query, limit)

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
        """A page of business records, as in `page_conversations`."""
        query = _query(RECORD_LIST, status, since, until, user=user, conversation=conversation, tool=tool)
        return self._runtime.lists.page(RECORD_LIST, query, total, **where)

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
        """Streamed replies, without their text."""
        query = _query(REPLY_LIST, status, since, until, user=user, conversation=conversation)
        return self._list(REPLY_LIST, query, limit)

    def observed(self, *, limit: int | None = None) -> list[ObservedCalls]:
        """The conversations whose messages hold tool calls."""
        return self._list(OBSERVED_LIST, Query(), limit)

    def counts(self, *, progress: Progress | None = None) -> dict[str, dict[str, int]]:
        """For each table of each view, the number of rows of each status."""
        runtime = self._runtime
        runtime.lists.catch_up(progress)
        counts = {listing.name: runtime.lists.count_by_status(listing, Query()) for listing in _COUNTED}
        for view in runtime.projections[len(BUILT_IN) :]:
            runtime.views.catch_up([view], progress)
            counts[view.name] = runtime.views.count(view, view.tables[0])
        return counts

    def digests(self) -> dict[str, str]:
        """A hash of each view's rows, equal for equal rows on any store."""
        views = self._runtime.views
        views.catch_up(views.projections)
        return {projection.name: views.digest(projection) for projection in views.projections}

    def _list(self, listing: Listing[Item], query: Query, limit: int | None) -> list[Item]:
        if limit is None:
            return [item for _, item in self._runtime.lists.walk(listing, query)]
        found = self._runtime.lists.walk(listing, query, first_page=check_count(limit, "limit"))
        return [item for _, item in islice(found, limit)]


def _query(
    listing: Listing[Any], status: Statuses, since: datetime | None, until: datetime | None, **lookups: str | None
) -> Query:
    named = {lookup: [check_name(name, lookup)] for lookup, name in lookups.items() if name is not None}
    statuses = check_choices(status, f"status of {listing.name}", listing.statuses)
    return Query([] if len(statuses) == len(listing.statuses) else statuses, named, Period(since, until))
