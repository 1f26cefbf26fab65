"""The provider. Its list of payments is the truth about money, and all tenants share its one account."""

from dataclasses import dataclass
from datetime import timedelta

import deedlog
from tests.simulation.checkers import effects
from tests.simulation.world.faults import IO_ERROR, Crash

SETTLE_S, KEY_LIFETIME_S, APPROVAL_LIFETIME_S = 30, 600, 300


@dataclass
class Request:
    key: str
    arguments: dict
    call_began_s: float
    lands_s: float
    shows_s: float
    jumps_before: int  # How often the clock had jumped when its call began.

    @property
    def result(self):
        return {"key": self.key, **self.arguments}


class Bank:
    def __init__(self, simulation):
        plan = simulation.plan
        self.requests, self.payments, self.in_flight = [], [], []
        self._simulation, self._clock, self._faults = simulation, simulation.clock, simulation.faults
        self.provider = deedlog.Provider(
            "bank",
            lookup=self._receipts if plan.has_lookup else None,
            listing=(lambda since: self._receipts()) if plan.has_listing else None,
            key_lifetime=timedelta(seconds=KEY_LIFETIME_S) if plan.honours_keys else None,
            settle=timedelta(seconds=SETTLE_S),
        )

        @deedlog.effect(
            self.provider,
            key="order-{order}",
            record="ticket-{order}",
            approval=plan.needs_approval,
            approval_lifetime=timedelta(seconds=APPROVAL_LIFETIME_S) if plan.approvals_expire else None,
            wait=timedelta(seconds=plan.wait_s),
        )
        def refund(order, cents, note, *, key):
            return self._call(key, {"order": order, "cents": cents, "note": note})

        self.refund = refund

    def land(self):
        """Carries out the requests that have arrived by now."""
        for request in sorted(self.in_flight, key=lambda each: each.lands_s):
            if request.lands_s <= self._clock.true_s:
                self.in_flight.remove(request)
                earlier = self.paid(request.key)
                is_known = earlier and request.lands_s - earlier[-1].lands_s < KEY_LIFETIME_S
                if not (is_known and self._simulation.plan.honours_keys):
                    self.payments.append(request)
                    if earlier:
                        effects.check_repeat(self._simulation, earlier[-1], request, SETTLE_S)

    def paid(self, key):
        return [payment for payment in self.payments if payment.key == key]

    def is_on_its_way(self, key):
        return any(request.key == key for request in self.in_flight)

    def _call(self, key, arguments):
        step = self._simulation.stack[-1]
        self._simulation.look()
        effects.check_call(step, key, arguments)
        fault = self._faults.at("provider.call", "before")
        if fault in ("refuses", IO_ERROR):
            raise deedlog.NotPerformed("The bank refused the connection.")
        if fault == "times out":
            raise TimeoutError("The request was lost.")
        now = self._clock.true_s
        shows = now + step.rng.uniform(0, SETTLE_S) * (fault == "lands late" or self._simulation.plan.lags)
        request = Request(key, arguments, step.began_s, shows if fault else now, shows, step.jumps_before)
        self.requests.append(request)
        self.in_flight.append(request)
        self.land()
        if fault and step.rng.random() < 0.3:
            step.worker.kill()
            raise Crash
        if fault or self._faults.at("provider.call", "after"):
            raise TimeoutError("No answer came.")
        return self.paid(key)[-1].result

    def _receipts(self, key=None):
        if self._faults.at("provider.ask", "before"):
            raise ConnectionError("The bank is down.")
        self.land()
        found = [
            deedlog.Receipt(
                each.key, f"re-{number}", each.arguments, each.result, f"ticket-{each.arguments['order']}", "refund"
            )
            for number, each in enumerate(self.payments)
            if key in (None, each.key) and each.shows_s <= self._clock.true_s
        ]
        self._faults.at("provider.ask", "after")
        return found
