"""The pages of the last reconciliation's findings, and the forms that check again and that acknowledge a cause.

The list is one form, so that pressing any of its buttons brings back every reason that was being typed.
"""

from functools import partial

from deedlog.reconciler.findings import Report
from deedlog.service.console.forms import was_pressed
from deedlog.service.console.renderer import Html, page, render, see_other
from deedlog.service.operations import APPROVERS, OVERSEERS
from deedlog.service.problems import Forbidden
from deedlog.service.routes import Name, Request
from deedlog.service.tenants import Tenant

_WAIT_S = 3.0
_MOST_FINDINGS = 200
_STATUSES = ("open", "acknowledged", "repaired", "notice")
_DRAFTS = ("back", "reason.*")


def last_report(tenant: Tenant) -> Report | None:
    last = tenant.reconcile_job.last()
    return last.value if last else None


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
    tenant, repair = request.caller.tenant, was_pressed(request.fields, "repair")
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
