"""The pages of the last reconciliation's findings, and the forms that check again and that acknowledge a cause.

The list is one form, so that pressing any of its buttons brings back every reason that was being typed.
"""

from functools import partial
from urllib.parse import parse_qsl, urlsplit

from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_choices
from deedlog.reconciler.findings import Finding, Report
from deedlog.service.console.forms import was_pressed
from deedlog.service.console.renderer import Html, here, own_address, page, render, see_other, with_query
from deedlog.service.operations import APPROVERS, OVERSEERS
from deedlog.service.routes import Name, Request
from deedlog.service.tenants import Tenant

_WAIT_S = 3.0
_CARDS = 25
_STATUSES = ("open", "acknowledged", "repaired", "notice")
_DRAFTS = ("back", "reason.*")


def last_report(tenant: Tenant) -> Report | None:
    last = tenant.reconcile_job.last()
    return last.value if last else None


@page("/findings", OVERSEERS, tenant_wide=True)
def findings(request: Request) -> Html:
    return _page(request, here(request))


@page("/findings/{finding:str}", OVERSEERS, tenant_wide=True)
def one_cause(request: Request, finding: Name) -> Html:
    """By the cause, or by the id of one of its findings."""
    return _page(request, here(request))


@page("/findings/check", OVERSEERS, method="POST", tenant_wide=True, fields=("repair", "full", *_DRAFTS))
def check(request: Request) -> Html:
    tenant, repair = request.caller.tenant, was_pressed(request.fields, "repair")
    if repair:
        request.caller.check_may_repair()
    full = was_pressed(request.fields, "full")
    tenant.reconcile_job.start(partial(tenant.reconcile, repair=repair, full=full), _WAIT_S, queue=f"{repair} {full}")
    return _back(request)


@page("/findings/{finding:str}/acknowledge", APPROVERS, method="POST", tenant_wide=True, fields=("reason", *_DRAFTS))
def acknowledge(request: Request, finding: Name) -> Html:
    """`finding` has the ids of the findings that the card showed, between commas. A newer one stays open."""
    caller, ids, field = request.caller, finding.split(","), f"reason.{finding}"
    if not (reason := request.fields.get(field, request.fields.get("reason", "")).strip()):
        return _back(request, 400, "Say what was done about it.")
    for each in ids:
        caller.mem.acknowledge(each, by=caller.token.name, reason=reason)
    report = last_report(caller.tenant)
    people = {each.acknowledged_by for each in (report.findings if report else ()) if each.id in ids}
    if people and caller.token.name not in people:
        return _back(request, 409, f"{people.pop()} was first, and has acknowledged it. Your reason was: “{reason}”")
    request.fields.pop(field, None)
    return _back(request, done=ids[0])


def _status(cause: list[Finding]) -> str:
    """That of its gravest finding."""
    return "open" if cause[0].is_open else cause[0].state


def _open_ids(cause: list[Finding]) -> str:
    """The findings that its card's form acknowledges."""
    return ",".join(each.id for each in cause if each.id and each.is_open)


def _place(cause: list[Finding]) -> tuple[bool, int, str]:
    """Problems first, and then the oldest. Acknowledging changes neither."""
    oldest = min((seq for each in cause for seq in each.events), default=0)
    return all(each.severity != "problem" for each in cause), oldest, cause[0].cause


def _back(request: Request, status: int = 200, refusal: str | None = None, done: str | None = None) -> Html:
    address = with_query(own_address(request.fields.get("back"), "/findings"), done=done)
    drafts = {name: text for name, text in request.fields.items() if name.startswith("reason.") and text}
    if drafts or refusal:
        return _page(request, address, status, refusal, drafts)
    return see_other(address + "#done" * (done is not None))


def _page(
    request: Request, address: str, code: int = 200, refusal: str | None = None, drafts: dict[str, str] | None = None
) -> Html:
    tenant, parts = request.caller.tenant, urlsplit(address)
    wanted, only = dict(parse_qsl(parts.query)), parts.path.removeprefix("/findings").strip("/")
    if not (skipped := wanted.get("skip", "0")).isdecimal() or len(skipped) > 9:
        raise InvalidInput("skip must be a number.")
    statuses, last = check_choices(wanted.get("status"), "status", _STATUSES), tenant.reconcile_job.last()
    causes = last.value.causes() if last and last.value else []
    done = next((cause for cause in causes for each in cause if each.id == wanted.get("done")), None)

    def status(cause: list[Finding]) -> str:
        return "open" if cause is done else _status(cause)  # So that it keeps its place, for one page.

    found = [
        cause
        for cause in sorted(causes, key=lambda cause: (_STATUSES.index(status(cause)), *_place(cause)))
        if (not statuses or status(cause) in statuses) and (not only or any(only in (e.cause, e.id) for e in cause))
    ]
    skip = min(int(skipped), max(len(found) - 1, 0) // _CARDS * _CARDS)
    back, shown = with_query(address, done=None), found[skip : skip + _CARDS]
    boxes = {f"reason.{_open_ids(cause)}" for cause in shown}
    return render(
        request,
        "findings",
        code,
        job=tenant.reconcile_job,
        last=last,
        has_providers=bool(tenant.settings.providers),
        only=only,
        chosen=wanted.get("status"),
        counts={each: sum(_status(cause) == each for cause in causes) for each in _STATUSES},
        listed={
            "previous": with_query(back, skip=max(skip - _CARDS, 0)) if skip else None,
            "next": with_query(back, skip=skip + _CARDS) if skip + _CARDS < len(found) else None,
        },
        causes=shown,
        open_ids=_open_ids,
        total=len(found),
        done=done,
        back=back,
        refusal=refusal,
        drafts=drafts or {},
        stray_drafts=[text for name, text in (drafts or {}).items() if name not in boxes],
    )
