from litestar.params import JSONBody

from deedlog.projections.effect_state import Approval, EffectState
from deedlog.replay.paging import Page
from deedlog.service import access, requests
from deedlog.service.routes import APPROVERS, At, Flag, Limit, Name, Request, Text, paging, reads, writes


@reads("/approvals")
def list_approvals(
    request: Request,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    at: At = None,
) -> Page[Approval]:
    """Those that wait for a decision, with their exact arguments."""
    with request.caller.at(at) as mem:
        return access.page_waiting_approvals(mem, request.caller.user, **paging(limit, after, before, from_end))


@reads("/approvals/{approval:str}")
def get_approval(request: Request, approval: Name, at: At = None) -> Approval:
    """What was asked, and what was decided."""
    with request.caller.at(at) as mem:
        return request.caller.approval(approval, mem)


@writes("POST", "/approvals/{approval:str}/approve", APPROVERS)
def approve(request: Request, approval: Name, data: JSONBody[requests.Remark]) -> Approval:
    """Allow one effect, with exactly the arguments shown. It is recorded under the token's name."""
    caller = request.caller
    return caller.mem.approve(caller.approval(approval).id, by=caller.token.name, reason=data.reason)


@writes("POST", "/approvals/{approval:str}/deny", APPROVERS)
def deny(request: Request, approval: Name, data: JSONBody[requests.Remark]) -> Approval:
    """Refuse the effect with these arguments."""
    caller = request.caller
    return caller.mem.deny(caller.approval(approval).id, by=caller.token.name, reason=data.reason)


@writes("POST", "/approvals/{approval:str}/revoke", APPROVERS)
def revoke(request: Request, approval: Name, data: JSONBody[requests.Remark]) -> Approval:
    """Take back an approval that has not been used."""
    caller = request.caller
    return caller.mem.revoke(caller.approval(approval).id, by=caller.token.name, reason=data.reason)


@writes("POST", "/effects/{key:str}/settle", APPROVERS)
def settle_effect(request: Request, key: Name, data: JSONBody[requests.Settle]) -> EffectState:
    """Record how an unknown outcome really ended. If it was not performed, it may be tried again."""
    caller = request.caller
    caller.mem.settle(
        caller.effect(key).key,
        performed=data.performed,
        by=caller.token.name,
        reason=data.reason,
        result=data.result,
        attempt=data.attempt,
    )
    return caller.effect(key)


@writes("POST", "/effects/{key:str}/release", APPROVERS)
def release_effect(request: Request, key: Name, data: JSONBody[requests.Justify]) -> EffectState:
    """After a rollback, let a held effect go ahead."""
    caller = request.caller
    caller.mem.release(caller.effect(key).key, by=caller.token.name, reason=data.reason)
    return caller.effect(key)
