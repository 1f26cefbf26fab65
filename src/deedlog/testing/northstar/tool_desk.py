"""Northstar Desk for an agent that has plain tools: the tools, their rules, and what its scripted model does.

To add a framework, write a module in this package with the two functions below, and list it in `entry.py`.

- `run_protected(desk: ToolDesk, mem)` builds the agent with `desk.rules`, and starts or resumes it. It returns when
  the agent waits, or has replied in the conversation.
- `run_unprotected(desk: ToolDesk, folder)` does the same without deedlog, with the framework's own storage in `folder`
  and its own approvals, which `desk.review` decides. It returns the reply. If that needs a package beyond the
  extra, `UNPROTECTED_NEEDS` gives its name and a module of it.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from deedlog.effects.tool_rule import Rule, current_key
from deedlog.events import messages
from deedlog.events.errors import ApprovalRequired, OutcomeUnknown
from deedlog.memory.memory import Memory
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.agent import ADJUSTMENT_CENTS, CONVERSATION, ORDER, RECORD, REFUND_CENTS, Desk

_KEYS = {tool: f"ns-order-{{order}}-{tool}-v1" for tool in ("refund", "adjustment")}


@dataclass(frozen=True)
class ToolDesk:
    """What a framework's module needs to build the agent.

    `reach` is called at each point where the agent without deedlog can be killed. `step` runs the ticket's update.
    """

    desk: Desk
    is_protected: bool
    reach: Callable[[str], None] = lambda _: None
    step: Callable[..., object] = lambda function, *arguments: function(*arguments)

    @property
    def tools(self) -> list[Callable[..., Any]]:
        """The agent's tools, as plain functions with docstrings."""

        def refund(order: int, cents: int) -> dict[str, Any]:
            """Refund an order."""
            return self._pay("refund", order, cents)

        def adjustment(order: int, cents: int) -> dict[str, Any]:
            """Refund an order's shipping."""
            return self._pay("adjustment", order, cents)

        def update_ticket(status: str) -> str:
            """Set the status of the order's ticket."""
            self.reach("result stored")
            self.step(self.desk.tickets.set_status, RECORD, status)
            return "Updated."

        return [refund, adjustment, update_ticket]

    @property
    def rules(self) -> dict[str, Rule]:
        options: dict[str, Any] = {"provider": self.desk.billing, "record": "ns-order-{order}", "approval": True}
        return {tool: Rule(key=key, **options) for tool, key in _KEYS.items()}

    @property
    def tools_to_review(self) -> list[str]:
        return list(_KEYS)

    def next_move(self, results: Sequence[str]) -> tuple[str, dict[str, Any]] | str:
        """What the model does, given the text of each tool result so far: a call of a tool, or the reply."""
        if not results:
            self.reach("message stored")
        calls: list[tuple[str, dict[str, Any]]] = [
            ("refund", {"order": ORDER, "cents": REFUND_CENTS}),
            ("update_ticket", {"status": "refunded"}),
            ("adjustment", {"order": ORDER, "cents": ADJUSTMENT_CENTS}),
        ]
        if len(results) < len(calls):
            return calls[len(results)]
        paid = json.JSONDecoder().raw_decode(results[0])[0]  # A note for the model may follow.
        return agent.reply(paid, has_shipping=results[2].startswith("{"))

    def review(self, arguments: dict[str, Any]) -> bool:
        """The reviewer's decision on a call that the framework itself has stopped for."""
        self.reach("approval awaited")
        return bool(arguments["cents"] == REFUND_CENTS)

    def _pay(self, tool: str, order: int, cents: int) -> dict[str, Any]:
        self.reach("before billing")
        paid = self.desk.client.pay(
            current_key() if self.is_protected else _KEYS[tool].format(order=order), order, cents
        )
        self.reach("after billing")
        return paid


@dataclass(frozen=True)
class ToolApplication:
    """The application around the agent. It holds a lease, so that only one process at a time runs the turn."""

    run_protected: Callable[[ToolDesk, Memory], object]

    def __call__(self, mem: Memory, desk: Desk) -> None:
        run, chat = mem.run(agent.RUN, conversation=CONVERSATION, user=agent.USER), mem.conversation(CONVERSATION)
        if getattr(run.state(), "status", None) != "completed":
            run.lease()
            try:
                self.run_protected(ToolDesk(desk, True, step=lambda *work: run.step(agent.TICKET_STEP, *work)), mem)
                if not any(map(_is_reply, chat.messages(last=1))):
                    raise (ApprovalRequired if mem.approvals() else OutcomeUnknown)("The agent waits.")
                run.complete()
            finally:
                run.release()
        chat.close()


def _is_reply(message: messages.Message) -> bool:
    return messages.role(message) == "assistant" and not messages.uses_tools(message)
