"""Pages of conversations and runs. Each began with an event of its own, which is its place for good."""

from collections.abc import Iterator
from typing import TypeVar, Unpack

from deedlog.events.limits import check_optional_name
from deedlog.projections.conversation import ConversationState
from deedlog.projections.projection import Projection, Table
from deedlog.projections.run import RunState
from deedlog.replay import paging
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.views import Views

Begun = TypeVar("Begun", ConversationState, RunState)


def page(
    views: Views,
    projection: Projection,
    table: Table[Begun],
    statuses: list[str],
    user: str | None,
    period: Period,
    **where: Unpack[Paging],
) -> Page[Begun]:
    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Begun]]:
        for _, state in views.items(projection, table, statuses, past_seq=past, backward=backward, first_page=wanted):
            if user in (None, state.user) and state.started_at in period:
                yield state.first_seq, state

    query = [table.name, statuses, check_optional_name(user, "user"), period.query]
    return paging.page(views.reader, query, walk, **where)
