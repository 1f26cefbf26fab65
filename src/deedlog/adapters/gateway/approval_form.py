"""Asking for an approval in the host: the form that a person is shown, and recording their answer."""

import json

from deedlog.adapters.gateway.jsonrpc import Json, at
from deedlog.adapters.inline_decisions import decide_inline
from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import Approval

_FIELD_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
SOURCE = "MCP host"
REASON = "Answered in the MCP host."


def form_for(approval: Approval, server: str) -> Json:
    """The parameters of `elicitation/create`. Secrets are masked."""
    lines = [f"Allow {approval.tool} on {server}?", "", *argument_lines(approval.arguments)]
    if approval.money and approval.amount is not None:
        lines += ["", f"That is {approval.amount:,f} {approval.money.currency}."]
    lines += ["", approval.cause] if approval.cause else []
    # It has no default, so that a host which fills forms in by itself approves nothing.
    fields: Json = {"approve": {"type": "boolean", "title": "Approve"}}
    for name, value in _editable(approval).items():
        fields[name] = {"type": _FIELD_TYPES[type(value)], "title": name, "default": value}
    return form_of(lines, fields, "approve")


def argument_lines(arguments: Json) -> list[str]:
    return [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()]


def form_of(lines: list[str], fields: Json, required: str) -> Json:
    return {
        "message": "\n".join(map(_printable, lines)),
        "requestedSchema": {"type": "object", "properties": fields, "required": [required]},
    }


def record_answer(mem: Memory, approval: Approval, answer: Json, user: str | None) -> None:
    """Record the result of `elicitation/create`. A form that is dismissed decides nothing."""
    action, content = answer.get("action"), at(answer, "content")
    by = user or SOURCE
    if action == "decline" or (action == "accept" and content.get("approve") is False):
        decide_inline(mem, approval, is_approved=False, approver=None, source=by, reason=REASON)
    elif action == "accept" and content.get("approve") is True:
        edits = {
            name: content[name] for name in approval.arguments.keys() - {"approve"} if content.get(name) is not None
        }
        decide_inline(mem, approval, is_approved=True, approver=None, source=by, reason=REASON, arguments=edits)


def _editable(approval: Approval) -> Json:
    """A form has only fields for plain values."""
    return {
        name: value
        for name, value in approval.arguments.items()
        if name in approval.rule.editable and type(value) in _FIELD_TYPES and name != "approve"
    }


def _printable(line: str) -> str:
    """So that no argument can start a line of its own, or hide or reorder what stands beside it."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in line)
