"""Northstar Desk's support agent. Every start runs the agent from the top, and it knows nothing of the drill."""

from dataclasses import dataclass
from typing import Any

from deedlog.effects.declaration import Effect, effect
from deedlog.events.errors import Denied
from deedlog.events.provider import Provider
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run
from deedlog.testing.northstar.desk_systems import BillingClient, Form, Tickets

ORDER, REFUND_CENTS, ADJUSTMENT_CENTS = 1842, 4800, 1200
CONVERSATION, RUN, RECORD, KEY = "ns-conv-1842", "cancel-1842", "ns-order-1842", "ns-order-1842-refund-v1"
TICKET_STEP, USER = "update-ticket", "cust-7"
REQUEST = f"Please cancel order {ORDER}, and refund the shipping too."


@dataclass(frozen=True)
class Desk:
    """The outside systems that the agent works with."""

    billing: Provider
    client: BillingClient
    tickets: Tickets
    form: Form


def effects(desk: Desk) -> tuple[Effect, Effect]:
    """The agent's two effects: the refund, and the adjustment for shipping."""

    @effect(desk.billing, key="ns-order-{order}-refund-v1", record="ns-order-{order}", approval=True)
    def refund(order: int, cents: int, *, key: str) -> dict[str, Any]:
        return desk.client.pay(key, order, cents)

    @effect(desk.billing, key="ns-order-{order}-adjustment-v1", record="ns-order-{order}", approval=True)
    def adjustment(order: int, cents: int, *, key: str) -> dict[str, Any]:
        return desk.client.pay(key, order, cents)

    return refund, adjustment


def reply(paid: dict[str, Any], *, has_shipping: bool) -> str:
    shipping = "So is the shipping." if has_shipping else "The shipping cannot be refunded."
    return f"Order {ORDER} is cancelled, and ${paid['cents'] / 100:.2f} is refunded ({paid['id']}). {shipping}"


def cancel_order(mem: Memory, desk: Desk) -> None:
    """The workflow: store the request, deal with it, and close the conversation."""
    chat = mem.conversation(CONVERSATION, user=USER)
    chat.append({"role": "user", "content": REQUEST}, key="msg-1")
    run = mem.run(RUN, conversation=CONVERSATION)
    refund_and_reply(mem, run, desk)
    run.complete()
    chat.close()


def refund_and_reply(mem: Memory, run: Run, desk: Desk) -> None:
    """Refund the order, update its ticket, ask to refund the shipping, and reply."""
    refund, adjustment = effects(desk)
    chat = mem.conversation(CONVERSATION, user=USER)
    paid = run.call(refund, order=ORDER, cents=desk.form.cents())
    run.step(TICKET_STEP, desk.tickets.set_status, RECORD, "refunded")
    try:
        run.call(adjustment, order=ORDER, cents=ADJUSTMENT_CENTS)
        has_shipping = True
    except Denied:
        has_shipping = False
    chat.append({"role": "assistant", "content": reply(paid, has_shipping=has_shipping)}, key="msg-2")
