"""The console's lists, search, inbox, findings and store pages.

Each page reads a bounded number of rows, however long the log. Reconciling and verifying read the whole log, so they
run as background jobs, on request. The inbox holds what waits for a person: approvals, and unknown outcomes.
"""

import re
from contextlib import suppress
from functools import partial
from typing import Literal

from litestar.params import FromQuery

from deedlog.events import envelope, values
from deedlog.events.errors import Erased, InvalidInput, NotFound
from deedlog.memory import health
from deedlog.memory.runtime import runtime_of
from deedlog.service import access, metrics
from deedlog.service.api import recall
from deedlog.service.console.renderer import Html, link, page, render, see_other
from deedlog.service.operations import APPROVERS, OVERSEERS
from deedlog.service.problems import Forbidden
from deedlog.service.requests import Search
from deedlog.service.routes import Name, Request, Seq, Text

ROWS = 50
_WAIT_FOR_INDEX_S = 3.0
_MOST_LAG_TO_INDEX_AT_ONCE = 1000
_WAIT_S = 3.0
_MOST_FINDINGS = 200


@page("/")
def overview(request: Request) -> Html:
    mem, user = request.caller.mem, request.caller.user
    last = request.caller.tenant.reconcile_job.last()
    return render(
        request,
        "overview",
        head=mem.head,
        approvals=access.page_waiting_approvals(mem, user, limit=ROWS),
        doubtful=access.page_effects(mem, ["started", "unknown", "held"], user, limit=ROWS),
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
    found = request.caller.mem.page_runs(
        status=status, user=request.caller.user, limit=ROWS, before=before, from_end=True
    )
    return render(request, "runs", page=found, status=status)


@page("/conversations")
def conversations(
    request: Request, status: FromQuery[Literal["open", "closed"] | None] = None, before: Text = None
) -> Html:
    mem, user = request.caller.mem, request.caller.user
    found = mem.page_conversations(status=status, user=user, limit=ROWS, before=before, from_end=True)
    return render(request, "conversations", page=found, status=status)


@page("/events")
def events(request: Request, before: Text = None) -> Html:
    found = request.caller.mem.page_events(user=request.caller.user, limit=ROWS, before=before, from_end=True)
    return render(request, "events", page=found)


@page("/events/{seq:int}")
def event(request: Request, seq: Seq) -> Html:
    found, reader = request.caller.event(seq), request.caller.runtime.reader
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
    caller, found, share = request.caller, None, None
    index_job, mem = caller.tenant.index_job, caller.mem
    if q.strip():
        is_far_behind = index_job.is_running or runtime_of(mem).recall.lag() > _MOST_LAG_TO_INDEX_AT_ONCE
        if is_far_behind and not index_job.start(lambda progress: mem.index(progress=progress), _WAIT_FOR_INDEX_S):
            share = index_job.share_done
        else:
            body = Search(query=q, user=user or None, all_users=not user and caller.user is None, limit=20)
            found = recall.search(caller, body)
    return render(request, "search", q=q, user=user, found=found, share=share)


@page("/inbox")
def inbox(request: Request, after: Text = None, doubts_after: Text = None, done: FromQuery[int | None] = None) -> Html:
    caller, recorded = request.caller, None
    with suppress(NotFound, Erased):
        recorded = caller.event(done) if done else None
    doubtful = access.page_effects(
        caller.mem, ["started", "unknown", "held"], caller.user, limit=ROWS, after=doubts_after
    )
    under_way = {each.key for each in doubtful.items if each.doubts and health.is_in_progress(caller.runtime, each)}
    approvals = access.page_waiting_approvals(caller.mem, caller.user, limit=ROWS, after=after)
    return render(request, "inbox", approvals=approvals, doubtful=doubtful, under_way=under_way, recorded=recorded)


@page("/inbox/approvals/{approval:str}", APPROVERS, method="POST", fields=("verdict", "reason"))
def decide(request: Request, approval: Name) -> Html:
    caller, fields = request.caller, request.fields
    if (act := {"approve": caller.mem.approve, "deny": caller.mem.deny}.get(fields.get("verdict", ""))) is None:
        raise InvalidInput("Choose to approve or to deny. Nothing was written.")
    decided = act(caller.approval(approval).id, by=caller.token.name, reason=fields.get("reason", "").strip() or None)
    return see_other(link("inbox", done=decided.decided_seq))


@page("/inbox/effects/{key:str}", APPROVERS, method="POST", fields=("verdict", "reason", "attempt", "result"))
def settle(request: Request, key: Name) -> Html:
    caller, fields = request.caller, request.fields
    if (verdict := fields.get("verdict")) not in ("performed", "not_performed"):
        raise InvalidInput("Say whether it was performed. Nothing was written.")
    # The form names the attempt that it showed, so it cannot settle a later one.
    if not re.fullmatch("[0-9]{1,9}", attempt := fields.get("attempt", "0")):
        raise InvalidInput("The attempt must be a number. Nothing was written.")
    try:
        result = values.decode((fields.get("result") or "null").encode())
    except (ValueError, RecursionError):
        raise InvalidInput('The result must be JSON, such as {"id": "re_1"}. Nothing was written.') from None
    state = caller.mem.settle(
        caller.effect(key).key,
        performed=verdict == "performed",
        by=caller.token.name,
        reason=fields.get("reason", ""),
        result=result,
        attempt=int(attempt) or None,
    )
    return see_other(link("inbox", done=state.seqs[-1]))


@page("/findings", OVERSEERS, tenant_wide=True)
def findings(request: Request) -> Html:
    tenant = request.caller.tenant
    last = tenant.reconcile_job.last()
    found = sorted(last.value.findings, key=lambda each: not each.is_open) if last and last.value else []
    return render(
        request,
        "findings",
        job=tenant.reconcile_job,
        last=last,
        findings=found[:_MOST_FINDINGS],
        settings=tenant.settings,
    )


@page("/findings/check", OVERSEERS, method="POST", tenant_wide=True, fields=("repair",))
def check(request: Request) -> Html:
    tenant, repair = request.caller.tenant, _was_pressed(request, "repair")
    if repair and request.caller.token.role != "admin":
        raise Forbidden("A repair writes to the log, and takes the role admin. Nothing was done.")
    tenant.reconcile_job.start(partial(tenant.reconcile, repair=repair), _WAIT_S)
    return see_other("/findings")


@page("/findings/{finding:str}/acknowledge", APPROVERS, method="POST", tenant_wide=True, fields=("reason",))
def acknowledge(request: Request, finding: Name) -> Html:
    caller = request.caller
    caller.mem.acknowledge(finding, by=caller.token.name, reason=request.fields.get("reason", ""))
    caller.tenant.reconcile_job.start(caller.tenant.reconcile, _WAIT_S)
    return see_other("/findings")


@page("/store", OVERSEERS, tenant_wide=True)
def store(request: Request) -> Html:
    tenant, runtime = request.caller.tenant, request.caller.runtime
    retention = runtime.retention_index.read().retention
    archives: dict[str, dict[str, int]] = {}
    for copy in retention.copies.values():
        tally = archives.setdefault(copy.target, {"objects": 0, "events": 0, "troubled": 0})
        is_sound = copy.status == "confirmed" and not copy.is_suspect
        tally["objects" if is_sound else "troubled"] += 1
        tally["events"] += len(copy.ranges) * is_sound
    return render(
        request,
        "store",
        head=runtime.reader.head(),
        job=tenant.verify_job,
        verified=tenant.verify_job.last(),
        recovery=runtime.detector.recovery(),
        protection=health.protection_sentences(runtime),
        backup=metrics.backup_state(tenant),
        archives=archives,
        purged=len(retention.purged - retention.erased),
        erased=len(retention.erased),
        unfinished=retention.unfinished(),
        guards=tenant.mem.guards().values(),
    )


@page("/store/verify", OVERSEERS, method="POST", tenant_wide=True, fields=("archives",))
def verify(request: Request) -> Html:
    tenant, archives = request.caller.tenant, _was_pressed(request, "archives")
    tenant.verify_job.start(lambda progress: tenant.mem.verify(archives=archives, progress=progress), _WAIT_S)
    return see_other("/store")


def _was_pressed(request: Request, button: str) -> bool:
    if request.fields.get(button, "yes") != "yes":
        raise InvalidInput(f"The field {button!r} can only be 'yes', or left out. Nothing was done.")
    return button in request.fields
