"""Lists, search and single events. Each page reads a bounded number of rows, however long the log."""

from typing import Literal

from litestar.params import FromQuery

from deedlog.events import envelope, values
from deedlog.service import listings
from deedlog.service.api import recall
from deedlog.service.console.rendering import Html, page, render
from deedlog.service.requests import Search
from deedlog.service.routing import Request, Seq, Text

ROWS = 50
_WAIT_FOR_INDEX_S = 3.0
_MOST_LAG_TO_INDEX_AT_ONCE = 1000


@page("/")
def overview(request: Request) -> Html:
    mem, user = request.visit.mem, request.visit.user
    last = request.visit.tenant.reconciling.last()
    return render(
        request,
        "overview",
        head=mem.head,
        approvals=listings.waiting_approvals(mem, user, limit=ROWS),
        doubtful=listings.effects(mem, ["started", "unknown", "held"], user, limit=ROWS),
        report=last.value if last else None,
        runs=mem.page_runs(user=user, limit=8, from_end=True),
        conversations=mem.page_conversations(user=user, limit=8, from_end=True),
    )


@page("/runs")
def runs(
    request: Request,
    status: FromQuery[Literal["running", "completed", "failed", "cancelled"] | None] = None,
    before: Text = None,
) -> Html:
    found = request.visit.mem.page_runs(
        status=status, user=request.visit.user, limit=ROWS, before=before, from_end=True
    )
    return render(request, "runs", page=found, status=status)


@page("/conversations")
def conversations(
    request: Request, status: FromQuery[Literal["open", "closed"] | None] = None, before: Text = None
) -> Html:
    mem, user = request.visit.mem, request.visit.user
    found = mem.page_conversations(status=status, user=user, limit=ROWS, before=before, from_end=True)
    return render(request, "conversations", page=found, status=status)


@page("/events")
def events(request: Request, before: Text = None) -> Html:
    found = request.visit.mem.page_events(user=request.visit.user, limit=ROWS, before=before, from_end=True)
    return render(request, "events", page=found)


@page("/events/{seq:int}")
def event(request: Request, seq: Seq) -> Html:
    found, reader = request.visit.event(seq), request.visit.mem._runtime.reader
    entry, previous = reader.entry(seq), reader.head_at(seq - 1).link
    return render(
        request,
        "event",
        event=found,
        entry=entry,
        previous=previous,
        follows=entry is not None and envelope.follows(previous, entry),
        stored=values.decode(entry.body) if entry and entry.body else None,
        head=reader.head().seq,
    )


@page("/search")
def search(request: Request, q: FromQuery[str] = "", user: FromQuery[str] = "") -> Html:
    visit, found, share = request.visit, None, None
    indexing, mem = visit.tenant.indexing, visit.mem
    if q.strip():
        is_far_behind = indexing.is_running or mem._runtime.recall.lag() > _MOST_LAG_TO_INDEX_AT_ONCE
        if is_far_behind and not indexing.start(lambda progress: mem.index(progress=progress), _WAIT_FOR_INDEX_S):
            share = indexing.share_done
        else:
            asked = Search(query=q, user=user or None, all_users=not user and visit.user is None, limit=20)
            found = recall.search(visit, asked)
    return render(request, "search", q=q, user=user, found=found, share=share)
