"""Northstar Desk's support agent. Every start runs it from the top, and it knows nothing of the drill."""

from dataclasses import dataclass
from typing import Any

from deedlog.drill.systems import BillingClient, Form, Tickets
from deedlog.effects.effect import effect
from deedlog.events.errors import Denied
from deedlog.events.provider import Provider
from deedlog.memory.memory import Memory

ORDER, REFUND_CENTS, ADJUSTMENT_CENTS = 1842, 4800, 1200
CONVERSATION, RUN, RECORD, KEY = "ns-conv-1842", "cancel-1842", "ns-order-1842", "ns-order-1842-refund-v1"
TICKET_STEP = "update-ticket"


@dataclass(frozen=True)
class Desk:
    billing: Provider
    client: BillingClient
    tickets: Tickets
    form: Form


def cancel_order(mem: Memory, desk: Desk) -> None:
    @effect(desk.billing, key="ns-order-{order}-refund-v1", record="ns-order-{order}", approval=True)
    def refund(order: int, cents: int, *, key: str) -> dict[str, Any]:
        return desk.client.pay(key, order, cents)

    @effect(desk.billing, key="ns-order-{order}-adjustment-v1", record="ns-order-{order}", approval=True)
    def adjustment(order: int, cents: int, *, key: str) -> dict[str, Any]:
        return desk.client.pay(key, order, cents)

    chat = mem.conversation(CONVERSATION, user="cust-7")
    chat.append({"role": "user", "content": f"Please cancel order {ORDER}, and refund the shipping too."}, key="msg-1")
    run = mem.run(RUN, conversation=CONVERSATION)
    paid = run.call(refund, order=ORDER, cents=desk.form.cents())
    run.step(TICKET_STEP, desk.tickets.set_status, RECORD, "refunded")
    try:
        run.call(adjustment, order=ORDER, cents=ADJUSTMENT_CENTS)
        shipping = "So is the shipping."
    except Denied:
        shipping = "The shipping cannot be refunded."
    reply = f"Order {ORDER} is cancelled, and ${paid['cents'] / 100:.2f} is refunded ({paid['id']}). {shipping}"
    chat.append({"role": "assistant", "content": reply}, key="msg-2")
    run.complete()
    chat.close()
