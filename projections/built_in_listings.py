"""The listings of the built-in views. To let a list be filtered by something new, add a lookup here."""

import re
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from deedlog.projections import approval_state, effect_state, run_state
from deedlog.projections.approval_state import Approval
from deedlog.projections.conversation_state import (
    CONVERSATIONS,
    OBSERVED,
    REPLIES,
    THREADS,
    ConversationState,
    GraphThread,
    ObservedCalls,
    ReplyState,
)
from deedlog.projections.effect_state import EFFECTS, EffectState
from deedlog.projections.listing import NOBODY, Listing
from deedlog.projections.projection import Table
from deedlog.projections.record_state import RECORDS, RecordState
from deedlog.projections.run_state import RUNS, RunState

Lookups = dict[str, Callable[[Any], Iterable[str | None]]]

_MOST_NUMBERS = 16


def _fields(*names: str) -> Lookups:
    def lookup(name: str) -> Callable[[Any], Iterable[str | None]]:
        return lambda item: (getattr(item, name),)

    return {name: lookup(name) for name in names}


def _fields_of_effects(*names: str) -> Lookups:
    def lookup(name: str) -> Callable[[RecordState], Iterable[str | None]]:
        return lambda record: dict.fromkeys(getattr(effect, name) for effect in record.effects.values())

    return {name: lookup(name) for name in names}


def _approval_status(effect: EffectState, approval: Approval) -> str:
    """A request that nobody answered is moot while its effect does not wait for it, as when a restore finds it paid."""
    is_awaited = effect.status == "awaiting_approval" and approval is effect.approval
    return "moot" if approval.status == "waiting" and not is_awaited else approval.status


def _numbers(effect: EffectState) -> Iterable[str]:
    """What a person may have in hand of an effect: a number in its key or record, or its id at the provider."""
    words = re.findall(r"[^\W_]+", f"{effect.key} {effect.record or ''}")[:_MOST_NUMBERS]
    given = effect.result.get("id") if isinstance(effect.result, dict) else None
    ids = [*(each.id for each in effect.receipts), *([str(given)] if isinstance(given, str | int) else [])]
    return dict.fromkeys([*(word for word in words if not word.isalpha()), *ids])


CONVERSATION_LIST: Listing[ConversationState] = Listing(
    "conversations",
    CONVERSATIONS,
    ("open", "closed"),
    lookups=_fields("user"),
    last_seq=attrgetter("last_seq"),
    time=attrgetter("started_at"),
    signature=attrgetter("status"),
    long_stream="conversation",
)
REPLY_LIST: Listing[ReplyState] = Listing(
    "replies",
    REPLIES,
    ("streaming", "completed", "cancelled", "abandoned"),
    lookups=_fields("user", "conversation"),
    last_seq=attrgetter("last_seq"),
    lapses={"streaming": "abandoned"},
    has_lapsed=lambda _, reply, now: reply.by_the_clock(now).status != reply.status,
)
THREAD_LIST: Listing[GraphThread] = Listing(
    "threads", THREADS, ("",), lookups={"user": lambda thread: (thread.user or NOBODY,)}, signature=attrgetter("user")
)
OBSERVED_LIST: Listing[ObservedCalls] = Listing(
    "observed", OBSERVED, ("observed",), signature=attrgetter("conversation")
)
RUN_LIST: Listing[RunState] = Listing(
    "runs", RUNS, run_state.STATUSES, lookups=_fields("user", "conversation"), last_seq=attrgetter("last_seq")
)
# Apart from the other runs, so that a worker's search for work reads none of those.
WORKFLOW_LIST: Listing[RunState] = Listing(
    "workflows",
    RUNS,
    run_state.STATUSES,
    last_seq=attrgetter("last_seq"),
    parts=lambda run: {run.id: run} if run.workflow else {},
)
EFFECT_LIST: Listing[EffectState] = Listing(
    "effects",
    EFFECTS,
    effect_state.STATUSES,
    lookups=_fields("user", "conversation", "run", "tool") | {"number": _numbers},
    counted=("tool",),
    last_seq=lambda effect: effect.seqs[-1],
)
APPROVAL_LIST: Listing[Approval] = Listing(
    "approvals",
    EFFECTS,
    approval_state.STATUSES,
    lookups=_fields("user", "conversation", "tool") | {"approver": lambda approval: (d.by for d in approval.decisions)},
    counted=("approver", "tool"),
    last_seq=lambda effect: effect.seqs[-1],
    parts=lambda effect: {approval.id: approval for approval in effect.approvals},
    status=_approval_status,
    unlisted=("moot",),
    lapses=dict.fromkeys(("waiting", "moot", "granted"), "expired"),
    has_lapsed=lambda effect, approval, now: effect.standing_of(approval, now) != approval.status,
)
RECORD_LIST: Listing[RecordState] = Listing(
    "records",
    RECORDS,
    ("pending", "settled"),
    lookups=_fields_of_effects("user", "conversation", "tool"),
    counted=("tool",),
    last_seq=attrgetter("last_seq"),
)

LISTINGS: tuple[Listing[Any], ...] = (
    CONVERSATION_LIST, REPLY_LIST, THREAD_LIST, OBSERVED_LIST, RUN_LIST, WORKFLOW_LIST, EFFECT_LIST, APPROVAL_LIST,
    RECORD_LIST,
)  # fmt: skip


def listings_of(table: Table[Any]) -> list[Listing[Any]]:
    return [listing for listing in LISTINGS if listing.table is table]
