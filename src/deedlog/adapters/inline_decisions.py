"""Recording a decision that arrives through a framework, as a resume value or a host's prompt, and under whose name.

Such an answer often comes straight from a browser, so a name inside it proves nothing. Only a name that the
application's own code gives can meet a rule that says who, or how many, must approve.
"""

from collections.abc import Mapping
from typing import Any

from deedlog.decisions.approval_rules import Action
from deedlog.events.errors import ApproverRefused
from deedlog.memory.effect_methods import decide
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import Approval


def needs_named_approver(approval: Approval) -> bool:
    """Whether the approval's rule depends on who approves."""
    rule = approval.rule
    return rule.approvers > 1 or rule.allowed is not None or bool(rule.excluded)


def decide_inline(
    mem: Memory,
    approval: Approval,
    *,
    is_approved: bool,
    approver: str | None,
    source: str,
    claimed_name: str | None = None,
    reason: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Approval:
    """Approve or deny. The adapter goes on with the work itself, so no worker is woken.

    Someone may have approved it elsewhere while the request was shown. A denial then revokes that, if it is unused.

    `approver` is the person that the application vouches for. Without one, the decision is recorded under
    `claimed_name`, or else under `source`, which says how it arrived.
    """
    if is_approved and approver is None and needs_named_approver(approval):
        raise ApproverRefused(
            f"The rule of {approval.id} depends on who approves it, and the application has not said who this is. "
            "Nothing was written; decide in deedlog's console, or give the adapter an `approver`."
        )
    by = approver or claimed_name or source
    action: Action = "approve" if is_approved else "revoke" if approval.status == "granted" else "deny"
    return decide(runtime_of(mem), approval.id, action, by, reason, arguments, is_inline=True)
