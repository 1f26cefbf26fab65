"""The demo's agent. Every start runs this same code from the top, and prints what became of it."""

import json
import os
import signal
import sys
from typing import Any

from deedlog.demo.outside import Outside, open_from_environment
from deedlog.effects.effect import effect
from deedlog.events.errors import ApprovalRequired
from deedlog.memory.memory import Memory

CONVERSATION, RUN, RECORD = "ns-conv-1842", "cancel-1842", "ns-order-1842"
REQUEST = "Please cancel order 1842 and refund me."


def serve(mem: Memory, *, dies_after_paying: bool) -> dict[str, Any]:
    outside = Outside(mem)

    @effect(outside.billing, key="ns-order-{order}-refund-v1", record="ns-order-{order}", approval=True)
    def refund(order: int, cents: int, *, key: str) -> dict[str, Any]:
        paid = outside.pay(key, order, cents)
        if dies_after_paying:
            os.kill(os.getpid(), signal.SIGKILL)
        outside.set_ticket(RECORD, "refunded")
        return paid

    def find_order(order: int) -> dict[str, int]:
        outside.set_ticket(RECORD, "open")
        return {"order": order, "cents": 4800}

    chat = mem.conversation(CONVERSATION, user="cust-7")
    chat.append({"role": "user", "content": REQUEST}, key="msg-1")
    run = mem.run(RUN, conversation=CONVERSATION)
    order = run.step("find-order", find_order, 1842)
    try:
        paid = run.call(refund, **order)
    except ApprovalRequired as waiting:
        return {"approval": waiting.approval_id, "cents": waiting.arguments["cents"]}
    reply = f"Order 1842 is cancelled, and ${paid['cents'] / 100:.2f} is on its way back (refund {paid['id']})."
    chat.append({"role": "assistant", "content": reply}, key="msg-2")
    run.complete()
    chat.close()
    return {"reply": reply}


if __name__ == "__main__":
    with open_from_environment() as memory:
        print(json.dumps(serve(memory, dies_after_paying="--die" in sys.argv)))
