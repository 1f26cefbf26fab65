"""The world outside: a clock, and a billing system whose own file is the truth about money."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

import deedlog

KEY = "order-1842-refund"


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 1, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


class Billing:
    """Ignores idempotency keys unless told otherwise. `before` and `after` run around the next payment."""

    def __init__(self, path):
        self.path = path
        self.path.touch()
        self.honours_keys = False
        self.is_down = False
        self.before = self.after = None

    @property
    def payments(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    @property
    def paid(self):
        return [payment["cents"] for payment in self.payments]

    def pay(self, key, order=1842, cents=4800):
        if self.honours_keys and (earlier := self.lookup(key)):
            return earlier[0].result
        payment = {"id": f"re_{len(self.payments) + 1}", "key": key, "order": order, "cents": cents}
        with self.path.open("a") as file:
            file.write(json.dumps(payment) + "\n")
        return payment

    def listing(self, since=None):
        if self.is_down:
            raise ConnectionError("billing is down")
        return [
            deedlog.Receipt(
                p["key"], p["id"], {"order": p["order"], "cents": p["cents"]}, p, f"order-{p['order']}", "refund"
            )
            for p in self.payments
        ]

    def lookup(self, key):
        return [receipt for receipt in self.listing() if receipt.key == key]

    def provider(self, **changes):
        options = {"lookup": self.lookup, "listing": self.listing, "settle": timedelta(seconds=30)}
        return deedlog.Provider("billing", **options | changes)

    def refund(self, provider=None, **options):
        defaults = {"key": "order-{order}-refund", "record": "order-{order}", "wait": timedelta(0)}

        @deedlog.effect(provider or self.provider(), **defaults | options)
        def refund(order, cents, *, key):
            before, after, self.before, self.after = self.before, self.after, None, None
            if before:
                before()
            payment = self.pay(key, order, cents)
            if after:
                after()
            return payment

        return refund


def raises(error):
    def fail():
        raise error

    return fail


def ask(run, effect, cents=4800, order=1842):
    with pytest.raises(deedlog.ApprovalRequired) as waiting:
        run.call(effect, order=order, cents=cents)
    return waiting.value.approval_id


def time_out(run, effect, billing, when):
    setattr(billing, when, raises(TimeoutError("no answer")))
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(effect, order=1842, cents=4800)


class Stalled:
    """A worker that is inside its call, and has not paid yet, for as long as the block lasts."""

    def __init__(self, run, effect, billing):
        self.entered, self.go_on = threading.Event(), threading.Event()
        billing.before = lambda: (self.entered.set(), self.go_on.wait(30))
        self.thread = threading.Thread(target=lambda: run.call(effect, order=1842, cents=4800))

    def __enter__(self):
        self.thread.start()
        assert self.entered.wait(30)

    def __exit__(self, *_):
        self.go_on.set()
        self.thread.join()


def said(text, role="user"):
    return {"role": role, "content": text}
