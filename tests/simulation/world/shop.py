"""A second provider, for workflows: it charges, ships and takes charges back. Its list of deeds is the truth."""

from dataclasses import dataclass
from datetime import timedelta

import deedlog
from tests.simulation.checkers import workflows
from tests.simulation.world.faults import IO_ERROR, Crash


@dataclass(frozen=True)
class Deed:
    tenant: str
    what: str
    key: str
    sale: int
    cents: int | None


class Shop:
    """It ignores keys, and its lookup is never behind. Every third sale is out of stock."""

    def __init__(self, simulation):
        self.deeds, self._simulation = [], simulation
        self.provider = deedlog.Provider("shop", lookup=self._lookup, settle=timedelta(seconds=30))
        options = {"record": "sale-{sale}", "wait": timedelta(0)}

        @deedlog.effect(self.provider, key="uncharge-{sale}", **options)
        def uncharge(sale, cents, *, key):
            return self._do("uncharge", key, sale, cents)

        @deedlog.effect(
            self.provider,
            key="charge-{sale}",
            undo=uncharge,
            approval=deedlog.Approval(when=workflows.needs_approval, approvers=2, editable=["cents"]),
            caps=[deedlog.Cap(workflows.CAP, of="cents", within=timedelta(seconds=workflows.WINDOW_S))],
            **options,
        )
        def charge(sale, cents, *, key):
            return self._do("charge", key, sale, cents)

        @deedlog.effect(self.provider, key="ship-{sale}", **options)
        def ship(sale, *, key):
            if sale % 3 == 2:
                raise deedlog.NotPerformed("It is out of stock.")
            return self._do("ship", key, sale, None)

        @deedlog.workflow
        def sell(run, sale, cents):
            run.call(charge, sale=sale, cents=cents)
            try:
                run.call(ship, sale=sale)
            except deedlog.NotPerformed:
                run.undo(charge, ship)

        self.sell, self.effects = sell, (charge, ship)

    def _do(self, what, key, sale, cents):
        step, faults = self._simulation.stack[-1], self._simulation.faults
        self._simulation.look()
        deed = Deed(step.book.tenant, what, key, sale, cents)
        workflows.check_call(step, deed)
        if (fault := faults.at("provider.call", "before")) in ("refuses", IO_ERROR):
            raise deedlog.NotPerformed("The shop refused the connection.")
        if fault != "times out":
            workflows.check_deed(step, deed, self.deeds)
            self.deeds.append(deed)
        if fault and step.rng.random() < 0.3:
            step.worker.kill()
            raise Crash
        if fault or faults.at("provider.call", "after"):
            raise TimeoutError("No answer came.")
        return what

    def _lookup(self, key):
        if self._simulation.faults.at("provider.ask", "before"):
            raise ConnectionError("The shop is down.")
        return [deedlog.Receipt(key, each.what, result=each.what) for each in self.deeds if each.key == key]
