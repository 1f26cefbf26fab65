"""Handlers for people's decisions on effects."""

from litestar.params import JSONBody
from msgspec.structs import asdict

from deedlog.effects.spending import CapUse
from deedlog.events.provider import Receipt, own_key
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.switch_state import Pause
from deedlog.service import operations, requests
from deedlog.service.responses import Done
from deedlog.service.routes import (
    At,
    Name,
    OptionalCount,
    Request,
    Text,
    handles,
)


@handles(operations.GET_APPROVAL)
def get_approval(request: Request, approval: Name, at: At = None) -> Approval:
    """What was asked, and what was decided."""
    with request.caller.at(at) as mem:
        return request.caller.approval(approval, mem)


@handles(operations.APPROVE)
def approve(request: Request, approval: Name, data: JSONBody[requests.Approve]) -> Approval:
    """Allow one effect, with exactly the arguments shown, or with your edits. It is recorded under the token's name."""
    caller = request.caller
    found = caller.approval(approval)
    return caller.mem.approve(found.id, by=caller.token.name, reason=data.reason, arguments=data.arguments)


@handles(operations.DENY)
def deny(request: Request, approval: Name, data: JSONBody[requests.Remark]) -> Approval:
    """Refuse the effect with these arguments."""
    caller = request.caller
    return caller.mem.deny(caller.approval(approval).id, by=caller.token.name, reason=data.reason)


@handles(operations.REVOKE)
def revoke(request: Request, approval: Name, data: JSONBody[requests.Remark]) -> Approval:
    """Take back an approval that has not been used."""
    caller = request.caller
    return caller.mem.revoke(caller.approval(approval).id, by=caller.token.name, reason=data.reason)


@handles(operations.SETTLE_EFFECT)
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


@handles(operations.ADD_RECEIPT)
def add_receipt(request: Request, key: Name, data: JSONBody[requests.FoundReceipt]) -> EffectState:
    """Record what the provider has reported since: that the effect has succeeded, failed or been reversed."""
    caller = request.caller
    found = caller.effect(own_key(caller.tenant.name, key) or key)
    receipt = Receipt(found.key, data.id, data.arguments, data.result, status=data.status)
    return caller.own_effect(caller.mem.add_receipt(receipt, by=caller.token.name))


@handles(operations.LIST_CAPS)
def list_caps(request: Request, user: Text = None, limit: OptionalCount = None) -> list[CapUse]:
    """What has been used of each cap: the tenant's totals, and then the others, newest first. Or one user's."""
    return request.caller.mem.caps(user=request.caller.as_user(user), limit=limit)


@handles(operations.LIST_PAUSES)
def list_pauses(request: Request, at: At = None) -> list[Pause]:
    """The pauses that are in force."""
    with request.caller.at(at) as mem:
        return mem.pauses()


@handles(operations.PAUSE)
def pause(request: Request, data: JSONBody[requests.Switch]) -> list[Pause]:
    """Let no attempt start, of one tool, at one provider, or of any effect."""
    return request.caller.mem.pause(**asdict(data), by=request.caller.token.name)


@handles(operations.UNPAUSE)
def unpause(request: Request, data: JSONBody[requests.Switch]) -> list[Pause]:
    """End the pause with this same tool or provider."""
    return request.caller.mem.unpause(**asdict(data), by=request.caller.token.name)


@handles(operations.RELEASE_EFFECT)
def release_effect(request: Request, key: Name, data: JSONBody[requests.Justify]) -> EffectState:
    """After a rollback, let a held effect go ahead."""
    caller = request.caller
    caller.mem.release(caller.effect(key).key, by=caller.token.name, reason=data.reason)
    return caller.effect(key)


@handles(operations.RELEASE_EFFECTS)
def release_effects(request: Request, data: JSONBody[requests.Justify]) -> Done:
    """After a rollback, let all the held effects go ahead that no witness saw start."""
    request.caller.mem.release(by=request.caller.token.name, reason=data.reason)
    return Done()
