"""Handlers for the lists of conversations, replies, runs, effects, approvals and records."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict

from litestar.params import FromQuery, QueryParameter
from msgspec.structs import replace

from deedlog.projections import built_in_listings
from deedlog.projections.approval_state import Approval
from deedlog.projections.conversation_state import ConversationState, ReplyState
from deedlog.projections.effect_state import EffectState
from deedlog.projections.record_state import RecordState
from deedlog.projections.run_state import RunState
from deedlog.replay.paging import Page
from deedlog.service import operations
from deedlog.service.routes import At, Flag, Limit, Moment, OptionalCount, Request, Text, handles, paging, zoned

ConversationStatus: Any = Literal[built_in_listings.CONVERSATION_LIST.statuses]
RunStatus: Any = Literal[built_in_listings.RUN_LIST.statuses]
EffectStatus: Any = Literal[built_in_listings.EFFECT_LIST.statuses]
ApprovalStatus: Any = Literal[built_in_listings.APPROVAL_LIST.statuses]
RecordStatus: Any = Literal[built_in_listings.RECORD_LIST.statuses]
Total = Annotated[bool, QueryParameter(description="Also count the items of all pages.")]


class _CommonFilters(TypedDict):
    """The filters that every list takes."""

    user: str | None
    since: datetime | None
    until: datetime | None


def _common(request: Request, user: str | None, since: datetime | None, until: datetime | None) -> _CommonFilters:
    """A token that is bound to a user lists only that user's items."""
    return _CommonFilters(user=request.caller.as_user(user), since=zoned(since), until=zoned(until))


@handles(operations.LIST_CONVERSATIONS)
def list_conversations(
    request: Request,
    status: FromQuery[list[ConversationStatus] | None] = None,
    user: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    total: Total = False,
    at: At = None,
) -> Page[ConversationState]:
    """Conversations in the order that they began. Give a page's `next` as `after`, or its `previous` as `before`."""
    common, where = _common(request, user, since, until), paging(limit, after, before, from_end)
    with request.caller.at(at) as mem:
        return mem.page_conversations(status=status, total=total, **common, **where)


@handles(operations.LIST_RUNS)
def list_runs(
    request: Request,
    status: FromQuery[list[RunStatus] | None] = None,
    user: Text = None,
    conversation: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    total: Total = False,
    at: At = None,
) -> Page[RunState]:
    """Runs in the order that they began."""
    common, where = _common(request, user, since, until), paging(limit, after, before, from_end)
    with request.caller.at(at) as mem:
        return mem.page_runs(status=status, conversation=conversation, total=total, **common, **where)


@handles(operations.LIST_EFFECTS)
def list_effects(
    request: Request,
    status: FromQuery[list[EffectStatus] | None] = None,
    user: Text = None,
    conversation: Text = None,
    run: Text = None,
    tool: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    total: Total = False,
    at: At = None,
) -> Page[EffectState]:
    """Effects in the order that they were first asked for."""
    common, where = _common(request, user, since, until), paging(limit, after, before, from_end)
    with request.caller.at(at) as mem:
        page = mem.page_effects(
            status=status, conversation=conversation, run=run, tool=tool, total=total, **common, **where
        )
    return replace(page, items=[request.caller.own_effect(each) for each in page.items])


@handles(operations.LIST_APPROVALS)
def list_approvals(
    request: Request,
    status: FromQuery[list[ApprovalStatus] | None] = None,
    user: Text = None,
    conversation: Text = None,
    tool: Text = None,
    approver: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    total: Total = False,
    at: At = None,
) -> Page[Approval]:
    """Requests for approval, with their exact arguments. Without a `status`, those that wait for a decision."""
    common, where = _common(request, user, since, until), paging(limit, after, before, from_end)
    with request.caller.at(at) as mem:
        return mem.page_approvals(
            status=status or "waiting",
            conversation=conversation,
            tool=tool,
            approver=approver,
            total=total,
            **common,
            **where,
        )


@handles(operations.PAGE_RECORDS)
def page_records(
    request: Request,
    status: FromQuery[list[RecordStatus] | None] = None,
    user: Text = None,
    conversation: Text = None,
    tool: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    total: Total = False,
    at: At = None,
) -> Page[RecordState]:
    """Business records in the order that they began. A record is found by any of its effects."""
    common, where = _common(request, user, since, until), paging(limit, after, before, from_end)
    with request.caller.at(at) as mem:
        return mem.page_records(status=status, conversation=conversation, tool=tool, total=total, **common, **where)


@handles(operations.LIST_RECORDS)
def list_records(
    request: Request,
    status: FromQuery[list[str] | None] = None,
    user: Text = None,
    conversation: Text = None,
    tool: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: OptionalCount = None,
    at: At = None,
) -> list[RecordState]:
    """Business records, oldest first, without pages."""
    with request.caller.at(at) as mem:
        return mem.records(
            status, conversation=conversation, tool=tool, limit=limit, **_common(request, user, since, until)
        )


@handles(operations.LIST_REPLIES)
def list_replies(
    request: Request,
    status: FromQuery[list[str] | None] = None,
    user: Text = None,
    conversation: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: OptionalCount = None,
    at: At = None,
) -> list[ReplyState]:
    """Streamed replies, without their text."""
    with request.caller.at(at) as mem:
        return mem.replies(status, conversation=conversation, limit=limit, **_common(request, user, since, until))


@handles(operations.LIST_APPROVAL_HISTORY)
def list_approval_history(
    request: Request, status: FromQuery[list[str] | None] = None, limit: OptionalCount = None, at: At = None
) -> list[Approval]:
    """Requests for approval, decided or not, oldest first, without pages."""
    with request.caller.at(at) as mem:
        return mem.approvals(status, user=request.caller.user, limit=limit)
