"""What waits for a person: approvals, and outcomes that nobody knows."""

import re
from contextlib import suppress

from litestar.params import FromQuery

from deedlog.events import values
from deedlog.events.errors import Erased, InvalidInput, NotFound
from deedlog.memory import health
from deedlog.service import listings
from deedlog.service.console.browsing import ROWS
from deedlog.service.console.rendering import Html, link, page, render, see_other
from deedlog.service.routing import APPROVERS, Name, Request, Text


@page("/inbox")
def inbox(request: Request, after: Text = None, doubts_after: Text = None, done: FromQuery[int | None] = None) -> Html:
    visit, recorded = request.visit, None
    with suppress(NotFound, Erased):
        recorded = visit.event(done) if done else None
    doubtful = listings.effects(visit.mem, ["started", "unknown", "held"], visit.user, limit=ROWS, after=doubts_after)
    under_way = {each.key for each in doubtful.items if each.doubts and health.is_in_progress(visit.mem._runtime, each)}
    approvals = listings.waiting_approvals(visit.mem, visit.user, limit=ROWS, after=after)
    return render(request, "inbox", approvals=approvals, doubtful=doubtful, under_way=under_way, recorded=recorded)


@page("/inbox/approvals/{approval:str}", APPROVERS, method="POST", fields=("verdict", "reason"))
def decide(request: Request, approval: Name) -> Html:
    visit, fields = request.visit, request.fields
    if (act := {"approve": visit.mem.approve, "deny": visit.mem.deny}.get(fields.get("verdict", ""))) is None:
        raise InvalidInput("Choose to approve or to deny. Nothing was written.")
    decided = act(visit.approval(approval).id, by=visit.token.name, reason=fields.get("reason", "").strip() or None)
    return see_other(link("inbox", done=decided.decided_seq))


@page("/inbox/effects/{key:str}", APPROVERS, method="POST", fields=("verdict", "reason", "attempt", "result"))
def settle(request: Request, key: Name) -> Html:
    visit, fields = request.visit, request.fields
    if (verdict := fields.get("verdict")) not in ("performed", "not_performed"):
        raise InvalidInput("Say whether it was performed. Nothing was written.")
    # The form names the attempt that it showed, so it cannot settle a later one.
    if not re.fullmatch("[0-9]{1,9}", attempt := fields.get("attempt", "0")):
        raise InvalidInput("The attempt must be a number. Nothing was written.")
    try:
        result = values.decode((fields.get("result") or "null").encode())
    except (ValueError, RecursionError):
        raise InvalidInput('The result must be JSON, such as {"id": "re_1"}. Nothing was written.') from None
    state = visit.mem.settle(
        visit.effect(key).key,
        performed=verdict == "performed",
        by=visit.token.name,
        reason=fields.get("reason", ""),
        result=result,
        attempt=int(attempt) or None,
    )
    return see_other(link("inbox", done=state.seqs[-1]))
