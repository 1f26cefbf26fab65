"""Findings, and the state of the store. The checks read the whole log, so they run aside, on request."""

from functools import partial

from deedlog.events.errors import InvalidInput
from deedlog.memory import health
from deedlog.service import backups
from deedlog.service.console.rendering import Html, page, render, see_other
from deedlog.service.problems import Forbidden
from deedlog.service.routing import APPROVERS, OVERSEERS, Name, Request

_WAIT_S = 3.0
_MOST_FINDINGS = 200


@page("/findings", OVERSEERS, tenant_wide=True)
def findings(request: Request) -> Html:
    tenant = request.visit.tenant
    last = tenant.reconciling.last()
    found = sorted(last.value.findings, key=lambda each: not each.is_open) if last and last.value else []
    return render(
        request,
        "findings",
        chore=tenant.reconciling,
        last=last,
        findings=found[:_MOST_FINDINGS],
        settings=tenant.settings,
    )


@page("/findings/check", OVERSEERS, method="POST", tenant_wide=True, fields=("repair",))
def check(request: Request) -> Html:
    tenant, repair = request.visit.tenant, _was_pressed(request, "repair")
    if repair and request.visit.token.role != "admin":
        raise Forbidden("A repair writes to the log, and takes the role admin. Nothing was done.")
    tenant.reconciling.start(partial(tenant.reconcile, repair=repair), _WAIT_S)
    return see_other("/findings")


@page("/findings/{finding:str}/acknowledge", APPROVERS, method="POST", tenant_wide=True, fields=("reason",))
def acknowledge(request: Request, finding: Name) -> Html:
    visit = request.visit
    visit.mem.acknowledge(finding, by=visit.token.name, reason=request.fields.get("reason", ""))
    visit.tenant.reconciling.start(visit.tenant.reconcile, _WAIT_S)
    return see_other("/findings")


@page("/store", OVERSEERS, tenant_wide=True)
def store(request: Request) -> Html:
    tenant, runtime = request.visit.tenant, request.visit.mem._runtime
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
        chore=tenant.verifying,
        verified=tenant.verifying.last(),
        recovery=runtime.detector.recovery(),
        protection=health.protection_sentences(runtime),
        backup=backups.state(tenant),
        archives=archives,
        purged=len(retention.purged - retention.erased),
        erased=len(retention.erased),
        unfinished=retention.unfinished(),
        guards=tenant.mem.guards().values(),
    )


@page("/store/verify", OVERSEERS, method="POST", tenant_wide=True, fields=("archives",))
def verify(request: Request) -> Html:
    tenant, archives = request.visit.tenant, _was_pressed(request, "archives")
    tenant.verifying.start(lambda progress: tenant.mem.verify(archives=archives, progress=progress), _WAIT_S)
    return see_other("/store")


def _was_pressed(request: Request, button: str) -> bool:
    if request.fields.get(button, "yes") != "yes":
        raise InvalidInput(f"The field {button!r} can only be 'yes', or left out. Nothing was done.")
    return button in request.fields
