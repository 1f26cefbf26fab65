"""The part of a memory that lists the rows of the built-in views."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Unpack

from msgspec.structs import replace

from deedlog.events.limits import check_choices, check_count
from deedlog.memory.parts import Parts
from deedlog.projections.business import BUSINESS_VIEW, RECORDS, RecordState
from deedlog.projections.conversation import CONVERSATION_VIEW, CONVERSATIONS, ConversationState
from deedlog.projections.effect import EFFECTS, PENDING, Approval, EffectState
from deedlog.projections.execution import EXECUTION_VIEW
from deedlog.projections.observed import OBSERVED, ObservedCalls
from deedlog.projections.projection import Projection, State, Table
from deedlog.projections.reply import REPLIES, ReplyState
from deedlog.projections.run import RUNS, RunState
from deedlog.replay import replies, row_pages, streams
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import Progress

Statuses = str | Iterable[str] | None

_STATUSES = {
    "conversations": ("open", "closed"),
    "runs": ("running", "completed", "failed", "cancelled"),
    "effects": (*PENDING, "succeeded", "failed", "denied", "expired"),
    "records": ("pending", "settled"),
    "replies": ("streaming", "completed", "cancelled", "abandoned"),
    "observed": ("observed",),
    "approvals": ("waiting", "granted", "denied", "expired"),
}


class Listings:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def approval(self, approval_id: str) -> Approval:
        """One request for approval, with its arguments and any decision."""
        state, _ = streams.effect(
            self._parts.reader, streams.key_of_approval(self._parts.reader, approval_id)
        ).require()
        return next(approval for approval in self._approvals_of(state) if approval.id == approval_id)

    def conversations(self, status: Statuses = None, *, limit: int | None = None) -> list[ConversationState]:
        """Their summaries, oldest first."""
        return self._list(CONVERSATION_VIEW, CONVERSATIONS, status, limit)

    def runs(self, status: Statuses = None, *, limit: int | None = None) -> list[RunState]:
        """Their states, oldest first."""
        return self._list(EXECUTION_VIEW, RUNS, status, limit)

    def effects(self, status: Statuses = None, *, limit: int | None = None) -> list[EffectState]:
        """Their states, oldest first."""
        return self._list(EXECUTION_VIEW, EFFECTS, status, limit)

    def observed(self, *, limit: int | None = None) -> list[ObservedCalls]:
        """The conversations whose messages hold tool calls."""
        return self._list(EXECUTION_VIEW, OBSERVED, None, limit)

    def records(self, status: Statuses = None, *, limit: int | None = None) -> list[RecordState]:
        """Their states, oldest first."""
        return self._list(BUSINESS_VIEW, RECORDS, status, limit)

    def approvals(self, status: Statuses = "waiting", *, limit: int | None = None) -> list[Approval]:
        """Those that wait for a decision, unless another status is named. None gives all."""
        wanted = _statuses(status, "approvals")
        effects = self._parts.views.states(
            EXECUTION_VIEW, EFFECTS, ["awaiting_approval"] if wanted == ["waiting"] else []
        )
        found = (
            each for effect in effects for each in self._approvals_of(effect) if not wanted or each.status in wanted
        )
        return list(islice(found, _limit(limit)))

    def replies(self, status: Statuses = None, *, limit: int | None = None) -> list[ReplyState]:
        """Streamed replies, without their text."""
        wanted = _statuses(status, "replies")
        stored = self._parts.views.states(CONVERSATION_VIEW, REPLIES, wanted and [*wanted, "streaming"])
        found = (replies.by_the_clock(self._parts.reader, each) for each in stored)
        return list(islice((each for each in found if not wanted or each.status in wanted), _limit(limit)))

    def page_conversations(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[ConversationState]:
        """In the order that they began. The times are those of their beginnings."""
        statuses, period = _statuses(status, "conversations"), Period(since, until)
        return row_pages.page(self._parts.views, CONVERSATION_VIEW, CONVERSATIONS, statuses, user, period, **where)

    def page_runs(
        self,
        *,
        status: Statuses = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[RunState]:
        """A page of runs, with cursors as in `page_conversations`."""
        statuses, period = _statuses(status, "runs"), Period(since, until)
        return row_pages.page(self._parts.views, EXECUTION_VIEW, RUNS, statuses, user, period, **where)

    def counts(self, *, progress: Progress | None = None) -> dict[str, dict[str, int]]:
        """For each table of each view, the number of rows of each status."""
        views = self._parts.views
        views.catch_up(views.projections, progress)
        return {
            table.name: views.count(each, table)
            for each in views.projections
            for table in each.tables
            if not table.is_index
        }

    def digests(self) -> dict[str, str]:
        """A hash of each view's rows, equal for equal rows on any store."""
        views = self._parts.views
        views.catch_up(views.projections)
        return {projection.name: views.digest(projection) for projection in views.projections}

    def _approvals_of(self, effect: EffectState) -> Iterator[Approval]:
        reader = self._parts.reader
        for approval in effect.approvals:
            may_lapse = approval.expires_at is not None and reader.is_live
            yield replace(approval, status=effect.standing_of(approval, reader.now())) if may_lapse else approval

    def _list(self, projection: Projection, table: Table[State], status: Statuses, limit: int | None) -> list[State]:
        return list(islice(self._parts.views.states(projection, table, _statuses(status, table.name)), _limit(limit)))


def _statuses(status: Statuses, of: str) -> list[str]:
    return check_choices(status, f"status of {of}", _STATUSES[of])


def _limit(limit: int | None) -> int | None:
    return None if limit is None else check_count(limit, "limit")
