"""Handlers for what concerns a whole tenant: its views, legal holds and upkeep."""

from typing import Any

from litestar.params import FromQuery, JSONBody

from deedlog.conversations.usage import Grouping, Usage
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events.guards import GuardCount
from deedlog.memory.health import Diagnosis
from deedlog.memory.memory import Memory
from deedlog.projections.conversation_state import ObservedCalls
from deedlog.projections.retention_state import Hold
from deedlog.projections.rollback_state import Rollback
from deedlog.recall.recall_service import IndexStatus
from deedlog.replay.rebuild import Change, Rebuilt
from deedlog.service import operations, requests
from deedlog.service.problems import Forbidden
from deedlog.service.responses import Done, Value, ViewRow
from deedlog.service.routes import At, Count, Flag, Name, OptionalCount, Request, Text, handles


@handles(operations.LIST_OBSERVED)
def list_observed(request: Request, limit: OptionalCount = None, at: At = None) -> list[ObservedCalls]:
    """The conversations whose messages hold tool calls."""
    with request.caller.at(at) as mem:
        return mem.observed(limit=limit)


@handles(operations.GET_USAGE)
def get_usage(
    request: Request,
    per: FromQuery[Grouping] = "model",
    user: Text = None,
    conversation: Text = None,
    run: Text = None,
    at: At = None,
) -> list[Usage]:
    """The model calls and tokens that messages record, summed."""
    with request.caller.at(at) as mem:
        return mem.usage(per=per, user=request.caller.as_user(user), conversation=conversation, run=run)


@handles(operations.GET_COUNTS)
def get_counts(request: Request, at: At = None) -> dict[str, dict[str, int]]:
    """For each table of each view, the number of rows of each status."""
    with request.caller.at(at) as mem:
        return mem.counts()


@handles(operations.GET_DIGESTS)
def get_digests(request: Request, at: At = None) -> dict[str, str]:
    """A hash of each view's rows."""
    with request.caller.at(at) as mem:
        return mem.digests()


@handles(operations.GET_VIEW_ROWS)
def get_view_rows(request: Request, view: Name, at: At = None) -> dict[str, Any]:
    """Every row of a view that the server knows."""
    with request.caller.at(at) as mem:
        return mem.view(view).rows()


@handles(operations.GET_VIEW_ROW)
def get_view_row(request: Request, view: Name, key: Name, at: At = None) -> ViewRow:
    """One row of a view."""
    with request.caller.at(at) as mem:
        value = mem.view(view).get(key, missing := object())
    return ViewRow(False) if value is missing else ViewRow(True, value)


@handles(operations.GET_VIEW_DIGEST)
def get_view_digest(request: Request, view: Name, at: At = None) -> Value:
    """A hash of a view's rows."""
    with request.caller.at(at) as mem:
        return Value(mem.view(view).digest())


@handles(operations.LIST_CHANGES)
def list_changes(request: Request, start: Count, end: OptionalCount = None, at: At = None) -> list[Change]:
    """The rows of every view that differ between two sequence numbers."""
    with request.caller.at(at) as mem:
        return mem.changes(start, end)


@handles(operations.LIST_ROLLBACKS)
def list_rollbacks(request: Request, at: At = None) -> list[Rollback]:
    """The restores that the log has been through, and the rollbacks that were noticed."""
    with request.caller.at(at) as mem:
        return mem.rollbacks()


@handles(operations.LIST_GUARDS)
def list_guards(request: Request) -> dict[str, GuardCount]:
    """How often each guard has fired."""
    return request.caller.mem.guards()


@handles(operations.LIST_HOLDS)
def list_holds(request: Request, at: At = None) -> list[Hold]:
    """The legal holds that keep conversations from being purged or forgotten."""
    with request.caller.at(at) as mem:
        return mem.holds()


@handles(operations.PLACE_HOLD)
def place_hold(request: Request, conversation: Name, data: JSONBody[requests.Remark]) -> Done:
    """Keep a conversation from being purged or forgotten."""
    caller = request.caller
    caller.mem.hold(caller.conversation(conversation, "own").id, by=caller.token.name, reason=data.reason)
    return Done()


@handles(operations.LIFT_HOLD)
def lift_hold(request: Request, conversation: Name, data: JSONBody[requests.Remark]) -> Done:
    """Let a conversation be purged or forgotten again."""
    caller = request.caller
    caller.mem.lift_hold(caller.conversation(conversation, "own").id, by=caller.token.name, reason=data.reason)
    return Done()


@handles(operations.FINISH_ERASURES)
def finish_erasures(request: Request, data: JSONBody[requests.FinishErasures]) -> ErasureReceipt:
    """Finish the erasures that were interrupted."""
    return request.caller.mem.finish_erasures(give_up=data.give_up)


@handles(operations.UNARCHIVE)
def unarchive(request: Request, data: JSONBody[requests.Unarchive]) -> Value:
    """Bring purged bodies back into the log, and say how many."""
    return Value(request.caller.mem.unarchive(conversation=data.conversation))


@handles(operations.REBUILD_VIEWS)
def rebuild_views(request: Request, data: JSONBody[requests.Rebuild]) -> list[Rebuilt]:
    """Fold the named views, or all, anew from the log."""
    return request.caller.mem.rebuild(data.views, restart=data.restart)


@handles(operations.UPDATE_INDEX)
def update_index(request: Request, data: JSONBody[requests.Index]) -> IndexStatus:
    """Bring the search index up to date now."""
    mem = request.caller.mem
    return request.caller.tenant.index_job.run(lambda progress: mem.index(rebuild=data.rebuild, progress=progress))


@handles(operations.DIAGNOSE)
def diagnose(request: Request, probe: Flag = False) -> Diagnosis:
    """What `deedlog doctor` reports. Only for the server's own tenant."""
    return _operators_memory(request).doctor(probe=probe)


@handles(operations.ROTATE_KEY)
def rotate_key(request: Request) -> Value:
    """Seal secrets with a new key, and give its id. A repeat makes one more. Only for the server's own tenant."""
    return Value(_operators_memory(request).rotate_key())


@handles(operations.RETIRE_WITNESS)
def retire_witness(request: Request, data: JSONBody[requests.Justify]) -> Value:
    """Let effects run without the named witness, and say whether it was told. Only for the server's own tenant."""
    return Value(_operators_memory(request).retire_witness(by=request.caller.token.name, reason=data.reason))


def _operators_memory(request: Request) -> Memory:
    """The server's files, database and witness belong to whoever runs it, and not to every tenant's admin."""
    if (tenant := request.caller.tenant).name != tenant.settings.home:
        raise Forbidden("This call is only for admins of the tenant that the server was started for. Nothing was done.")
    return tenant.mem
