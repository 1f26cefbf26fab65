"""A second provider, for workflows: it charges, ships and takes charges back. Its list of deeds is the truth."""

from datetime import timedelta

import deedlog
from tests.simulation.checkers import workflows
from tests.simulation.checkers.violation import require
from tests.simulation.world.faults import IO_ERROR, Crash


class Sales:
    """A user's program that sells things. `do` reaches the shop. Every third sale is out of stock."""

    def __init__(self, provider, do, cap, window_s, **options):
        options |= {"record": "sale-{sale}", "wait": timedelta(0)}
        self.charging = {
            "key": "charge-{sale}",
            "approval": deedlog.Approval(when=workflows.needs_approval, approvers=2, editable=["cents"]),
            "caps": [deedlog.Cap(cap, of="cents", within=timedelta(seconds=window_s))],
            **options,
        }

        @deedlog.effect(provider, key="uncharge-{sale}", **options)
        def uncharge(sale, cents, *, key):
            return do("uncharge", key, sale, cents)

        @deedlog.effect(provider, undo=uncharge, **self.charging)
        def charge(sale, cents, *, key):
            return do("charge", key, sale, cents)

        @deedlog.effect(provider, key="ship-{sale}", **options)
        def ship(sale, *, key):
            if sale % 3 == 2:
                raise deedlog.NotPerformed("It is out of stock.")
            return do("ship", key, sale, None)

        @deedlog.workflow
        def sell(run, sale, cents):
            run.call(charge, sale=sale, cents=cents)
            try:
                run.call(ship, sale=sale)
            except deedlog.NotPerformed:
                run.undo(charge, ship)

        self.provider, self.sell, self.effects = provider, sell, (charge, ship)


class Shop(Sales):
    """It ignores keys, and its lookup is never behind."""

    def __init__(self, simulation):
        self.deeds, self._simulation = [], simulation
        provider = deedlog.Provider("shop", lookup=self._lookup, settle=timedelta(seconds=30))
        book = next(iter(simulation.books.values()))
        super().__init__(provider, self._do, book.cap, book.window_s)

    def _do(self, what, key, sale, cents):
        step, faults = self._simulation.stack[-1], self._simulation.faults
        self._simulation.look()
        deed = workflows.Deed(step.book.tenant, what, key, sale, cents)
        require(step.operation.name in ("work", "undo_sale", "recover"), 5, f"{step.operation.name} performed {key}.")
        workflows.check_call(step.book, deed)
        if (fault := faults.at("provider.call", "before")) in ("refuses", IO_ERROR):
            raise deedlog.NotPerformed("The shop refused the connection.")
        if fault != "times out":
            workflows.check_deed(step.book, deed, self.deeds)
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
