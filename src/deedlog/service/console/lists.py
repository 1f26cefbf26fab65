"""The overview, and the pages that list runs, conversations, effects and facts: all, a user's or a record's."""

from datetime import datetime
from functools import partial
from typing import Any

from deedlog.events.errors import NotFound
from deedlog.projections.built_in_listings import CONVERSATION_LIST, EFFECT_LIST, RUN_LIST
from deedlog.projections.effect_state import EffectState
from deedlog.projections.fact_state import Fact
from deedlog.replay.paging import Period
from deedlog.service.console.finding_pages import last_report
from deedlog.service.console.inbox import count_doubts, count_waiting
from deedlog.service.console.list_filters import Listed, ListFilter
from deedlog.service.console.renderer import Html, page, render
from deedlog.service.routes import Name, Request

Dated = tuple[EffectState, datetime]  # With the time of its first event.

_FACT_STATUSES = ("current", "retired", "expired", "upcoming")
_NEWEST = 8
_OF_A_USER = 10


@page("/")
def overview(request: Request) -> Html:
    caller, wanted = request.caller, ListFilter(request)
    report = None if caller.user else last_report(caller.tenant)
    return render(
        request,
        "overview",
        head=None if caller.user else caller.mem.head,
        approvals=count_waiting(caller, caller.user),
        doubtful=count_doubts(caller),
        open_findings=report and sum(cause[0].is_open for cause in report.causes()),
        pauses=[] if caller.user else caller.mem.pauses(),
        runs=wanted.page_of(RUN_LIST, [], limit=_NEWEST),
        conversations=wanted.page_of(CONVERSATION_LIST, [], limit=_NEWEST),
    )


@page("/runs")
def runs(request: Request) -> Html:
    wanted = ListFilter(request)
    return _list_page(request, "run", wanted, RUN_LIST.statuses, wanted.page_of(RUN_LIST))


@page("/conversations")
def conversations(request: Request) -> Html:
    wanted = ListFilter(request)
    return _list_page(request, "conversation", wanted, CONVERSATION_LIST.statuses, wanted.page_of(CONVERSATION_LIST))


@page("/effects")
def effects(request: Request) -> Html:
    wanted = ListFilter(request)
    return _list_page(request, "effect", wanted, EFFECT_LIST.statuses, _effects(request, wanted))


@page("/facts")
def facts(request: Request) -> Html:
    wanted = ListFilter(request)
    return _list_page(request, "fact", wanted, _FACT_STATUSES, _facts(request, wanted))


@page("/users/{user:str}")
def customer(request: Request, user: Name) -> Html:
    """Each section has its own cursors, so one can be paged while the others stay."""
    wanted = ListFilter(request)
    wanted.user = request.caller.as_user(user)
    section = partial(wanted.page_of, statuses=[], limit=_OF_A_USER)
    return render(
        request,
        "customer",
        user=user,
        given=wanted.given,
        waiting=count_waiting(request.caller, user),
        conversations=section(CONVERSATION_LIST, prefix="conversations_"),
        runs=section(RUN_LIST, prefix="runs_"),
        effects=_effects(request, wanted, limit=_OF_A_USER, prefix="effects_"),
        facts=_facts(request, wanted, limit=_OF_A_USER, prefix="facts_"),
    )


@page("/records/{record:str}", tenant_wide=True)
def record(request: Request, record: Name) -> Html:
    wanted = ListFilter(request)
    if (state := request.caller.mem.record(record).state()) is None:
        raise NotFound(f"There is no record {record!r:.200}.")
    statuses, period = wanted.statuses(EFFECT_LIST.statuses), Period(wanted.since, wanted.until)
    found = [
        (each.seqs[0], each)
        for each in state.effects.values()
        if wanted.user in (None, each.user) and (not statuses or each.status in statuses)
        if period.is_open or _began(request, each) in period
    ]
    listed = _with_beginnings(request, wanted.page_among("record", sorted(found, key=lambda pair: pair[0])))
    return _list_page(request, "effect", wanted, EFFECT_LIST.statuses, listed, record=state)


def _list_page(
    request: Request, noun: str, wanted: ListFilter, statuses: tuple[str, ...], listed: object, record: object = None
) -> Html:
    return render(request, "list", noun=noun, given=wanted.given, statuses=statuses, listed=listed, record=record)


def _effects(request: Request, wanted: ListFilter, **how: Any) -> Listed[Dated]:
    return _with_beginnings(request, wanted.page_of(EFFECT_LIST, **how))


def _with_beginnings(request: Request, found: Listed[EffectState]) -> Listed[Dated]:
    items = [(request.caller.own_effect(each), _began(request, each)) for each in found.items]
    return Listed(items, found.total, found.previous, found.next)


def _began(request: Request, effect: EffectState) -> datetime:
    return request.caller.runtime.reader.page(effect.seqs[0] - 1, limit=1)[0].time


def _facts(request: Request, wanted: ListFilter, **how: Any) -> Listed[Fact]:
    """Facts are kept by user, so without one these are the facts that are nobody's."""
    statuses, period = wanted.statuses(_FACT_STATUSES), Period(wanted.since, wanted.until)
    known = sorted(request.caller.mem.facts(user=wanted.user, history=True), key=lambda fact: fact.seq)
    found = [(each.seq, each) for each in known if each.since in period and (not statuses or each.status in statuses)]
    return wanted.page_among("facts", found, **how)
