"""The page of the store's own health: its chain, witness, backup, archives, erasures and guards."""

from functools import partial

from deedlog.memory import health
from deedlog.service import safeguards
from deedlog.service.console.forms import was_pressed
from deedlog.service.console.renderer import Html, page, render, see_other
from deedlog.service.operations import OVERSEERS
from deedlog.service.routes import Request

_WAIT_S = 3.0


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
    witness_problem = safeguards.witness_problem(tenant)
    return render(
        request,
        "store",
        head=runtime.reader.head(),
        job=tenant.verify_job,
        verified=tenant.verify_job.last(),
        recovery=runtime.detector.recovery(),
        witness_problem=witness_problem,
        protection=[] if witness_problem else health.protection_sentences(runtime),
        backup=safeguards.backup_state(tenant),
        backup_job=tenant.backup_job,
        archives=archives,
        purged=len(retention.purged - retention.erased),
        erased=len(retention.erased),
        unfinished=retention.unfinished(),
        guards=tenant.mem.guards().values(),
    )


@page("/store/verify", OVERSEERS, method="POST", tenant_wide=True, fields=("archives",))
def verify(request: Request) -> Html:
    tenant, archives = request.caller.tenant, was_pressed(request.fields, "archives")
    safeguards.backup_state(tenant, read_again=True)
    work = partial(tenant.mem.verify, archives=archives)
    tenant.verify_job.start(lambda progress: work(progress=progress), _WAIT_S, queue=f"archives {archives}")
    return see_other("/store")
