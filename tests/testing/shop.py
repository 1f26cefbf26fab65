"""A small workflow with mocks that live in memory, as a user would write them."""

from dataclasses import dataclass, field

import deedlog


@dataclass
class Billing:
    """It ignores idempotency keys."""

    paid: list = field(default_factory=list)

    def pay(self, key, cents):
        self.paid.append(deedlog.Receipt(key, f"re_{len(self.paid) + 1}", {"cents": cents}, cents, "order-7"))
        return cents

    def find(self, key):
        return [receipt for receipt in self.paid if receipt.key == key]

    def everything(self, since):
        return self.paid


class Shop:
    def __init__(self, *, approval=False, **provider):
        self.billing, self.tickets = Billing(), {}
        self.mocks = [self.billing, self.tickets]
        reads = {"lookup": self.billing.find, "listing": self.billing.everything} | provider
        self.provider = deedlog.Provider("billing", **reads)
        self.mirror = deedlog.Mirror(
            "tickets",
            expected=lambda record: "refunded" if record.succeeded() else None,
            read=self.tickets.get,
            write=self.tickets.__setitem__,
        )

        @deedlog.effect(self.provider, key="refund-{order}", record="order-{order}", approval=approval)
        def refund(order, cents, *, key):
            result = self.billing.pay(key, cents)
            self.tickets[f"order-{order}"] = "refunded"
            return result

        self.refund = refund

    def pay(self, mem):
        mem.run("cancel-7").call(self.refund, order=7, cents=4800)

    def serve(self, mem):
        mem.conversation("chat-7").append({"role": "user", "content": "Cancel order 7"}, key="msg-1")
        self.pay(mem)
